//! Works out what an address's path inside a repository stands for: a pack of its own, or some of the skills.

use std::path::Path;

use anyhow::Result;

use super::address::skills_at;
use super::git::Git;
use super::{Access, Source, repository};
use crate::pack::parts::PLUGIN_FILE;
use crate::pack::{MANIFEST_FILE, PackPath, SKILL_FILE};

impl Source {
    /// Reads a typed source. Returns it with the `--skill` words that its address and `skills` come to together.
    ///
    /// A path in a repository is fetched, to see what is there. `progress` is told, and its result dropped afterwards.
    pub fn find<T>(
        typed: &Path,
        skills: &[String],
        access: Access,
        progress: impl FnOnce(&Self) -> T,
    ) -> Result<(Self, Vec<String>)> {
        let (source, words) = Self::parse_with_skills(typed)?;
        let path = words.first().and_then(|word| PackPath::new(word.strip_prefix("./")?));
        let (Self::Git { remote, reference, folder }, Some(path)) = (&source, path) else {
            return Ok((source, [&words, skills].concat()));
        };
        let _progress = progress(&source);
        let (cache, commit) = repository::fetch(remote, reference.as_deref(), access)?;
        let root = folder.clone().unwrap_or_default();
        let listing = Git(cache.path()).run(["ls-tree", "-r", "-z", "--name-only", &format!("{commit}:{}", &*root)])?;
        let has = |folder: &str, file: &str| {
            let path = format!("{folder}/{file}");
            listing.split('\0').any(|listed| listed == path)
        };

        // Skills name their shared files from the folder that has the manifest. A plugin is installed whole.
        let nested = path.ancestors().chain([path.as_str()]).rfind(|folder| has(folder, MANIFEST_FILE));
        let nested = has(&path, PLUGIN_FILE).then_some(path.as_str()).or(nested).unwrap_or_default();
        let inside = path.below(nested).unwrap_or_default();
        let words = if skills.is_empty() || inside.is_empty() || has(&path, SKILL_FILE) {
            [&skills_at(inside)?, skills].concat()
        } else {
            let is_here = |word: &str| has(&format!("{path}/{word}"), SKILL_FILE);
            skills.iter().map(|word| within(inside, word, is_here)).collect()
        };
        let folder = if nested.is_empty() { folder.clone() } else { Some(root.child(nested)) };
        Ok((Self::Git { remote: remote.clone(), reference: reference.clone(), folder }, words))
    }
}

/// A `--skill` word that chooses among the skills of one folder.
fn within(folder: &str, word: &str, is_here: impl Fn(&str) -> bool) -> String {
    match word.split('=').next().unwrap_or(word) {
        "*" => format!("./{folder}"),
        name if is_here(name) => format!("./{folder}/{word}"),
        pattern if pattern.contains(['*', '?', '[']) => format!("./{folder}/**/{word}"),
        _ => word.to_owned(),
    }
}
