//! What moving one pack's pin changes. `update` and `outdated` both report this.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Transaction;
use super::deploy::Deployment;
use super::lock::LockEntry;
use super::originals::Originals;
use crate::audit::has_script_name;
use crate::install::receipt::{Entry, Files, Provenance, SkillRecord};
use crate::install::{Items, Owner, PackId, Record};
use crate::pack::PackPath;

#[derive(Serialize)]
pub struct PackChange {
    pub name: PackId,
    pub source: String,
    pub has_moved: bool,
    pub old_ref: Option<String>,
    pub new_ref: Option<String>,
    pub old_commit: Option<String>,
    pub new_commit: Option<String>,
    /// The old and the new commit or version, in a few characters.
    #[serde(skip)]
    pub short_pins: Option<(String, String)>,
    /// A version tag that is higher than the pinned one.
    pub newer_tag: Option<String>,
    pub skills: Vec<SkillChange>,
    pub scripts: Vec<ScriptChange>,
    /// What the pack's skills can do now and could not before.
    pub new_powers: Vec<String>,
    #[serde(skip)]
    pub diffs: Vec<FileDiff>,
}

#[derive(Serialize)]
pub struct SkillChange {
    pub name: String,
    /// `added`, `removed` or `changed`.
    pub change: &'static str,
}

#[derive(Serialize)]
pub struct ScriptChange {
    pub path: PackPath,
    /// `new` or `changed`.
    pub change: &'static str,
}

pub struct FileDiff {
    pub old_name: String,
    pub old: Vec<u8>,
    pub new_name: String,
    pub new: Vec<u8>,
}

impl Transaction<'_> {
    /// Compares the pack as it was just deployed with its `old` entry in the lock.
    pub(super) fn describe_change(&mut self, deployment: &Deployment, old: &LockEntry, with_diff: bool) -> PackChange {
        let (id, new) = (deployment.id, &self.desired.lock.packs[deployment.id]);
        let (before, after) = (old.skills_and_parts(), new.skills_and_parts());
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let skills = names.into_iter().filter_map(|name| {
            let change = match (before.get(name), after.get(name)) {
                (old, new) if old == new => return None,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            };
            Some(SkillChange { name: name.clone(), change })
        });
        let skills: Vec<_> = skills.collect();
        let (mut scripts, mut diffs) = (BTreeMap::new(), BTreeMap::new());
        for at in self.locked_with_parts(id).filter(|_| !skills.is_empty()) {
            self.compare_files(id, at, &skills, &mut scripts, with_diff.then_some(&mut diffs));
        }
        let newer_tag = deployment.resolved.source.newer_tag();
        let mut change = PackChange {
            name: id.clone(),
            source: new.pin.origin.address(),
            has_moved: new.pin != old.pin || !skills.is_empty(),
            old_ref: old.pin.origin.reference().map(str::to_owned),
            new_ref: new.pin.origin.reference().map(str::to_owned),
            old_commit: old.pin.commit.clone(),
            new_commit: new.pin.commit.clone(),
            short_pins: old.pin.short().zip(new.pin.short()),
            newer_tag: None,
            new_powers: if skills.is_empty() { Vec::new() } else { self.new_powers(deployment, old) },
            skills,
            scripts: scripts.into_iter().map(|(path, change)| ScriptChange { path, change }).collect(),
            diffs: diffs.into_values().collect(),
        };
        match newer_tag {
            Ok(tag) => change.newer_tag = tag,
            Err(error) => self.summary.messages.warn(format!("cannot list the tags of `{id}`: {error:#}")),
        }
        change
    }

    /// The destination's record if it is at the lock's pin, and otherwise one for that pin that has no files.
    pub(super) fn as_locked(&self, id: &PackId, at: usize) -> Option<Record> {
        let destination = &self.destinations[at];
        let entry = self.locked(id).filter(|entry| entry.pin.commit.is_some());
        let record = destination
            .record(id)
            .filter(|record| entry.is_none_or(|entry| entry.pin.commit == record.provenance.commit));
        record.cloned().or_else(|| {
            let (entry, (readers, mut request)) = (entry?, destination.request(id, &self.desired)?);
            request.parts.pinned = entry.parts();
            let origin = entry
                .pin
                .origin
                .locate(&self.scope.root)
                .and_then(|source| source.origin(destination.job.folder.base()));
            let targets = readers.iter().map(|target| target.name.clone()).collect();
            let provenance = Provenance {
                origin: origin.ok(),
                commit: entry.pin.commit.clone(),
                targets,
                request,
                ..Provenance::default()
            };
            let mut record = Record { provenance, ..Record::default() };
            let skills = entry.skills.iter().map(|(name, &digest)| {
                (name.clone(), SkillRecord { from: String::new(), digest, needs: BTreeSet::new() })
            });
            record.inventory.skills.extend(skills);
            Some(record)
        })
    }

    fn compare_files(
        &self,
        id: &PackId,
        at: usize,
        skills: &[SkillChange],
        scripts: &mut BTreeMap<PackPath, &'static str>,
        mut diffs: Option<&mut BTreeMap<PackPath, FileDiff>>,
    ) {
        let job = &self.destinations[at].job;
        let Some(deployed) = job.change(&Owner::Pack(id.clone())) else { return };
        let record = self.as_locked(id, at).unwrap_or_default();
        let mut originals = Originals::new(self, &job.folder, id, &record);
        let is_installed = !record.inventory.files.is_empty();
        let old = if is_installed {
            record.inventory.files.clone()
        } else {
            originals.rendered().map(entries).unwrap_or_default()
        };
        let new = entries(&deployed.items);
        // Where the old files cannot be had, every file of a changed skill counts as new.
        let is_known_same = |path: &PackPath| {
            old.is_empty()
                && self.destinations[at].slot.is_none()
                && deployed.record.iter().any(|record| {
                    record.inventory.skills.len() == 1
                        || record.provenance.request.layout == crate::render::Layout::Flat
                })
                && !skills.iter().any(|skill| skill.name == path.top())
        };
        let paths: BTreeSet<_> = old
            .keys()
            .chain(new.keys())
            .filter(|path| old.get(*path) != new.get(*path) && !is_known_same(path))
            .collect();
        for path in paths {
            if new
                .get(path)
                .is_some_and(|entry| matches!(entry, Entry::File { executable: true, .. }) || has_script_name(path))
            {
                scripts.insert(path.clone(), if old.contains_key(path) { "changed" } else { "new" });
            }
            let Some(diffs) = diffs.as_mut() else { continue };
            let name = |side: &str, files: &Files| {
                if files.contains_key(path) { format!("{side}/{path}") } else { "/dev/null".to_owned() }
            };
            let before = match is_installed {
                _ if !old.contains_key(path) => None,
                true => originals.read(path).ok().or_else(|| std::fs::read(path.on_disk(&job.folder.real)).ok()),
                false => originals.as_the_source_has_it(path),
            };
            let after = deployed.items.get(path).and_then(|item| Some(item.file()?.read().ok()?.into_owned()));
            let diff = FileDiff {
                old_name: name("a", &old),
                old: before.unwrap_or_default(),
                new_name: name("b", &new),
                new: after.unwrap_or_default(),
            };
            diffs.entry(path.clone()).or_insert(diff);
        }
    }
}

fn entries(items: &Items) -> Files {
    items.iter().filter_map(|(path, item)| Some((path.clone(), Entry::of(item).ok()?))).collect()
}
