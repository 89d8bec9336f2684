//! Making the folders match the lock, with or without moving its pins first.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::deploy::Deployment;
use super::destination::has_receipt;
use super::lock::{Digests, LOCK_FILE, LockEntry, Pin};
use super::patches::Patches;
use super::resolve::{Chooser, Resolved, Rules, digests_of, open_as_locked};
use super::summary::some_of;
use super::transaction::Reach;
use super::{Env, Options, Scope, Summary, Transaction, parts};
use crate::install::drift::{self, Drift};
use crate::install::{Change, Owner, PackId, Policy};
use crate::render::Targets;

/// Which pins move, and where to.
#[derive(Default)]
pub struct Update {
    /// `None` means every pack.
    pub pack: Option<String>,
    /// The branch, tag or commit to follow from now on.
    pub to: Option<String>,
    pub with_diff: bool,
}

pub fn sync(env: &Env, all: &Targets, scope: &Scope, options: &Options) -> Result<Summary> {
    let mut transaction = Transaction::open(env, all, scope, Reach::AllResolvingConflicts, options)?;
    transaction.reconcile(None)?;
    transaction.commit()
}

pub fn update(env: &Env, all: &Targets, scope: &Scope, update: &Update, options: &Options) -> Result<Summary> {
    let mut transaction = Transaction::open(env, all, scope, Reach::AllResolvingConflicts, options)?;
    transaction.reconcile(Some(update))?;
    transaction.commit()
}

/// What an update would bring. Local edits have no bearing on that, so nothing is planned.
pub fn outdated(env: &Env, all: &Targets, scope: &Scope) -> Result<Summary> {
    let mut transaction = Transaction::open(env, all, scope, Reach::All, &Options::read_only())?;
    transaction.reconcile(Some(&Update::default()))?;
    Ok(transaction.summary)
}

