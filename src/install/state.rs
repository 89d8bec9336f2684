//! `.skillpack/`: staging, backups and vendored checkouts. It ignores itself in git.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{disk, stage};

#[derive(Clone)]
pub struct State {
    root: PathBuf,
}

impl State {
    pub fn in_folder(folder: &Path) -> Self {
        Self { root: folder.join(".skillpack") }
    }

    pub fn path(&self, part: &str) -> PathBuf {
        self.root.join(part)
    }

    /// Creates a part. A cloned project may bring a link in its place, which would lead writes elsewhere.
    pub fn create(&self, part: &str) -> Result<PathBuf> {
        let path = self.path(part);
        if let Some(link) = [&self.root, &path].into_iter().find(|path| path.is_symlink()) {
            bail!("{} is a symbolic link, and skillpack does not write through it; remove the link", link.display());
        }
        disk::create_folder(&path)?;
        let ignore = self.path(".gitignore");
        if ignore.symlink_metadata().is_err() {
            disk::replace(&ignore, b"*\n")?;
        }
        Ok(path)
    }

    /// A backup folder that has not been used before.
    pub fn new_backup(&self) -> Result<PathBuf> {
        let backups = self.create("backup")?;
        let numbers =
            fs_err::read_dir(&backups)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
        let path = backups.join((u64::from(numbers.max().unwrap_or(0)) + 1).to_string());
        disk::create_folder(&path)?;
        Ok(path)
    }

    /// Clears scratch files, and removes the folder when nothing else is in it. Leftovers do no harm, so errors pass.
    pub fn tidy(&self) {
        if !self.root.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return;
        }
        let _ = disk::remove_tree(&self.path("stage"));
        for part in ["vendor", "backup", stage::PART].into_iter().filter(|part| !self.path(part).is_symlink()) {
            disk::remove_if_empty(&self.path(part));
        }
        let is_own = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with(".gitignore");
        if std::fs::read_dir(&self.root).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_own))) {
            let _ = disk::remove_tree(&self.root);
        }
    }
}
