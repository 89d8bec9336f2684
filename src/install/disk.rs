//! Every kind of write, each one step that happens whole or not at all. None follows a link at its path.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::render::link::link_text;

pub fn create_folder(path: &Path) -> io::Result<()> {
    step()?;
    fs_err::create_dir_all(path)
}

/// Fails if anything is at `path`. Only for places that no agent reads.
pub fn create_file(path: &Path, bytes: &[u8], executable: bool) -> io::Result<fs_err::File> {
    step()?;
    let mut options = fs_err::OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    fs_err::os::unix::fs::OpenOptionsExt::mode(&mut options, if executable { 0o777 } else { 0o666 });
    #[cfg(not(unix))]
    let _ = executable;
    let mut file = options.open(path)?;
    step()?;
    file.write_all(bytes)?;
    Ok(file)
}

/// On Windows a link to a folder is a junction, which any user may make. Its target must be absolute.
pub fn create_link(path: &Path, target: &Path) -> io::Result<()> {
    step()?;
    #[cfg(unix)]
    return fs_err::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    match target.is_dir() {
        true => junction::create(target, path).map_err(|error| {
            let way_out = "junctions need an NTFS drive; elsewhere, use --watch in place of --link";
            io::Error::new(error.kind(), format!("cannot link to {}: {error}; {way_out}", target.display()))
        }),
        false => fs_err::os::windows::fs::symlink_file(target, path),
    }
}

/// A link's target, as a receipt has it.
pub fn read_link(path: &Path) -> io::Result<String> {
    Ok(link_text(&fs_err::read_link(path)?))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    step()?;
    fs_err::rename(from, to)
}

/// Renames unless something is at `to`, and returns whether it did.
pub fn rename_if_free(from: &Path, to: &Path) -> io::Result<bool> {
    let renamed = match rename_with(from, to, Rename::NoReplace) {
        // A hard link cannot replace anything either.
        Err(error) if error.kind() == ErrorKind::Unsupported => match std::fs::hard_link(from, to) {
            Ok(()) => remove_file(from),
            Err(_) if to.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => rename(from, to),
        },
        result => result,
    };
    renamed
        .map(|()| true)
        .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(false) } else { Err(error) })
}

/// Swaps two paths in one step. Fails with `Unsupported` where the system cannot.
pub fn exchange(from: &Path, to: &Path) -> io::Result<()> {
    rename_with(from, to, Rename::Exchange)
}

/// Copies a file to another file system, with its permissions.
pub fn copy_and_flush(from: &Path, to: &Path) -> io::Result<()> {
    remove_file(to)?;
    fs_extra::file::copy(from, to, &fs_extra::file::CopyOptions::new()).map_err(io::Error::other)?;
    step()?;
    // Windows flushes only a file that is open for writing.
    fs_err::OpenOptions::new().read(true).write(cfg!(windows)).open(to)?.sync_all()
}

/// Lets the owner change a read-only folder. Anything else at `path` is left as it is.
pub fn unlock_folder(path: &Path) {
    #[cfg(unix)]
    if let Some(found) = path.symlink_metadata().ok().filter(|found| found.is_dir()) {
        use std::os::unix::fs::PermissionsExt;
        let mode = found.permissions().mode();
        if mode & 0o700 != 0o700 {
            let _ = std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode | 0o700));
        }
    }
    #[cfg(not(unix))]
    let _ = path;
}

/// Writes beside `path`, then renames over it.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, bytes, |_| Ok(()))
}

/// Replaces a file that nothing could supply again: it keeps its permissions, and is flushed first.
pub fn replace_original(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let permissions = fs_err::metadata(path)?.permissions();
    replace_with(path, bytes, |file| file.set_permissions(permissions).and_then(|()| file.sync_all()))
}

pub fn set_executable(path: &Path, executable: bool) -> io::Result<()> {
    step()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = fs_err::symlink_metadata(path)?.permissions().mode();
        let mode = if executable { mode | 0o100 | (mode & 0o044) >> 2 } else { mode & !0o111 };
        fs_err::set_permissions(path, std::fs::Permissions::from_mode(mode))?;
    }
    #[cfg(not(unix))]
    let _ = (path, executable);
    Ok(())
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    step()?;
    // To Windows, a link to a folder is an empty folder. Removing it leaves the target alone.
    #[cfg(windows)]
    if path.symlink_metadata().is_ok_and(|found| std::os::windows::fs::FileTypeExt::is_symlink_dir(&found.file_type()))
    {
        return if_present(fs_err::remove_dir(path));
    }
    if_present(fs_err::remove_file(path))
}

/// Only for folders that are wholly ours.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs_err::symlink_metadata(path) {
        Ok(found) if found.is_dir() => step().and_then(|()| {
            std::fs::remove_dir_all(path).or_else(|_| {
                unlock_tree(path);
                fs_err::remove_dir_all(path)
            })
        }),
        Ok(_) => remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Whether there was an empty folder to remove.
pub fn remove_if_empty(path: &Path) -> bool {
    std::fs::remove_dir(path).is_ok()
}

enum Rename {
    NoReplace,
    Exchange,
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn rename_with(from: &Path, to: &Path, how: Rename) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags};
    use rustix::io::Errno;

    step()?;
    let flags = if matches!(how, Rename::Exchange) { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
    rustix::fs::renameat_with(CWD, from, CWD, to, flags).map_err(|errno| {
        let is_unsupported = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&errno);
        let kind = if is_unsupported { ErrorKind::Unsupported } else { errno.kind() };
        io::Error::new(kind, format!("cannot write {}: {errno}", to.display()))
    })
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn rename_with(_: &Path, _: &Path, _: Rename) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

fn unlock_tree(folder: &Path) {
    unlock_folder(folder);
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| unlock_tree(&entry.path()));
}

fn replace_with(path: &Path, bytes: &[u8], finish: impl FnOnce(&fs_err::File) -> io::Result<()>) -> io::Result<()> {
    let mut beside = path.as_os_str().to_owned();
    beside.push(".skillpack-new");
    let beside = PathBuf::from(beside);
    if_present(fs_err::remove_file(&beside))?;
    let written =
        create_file(&beside, bytes, false).and_then(|file| finish(&file)).and_then(|()| rename(&beside, path));
    written.inspect_err(|_| _ = std::fs::remove_file(&beside))
}

fn if_present(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// In a debug build, `SKILLPACK_FAULT=full:N` fails every step from the Nth on, `die:N` ends the process there, and
/// `pause:N` prints `paused` there and waits for standard input to close.
#[cfg(debug_assertions)]
fn step() -> io::Result<()> {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicUsize, Ordering};

    static STEPS: AtomicUsize = AtomicUsize::new(0);
    static FAULT: LazyLock<Option<(String, usize)>> = LazyLock::new(|| {
        let setting = std::env::var("SKILLPACK_FAULT").ok()?;
        let (kind, at) = setting.split_once(':')?;
        Some((kind.to_owned(), at.parse().ok()?))
    });
    let Some((kind, at)) = &*FAULT else { return Ok(()) };
    let number = STEPS.fetch_add(1, Ordering::SeqCst);
    match kind.as_str() {
        "die" if number >= *at => std::process::exit(137),
        "full" if number >= *at => Err(ErrorKind::StorageFull.into()),
        "pause" if number == *at => {
            writeln!(io::stdout(), "paused").and(io::stdin().read_line(&mut String::new())).map(drop)
        }
        _ => Ok(()),
    }
}

#[cfg(not(debug_assertions))]
fn step() -> io::Result<()> {
    Ok(())
}
