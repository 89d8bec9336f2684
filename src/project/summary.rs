//! What an operation did, or would do. Text and JSON are both made from this.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::Serialize;

use super::changes::PackChange;
use crate::install::{Backup, PackId, Planned};
use crate::pack::PackPath;
use crate::render::parts::Slot;
use crate::source::Opened;

#[derive(Default)]
pub struct Summary {
    pub status: Status,
    pub is_dry_run: bool,
    pub folders: Vec<FolderSummary>,
    pub messages: Messages,
    /// What stops the operation, beside the conflicts in each folder's plan.
    pub blockers: Vec<Blocker>,
    /// Packs that were left as they are, while the others went ahead.
    pub failures: Vec<(PackId, anyhow::Error)>,
    pub changes: Vec<PackChange>,
    /// Patch files that are written, or removed if the flag is false.
    pub patches: Vec<(PathBuf, bool)>,
    pub changes_lock: bool,
    /// The plans read their files from these.
    pub(super) sources: Vec<Opened>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Status {
    /// Nothing stands in the way, and nothing was written.
    #[default]
    Planned,
    Blocked,
    Applied,
}

pub struct FolderSummary {
    pub planned: Planned,
    /// What the folder holds, if that is not skills.
    pub slot: Option<Slot>,
    pub backup: Option<Backup>,
    /// Why `--merge` could not settle a conflict.
    pub unmerged: BTreeMap<PackPath, String>,
    /// The agents that the command named for this folder.
    pub titles: Vec<String>,
}

#[derive(Serialize)]
pub struct Blocker {
    pub path: String,
    pub reason: String,
}

/// Several folders get the same pack, and each thing is worth saying once.
#[derive(Default)]
pub struct Messages {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    seen: HashSet<String>,
}

impl Summary {
    /// For a process that is about to end: skips freeing memory, where nothing else needs cleaning up.
    pub fn leak(self) {
        // Only a pack that is read from its own folder has no temporary files.
        if self.sources.iter().all(|opened| opened.pack.tree.root.is_some()) {
            std::mem::forget(self);
        }
    }
}

impl Messages {
    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.extend(Some(text.into()).filter(|text| self.seen.insert(text.clone())));
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.extend(Some(text.into()).filter(|text| self.seen.insert(text.clone())));
    }

    pub fn add(&mut self, warnings: Vec<String>, notes: Vec<String>) {
        warnings.into_iter().for_each(|text| self.warn(text));
        notes.into_iter().for_each(|text| self.note(text));
    }
}

/// `a, b, c and 4 more`.
pub fn some_of<T: ToString>(names: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut names = names.into_iter();
    let text = names.by_ref().take(shown).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}
