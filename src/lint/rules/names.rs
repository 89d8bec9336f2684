//! The `name` field.

use std::collections::HashMap;

use super::{Check, Context, Finding, Group, Level, Located, Result, Rule, Skill, Subject, fields};
use crate::pack::frontmatter::Frontmatter;
use crate::pack::name;

pub(super) static GROUP: Group = Group {
    rules: &[&INVALID_NAME, &NAME_MISMATCH, &DUPLICATE_NAME],
    checks: &[Check::Fields(check), Check::Pack(check_duplicates)],
};

pub static INVALID_NAME: Rule = Rule {
    name: "invalid-name",
    level: Level::Error,
    finds: "a `name` that is missing, not a string, or malformed",
    why: "A name is 1 to 64 lowercase letters of any script, digits and single inner hyphens. Gemini, Qwen, OpenCode and \
          Amp drop a skill with none; Codex, Copilot and Amp drop one with a longer name.",
    example: "name: My Skill",
    help: "write `name:` and the folder's name, in lowercase with hyphens",
};

pub static NAME_MISMATCH: Rule = Rule {
    name: "name-mismatch",
    level: Level::Error,
    finds: "a `name` that differs from its folder",
    why: "Claude Code and Cursor go by the folder and other clients by `name`, so one skill has two names. A skill at a \
          repository's root is exempt, because a checkout can be called anything.",
    example: "# in pdf-tools/SKILL.md\nname: pdf",
    help: "rename the folder or change the name",
};

pub static DUPLICATE_NAME: Rule = Rule {
    name: "duplicate-name",
    level: Level::Error,
    finds: "two different skills, or two subagents, with one name",
    why: "One hides the other. Identical copies count as one skill, and each plugin has its own names.",
    example: "skills/gpu/review/ and skills/docs/review/",
    help: "rename one of them",
};

fn check(subject: &Subject, skill: &Skill, block: &Frontmatter, found: &mut Vec<Finding>) {
    let Some((field, written)) = fields::required(subject, block, "name", &INVALID_NAME, found) else { return };
    let span = field.value_span.clone();
    if let Some(fault) = name::fault(written) {
        let finding = INVALID_NAME.at(span.clone(), format!("the name {fault}"));
        found.push(finding.help(format!("write `name: {}`, and call the folder the same", name::slug(written))));
    }
    let Some(folder) = folder_name(subject.context, skill) else { return };
    if name::normal(written) != name::normal(folder) && !written.is_empty() {
        found.push(NAME_MISMATCH.at(span, format!("the name `{written}` differs from its folder, `{folder}`")));
    }
}

fn check_duplicates(context: &Context, found: &mut Located) -> Result<()> {
    let pack = context.pack;
    let mut first = HashMap::new();
    for (skill, _) in &context.skills {
        let other: &Skill = first.entry((plugin(context, skill), &skill.name)).or_insert(*skill);
        if other.folder == skill.folder {
            continue;
        }
        let message = format!("`{}` is also the name of the different skill in {}", skill.name, other.folder);
        let span = fields::value_span(pack, &skill.entry, "name")?;
        found.push((skill.entry.clone(), Finding { span, ..DUPLICATE_NAME.on_file(message) }));
    }
    Ok(())
}

/// A root skill has a folder name to match only when it sits in a skills folder, or the specification is asked for.
fn folder_name<'a>(context: &'a Context, skill: &'a Skill) -> Option<&'a str> {
    let tree = &context.pack.tree;
    if !skill.folder.is_root() {
        return Some(skill.folder.file_name());
    }
    let in_skills_folder =
        tree.root.as_ref().and_then(|root| root.parent()).is_some_and(|above| above.ends_with("skills"));
    (in_skills_folder || context.profile.spec_only).then_some(&tree.name)
}

/// The folder of the plugin that a skill is in. A folder in `plugins/` is taken for one, with or without a manifest.
pub(super) fn plugin<'a>(context: &'a Context, skill: &'a Skill) -> &'a str {
    let declared = &context.parts.plugins[context.parts.plugin_of(&skill.folder)].root;
    let is_listed = |folder: &&str| folder.rsplit('/').nth(1).is_some_and(|above| above.ends_with("plugins"));
    skill.folder.ancestors().rev().find(is_listed).filter(|folder| folder.len() > declared.len()).unwrap_or(declared)
}
