//! Reads a lock or a receipt. Both arrive with a cloned project, so neither is trusted.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::pack::text;

/// The newest format version of both files.
const VERSION: u32 = 2;
pub const MAX_BYTES: u64 = 64 << 20;

/// What a file holds.
pub enum Sides<T> {
    One(T),
    /// Git left conflict markers in it, and each side is valid on its own.
    Conflict(T, T),
}

pub trait Stored: Sized {
    /// What to do about a damaged file.
    const WAY_OUT: &str;

    fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, String>;

    /// Checks the version, and everything that the types cannot.
    fn parse(text: &str) -> Result<Self, String>;

    fn read(path: &Path) -> Result<Option<Self>> {
        match Self::read_sides(path)? {
            None => Ok(None),
            Some(Sides::One(value)) => Ok(Some(value)),
            Some(Sides::Conflict(..)) => {
                bail!("{} holds a merge conflict; run `skillpack sync`, which keeps both sides", path.display())
            }
        }
    }

    fn read_sides(path: &Path) -> Result<Option<Sides<Self>>> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let damaged = |cause: &str| anyhow!("{} cannot be read: {cause}\n{}", path.display(), Self::WAY_OUT);
        match fs_err::symlink_metadata(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            Err(error) => return Err(error.into()),
            Ok(found) if !found.is_file() => return Err(damaged("it is a link or a folder, not a plain file")),
            Ok(found) if found.len() > MAX_BYTES => return Err(damaged("it is past the limit of 64 MiB")),
            Ok(_) => {}
        }
        let bytes = fs_err::read(path)?;
        let text = text::utf8(&bytes).map_err(|error| damaged(&error.to_string()))?;
        let cause = match Self::parse(text) {
            Ok(value) => return Ok(Some(Sides::One(value))),
            Err(cause) => cause,
        };
        if let Some(newer) = Self::deserialize::<Header>(text).ok().filter(|header| header.version > VERSION.into()) {
            bail!(
                "{} has format version {}, from a newer skillpack; this one reads up to version {VERSION}. Upgrade skillpack",
                path.display(),
                newer.version
            );
        }
        match conflict_sides(text).map(|sides| sides.map(|side| Self::parse(&side))) {
            Some([Ok(ours), Ok(theirs)]) => Ok(Some(Sides::Conflict(ours, theirs))),
            Some(_) => Err(damaged("it holds a merge conflict; keep the packs of both sides")),
            None => Err(damaged(&cause)),
        }
    }
}

pub fn check_version(version: u32) -> Result<(), String> {
    if (1..=VERSION).contains(&version) { Ok(()) } else { Err(format!("there is no format version {version}")) }
}

pub fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let bad = names.into_iter().find(|name| !crate::pack::name::is_safe(name));
    bad.map_or(Ok(()), |bad| Err(format!("{bad:?} is not a valid name")))
}

/// The text as each branch had it, if it has git's conflict markers.
fn conflict_sides(text: &str) -> Option<[String; 2]> {
    let (mut sides, mut belongs_to, mut has_markers) = ([String::new(), String::new()], [true, true], false);
    for line in text.split_inclusive('\n') {
        match line.get(..7) {
            Some("<<<<<<<") => (belongs_to, has_markers) = ([true, false], true),
            Some("|||||||") => belongs_to = [false, false],
            Some("=======") => belongs_to = [false, true],
            Some(">>>>>>>") => belongs_to = [true, true],
            _ => sides.iter_mut().zip(belongs_to).filter(|(_, belongs)| *belongs).for_each(|(side, _)| *side += line),
        }
    }
    has_markers.then_some(sides)
}
