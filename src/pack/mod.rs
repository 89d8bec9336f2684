//! What an author wrote: files, skills, and the files that those skills name.

pub mod anchors;
pub mod discover;
pub mod error;
mod file;
pub mod frontmatter;
pub mod hash;
mod ignores;
pub mod limits;
pub mod manifest;
pub mod markdown;
pub mod mention;
pub mod name;
pub mod parts;
pub mod path;
pub mod reach;
pub mod repair;
pub mod resolve;
pub mod symlinks;
pub mod text;
pub mod tree;
pub mod upload;
pub mod walk;
pub mod yaml;

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

pub use discover::Skill;
pub use error::{Error, Result};
pub use manifest::Manifest;
pub use path::PackPath;
pub use tree::{File, Tree};

pub const SKILL_FILE: &str = "SKILL.md";
pub const MANIFEST_FILE: &str = "pack.toml";
pub const RECEIPT_FILE: &str = ".skillpack.json";

/// A tree of files with its skills found.
pub struct Pack {
    pub tree: Tree,
    pub manifest: Manifest,
    /// Sorted by folder. Identical copies are one skill.
    pub skills: Vec<Skill>,
    /// Every folder that holds a skill or a copy of one, with that skill's index.
    folders: HashMap<PackPath, usize>,
    /// Folders that skillpack installed inside this tree. They are output, and no part of the pack.
    installed: HashSet<PackPath>,
    /// Every folder that has a skill somewhere below it.
    above_skills: HashSet<PackPath>,
    memory: reach::Memory,
}

impl Pack {
    pub fn new(mut tree: Tree) -> Result<Self> {
        let manifest = match tree.files.iter().rfind(|(path, _)| manifest::is_manifest(path)) {
            Some((path, file)) => {
                limits::MANIFEST_BYTES.check(path, file.size)?;
                Manifest::parse(&file.read()?)?
            }
            None => Manifest::default(),
        };
        let filter = manifest.filter()?;
        tree.retain(|path| filter.keeps(path, false));
        let (entries, installed) = discover::entries(&tree)?;
        let found = entries.into_par_iter().map(|entry| Skill::read(&tree, entry));
        let skills = discover::collapse_copies(&tree, found.collect::<Result<_>>()?)?;
        let folders = skills.iter().enumerate().flat_map(|(index, skill)| {
            skill.copies.iter().chain([&skill.folder]).map(move |folder| (folder.clone(), index))
        });
        let folders: HashMap<_, _> = folders.collect();
        let above: HashSet<_> = folders.keys().flat_map(PackPath::ancestors).collect();
        let above_skills = above.into_iter().filter_map(PackPath::new).collect();
        Ok(Self { tree, manifest, skills, folders, installed, above_skills, memory: reach::Memory::default() })
    }

    pub fn name(&self) -> &str {
        self.manifest.name.as_deref().unwrap_or(&self.tree.name)
    }

    /// The skill whose folder holds `path`, and the path inside that folder.
    ///
    /// A root skill holds only its `SKILL.md` in this sense: its other files are shared.
    pub fn skill_containing<'p>(&self, path: &'p str) -> Option<(usize, &'p str)> {
        let ends = path::slashes(path).chain([path.len()]);
        for end in ends.filter(|&end| end > 0) {
            if let Some(&index) = self.folders.get(&path[..end]) {
                return Some((index, path[end..].trim_start_matches('/')));
            }
        }
        let &root = self.folders.get("")?;
        path.eq_ignore_ascii_case(SKILL_FILE).then_some((root, path))
    }

    /// The files that a skill ships whether or not it names them.
    pub fn own_files<'a>(&'a self, skill: &'a Skill) -> impl Iterator<Item = (&'a PackPath, &'a File)> {
        self.tree.under(&skill.folder).filter(move |(path, _)| self.is_own(skill, path))
    }

    pub fn is_own(&self, skill: &Skill, path: &PackPath) -> bool {
        if !skill.folder.is_root() {
            return path.is_within(&skill.folder);
        }
        let elsewhere = self.skill_containing(path).is_some() && *path != skill.entry;
        let ours = manifest::is_manifest(path) || path.as_str() == "skillpack.lock" || path.file_name() == RECEIPT_FILE;
        !elsewhere && !ours && !self.is_installed(path)
    }

    pub fn is_installed(&self, path: &PackPath) -> bool {
        !self.installed.is_empty()
            && path.ancestors().chain([path.as_str()]).any(|folder| self.installed.contains(folder))
    }

    /// The faults that touch these skills: in one, in a shared folder, or where a skill's own folder would be.
    pub fn faults_among<'a>(&self, skills: impl Iterator<Item = &'a Skill>) -> Vec<&tree::Fault> {
        let folders: HashSet<_> = skills.map(|skill| &skill.folder).collect();
        let parents: HashSet<_> =
            folders.iter().filter(|folder| !folder.is_root()).map(|folder| folder.parent()).collect();
        let touches = |path: &PackPath| match self.skill_containing(path) {
            Some((index, _)) => folders.contains(&self.skills[index].folder),
            None => {
                folders.is_empty()
                    || folders.contains(&PackPath::root())
                    || parents.contains(&path.parent())
                    || path.file_name().eq_ignore_ascii_case(SKILL_FILE)
                    || self.manifest.shared.iter().any(|shared| path.is_within(shared))
            }
        };
        self.tree.faults.iter().filter(|fault| !self.is_installed(&fault.path) && touches(&fault.path)).collect()
    }

    /// Whether `folder` is the root, or has a skill somewhere below it.
    pub fn holds_skills(&self, folder: &PackPath) -> bool {
        folder.is_root() || self.above_skills.contains(folder) || self.skill_containing(folder).is_some()
    }
}
