//! The receipt: what skillpack wrote into one folder, and for whom. `receipt_format.rs` has its form on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::PackId;
use super::receipt_format::RawEntry;
use super::scan::{Node, Scan};
use crate::pack::PackPath;
use crate::pack::hash::Hash;
use crate::render::parts::{NeededBy, PartSelection};
use crate::render::{Item, Layout, Selection};
use crate::source::Origin;

pub type Files = BTreeMap<PackPath, Entry>;

#[derive(Clone, Default, PartialEq)]
pub struct Receipt {
    pub records: BTreeMap<Owner, Record>,
}

/// Whom a set of files was written for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// Files that describe the whole folder, such as an index of every pack's skills.
    Index,
    /// The output of `skillpack build`. It has one owner, so that each build replaces the last.
    Build,
    Pack(PackId),
}

/// One owner's share of the folder.
#[derive(Clone, Default, PartialEq)]
pub struct Record {
    pub provenance: Provenance,
    pub inventory: Inventory,
    /// Present from before an install's first write until after its last.
    pub journal: Option<Journal>,
}

/// Where the files came from, and what was asked for.
#[derive(Clone, Default, PartialEq)]
pub struct Provenance {
    /// Every pack has one.
    pub origin: Option<Origin>,
    pub commit: Option<String>,
    pub targets: BTreeSet<String>,
    pub request: Request,
    /// Whether a project's `skillpack.lock` accounts for this install.
    pub locked: bool,
    /// A digest of the project's patches for this pack, if it had any.
    pub patches: Option<Hash>,
}

/// What one target is to get of one pack.
#[derive(Clone, Default, PartialEq)]
pub struct Request {
    pub layout: Layout,
    pub selection: Selection,
    pub parts: PartSelection,
    pub link: bool,
}

/// What is in the folder.
#[derive(Clone, Default, PartialEq)]
pub struct Inventory {
    pub skills: BTreeMap<String, SkillRecord>,
    /// Descriptions, kept only where a generated index needs them.
    pub listed: BTreeMap<String, String>,
    pub files: Files,
    /// Files that were already there, equal to the pack's. They may be the only copy, so they are never just deleted.
    pub preexisting: BTreeSet<PackPath>,
    /// In a skills folder, the skills that need each part. In a folder for parts, the parts that need each file.
    pub needed_by: NeededBy,
}

/// What lets the next run finish an install that was cut short.
#[derive(Clone, Default, PartialEq)]
pub struct Journal {
    /// What is being written. A file may be in this state or in the inventory's.
    pub pending: Files,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SkillRecord {
    /// Its folder in the pack.
    pub from: String,
    pub digest: Hash,
    /// The other skills that it names.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "RawEntry", into = "RawEntry")]
pub enum Entry {
    File { hash: Hash, executable: bool },
    Link(String),
}

impl Receipt {
    pub fn pack(&self, id: &PackId) -> Option<&Record> {
        self.records.get(&Owner::Pack(id.clone()))
    }

    pub fn packs(&self) -> impl Iterator<Item = (&PackId, &Record)> {
        self.records.iter().filter_map(|(owner, record)| Some((owner.pack()?, record)))
    }

    /// Whether skillpack wrote these contents at this path, so that deleting them loses nothing.
    pub fn wrote(&self, path: &str, found: &Entry) -> bool {
        let has = |files: &Files| files.get(path).is_some_and(|entry| entry.has_content_of(found));
        self.records.values().any(|Record { inventory, journal, .. }| {
            (has(&inventory.files) && !inventory.preexisting.contains(path))
                || journal.as_ref().is_some_and(|journal| has(&journal.pending))
        })
    }

    /// The same receipt, with each file under another name.
    pub(super) fn with_paths(&self, rename: impl Fn(&PackPath) -> PackPath) -> Self {
        let renamed = |files: &Files| files.iter().map(|(path, entry)| (rename(path), entry.clone())).collect();
        let mut receipt = self.clone();
        for Record { inventory, journal, .. } in receipt.records.values_mut() {
            inventory.files = renamed(&inventory.files);
            inventory.preexisting = inventory.preexisting.iter().map(&rename).collect();
            journal.iter_mut().for_each(|journal| journal.pending = renamed(&journal.pending));
        }
        receipt
    }

    /// Joins the two sides of a merge conflict. A file that they disagree on may be in either state.
    pub fn union(mut self, other: Self) -> Self {
        for (owner, mut theirs) in other.records {
            let Some(ours) = self.records.get_mut(&owner) else {
                self.records.insert(owner, theirs);
                continue;
            };
            ours.provenance.targets.append(&mut theirs.provenance.targets);
            ours.inventory.skills.append(&mut theirs.inventory.skills);
            ours.inventory.preexisting.append(&mut theirs.inventory.preexisting);
            ours.journal.get_or_insert_default().pending.append(&mut theirs.inventory.files);
        }
        self
    }
}

impl Owner {
    pub fn pack(&self) -> Option<&PackId> {
        if let Self::Pack(id) = self { Some(id) } else { None }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Index => "(folder)",
            Self::Build => "build",
            Self::Pack(id) => id,
        })
    }
}

