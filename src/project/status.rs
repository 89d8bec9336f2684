//! Every skill that an agent would load in a scope, whoever installed it. Nothing is written or fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::check::with_own_folder;
use super::destination::Destination;
use super::foreign::SkillsLock;
use super::listing::{self, Listed};
use super::patches::Patches;
use super::transaction::Reach;
use super::{Env, Messages, Options, Scope, Transaction};
use crate::install::drift::{self, Drift};
use crate::install::{PackId, Record};
use crate::pack::text::estimate_tokens;
use crate::render::target::Precedence;
use crate::render::{Target, Targets};

#[derive(Default, Serialize)]
pub struct Overview {
    pub skills: Vec<SkillStatus>,
    pub agents: Vec<AgentStatus>,
    #[serde(skip)]
    pub messages: Messages,
}

#[derive(Default, Serialize)]
pub struct SkillStatus {
    pub name: String,
    pub path: String,
    /// The skills folder that it is in.
    pub folder: String,
    /// Whether that folder is the user's own, and not the project's.
    pub global: bool,
    pub pack: Option<PackId>,
    /// `installed`, `linked`, `patched`, `edited`, `interrupted`, `unmanaged` or `unreadable`.
    pub state: &'static str,
    pub installer: Option<&'static str>,
    pub source: Option<String>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// A commit, a download's digest, or the built-in pack's version.
    pub pin: Option<String>,
    /// The targets that it was installed for.
    pub targets: BTreeSet<String>,
    /// The agents in use that find it.
    pub loaded_by: Vec<String>,
    pub edits: Vec<EditedFile>,
    pub listing_tokens: usize,
    pub body_tokens: usize,
    /// The other copies that one of those agents finds under the same name.
    pub duplicates: Vec<Duplicate>,
    #[serde(skip)]
    is_nested: bool,
}

#[derive(Serialize)]
pub struct EditedFile {
    pub kind: &'static str,
    pub path: String,
}

#[derive(Serialize)]
pub struct Duplicate {
    pub agent: String,
    pub path: String,
    pub effect: Effect,
}

/// What becomes of a skill when an agent finds another of its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    ListedTwice,
    /// The agent uses the other copy.
    Shadowed,
    /// The agent uses this copy.
    Shadows,
    /// The agent uses one of the two, and its row does not say which.
    OneOfTwo,
}

#[derive(Serialize)]
pub struct AgentStatus {
    pub name: String,
    pub title: String,
    pub skills: usize,
    pub listing_tokens: usize,
}

/// A skills folder that exists, and the agents that would read it.
struct Place<'a> {
    owners: Vec<&'a Target>,
    readers: Vec<&'a Target>,
    /// Its rows in the overview.
    skills: std::ops::Range<usize>,
    may_be_source: bool,
}

pub fn status(env: &Env, all: &Targets, scope: &Scope) -> Result<Overview> {
    let mut scopes = with_own_folder(scope)?;
    let asked_for = scopes.len();
    scopes.extend((!scope.is_global()).then(|| Scope::global(env)).transpose()?);
    let (mut overview, mut places, mut in_use) = (Overview::default(), BTreeMap::new(), BTreeSet::new());
    for (number, scope) in scopes.iter().enumerate() {
        let transaction = match Transaction::open(env, all, scope, Reach::All, &Options::read_only()) {
            Err(error) if number >= asked_for => {
                overview.messages.warn(format!("your global skills are left out: {error:#}"));
                continue;
            }
            opened => opened?,
        };
        let base = if scope.is_global() { env.home() } else { Some(scope.root.clone()) };
        let is_detected =
            |target: &&Target| base.iter().any(|base| target.detect.iter().any(|sign| sign.on_disk(base).exists()));
        in_use
            .extend(all.all().filter(|target| !target.any_agent).filter(is_detected).map(|target| target.name.clone()));
        transaction.add_places(&mut places, &mut overview)?;
    }
    in_use.extend(overview.skills.iter().flat_map(|skill| skill.targets.iter().cloned()));
    for place in places.values().filter(|place| !place.skills.is_empty() && !place.may_be_source) {
        if !place.readers.iter().any(|reader| in_use.contains(&reader.name)) {
            in_use.extend(listing::representative(&place.owners).map(|target| target.name.clone()));
        }
    }
    for agent in all.all().filter(|target| in_use.contains(&target.name)) {
        let read = places.values().filter(|place| place.readers.iter().any(|reader| reader.name == agent.name));
        overview.load_for(agent, read.flat_map(|place| place.skills.clone()));
    }
    overview.skills.retain(|skill| !skill.loaded_by.is_empty());
    Ok(overview)
}

