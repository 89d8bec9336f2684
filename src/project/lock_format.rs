//! `skillpack.lock` as it is stored. Version 2 is written only when a key of version 2 is in use.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::lock::{Digests, LOCK_FILE, Lock, LockEntry, Pin};
use crate::install::PackId;
use crate::install::receipt::Request;
use crate::install::stored::{self, Stored};
use crate::pack::hash::Hash;
use crate::pack::text;
use crate::render::parts::PartSelection;
use crate::render::{Layout, Selection};
use crate::source::Origin;

const HEADER: &str = "# Written by skillpack. Commit it; `skillpack sync` makes a checkout match it.\n";
/// The TOML parser's memory grows with the punctuation in a file, far more than with its size. A skill takes two marks.
const MAX_MARKS: usize = 250_000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawLock {
    version: u32,
    #[serde(default)]
    packs: BTreeMap<String, RawEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawEntry {
    source: String,
    kind: Option<String>,
    folder: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    commit: Option<String>,
    version: Option<String>,
    digest: Option<Hash>,
    targets: BTreeMap<String, RawRequest>,
    skills: Digests,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawRequest {
    layout: Layout,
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
}

impl Lock {
    /// Fails for a lock that could not be read back.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let packs: BTreeMap<_, _> =
            self.packs.iter().map(|(id, entry)| (id.to_string(), RawEntry::of(entry))).collect();
        let version = if packs.values().any(RawEntry::needs_version_2) { 2 } else { 1 };
        let text = format!("{HEADER}{}", toml::to_string(&RawLock { version, packs })?);
        check_size(&text).map_err(|cause| anyhow!("{LOCK_FILE} cannot be written: {cause}; install fewer skills"))?;
        Ok(text.into_bytes())
    }
}

impl Stored for Lock {
    const WAY_OUT: &str =
        "Fix it or restore it from version control, or delete it and run `skillpack install` again for each pack";

    fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, String> {
        check_size(text)?;
        toml::from_str(text).map_err(|error| text::toml_error(text, &error))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let raw: RawLock = Self::deserialize(text)?;
        stored::check_version(raw.version)?;
        let packs = raw.packs.into_iter().map(|(name, entry)| Ok((PackId::new(&name)?, entry.read()?)));
        Ok(Self { packs: packs.collect::<Result<_, String>>()? })
    }
}

impl RawEntry {
    fn of(LockEntry { pin, targets, skills }: &LockEntry) -> Self {
        let targets = targets.iter().map(|(name, request)| {
            let Selection { only, without, no_deps, aliases } = request.selection.clone();
            (
                name.clone(),
                RawRequest { layout: request.layout, only, without, no_deps, aliases, parts: request.parts.clone() },
            )
        });
        Self {
            source: pin.origin.address(),
            kind: pin.origin.kind().map(str::to_owned),
            folder: pin.origin.folder().map(str::to_owned),
            reference: pin.origin.reference().map(str::to_owned),
            commit: pin.commit.clone(),
            version: pin.version.clone(),
            digest: pin.digest,
            targets: targets.collect(),
            skills: skills.clone(),
        }
    }

    fn needs_version_2(&self) -> bool {
        let is_new = |request: &RawRequest| {
            !request.no_deps.is_empty() || !request.aliases.is_empty() || !request.parts.is_empty()
        };
        self.kind.is_some() || self.folder.is_some() || self.targets.values().any(is_new)
    }

    fn read(self) -> Result<LockEntry, String> {
        let aliases = self.targets.values().flat_map(|request| request.aliases.keys());
        stored::check_names(self.targets.keys().chain(self.skills.keys()).chain(aliases))?;
        let (kind, folder, reference) = (self.kind.as_deref(), self.folder.as_deref(), self.reference.as_deref());
        let origin = Origin::new(&self.source, kind, folder, reference, self.commit.is_some())?;
        let targets =
            self.targets.into_iter().map(|(name, RawRequest { layout, only, without, no_deps, aliases, parts })| {
                (name, Request { layout, selection: Selection { only, without, no_deps, aliases }, parts, link: false })
            });
        let pin = Pin { origin, commit: self.commit, version: self.version, digest: self.digest };
        Ok(LockEntry { pin, targets: targets.collect(), skills: self.skills })
    }
}

fn check_size(text: &str) -> Result<(), String> {
    let is_mark = |byte: &u8| matches!(byte, b'\n' | b'=' | b',' | b'.' | b'[' | b']' | b'{' | b'}' | b' ' | b'\t');
    if text.as_bytes().split(|byte| !is_mark(byte)).map(|run| run.len().div_ceil(3)).sum::<usize>() > MAX_MARKS {
        return Err("it is past the limit of 250,000 keys and values".to_owned());
    }
    Ok(())
}