impl Record {
    pub fn paths(&self) -> impl Iterator<Item = &PackPath> {
        self.inventory.files.keys().chain(self.pending().map(|(path, _)| path))
    }

    pub fn pending(&self) -> impl Iterator<Item = (&PackPath, &Entry)> {
        self.journal.iter().flat_map(|journal| &journal.pending)
    }

    /// Forgets skills of the flat layout, where a skill's files are those in the folder of its name.
    pub fn forget_skills(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.inventory.skills.retain(|name, _| !is_gone(name));
        self.inventory.listed.retain(|name, _| !is_gone(name));
        self.forget_files(|path| is_gone(path.top()));
    }

    /// In a skills folder: forgets that these skills need any part, and returns the parts that no other needs.
    pub fn forget_needers(&mut self, gone: &BTreeSet<String>) -> BTreeSet<String> {
        let needed_by = &mut self.inventory.needed_by;
        let unneeded = needed_by.iter().filter(|(_, skills)| !skills.is_empty() && skills.is_subset(gone));
        let unneeded: BTreeSet<_> = unneeded.map(|(key, _)| key.clone()).collect();
        needed_by.retain(|key, _| !unneeded.contains(key));
        needed_by.values_mut().for_each(|skills| skills.retain(|skill| !gone.contains(skill)));
        unneeded
    }

    /// In a folder for parts: forgets some parts, and the files that no other needs.
    pub fn forget_parts(&mut self, is_gone: impl Fn(&String) -> bool) {
        let mut needed_by = std::mem::take(&mut self.inventory.needed_by);
        needed_by.values_mut().for_each(|keys| keys.retain(|key| !is_gone(key)));
        needed_by.retain(|_, keys| !keys.is_empty());
        self.forget_files(|path| !needed_by.contains_key(path.as_str()));
        self.inventory.needed_by = needed_by;
    }

    fn forget_files(&mut self, is_gone: impl Fn(&PackPath) -> bool) {
        self.inventory.files.retain(|path, _| !is_gone(path));
        self.inventory.preexisting.retain(|path| !is_gone(path));
        self.journal.iter_mut().for_each(|journal| journal.pending.retain(|path, _| !is_gone(path)));
        self.journal.take_if(|journal| journal.pending.is_empty());
    }

    /// The inventory's files, with those that an interrupted install had already written.
    pub(super) fn files_as_written(&self, disk: &Scan) -> Files {
        let mut files = self.inventory.files.clone();
        for (path, entry) in self.pending() {
            let is_written = match disk.get(path).and_then(Node::entry) {
                Some(found) => found.has_content_of(entry) && Some(found) != files.get(path),
                None => !files.contains_key(path),
            };
            if is_written {
                files.insert(path.clone(), entry.clone());
            }
        }
        files
    }
}

impl Request {
    /// Targets that share a folder get everything that any of them asks for.
    pub fn union(self, other: &Self) -> Self {
        let (selection, parts) = (self.selection.union(&other.selection), self.parts.union(&other.parts));
        Self { selection, parts, link: self.link || other.link, ..self }
    }
}

impl Entry {
    pub fn of(item: &Item) -> Result<Self> {
        Ok(match item {
            Item::File { file, .. } => Self::File { hash: file.hash()?, executable: file.executable },
            Item::Link { target } => Self::Link(target.clone()),
        })
    }

    pub fn hash(&self) -> Option<Hash> {
        if let Self::File { hash, .. } = self { Some(*hash) } else { None }
    }

    /// Equal but for the mode.
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { hash: ours, .. }, Self::File { hash: theirs, .. }) => ours == theirs,
            _ => self == other,
        }
    }

    /// Always false where files have no executable bit.
    pub fn is_executable(&self) -> bool {
        cfg!(unix) && matches!(self, Self::File { executable: true, .. })
    }
}
