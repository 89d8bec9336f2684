//! What an update brings, for `update` and `outdated`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{describe_error, diff, shell_word, terminal};
use crate::project::Summary;
use crate::project::changes::PackChange;

const SCRIPTS_SHOWN: usize = 30;

pub fn outdated(summary: &Summary, as_json: bool) -> Result<()> {
    match as_json {
        true => terminal::json(&json!({ "packs": to_json(summary), "errors": failures_to_json(summary) }))?,
        false => terminal::data(&summary.changes.iter().map(describe).collect::<String>())?,
    }
    say_failures(summary);
    if summary.changes.iter().any(|change| change.has_moved) {
        terminal::say("`skillpack update --diff` shows these changes, and `skillpack update` takes them.");
    }
    Ok(())
}

pub fn describe(change: &PackChange) -> String {
    let name = &change.name;
    let mut text = match &change.short_pins {
        _ if !change.has_moved && change.newer_tag.is_none() => format!("{name} is already at its newest.\n"),
        Some((old, new)) if old != new => format!("{name}: {old} -> {new}\n"),
        _ => format!("{name}:\n"),
    };
    if change.old_ref != change.new_ref {
        let [old, new] = [&change.old_ref, &change.new_ref].map(|name| name.as_deref().unwrap_or("the default branch"));
        text += &format!("  now follows {new}, not {old}\n");
    }
    change.skills.iter().for_each(|skill| text += &format!("  {:<8} {}\n", skill.change, skill.name));
    for script in change.scripts.iter().take(SCRIPTS_SHOWN) {
        text += &format!("  {} script, which an agent may run: {}\n", script.change, script.path);
    }
    if change.scripts.len() > SCRIPTS_SHOWN {
        text += &format!("  and {} more scripts; --json lists them all\n", change.scripts.len() - SCRIPTS_SHOWN);
    }
    change.new_powers.iter().for_each(|power| text += &format!("  new power: {power}\n"));
    if let Some(tag) = &change.newer_tag {
        text += &format!("  there is a newer tag, {tag}: skillpack update --pack {name} --to {}\n", shell_word(tag));
    }
    text
}

pub fn diff(change: &PackChange) -> String {
    change.diffs.iter().map(diff::of_file).collect()
}

pub fn to_json(summary: &Summary) -> Vec<Value> {
    let with_diff = |change: &PackChange| {
        let mut value = json!(change);
        value["diff"] = json!((!change.diffs.is_empty()).then(|| diff(change)));
        value
    };
    summary.changes.iter().map(with_diff).collect()
}

pub fn failures_to_json(summary: &Summary) -> Vec<Value> {
    summary.failures.iter().map(|(pack, error)| json!({ "pack": pack, "message": describe_error(error) })).collect()
}

pub fn say_failures(summary: &Summary) {
    summary.failures.iter().for_each(|(_, error)| terminal::error(describe_error(error)));
}
