//! Keeps two runs from changing one project or skills folder at once.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{State, disk};

/// A set of locked folders. The locks end with the process, however that ends.
///
/// Every run takes its project first and then its skills folders in path order, so no two can wait for each other.
pub struct ProjectMutex {
    is_writer: bool,
    /// Told of a folder that is busy.
    on_wait: fn(&Path),
    held: Vec<(PathBuf, File)>,
    /// Folders made in order to be locked. They go again if they stay empty.
    created: Vec<PathBuf>,
}

impl ProjectMutex {
    /// A reader waits for writers, and writes nothing itself.
    pub fn new(is_writer: bool, on_wait: fn(&Path)) -> Self {
        Self { is_writer, on_wait, held: Vec::new(), created: Vec::new() }
    }

    /// Locks a physical folder. A writer creates it if need be.
    pub fn lock(&mut self, folder: &Path) -> Result<()> {
        while self.is_writer && !self.holds(folder) {
            self.created.extend(folder.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned));
            fs_err::create_dir_all(folder)
                .context("cannot create the folder; check its permissions, or choose another")?;
            // Locking the folder itself writes nothing. Windows and NFS cannot, and get a file to lock.
            let file = File::open(folder).and_then(|file| self.wait_for(file, folder));
            let file = file.or_else(|_| self.lock_a_file(folder))?;
            // The run that we waited for may have removed the empty folder.
            if folder.exists() {
                self.held.push((folder.to_owned(), file));
            }
        }
        self.lock_if_present(folder);
        Ok(())
    }

    /// Locks a folder only where that takes no write.
    pub fn lock_if_present(&mut self, folder: &Path) {
        if !self.holds(folder)
            && let Ok(file) = File::open(folder).and_then(|file| self.wait_for(file, folder))
        {
            self.held.push((folder.to_owned(), file));
        }
    }

    fn holds(&self, folder: &Path) -> bool {
        self.held.iter().any(|(held, _)| held == folder)
    }

    fn wait_for(&self, file: File, folder: &Path) -> io::Result<File> {
        if !self.is_writer {
            return file.lock_shared().map(|()| file);
        }
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                (self.on_wait)(folder);
                file.lock().map(|()| file)
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn lock_a_file(&self, folder: &Path) -> Result<File> {
        let path = State::in_folder(folder).create("busy")?.join("lock");
        let file = File::create_new(&path).or_else(|_| File::options().write(true).open(&path));
        file.and_then(|file| self.wait_for(file, folder)).with_context(|| format!("cannot lock {}", path.display()))
    }
}

impl Drop for ProjectMutex {
    fn drop(&mut self) {
        self.created.sort();
        self.created.iter().rev().for_each(|folder| _ = disk::remove_if_empty(folder));
    }
}
