//! What is on disk now. Links are read and never followed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::job::Items;
use super::receipt::Entry;
use crate::pack::hash::Hash;
use crate::pack::tree::{is_skipped, read_sized};
use crate::pack::{File, PackPath, walk};
use crate::render::Item;

/// No installed file is larger, so a larger one need not be read to know that it differs.
pub const MAX_HASHED: u64 = 160 << 20;

pub type Scan = BTreeMap<PackPath, Node>;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// A link, or a file that was compared.
    Known {
        entry: Entry,
        /// It is a script with CRLF line ends, unlike the one that is wanted. Its hash does not show that.
        has_broken_line_ends: bool,
    },
    /// A file that nothing is compared with.
    Unread,
    Folder,
    /// A file that Python compiled, and will compile again.
    Bytecode,
    /// What can be neither compared nor backed up: a `.git`, a socket, a name that is not text.
    Foreign,
}

/// Reads the files at `paths`, and lists everything in their top folders.
///
/// Nothing can be created or removed in a top folder whose paths are all there and all `staying`, so it is not listed.
pub fn scan(folder: &Path, paths: &BTreeSet<&PackPath>, staying: &Items) -> Result<Scan> {
    if !folder.exists() {
        return Ok(Scan::new());
    }
    let mut tops: BTreeMap<&str, Vec<&PackPath>> = BTreeMap::new();
    for run in Vec::from_iter(paths.iter().copied()).chunk_by(|a, b| a.top() == b.top()) {
        tops.entry(run[0].top()).or_default().extend(run);
    }
    #[cfg(target_os = "linux")]
    let opened = std::fs::File::open(folder).ok();
    let walked = tops.into_par_iter().map(|(top, inside)| {
        #[cfg(target_os = "linux")]
        if let Some(found) = opened.as_ref().and_then(|opened| by_opening(opened, &inside, staying)) {
            return Ok(found);
        }
        if inside.iter().all(|path| staying.contains_key(*path))
            && let Some(found) = without_listing(folder, &inside, paths)?
        {
            return Ok(found);
        }
        let (path, mut found) = (PackPath::root().child(top), Vec::new());
        match fs_err::symlink_metadata(path.on_disk(folder)) {
            Ok(metadata) => visit(folder, path, Found::of(&metadata), paths, &mut found)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        Ok(found)
    });
    let mut scan: Scan = walked.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    for (path, node) in &mut scan {
        if let Node::Known { has_broken_line_ends: broken @ true, .. } = node {
            let wanted = staying.get(path).and_then(Item::file).map(File::read).transpose()?;
            *broken = wanted.is_some_and(|bytes| !is_crlf_script(path, &bytes));
        }
    }
    Ok(scan)
}

/// The same as `without_listing` for plain files, in fewer calls: Linux can open a path and refuse any link in it.
#[cfg(target_os = "linux")]
fn by_opening(root: &std::fs::File, inside: &[&PackPath], staying: &Items) -> Option<Vec<(PackPath, Node)>> {
    use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

    // Opening a pipe must not wait for a writer.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let wanted = inside.iter().map(|path| staying.get(*path)?.file()).collect::<Option<Vec<_>>>()?;
    let (mut found, mut previous) = (Vec::new(), &PackPath::root());
    for (&path, wanted) in inside.iter().zip(wanted) {
        let file =
            std::fs::File::from(openat2(root, path.as_str(), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?);
        let Found::File { size: size @ ..=MAX_HASHED, executable } = Found::of(&file.metadata().ok()?) else {
            return None;
        };
        let bytes = crate::pack::tree::read_open(file, size).ok()?;
        let folders = path.ancestors().filter(|folder| !previous.is_within(folder)).filter_map(PackPath::new);
        found.extend(folders.map(|folder| (folder, Node::Folder)));
        let entry = Entry::File { hash: wanted.hash_of_copy(&bytes), executable };
        found.push((path.clone(), Node::Known { entry, has_broken_line_ends: is_crlf_script(path, &bytes) }));
        previous = path;
    }
    Some(found)
}

/// `None` unless each path is a file or a link, below real folders.
fn without_listing(
    root: &Path,
    inside: &[&PackPath],
    wanted: &BTreeSet<&PackPath>,
) -> Result<Option<Vec<(PackPath, Node)>>> {
    let kind = |path: &PackPath| path.on_disk(root).symlink_metadata().ok().map(|metadata| Found::of(&metadata));
    let mut found = Vec::new();
    // In order, so that a folder is known to be real before anything below it is touched.
    for folder in inside.iter().flat_map(|path| path.ancestors()).collect::<BTreeSet<_>>() {
        let folder = PackPath::root().child(folder);
        let Some(Found::Folder) = kind(&folder) else { return Ok(None) };
        found.push((folder, Node::Folder));
    }
    for &path in inside {
        let Some(kind @ (Found::File { .. } | Found::Link)) = kind(path) else { return Ok(None) };
        visit(root, path.clone(), kind, wanted, &mut found)?;
    }
    Ok(Some(found))
}

enum Found {
    Link,
    File { size: u64, executable: bool },
    Folder,
    Special,
}

impl Found {
    fn of(metadata: &std::fs::Metadata) -> Self {
        match metadata.file_type() {
            kind if kind.is_symlink() => Self::Link,
            kind if kind.is_file() => Self::File { size: metadata.len(), executable: walk::is_executable(metadata) },
            kind if kind.is_dir() => Self::Folder,
            _ => Self::Special,
        }
    }
}

fn visit(
    root: &Path,
    path: PackPath,
    kind: Found,
    wanted: &BTreeSet<&PackPath>,
    found: &mut Vec<(PackPath, Node)>,
) -> Result<()> {
    let on_disk = path.on_disk(root);
    let node = match kind {
        Found::Link => {
            let entry = Entry::Link(super::disk::read_link(&on_disk)?);
            Node::Known { entry, has_broken_line_ends: false }
        }
        Found::File { size, executable } if size <= MAX_HASHED && wanted.contains(&path) => {
            let bytes = read_sized(&on_disk, size)?;
            Node::Known {
                entry: Entry::File { hash: Hash::of_content(&bytes), executable },
                has_broken_line_ends: is_crlf_script(&path, &bytes),
            }
        }
        Found::File { .. } if is_bytecode(&path) => Node::Bytecode,
        Found::File { .. } => Node::Unread,
        Found::Folder if !is_skipped(path.file_name()) || path.file_name() == "__pycache__" => {
            for entry in fs_err::read_dir(&on_disk)? {
                let entry = entry?;
                let kind = if entry.file_type()?.is_dir() { Found::Folder } else { Found::of(&entry.metadata()?) };
                match entry.file_name().to_str().and_then(|name| path.join(name)) {
                    Some(inner) => visit(root, inner, kind, wanted, found)?,
                    None => {
                        let name = entry
                            .file_name()
                            .to_string_lossy()
                            .replace(|c: char| c == '\\' || c.is_control(), "\u{fffd}");
                        found.push((path.child(&name), Node::Foreign));
                    }
                }
            }
            Node::Folder
        }
        Found::Folder | Found::Special => Node::Foreign,
    };
    found.push((path, node));
    Ok(())
}

pub fn is_bytecode(path: &str) -> bool {
    let mut names = path.rsplit('/');
    names.next().is_some_and(|name| name.ends_with(".pyc")) && names.next() == Some("__pycache__")
}

/// A shell script cannot have CRLF even when it is only sourced.
fn is_crlf_script(path: &PackPath, bytes: &[u8]) -> bool {
    (bytes.starts_with(b"#!") || path.has_extension(&["sh", "bash"]))
        && bytes.split(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r"))
}

impl Node {
    pub fn entry(&self) -> Option<&Entry> {
        if let Self::Known { entry, .. } = self { Some(entry) } else { None }
    }

    /// Whether removing this could lose something.
    pub fn is_content(&self) -> bool {
        !matches!(self, Self::Folder | Self::Bytecode)
    }
}
