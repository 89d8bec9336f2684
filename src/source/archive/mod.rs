//! Zip and tar archives. Their first bytes tell them apart, whatever they are called.

mod spool;
mod tar;
mod zip;

use std::io::{BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Result, bail};

pub use spool::Spool;

use super::unpack::Entry;
use crate::pack::{PackPath, SKILL_FILE};

const ENDINGS: &[&str] = &[".zip", ".skill", ".tar.gz", ".tgz", ".tar"];
/// Enough of a file for `Format::of`.
pub const HEAD_BYTES: u64 = 512;

pub enum Format {
    Zip,
    Tar,
    TarGz,
}

impl Format {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [0x1f, 0x8b, ..] => Some(Self::TarGz),
            _ => (head.get(257..262)? == b"ustar").then_some(Self::Tar),
        }
    }
}

/// A file's name without its ending, if that is the ending of an archive.
pub fn stem(name: &str) -> Option<&str> {
    let lower = name.to_ascii_lowercase();
    ENDINGS.iter().find_map(|ending| Some(&name[..lower.strip_suffix(ending)?.len()]))
}

/// The archive's files and links. A tar archive cannot be read in part, so its contents go to `spool`.
pub fn entries(path: &Path, spool: &Spool) -> Result<Vec<Entry>> {
    if !path.is_file() {
        bail!("it is neither a folder nor a file");
    }
    let (mut file, mut head) = (fs_err::File::open(path)?, Vec::new());
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    file.rewind()?;
    let mut entries = match Format::of(&head) {
        Some(Format::Tar) => tar::entries(BufReader::new(file), spool)?,
        Some(Format::TarGz) => tar::entries(flate2::read::MultiGzDecoder::new(file), spool)?,
        None if head.trim_ascii_start().starts_with(b"<") => {
            bail!("it is a web page, not an archive; the download may need a login, or another address")
        }
        None if [&b"BZh"[..], b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z", b"Rar!"]
            .iter()
            .any(|it| head.starts_with(it)) =>
        {
            bail!("it is not a zip, tar or tar.gz archive; unpack it yourself, and name the folder")
        }
        // A zip file is found from its end, and may start with anything.
        Some(Format::Zip) | None => zip::entries(file)?,
    };
    // macOS adds these to the archives that it makes.
    entries.retain(|Entry { path, .. }| {
        !path.is_root() && path.top() != "__MACOSX" && **path != *".DS_Store" && !path.file_name().starts_with("._")
    });
    Ok(entries)
}

/// A download of a repository has everything in one folder, which is then the pack's root. One skill keeps its folder.
pub fn unwrap_repository(entries: &mut [Entry]) {
    if !entries.iter().any(|entry| entry.path.split_once('/').is_some_and(|(_, rest)| is_skill_file(rest))) {
        unwrap_folder(entries);
    }
}

/// Takes away the folder that holds every entry, if there is one.
pub fn unwrap_folder(entries: &mut [Entry]) {
    let Some(top) = entries.first().map(|entry| entry.path.top().to_owned()) else { return };
    if entries.iter().all(|entry| entry.path.below(&top).is_some_and(|rest| !rest.is_empty())) {
        for entry in entries {
            entry.path = PackPath::root().child(entry.path.below(&top).unwrap_or_default());
        }
    }
}

pub fn is_skill_file(name: &str) -> bool {
    name.eq_ignore_ascii_case(SKILL_FILE)
}

pub fn checked_path(name: &str) -> Result<PackPath> {
    // Windows PowerShell writes backslashes.
    let name = name.replace('\\', "/");
    let is_inside = !name.split('/').any(|part| part == "..") && name.get(1..2) != Some(":");
    match PackPath::root().join(&name).filter(|_| is_inside) {
        Some(path) => Ok(path),
        None => bail!("its entry {name:?} would leave the pack, or has a control character in its name"),
    }
}
