//! Files that cannot be shipped, or should not be.

use super::{Check, Context, Finding, Group, Level, Located, Result, Rule, Shipped, Subject};
use crate::pack::PackPath;
use crate::pack::path::case_collisions;
use crate::pack::tree::FaultKind;

pub(super) static GROUP: Group = Group {
    rules: &[&BAD_SYMLINK, &UNPORTABLE_NAME, &PATH_COLLISION, &JUNK_FILE],
    checks: &[Check::Pack(check_faults), Check::Shipped(check_names), Check::File(check_junk)],
};

pub static BAD_SYMLINK: Rule = Rule {
    name: "bad-symlink",
    level: Level::Error,
    finds: "a symbolic link that is broken, loops or leaves the pack",
    why: "An install would lack the file, or copy one from elsewhere on the machine. Links inside the pack are fine.",
    example: "references/notes.md -> ../../../../notes.md",
    help: "put the file inside the pack",
};

pub static UNPORTABLE_NAME: Rule = Rule {
    name: "unportable-name",
    level: Level::Error,
    finds: "a name that Windows forbids, or two that differ only in letter case",
    why: "The skill cannot be checked out or installed whole on Windows or macOS.",
    example: "references/aux.md; Guide.md beside guide.md",
    help: "rename it",
};

pub static PATH_COLLISION: Rule = Rule {
    name: "path-collision",
    level: Level::Error,
    finds: "a shared file that a skill reaches, at the same path as one of the skill's own",
    why: "An install puts shared files inside the skill's folder, and both want one place. It then moves that skill's shared \
          files to `_shared/`, so this is only information, except in the pack's `home` skill, whose files cannot move.",
    example: "skills/demo/references/a.md, with a link to ../../references/a.md",
    help: "rename one of them",
};

pub static JUNK_FILE: Rule = Rule {
    name: "junk-file",
    level: Level::Warning,
    finds: "a file that an editor, a merge or the operating system left behind",
    why: "It is installed with the skill, and may hold old text or local settings.",
    example: ".DS_Store, SKILL.md.orig, notes.md~",
    help: "delete it, and name it in .gitignore",
};

fn check_faults(context: &Context, found: &mut Located) -> Result<()> {
    let pack = context.pack;
    for fault in pack.faults_among(context.skills.iter().map(|(skill, _)| *skill)) {
        let rule = if matches!(fault.kind, FaultKind::BadName { .. } | FaultKind::Special) {
            &UNPORTABLE_NAME
        } else {
            &BAD_SYMLINK
        };
        let (message, help) = fault.describe();
        found.push((fault.path.clone(), rule.on_file(message).help(help)));
    }
    Ok(())
}

fn check_names(shipped: &mut Shipped, found: &mut Located) -> Result<()> {
    let Shipped { pack, skill, reach, .. } = *shipped;
    let shipped = || pack.own_files(skill).map(|(path, _)| path).chain(&reach.shared);
    for path in shipped() {
        found.extend(path.windows_fault().map(|fault| (path.clone(), UNPORTABLE_NAME.on_file(fault))));
    }
    for (first, second) in case_collisions(shipped()) {
        let message = format!("this differs from {first} only in letter case");
        found.push((PackPath::root().child(second), UNPORTABLE_NAME.on_file(message)));
    }
    let level = if pack.manifest.home.as_ref() == Some(&skill.name) { Level::Error } else { Level::Info };
    for shared in pack.collisions(skill, reach) {
        let finding = PATH_COLLISION.on_file(format!("`{}` also reaches the shared {shared}", skill.name));
        found.push((skill.folder.child(shared), finding.at_most(level)));
    }
    Ok(())
}

fn check_junk(subject: &Subject, found: &mut Vec<Finding>) {
    if is_junk(subject.path) {
        found.push(JUNK_FILE.on_file(format!("`{}` looks left behind", subject.path.file_name())));
    }
}

pub(super) fn is_junk(path: &PackPath) -> bool {
    let name = path.file_name();
    [".DS_Store", "Thumbs.db", "desktop.ini"].contains(&name)
        || name.ends_with('~')
        || name.starts_with("._")
        || path.has_extension(&["orig", "rej", "bak", "swp", "swo", "pyc"])
}
