//! Taking packs or skills out of the desired state. The receipts say which files that means, so no source is needed.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::deploy::Deployment;
use super::patches::Patches;
use super::resolve::{Chooser, Resolved, Rules, digests_of};
use super::summary::some_of;
use super::transaction::Reach;
use super::{Env, Options, Scope, Summary, Transaction};
use crate::install::{Change, Owner, PackId, Record};
use crate::pack::name;
use crate::render::{Layout, Selection, Target, Targets};

#[derive(Default)]
pub struct Uninstall<'a> {
    /// Empty means every target.
    pub targets: Vec<&'a Target>,
    pub pack: Option<String>,
    pub skills: Vec<String>,
    /// Each is a skill, or else a pack.
    pub names: Vec<String>,
}

pub fn uninstall(env: &Env, all: &Targets, scope: &Scope, uninstall: &Uninstall, options: &Options) -> Result<Summary> {
    let reach = if uninstall.targets.is_empty() { Reach::All } else { Reach::Named(&uninstall.targets) };
    let mut transaction = Transaction::open(env, all, scope, reach, options)?;
    if uninstall.targets.is_empty() {
        let of_skills = transaction.destinations.iter_mut().filter(|destination| destination.slot.is_none());
        of_skills.for_each(|destination| destination.named = destination.rows.clone());
    }
    let (packs, skills) = transaction.sort_names(uninstall)?;
    let removes_all = packs.is_empty() && skills.is_empty();
    let recorded = transaction
        .destinations
        .iter()
        .flat_map(|destination| destination.job.before.packs().map(|(id, _)| id.clone()));
    let mut ids: BTreeSet<_> = recorded.chain(transaction.desired.packs()).collect();
    ids.retain(|id| uninstall.pack.as_deref().is_none_or(|pack| pack == &**id));

    for at in 0..transaction.destinations.len() {
        if transaction.destinations[at].named.is_empty() {
            continue;
        }
        for id in &ids {
            match removes_all || packs.contains(&**id) {
                true => transaction.remove_pack(at, id),
                false => transaction.remove_skills(at, id, &skills)?,
            }
        }
        // An interrupted uninstall can leave the index alone, and a build's output has no pack.
        let job = &mut transaction.destinations[at].job;
        let rest = job.before.records.keys().filter(|owner| owner.pack().is_none() && removes_all).cloned();
        for owner in rest.collect::<Vec<_>>() {
            if uninstall.pack.as_ref().is_none_or(|pack| *pack == owner.to_string()) {
                job.remove(owner);
            }
        }
    }
    for id in ids.iter().filter(|id| removes_all || packs.contains(&***id)) {
        transaction.remove_all_parts(id, |row| {
            uninstall.targets.is_empty() || uninstall.targets.iter().any(|one| one.name == row)
        });
    }
    transaction.commit()
}

