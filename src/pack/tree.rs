//! A pack's files, wherever they came from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::OnceLock;

#[cfg(target_os = "linux")]
pub use super::file::read_open;
pub use super::file::{File, read_sized};
use super::path::{self, PackPath, fold, folded};
use super::{Error, Result, limits};

/// Names that are never part of a pack.
const SKIPPED: &[&str] = &[
    ".git",
    ".hg",
    ".svn",
    ".skillpack",
    "node_modules",
    "__pycache__",
    "__MACOSX",
    ".venv",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
];

pub fn is_skipped(name: &str) -> bool {
    SKIPPED.iter().any(|skipped| name.eq_ignore_ascii_case(skipped)) || name.starts_with(".skillpack-stage")
}

#[derive(Default)]
pub struct Tree {
    /// The name of the folder, archive or repository.
    pub name: String,
    /// The physical folder, for a pack on disk.
    pub root: Option<PathBuf>,
    pub files: BTreeMap<PackPath, File>,
    /// Entries that are not in `files` because they cannot be shipped.
    pub faults: Vec<Fault>,
    /// Files and folders that a `.gitignore` hides.
    pub ignored: Vec<PackPath>,
    /// Folders whose files are not listed.
    pub unread: BTreeMap<PackPath, Unread>,
    /// Each file or folder, as the path of a file and the length of the part that is meant.
    by_folded_path: OnceLock<HashMap<String, (PackPath, usize)>>,
    folded_names: OnceLock<HashSet<String>>,
}

/// Why a folder's files are not in the tree. Only a skill that needs that folder is refused.
#[derive(Clone)]
pub enum Unread {
    TooDeep,
    TooManyFiles,
    /// With the system's message.
    Failed(String),
}

pub struct Fault {
    /// The entry, or its folder when its own name is the fault.
    pub path: PackPath,
    pub kind: FaultKind,
}

pub enum FaultKind {
    LeavesPack { target: String },
    Dangling { target: String },
    Loop,
    BadName { name: String },
    Special,
}

impl Tree {
    pub fn new(name: String, root: Option<PathBuf>) -> Self {
        Self { name, root, ..Self::default() }
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    /// Every file below a folder, in order.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&PackPath, &File)> + use<'_> {
        below(&self.files, folder)
    }

    pub fn is_folder(&self, path: &str) -> bool {
        self.under(path).next().is_some()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.files.contains_key(path) || self.is_folder(path) || self.unread_in(path).is_some()
    }

    /// The file or folder whose path differs from this one by letter case or Unicode form at most.
    pub fn find_folded(&self, path: &str) -> Option<PackPath> {
        let index = self.by_folded_path.get_or_init(|| {
            let mut index = HashMap::with_capacity(self.files.len());
            // Backwards, so that a folder is met once, and the last of several spellings is kept.
            let mut later = &PackPath::root();
            for path in self.files.keys().rev() {
                for name in path.ancestors().filter(|folder| !later.is_within(folder)).chain([path.as_str()]) {
                    index.entry(folded(name)).or_insert_with(|| (path.clone(), name.len()));
                }
                later = path;
            }
            index
        });
        index.get(&*fold(path)).and_then(|(path, length)| PackPath::new(&path[..*length]))
    }

    /// Whether any file or folder has this name, in any letter case. Most words in code fail this quick test.
    pub fn has_name(&self, name: &str) -> bool {
        let names = self.folded_names.get_or_init(|| {
            let (mut names, mut previous) = (HashSet::new(), "");
            for path in self.files.keys().chain(self.unread.keys()) {
                // Paths are sorted, so most of one's names were in the one before.
                let mut earlier = path::names(previous);
                for name in path::names(path).filter(|name| earlier.next() != Some(name)).map(fold) {
                    if !names.contains(&*name) {
                        names.insert(name.into_owned());
                    }
                }
                previous = path;
            }
            names
        });
        names.contains(&*fold(name))
    }

    /// Notes that the folder holding `path`, which is too deep, is not listed.
    pub fn set_aside_deep(&mut self, path: &PackPath) {
        let folder = path.ancestors().nth(limits::PACK_DEPTH.most as usize).unwrap_or(path);
        self.unread.insert(PackPath::root().child(folder), Unread::TooDeep);
    }

    /// Fails unless everything in this folder is listed.
    pub fn require_read(&self, folder: &str) -> Result<()> {
        match self.unread_in(folder) {
            Some((folder, why)) => Err(Error::Unread { folder: folder.to_string(), why: why.describe() }),
            None => Ok(()),
        }
    }

    fn unread_in(&self, folder: &str) -> Option<(&PackPath, &Unread)> {
        self.unread.first_key_value()?;
        self.unread.get_key_value(folder).or_else(|| below(&self.unread, folder).next())
    }

    pub fn retain(&mut self, keep: impl Fn(&PackPath) -> bool) {
        self.files.retain(|path, _| keep(path));
        self.faults.retain(|fault| fault.path.is_root() || keep(&fault.path));
    }
}

/// The entries of a map that lie below a folder.
pub fn below<'a, T>(
    map: &'a BTreeMap<PackPath, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a PackPath, &'a T)> + use<'a, T> {
    let mut prefix = String::with_capacity(folder.len() + 1);
    prefix.extend([folder, if folder.is_empty() { "" } else { "/" }]);
    let from = map.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    from.take_while(move |(path, _)| path.starts_with(&prefix))
}

impl Unread {
    pub fn describe(&self) -> String {
        match self {
            Self::TooDeep => format!("it is past the limit of {}", limits::PACK_DEPTH.name()),
            Self::TooManyFiles => format!("its files would pass the limit of {}", limits::PACK_FILES.name()),
            Self::Failed(message) => format!("it cannot be read: {message}"),
        }
    }
}

impl Fault {
    pub fn describe(&self) -> (String, &'static str) {
        match &self.kind {
            FaultKind::LeavesPack { target } => (
                format!("this symbolic link leaves the pack, for {target}"),
                "put the file inside the pack, or remove the link",
            ),
            FaultKind::Dangling { target } => (
                format!("this symbolic link points to {target}, which is not in the pack"),
                "restore its target, or remove the link",
            ),
            FaultKind::Loop => ("this symbolic link leads back to itself".to_owned(), "remove the link"),
            FaultKind::BadName { name } => (
                format!("the name {name:?} in this folder is not UTF-8, or holds a backslash or a control character"),
                "rename it",
            ),
            FaultKind::Special => ("this is a pipe, socket or device, not a file".to_owned(), "remove it"),
        }
    }
}
