//! `.skillpack.json`, the receipt as it is stored. Version 2 is written only when a key of version 2 is in use.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::receipt::{Entry, Files, Inventory, Journal, Provenance, Request, SkillRecord};
use super::stored::{self, Stored};
use super::{Owner, PackId, Receipt, Record};
use crate::pack::hash::Hash;
use crate::pack::{PackPath, RECEIPT_FILE, tree};
use crate::render::parts::{NeededBy, PartSelection};
use crate::render::{Layout, Selection};
use crate::source::Origin;

/// The key of a build's output, in a folder that also has a pack called `build`.
const BUILD_BESIDE_A_PACK: &str = "(build)";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawReceipt<'a> {
    version: u32,
    packs: BTreeMap<String, RawRecord<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawRecord<'a> {
    source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    folder: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    targets: BTreeSet<String>,
    layout: Layout,
    #[serde(default, skip_serializing_if = "is_false")]
    link: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    locked: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    only: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    without: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    no_deps: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    aliases: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "PartSelection::is_empty")]
    parts: PartSelection,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    needed_by: NeededBy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    patches: Option<Hash>,
    skills: Cow<'a, BTreeMap<String, SkillRecord>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    listed: Cow<'a, BTreeMap<String, String>>,
    files: Cow<'a, Files>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    found: Cow<'a, BTreeSet<PackPath>>,
    #[serde(default, skip_serializing_if = "is_false")]
    unfinished: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pending: Cow<'a, Files>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawEntry {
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
    /// Fails for a receipt that could not be read back.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let has_namesake = self.packs().any(|(id, _)| **id == Owner::Build.to_string());
        let packs = self.records.iter().map(|(owner, record)| match owner {
            Owner::Build if has_namesake => (BUILD_BESIDE_A_PACK.to_owned(), RawRecord::of(owner, record)),
            _ => (owner.to_string(), RawRecord::of(owner, record)),
        });
        let packs: BTreeMap<_, _> = packs.collect();
        let version = if packs.values().any(RawRecord::needs_version_2) { 2 } else { 1 };
        let mut bytes = serde_json::to_vec_pretty(&RawReceipt { version, packs })?;
        bytes.push(b'\n');
        check_size(bytes.len())?;
        Ok(bytes)
    }
}

/// Refuses, before any work is done on them, paths that no receipt could hold.
pub fn check_room<'a>(paths: impl Iterator<Item = &'a PackPath>) -> Result<()> {
    /// The least that an entry takes beside its path.
    const ENTRY_BYTES: usize = 40;
    check_size(paths.map(|path| path.len() + ENTRY_BYTES).sum())
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes as u64 > stored::MAX_BYTES {
        bail!("the receipt for these files would be past the limit of 64 MiB; install fewer skills with --skill");
    }
    Ok(())
}

impl Stored for Receipt {
    const WAY_OUT: &str = "Restore it from version control, or delete it and install again: files that still equal the \
                           pack's are taken back, and any others are reported as conflicts";

    fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, String> {
        serde_json::from_str(text).map_err(|error| error.to_string())
    }

    fn parse(text: &str) -> Result<Self, String> {
        let raw: RawReceipt = Self::deserialize(text)?;
        stored::check_version(raw.version)?;
        let records = raw.packs.into_iter().map(|(key, record)| record.read(&key));
        Ok(Self { records: records.collect::<Result<_, _>>()? })
    }
}

impl<'a> RawRecord<'a> {
    fn of(owner: &Owner, Record { provenance, inventory, journal }: &'a Record) -> Self {
        let (origin, request) = (provenance.origin.as_ref(), &provenance.request);
        let Selection { only, without, no_deps, aliases } = request.selection.clone();
        Self {
            source: if *owner == Owner::Build {
                owner.to_string()
            } else {
                origin.map(Origin::address).unwrap_or_default()
            },
            kind: origin.and_then(Origin::kind).map(str::to_owned),
            folder: origin.and_then(Origin::folder).map(str::to_owned),
            commit: provenance.commit.clone(),
            targets: provenance.targets.clone(),
            layout: request.layout,
            link: request.link,
            locked: provenance.locked,
            only,
            without,
            no_deps,
            aliases,
            parts: request.parts.clone(),
            needed_by: inventory.needed_by.clone(),
            patches: provenance.patches,
            skills: Cow::Borrowed(&inventory.skills),
            listed: Cow::Borrowed(&inventory.listed),
            files: Cow::Borrowed(&inventory.files),
            found: Cow::Borrowed(&inventory.preexisting),
            unfinished: journal.is_some(),
            pending: journal.as_ref().map(|journal| Cow::Borrowed(&journal.pending)).unwrap_or_default(),
        }
    }

    fn needs_version_2(&self) -> bool {
        let has_new_source = self.kind.is_some() || self.folder.is_some();
        let has_parts = !self.parts.is_empty() || !self.needed_by.is_empty();
        has_new_source || has_parts || self.patches.is_some() || !self.no_deps.is_empty() || !self.aliases.is_empty()
    }

    fn read(self, key: &str) -> Result<(Owner, Record), String> {
        self.validate()?;
        let (kind, folder) = (self.kind.as_deref(), self.folder.as_deref());
        let (owner, origin) = if key == Owner::Index.to_string() {
            (Owner::Index, None)
        } else if self.source == Owner::Build.to_string() {
            (Owner::Build, None)
        } else {
            (
                Owner::Pack(PackId::new(key)?),
                Some(Origin::new(&self.source, kind, folder, None, self.commit.is_some())?),
            )
        };
        let Self { only, without, no_deps, aliases, commit, targets, layout, link, locked, patches, .. } = self;
        let request =
            Request { layout, selection: Selection { only, without, no_deps, aliases }, parts: self.parts, link };
        let is_unfinished = self.unfinished || !self.pending.is_empty();
        let record = Record {
            provenance: Provenance { origin, commit, targets, request, locked, patches },
            inventory: Inventory {
                skills: self.skills.into_owned(),
                listed: self.listed.into_owned(),
                files: self.files.into_owned(),
                preexisting: self.found.into_owned(),
                needed_by: self.needed_by,
            },
            journal: is_unfinished.then(|| Journal { pending: self.pending.into_owned() }),
        };
        Ok((owner, record))
    }

    fn validate(&self) -> Result<(), String> {
        let skills = self.skills.keys().chain(self.listed.keys()).chain(self.aliases.keys());
        stored::check_names(self.targets.iter().chain(skills))?;
        let bad = self.files.keys().chain(self.pending.keys()).find(|path| !is_installable(path));
        bad.map_or(Ok(()), |bad| Err(format!("skillpack never installs {bad}")))
    }
}

/// Whether a receipt can hold this path.
pub fn is_installable(path: &PackPath) -> bool {
    path.windows_fault().is_none()
        && !crate::pack::path::names(path).any(tree::is_skipped)
        && path.as_str() != RECEIPT_FILE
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