impl<'a> Transaction<'a> {
    /// Adds the scope's folders by their physical paths, so that two ways to one folder count once.
    fn add_places(&self, places: &mut BTreeMap<PathBuf, Place<'a>>, overview: &mut Overview) -> Result<()> {
        let (scope, env) = (&self.scope, self.env);
        let theirs = SkillsLock::load(scope, env).unwrap_or_else(|error| {
            overview.messages.warn(format!("{error:#}"));
            SkillsLock::default()
        });
        let rows = || self.targets.all().filter(|target| scope.has(target));
        let own = rows().filter_map(|target| Some((target, scope.shown_folder(target, env).ok()?, true)));
        let others =
            rows().flat_map(|target| scope.also_read(target, env).into_iter().map(move |path| (target, path, false)));
        for (target, shown, is_own) in own.chain(others) {
            let Some(real) = shown.canonicalize().ok().filter(|real| real.is_dir()) else { continue };
            if !places.contains_key(&real) {
                let start = overview.skills.len();
                self.add_skills(&shown, &real, &theirs, overview)?;
                // A folder such as `skills` is more often a pack's source than an agent's folder.
                let may_be_source =
                    !scope.is_global() && target.project.as_ref().is_some_and(|it| !it.starts_with('.'));
                let skills = start..overview.skills.len();
                let place = Place { owners: Vec::new(), readers: Vec::new(), skills, may_be_source };
                places.insert(real.clone(), place);
            }
            if let Some(place) = places.get_mut(&real) {
                place.readers.push(target);
                place.owners.extend(is_own.then_some(target));
            }
        }
        for destination in &self.destinations {
            for difference in self.against_lock(destination)?.into_iter().filter(|one| one.kind != "interrupted") {
                let (detail, flag) = (difference.detail.unwrap_or_default(), scope.flag());
                overview.messages.note(format!("{}: {detail}; run `skillpack sync{flag}`", difference.path));
            }
        }
        Ok(())
    }

    fn add_skills(&self, shown: &Path, real: &Path, theirs: &SkillsLock, overview: &mut Overview) -> Result<()> {
        let destination = self.destinations.iter().find(|one| one.job.folder.real == real);
        let (listed, managed) =
            rayon::join(|| listing::list(real), || destination.map(|one| managed_skills(one, &self.scope)).transpose());
        let mut managed = managed?.unwrap_or_default();
        for skill in listed {
            let path = shown.join(&skill.folder).display().to_string();
            let mut row = match managed.remove(skill.folder.as_str()) {
                Some(managed) => self.describe_managed(managed, shown),
                None => describe_unmanaged(&skill, theirs),
            };
            if let Some(fault) = &skill.fault {
                overview.messages.warn(format!("no agent can load {path}: {fault}"));
                row.state = "unreadable";
            }
            overview.skills.push(SkillStatus {
                folder: shown.display().to_string(),
                global: self.scope.is_global(),
                listing_tokens: estimate_tokens(skill.listing_bytes),
                body_tokens: estimate_tokens(skill.body_bytes),
                is_nested: skill.folder.contains('/'),
                name: skill.name,
                path,
                ..row
            });
        }
        for (top, _) in managed.iter().filter(|(_, one)| one.edits.iter().any(|(_, drift)| *drift != Drift::Added)) {
            let (path, flag) = (shown.join(top), self.scope.flag());
            overview.messages.warn(format!("{} is missing; `skillpack sync{flag}` restores it", path.display()));
        }
        Ok(())
    }

    fn describe_managed(&self, Managed { id, record, edits, is_patched }: Managed, shown: &Path) -> SkillStatus {
        let provenance = &record.provenance;
        let locked = self.locked(id).map(|entry| &entry.pin).filter(|_| !provenance.request.link);
        let origin = locked.map(|pin| &pin.origin).or(provenance.origin.as_ref());
        let state = match () {
            () if record.journal.is_some() => "interrupted",
            () if !edits.is_empty() => "edited",
            () if is_patched => "patched",
            () if provenance.request.link => "linked",
            () => "installed",
        };
        let edited = edits
            .into_iter()
            .map(|(path, drift)| EditedFile { kind: drift.label(), path: path.on_disk(shown).display().to_string() });
        SkillStatus {
            pack: Some(id.clone()),
            state,
            installer: Some("skillpack"),
            source: origin.map(|origin| origin.address()),
            reference: origin.and_then(|origin| origin.reference()).map(str::to_owned),
            pin: provenance.commit.clone().or_else(|| locked?.version.clone()),
            targets: provenance.targets.clone(),
            edits: edited.collect(),
            ..SkillStatus::default()
        }
    }
}

