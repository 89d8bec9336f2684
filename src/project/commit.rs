//! The end of every transaction: plan each folder, stop at a conflict, and otherwise write files, receipts and lock.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::destination::Destination;
use super::patches::PATCH_FOLDER;
use super::{FolderSummary, LOCK_FILE, Status, Summary, Transaction, originals};
use crate::install::{self, Job, Planned, Receipt, disk};
use crate::render::target::Per;
use crate::render::template::Generator;

/// More steps than this show progress.
const SLOW: usize = 5000;

impl Transaction<'_> {
    pub fn commit(mut self) -> Result<Summary> {
        let planned = self.plan()?;
        self.finish(planned)
    }

    /// Fills in the summary's folders, and returns the index of each one's destination.
    pub fn plan(&mut self) -> Result<Vec<usize>> {
        self.protect_installed_sources();
        let busy: Vec<_> = (0..self.destinations.len()).filter(|&at| !self.destinations[at].job.is_idle()).collect();
        for &at in &busy {
            let destination = &mut self.destinations[at];
            generate_index(destination)?;
            let idle = Job::new(destination.job.folder.clone(), Receipt::default());
            let planned = std::mem::replace(&mut destination.job, idle).plan(self.options.policy)?;
            if !self.has_consent && (planned.is_blocked() || planned.writes_files() || planned.after != planned.before)
            {
                destination.require_consent(&self.scope)?;
            }
            let titles = destination.named.iter().map(|target| target.title.clone()).collect();
            let mut folder =
                FolderSummary { planned, slot: destination.slot, backup: None, unmerged: BTreeMap::new(), titles };
            if self.options.merge {
                self.merge_edits(&mut folder)?;
            }
            self.summary.folders.push(folder);
        }
        Ok(busy)
    }

    pub fn finish(mut self, planned: Vec<usize>) -> Result<Summary> {
        let lock = &self.desired.lock;
        let is_same =
            self.disputed.is_none() && self.before.as_ref().map_or(lock.packs.is_empty(), |before| before == lock);
        self.summary.changes_lock = !is_same && self.scope.lock_path().is_some();
        let patches = self.files.iter().filter(|(path, _)| path.starts_with(PATCH_FOLDER));
        self.summary.patches = patches.map(|(path, bytes)| (self.scope.show(path), bytes.is_some())).collect();
        if self.summary.changes_lock {
            self.files.insert(LOCK_FILE.into(), (!lock.packs.is_empty()).then(|| lock.to_bytes()).transpose()?);
        }
        if !self.summary.blockers.is_empty() || self.summary.folders.iter().any(|folder| folder.planned.is_blocked()) {
            self.summary.status = Status::Blocked;
        } else if !self.options.dry_run {
            self.write(&planned)?;
            self.summary.status = Status::Applied;
        }
        Ok(self.summary)
    }

    fn write(&mut self, planned: &[usize]) -> Result<()> {
        self.files.keys().try_for_each(|path| refuse_links(&self.scope.root, path))?;
        // Consent comes first, so that an interrupted install can be finished by `sync`.
        self.save_claims(planned, true);
        let plans: Vec<_> = self.summary.folders.iter().map(|folder| &folder.planned).collect();
        let is_slow = plans.iter().map(|planned| planned.plan.len()).sum::<usize>() > SLOW;
        let _progress = is_slow.then(|| (self.env.observer.progress)("Writing files"));
        let (backups, snapshots) =
            rayon::join(|| install::apply(&plans), || originals::prepare_snapshots(&plans, self.env));
        let backups = backups?;
        snapshots.into_iter().for_each(originals::Snapshot::keep);
        self.summary.folders.iter_mut().zip(backups).for_each(|(folder, backup)| folder.backup = Some(backup));
        // The lock goes last: until it moves, the same command finds the same work.
        let (lock, others): (Vec<_>, Vec<_>) = self.files.iter().partition(|(path, _)| *path == Path::new(LOCK_FILE));
        for (path, bytes) in others.into_iter().chain(lock) {
            write_below(&self.scope.root, path, bytes.as_deref()).with_context(|| {
                format!(
                    "the skills are in place, but {} is not; fix the cause, and run the same command",
                    path.display()
                )
            })?;
        }
        self.save_claims(planned, false);
        self.remove_empty_folders();
        Ok(())
    }

    fn save_claims(&mut self, planned: &[usize], keeps_earlier: bool) {
        for (at, destination) in self.destinations.iter_mut().enumerate() {
            let may_claim = self.scope.is_global()
                || destination.claims.ours().is_some()
                || (self.has_consent && planned.contains(&at));
            if !destination.is_outside || !may_claim {
                continue;
            }
            let is_wanted = |id: &_| destination.rows.iter().any(|row| self.desired.request(id, &row.name).is_some());
            let mut packs: BTreeSet<_> =
                self.desired.packs().into_iter().filter(is_wanted).map(|id| id.to_string()).collect();
            packs.extend(destination.claims.ours().filter(|_| keeps_earlier).into_iter().flatten().cloned());
            if let Err(error) = destination.claims.save(packs) {
                let shown = destination.job.folder.shown.display();
                self.summary
                    .messages
                    .warn(format!("cannot record who installs into {shown}, so `sync` may not manage it: {error}"));
            }
        }
    }

    /// A skill that some install here takes as its source may be the only copy, whichever pack first put it there.
    fn protect_installed_sources(&mut self) {
        let mut sources: Vec<(PathBuf, String)> = Vec::new();
        for Destination { job, .. } in &self.destinations {
            for (id, record) in job.before.packs() {
                let source = record.provenance.origin.as_ref().and_then(|origin| origin.locate(job.folder.base()).ok());
                let Some(root) = source.as_ref().and_then(|source| source.folder_on_disk()) else { continue };
                let is_near = |other: &Destination| {
                    root.starts_with(&other.job.folder.real) || other.job.folder.real.starts_with(root)
                };
                if self.destinations.iter().any(is_near) {
                    sources
                        .extend(record.inventory.skills.values().map(|skill| (root.join(&skill.from), id.to_string())));
                }
            }
        }
        for Destination { job, .. } in self.destinations.iter_mut().filter(|one| !one.job.is_idle()) {
            for (source, id) in &sources {
                let top = source.strip_prefix(&job.folder.real).ok().and_then(|inside| inside.iter().next()?.to_str());
                if let Some(top) = top.filter(|top| job.protect(top)) {
                    let shown = job.folder.shown.join(top);
                    self.summary
                        .messages
                        .note(format!("{} is the source of the pack `{id}`, and is left as it is", shown.display()));
                }
            }
        }
    }

    /// Leaves a project as it was before the first install, unless some agent's folder is a link.
    fn remove_empty_folders(&self) {
        let emptied = self
            .summary
            .folders
            .iter()
            .map(|folder| &folder.planned)
            .filter(|planned| planned.after.records.is_empty());
        for Planned { folder, .. } in emptied {
            let Some(project) = &folder.project else { continue };
            let paths = self.targets.all().filter_map(|target| target.project.as_ref());
            if !paths
                .flat_map(|path| path.ancestors().chain([path.as_str()]))
                .any(|path| project.join(path).is_symlink())
            {
                folder
                    .real
                    .ancestors()
                    .take_while(|path| path.starts_with(project) && path != project)
                    .all(disk::remove_if_empty);
            }
        }
    }
}

