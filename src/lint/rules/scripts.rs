//! Scripts that are shipped and will not start.

use super::{Check, Finding, Fix, Group, Level, Result, Rule, Skill, Subject};
use crate::pack::mention::{Mention, Run};
use crate::pack::resolve::Resolution;
use crate::pack::text::Encoding;

pub(super) static GROUP: Group = Group {
    rules: &[&SCRIPT_NOT_EXECUTABLE, &CRLF_SHEBANG],
    checks: &[Check::Mention(check_mode), Check::File(check_shebang)],
};

pub static SCRIPT_NOT_EXECUTABLE: Rule = Rule {
    name: "script-not-executable",
    level: Level::Warning,
    finds: "a script that a command runs directly, and that lacks its executable bit",
    why: "The command fails with \"Permission denied\". A script that is run through its interpreter needs no bit. Windows \
          has no such bit, and does not make this check.",
    example: "./scripts/build.sh --all",
    help: "run `chmod +x` on it, or `git update-index --chmod=+x` on Windows",
};

pub static CRLF_SHEBANG: Rule = Rule {
    name: "crlf-shebang",
    level: Level::Error,
    finds: "a script whose `#!` line ends in CRLF, or follows a byte order mark",
    why: "The kernel looks for an interpreter whose name ends in a carriage return, or sees no `#!` at all.",
    example: "#!/bin/sh<CR><LF>",
    help: "save it with LF line ends and no BOM, and put `eol=lf` for it in .gitattributes",
};

fn check_mode(
    subject: &Subject,
    _: &Skill,
    mention: &Mention,
    resolution: &Resolution,
    found: &mut Vec<Finding>,
) -> Result<()> {
    let (Run::Directly, Resolution::Found(path), true) = (mention.run, resolution, cfg!(unix)) else { return Ok(()) };
    if subject.context.pack.tree.get(path).is_some_and(|file| !file.executable) {
        let message = format!("this runs `{}` directly, and it is not executable", mention.path);
        found.push(SCRIPT_NOT_EXECUTABLE.at(mention.span.clone(), message).fix(Fix::MakeExecutable(path.clone())));
    }
    Ok(())
}

fn check_shebang(subject: &Subject, found: &mut Vec<Finding>) {
    let is_shebang = |line: &&str| line.strip_prefix("#!").is_some_and(|rest| rest.trim_start().starts_with('/'));
    let Some(line) = subject.text.split('\n').next().filter(is_shebang) else { return };
    if let Some(kept) = line.strip_suffix('\r') {
        found.push(CRLF_SHEBANG.at(0..kept.len(), "the `#!` line ends in CRLF").fix(Fix::UseLineFeeds));
    } else if subject.encoding == Encoding::Utf8Bom {
        found.push(CRLF_SHEBANG.at(0..line.len(), "a byte order mark stands before `#!`").fix(Fix::SaveAsUtf8));
    }
}