impl Transaction<'_> {
    /// A pack that fails is left as it is, and the others go ahead. With no others, its failure is the error.
    fn reconcile(&mut self, update: Option<&Update>) -> Result<()> {
        self.lock_earlier_global_installs()?;
        self.require_lock()?;
        let moved = update.map(|update| self.packs_to_move(update)).transpose()?.unwrap_or_default();
        if let Some(id) = self.disputed.iter().flatten().find(|id| !moved.contains(*id)) {
            bail!(
                "{LOCK_FILE} holds a merge conflict, and its two sides pin `{id}` differently.\nRun `skillpack update --pack {id}`, which keeps both sides' skills and takes the source's newest state"
            );
        }
        if self.disputed.is_some() {
            self.summary.messages.note(format!(
                "resolved the merge conflict in {LOCK_FILE}, keeping the skills of both sides; `git add` the result"
            ));
        }
        let entries = self.desired.lock.packs.clone();
        for (id, entry) in &entries {
            let result = match update.filter(|_| moved.contains(id)) {
                Some(update) => self
                    .move_pin(id, entry, update)
                    .with_context(|| format!("cannot update the pack `{id}`, so it is left as it is")),
                None => self
                    .restore(id, entry)
                    .with_context(|| format!("cannot restore the pack `{id}`, so it is left as it is")),
            };
            self.summary.failures.extend(result.err().map(|error| (id.clone(), error)));
        }
        let asked_for: Vec<_> = entries.keys().filter(|id| moved.is_empty() || moved.contains(*id)).collect();
        let failed_at = |id: &PackId| self.summary.failures.iter().position(|(failed, _)| failed == id);
        if let [only] = asked_for[..]
            && let Some(at) = failed_at(only)
        {
            return Err(self.summary.failures.swap_remove(at).1);
        }
        self.remove_what_the_lock_dropped();
        Ok(())
    }

    pub(super) fn require_lock(&self) -> Result<()> {
        if self.before.is_none() && self.desired.lock.packs.is_empty() {
            bail!(
                "there is no {LOCK_FILE} in {}; `skillpack install{}` writes one. Link and custom installs are upgraded by installing again",
                self.scope.shown.display(),
                self.scope.flag()
            );
        }
        let mut untried = self.destinations.iter().filter(|destination| !has_receipt(&destination.job.folder));
        untried.try_for_each(|destination| destination.require_consent(&self.scope))
    }

    /// skillpack 0.1.0 kept no lock for global installs. Their receipts say all but the ref.
    fn lock_earlier_global_installs(&mut self) -> Result<()> {
        let known: BTreeSet<_> = self.desired.lock.packs.keys().cloned().collect();
        for destination in self.destinations.iter().filter(|_| self.scope.is_global()) {
            let is_unclaimed = |id: &PackId| {
                !destination.claims.ours().is_some_and(|packs| packs.contains(&**id))
                    && destination.other_user(id, &self.scope).is_none()
            };
            for (id, record) in
                destination.job.before.packs().filter(|(id, _)| !known.contains(*id) && is_unclaimed(id))
            {
                let provenance = &record.provenance;
                let source =
                    provenance.origin.as_ref().and_then(|origin| origin.locate(destination.job.folder.base()).ok());
                let Some(source) = source.filter(|_| !provenance.request.link) else { continue };
                let pin = Pin {
                    origin: source.origin(&self.scope.root)?,
                    commit: provenance.commit.clone(),
                    version: None,
                    digest: None,
                };
                for row in destination.rows.iter().filter(|row| provenance.targets.contains(&row.name)) {
                    self.desired.add_locked(id, &row.name, provenance.request.clone(), &pin);
                }
                self.desired
                    .lock
                    .packs
                    .get_mut(id)
                    .into_iter()
                    .for_each(|entry| entry.skills.extend(digests_of(&record.inventory.skills)));
            }
        }
        Ok(())
    }

    fn packs_to_move(&self, update: &Update) -> Result<BTreeSet<PackId>> {
        let packs = &self.desired.lock.packs;
        let is_meant = |(id, entry): &(&PackId, &LockEntry)| match (&update.pack, &update.to) {
            (Some(name), _) => ***id == **name,
            (None, Some(to)) => packs.len() == 1 || entry.pin.origin.with_reference(Some(to)).is_ok(),
            (None, None) => true,
        };
        let moved: BTreeSet<_> = packs.iter().filter(is_meant).map(|(id, _)| id.clone()).collect();
        match &update.pack {
            Some(name) if moved.is_empty() => {
                bail!("the lock has no pack `{name}`. It has: {}", some_of(packs.keys(), 30))
            }
            None if update.to.is_some() && moved.len() != 1 => {
                bail!("--to moves one git pack; name it with --pack. The lock has: {}", some_of(packs.keys(), 30))
            }
            _ => Ok(moved),
        }
    }

    pub(super) fn open_pinned(&self, entry: &LockEntry) -> Result<Resolved> {
        let source = entry.pin.origin.locate(&self.scope.root)?;
        if entry.pin.origin.is_remote() && entry.pin.commit.is_none() {
            bail!("{LOCK_FILE} gives its source no `commit`; install the pack again");
        }
        let opened = open_as_locked(self.env, &source, entry)?;
        Resolved::new(source, entry.pin.origin.clone(), opened)
    }

    fn restore(&mut self, id: &PackId, entry: &LockEntry) -> Result<()> {
        let resolved = self.open_pinned(entry)?;
        let patches = Patches::load(&self.scope, id)?;
        match pinned_chooser(entry, &resolved) {
            Ok(chooser) => {
                let deployment = Deployment {
                    id,
                    resolved: &resolved,
                    chooser: &chooser,
                    patches: &patches,
                    held: &BTreeSet::new(),
                };
                self.deploy(&deployment, &self.locked_destinations(id))?;
            }
            // A new skillpack no longer has the old built-in pack, and does not need it while the files are all there.
            Err(error) if entry.pin.origin.is_built_in() && self.options.policy != Policy::Force => {
                if !self.is_complete(id, &patches)? {
                    return Err(error);
                }
                for at in self.locked_destinations(id) {
                    let record = self.destinations[at].record(id).cloned();
                    self.destinations[at].job.put(Owner::Pack(id.clone()), Change { record, ..Change::default() });
                }
                self.summary.messages.note(format!("`{id}` is installed as the lock has it. This skillpack has another version of it, which `skillpack update` takes"));
            }
            Err(error) => return Err(error),
        }
        self.summary.sources.push(resolved.opened);
        Ok(())
    }

    fn is_complete(&self, id: &PackId, patches: &Patches) -> Result<bool> {
        for destination in self.locked_destinations(id).into_iter().map(|at| &self.destinations[at]) {
            let Some(record) = destination.record(id) else { return Ok(false) };
            let is_missing = |(_, drift): &(_, Drift)| *drift == Drift::Missing;
            if record.journal.is_some()
                || self.difference_from_lock(destination, id, record, patches).is_some()
                || drift::files(&destination.job.folder.real, record)?.iter().any(is_missing)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn move_pin(&mut self, id: &PackId, entry: &LockEntry, update: &Update) -> Result<()> {
        let origin = entry.pin.origin.with_reference(update.to.as_deref().or(entry.pin.origin.reference()))?;
        let source = origin.locate(&self.scope.root)?;
        let opened = self.env.open(&source, None)?;
        let resolved = Resolved::new(source, origin, opened)?;
        let chooser = Chooser::new(&resolved.opened.pack, Rules::Current, entry.skills.keys().cloned().collect());
        let skills = chooser.digests_for(entry)?;
        // A cloned lock could name any folder on the machine. One outside the project must at least be the same pack.
        let is_same_pack = || match entry.skills.is_empty() {
            true => parts::has_any_of(&resolved.opened.pack, entry),
            false => skills.keys().any(|name| entry.skills.contains_key(name)),
        };
        if entry.pin.origin.leaves(&self.scope.root) && !is_same_pack() {
            bail!(
                "{} is outside the project, and has none of the locked skills; if it is meant, install it with --from",
                entry.pin.origin
            );
        }
        let patches = Patches::load(&self.scope, id)?;
        let deployment =
            Deployment { id, resolved: &resolved, chooser: &chooser, patches: &patches, held: &BTreeSet::new() };
        let pinned = self.pin_parts(id, &chooser, &[], None);
        if let Err(error) = pinned.and_then(|_| self.deploy(&deployment, &self.locked_destinations(id))) {
            self.desired.lock.packs.insert(id.clone(), entry.clone());
            return Err(error);
        }
        self.desired
            .lock
            .packs
            .entry(id.clone())
            .and_modify(|moved| (moved.pin, moved.skills) = (resolved.pin.clone(), skills));
        self.review(id, &chooser, &entry.skills)?;
        let change = self.describe_change(&deployment, entry, update.with_diff);
        self.summary.changes.push(change);
        drop(chooser);
        self.summary.sources.push(resolved.opened);
        Ok(())
    }

    fn remove_what_the_lock_dropped(&mut self) {
        for at in 0..self.destinations.len() {
            let dropped: Vec<_> = self.unlocked_packs(&self.destinations[at]).cloned().collect();
            let destination = &mut self.destinations[at];
            for id in dropped {
                destination.rows.iter().for_each(|row| self.desired.remove(&id, &row.name));
                destination.job.remove(Owner::Pack(id));
            }
        }
    }
}

/// A commit pins itself. The built-in pack and a folder must still be what the lock saw.
pub(super) fn pinned_chooser<'a>(entry: &LockEntry, resolved: &'a Resolved) -> Result<Chooser<'a>> {
    let pack = &resolved.opened.pack;
    let chooser = Chooser::for_entry(pack, entry)?;
    if resolved.pin.commit.is_some() || (entry.pin.digest.is_some() && entry.pin.digest == resolved.pin.digest) {
        return Ok(chooser);
    }
    let now: Digests = chooser.digests_for(entry)?;
    let changed = now.iter().filter(|(name, digest)| entry.skills.get(*name) != Some(digest)).map(|(name, _)| name);
    let dropped = entry
        .skills
        .keys()
        .filter(|name| !now.contains_key(*name) && !pack.skills.iter().any(|skill| skill.name == **name));
    let parts = parts::changed_since(entry, &chooser)?;
    let names: Vec<_> = changed.chain(dropped).chain(&parts).collect();
    match (entry.pin.short(), resolved.pin.short()) {
        _ if names.is_empty() => Ok(chooser),
        (locked, Some(ours)) => bail!(
            "the lock pins the built-in pack of skillpack {}, and this is skillpack {ours}. Use that version, or run `skillpack update` to move the pin",
            locked.as_deref().unwrap_or("0.1.0")
        ),
        _ => bail!(
            "{} has changed since it was locked ({}). Restore it, or run `skillpack update` to take the changes",
            entry.pin.origin,
            some_of(names, 8)
        ),
    }
}
