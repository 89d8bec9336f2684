//! How `SKILL.md` is named and saved.

use super::{Check, Context, Finding, Fix, Group, Head, Level, Located, Result, Rule, Subject};
use crate::pack::SKILL_FILE;
use crate::pack::text::Encoding;

pub(super) static GROUP: Group = Group {
    rules: &[&SKILL_FILE_CASE, &BYTE_ORDER_MARK, &NOT_UTF8],
    checks: &[Check::SkillFile(check), Check::Pack(check_misnamed)],
};

pub static SKILL_FILE_CASE: Rule = Rule {
    name: "skill-file-case",
    level: Level::Error,
    finds: "a skill file that is not spelt `SKILL.md`",
    why: "It loads where the file system ignores letter case, and is not found on Linux.",
    example: "demo/skill.md",
    help: "rename it to SKILL.md; on macOS and Windows use `git mv`, so that git sees the change",
};

pub static BYTE_ORDER_MARK: Rule = Rule {
    name: "byte-order-mark",
    level: Level::Error,
    finds: "a `SKILL.md` that starts with a UTF-8 byte order mark",
    why: "The invisible mark stands before the opening `---`, and Codex drops the skill.",
    example: "<EF BB BF>---",
    help: "save the file as UTF-8 without a BOM",
};

pub static NOT_UTF8: Rule = Rule {
    name: "not-utf8",
    level: Level::Error,
    finds: "a `SKILL.md` in UTF-16 or a legacy encoding",
    why: "Clients read UTF-8. Windows PowerShell's `>` and Notepad's \"Unicode\" write UTF-16. CRLF line ends are fine.",
    example: "<FF FE>-<00>-<00>-<00>",
    help: "save the file as UTF-8",
};

fn check(subject: &Subject, _: &Head, found: &mut Vec<Finding>) {
    let name = subject.path.file_name();
    if name != SKILL_FILE {
        found.push(
            SKILL_FILE_CASE
                .on_file(format!("the file is `{name}`, and clients look for `SKILL.md`"))
                .fix(Fix::Rename(SKILL_FILE)),
        );
    }
    let message = || format!("the file is saved as {}", subject.encoding.label());
    found.extend(match subject.encoding {
        Encoding::Utf8 => None,
        Encoding::Utf8Bom => Some(BYTE_ORDER_MARK.on_file(message()).fix(Fix::SaveAsUtf8)),
        Encoding::Utf16Le | Encoding::Utf16Be => Some(NOT_UTF8.on_file(message()).fix(Fix::SaveAsUtf8)),
        // Which legacy encoding it is can only be guessed, so there is no fix.
        Encoding::Legacy => {
            let first = subject.text.char_indices().find(|&(_, c)| c == char::REPLACEMENT_CHARACTER);
            first.map(|(at, c)| NOT_UTF8.at(at..at + c.len_utf8(), message()))
        }
    });
}

fn check_misnamed(context: &Context, found: &mut Located) -> Result<()> {
    for path in context.pack.misnamed_skills().into_iter().filter(|_| context.is_whole_pack) {
        let message = format!("the file is `{}`, so no client finds this skill", path.file_name());
        found.push((path.clone(), SKILL_FILE_CASE.on_file(message).help("rename it to SKILL.md")));
    }
    Ok(())
}
