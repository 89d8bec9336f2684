//! Gathers what should change in one folder, and plans it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use rayon::prelude::*;

use super::plan::{self, Action, Plan, Policy, States};
use super::receipt::{Entry, Files, Journal};
use super::scan::{self, Scan};
use super::{Folder, Owner, Receipt, Record, receipt_format};
use crate::pack::path::folded;
use crate::pack::{File, PackPath};
use crate::render::Item;
use crate::render::template::Generator;

pub type Items = BTreeMap<PackPath, Item>;

pub struct Job {
    pub folder: Folder,
    pub before: Receipt,
    changes: BTreeMap<Owner, Change>,
    /// Top folders that are some pack's source. They are never written to, and no longer owned.
    sources: BTreeSet<String>,
}

/// An owner's next state.
#[derive(Default)]
pub struct Change {
    /// `None` removes the owner. Files that are already in the record are carried over untouched.
    pub record: Option<Record>,
    pub items: Items,
    /// Files that the receipt lacks, and that are not the user's only copy if they equal their item.
    pub accounted_for: BTreeSet<PackPath>,
    /// Files that the pack still has and the install no longer brings. An edited one stays, as the user's.
    pub no_longer_brought: BTreeSet<PackPath>,
}

pub struct Planned {
    pub folder: Folder,
    pub plan: Plan,
    /// Top folders that two owners want: the name, and both owners.
    pub clashes: Vec<(String, Owner, Owner)>,
    pub before: Receipt,
    pub after: Receipt,
    pub items: Items,
    /// What is written in place of an item: the item with the user's edit in it.
    pub(super) merged: Items,
    /// The owners whose files may change, each with the entries that hold until they do.
    pub(super) written: BTreeMap<Owner, Files>,
    pub(super) disk: Scan,
}

/// The changes of all owners, put together.
#[derive(Default)]
struct Combined {
    after: Receipt,
    items: Items,
    wanted: Files,
    carried: BTreeSet<PackPath>,
    accounted_for: BTreeSet<PackPath>,
    no_longer_brought: BTreeSet<PackPath>,
}

impl Job {
    pub fn new(folder: Folder, before: Receipt) -> Self {
        Self { before, folder, changes: BTreeMap::new(), sources: BTreeSet::new() }
    }

    pub fn put(&mut self, owner: Owner, change: Change) {
        self.changes.insert(owner, change);
    }

    pub fn remove(&mut self, owner: Owner) {
        self.put(owner, Change::default());
    }

    /// Returns whether the folder was not yet protected.
    pub fn protect(&mut self, top: &str) -> bool {
        self.sources.insert(top.to_owned())
    }

    pub fn change(&self, owner: &Owner) -> Option<&Change> {
        self.changes.get(owner)
    }

    pub fn is_idle(&self) -> bool {
        self.changes.is_empty()
    }

    /// Every record as it will be.
    pub fn next_records(&self) -> impl Iterator<Item = (&Owner, &Record)> {
        let kept = self.before.records.iter().filter(|(owner, _)| !self.changes.contains_key(*owner));
        kept.chain(self.changes.iter().filter_map(|(owner, change)| Some((owner, change.record.as_ref()?))))
    }

    /// Regenerates the files that describe the whole folder, such as an index of every pack's skills.
    pub fn generate_index(&mut self, generator: &Generator) -> Result<()> {
        if generator.is_empty() {
            return Ok(());
        }
        let listed: BTreeMap<_, _> = self.next_records().flat_map(|(_, record)| &record.inventory.listed).collect();
        let mut change = Change::default();
        if !listed.is_empty() {
            change
                .items
                .extend(generator.for_folder(&listed)?.into_iter().map(|(path, text)| (path, Item::generated(text))));
            change.record = Some(Record::default());
        }
        self.put(Owner::Index, change);
        Ok(())
    }

