//! How strict to be, and what is known of the agent that the pack is checked for.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::rule::Rule;
use crate::pack::manifest::Level;
use crate::pack::parts::Kind;

/// A target's row in `install-targets.toml` gives one of these under `lint`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub rules: BTreeMap<String, Level>,
    /// Characters of descriptions that the client lists before it drops some.
    pub listing: Option<usize>,
    /// Characters at which the client cuts one skill's entry.
    pub entry: Option<usize>,
    /// The agent's name in messages.
    pub title: String,
    /// The keys of a `SKILL.md` that the agent acts on, besides those that only describe it. `None` when unknown.
    pub reads: Option<Vec<String>>,
    /// The variables that it expands in a `SKILL.md`.
    pub expands: Vec<String>,
    /// Whether it runs `` !`command` `` as it loads a skill.
    pub runs_commands: bool,
    /// The kinds of part that it can be given, each with the keys that reach it. `*` is every key.
    pub parts: BTreeMap<Kind, Vec<String>>,
    /// Every target's name and alias. Empty when they are not known.
    #[serde(skip)]
    pub targets: Vec<String>,
    /// Accept nothing beyond the specification.
    #[serde(skip)]
    pub spec_only: bool,
}

impl Profile {
    pub fn level(&self, rule: &Rule) -> Level {
        self.rules.get(rule.name).copied().unwrap_or(rule.level)
    }
}
