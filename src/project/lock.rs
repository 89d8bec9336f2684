//! The lock: what a project means to have installed. `lock_format.rs` has its form on disk.

use std::collections::BTreeMap;

use crate::install::PackId;
use crate::install::receipt::Request;
use crate::pack::hash::Hash;
use crate::source::Origin;

pub const LOCK_FILE: &str = "skillpack.lock";

pub type Digests = BTreeMap<String, Hash>;

#[derive(Clone, Default, PartialEq)]
pub struct Lock {
    pub packs: BTreeMap<PackId, LockEntry>,
}

#[derive(Clone, PartialEq)]
pub struct LockEntry {
    pub pin: Pin,
    pub targets: BTreeMap<String, Request>,
    /// Every skill that any of the targets gets.
    pub skills: Digests,
}

/// A source, and the state of it that is wanted. A folder is pinned by its skills' digests alone.
#[derive(Clone, PartialEq)]
pub struct Pin {
    pub origin: Origin,
    pub commit: Option<String>,
    /// With `digest`, pins the built-in pack.
    pub version: Option<String>,
    pub digest: Option<Hash>,
}

impl Lock {
    /// Joins the two sides of a merge conflict. Also returns the packs that the sides pin differently.
    pub fn union(mut self, other: Self) -> (Self, Vec<PackId>) {
        let mut disputed = Vec::new();
        for (id, theirs) in other.packs {
            let ours = self.packs.entry(id.clone()).or_insert_with(|| theirs.clone());
            let differs = |(name, digest)| ours.skills.get(name).is_some_and(|ours| ours != digest);
            let our_parts = ours.parts();
            let part_differs = |(key, digest)| our_parts.get(key).is_some_and(|ours| ours != digest);
            if ours.pin != theirs.pin || theirs.skills.iter().any(differs) || theirs.parts().iter().any(part_differs) {
                disputed.push(id);
            }
            ours.skills.extend(theirs.skills);
            for (target, request) in theirs.targets {
                let joint = ours.targets.remove(&target).map_or_else(|| request.clone(), |ours| ours.union(&request));
                ours.targets.insert(target, joint);
            }
        }
        (self, disputed)
    }
}

impl LockEntry {
    /// Every part that any of the targets gets.
    pub fn parts(&self) -> Digests {
        self.targets.values().flat_map(|request| request.parts.pinned.clone()).collect()
    }

    /// A part's key has a slash in it, and a skill's name has none.
    pub fn skills_and_parts(&self) -> Digests {
        self.parts().into_iter().chain(self.skills.clone()).collect()
    }
}

impl Pin {
    /// The commit or the version, in a few characters.
    pub fn short(&self) -> Option<String> {
        let built_in = || Some(format!("{} ({})", self.version.as_ref()?, self.digest?.short()));
        self.commit.as_deref().map(short_commit).or_else(built_in)
    }
}

pub fn short_commit(commit: &str) -> String {
    commit.rsplit(':').next().unwrap_or(commit).chars().take(12).collect()
}
