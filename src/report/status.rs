//! The result of `status`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{count, terminal};
use crate::project::status::{Effect, Overview, SkillStatus};
use crate::project::{short_commit, some_of};

const EDITS_SHOWN: usize = 5;

pub fn overview(overview: &Overview, as_json: bool) -> Result<()> {
    overview.messages.warnings.iter().for_each(terminal::warn);
    match as_json {
        true => terminal::json(overview)?,
        false => terminal::data(&overview.skills.chunk_by(|a, b| a.folder == b.folder).map(table).collect::<String>())?,
    }
    overview.messages.notes.iter().for_each(terminal::note);
    say_duplicates(overview);
    for agent in &overview.agents {
        let (skills, tokens) = (count(agent.skills, "skill"), agent.listing_tokens);
        terminal::say(format!("For {}: {skills} listed, at about {tokens} tokens in every conversation.", agent.title));
    }
    if overview.skills.is_empty() {
        terminal::say("No agent would load a skill here; `skillpack add SOURCE` installs some.");
    }
    for (global, flag) in [(false, ""), (true, " --global")] {
        let is_foreign = |skill: &SkillStatus| skill.pack.is_none() && skill.installer.is_some();
        if overview.skills.iter().any(|skill| skill.global == global && is_foreign(skill)) {
            terminal::say(format!("`skillpack adopt{flag}` takes over what `skills` or `gh skill` installed."));
        }
    }
    Ok(())
}

/// The skills of one folder.
fn table(skills: &[SkillStatus]) -> String {
    let readers: BTreeSet<_> = skills.iter().flat_map(|skill| &skill.loaded_by).collect();
    let width = skills.iter().map(|skill| skill.name.chars().count()).max().unwrap_or(0).max("SKILL".len());
    let mut text = format!("{}, read by {}\n", skills[0].folder, some_of(readers, 8));
    text += &format!("  {:<width$}  {:<11}  LISTED  ON USE  FROM\n", "SKILL", "STATE");
    for skill in skills {
        let SkillStatus { name, state, listing_tokens, body_tokens, edits, .. } = skill;
        text += &format!("  {name:<width$}  {state:<11}  {listing_tokens:>6}  {body_tokens:>6}  {}\n", origin(skill));
        edits.iter().take(EDITS_SHOWN).for_each(|edit| text += &format!("    {} {}\n", edit.kind, edit.path));
        if edits.len() > EDITS_SHOWN {
            text += &format!("    and {} more; `skillpack check` lists them\n", edits.len() - EDITS_SHOWN);
        }
    }
    text
}

fn origin(skill: &SkillStatus) -> String {
    let mut text = skill.source.clone().unwrap_or_else(|| "-".to_owned());
    text.extend(skill.reference.iter().map(|name| format!("#{name}")));
    text.extend(skill.pin.iter().map(|pin| format!(" at {}", short_commit(pin))));
    match (&skill.pack, skill.installer) {
        (Some(pack), _) => format!("{text} (pack {pack}, for {})", some_of(&skill.targets, usize::MAX)),
        (None, Some(installer)) => format!("{text} (installed by `{installer}`)"),
        (None, None) => text,
    }
}

/// One line for each agent and pair of folders.
fn say_duplicates(overview: &Overview) {
    let folders: BTreeMap<_, _> = overview.skills.iter().map(|skill| (&skill.path, &skill.folder)).collect();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for skill in &overview.skills {
        for other in &skill.duplicates {
            if other.effect == Effect::Shadowed || (other.effect != Effect::Shadows && skill.path < other.path) {
                let key = (&other.agent, other.effect, &skill.folder, folders[&other.path]);
                groups.entry(key).or_default().push(&skill.name);
            }
        }
    }
    for ((agent, effect, here, there), names) in groups {
        let names = some_of(names, 5);
        let title = overview.agents.iter().find(|one| one.name == *agent).map_or(agent, |one| &one.title);
        match effect {
            Effect::ListedTwice => terminal::warn(format!("{title} lists {names} twice, from {here} and {there}")),
            Effect::OneOfTwo => {
                terminal::note(format!("{title} finds {names} in {here} and {there}, and uses one copy"))
            }
            _ => terminal::warn(format!("for {title}, {names} in {here} is shadowed by the copy in {there}")),
        }
    }
}
