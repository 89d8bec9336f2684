//! `skillpack.lock`: what a project means to have installed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::disk;
use super::stored::{self, Stored};
use crate::pack::hash::Hash;
use crate::pack::text;
use crate::render::{Layout, Selection};

pub const LOCK_FILE: &str = "skillpack.lock";
const HEADER: &str = "# Written by skillpack. Commit it; `skillpack sync` makes a checkout match it.\n";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    #[serde(default)]
    pub packs: BTreeMap<String, Locked>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Locked {
    /// `built-in`, a git address, or a path from the project that starts with `.`.
    pub source: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub commit: Option<String>,
    /// With `digest`, pins the built-in pack.
    pub version: Option<String>,
    pub digest: Option<Hash>,
    pub targets: BTreeMap<String, Wish>,
    pub skills: BTreeMap<String, Hash>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wish {
    pub layout: Layout,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub only: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub without: BTreeSet<String>,
}

impl Lock {
    pub fn load(project: &Path) -> Result<Option<Self>> {
        Self::read(&project.join(LOCK_FILE))
    }

    /// A lock with no pack in it is removed.
    pub fn save(&self, project: &Path) -> Result<()> {
        let path = project.join(LOCK_FILE);
        if self.packs.is_empty() {
            return Ok(disk::remove_file(&path)?);
        }
        Ok(disk::replace(&path, format!("{HEADER}{}", toml::to_string(self)?).as_bytes())?)
    }

    /// Takes targets out of a pack's entry, and the entry out when that was all of them.
    pub fn forget(&mut self, pack: &str, targets: &BTreeSet<String>) {
        if let Some(locked) = self.packs.get_mut(pack) {
            locked.targets.retain(|target, _| !targets.contains(target));
        }
        self.packs.retain(|_, locked| !locked.targets.is_empty());
    }
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: stored::VERSION, packs: BTreeMap::new() }
    }
}

impl Stored for Lock {
    const WAY_OUT: &str =
        "Mend it or restore it from version control, or delete it and run `skillpack install` again for each pack";

    fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
        toml::from_str(text).map_err(|error| text::toml_error(text, &error))
    }

    fn validate(&self) -> Result<(), String> {
        stored::check_version(self.version)?;
        let mut packs = self.packs.iter();
        packs.try_for_each(|(name, locked)| {
            stored::check_names(locked.targets.keys().chain(locked.skills.keys()).chain([name]))
        })
    }
}

impl Wish {
    pub fn new(layout: Layout, selection: Selection) -> Self {
        Self { layout, only: selection.only, without: selection.without }
    }

    pub fn selection(&self) -> Selection {
        Selection { only: self.only.clone(), without: self.without.clone(), ..Selection::default() }
    }
}
