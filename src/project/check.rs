//! How the folders differ from their receipts, and the receipts from the lock. Nothing is written or fetched.

use anyhow::{Result, bail};
use serde::Serialize;

use super::changes::FileDiff;
use super::destination::{Destination, has_receipt};
use super::originals::Originals;
use super::patches::Patches;
use super::summary::some_of;
use super::transaction::Reach;
use super::{Env, LOCK_FILE, Messages, Options, Scope, Transaction, parts};
use crate::install::drift::{self, Drift};
use crate::install::{Folder, PackId, Record};
use crate::pack::PackPath;
use crate::render::Targets;

/// Larger files get no diff.
const MAX_DIFFED: u64 = 4 << 20;

#[derive(Default, Serialize)]
pub struct Checked {
    pub files: usize,
    pub differences: Vec<Difference>,
    #[serde(skip)]
    pub diffs: Vec<FileDiff>,
    #[serde(skip)]
    pub messages: Messages,
    #[serde(skip)]
    pub has_lock: bool,
    /// Whether a skill has a change that `patch` could save.
    #[serde(skip)]
    pub has_edited_skill: bool,
}

#[derive(Serialize)]
pub struct Difference {
    pub kind: &'static str,
    pub path: String,
    pub pack: String,
    pub detail: Option<String>,
}

pub fn check(env: &Env, all: &Targets, scope: &Scope, with_diff: bool) -> Result<Checked> {
    let (mut checked, mut has_install) = (Checked::default(), false);
    for scope in with_own_folder(scope)? {
        let transaction = Transaction::open(env, all, &scope, Reach::All, &Options::read_only())?;
        if transaction.before.is_some() {
            transaction.require_lock()?;
            checked.has_lock = true;
        }
        has_install |= !transaction.destinations.is_empty();
        for destination in &transaction.destinations {
            checked.differences.extend(transaction.against_lock(destination)?);
            transaction.against_receipt(destination, with_diff, &mut checked)?;
        }
    }
    if !has_install && !checked.has_lock {
        bail!("there is nothing to check: skillpack has installed nothing in {}", scope.describe());
    }
    Ok(checked)
}

/// `DIR` can be a project's root, a skills folder, or both.
pub(super) fn with_own_folder(scope: &Scope) -> Result<Vec<Scope>> {
    let is_skills_folder = !scope.is_global() && has_receipt(&Folder::named(&scope.shown)?);
    is_skills_folder.then(|| Scope::folder(&scope.shown)).into_iter().chain([Ok(scope.clone())]).collect()
}