/// The folder's index comes from the targets that it is installed for, or was.
fn generate_index(destination: &mut Destination) -> Result<()> {
    let Destination { job, rows, named, slot: None, .. } = destination else { return Ok(()) };
    let records = || job.before.records.values().chain(job.next_records().map(|(_, record)| record));
    let readers = rows.iter().filter(|row| records().any(|record| record.provenance.targets.contains(&row.name)));
    let generator = Generator::new(&readers.chain(&*named).copied().collect::<Vec<_>>(), Per::Folder)?;
    job.generate_index(&generator)
}

/// A cloned project may bring a link, which would lead the write elsewhere.
fn refuse_links(root: &Path, path: &Path) -> Result<()> {
    let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    if let Some(link) = folders.map(|folder| root.join(folder)).find(|folder| folder.is_symlink()) {
        bail!("{} is a symbolic link, and skillpack does not write through it; remove the link", link.display());
    }
    Ok(())
}

fn write_below(root: &Path, path: &Path, bytes: Option<&[u8]>) -> std::io::Result<()> {
    let file = root.join(path);
    if let Some(bytes) = bytes {
        return disk::create_folder(&file.with_file_name("")).and_then(|()| disk::replace(&file, bytes));
    }
    disk::remove_file(&file)?;
    file.ancestors().skip(1).take_while(|folder| *folder != root).all(disk::remove_if_empty);
    Ok(())
}
