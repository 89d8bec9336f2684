//! Subagents, commands and rules: pinning those that a target gets, and rendering and removing them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::deploy::Deployment;
use super::destination::Destination;
use super::lock::LockEntry;
use super::resolve::{Choice, Chooser};
use super::summary::some_of;
use super::{Transaction, part_folders};
use crate::install::drift::{self, Drift};
use crate::install::receipt::Request;
use crate::install::{Change, Owner, PackId, Record};
use crate::pack::{Pack, PackPath, name};
use crate::render::parts::{self, Brought, NeededBy, PartSelection, Slot, Wanted};
use crate::render::{Layout, RenderedFiles, Target, link};

impl Transaction<'_> {
    /// Chooses anew the parts for these skills folders, and for all that the lock has the pack in.
    ///
    /// With `adding`, a part that has changed stays as it is unless one of those skills needs it. Returns such parts.
    pub(super) fn pin_parts(
        &mut self,
        id: &PackId,
        chooser: &Chooser,
        named: &[usize],
        adding: Option<&Choice>,
    ) -> Result<BTreeSet<String>> {
        let mut held = BTreeSet::new();
        for at in named.iter().copied().chain(self.locked_destinations(id)).collect::<BTreeSet<_>>() {
            let Some((readers, request)) = self.destinations[at].request(id, &self.desired) else { continue };
            let has_folder = |row: &Target, key: &str| {
                Slot::of_key(key).is_some_and(|slot| self.scope.has_slot(row, slot, self.env))
            };
            let choice = chooser.choose(&request.selection)?;
            let brought =
                bring(chooser.pack, &choice, &request, &|key| readers.iter().any(|row| has_folder(row, key)))?;
            let mut pinned = brought.digests(chooser.pack)?;
            if choice.chosen.is_empty() && pinned.is_empty() && brought.refused.is_empty() {
                let has: String = brought
                    .warnings
                    .iter()
                    .chain(&brought.left_out(&request.parts))
                    .map(|line| format!("\n  {line}"))
                    .collect();
                bail!(
                    "there is no SKILL.md in `{}`, so it has no skills, and nothing else was chosen{has}",
                    chooser.pack.name()
                );
            }
            for (key, digest) in request.parts.pinned.iter().filter(|(key, _)| !brought.refused.contains(*key)) {
                let is_added = |added: &Choice| {
                    brought.needed_by.get(key).into_iter().flatten().any(|skill| added.skills.contains_key(skill))
                };
                let has_changed = pinned.get(key).map_or(request.parts.without.is_empty(), |now| now != digest);
                if has_changed && adding.is_some_and(|added| !is_added(added)) {
                    pinned.insert(key.clone(), *digest);
                    held.insert(key.clone());
                }
            }

            let mut warnings = brought.warnings.clone();
            for row in readers.iter().filter(|_| named.contains(&at)) {
                let keys = brought.refused.iter().chain(pinned.keys()).filter(|key| !request.parts.leaves_out(key));
                warnings.extend(no_folder(row, keys.filter(|key| !has_folder(row, key))));
            }
            let notes = || brought.left_out(&request.parts).into_iter().chain(brought.prefixed()).collect();
            self.summary.messages.add(warnings, if named.contains(&at) { notes() } else { Vec::new() });
            for row in readers {
                self.desired
                    .request_mut(id, &row.name)
                    .into_iter()
                    .for_each(|request| request.parts.pinned = pinned.clone());
            }
        }
        if !held.is_empty() {
            let keys = some_of(&held, 5);
            self.summary.messages.note(format!(
                "the source has also changed {keys}, which you did not ask for; `skillpack update` takes that"
            ));
        }
        Ok(held)
    }

    /// The changes to the folders for the parts of the targets that read this skills folder.
    pub(super) fn part_changes(
        &mut self,
        deployment: &Deployment,
        skills: usize,
        request: &Request,
        brought: &Brought,
    ) -> Result<Vec<(usize, Change)>> {
        let (readers, _) = self.destinations[skills].request(deployment.id, &self.desired).unwrap_or_default();
        for slot in Slot::ALL.into_iter().filter(|&slot| is_filled(request, brought, slot)) {
            readers.iter().try_for_each(|row| self.part_destination(row, slot).map(drop))?;
        }
        let mut changes = Vec::new();
        for at in self.part_destinations(skills) {
            changes.extend(self.part_change(deployment, at, (request, brought))?.map(|change| (at, change)));
        }
        Ok(changes)
    }

    /// `known` is a request with what it brings. The folder's own differs only when a link shares it.
    fn part_change(
        &mut self,
        deployment: &Deployment,
        at: usize,
        known: (&Request, &Brought),
    ) -> Result<Option<Change>> {
        let (&Deployment { id, chooser, held, .. }, destination) = (deployment, &self.destinations[at]);
        let (Some(slot), Some((readers, provenance))) = (destination.slot, self.provenance(deployment, at)?) else {
            return Ok(None);
        };
        let (request, pack, earlier) = (&provenance.request, chooser.pack, destination.record(id));
        let own =
            (request != known.0).then(|| pinned(pack, &*chooser.choose(&request.selection)?, request)).transpose()?;
        let brought = own.as_ref().unwrap_or(known.1);
        if earlier.is_some_and(|record| !record.inventory.skills.is_empty()) {
            let shown = destination.job.folder.shown.display();
            self.summary
                .messages
                .warn(format!("{shown} holds the skills of {id}, so its {}s are left out", slot.noun()));
            return Ok(None);
        }
        if !is_filled(request, brought, slot) {
            return Ok(earlier.map(|_| Change::default()));
        }

        let (mut files, mut needed_by) = self.render_parts(pack, brought, slot, &readers)?;
        let folder = &destination.job.folder;
        let is_in_place =
            |path: &PackPath| pack.tree.root.as_ref().is_some_and(|root| path.on_disk(root).starts_with(&folder.real));
        let in_place: BTreeSet<_> =
            brought.sources().filter(|(_, path)| is_in_place(path)).map(|(key, _)| key).collect();
        needed_by.retain(|_, keys| keys.is_disjoint(&in_place) && keys.is_disjoint(held));
        files.items.retain(|path, _| needed_by.contains_key(path.as_str()));
        self.when_linked(pack, request, folder, |roots| {
            let readers: Vec<_> = readers.iter().map(|row| row.as_reader_of(slot)).collect();
            link::link(&mut files, pack, &[], &readers.iter().collect::<Vec<_>>(), roots);
        });

        let mut record = Record::default();
        if let Some(earlier) = earlier.filter(|_| !held.is_empty()) {
            record = earlier.clone();
            record.forget_parts(|key| !held.contains(key));
            files.items.retain(|path, _| !record.inventory.needed_by.contains_key(path.as_str()));
        }
        record.inventory.needed_by.append(&mut needed_by);
        // A teammate's checkout can have the lock and the files, and no receipt.
        let is_locked = self.locked(id).is_some_and(|entry| {
            readers
                .iter()
                .filter_map(|row| entry.targets.get(&row.name))
                .any(|locked| locked.parts.pinned_in(slot).next().is_some())
        });
        let accounted_for = files.items.keys().filter(|_| earlier.is_none() && is_locked).cloned().collect();
        let is_news = earlier.is_none_or(|record| record.provenance.request != *request);
        record.provenance = provenance;
        if is_news {
            files.notes.extend(parts::unmet(&files, brought)?);
        }
        self.summary.messages.add(files.warnings, if is_news { files.notes } else { Vec::new() });
        Ok(Some(Change { record: Some(record), items: files.items, accounted_for, ..Change::default() }))
    }

    /// Where a link gives agents one folder, each gets the files in its own form, and the first wins a shared name.
    pub(super) fn render_parts(
        &self,
        pack: &Pack,
        brought: &Brought,
        slot: Slot,
        readers: &[&Target],
    ) -> Result<(RenderedFiles, NeededBy)> {
        let (mut all, mut needed_by) = (RenderedFiles::default(), NeededBy::new());
        for row in readers.iter().rev() {
            let (mut files, mut keys) = parts::render(pack, brought, row, slot, &self.scope.site(row, self.env))?;
            all.items.append(&mut files.items);
            all.warnings.append(&mut files.warnings);
            all.notes.append(&mut files.notes);
            needed_by.append(&mut keys);
        }
        Ok((all, needed_by))
    }

    /// The source files of the deployed parts that are new here, or have changed.
    pub(super) fn incoming_parts(&self, id: &PackId, chooser: &Chooser) -> Result<BTreeMap<PackPath, Slot>> {
        let (mut files, locked) = (BTreeMap::new(), self.locked(id).map(LockEntry::parts).unwrap_or_default());
        for destination in self.destinations.iter().filter(|destination| destination.slot.is_none()) {
            let Some(record) =
                destination.job.change(&Owner::Pack(id.clone())).and_then(|change| change.record.as_ref())
            else {
                continue;
            };
            let (request, earlier) = (&record.provenance.request, destination.record(id));
            let is_new = |key: &str| {
                let (now, installed) = (
                    request.parts.pinned.get(key),
                    earlier.and_then(|record| record.provenance.request.parts.pinned.get(key)),
                );
                now != locked.get(key) && now != installed
            };
            if request.parts.pinned.keys().any(|key| is_new(key)) {
                let brought = pinned(chooser.pack, &*chooser.choose(&request.selection)?, request)?;
                let new = brought.sources().filter(|(key, _)| is_new(key));
                files.extend(new.filter_map(|(key, path)| Some((path.clone(), Slot::of_key(&key)?))));
            }
        }
        Ok(files)
    }

    /// Takes out what only these skills needed. `record` is the skills folder's, and is changed to match.
    pub(super) fn remove_parts_of(&mut self, id: &PackId, skills: usize, record: &mut Record, gone: &BTreeSet<String>) {
        let keys = record.forget_needers(gone);
        record.provenance.request.parts.pinned.retain(|key, _| !keys.contains(key));
        for target in &record.provenance.targets {
            self.desired
                .request_mut(id, target)
                .into_iter()
                .for_each(|request| request.parts.pinned.retain(|key, _| !keys.contains(key)));
        }
        for at in self.part_destinations(skills) {
            let destination = &mut self.destinations[at];
            let is_ours = |theirs: &&Record| !theirs.provenance.targets.is_disjoint(&record.provenance.targets);
            let Some(mut kept) = destination
                .record(id)
                .filter(is_ours)
                .filter(|_| destination.other_user(id, &self.scope).is_none())
                .cloned()
            else {
                continue;
            };
            // A link may share the folder with a target that still has the skill.
            let request = destination.request(id, &self.desired).map(|(_, request)| request).unwrap_or_default();
            kept.forget_parts(|key| !request.parts.pinned.contains_key(key));
            let is_left = destination.slot.is_some_and(|slot| request.parts.pinned_in(slot).next().is_some());
            kept.provenance.request = request;
            destination
                .job
                .put(Owner::Pack(id.clone()), Change { record: is_left.then_some(kept), ..Change::default() });
        }
    }

    /// Each agent has a part in another form, so no one patch would fit them all.
    pub(super) fn warn_of_edited_parts(&mut self, id: &PackId) -> Result<()> {
        for destination in self.destinations.iter().filter(|destination| destination.slot.is_some()) {
            let (Some(record), folder) = (destination.record(id), &destination.job.folder) else { continue };
            for (path, _) in drift::files(&folder.real, record)?.iter().filter(|(_, drift)| *drift == Drift::Edited) {
                let shown = path.on_disk(&folder.shown);
                self.summary.messages.warn(format!("{} is not saved: a patch holds only a skill's files. The edit stays, and `update --merge` carries it", shown.display()));
            }
        }
        Ok(())
    }

    /// The folders that should hold parts of this pack, for the targets of a skills folder, and have no record of any.
    pub(super) fn missing_part_folders(&self, destination: &Destination, id: &PackId) -> Vec<String> {
        let wanted = destination
            .request(id, &self.desired)
            .filter(|(_, request)| destination.slot.is_none() && !request.parts.pinned.is_empty());
        let Some((readers, request)) = wanted else { return Vec::new() };
        let missing = part_folders::all(&self.scope, self.env, self.targets).into_iter().filter(|one| {
            one.slot.is_some_and(|slot| request.parts.pinned_in(slot).next().is_some())
                && one.rows.iter().any(|row| readers.iter().any(|reader| reader.name == row.name))
                && !self
                    .destinations
                    .iter()
                    .any(|open| open.job.folder.real == one.folder.real && open.record(id).is_some())
        });
        missing.map(|one| one.folder.shown.display().to_string()).collect()
    }
}

