//! The result of each command that writes skills.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{changes, count, plan, terminal};
use crate::project::adopt::Adopted;
use crate::project::build::Built;
use crate::project::install::Installed;
use crate::project::{FolderSummary, Status, Summary, some_of};
use crate::render::Layout;
use crate::render::parts::Slot;

/// Warnings that are printed. `--json` has them all.
const WARNINGS_SHOWN: usize = 50;
const SKILLS_SHOWN: usize = 12;

pub fn installed(Installed { summary, id, prompt }: &Installed, as_json: bool) -> Result<()> {
    if !show(summary, as_json, true)? {
        return Ok(());
    }
    let records = || summary.folders.iter().filter_map(|folder| Some((folder, folder.planned.after.pack(id)?)));
    for (FolderSummary { planned, titles, slot, .. }, record) in records() {
        let request = &record.provenance.request;
        let verb = match (planned.writes_files(), request.link) {
            (false, _) => "Already up to date:",
            (_, true) => "Linked",
            _ => "Installed",
        };
        let (skills, folder) = (count(record.inventory.skills.len(), "skill"), planned.folder.shown.display());
        if let Some(slot) = *slot {
            let parts = slot.count(if slot == Slot::Files {
                record.inventory.files.len()
            } else {
                record.inventory.needed_by.values().flatten().collect::<BTreeSet<_>>().len()
            });
            terminal::say(format!("{verb} {parts} of {id} in {folder} ({}).", plan::tally(planned)));
            continue;
        }
        if record.inventory.skills.is_empty() {
            continue;
        }
        let bundled = if request.layout == Layout::Bundle { " as one bundle" } else { "" };
        terminal::say(format!(
            "{verb} {skills} of {id}{bundled} in {folder} for {} ({}).",
            titles.join(", "),
            plan::tally(planned)
        ));
    }
    if let Some((_, record)) = records().find(|(folder, _)| folder.slot.is_none() && folder.planned.writes_files()) {
        let names: Vec<_> = record.inventory.skills.keys().take(SKILLS_SHOWN).map(String::as_str).collect();
        let more = if record.inventory.skills.len() > SKILLS_SHOWN { ", ..." } else { "" };
        terminal::say(format!("Skills: {}{more}", names.join(", ")));
        terminal::say(format!("Start your agent and try: \"{prompt}\""));
    }
    Ok(())
}

pub fn uninstalled(summary: &Summary, as_json: bool) -> Result<()> {
    if show(summary, as_json, true)? {
        say_each(summary, |_| "Uninstalled from");
        match (summary.folders.is_empty(), summary.changes_lock) {
            (true, true) => terminal::say("No files were removed; skillpack.lock no longer asks for them."),
            (true, false) => terminal::say("Nothing is installed there."),
            (false, _) => {}
        }
    }
    Ok(())
}

pub fn synced(summary: &Summary, as_json: bool) -> Result<()> {
    if show(summary, as_json, true)? {
        say_each(summary, sync_verb);
    }
    Ok(())
}

pub fn updated(summary: &Summary, as_json: bool, with_diff: bool) -> Result<()> {
    if with_diff && !as_json {
        terminal::data(&summary.changes.iter().map(changes::diff).collect::<String>())?;
    }
    summary.changes.iter().for_each(|change| terminal::say(changes::describe(change).trim_end()));
    if show(summary, as_json, !with_diff)? {
        say_each(summary, sync_verb);
    }
    Ok(())
}

pub fn patched(summary: &Summary, as_json: bool) -> Result<()> {
    if show(summary, as_json, true)? {
        say_each(summary, sync_verb);
        terminal::say(match summary.patches.len() {
            0 => "There are no edits to save.",
            _ => "Commit skillpack-patches/, and `skillpack sync` gives your teammates these changes.",
        });
    }
    Ok(())
}

