//! What a plan will do, or did.

use serde_json::{Value, json};

use super::{count, terminal};
use crate::install::plan::{Action, Conflict};
use crate::install::{Backup, Owner, Planned};
use crate::pack::PackPath;
use crate::project::{FolderSummary, Summary};

const CONFLICTS_SHOWN: usize = 50;

/// One line for each file.
pub fn steps(planned: &Planned) -> String {
    let lines = planned.plan.iter().map(|(path, &action)| {
        let backup = if action.backs_up() { " (after a backup)" } else { "" };
        format!("{:<9} {}{backup}\n", verb(action), shown(planned, path))
    });
    lines.collect()
}

/// `12 created, 1 removed, 30 unchanged`.
pub fn tally(planned: &Planned) -> String {
    let kinds = [
        ("create", "created"),
        ("replace", "replaced"),
        ("merge", "merged"),
        ("chmod", "modes restored"),
        ("remove", "removed"),
        ("keep", "kept"),
    ];
    let counts = kinds.map(|(kind, done)| (paths(planned, kind).len(), done));
    let parts = counts.into_iter().chain([(unchanged(planned), "unchanged")]).filter(|(number, _)| *number > 0);
    let parts: Vec<_> = parts.map(|(number, done)| format!("{number} {done}")).collect();
    if parts.is_empty() { "no file changed".to_owned() } else { format!("files: {}", parts.join(", ")) }
}

fn conflicts(FolderSummary { planned, unmerged, .. }: &FolderSummary) -> Vec<(String, String)> {
    let pack = |owner: &Owner| match &planned.after.records[owner].provenance.origin {
        Some(origin) => format!("`{owner}` ({})", origin.address()),
        None => format!("`{owner}`"),
    };
    let clashes = planned.clashes.iter().map(|(top, first, second)| {
        let reason = format!(
            "the packs {} and {} both ship it; uninstall one with --pack, choose skills with --skill, or give one another name with --skill {top}=ALIAS",
            pack(first),
            pack(second)
        );
        (shown(planned, &PackPath::root().child(top)), reason)
    });
    let files = planned.plan.iter().filter_map(|(path, action)| {
        let Action::Conflict(conflict) = action else { return None };
        let reason = match conflict {
            Conflict::InTheWay => "skillpack did not install it, and it is in the way",
            Conflict::EditedAndChanged => "you edited it, and the pack changed it too",
            Conflict::EditedAndDropped => "you edited it, and it would be removed",
            Conflict::Immovable => "it is in the way, and cannot be backed up; move it yourself",
        };
        let why = unmerged.get(path).map(|why| format!(". It cannot be merged, because {why}")).unwrap_or_default();
        Some((shown(planned, path), format!("{reason}{why}")))
    });
    clashes.chain(files).collect()
}

pub fn say_conflicts(summary: &Summary) {
    let blockers = summary.blockers.iter().map(|blocker| (blocker.path.clone(), blocker.reason.clone()));
    let all: Vec<_> = blockers.chain(summary.folders.iter().flat_map(conflicts)).collect();
    let has = |kind: Conflict| {
        summary
            .folders
            .iter()
            .flat_map(|folder| folder.planned.plan.values())
            .any(|action| *action == Action::Conflict(kind))
    };
    let may_merge = has(Conflict::EditedAndChanged) && summary.folders.iter().all(|folder| folder.unmerged.is_empty());
    let way_out = if has(Conflict::InTheWay) {
        "\nMove your files away, or add --force to back them up and go ahead. `skillpack adopt` takes over what another installer put there."
    } else if may_merge {
        "\nAdd --merge to combine both changes, --keep-edits to keep your files, or --force to back them up and go ahead. `skillpack check --diff` shows your edits."
    } else if has(Conflict::EditedAndChanged) || has(Conflict::EditedAndDropped) {
        "\nAdd --keep-edits to keep your files, or --force to back them up and go ahead. `skillpack check --diff` shows your edits."
    } else {
        ""
    };
    let mut lines: String =
        all.iter().take(CONFLICTS_SHOWN).map(|(path, reason)| format!("\n{path}: {reason}")).collect();
    if all.len() > CONFLICTS_SHOWN {
        lines += &format!("\nand {} more; --json lists them all", all.len() - CONFLICTS_SHOWN);
    }
    let noun = if summary.blockers.is_empty() { "conflict" } else { "problem" };
    terminal::error(format!("{}; nothing was written{lines}{way_out}", count(all.len(), noun)));
}

