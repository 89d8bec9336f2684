//! `.skillpack.json`: what was written into one skills folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::stored::{self, Stored};
use crate::pack::hash::Hash;
use crate::pack::{PackPath, RECEIPT_FILE};
use crate::render::{Item, Layout, Selection};

/// The owner of files that are generated for the whole folder. No pack can have this name.
pub const FOLDER_OWNER: &str = "(folder)";

pub type Files = BTreeMap<PackPath, Entry>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    version: u32,
    pub packs: BTreeMap<String, Record>,
}

/// One pack's share of the folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub targets: BTreeSet<String>,
    pub layout: Layout,
    #[serde(default, skip_serializing_if = "is_false")]
    pub link: bool,
    /// Whether `skillpack.lock` accounts for this install.
    #[serde(default, skip_serializing_if = "is_false")]
    pub locked: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub only: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub without: BTreeSet<String>,
    pub skills: BTreeMap<String, SkillRecord>,
    /// Descriptions, kept only where a generated index needs them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub listed: BTreeMap<String, String>,
    pub files: Files,
    /// Files that were already there, equal to the pack's. They may be the only copy, so they are never just deleted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub found: BTreeSet<PackPath>,
    /// Set from before the first write until after the last.
    #[serde(default, skip_serializing_if = "is_false")]
    pub unfinished: bool,
    /// What an unfinished install is writing. A file may be in this state or in that of `files`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pending: Files,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SkillRecord {
    /// Its folder in the pack.
    pub from: String,
    pub digest: Hash,
    /// The other skills that it names.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "RawEntry", into = "RawEntry")]
pub enum Entry {
    File { hash: Hash, executable: bool },
    Link(String),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<Hash>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Mode {
    #[serde(rename = "644")]
    Plain,
    #[serde(rename = "755")]
    Executable,
}

impl Receipt {
    /// A folder with no receipt has an empty one.
    pub fn load(folder: &Path) -> Result<Self> {
        Ok(Self::read(&folder.join(RECEIPT_FILE))?.unwrap_or(Self { version: stored::VERSION, packs: BTreeMap::new() }))
    }

    pub fn with(packs: BTreeMap<String, Record>) -> Self {
        Self { version: stored::VERSION, packs }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec_pretty(self)?;
        bytes.push(b'\n');
        Ok(bytes)
    }

    /// The records of real packs.
    pub fn installed(&self) -> impl Iterator<Item = (&String, &Record)> {
        self.packs.iter().filter(|(name, _)| *name != FOLDER_OWNER)
    }
}

impl Stored for Receipt {
    const WAY_OUT: &str = "Restore it from version control, or delete it and install again: files that still equal the \
                           pack's are taken back, and any others are reported as conflicts";

    fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
        serde_json::from_str(text).map_err(|error| error.to_string())
    }

    fn validate(&self) -> Result<(), String> {
        stored::check_version(self.version)?;
        for (name, record) in self.installed() {
            stored::check_names(
                record.targets.iter().chain(record.skills.keys()).chain(record.listed.keys()).chain([name]),
            )?;
        }
        let is_foreign = |path: &&PackPath| {
            path.windows_fault().is_some()
                || path.split('/').any(crate::pack::tree::is_skipped)
                || path.as_str() == RECEIPT_FILE
        };
        let bad = self.packs.values().flat_map(Record::paths).find(is_foreign);
        bad.map_or(Ok(()), |bad| Err(format!("skillpack never installs {bad}")))
    }
}

impl Record {
    pub fn selection(&self) -> Selection {
        Selection { only: self.only.clone(), without: self.without.clone(), ..Selection::default() }
    }

    pub fn paths(&self) -> impl Iterator<Item = &PackPath> {
        self.files.keys().chain(self.pending.keys())
    }
}

impl Entry {
    pub fn of(item: &Item) -> Result<Self> {
        Ok(match item {
            Item::File { file, .. } => Self::File { hash: file.hash()?, executable: file.executable },
            Item::Link { target } => Self::Link(target.clone()),
        })
    }

    /// Equal but for the mode.
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { hash: ours, .. }, Self::File { hash: theirs, .. }) => ours == theirs,
            _ => self == other,
        }
    }

    /// Always false where files have no executable bit.
    pub fn is_executable(&self) -> bool {
        cfg!(unix) && matches!(self, Self::File { executable: true, .. })
    }
}

impl TryFrom<RawEntry> for Entry {
    type Error = &'static str;

    fn try_from(raw: RawEntry) -> Result<Self, Self::Error> {
        match raw {
            RawEntry { hash: Some(hash), mode: Some(mode), link: None } => {
                Ok(Self::File { hash, executable: mode == Mode::Executable })
            }
            RawEntry { hash: None, mode: None, link: Some(target) } => Ok(Self::Link(target)),
            _ => Err("a file has either `hash` and `mode`, or `link`"),
        }
    }
}

impl From<Entry> for RawEntry {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::File { hash, executable } => Self {
                hash: Some(hash),
                mode: Some(if executable { Mode::Executable } else { Mode::Plain }),
                link: None,
            },
            Entry::Link(target) => Self { hash: None, mode: None, link: Some(target) },
        }
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