/// The parts that a request has pinned.
pub fn pinned(pack: &Pack, choice: &Choice, request: &Request) -> Result<Brought> {
    match request.parts.pinned.is_empty() && request.parts.without.is_empty() {
        true => Ok(Brought::without_parts(pack, &choice.chosen, request.layout == Layout::Flat)),
        false => bring(pack, choice, request, &|key| request.parts.pinned.contains_key(key)),
    }
}

/// The pinned parts that the pack now has otherwise, or no longer has.
pub fn changed_since(entry: &LockEntry, chooser: &Chooser) -> Result<BTreeSet<String>> {
    let mut changed = BTreeSet::new();
    for request in entry.targets.values().filter(|request| !request.parts.pinned.is_empty()) {
        let brought = pinned(chooser.pack, &*chooser.choose(&request.selection)?, request)?;
        let (now, in_pack) = (brought.digests(chooser.pack)?, brought.keys_in_pack());
        let has_changed = |(key, digest): &(&String, _)| match now.get(*key) {
            Some(found) => found != *digest,
            None => Slot::of_key(key) != Some(Slot::Files) && !in_pack.contains(*key),
        };
        changed.extend(request.parts.pinned.iter().filter(has_changed).map(|(key, _)| key.clone()));
    }
    Ok(changed)
}

