//! Finds the pack around a path that is to be linted, so that shared files and sibling skills resolve.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Env;
use crate::pack::resolve::Resolution;
use crate::pack::{Pack, PackPath, SKILL_FILE, walk};
use crate::render::Selection;
use crate::source::{Opened, Source};

const ARCHIVES: &[&str] = &[".zip", ".skill", ".tar", ".tar.gz", ".tgz"];

pub struct Scope {
    pub pack: Pack,
    /// The files and folders of the pack that were named.
    pub paths: Vec<PackPath>,
    /// The pack's root, or its archive. `None` for a remote source.
    pub root: Option<PathBuf>,
    /// Whether it was named by an absolute path, which findings then repeat.
    pub is_absolute: bool,
}

/// Paths in the same pack share one scope, so a hook that passes many files reads the pack once.
pub fn scopes(typed: &[PathBuf], env: &Env) -> Result<Vec<Scope>> {
    let mut found: BTreeMap<PathBuf, Scope> = BTreeMap::new();
    for typed in typed {
        let Ok(path) = typed.canonicalize() else {
            found.insert(typed.clone(), remote(typed, env)?);
            continue;
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if path.is_file() && ARCHIVES.iter().any(|suffix| name.ends_with(suffix)) {
            let opened = env.open(&Source::Path(path.clone()), None)?;
            let scope = Scope::of_source(opened, Some(path.clone()));
            found.insert(path, Scope { is_absolute: typed.is_absolute(), ..scope });
            continue;
        }
        let scope = match found.values_mut().find(|scope| scope.part(&path).is_some()) {
            Some(scope) => scope,
            None => {
                let scope = around(&path, typed.is_absolute())?;
                found.entry(scope.root.clone().unwrap_or_default()).or_insert(scope)
            }
        };
        let part = scope.part(&path).unwrap_or_default();
        scope.paths.push(part);
    }
    Ok(found.into_values().collect())
}

/// What is not on disk may be an address. One that names skills or a sub-folder is linted only there.
fn remote(typed: &Path, env: &Env) -> Result<Scope> {
    let context = || format!("cannot lint {}; name a folder, a SKILL.md, an archive or a repository", typed.display());
    let (source, words) = env.find_source(typed, &[]).with_context(context)?;
    let mut scope = Scope::of_source(env.open(&source, None).with_context(context)?, None);
    if !words.is_empty() {
        scope.paths.clear();
    }
    for word in words {
        let pack = &scope.pack;
        match word.strip_prefix("./").and_then(|path| PackPath::root().join(path)).filter(|path| pack.tree.exists(path))
        {
            Some(path) => scope.paths.push(path),
            None => {
                let chosen = Selection::typed(pack, &[word])?.choose(pack)?;
                scope.paths.extend(chosen.iter().map(|one| one.skill.folder.clone()));
            }
        }
    }
    Ok(scope)
}

/// The root is the nearest `pack.toml`'s folder. Without one it is the path itself, or the git repository
/// when a skill there names something above.
fn around(path: &Path, is_absolute: bool) -> Result<Scope> {
    let open = |root: &Path| -> Result<Scope> {
        Ok(Scope {
            pack: Pack::new(walk::read_folder(root)?)?,
            paths: Vec::new(),
            root: Some(root.to_owned()),
            is_absolute,
        })
    };
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    if let Some(scope) = Env::pack_around(folder)
        .map(|root| open(&root))
        .transpose()?
        .filter(|scope| scope.root.as_deref() == Some(path) || scope.part(path).is_some())
    {
        return Ok(scope);
    }
    let repository = folder.ancestors().find(|folder| folder.join(".git").exists());
    let skill =
        folder.ancestors().take_while(|above| repository.is_some_and(|root| above.starts_with(root)) || path.is_file());
    let skill = skill.take(8).find(|above| path.is_file() && above.join(SKILL_FILE).is_file());
    let plugin = || folder.ancestors().take(4).find(|above| path.is_file() && above.join(".claude-plugin").is_dir());
    let own_root = skill.or_else(plugin).unwrap_or(folder);
    let own = open(own_root)?;
    // `pack/skills/demo` outside any repository is still plainly part of `pack`.
    let conventional = || own_root.ancestors().take(3).find(|above| above.ends_with("skills"))?.parent();
    match repository.or_else(conventional).filter(|root| *root != own_root) {
        Some(root) if own.pack.skills.is_empty() && path.is_file() || looks_above(&own.pack)? => {
            Ok(open(root).ok().filter(|wider| wider.part(path).is_some()).unwrap_or(own))
        }
        _ => Ok(own),
    }
}

/// Whether some page names a file that only a wider root could supply.
fn looks_above(pack: &Pack) -> Result<bool> {
    for skill in &pack.skills {
        for (path, file) in pack.own_files(skill).filter(|(path, _)| path.is_markdown()) {
            let is_above = |mention: &crate::pack::mention::Mention| match pack.resolve(skill, path, mention) {
                Resolution::LeavesPack => true,
                Resolution::Missing => pack
                    .manifest
                    .shared
                    .iter()
                    .any(|shared| mention.path.trim_start_matches("./").split('/').next() == Some(shared)),
                _ => false,
            };
            if file.page()?.mentions.iter().any(is_above) {
                return Ok(true);
            }
        }
    }
    Ok(!pack.tree.faults.is_empty())
}

impl Scope {
    fn of_source(Opened { pack, .. }: Opened, root: Option<PathBuf>) -> Self {
        Self { pack, paths: vec![PackPath::root()], root, is_absolute: false }
    }

    /// Where `path` is in this pack, if it is in it. A shared file stands for the whole pack.
    fn part(&self, path: &Path) -> Option<PackPath> {
        let inside =
            path.strip_prefix(self.root.as_ref()?).ok()?.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let part = PackPath::root().join(&inside).filter(|part| part.is_root() || self.pack.tree.exists(part))?;
        let is_shared = self.pack.skill_containing(&part).is_none() && self.pack.tree.get(&part).is_some();
        Some(if is_shared { PackPath::root() } else { part })
    }
}
