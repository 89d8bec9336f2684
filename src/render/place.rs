//! Where each source path is installed. A layout is this map and nothing more.

use std::collections::{HashMap, HashSet};

use super::{Chosen, Layout, Options, home};
use crate::pack::{Pack, PackPath, SKILL_FILE, Skill, name};

/// What a nested `SKILL.md` is called, so that no client lists it. The second is for when the first is taken.
const HIDDEN_NAMES: [&str; 2] = ["GUIDE.md", "SKILL.guide.md"];

/// Where a skill's shared files go when one of them would take the path of the skill's own file.
const DISPLACED_FOLDER: &str = "_shared";

pub struct PathMap<'a> {
    pub pack: &'a Pack,
    pub bundle: Option<Bundle<'a>>,
    /// The skill that holds the shared files of all the others.
    pub home: Option<&'a Skill>,
    /// The installed names of the skills that have an alias, by their folders in the pack.
    aliases: HashMap<&'a PackPath, String>,
    /// The folders in the pack of the skills whose shared files go in `DISPLACED_FOLDER`.
    displaced: HashSet<&'a PackPath>,
    hide_payload_skills: bool,
}

pub struct Bundle<'a> {
    pub folder: PackPath,
    /// The skill whose `SKILL.md` is the bundle's. Without one, an index is generated.
    pub router: Option<&'a Skill>,
}

impl<'a> PathMap<'a> {
    pub fn new(pack: &'a Pack, chosen: &[Chosen<'a>], options: &Options) -> Self {
        let bundle = (options.layout == Layout::Bundle).then(|| {
            let named = pack.manifest.router.clone().unwrap_or_else(|| name::slug(pack.name()));
            let implied = || chosen.iter().find(|one| one.skill.folder.is_root() || pack.skills.len() == 1);
            let router = chosen.iter().find(|one| one.skill.name == named).or_else(implied);
            Bundle {
                folder: PackPath::root().child(&router.map_or_else(|| name::slug(&named), |one| one.name.clone())),
                router: router.map(|one| one.skill),
            }
        });
        let home = home::choose(pack, chosen).filter(|_| options.use_home && bundle.is_none()).map(|one| one.skill);
        let aliased = chosen.iter().filter(|one| one.name != one.skill.name);
        let aliases = aliased.map(|one| (&one.skill.folder, one.name.clone())).collect();
        let collides = |owner: &Skill, one: &Chosen| !pack.collisions(owner, &one.reach).is_empty();
        let router = bundle.as_ref().and_then(|bundle| bundle.router);
        let in_bundle = router.is_some_and(|router| chosen.iter().any(|one| collides(router, one)));
        let is_displaced =
            |one: &&Chosen| in_bundle || (bundle.is_none() && home.is_none() && collides(one.skill, one));
        let displaced = chosen.iter().filter(is_displaced).map(|one| &one.skill.folder).collect();
        let hide_payload_skills = options.hide_payload_skills || bundle.is_some();
        Self { pack, bundle, home, aliases, displaced, hide_payload_skills }
    }

    /// Whether each shared file is installed once, and not once for each skill that reaches it.
    pub fn shares_files(&self) -> bool {
        self.bundle.is_some() || self.home.is_some()
    }

    pub fn is_home(&self, skill: &Skill) -> bool {
        self.home.is_some_and(|home| std::ptr::eq(home, skill))
    }

    /// Whether an agent will list this skill.
    pub fn is_top(&self, skill: &Skill) -> bool {
        self.bundle.as_ref().is_none_or(|bundle| bundle.router.is_some_and(|router| std::ptr::eq(router, skill)))
    }

    /// The folder that the skill's own files go in.
    pub fn folder(&self, skill: &Skill) -> PackPath {
        match &self.bundle {
            Some(bundle) if !self.is_top(skill) => bundle.folder.child("skills").child(self.name(skill)),
            _ => self.base(skill),
        }
    }

    /// The folder that an agent is told about while it follows this skill.
    pub fn base(&self, skill: &Skill) -> PackPath {
        self.bundle.as_ref().map_or_else(|| PackPath::root().child(self.name(skill)), |bundle| bundle.folder.clone())
    }

    /// Where `source`, a file or folder that `skill` ships or names, is installed.
    pub fn of(&self, skill: &Skill, source: &PackPath) -> PackPath {
        let Some((index, inside)) = self.pack.skill_containing(source) else {
            let base = self.base(self.home.unwrap_or(skill));
            let base = if self.displaced.contains(&skill.folder) { base.child(DISPLACED_FOLDER) } else { base };
            return self.renamed(base.child(source), source);
        };
        let holder = &self.pack.skills[index];
        if self.bundle.is_none() && !self.hide_payload_skills && inside != holder.entry.file_name() {
            return PackPath::root().child(&[self.name(holder), inside].join("/"));
        }
        match inside == holder.entry.file_name() {
            true if self.is_top(holder) => self.folder(holder).child(SKILL_FILE),
            true => self.folder(holder).child(self.hidden_name(source)),
            false => self.renamed(self.folder(holder).child(inside), source),
        }
    }

    fn name<'s>(&'s self, skill: &'s Skill) -> &'s str {
        self.aliases.get(&skill.folder).unwrap_or(&skill.name)
    }

    fn renamed(&self, installed: PackPath, source: &PackPath) -> PackPath {
        let is_hidden = self.hide_payload_skills && source.file_name() == SKILL_FILE;
        if is_hidden { installed.parent().child(self.hidden_name(source)) } else { installed }
    }

    fn hidden_name(&self, source: &PackPath) -> &'static str {
        HIDDEN_NAMES[usize::from(self.pack.tree.find_folded(&source.parent().child(HIDDEN_NAMES[0])).is_some())]
    }
}
