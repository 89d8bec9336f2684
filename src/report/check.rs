//! The result of `check`.

use anyhow::Result;

use super::{count, diff, terminal};
use crate::project::check::Checked;

pub fn checked(checked: &Checked, as_json: bool) -> Result<()> {
    checked.messages.warnings.iter().for_each(terminal::warn);
    checked.messages.notes.iter().for_each(terminal::note);
    if as_json {
        terminal::json(checked)?;
    } else {
        let lines = checked.differences.iter().map(|one| {
            let detail = one.detail.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            format!("{:<13} {}{detail}\n", one.kind, one.path)
        });
        terminal::data(&lines.chain(checked.diffs.iter().map(diff::of_file)).collect::<String>())?;
    }
    let files = count(checked.files, "file");
    if checked.differences.is_empty() {
        terminal::say(format!("Checked {files}: all are as installed."));
        return Ok(());
    }
    terminal::say(format!(
        "Checked {files}: {}. `skillpack {}` restores what is missing and keeps edits; with --force it backs edits up and undoes them.",
        count(checked.differences.len(), "difference"),
        if checked.has_lock { "sync" } else { "install" }
    ));
    if checked.has_lock && checked.has_edited_skill {
        terminal::say("To make your edits part of the project, run `skillpack patch`.");
    }
    Ok(())
}
