//! From a source to a pack at one pin, and from a selection to that pack's skills.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::Env;
use super::lock::{Digests, LockEntry, Pin};
use crate::install::receipt::SkillRecord;
use crate::pack::Pack;
use crate::pack::hash::Hash;
use crate::pack::parts::Parts;
use crate::render::{Chosen, Selection};
use crate::source::{Changed, Opened, Origin, Source};

/// An opened source, and the pin that would open it again.
pub struct Resolved {
    pub source: Source,
    pub opened: Opened,
    pub pin: Pin,
}

/// What a skill brings with it. The rules decide its digest, so a lock is synced by the rules that it was written by.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    Current,
    /// Those of skillpack 0.1.0, by which a skill brought all that any linked page led to.
    Earlier,
}

/// Makes selections from one pack, each only once.
pub struct Chooser<'a> {
    pub pack: &'a Pack,
    rules: Rules,
    /// Skills that stay in although the pack marks them as internal.
    keep: BTreeSet<String>,
    made: RefCell<Vec<(Selection, Rc<Choice<'a>>)>>,
}

pub struct Choice<'a> {
    pub chosen: Vec<Chosen<'a>>,
    pub skills: BTreeMap<String, SkillRecord>,
}

impl Resolved {
    pub fn new(source: Source, origin: Origin, opened: Opened) -> Result<Self> {
        let mut pin = Pin { origin, commit: opened.commit.clone(), version: None, digest: None };
        if pin.origin.is_built_in() {
            pin.version = Some(env!("CARGO_PKG_VERSION").to_owned());
            pin.digest = Some(Hash::of_files(opened.pack.tree.files.iter().map(|(path, file)| (path.as_str(), file)))?);
        }
        Ok(Self { source, opened, pin })
    }

    /// The origin as the receipt of a folder holds it: with no ref, and with a path from that folder's `base`.
    pub fn origin_from(&self, base: &Path, root: &Path) -> Result<Origin> {
        if base == root { self.pin.origin.with_reference(None) } else { self.source.origin(base)?.with_reference(None) }
    }
}

impl<'a> Chooser<'a> {
    pub fn new(pack: &'a Pack, rules: Rules, keep: BTreeSet<String>) -> Self {
        Self { pack, rules, keep, made: RefCell::default() }
    }

    /// By the rules that give these digests, or the current ones if neither does.
    pub fn matching(pack: &'a Pack, selections: &[&Selection], digests: &Digests) -> Result<Self> {
        let with = |rules| Self::new(pack, rules, digests.keys().cloned().collect());
        let current = with(Rules::Current);
        let now = current.digests(selections.iter().copied());
        if now.as_ref().is_ok_and(|now| now == digests) {
            return Ok(current);
        }
        let earlier = with(Rules::Earlier);
        // Removing a target leaves the digests of its skills behind, so the lock can have more than is chosen.
        let fits = |found: &Digests| found.iter().all(|(name, digest)| digests.get(name) == Some(digest));
        match earlier.digests(selections.iter().copied()) {
            Ok(then) if then == *digests || (fits(&then) && !now.as_ref().is_ok_and(fits)) => Ok(earlier),
            _ => now.map(|_| current),
        }
    }

    pub fn for_entry(pack: &'a Pack, entry: &LockEntry) -> Result<Self> {
        Self::matching(
            pack,
            &entry.targets.values().map(|request| &request.selection).collect::<Vec<_>>(),
            &entry.skills,
        )
    }

    pub fn choose(&self, selection: &Selection) -> Result<Rc<Choice<'a>>> {
        if let Some((_, choice)) = self.made.borrow().iter().find(|(known, _)| known == selection) {
            return Ok(Rc::clone(choice));
        }
        let pack = self.pack;
        let chosen = match self.rules {
            // A plugin may have only subagents and commands.
            _ if pack.skills.is_empty() && !Parts::find(pack).items.is_empty() => Vec::new(),
            Rules::Current => selection.choose_keeping(pack, &self.keep)?,
            Rules::Earlier => selection.choose_as_released(pack)?,
        };
        let skills = chosen.par_iter().map(|one| {
            let record =
                SkillRecord { from: one.skill.folder.to_string(), digest: one.digest(pack)?, needs: one.needs.clone() };
            Ok((one.name.clone(), record))
        });
        let choice = Rc::new(Choice { skills: skills.collect::<Result<_>>()?, chosen });
        self.made.borrow_mut().push((selection.clone(), Rc::clone(&choice)));
        Ok(choice)
    }

    /// The digests of every skill that the entry's targets get.
    pub fn digests_for(&self, entry: &LockEntry) -> Result<Digests> {
        let mut all = Digests::new();
        for (target, request) in &entry.targets {
            let context = || format!("cannot choose the skills that are locked for `{target}`");
            all.append(&mut self.digests([&request.selection]).with_context(context)?);
        }
        Ok(all)
    }

    fn digests<'s>(&self, selections: impl IntoIterator<Item = &'s Selection>) -> Result<Digests> {
        let mut all = Digests::new();
        for selection in selections {
            all.append(&mut digests_of(&self.choose(selection)?.skills));
        }
        Ok(all)
    }
}

/// Opens a source at the entry's pin. A server keeps no history, so a changed download serves if the locked skills are the same.
pub fn open_as_locked(env: &Env, source: &Source, entry: &LockEntry) -> Result<Opened> {
    env.open(source, entry.pin.commit.as_deref()).or_else(|error| {
        let Some(Changed { found, .. }) = error.downcast_ref() else { return Err(error) };
        let opened = env.open(source, Some(found))?;
        let is_same = Chooser::for_entry(&opened.pack, entry).and_then(|chooser| {
            Ok(chooser.digests_for(entry)? == entry.skills && super::parts::changed_since(entry, &chooser)?.is_empty())
        });
        if is_same.unwrap_or(false) { Ok(Opened { commit: entry.pin.commit.clone(), ..opened }) } else { Err(error) }
    })
}

pub fn digests_of(skills: &BTreeMap<String, SkillRecord>) -> Digests {
    skills.iter().map(|(name, skill)| (name.clone(), skill.digest)).collect()
}