pub fn adopted(Adopted { summary, packs }: &Adopted, as_json: bool) -> Result<()> {
    if show(summary, as_json, true)? {
        say_each(summary, |_| "Adopted in");
        packs
            .iter()
            .for_each(|(id, names)| terminal::say(format!("The pack {id} has {}.", some_of(names, SKILLS_SHOWN))));
        if packs.is_empty() && summary.failures.is_empty() {
            terminal::say("There is nothing to adopt: neither `skills` nor `gh skill` manages a skill here.");
        }
    }
    Ok(())
}

pub fn built(Built { summary, pack, skills }: &Built, as_json: bool) -> Result<()> {
    if show(summary, as_json, true)? {
        let verb = format!("Built {} of {pack} in", count(*skills, "skill"));
        say_each(summary, |_| &verb);
    }
    Ok(())
}

/// One more round of `--watch`.
pub fn watched(summary: &Summary) {
    if summary.status == Status::Blocked {
        return plan::say_conflicts(summary);
    }
    for folder in summary.folders.iter().filter(|folder| folder.planned.writes_files()) {
        plan::say_kept(folder);
        terminal::say(format!("Updated {} ({}).", folder.planned.folder.shown.display(), plan::tally(&folder.planned)));
    }
}

/// Prints what all these commands have in common, and returns whether the change was applied.
fn show(summary: &Summary, as_json: bool, with_steps: bool) -> Result<bool> {
    let Summary { messages, folders, .. } = summary;
    messages.warnings.iter().take(WARNINGS_SHOWN).for_each(terminal::warn);
    if messages.warnings.len() > WARNINGS_SHOWN {
        terminal::warn(format!("and {} more; --json lists them all", messages.warnings.len() - WARNINGS_SHOWN));
    }
    if as_json {
        terminal::json(&to_json(summary))?;
    } else if summary.is_dry_run && with_steps {
        terminal::data(&folders.iter().map(|folder| plan::steps(&folder.planned)).collect::<String>())?;
    }
    changes::say_failures(summary);
    if summary.status == Status::Blocked {
        plan::say_conflicts(summary);
        return Ok(false);
    }
    messages.notes.iter().for_each(terminal::note);
    for (path, is_written) in &summary.patches {
        let verb = [["Removed", "Saved"], ["Would remove", "Would save"]][usize::from(summary.is_dry_run)]
            [usize::from(*is_written)];
        terminal::say(format!("{verb} {}.", path.display()));
    }
    if summary.is_dry_run {
        say_each(summary, |_| "Dry run for");
        terminal::say("Nothing was written.");
    } else {
        folders.iter().for_each(plan::say_kept);
    }
    Ok(!summary.is_dry_run)
}

fn to_json(summary: &Summary) -> Value {
    let patches = summary
        .patches
        .iter()
        .map(|(path, is_written)| json!({ "path": path.to_string_lossy(), "removed": !is_written }));
    json!({
        "applied": summary.status == Status::Applied,
        "dry_run": summary.is_dry_run,
        "folders": summary.folders.iter().map(plan::to_json).collect::<Vec<_>>(),
        "warnings": summary.messages.warnings,
        "notes": summary.messages.notes,
        "blockers": summary.blockers,
        "patches": patches.collect::<Vec<_>>(),
        "packs": changes::to_json(summary),
        "errors": changes::failures_to_json(summary),
    })
}

fn say_each<'a>(summary: &Summary, verb: impl Fn(&FolderSummary) -> &'a str) {
    let is_worth_saying = |folder: &&FolderSummary| {
        folder.slot.is_none() || !folder.planned.items.is_empty() || !folder.planned.plan.is_empty()
    };
    for folder in summary.folders.iter().filter(is_worth_saying) {
        terminal::say(format!(
            "{} {} ({}).",
            verb(folder),
            folder.planned.folder.shown.display(),
            plan::tally(&folder.planned)
        ));
    }
}

fn sync_verb(folder: &FolderSummary) -> &'static str {
    if folder.planned.writes_files() { "Synced" } else { "Already up to date:" }
}
