//! One physical folder that a scope installs into, and what the scope may do there.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::claims::Claims;
use super::desired::Desired;
use super::lock::{LOCK_FILE, Lock};
use super::scope::Kind;
use super::{Env, Scope, part_folders};
use crate::install::receipt::Request;
use crate::install::stored::{Sides, Stored};
use crate::install::{Folder, Job, PackId, Receipt, Record};
use crate::pack::RECEIPT_FILE;
use crate::render::parts::Slot;
use crate::render::{Target, Targets};

/// Folders whose files a version control system runs.
const REPOSITORY_FOLDERS: &[&str] = &[".git", ".hg", ".svn", ".jj"];

pub struct Destination<'a> {
    pub job: Job,
    /// What it holds, if that is not skills.
    pub slot: Option<Slot>,
    /// Every target whose folder this is.
    pub rows: Vec<&'a Target>,
    /// The rows that the command is for.
    pub named: Vec<&'a Target>,
    pub claims: Claims,
    /// Whether it lies outside the scope's root. A global folder always does.
    pub is_outside: bool,
}

/// A folder that is still to be opened.
pub struct Located<'a> {
    pub folder: Folder,
    pub slot: Option<Slot>,
    pub rows: Vec<&'a Target>,
    pub named: Vec<&'a Target>,
    /// Whether the command cannot go on without it.
    pub is_needed: bool,
}

/// The folders of the named targets, then those that the lock names or that have a receipt.
pub fn locate<'a>(
    scope: &Scope,
    env: &Env,
    all: &'a Targets,
    named: &[&'a Target],
    lock: &Lock,
) -> Result<Vec<Located<'a>>> {
    let locked: Vec<_> = lock.packs.values().flat_map(|entry| entry.targets.keys()).collect();
    let is_locked = |target: &Target| locked.contains(&&target.name);
    let others = locked.iter().filter_map(|name| all.get(name)).chain(all.all().filter(|target| !is_locked(target)));
    let others = others.filter(|target| scope.has(target) && !named.iter().any(|one| one.name == target.name));
    let (mut found, mut index) = (Vec::new(), BTreeMap::new());
    for (target, is_named) in named.iter().map(|target| (*target, true)).chain(others.map(|target| (target, false))) {
        let is_needed = is_named || (named.is_empty() && is_locked(target));
        let folder = scope.skills_folder(target, env).and_then(|folder| refuse_repository(&folder).map(|()| folder));
        let folder = match folder {
            Err(_) if !is_needed => continue,
            folder => folder?,
        };
        let at = *index.entry(folder.real.clone()).or_insert(found.len());
        if at == found.len() {
            found.push(Located { folder, slot: None, rows: Vec::new(), named: Vec::new(), is_needed });
        } else if is_needed && !found[at].is_needed {
            (found[at].folder, found[at].is_needed) = (folder, true);
        }
        if !found[at].rows.iter().any(|row| row.name == target.name) {
            found[at].rows.push(target);
            found[at].named.extend(is_named.then_some(target));
        }
    }
    found.retain(|one| one.is_needed || has_receipt(&one.folder));
    found.iter_mut().for_each(|one| one.rows.sort_by_key(|target| &target.name));
    for mut one in part_folders::in_use(scope, env, all) {
        one.is_needed = one.rows.iter().any(|row| named.iter().any(|target| target.name == row.name));
        found.push(one);
    }
    Ok(found)
}

pub fn require_known_targets(lock: &Lock, scope: &Scope, all: &Targets) -> Result<()> {
    for name in lock.packs.values().flat_map(|entry| entry.targets.keys()) {
        all.get(name).filter(|target| scope.has(target) && target.name == *name).with_context(|| {
            format!(
                "{LOCK_FILE} names the target `{name}`, which has no such folder here; add its row with --targets FILE"
            )
        })?;
    }
    Ok(())
}

/// The names of the targets that the scope's lock has.
pub fn locked_targets(scope: &Scope) -> Result<Vec<String>> {
    let lock = scope.lock_path().map(|path| Lock::read(&path)).transpose()?.flatten().unwrap_or_default();
    Ok(lock.packs.into_values().flat_map(|entry| entry.targets.into_keys()).collect())
}

