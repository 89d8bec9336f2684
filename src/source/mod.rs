//! Turns the built-in pack, a folder, an archive, a git repository or a download into a `Pack`.

mod address;
mod archive;
mod built_in;
mod cache;
mod commit;
mod downloads;
pub mod git;
mod http;
mod index;
mod narrow;
mod origin;
mod refs;
mod remote;
mod repository;
mod unpack;
pub mod vendor;
mod web;
mod web_address;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use origin::Origin;
pub use remote::Remote;
pub use web::Changed;

use crate::pack::{Pack, PackPath, Tree, walk};
use unpack::Listing;
use web::Web;

pub const BUILT_IN: &str = "built-in";

/// Where a pack comes from. `Origin` is the form that a lock stores.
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
    Web(Web),
}

/// How to get at a repository or a download.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// Where fetched commits and downloads are kept. Without it they go in a temporary folder.
    pub cache: Option<&'a Path>,
    /// The pin to restore, in place of the source's newest state.
    pub commit: Option<&'a str>,
    pub offline: bool,
}

pub struct Opened {
    pub pack: Pack,
    /// The pin: a repository's commit, or a download's SHA-256.
    pub commit: Option<String>,
    pub warnings: Vec<String>,
}

impl Source {
    pub fn open(&self, access: Access) -> Result<Opened> {
        let ((tree, warnings), commit) = match self {
            Self::BuiltIn => ((built_in::tree(), Vec::new()), None),
            Self::Path(path) if path.is_dir() => ((walk::read_folder(path)?, Vec::new()), None),
            Self::Path(path) => {
                (read_archive(path).with_context(|| format!("cannot read the archive {}", path.display()))?, None)
            }
            Self::Git { remote, reference, folder } => {
                let (cache, commit) = repository::fetch(remote, reference.as_deref(), access)?;
                let name = folder.as_ref().map_or_else(|| remote.name(), |folder| folder.file_name().to_owned());
                (commit::list(cache, &commit, folder.as_ref())?.into_tree(name)?, Some(commit))
            }
            Self::Web(web) => {
                let (listing, digest) = web.list(access)?;
                (listing.into_tree(web.name())?, Some(digest))
            }
        };
        Ok(Opened { pack: Pack::new(tree)?, commit, warnings })
    }

    /// Whether the address holds a password or a token, which is used for this run and never stored.
    pub fn has_login(&self) -> bool {
        match self {
            Self::Git { remote: Remote::Url(url), .. } => remote::parse(url).is_some_and(|url| remote::has_login(&url)),
            Self::Web(web) => remote::has_login(&web.url),
            _ => false,
        }
    }

    /// What to show while `open` runs, for the sources that can take a while.
    pub fn progress_message(&self) -> Option<String> {
        match self {
            Self::Git { remote, .. } => Some(format!("Fetching {}", remote.public())),
            Self::Web(web) => Some(format!("Downloading {}", web.public())),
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

fn read_archive(path: &Path) -> Result<(Tree, Vec<String>)> {
    let mut entries = archive::entries(path, &archive::Spool::default())?;
    archive::unwrap_repository(&mut entries);
    let (file, stem) = (path.file_name().unwrap_or_default().to_string_lossy(), path.file_stem().unwrap_or_default());
    let name = archive::stem(&file).map_or_else(|| stem.to_string_lossy().into_owned(), str::to_owned);
    Listing { entries, ..Listing::default() }.into_tree(name)
}