impl Transaction<'_> {
    /// Checks every name, and returns the packs and the skills among them.
    fn sort_names(&mut self, uninstall: &Uninstall) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
        let named = self.destinations.iter().filter(|destination| !destination.named.is_empty());
        let records = || named.clone().flat_map(|destination| &destination.job.before.records);
        let lock = &self.desired.lock.packs;
        let packs: BTreeSet<_> =
            records().map(|(owner, _)| owner.to_string()).chain(lock.keys().map(PackId::to_string)).collect();
        let mut skills: BTreeSet<_> = lock.values().flat_map(|entry| entry.skills.keys()).cloned().collect();
        for (_, record) in records() {
            skills.extend(record.inventory.skills.keys().chain(&record.provenance.request.selection.without).cloned());
            skills.extend(record.paths().filter(|_| record.journal.is_some()).map(|path| path.top().to_owned()));
        }
        let either = &packs | &skills;
        for (kind, typed, known) in [
            ("pack", uninstall.pack.as_slice(), &packs),
            ("skill", &uninstall.skills, &skills),
            ("skill or pack", &uninstall.names, &either),
        ] {
            let is_checked = !known.is_empty() || !uninstall.names.is_empty();
            if let Some(unknown) = typed.iter().find(|typed| is_checked && !known.contains(*typed)) {
                let targets =
                    self.targets.all().map(|target| target.name.as_str()).filter(|_| !uninstall.names.is_empty());
                let hint = name::suggestion(unknown, known.iter().map(String::as_str).chain(targets));
                let has = if known.is_empty() { "nothing".to_owned() } else { some_of(known, 30) };
                bail!("skillpack has installed no {kind} `{unknown}` there.{hint}\nIt has installed: {has}");
            }
        }
        let (as_skills, as_packs): (BTreeSet<_>, BTreeSet<_>) =
            uninstall.names.iter().cloned().partition(|name| skills.contains(name));
        for name in as_skills.iter().filter(|name| lock.get(name.as_str()).is_some_and(|entry| entry.skills.len() > 1))
        {
            let note = format!(
                "`{name}` is a skill and a pack, and only the skill is removed; `skillpack remove --pack {name}` removes the pack"
            );
            self.summary.messages.note(note);
        }
        Ok((as_packs, as_skills.into_iter().chain(uninstall.skills.iter().cloned()).collect()))
    }

    /// The record that this scope may change, if there is one.
    fn own_record(&mut self, at: usize, id: &PackId) -> Option<Record> {
        let destination = &self.destinations[at];
        let record = destination.record(id)?;
        let is_ours = destination.is_ours(id, &self.scope, &self.before.clone().unwrap_or_default());
        let Some(user) = destination.other_user(id, &self.scope).or((!is_ours).then(|| "another project".to_owned()))
        else {
            return Some(record.clone());
        };
        self.summary.messages.note(format!(
            "{id} stays in {}, where it is installed for {user}",
            destination.job.folder.shown.display()
        ));
        None
    }

    /// The files stay while another agent that reads the same folder has them installed.
    pub(super) fn remove_pack(&mut self, at: usize, id: &PackId) {
        let named = self.destinations[at].named.iter().map(|target| target.name.clone()).collect();
        self.remove_for(at, id, &named);
    }

    fn remove_all_parts(&mut self, id: &PackId, is_meant: impl Fn(&str) -> bool) {
        for at in 0..self.destinations.len() {
            let rows = self.destinations[at].rows.iter().map(|row| row.name.clone());
            let named: BTreeSet<_> = rows.filter(|row| is_meant(row)).collect();
            if self.destinations[at].slot.is_some() && !named.is_empty() {
                self.remove_for(at, id, &named);
            }
        }
    }

    fn remove_for(&mut self, at: usize, id: &PackId, named: &BTreeSet<String>) {
        named.iter().for_each(|target| self.desired.remove(id, target));
        let Some(mut record) = self.own_record(at, id) else { return };
        let (job, targets) = (&mut self.destinations[at].job, &mut record.provenance.targets);
        let was_named = !targets.is_disjoint(named);
        targets.retain(|target| !named.contains(target));
        if targets.is_empty() {
            return job.remove(Owner::Pack(id.clone()));
        }
        let (shown, others) = (job.folder.shown.display(), some_of(&*targets, usize::MAX).replace(' ', ""));
        self.summary
            .messages
            .note(format!("{id} stays in {shown}, where it is installed for {others}; uninstall that to remove it"));
        if was_named {
            job.put(Owner::Pack(id.clone()), Change { record: Some(record), ..Change::default() });
        }
    }

    fn remove_skills(&mut self, at: usize, id: &PackId, skills: &BTreeSet<String>) -> Result<()> {
        let destination = &self.destinations[at];
        let is_known = |name: &&String| {
            let is_recorded = |record: &Record| {
                record.inventory.skills.contains_key(*name) || record.paths().any(|path| path.top() == *name)
            };
            destination.record(id).is_some_and(is_recorded)
                || self.locked(id).is_some_and(|entry| entry.skills.contains_key(*name))
        };
        let gone: BTreeSet<_> = skills.iter().filter(is_known).cloned().collect();
        if gone.is_empty() {
            return Ok(());
        }
        let mut readers: BTreeSet<_> = destination.named.iter().map(|target| target.name.clone()).collect();
        let mut record = self.own_record(at, id);
        if let Some(record) = &mut record {
            if record.provenance.request.layout == Layout::Bundle
                && record.inventory.skills.keys().any(|name| !gone.contains(name))
            {
                bail!(
                    "{id} is installed as one bundle; uninstall it, then install the skills that you want with --skill"
                );
            }
            for other in record.provenance.targets.difference(&readers) {
                self.summary.messages.note(format!("`{other}` reads the same folder, so it loses those skills too"));
            }
            readers.extend(record.provenance.targets.iter().cloned());
            record.forget_skills(|name| gone.contains(name));
            record.provenance.request.selection = remaining(record, &gone);
        }

        let is_emptied = record.as_ref().is_some_and(|record| record.inventory.skills.is_empty());
        for target in &readers {
            match (self.desired.request_mut(id, target), &record) {
                _ if is_emptied => self.desired.remove(id, target),
                (Some(request), Some(record)) => {
                    let without = &request.selection.without | &gone;
                    request.selection = Selection { without, ..record.provenance.request.selection.clone() };
                }
                (Some(request), None) => request.selection.without.extend(gone.iter().cloned()),
                (None, _) => {}
            }
        }
        if let Some(entry) = self.desired.lock.packs.get_mut(id) {
            entry
                .skills
                .retain(|name, _| entry.targets.values().any(|request| !request.selection.without.contains(name)));
        }
        self.desired.lock.packs.retain(|other, entry| other != id || !entry.skills.is_empty());
        match record {
            Some(_) if is_emptied => {
                self.destinations[at].job.remove(Owner::Pack(id.clone()));
                self.remove_all_parts(id, |row| readers.contains(row));
            }
            Some(mut record) => {
                self.remove_parts_of(id, at, &mut record, &gone);
                self.keep_the_rest(at, id, record, &gone)?;
            }
            None => {}
        }
        Ok(())
    }

    fn keep_the_rest(&mut self, at: usize, id: &PackId, record: Record, gone: &BTreeSet<String>) -> Result<()> {
        if let Some(resolved) = self.source_with_a_home(at, &record) {
            let chooser =
                Chooser::new(&resolved.opened.pack, Rules::Current, record.inventory.skills.keys().cloned().collect());
            let now = chooser.choose(&record.provenance.request.selection);
            if now.is_ok_and(|now| digests_of(&now.skills) == digests_of(&record.inventory.skills)) {
                let patches = Patches::load(&self.scope, id)?;
                self.deploy(
                    &Deployment {
                        id,
                        resolved: &resolved,
                        chooser: &chooser,
                        patches: &patches,
                        held: &BTreeSet::new(),
                    },
                    &[at],
                )?;
                drop(chooser);
                self.summary.sources.push(resolved.opened);
                return Ok(());
            }
        }
        for (name, skill) in &record.inventory.skills {
            for needed in skill.needs.intersection(gone) {
                self.summary.messages.warn(format!("`{name}` links to `{needed}`, and those links will be dead"));
            }
        }
        self.destinations[at].job.put(Owner::Pack(id.clone()), Change { record: Some(record), ..Change::default() });
        Ok(())
    }

    /// A pack that keeps its shared files in one skill has to be rendered again, so that they can move to another.
    fn source_with_a_home(&self, at: usize, record: &Record) -> Option<Resolved> {
        let source = record.provenance.origin.as_ref()?.locate(self.destinations[at].job.folder.base()).ok()?;
        let is_shared =
            !record.provenance.request.link && record.inventory.skills.values().any(|skill| !skill.needs.is_empty());
        let opened = is_shared.then(|| self.env.open(&source, record.provenance.commit.as_deref()).ok())??;
        let origin = opened.pack.manifest.home.as_ref().and(source.origin(&self.scope.root).ok())?;
        Resolved::new(source, origin, opened).ok()
    }
}

/// What a removed skill brought stays installed, so it now has to be asked for in its own right.
fn remaining(record: &Record, gone: &BTreeSet<String>) -> Selection {
    let mut selection = record.provenance.request.selection.clone();
    selection.without.extend(gone.iter().cloned());
    if !selection.is_everything() {
        let words = record.inventory.skills.iter().map(|(name, skill)| {
            Some(format!("./{}", skill.from))
                .filter(|path| selection.only.contains(path))
                .unwrap_or_else(|| name.clone())
        });
        selection.only = words.collect();
        selection.no_deps.retain(|name| selection.only.contains(name));
        selection.aliases.retain(|alias, _| selection.only.contains(alias));
    }
    selection
}
