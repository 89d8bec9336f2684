//! Descriptions that are valid, and give an agent nothing to choose by.

use std::collections::HashMap;

use super::{Check, Context, Finding, Group, Level, Located, Result, Rule, Skill, Subject, fields, names};
use crate::pack::frontmatter::Frontmatter;

/// How the descriptions of our own and other tools' scaffolds start, in lowercase.
const SCAFFOLDS: &[&str] = &[
    "todo:",
    "todo -",
    "[todo",
    "replace with description",
    "replace with a description",
    "a brief description of what this skill does",
    "brief description of what this skill does",
    "a description of what this skill does",
];
const OUR_SCAFFOLD_END: &str = "in the words that a user would type.";

pub(super) static GROUP: Group = Group {
    rules: &[&PLACEHOLDER_DESCRIPTION, &DUPLICATE_DESCRIPTION],
    checks: &[Check::Fields(check_placeholder), Check::Pack(check_duplicates)],
};

pub static PLACEHOLDER_DESCRIPTION: Rule = Rule {
    name: "placeholder-description",
    level: Level::Warning,
    finds: "a description that is still the one from a scaffold",
    why: "An agent chooses a skill by its description, so it will never choose this one.",
    example: "description: Say what demo does and when to use it, in the words that a user would type.",
    help: "say what the skill does and when to use it",
};

pub static DUPLICATE_DESCRIPTION: Rule = Rule {
    name: "duplicate-description",
    level: Level::Warning,
    finds: "two skills of one plugin with different names and the same description",
    why: "An agent cannot tell which of them to use. The usual cause is a copied file.",
    example: "pdf-read and pdf-write, both with `description: Works with PDF files.`",
    help: "say in each description what sets that skill apart",
};

fn check_placeholder(_: &Subject, _: &Skill, block: &Frontmatter, found: &mut Vec<Finding>) {
    let Some((field, written)) = block.get("description").zip(block.text_of("description")) else { return };
    let written = written.trim();
    let starts = |start: &&str| written.get(..start.len()).is_some_and(|ours| ours.eq_ignore_ascii_case(start));
    let is_ours = written.starts_with("Say what ") && written.ends_with(OUR_SCAFFOLD_END);
    if is_ours || SCAFFOLDS.iter().any(starts) || ["TODO", "TBD", "..."].contains(&written) {
        found.push(PLACEHOLDER_DESCRIPTION.at(field.value_span.clone(), "the description is a placeholder"));
    }
}

fn check_duplicates(context: &Context, found: &mut Located) -> Result<()> {
    let mut first = HashMap::new();
    for (skill, _) in &context.skills {
        // A repaired skill's description may be ours, and a manual one is never chosen by it.
        if !skill.loaded.as_ref().is_ok_and(|loaded| loaded.repairs.is_empty() && !loaded.is_manual_only) {
            continue;
        }
        let other: &Skill = first.entry((names::plugin(context, skill), skill.description())).or_insert(*skill);
        if other.name != skill.name {
            let span = fields::value_span(context.pack, &skill.entry, "description")?;
            let finding = DUPLICATE_DESCRIPTION.on_file(format!("`{}` has the same description", other.name));
            found.push((skill.entry.clone(), Finding { span, ..finding }));
        }
    }
    Ok(())
}
