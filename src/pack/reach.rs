//! Everything outside a skill's folder that the skill needs.

use std::collections::BTreeSet;

use super::{Pack, PackPath, Result, Skill};

#[derive(Default)]
pub struct Reach {
    /// Files that belong to no skill.
    pub shared: BTreeSet<PackPath>,
    /// Other skills that it names, by index.
    pub skills: BTreeSet<usize>,
    /// Whether any mention resolves outside its own folder.
    pub looks_outside: bool,
}

impl Pack {
    /// Follows mentions from the skill's own Markdown through every shared page that they lead to.
    pub fn reach(&self, skill: &Skill) -> Result<Reach> {
        let pages = self.own_files(skill).map(|(path, _)| path).filter(|path| path.is_markdown()).collect();
        let mut walk = Walk { pack: self, skill, reach: Reach::default(), pages, seen: BTreeSet::new() };
        for extra in self.manifest.extra.get(&skill.name).into_iter().flatten() {
            walk.add(PackPath::root().child(extra));
        }
        while let Some(page) = walk.pages.pop() {
            for mention in &self.tree.files[page].page()?.mentions {
                if let Some(target) = self.resolve(skill, page, mention).path() {
                    walk.add(target);
                }
            }
        }
        Ok(walk.reach)
    }
}

struct Walk<'a> {
    pack: &'a Pack,
    skill: &'a Skill,
    reach: Reach,
    pages: Vec<&'a PackPath>,
    seen: BTreeSet<PackPath>,
}

impl Walk<'_> {
    fn add(&mut self, target: PackPath) {
        let pack = self.pack;
        if pack.is_own(self.skill, &target) || pack.is_installed(&target) || !self.seen.insert(target.clone()) {
            return;
        }
        self.reach.looks_outside = true;
        if let Some((index, _)) = pack.skill_containing(&target) {
            if !std::ptr::eq(&pack.skills[index], self.skill) {
                self.reach.skills.insert(index);
            }
        } else if let Some((path, _)) = pack.tree.files.get_key_value(&target) {
            self.reach.shared.insert(target);
            if path.is_markdown() {
                self.pages.push(path);
            }
            // Imports and data files cannot be traced, so one script brings its whole folder.
            if let Some(scripts) = path.ancestors().find(|folder| folder.rsplit('/').next() == Some("scripts")) {
                self.add(PackPath::root().child(scripts));
            }
        } else if !pack.holds_skills(&target) {
            for (path, _) in pack.tree.under(&target) {
                self.add(path.clone());
            }
        }
    }
}