/// What a receipt knows of one top folder.
struct Managed<'a> {
    id: &'a PackId,
    record: &'a Record,
    edits: Vec<(crate::pack::PackPath, Drift)>,
    is_patched: bool,
}

fn managed_skills<'a>(destination: &'a Destination, scope: &Scope) -> Result<BTreeMap<&'a str, Managed<'a>>> {
    let mut tops = BTreeMap::new();
    for (id, record) in destination.job.before.packs() {
        for path in record.paths() {
            tops.entry(path.top()).or_insert_with(|| Managed { id, record, edits: Vec::new(), is_patched: false });
        }
        for (path, drift) in drift::files(&destination.job.folder.real, record)? {
            tops.get_mut(path.top()).into_iter().for_each(|top| top.edits.push((path.clone(), drift)));
        }
        let patches = record.provenance.patches.map(|_| Patches::load(scope, id)).transpose()?.unwrap_or_default();
        for (path, patch) in &patches.0 {
            let text = std::fs::read(path.on_disk(&destination.job.folder.real)).unwrap_or_default();
            tops.get_mut(path.top()).into_iter().for_each(|top| top.is_patched |= patch.shows_in(&text));
        }
    }
    Ok(tops)
}

fn describe_unmanaged(skill: &Listed, theirs: &SkillsLock) -> SkillStatus {
    let foreign = theirs.provenance(skill);
    SkillStatus {
        state: "unmanaged",
        installer: foreign.as_ref().map(|foreign| foreign.installer.name()),
        reference: foreign.as_ref().and_then(|foreign| foreign.reference.clone()),
        source: foreign.map(|foreign| foreign.source),
        ..SkillStatus::default()
    }
}

impl Overview {
    /// Marks the skills that one agent finds among these, and what it does with those that share a name.
    fn load_for(&mut self, agent: &Target, in_its_folders: impl Iterator<Item = usize>) {
        let mut by_name: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for at in in_its_folders.filter(|&at| agent.recursive || !self.skills[at].is_nested) {
            by_name.entry(&self.skills[at].name).or_default().push(at);
        }
        let groups: Vec<_> = by_name.into_values().collect();
        let mut total =
            AgentStatus { name: agent.name.clone(), title: agent.title.clone(), skills: 0, listing_tokens: 0 };
        for group in groups {
            group.iter().for_each(|&at| self.skills[at].loaded_by.push(agent.name.clone()));
            let mut copies: Vec<_> = group.into_iter().filter(|&at| self.skills[at].state != "unreadable").collect();
            if copies.len() > 1 {
                // A link to another of its folders is the same skill, and not a second copy.
                let mut seen = BTreeSet::new();
                copies.retain(|&at| seen.insert(Path::new(&self.skills[at].path).canonicalize().ok()));
            }
            for (number, &at) in copies.iter().enumerate() {
                let mut is_listed = true;
                for (other_number, &other) in copies.iter().enumerate().filter(|(_, other)| **other != at) {
                    let effect = effect(agent, self.skills[at].global, self.skills[other].global);
                    is_listed &= effect != Effect::Shadowed && (effect != Effect::OneOfTwo || number < other_number);
                    let path = self.skills[other].path.clone();
                    self.skills[at].duplicates.push(Duplicate { agent: agent.name.clone(), path, effect });
                }
                total.skills += usize::from(is_listed);
                total.listing_tokens += if is_listed { self.skills[at].listing_tokens } else { 0 };
            }
        }
        self.agents.extend((total.skills > 0).then_some(total));
    }
}

fn effect(agent: &Target, is_global: bool, other_is_global: bool) -> Effect {
    match agent.precedence {
        _ if is_global == other_is_global => Effect::OneOfTwo,
        Precedence::Both => Effect::ListedTwice,
        precedence if is_global == (precedence == Precedence::User) => Effect::Shadows,
        _ => Effect::Shadowed,
    }
}
