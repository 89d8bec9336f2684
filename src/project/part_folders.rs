//! Where a scope's subagents, commands, rules and plugin files go. Each such folder is a destination of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::destination::{Destination, Located, has_receipt, refuse_repository};
use super::{Env, Scope, Transaction};
use crate::install::{Folder, PackId};
use crate::pack::{PackPath, RECEIPT_FILE};
use crate::render::parts::{FILES_FOLDER, Site, Slot};
use crate::render::{Target, Targets};

impl Scope {
    /// From the project's root, or in full for `--global`. `None` if the agent has no such folder in this scope.
    fn part_path(&self, target: &Target, slot: Slot, env: &Env) -> Option<PathBuf> {
        let (forms, target) = (&target.parts, self.has(target).then_some(target)?);
        let Slot::Parts(kind) = slot else { return Some(self.skills_path(target, env)?.with_file_name(FILES_FOLDER)) };
        let own = match self.is_global() {
            true => env.moved_folder(forms.global.as_ref()?, &forms.env).ok()?,
            false => forms.project.as_ref().filter(|_| target.project.is_some())?.as_str().into(),
        };
        Some(forms.folder(kind, self.is_global())?.on_disk(&own))
    }

    fn skills_path(&self, target: &Target, env: &Env) -> Option<PathBuf> {
        if self.is_global() { env.global_folder(target).ok() } else { Some(target.project.as_deref()?.into()) }
    }

    pub(super) fn has_slot(&self, target: &Target, slot: Slot, env: &Env) -> bool {
        self.part_path(target, slot, env).is_some()
    }

    pub(super) fn part_folder(&self, target: &Target, slot: Slot, env: &Env) -> Result<Option<Folder>> {
        let Some(path) = self.part_path(target, slot, env) else { return Ok(None) };
        let folder = match self.is_global() {
            true => Folder::global(path)?,
            false => Folder::in_project(&self.shown, &self.root, &PackPath::root().child(&with_slashes(&path)))?,
        };
        refuse_repository(&folder)?;
        Ok(Some(Folder { holds_parts: slot != Slot::Files, ..folder }))
    }

    pub(super) fn site(&self, target: &Target, env: &Env) -> Site {
        Site {
            skills: self.skills_path(target, env).as_deref().map(with_slashes),
            files: self.part_path(target, Slot::Files, env).as_deref().map(with_slashes),
        }
    }
}

/// Every folder for parts, less any that a link makes the same as a skills folder or as one for another kind.
pub fn all<'a>(scope: &Scope, env: &Env, targets: &'a Targets) -> Vec<Located<'a>> {
    let skills =
        targets.all().filter(|target| scope.has(target)).filter_map(|target| scope.skills_folder(target, env).ok());
    let taken: BTreeSet<_> = skills.map(|folder| folder.real).collect();
    let mut found: Vec<Located> = Vec::new();
    for (target, slot) in slots(targets) {
        let Ok(Some(folder)) = scope.part_folder(target, slot, env) else { continue };
        match found.iter_mut().find(|known| known.folder.real == folder.real) {
            Some(known) => known.rows.extend((known.slot == Some(slot)).then_some(target)),
            None if taken.contains(&folder.real) => {}
            None => found.push(Located {
                folder,
                slot: Some(slot),
                rows: vec![target],
                named: Vec::new(),
                is_needed: false,
            }),
        }
    }
    found
}

/// Those that skillpack has installed into.
pub fn in_use<'a>(scope: &Scope, env: &Env, targets: &'a Targets) -> Vec<Located<'a>> {
    let mut paths = slots(targets).filter_map(|(target, slot)| scope.part_path(target, slot, env));
    let base = if scope.is_global() { Path::new("") } else { &scope.root };
    let mut found = match paths.any(|path| base.join(path).join(RECEIPT_FILE).symlink_metadata().is_ok()) {
        true => all(scope, env, targets),
        false => Vec::new(),
    };
    found.retain(|one| has_receipt(&one.folder));
    found
}

impl Transaction<'_> {
    /// The destination for one of a target's folders, which is opened if it has not been used before.
    pub(super) fn part_destination(&mut self, target: &Target, slot: Slot) -> Result<Option<usize>> {
        let is_it =
            |its: Option<Slot>, rows: &[&Target]| its == Some(slot) && rows.iter().any(|row| row.name == target.name);
        if let Some(at) = self.destinations.iter().position(|known| is_it(known.slot, &known.rows)) {
            return Ok(Some(at));
        }
        let Some(folder) = self.scope.part_folder(target, slot, self.env)? else { return Ok(None) };
        let Some(located) = all(&self.scope, self.env, self.targets).into_iter().find(|one| is_it(one.slot, &one.rows))
        else {
            let (shown, real, noun) = (folder.shown.display(), folder.real.display(), slot.noun());
            self.summary.messages.warn(format!(
                "{shown} leads to {real}, which is for something else, so {} gets no {noun}s",
                target.title
            ));
            return Ok(None);
        };
        self.destinations.push(Destination::open(located, &self.scope, self.env, false)?);
        Ok(Some(self.destinations.len() - 1))
    }

    /// The skills folders that the lock wants this pack in, each followed by the folders for its targets' parts.
    pub(super) fn locked_with_parts(&self, id: &PackId) -> impl Iterator<Item = usize> {
        self.locked_destinations(id).into_iter().flat_map(|at| [vec![at], self.part_destinations(at)].concat())
    }

    /// The open destinations for the parts of the targets that read this skills folder.
    pub(super) fn part_destinations(&self, skills: usize) -> Vec<usize> {
        let is_reader = |row: &&Target| self.destinations[skills].rows.iter().any(|reader| reader.name == row.name);
        let is_theirs =
            |&at: &usize| self.destinations[at].slot.is_some() && self.destinations[at].rows.iter().any(is_reader);
        (0..self.destinations.len()).filter(is_theirs).collect()
    }
}

fn slots(targets: &Targets) -> impl Iterator<Item = (&Target, Slot)> {
    targets.all().flat_map(|target| Slot::ALL.map(|slot| (target, slot)))
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
