//! Compiles a pack into the files that one skills folder should hold. Nothing here writes.

mod bundle;
mod check;
pub mod find;
mod home;
pub mod link;
mod notes;
mod packed;
pub mod parts;
mod place;
pub mod publish;
mod rewrite;
pub mod scaffold;
pub mod select;
mod selection;
pub mod target;
pub mod template;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use select::Chosen;
pub use selection::Selection;
pub use target::{Target, Targets};

use crate::pack::{File, Pack, PackPath};
use place::PathMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// A self-contained folder for each skill
    #[default]
    Flat,
    /// One folder, with shared files once and the other skills nested in it
    Bundle,
}

/// Installed paths, relative to the skills folder, and what belongs at each.
#[derive(Default)]
pub struct RenderedFiles {
    pub items: BTreeMap<PackPath, Item>,
    /// What an agent will list: each top folder with its description.
    pub listed: BTreeMap<String, String>,
    /// The skill that holds the other skills' shared files, when there is one. They do not work without it.
    pub home: Option<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub enum Item {
    /// `source` is the pack's file, when this is that file byte for byte.
    File { file: File, source: Option<PackPath> },
    /// Relative to the link's physical parent.
    Link { target: String },
}

pub struct Options<'a> {
    pub layout: Layout,
    /// The targets that read this folder. Each adds its generated files.
    pub targets: &'a [&'a Target],
    /// Make each skill fit to upload: rename any `SKILL.md` that is its payload, and pack it if it has too many files.
    pub hide_payload_skills: bool,
    /// Follow `home` in pack.toml. Without this, each skill's folder is self-contained.
    pub use_home: bool,
}

pub fn render(pack: &Pack, chosen: &[Chosen], options: &Options) -> Result<RenderedFiles> {
    let mut rendered = RenderedFiles::default();
    check::faults(pack, chosen, &mut rendered.warnings)?;
    let paths = PathMap::new(pack, chosen, options);
    let work = assign_shared_files(&paths, chosen);
    check::size(pack, &work)?;
    let generator = template::Generator::new(options.targets, target::Per::Skill)?;
    let cache = rewrite::Cache::default();
    let skills = work.par_iter().map(|(one, shared)| {
        let mut skill = rewrite::skill_files(&paths, one, shared, &cache)?;
        if paths.home.is_some() && !paths.is_home(one.skill) {
            skill.files.extend(home::launchers(&paths, one));
        }
        let generated = if paths.is_top(one.skill) { generator.for_skill(one.skill)? } else { Vec::new() };
        Ok((*one, skill, generated))
    });
    let (mut files, mut generated, mut alone, mut signed) = (Vec::new(), Vec::new(), BTreeSet::new(), Vec::new());
    for (one, skill, texts) in skills.collect::<Result<Vec<_>>>()? {
        files.extend(skill.files);
        generated.extend(texts.into_iter().map(|(path, text)| (paths.folder(one.skill).child(&path), text)));
        alone.extend(skill.shipped_alone);
        signed.extend(notes::broken_signature(pack, one, &skill.changed));
        rendered.warnings.extend(skill.warnings);
        rendered.notes.extend(notes::payload(pack, one));
        if paths.is_top(one.skill) {
            rendered.listed.insert(one.name.clone(), one.skill.description().to_owned());
        }
    }
    rendered.items = one_for_each_path(files)?;
    for (path, text) in generated {
        rendered.items.entry(path).or_insert(Item::generated(text));
    }
    rendered.home = chosen.iter().find(|one| paths.is_home(one.skill)).map(|one| one.name.clone());
    bundle::add_index(&paths, chosen, &mut rendered)?;
    if options.hide_payload_skills {
        packed::fit_upload(&mut rendered)?;
    }
    check::names(&rendered)?;
    notes::left_out(pack, chosen, &mut rendered);
    rendered.notes.extend(notes::shipped_alone(&alone));
    rendered.warnings.extend(notes::broken_signatures(&signed));
    rendered.warnings.sort();
    rendered.warnings.dedup();
    Ok(rendered)
}

/// Each skill with the shared files that it installs. A file that is installed once is rendered for the first
/// skill that reaches it, and the skill in whose folder it goes comes first.
fn assign_shared_files<'c, 'a>(paths: &PathMap, chosen: &'c [Chosen<'a>]) -> Vec<(&'c Chosen<'a>, Vec<&'c PackPath>)> {
    let mut order: Vec<_> = chosen.iter().collect();
    order.sort_by_key(|one| (!paths.is_top(one.skill), !paths.is_home(one.skill)));
    let mut assigned = HashSet::new();
    let mut is_first = |path: &&'c PackPath| !paths.shares_files() || assigned.insert(*path);
    order.into_iter().map(|one| (one, one.reach.shared.iter().filter(&mut is_first).collect())).collect()
}

/// Takes installed paths with their sources and contents. Two different files may not want one path.
fn one_for_each_path(mut files: Vec<(PackPath, &PackPath, Item)>) -> Result<BTreeMap<PackPath, Item>> {
    files.sort_by(|a, b| a.0.cmp(&b.0));
    for ((path, first, item), (other_path, second, other)) in files.iter().zip(files.iter().skip(1)) {
        if path == other_path && first != second && !item.is_same_file(other)? {
            bail!("{first} and {second} would both be installed as {path}; rename one of them");
        }
    }
    files.dedup_by(|later, first| later.0 == first.0);
    Ok(files.into_iter().map(|(path, _, item)| (path, item)).collect())
}

impl Item {
    pub fn generated(bytes: impl Into<Vec<u8>>) -> Self {
        Self::File { file: File::in_memory(bytes.into(), false), source: None }
    }

    pub fn file(&self) -> Option<&File> {
        if let Self::File { file, .. } = self { Some(file) } else { None }
    }

    fn is_same_file(&self, other: &Self) -> Result<bool> {
        let Some((ours, theirs)) = self.file().zip(other.file()) else { return Ok(false) };
        Ok(ours.read()? == theirs.read()?)
    }
}
