//! Where fetched commits and downloads are kept.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Access;

/// A folder of the user's cache. Where there is none that can be used, a temporary one that lasts as long as this value.
pub enum CacheFolder {
    Kept(PathBuf),
    Temporary(tempfile::TempDir),
}

impl CacheFolder {
    pub fn open(access: Access, name: &Path) -> Result<Self> {
        let is_usable =
            |folder: &PathBuf| if access.offline { folder.is_dir() } else { std::fs::create_dir_all(folder).is_ok() };
        Ok(match access.cache.map(|cache| cache.join(name)).filter(is_usable) {
            Some(folder) => Self::Kept(folder),
            None => Self::Temporary(tempfile::tempdir()?),
        })
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Kept(folder) => folder,
            Self::Temporary(folder) => folder.path(),
        }
    }
}
