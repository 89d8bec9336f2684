//! Builds a tree from a list of entries. No entry's name ever reaches the file system.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::pack::limits::{self, Budget};
use crate::pack::symlinks::{self, Links};
use crate::pack::tree::{Fault, is_skipped};
use crate::pack::{File, MANIFEST_FILE, Manifest, PackPath, Tree};

pub const LINK_MODE: u32 = 0o120000;
/// The sizes that a Git LFS pointer can have.
const POINTER_BYTES: Range<u64> = 126..138;

pub type Reader = Box<dyn Fn() -> std::io::Result<Vec<u8>> + Send + Sync>;

pub struct Entry {
    pub path: PackPath,
    pub size: u64,
    /// Unix file type and permissions.
    pub mode: u32,
    pub read: Reader,
}

/// What an archive, a commit or a site holds.
#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub faults: Vec<Fault>,
    pub warnings: Vec<String>,
}

impl Listing {
    /// The tree, and the warnings about it. Only the manifest, links and possible LFS pointers are read here.
    pub fn into_tree(self, name: String) -> Result<(Tree, Vec<String>)> {
        let Self { entries, faults, mut warnings } = self;
        let is_manifest = |entry: &&Entry| *entry.path == *MANIFEST_FILE && !entry.is_link();
        let manifest = match entries.iter().find(is_manifest) {
            Some(entry) => {
                limits::MANIFEST_BYTES.check(MANIFEST_FILE, entry.size)?;
                Manifest::parse(&(entry.read)()?)?
            }
            None => Manifest::default(),
        };
        let filter = manifest.filter()?;
        let is_kept =
            |entry: &Entry| !entry.path.split('/').any(is_skipped) && filter.keeps(&entry.path, entry.is_link());
        let (mut tree, mut links) = (Tree::new(name, None), Links::new());
        tree.faults = faults;
        for entry in entries.into_iter().filter(is_kept) {
            if tree.files.contains_key(&entry.path) || links.contains_key(&entry.path) {
                bail!("{} is in it twice", entry.path);
            }
            if limits::is_too_deep(&entry.path) {
                tree.set_aside_deep(&entry.path);
                continue;
            }
            if entry.is_link() && entry.size > 4096 {
                bail!("the symbolic link {} has a target of {} bytes", entry.path, entry.size);
            }
            if entry.is_link() {
                links.insert(entry.path, String::from_utf8_lossy(&(entry.read)()?).into_owned());
                continue;
            }
            if POINTER_BYTES.contains(&entry.size) && (entry.read)()?.starts_with(b"version https://git-lfs.") {
                warnings
                    .push(format!("{} is a Git LFS pointer; to get its contents, install from a clone", entry.path));
            }
            tree.files.insert(entry.path, File::lazy(entry.size, entry.mode & 0o100 != 0, entry.read));
        }
        symlinks::expand(&mut tree, links, &Budget::default())?;
        Ok((tree, warnings))
    }
}

impl Entry {
    fn is_link(&self) -> bool {
        self.mode & 0o170000 == LINK_MODE
    }
}
