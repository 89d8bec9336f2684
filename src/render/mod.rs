//! Compiles a pack into the files that one skills folder should hold. Nothing here writes.

mod bundle;
mod check;
pub mod link;
pub mod parts;
mod place;
pub mod publish;
mod rewrite;
pub mod scaffold;
pub mod select;
mod selection;
pub mod target;
pub mod template;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Result, bail};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use select::Chosen;
pub use selection::Selection;
pub use target::{Target, Targets};

use crate::pack::{File, Pack, PackPath, SKILL_FILE, Skill};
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
    /// Rename any `SKILL.md` that is a skill's payload.
    pub hide_payload_skills: bool,
}

pub fn render(pack: &Pack, chosen: &[Chosen], options: &Options) -> Result<RenderedFiles> {
    let mut layout = RenderedFiles::default();
    check::faults(pack, chosen, &mut layout.warnings)?;
    let placement = PathMap::new(pack, chosen, options);
    let generator = template::Generator::new(options.targets, target::Per::Skill)?;
    let parts = chosen.par_iter().map(|one| rewrite::skill_files(&placement, one));
    let mut parts: Vec<_> = chosen.iter().zip(parts.collect::<Result<Vec<_>>>()?).collect();
    // A bundle holds a shared page once, as the first skill that reaches it reads it.
    parts.sort_by_key(|(one, _)| !placement.is_top(one.skill));
    let mut origins = BTreeMap::new();
    for (one, part) in parts {
        layout.warnings.extend(part.warnings);
        for (path, origin, item) in part.files {
            match origins.entry(path) {
                Entry::Vacant(free) => _ = free.insert((origin, item)),
                Entry::Occupied(taken) if taken.get().0 == origin || taken.get().1.is_same_file(&item)? => {}
                Entry::Occupied(taken) => {
                    bail!(
                        "{} and {origin} would both be installed as {}; rename one of them",
                        taken.get().0,
                        taken.key()
                    )
                }
            }
        }
        layout.notes.extend(payload_note(pack, one.skill));
        if placement.is_top(one.skill) {
            layout.listed.insert(one.skill.name.clone(), one.skill.description().to_owned());
        }
    }
    layout.items = origins.into_iter().map(|(path, (_, item))| (path, item)).collect();
    for one in chosen.iter().filter(|one| placement.is_top(one.skill)) {
        for (path, text) in generator.for_skill(one.skill)? {
            layout.items.entry(placement.home(one.skill).child(&path)).or_insert(Item::generated(text));
        }
    }
    bundle::add_index(&placement, chosen, &mut layout)?;
    check::names(&layout)?;
    layout.warnings.sort();
    layout.warnings.dedup();
    Ok(layout)
}

fn payload_note(pack: &Pack, skill: &Skill) -> Option<String> {
    let inner = pack.own_files(skill).filter(|(path, _)| path.file_name() == SKILL_FILE && **path != skill.entry);
    let name = &skill.name;
    match inner.count() {
        0 => None,
        count => Some(format!("`{name}` holds {count} more SKILL.md, installed as its files and not as skills")),
    }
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
