//! Turns the built-in pack, a folder, an archive or a git repository into a `Pack`.

mod address;
mod archive;
mod built_in;
pub mod git;
mod origin;
mod refs;
mod remote;
mod repository;
mod unpack;
pub mod vendor;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use origin::Origin;
pub use remote::Remote;

use crate::pack::{Pack, PackPath, walk};

pub const BUILT_IN: &str = "built-in";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    BuiltIn,
    /// A folder or an archive.
    Path(PathBuf),
    Git {
        remote: Remote,
        reference: Option<String>,
        /// The folder that is the pack's root, when that is not the repository's.
        folder: Option<PackPath>,
    },
}

/// How to get at a git source.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// Where fetched commits are kept. Without it they go in a temporary folder.
    pub cache: Option<&'a Path>,
    /// The commit wanted, in place of the reference's newest.
    pub commit: Option<&'a str>,
    pub offline: bool,
}

pub struct Opened {
    pub pack: Pack,
    pub commit: Option<String>,
    pub warnings: Vec<String>,
    /// Holds the files of a large archive or repository, and must outlive their use.
    pub spill: Option<tempfile::TempDir>,
}

impl Source {
    pub fn open(&self, access: Access) -> Result<Opened> {
        let (unpacked, commit) = match self {
            Self::BuiltIn => (built_in::tree().into(), None),
            Self::Path(path) if path.is_dir() => (walk::read_folder(path)?.into(), None),
            Self::Path(path) => {
                (archive::read(path).with_context(|| format!("cannot read the archive {}", path.display()))?, None)
            }
            Self::Git { remote, reference, folder } => {
                let (unpacked, commit) = repository::read(remote, reference.as_deref(), folder.as_ref(), access)?;
                (unpacked, Some(commit))
            }
        };
        let unpack::Unpacked { tree, warnings, spill } = unpacked;
        Ok(Opened { pack: Pack::new(tree)?, commit, warnings, spill })
    }

    /// Whether the address holds a password or a token, which is used for this run and never stored.
    pub fn has_login(&self) -> bool {
        match self {
            Self::Git { remote: Remote::Url(url), .. } => remote::parse(url).is_some_and(|url| remote::has_login(&url)),
            _ => false,
        }
    }

    /// What to show while `open` runs, for the sources that can take a while.
    pub fn progress_message(&self) -> Option<String> {
        match self {
            Self::Git { remote, .. } => Some(format!("Fetching {}", remote.public())),
            Self::Path(path) if path.is_file() => Some(format!("Unpacking {}", path.display())),
            _ => None,
        }
    }

    /// The folder whose files are the pack, for linking to it and watching it.
    pub fn folder_on_disk(&self) -> Option<&Path> {
        match self {
            Self::Path(path) if path.is_dir() => Some(path),
            _ => None,
        }
    }
}
