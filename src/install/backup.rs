//! The user's files that one run took out of one skills folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::stage::MASK;
use super::{Folder, disk};
use crate::pack::SKILL_FILE;

/// Its folder is made when it is first needed.
pub struct Backup {
    of: Folder,
    root: Option<PathBuf>,
    /// Each file's path in the skills folder.
    pub paths: Vec<PathBuf>,
}

impl Backup {
    pub fn new(of: &Folder) -> Self {
        Self { of: of.clone(), root: None, paths: Vec::new() }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    pub(super) fn open(&mut self) -> Result<PathBuf> {
        let root = self.root.take().map_or_else(|| self.of.state.new_backup(), Ok)?;
        Ok(self.root.insert(root).clone())
    }

    pub(super) fn close(&mut self) {
        self.root.take_if(|root| disk::remove_if_empty(root));
    }

    /// Moves a file in. It arrives by a rename, so a backup is whole or absent.
    pub(super) fn take(&mut self, from: &Path, path: &Path) -> Result<()> {
        let unmasked = path.to_str().and_then(|path| path.strip_suffix(MASK)).filter(|_| self.of.holds_parts);
        let (path, root) = (unmasked.map_or(path, Path::new), self.open()?);
        let mut to = root.join(path);
        // No agent may load what is in a backup.
        if root.starts_with(&self.of.real) && (self.of.holds_parts || path.ends_with(SKILL_FILE)) {
            to.as_mut_os_string().push(".bak");
        }
        // One path can be displaced twice, or be a file at first and a folder later.
        if !to.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            to = root.join(format!(".again-{}", self.paths.len())).join(to.strip_prefix(&root)?);
        }
        disk::create_folder(&to.with_file_name(""))?;
        if let Ok(target) = from.read_link() {
            disk::create_link(&to, &self.of.real.join(path).with_file_name(target))?;
            disk::remove_file(from)?;
        } else if let Err(error) = disk::rename(from, &to) {
            if error.kind() != ErrorKind::CrossesDevices {
                return Err(error.into());
            }
            let copy = self.of.state.create("stage")?.join("backup");
            disk::copy_and_flush(from, &copy)?;
            disk::rename(&copy, &to)?;
            disk::remove_file(from)?;
        }
        self.paths.push(path.to_owned());
        Ok(())
    }
}