pub fn has_receipt(folder: &Folder) -> bool {
    folder.real.join(RECEIPT_FILE).symlink_metadata().is_ok()
}

impl<'a> Destination<'a> {
    pub fn open(located: Located<'a>, scope: &Scope, env: &Env, resolves_conflicts: bool) -> Result<Self> {
        let Located { folder, slot, rows, named, .. } = located;
        let path = folder.real.join(RECEIPT_FILE);
        let receipt = match resolves_conflicts {
            false => Receipt::read(&path)?,
            true => Receipt::read_sides(&path)?.map(|sides| match sides {
                Sides::One(receipt) => receipt,
                Sides::Conflict(ours, theirs) => ours.union(theirs),
            }),
        };
        Ok(Self {
            claims: Claims::load(&folder.real, &scope.root, env),
            is_outside: scope.is_global() || !folder.real.starts_with(&scope.root),
            job: Job::new(folder, receipt.unwrap_or_default()),
            slot,
            rows,
            named,
        })
    }

    pub fn record(&self, id: &PackId) -> Option<&Record> {
        self.job.before.pack(id)
    }

    /// The rows that are to have this pack here, and what they ask for together.
    pub fn request(&self, id: &PackId, desired: &Desired) -> Option<(Vec<&'a Target>, Request)> {
        let is_locked = self.rows.iter().any(|row| desired.locked(id, &row.name).is_some());
        let request_of =
            |row: &Target| if is_locked { desired.locked(id, &row.name) } else { desired.request(id, &row.name) };
        let (readers, requests): (Vec<_>, Vec<_>) =
            self.rows.iter().filter_map(|row| Some((*row, request_of(row)?))).unzip();
        Some((readers, requests.into_iter().cloned().reduce(|joint, next| joint.union(&next))?))
    }

    /// Who else has this pack installed here, so that it is not this scope's to shrink or remove.
    pub fn other_user(&self, id: &PackId, scope: &Scope) -> Option<String> {
        let provenance = &self.record(id)?.provenance;
        let unclaimed = match scope.kind {
            Kind::Project if !provenance.locked && !provenance.request.link => Some("a global or custom install"),
            Kind::Global { .. } if provenance.locked => Some("a project"),
            _ => None,
        };
        self.claims.other_user(id).or(unclaimed).map(str::to_owned)
    }

    /// Whether this scope installed the pack here. Outside the root, a receipt alone does not show that.
    pub fn is_ours(&self, id: &PackId, scope: &Scope, lock: &Lock) -> bool {
        let is_claimed = self.claims.ours().is_some_and(|packs| packs.contains(&**id));
        let is_locked =
            lock.packs.get(id).is_some_and(|entry| self.rows.iter().any(|row| entry.targets.contains_key(&row.name)));
        let is_nobodys = self.other_user(id, scope).is_none()
            && self.record(id).is_some_and(|record| !self.is_outside || !record.provenance.locked);
        is_claimed || is_locked || is_nobodys
    }

    /// A cloned project can bring a link that leads anywhere. Only the user's own install there shows that it is meant.
    pub fn require_consent(&self, scope: &Scope) -> Result<()> {
        if scope.kind == Kind::Project && self.is_outside && self.claims.ours().is_none() {
            let (shown, real) = (self.job.folder.shown.display(), self.job.folder.real.display());
            let target = self.rows.first().map_or("TARGET", |target| &target.name);
            bail!(
                "{shown} leads out of the project, to {real}; if that is meant, run `skillpack install {target}` with the pack's source once"
            );
        }
        Ok(())
    }
}

pub fn refuse_repository(folder: &Folder) -> Result<()> {
    let Some(project) = &folder.project else { return Ok(()) };
    let is_repository = |path: &Path| {
        path.file_name().is_some_and(|name| REPOSITORY_FOLDERS.iter().any(|known| name.eq_ignore_ascii_case(known)))
            || (path.join("HEAD").is_file() && path.join("refs").is_dir())
    };
    if let Some(repository) =
        folder.real.ancestors().take_while(|path| !project.starts_with(path)).find(|path| is_repository(path))
    {
        bail!(
            "{} leads into {}, where a file could be run as a hook; remove that link",
            folder.shown.display(),
            repository.display()
        );
    }
    Ok(())
}
