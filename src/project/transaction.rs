//! One operation's hold on a scope: its lock and receipts as they were, and the state that is desired.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::desired::Desired;
use super::destination::{self, Destination};
use super::lock::Lock;
use super::{Env, Scope, Summary};
use crate::install::stored::{Sides, Stored};
use crate::install::{PackId, Policy, ProjectMutex};
use crate::render::{Target, Targets};

/// What every operation that writes can be told.
#[derive(Clone, Default)]
pub struct Options {
    pub dry_run: bool,
    pub policy: Policy,
    /// Merge an edit with the pack's change, where the policy would stop.
    pub merge: bool,
    /// The audit's rules that do not stop this operation.
    pub allow: Vec<String>,
}

/// Which folders an operation is for.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// Those of the targets that the user named, which is consent to write there.
    Named(&'a [&'a Target]),
    /// Those of targets that were chosen for the user.
    Chosen(&'a [&'a Target]),
    /// All that the lock names or that have a receipt.
    All,
    /// The same, and a merge conflict in the lock or a receipt is resolved.
    AllResolvingConflicts,
}

pub struct Transaction<'a> {
    pub env: &'a Env,
    pub targets: &'a Targets,
    pub scope: Scope,
    pub options: Options,
    pub has_consent: bool,
    /// `None` if there is no lock file.
    pub before: Option<Lock>,
    /// Present if the lock held a merge conflict: the packs that its two sides pin differently.
    pub disputed: Option<Vec<PackId>>,
    pub desired: Desired,
    pub destinations: Vec<Destination<'a>>,
    /// Files below the scope's root to write, or to remove, along with the lock.
    pub files: BTreeMap<PathBuf, Option<Vec<u8>>>,
    pub summary: Summary,
    _mutex: ProjectMutex,
}

impl Options {
    pub(super) fn read_only() -> Self {
        Self { dry_run: true, ..Self::default() }
    }
}

impl<'a> Transaction<'a> {
    pub fn open(
        env: &'a Env,
        targets: &'a Targets,
        scope: &Scope,
        reach: Reach<'a>,
        options: &Options,
    ) -> Result<Self> {
        let named = if let Reach::Named(named) | Reach::Chosen(named) = reach { named } else { &[] };
        let (has_consent, resolves) = (matches!(reach, Reach::Named(_)), matches!(reach, Reach::AllResolvingConflicts));
        let mut mutex = env.mutex(!options.dry_run);
        mutex.lock(&scope.root)?;
        let (before, disputed) = read_lock(scope, resolves)?;
        let lock = before.clone().unwrap_or_default();
        if named.is_empty() {
            destination::require_known_targets(&lock, scope, targets)?;
        }

        let located = destination::locate(scope, env, targets, named, &lock)?;
        let folders: BTreeMap<_, _> = located.iter().map(|one| (&one.folder.real, one.is_needed)).collect();
        for (folder, is_needed) in folders {
            // The root's lock covers a folder inside it until that exists, and other projects can link to it.
            match is_needed && (scope.is_global() || has_consent) && !folder.starts_with(&scope.root) {
                true => mutex.lock(folder)?,
                false => mutex.lock_if_present(folder),
            }
        }
        let mut destinations = Vec::new();
        for one in located {
            let is_needed = one.is_needed || named.is_empty();
            match Destination::open(one, scope, env, resolves) {
                Err(_) if !is_needed => {}
                opened => destinations.push(opened?),
            }
        }

        let mut desired = Desired::new(lock);
        for destination in &destinations {
            for (id, record) in destination.job.before.packs() {
                if destination.other_user(id, scope).is_none() && destination.is_ours(id, scope, &desired.lock) {
                    let provenance = &record.provenance;
                    provenance
                        .targets
                        .iter()
                        .for_each(|target| desired.add_unlocked(id, target, provenance.request.clone()));
                }
            }
        }
        Ok(Self {
            env,
            targets,
            scope: scope.clone(),
            options: options.clone(),
            has_consent,
            before,
            disputed,
            desired,
            destinations,
            files: BTreeMap::new(),
            summary: Summary { is_dry_run: options.dry_run, ..Summary::default() },
            _mutex: mutex,
        })
    }

    /// The pack's entry in the lock as it was.
    pub fn locked(&self, id: &PackId) -> Option<&super::lock::LockEntry> {
        self.before.as_ref()?.packs.get(id)
    }
}

fn read_lock(scope: &Scope, resolves_conflicts: bool) -> Result<(Option<Lock>, Option<Vec<PackId>>)> {
    let Some(path) = scope.lock_path() else { return Ok((None, None)) };
    if !resolves_conflicts {
        return Ok((Lock::read(&path)?, None));
    }
    Ok(match Lock::read_sides(&path)? {
        None => (None, None),
        Some(Sides::One(lock)) => (Some(lock), None),
        Some(Sides::Conflict(ours, theirs)) => {
            let (lock, disputed) = ours.union(theirs);
            (Some(lock), Some(disputed))
        }
    })
}
