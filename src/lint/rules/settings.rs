//! The pack as a whole.

use super::{Check, Context, Group, Level, Located, Result, Rule};
use crate::pack::{MANIFEST_FILE, PackPath, name};

pub(super) static GROUP: Group = Group { rules: &[&NO_SKILLS, &BAD_SETTING], checks: &[Check::Pack(check)] };

pub static NO_SKILLS: Rule = Rule {
    name: "no-skills",
    level: Level::Error,
    finds: "a path with no skill or plugin in it",
    why: "A check that passes because it looked at nothing is worse than no check.",
    example: "skillpack lint docs/",
    help: "name a folder that has a SKILL.md below it; .gitignore and pack.toml can hide one",
};

pub static BAD_SETTING: Rule = Rule {
    name: "bad-setting",
    level: Level::Error,
    finds: "a `router`, `include` or `extra` in pack.toml that names something the pack lacks",
    why: "The setting then does nothing, and an install lacks what it was meant to bring.",
    example: "router = \"a-skill-that-was-renamed\"",
    help: "correct the name, or remove the setting",
};

fn check(context: &Context, found: &mut Located) -> Result<()> {
    let (pack, manifest) = (context.pack, &context.pack.manifest);
    if context.skills.is_empty() && context.plugin_files.is_empty() {
        found.push((PackPath::root(), NO_SKILLS.on_file("no SKILL.md was found")));
    }
    let mut report = |message| found.push((PackPath::root().child(MANIFEST_FILE), BAD_SETTING.on_file(message)));
    let names = || pack.skills.iter().map(|skill| skill.name.as_str());
    for skill in manifest.router.iter().chain(manifest.extra.keys()) {
        if !names().any(|name| name == skill) {
            report(format!("there is no skill `{skill}`.{}", name::suggestion(skill, names())));
        }
    }
    for path in manifest.include.iter().chain(manifest.extra.values().flatten()) {
        if !pack.tree.exists(path) {
            report(format!("`{path}` is not in the pack"));
        }
    }
    Ok(())
}
