//! Which of a pack's parts a target gets. The lock and the receipt both store this.
//!
//! A part's key is its kind and installed name, as in `agents/reviewer`. The plugin files that a part or a skill uses
//! have the key `files/agents/reviewer` or `files/skills/review`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Slot;
use crate::pack::hash::Hash;
use crate::pack::parts::Kind;

const FILES: &str = "files";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PartSelection {
    /// The kinds that are wanted whether or not a skill names them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub with: BTreeSet<Kind>,
    /// Kinds and keys that stay out even when a skill names them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub without: BTreeSet<String>,
    /// What that came to at the last install or update: each key, with a digest of its source. Nothing else is installed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pinned: BTreeMap<String, Hash>,
}

impl PartSelection {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn union(mut self, other: &Self) -> Self {
        self.with.extend(&other.with);
        self.without.extend(other.without.iter().cloned());
        self.pinned.extend(other.pinned.clone());
        self
    }

    /// Adds what a command line asks for, which overrides what an earlier one did.
    pub fn then(mut self, asked: &Self) -> Self {
        self.without.retain(|word| !asked.with.iter().any(|kind| word.split('/').next() == Some(kind.word())));
        self.with.retain(|kind| !asked.without.contains(kind.word()));
        self.union(asked)
    }

    pub fn leaves_out(&self, key: &str) -> bool {
        self.without.contains(key) || key.split('/').next().is_some_and(|kind| self.without.contains(kind))
    }

    pub fn pinned_in(&self, slot: Slot) -> impl Iterator<Item = (&String, &Hash)> {
        self.pinned.iter().filter(move |(key, _)| Slot::of_key(key) == Some(slot))
    }
}

impl Slot {
    pub fn of_key(key: &str) -> Option<Self> {
        match key.split('/').next()? {
            FILES => Some(Self::Files),
            word => word.parse().ok().map(Self::Parts),
        }
    }
}

pub(super) fn key(kind: Kind, name: &str) -> String {
    format!("{}/{name}", kind.word())
}

pub(super) fn files_key(user: &str) -> String {
    format!("{FILES}/{user}")
}

pub(super) fn skill_files_key(skill: &str) -> String {
    files_key(&format!("skills/{skill}"))
}
