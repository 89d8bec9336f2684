//! Which of a pack's skills are wanted. The command line, the lock and the receipt all use this one type.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Names, or folders where a name is ambiguous. Empty means every skill.
    pub only: BTreeSet<String>,
    /// Names that stay out even when another skill leads to them.
    pub without: BTreeSet<String>,
    /// Members of `only` that were asked for with `--no-deps`, and so bring no other skill.
    pub no_deps: BTreeSet<String>,
    /// Skills that are installed under another name: each alias, with the skill's name or folder in the pack.
    pub aliases: BTreeMap<String, String>,
}

impl Selection {
    /// Everything that either selection asks for. This is the only rule by which selections are merged.
    pub fn union(&self, other: &Self) -> Self {
        let keep_out = |ours: &Self, theirs: &Self| -> BTreeSet<String> {
            ours.without.iter().filter(|name| !theirs.asks_for(name)).cloned().collect()
        };
        let keep_alone = |ours: &Self, theirs: &Self| -> BTreeSet<String> {
            let is_alone = |name: &&String| theirs.no_deps.contains(*name) || !theirs.asks_for(name);
            ours.no_deps.iter().filter(is_alone).cloned().collect()
        };
        Self {
            only: if self.is_everything() || other.is_everything() {
                BTreeSet::new()
            } else {
                &self.only | &other.only
            },
            without: &keep_out(self, other) | &keep_out(other, self),
            no_deps: &keep_alone(self, other) | &keep_alone(other, self),
            aliases: self.aliases.iter().chain(&other.aliases).map(|(a, b)| (a.clone(), b.clone())).collect(),
        }
    }

    pub fn is_everything(&self) -> bool {
        self.only.is_empty()
    }

    /// Whether the skill is wanted in its own right, and not just because another leads to it.
    pub fn asks_for(&self, name: &str) -> bool {
        (self.is_everything() || self.only.contains(name)) && !self.without.contains(name)
    }
}