    pub fn plan(self, policy: Policy) -> Result<Planned> {
        let Self { folder, before, changes, sources } = self;
        let owners: Vec<_> = changes.keys().cloned().collect();
        let mut next = Combined::of(&before, changes, &sources)?;
        // A clash explains every conflict in its folder, so nothing there is planned.
        let clashes = clashes(&next.after, &folder);
        let is_clear = |path: &PackPath| !clashes.iter().any(|(top, ..)| top == folder.unit_of(path));
        next.wanted.retain(|path, _| is_clear(path));
        let is_open = |path: &PackPath| !sources.contains(path.top()) && !next.carried.contains(path) && is_clear(path);

        let old_records = || owners.iter().filter_map(|owner| before.records.get(owner));
        let paths = old_records().flat_map(Record::paths).filter(|path| is_open(path)).chain(next.wanted.keys());
        let disk = scan::scan(&folder.real, &paths.collect(), &next.items)?;
        let mut written = BTreeMap::new();
        for owner in &owners {
            let mut files = before.records.get(owner).map(|record| record.files_as_written(&disk)).unwrap_or_default();
            files.retain(|path, _| !sources.contains(path.top()));
            written.insert(owner.clone(), files);
        }
        let states = States {
            wanted: &next.wanted,
            recorded: written.values().flatten().filter(|(path, _)| is_open(path)).collect(),
            preexisting: old_records().flat_map(|record| &record.inventory.preexisting).collect(),
            no_longer_brought: &next.no_longer_brought,
            disk: &disk,
        };
        let plan = plan::plan(&states, policy);

        let was_there_first = |path: &&PackPath| {
            let is_new = || is_open(path) && !states.recorded.contains_key(path) && !next.accounted_for.contains(*path);
            !plan.get(*path).is_some_and(|action| action.needs_content())
                && (states.preexisting.contains(path) || is_new())
        };
        for (_, record) in next.after.records.iter_mut().filter(|(owner, _)| owners.contains(owner)) {
            record.inventory.preexisting = record.inventory.files.keys().filter(was_there_first).cloned().collect();
        }
        let Combined { after, items, .. } = next;
        Ok(Planned { folder, plan, clashes, before, after, items, merged: Items::new(), written, disk })
    }
}

impl Combined {
    fn of(before: &Receipt, changes: BTreeMap<Owner, Change>, sources: &BTreeSet<String>) -> Result<Self> {
        receipt_format::check_room(changes.values().flat_map(|change| change.items.keys()))?;
        let mut next = Self::default();
        let unchanged = before.records.iter().filter(|(owner, _)| !changes.contains_key(*owner));
        next.after.records.extend(unchanged.map(|(owner, record)| (owner.clone(), record.clone())));
        for (owner, mut change) in changes {
            let Some(mut record) = change.record else { continue };
            change.items.retain(|path, _| !sources.contains(path.top()));
            next.carried.extend(record.paths().cloned());
            let entries = change.items.par_iter().map(|(path, item)| Ok((path.clone(), Entry::of(item)?)));
            let mut entries: Files = entries.collect::<Result<Vec<_>>>()?.into_iter().collect();
            next.wanted.append(&mut entries.clone());
            record.inventory.files.append(&mut entries);
            next.items.append(&mut change.items);
            next.accounted_for.append(&mut change.accounted_for);
            next.no_longer_brought.append(&mut change.no_longer_brought);
            next.after.records.insert(owner, record);
        }
        Ok(next)
    }
}

impl Planned {
    pub fn is_blocked(&self) -> bool {
        !self.clashes.is_empty() || self.plan.values().any(|action| matches!(action, Action::Conflict(_)))
    }

    pub fn writes_files(&self) -> bool {
        self.plan.values().any(|action| action.writes())
    }

    /// Has `file` written at `path`. The receipt still gets the pack's version, so the difference stays an edit.
    pub fn merge(&mut self, path: &PackPath, file: File) {
        self.plan.insert(path.clone(), Action::Merge);
        self.merged.insert(path.clone(), Item::File { file, source: None });
        self.after.records.values_mut().for_each(|record| _ = record.inventory.preexisting.remove(path));
    }

    pub(super) fn content(&self, path: &PackPath) -> &Item {
        self.merged.get(path).unwrap_or_else(|| &self.items[path])
    }

    /// The receipt to leave while files change: it knows each file in both its states.
    pub(super) fn journaled(&self) -> Receipt {
        let untouched = self.after.records.iter().filter(|(owner, _)| !self.written.contains_key(*owner));
        let mut records: BTreeMap<_, _> = untouched.map(|(owner, record)| (owner.clone(), record.clone())).collect();
        for (owner, written) in &self.written {
            let (earlier, next) = (self.before.records.get(owner), self.after.records.get(owner));
            let Some(mut record) = next.or(earlier).cloned() else { continue };
            let mut pending = std::mem::replace(&mut record.inventory.files, written.clone());
            pending.extend(record.journal.take().into_iter().flat_map(|journal| journal.pending));
            pending.retain(|path, entry| next.is_some() && written.get(path) != Some(entry));
            record.journal = Some(Journal { pending });
            record
                .inventory
                .preexisting
                .extend(earlier.iter().flat_map(|earlier| &earlier.inventory.preexisting).cloned());
            records.insert(owner.clone(), record);
        }
        Receipt { records }
    }
}

fn clashes(receipt: &Receipt, folder: &Folder) -> Vec<(String, Owner, Owner)> {
    if receipt.records.len() < 2 {
        return Vec::new();
    }
    let mut owners = HashMap::new();
    let mut clashes = BTreeSet::new();
    for (owner, record) in &receipt.records {
        for top in record.paths().map(|path| folder.unit_of(path)) {
            let first = *owners.entry(folded(top)).or_insert(owner);
            if first != owner {
                clashes.insert((top.to_owned(), first.clone(), owner.clone()));
            }
        }
    }
    clashes.into_iter().collect()
}
