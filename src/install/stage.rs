//! Writes new files out of every agent's sight, and swaps them with the old ones.
//!
//! Nothing in a skills folder is overwritten or deleted where it lies, because the user may have saved it since the
//! scan. It is moved into the stage in one step, and `displaced.rs` then looks at what really came out.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::scan::Node;
use super::{Backup, Folder, Planned, Receipt, disk, displaced};
use crate::pack::PackPath;
use crate::pack::hash::Hash;
use crate::render::Item;

/// The stage's three folders. Each holds files at their path in the skills folder.
const NEW: &str = "new";
/// `NEW` takes this name before the first swap, since from then on it can hold the user's files.
const SWAPPED: &str = "swapped";
const REMOVED: &str = "removed";
/// The part of `.skillpack/` that holds a project's stages.
pub const PART: &str = "swap";
/// In a stage inside a folder of parts, each file's name ends in this, so that no agent loads it.
pub const MASK: &str = ".staged";

pub struct Stage<'a> {
    planned: &'a Planned,
    root: PathBuf,
    /// What is renamed in one step: a whole new top folder, or one file of a folder that is already there.
    units: Vec<(PackPath, Vec<&'a PackPath>)>,
}

impl<'a> Stage<'a> {
    pub fn fill(planned: &'a Planned) -> Result<Self> {
        let root = create_root(&planned.folder)?;
        let mut units: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (path, _) in planned.plan.iter().filter(|(_, action)| action.needs_content()) {
            let is_new = planned.disk.get(path.top()) != Some(&Node::Folder) && !is_masked(&planned.folder, &root);
            units.entry(if is_new { path.top() } else { path }).or_default().push(path);
        }
        let units = units.into_iter().map(|(unit, paths)| (PackPath::root().child(unit), paths)).collect();
        let stage = Self { planned, root, units };
        let new = stage.root.join(NEW);
        disk::create_folder(&new)?;
        stage.units.par_iter().try_for_each(|(_, paths)| stage.write(paths, &new))?;
        Ok(stage)
    }

    /// Takes a file or a whole folder out of the skills folder in one step.
    pub fn take_out(&self, path: &PackPath) -> Result<()> {
        let (from, removed) = (path.on_disk(&self.planned.folder.real), self.root.join(REMOVED));
        if is_masked(&self.planned.folder, &self.root) && from.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            anyhow::bail!("{} is a folder, where a file was expected", from.display());
        }
        disk::create_folder(&path.parent().on_disk(&removed))?;
        // Moving a folder changes it, so a read-only one could not be moved.
        disk::unlock_folder(&from);
        match disk::rename(&from, &self.staged(path, &removed)) {
            Err(_) if from.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) => Ok(()),
            result => Ok(result?),
        }
    }

    pub fn move_in(&self) -> Result<()> {
        let (real, swapped) = (&self.planned.folder.real, self.root.join(SWAPPED));
        disk::rename(&self.root.join(NEW), &swapped)?;
        for (unit, _) in &self.units {
            if unit.contains('/') {
                disk::create_folder(&unit.parent().on_disk(real))?;
            }
            let (from, to) = (self.staged(unit, &swapped), unit.on_disk(real));
            // Each step fails cleanly if the user has just created or deleted `to`, and the other is then right.
            while !disk::rename_if_free(&from, &to)? {
                match disk::exchange(&from, &to) {
                    Ok(()) => break,
                    Err(error) if error.kind() == ErrorKind::Unsupported => self.take_out(unit)?,
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }

    /// Deletes what was displaced if `receipt` says that skillpack wrote it, and backs up the rest.
    pub fn finish(self, receipt: &Receipt, backup: &mut Backup) -> Result<()> {
        clear(&self.planned.folder, &self.root, receipt, backup)
    }

    fn staged(&self, path: &PackPath, part: &Path) -> PathBuf {
        if is_masked(&self.planned.folder, &self.root) { masked(path).on_disk(part) } else { path.on_disk(part) }
    }

    fn write(&self, paths: &[&PackPath], root: &Path) -> Result<()> {
        let mut folders = HashSet::new();
        for &path in paths {
            for folder in path.ancestors().filter(|folder| folders.insert(*folder)) {
                disk::create_folder(&root.join(folder))?;
            }
            match self.planned.content(path) {
                Item::File { file, .. } => {
                    _ = disk::create_file(&self.staged(path, root), &file.read()?, file.executable)?
                }
                Item::Link { target } => disk::create_link(&self.staged(path, root), Path::new(target))?,
            }
        }
        Ok(())
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let _ = disk::remove_tree(&self.root.join(NEW));
        disk::remove_if_empty(&self.root);
    }
}

/// Clears what a killed run left, with the same care as that run would have taken.
pub fn recover(folder: &Folder, receipt: &Receipt, backup: &mut Backup) -> Result<()> {
    let is_real = |root: &PathBuf| root.is_dir() && root.canonicalize().is_ok_and(|real| real == *root);
    roots(folder).filter(is_real).try_for_each(|root| clear(folder, &root, receipt, backup))
}

fn is_masked(folder: &Folder, root: &Path) -> bool {
    folder.holds_parts && root.starts_with(&folder.real)
}

fn masked(path: &PackPath) -> PackPath {
    path.parent().child(&format!("{}{MASK}", path.file_name()))
}

fn clear(folder: &Folder, root: &Path, receipt: &Receipt, backup: &mut Backup) -> Result<()> {
    let renamed = is_masked(folder, root).then(|| receipt.with_paths(masked));
    let receipt = renamed.as_ref().unwrap_or(receipt);
    for part in [REMOVED, SWAPPED] {
        displaced::sort_out(&root.join(part), receipt, backup)?;
    }
    Ok(disk::remove_tree(root)?)
}

/// Where a stage can be, best first: in the project's state, beside the skills folder, or inside it.
fn roots(folder: &Folder) -> impl Iterator<Item = PathBuf> + use<> {
    let key = Hash::of_content(folder.real.as_os_str().as_encoded_bytes()).short();
    let name = folder.real.file_name().unwrap_or_default().to_string_lossy();
    let near = [folder.real.with_file_name(format!(".skillpack-stage-{name}")), folder.real.join(".skillpack-stage")];
    folder.project.is_some().then(|| folder.state.path(PART).join(key)).into_iter().chain(near)
}

/// Takes the first place from which a file can be renamed into the skills folder, which must share its file system.
fn create_root(folder: &Folder) -> Result<PathBuf> {
    disk::create_folder(&folder.real)?;
    if folder.project.is_some() {
        folder.state.create(PART)?;
    }
    let probe = folder.real.join(".skillpack.json.probe");
    let attempt = |root: &Path| {
        if root.is_symlink() {
            disk::remove_file(root)?;
        }
        disk::create_folder(root)?;
        disk::create_file(&root.join("probe"), &[], false)?;
        disk::rename(&root.join("probe"), &probe)?;
        disk::remove_file(&probe)
    };
    let mut failure = ErrorKind::Other.into();
    for root in roots(folder) {
        let Err(error) = attempt(&root) else { return Ok(root) };
        let _ = std::fs::remove_file(root.join("probe"));
        disk::remove_if_empty(&root);
        failure = error;
    }
    Err(failure.into())
}
