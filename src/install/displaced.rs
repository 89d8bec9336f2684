//! Looks at each file that a swap took out of a skills folder, and deletes only those that skillpack wrote.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::receipt::Entry;
use super::scan::{MAX_HASHED, is_bytecode};
use super::{Backup, Receipt, disk};
use crate::pack::hash::Hash;

/// Empties and removes `root`, which holds files at their path in the skills folder.
pub fn sort_out(root: &Path, receipt: &Receipt, backup: &mut Backup) -> Result<()> {
    // A program whose working folder was moved here can still save into it.
    while root.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        for path in delete_ours(root, Path::new(""), receipt)? {
            backup.take(&root.join(&path), &path)?;
        }
    }
    Ok(())
}

/// Returns the files that are left, and removes the folder if there are none.
fn delete_ours(root: &Path, folder: &Path, receipt: &Receipt) -> Result<Vec<PathBuf>> {
    let on_disk = root.join(folder);
    disk::unlock_folder(&on_disk);
    let entries =
        fs_err::read_dir(&on_disk)?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))));
    let left = entries.collect::<Result<Vec<_>, _>>()?.into_par_iter().map(|(name, kind)| {
        let path = folder.join(name);
        if kind.is_dir() {
            return delete_ours(root, &path, receipt);
        }
        let key = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let is_ours = || entry_of(&root.join(&path), kind).is_some_and(|found| receipt.wrote(&key, &found));
        if is_bytecode(&key) || is_ours() {
            disk::remove_file(&root.join(&path))?;
            return Ok(Vec::new());
        }
        Ok(vec![path])
    });
    let left = left.collect::<Result<Vec<_>>>()?.concat();
    match fs_err::remove_dir(&on_disk) {
        Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error.into()),
        _ => Ok(left),
    }
}

/// `None` for anything that cannot be known to stay as it is now.
fn entry_of(path: &Path, kind: std::fs::FileType) -> Option<Entry> {
    if kind.is_symlink() {
        return Some(Entry::Link(disk::read_link(path).ok()?));
    }
    let file = kind.is_file().then(|| std::fs::File::open(path).ok())?.filter(|file| !is_open_for_writing(file))?;
    let mut bytes = Vec::new();
    file.take(MAX_HASHED).read_to_end(&mut bytes).ok()?;
    Some(Entry::File { hash: Hash::of_content(&bytes), executable: false })
}

/// An editor may have opened the file before the swap, and be about to write. Linux refuses a read lease on such a file.
#[cfg(target_os = "linux")]
fn is_open_for_writing(file: &std::fs::File) -> bool {
    use std::os::fd::AsRawFd;

    const F_SETSIG: libc::c_int = 10;
    // SAFETY: both calls take an open descriptor and an integer, and touch no memory of ours.
    let leased = unsafe {
        // A broken lease raises SIGIO, which would end the process. SIGURG is ignored.
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
    };
    // NFS refuses every lease with the same error, so there the contents alone decide.
    let is_nfs = || rustix::fs::fstatfs(file).is_ok_and(|found| found.f_type == rustix::fs::NFS_SUPER_MAGIC);
    leased != 0 && std::io::Error::last_os_error().kind() == ErrorKind::WouldBlock && !is_nfs()
}

#[cfg(not(target_os = "linux"))]
fn is_open_for_writing(_: &std::fs::File) -> bool {
    false
}
