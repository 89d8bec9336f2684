//! Finds the version of a skill that another installer once copied, so that the user's edits can be told from the
//! source's changes. A wrong guess loses nothing: whatever differs from the guess is kept as an edit.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use similar::{ChangeTag, TextDiff};

use super::Env;
use super::foreign::{self, Foreign, Installer};
use super::merge::with_lf;
use crate::pack::{PackPath, SKILL_FILE, Tree, walk};
use crate::source::{Access, Source};

/// How many of the commits that changed a skill are looked at.
const COMMITS: usize = 50;

/// A skill's files, by their paths in its folder.
#[derive(Clone, Default, PartialEq)]
pub struct Version(pub BTreeMap<PackPath, Vec<u8>>);

impl Version {
    pub fn of(tree: &Tree, folder: &PackPath) -> Result<Self> {
        let files = tree.under(folder).filter_map(|(path, file)| Some((PackPath::new(path.below(folder)?)?, file)));
        Ok(Self(files.map(|(path, file)| Ok((path, file.read()?.into_owned()))).collect::<Result<_>>()?))
    }

    pub fn on_disk(folder: &Path) -> Result<Self> {
        Self::of(&walk::read_folder(&fs_err::canonicalize(folder)?)?, &PackPath::root())
    }

    /// An installed file, less what its installer did to it.
    pub fn as_edited(&self, path: &PackPath, base: &Self, installer: Installer) -> Option<Vec<u8>> {
        let installed = self.0.get(path)?;
        let is_rewritten = installer == Installer::Gh && path.as_str() == SKILL_FILE;
        let authored = base.0.get(path).filter(|_| is_rewritten);
        Some(
            authored
                .and_then(|authored| foreign::as_authored(installed, authored))
                .unwrap_or_else(|| installed.clone()),
        )
    }

    /// The lines that would have to change to make `base` into this.
    fn distance(&self, base: &Self, installer: Installer) -> usize {
        let added = self.0.keys().filter(|path| !base.0.contains_key(*path));
        let distances = base.0.keys().chain(added).map(|path| {
            let old = with_lf(base.0.get(path).map_or(&[], Vec::as_slice));
            let new = with_lf(&self.as_edited(path, base, installer).unwrap_or_default());
            let (old, new) = (String::from_utf8_lossy(&old), String::from_utf8_lossy(&new));
            TextDiff::from_lines(&*old, &*new).iter_all_changes().filter(|it| it.tag() != ChangeTag::Equal).count()
        });
        distances.sum()
    }
}

/// One skill in a source.
pub struct Lineage<'a> {
    pub env: &'a Env,
    pub source: &'a Source,
    pub folder: &'a PackPath,
}

impl Lineage<'_> {
    /// The earlier commit that `installed` came from, with the skill as it was then. `None` means the newest version.
    pub fn find(&self, installed: &Version, newest: &Version, foreign: &Foreign) -> Result<Option<(String, Version)>> {
        let mut least = installed.distance(newest, foreign.installer);
        if least == 0 {
            return Ok(None);
        }
        let history = self.history(COMMITS)?;
        if let Some(at) = history.iter().position(|(_, tree)| Some(tree) == foreign.tree.as_ref()) {
            let commit = &history[at].0;
            return (at > 0).then(|| Ok((commit.clone(), self.at(commit)?))).transpose();
        }
        let mut nearest = None;
        for (commit, _) in history.into_iter().skip(1) {
            let version = self.at(&commit)?;
            let distance = installed.distance(&version, foreign.installer);
            if distance < least {
                (least, nearest) = (distance, Some((commit, version)));
            }
            if least == 0 {
                break;
            }
        }
        Ok(nearest)
    }

    /// The commit that last changed the skill.
    pub fn last_commit(&self) -> Result<Option<String>> {
        Ok(self.history(1)?.pop().map(|(commit, _)| commit))
    }

    fn history(&self, limit: usize) -> Result<Vec<(String, String)>> {
        let cache = self.env.cache();
        self.source.history(Access { cache: cache.as_deref(), commit: None, offline: false }, self.folder, limit)
    }

    fn at(&self, commit: &str) -> Result<Version> {
        let mut source = self.source.clone();
        if let Source::Git { folder, .. } = &mut source {
            *folder = folder.clone().unwrap_or_default().join(self.folder).filter(|path| !path.is_root());
        }
        Version::of(&self.env.open(&source, Some(commit))?.pack.tree, &PackPath::root())
    }
}