impl Transaction<'_> {
    /// The packs here that this scope's lock once had, and no longer has.
    pub(super) fn unlocked_packs<'d>(&'d self, destination: &'d Destination) -> impl Iterator<Item = &'d PackId> {
        let is_dropped = move |(id, record): &(&PackId, &Record)| {
            let is_claimed = destination.claims.ours().is_some_and(|packs| packs.contains(&***id));
            let was_locked = match self.scope.is_global() {
                true => is_claimed && !record.provenance.request.link && self.before.is_some(),
                false => {
                    record.provenance.locked
                        && self.scope.lock_path().is_some()
                        && (is_claimed || !destination.is_outside)
                }
            };
            let is_locked = destination.rows.iter().any(|row| self.desired.locked(id, &row.name).is_some());
            was_locked && !is_locked && destination.other_user(id, &self.scope).is_none()
        };
        destination.job.before.packs().filter(is_dropped).map(|(id, _)| id)
    }

    /// Why what is installed is not what the lock asks for.
    pub(super) fn difference_from_lock(
        &self,
        destination: &Destination,
        id: &PackId,
        record: &Record,
        patches: &Patches,
    ) -> Option<String> {
        let entry = self
            .desired
            .lock
            .packs
            .get(id)
            .filter(|entry| destination.rows.iter().any(|row| entry.targets.contains_key(&row.name)))?;
        let (_, wanted) = destination.request(id, &self.desired)?;
        let (installed, skills) = (&record.provenance.request, &record.inventory.skills);
        if installed.link {
            return Some("it is linked, and the lock asks for a copy".to_owned());
        }
        if installed.layout != wanted.layout {
            return Some("the lock has another layout".to_owned());
        }
        let is_shared = destination.other_user(id, &self.scope).is_some();
        let in_parts = parts::difference(destination.slot, &installed.parts, &wanted.parts).filter(|_| !is_shared);
        if in_parts.is_some() || destination.slot.is_some() {
            return in_parts;
        }
        let lacking = entry.skills.keys().filter(|name| wanted.selection.asks_for(name) && !skills.contains_key(*name));
        let differing = skills.iter().filter(|(name, skill)| match entry.skills.get(*name) {
            Some(digest) if !wanted.selection.without.contains(*name) => *digest != skill.digest,
            _ => !is_shared,
        });
        let names: Vec<_> = lacking.chain(differing.map(|(name, _)| name)).collect();
        if !names.is_empty() {
            return Some(format!("it differs from the lock in {}", some_of(names, 5)));
        }
        (record.provenance.patches != patches.digest())
            .then(|| "its patches have changed since it was installed".to_owned())
    }

    pub(super) fn against_lock(&self, destination: &Destination) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        for id in self.desired.packs() {
            for path in self.missing_part_folders(destination, &id) {
                let detail = Some(format!("{id}: it has parts that belong here, and no receipt"));
                found.push(Difference { kind: "not-installed", path, pack: id.to_string(), detail });
            }
        }
        let mut add = |kind, pack: &dyn ToString, detail: String| {
            let (path, pack) = (destination.job.folder.shown.display().to_string(), pack.to_string());
            found.push(Difference { kind, path, detail: Some(format!("{pack}: {detail}")), pack });
        };
        for id in
            self.desired.lock.packs.keys().filter(|id| destination.slot.is_none() && destination.record(id).is_none())
        {
            if destination.rows.iter().any(|row| self.desired.locked(id, &row.name).is_some()) {
                add("not-installed", id, format!("it is in {LOCK_FILE}, and has no receipt here"));
            }
        }
        let unlocked: Vec<_> = self.unlocked_packs(destination).collect();
        for (owner, record) in &destination.job.before.records {
            match owner.pack() {
                _ if record.journal.is_some() => {
                    add("interrupted", owner, "a command stopped part-way; run it again".to_owned())
                }
                Some(id) if unlocked.contains(&id) => {
                    add("not-locked", id, format!("it is installed, and not in {LOCK_FILE}"))
                }
                Some(id) => {
                    let patches = Patches::load(&self.scope, id)?;
                    self.difference_from_lock(destination, id, record, &patches)
                        .into_iter()
                        .for_each(|why| add("out-of-date", id, why));
                }
                None => {}
            }
        }
        Ok(found)
    }

    fn against_receipt(&self, destination: &Destination, with_diff: bool, checked: &mut Checked) -> Result<()> {
        let folder = &destination.job.folder;
        for (owner, record) in &destination.job.before.records {
            let mut drifted = drift::files(&folder.real, record)?;
            // A file beside a command is another command, and no change to that one.
            drifted.retain(|(_, drift)| !folder.holds_parts || *drift != Drift::Added);
            checked.has_edited_skill |=
                !folder.holds_parts && drifted.iter().any(|(_, drift)| matches!(drift, Drift::Edited | Drift::Added));
            checked.files += record.inventory.files.len();
            if let Some(id) = owner.pack().filter(|_| with_diff) {
                let mut originals = Originals::new(self, folder, id, record).offline();
                for (path, drift) in &drifted {
                    add_diff(&mut originals, folder, path, *drift, checked)?;
                }
            }
            checked.differences.extend(drifted.into_iter().map(|(path, drift)| Difference {
                kind: drift.label(),
                path: path.on_disk(&folder.shown).display().to_string(),
                pack: owner.to_string(),
                detail: None,
            }));
        }
        Ok(())
    }
}

fn add_diff(
    originals: &mut Originals,
    folder: &Folder,
    path: &PackPath,
    drift: Drift,
    checked: &mut Checked,
) -> Result<()> {
    let (shown, on_disk) = (path.on_disk(&folder.shown).display().to_string(), path.on_disk(&folder.real));
    let is_readable = on_disk.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() < MAX_DIFFED);
    let old = match drift {
        Drift::Added if is_readable => Ok(Vec::new()),
        Drift::Edited if is_readable => originals.read(path).or_else(|error| {
            let newest = originals.as_the_source_has_it(path).ok_or(error)?;
            checked.messages.note(format!(
                "the pack's {path} may have changed since it was installed, and the diff is against the new one"
            ));
            Ok::<_, anyhow::Error>(newest)
        }),
        _ => return Ok(()),
    };
    match old {
        Ok(old) => checked.diffs.push(FileDiff {
            old_name: format!("{shown} (pack)"),
            old,
            new_name: shown,
            new: fs_err::read(on_disk)?,
        }),
        Err(error) => checked.messages.warn(format!("no diff for {shown}: {error:#}")),
    }
    Ok(())
}