pub fn has_any_of(pack: &Pack, entry: &LockEntry) -> bool {
    let locked = entry.parts();
    Brought::of_root(pack).keys_in_pack().iter().any(|key| locked.contains_key(key))
}

/// Why the parts that were installed in a folder are not those that are wanted.
pub fn difference(slot: Option<Slot>, installed: &PartSelection, wanted: &PartSelection) -> Option<String> {
    let keys: BTreeSet<_> = installed.pinned.keys().chain(wanted.pinned.keys()).collect();
    let differs = |key: &&String| {
        installed.pinned.get(*key) != wanted.pinned.get(*key) && slot.is_none_or(|slot| Slot::of_key(key) == Some(slot))
    };
    let keys: Vec<_> = keys.into_iter().filter(differs).collect();
    (!keys.is_empty()).then(|| format!("it differs from the lock in {}", some_of(keys, 5)))
}

/// Refuses a `--without` that names no part of the pack.
pub fn require_known(pack: &Pack, asked: &PartSelection) -> Result<()> {
    let named = asked.without.iter().filter(|word| word.contains('/'));
    let keys = named.clone().next().map(|_| Brought::of_root(pack).keys_in_pack()).unwrap_or_default();
    match named.into_iter().find(|key| !keys.contains(*key)) {
        Some(key) => bail!(
            "the pack `{}` has no `{key}`.{}",
            pack.name(),
            name::suggestion(key, keys.iter().map(String::as_str))
        ),
        None => Ok(()),
    }
}

fn bring(pack: &Pack, choice: &Choice, request: &Request, accepts: &dyn Fn(&str) -> bool) -> Result<Brought> {
    let (is_everything, is_flat) = (request.selection.is_everything(), request.layout == Layout::Flat);
    Brought::new(pack, &choice.chosen, &Wanted { selection: &request.parts, is_everything, is_flat, accepts })
}

fn is_filled(request: &Request, brought: &Brought, slot: Slot) -> bool {
    brought.fills(slot) || request.parts.pinned_in(slot).next().is_some()
}

fn no_folder<'k>(target: &Target, keys: impl Iterator<Item = &'k String>) -> Vec<String> {
    let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (slot, (_, name)) in keys.filter_map(|key| Slot::of_key(key).zip(key.split_once('/'))) {
        names.entry(slot.noun()).or_default().push(name);
    }
    let lines = names.into_iter().map(|(noun, names)| {
        format!(
            "skillpack knows no folder for {noun}s of {} here, so it does not get {}",
            target.title,
            some_of(names, 4)
        )
    });
    lines.collect()
}