pub fn say_kept(folder @ FolderSummary { planned, backup, .. }: &FolderSummary) {
    let (edited, disowned): (Vec<_>, Vec<_>) =
        paths(planned, "keep").into_iter().partition(|path| planned.items.contains_key(*path));
    for path in edited {
        terminal::note(format!("kept your edit to {}", shown(planned, path)));
    }
    for path in paths(planned, "merge") {
        terminal::note(format!("merged your edit into {}", shown(planned, path)));
    }
    for path in disowned {
        terminal::note(format!(
            "left {}, which is yours: you edited it, or it was there before the install",
            shown(planned, path)
        ));
    }
    let Some((root, backup)) = backup.as_ref().and_then(|backup| Some((backup.folder()?, backup))) else { return };
    for path in rescued(folder) {
        let shown = planned.folder.shown.join(path);
        terminal::warn(format!(
            "{} was saved while skillpack was changing it; that version is in the backup",
            shown.display()
        ));
    }
    terminal::note(format!("backed up {} of yours in {}", count(backup.paths.len(), "file"), root.display()));
}

pub fn to_json(folder @ FolderSummary { planned, backup, .. }: &FolderSummary) -> Value {
    let conflicts = conflicts(folder).into_iter().map(|(path, reason)| json!({ "path": path, "reason": reason }));
    let packs = planned.after.records.iter().filter(|(owner, _)| **owner != Owner::Index).map(|(owner, record)| {
        let (provenance, skills) = (&record.provenance, record.inventory.skills.keys().collect::<Vec<_>>());
        let (layout, link) = (provenance.request.layout, provenance.request.link);
        json!({ "name": owner.to_string(), "targets": provenance.targets, "layout": layout, "link": link, "skills": skills })
    });
    json!({
        "folder": planned.folder.shown.to_string_lossy(),
        "packs": packs.collect::<Vec<_>>(),
        "created": paths(planned, "create"),
        "replaced": paths(planned, "replace"),
        "merged": paths(planned, "merge"),
        "mode_changed": paths(planned, "chmod"),
        "removed": paths(planned, "remove"),
        "kept": paths(planned, "keep"),
        "rescued": rescued(folder),
        "unchanged": unchanged(planned),
        "conflicts": conflicts.collect::<Vec<_>>(),
        "backup": backup.as_ref().and_then(Backup::folder).map(|root| root.to_string_lossy()),
    })
}

/// The files that were backed up although the plan did not call for it.
fn rescued(FolderSummary { planned, backup, .. }: &FolderSummary) -> Vec<String> {
    let paths = backup
        .iter()
        .flat_map(|backup| &backup.paths)
        .map(|path| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
    paths.filter(|path| !planned.plan.get(path.as_str()).is_some_and(|action| action.backs_up())).collect()
}

fn shown(planned: &Planned, path: &PackPath) -> String {
    path.on_disk(&planned.folder.shown).display().to_string()
}

fn paths<'a>(planned: &'a Planned, kind: &str) -> Vec<&'a PackPath> {
    planned.plan.iter().filter(|(_, action)| verb(**action) == kind).map(|(path, _)| path).collect()
}

fn unchanged(planned: &Planned) -> usize {
    planned.items.keys().filter(|path| !planned.plan.contains_key(*path)).count()
}

fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Replace { .. } => "replace",
        Action::Remove { .. } => "remove",
        Action::Merge => "merge",
        Action::SetMode => "chmod",
        Action::Keep => "keep",
        Action::Conflict(_) => "conflict",
    }
}
