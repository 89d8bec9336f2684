//! Adding a pack, or more of one, to the desired state.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::deploy::Deployment;
use super::lock::{Digests, Pin};
use super::patches::Patches;
use super::resolve::{Chooser, Resolved, Rules, digests_of};
use super::scope::Kind;
use super::summary::some_of;
use super::transaction::Reach;
use super::{Env, Options, Scope, Status, Summary, Transaction, advice, parts};
use crate::install::PackId;
use crate::install::receipt::Request;
use crate::render::parts::PartSelection;
use crate::render::{Layout, Selection, Target, Targets};
use crate::source::{Opened, Origin, Source};

#[derive(Clone)]
pub struct Install<'a> {
    /// Empty means the lock's targets, or else the agents that are found in the scope.
    pub targets: Vec<&'a Target>,
    /// The names of the targets that get links, or `None` for all of them.
    pub linked: Option<BTreeSet<String>>,
    pub source: Source,
    /// What followed `--skill`.
    pub skills: Vec<String>,
    pub layout: Option<Layout>,
    pub no_deps: bool,
    /// What followed `--with` and `--without`.
    pub parts: PartSelection,
}

pub struct Installed {
    pub summary: Summary,
    pub id: PackId,
    /// Something to ask the agent first.
    pub prompt: String,
}

pub fn install(env: &Env, all: &Targets, scope: &Scope, install: &Install, options: &Options) -> Result<Installed> {
    let dir = &scope.shown;
    if !scope.is_global() && dir.parent().is_some_and(|parent| !parent.as_os_str().is_empty() && !parent.exists()) {
        bail!("neither {} nor its parent exists; check the path, or create the parent first", dir.display());
    }
    let is_new_folder = !dir.exists();
    let chosen = install.targets.is_empty().then(|| usual_targets(env, all, scope)).transpose()?;
    let reach = chosen.as_deref().map_or(Reach::Named(&install.targets), Reach::Chosen);
    let origin = install.source.origin(&scope.root)?;
    // A source with no commit to choose can be read while the receipts are.
    let (transaction, opened) = rayon::join(
        || Transaction::open(env, all, scope, reach, options),
        || (!origin.is_remote()).then(|| env.open(&install.source, None)).transpose(),
    );
    let (opened, mut transaction) = (opened?, transaction?);

    let (id, resolved, asked) = transaction.resolve_install(install, origin, opened)?;
    advice::on_folder_name(&mut transaction, &resolved.opened.pack, &install.skills, is_new_folder);
    transaction.add(&id, &resolved, &asked, install)?;
    advice::on_first_lock(&mut transaction);
    advice::on_shared_folders(&mut transaction, &id);
    let agent_notes: Vec<_> = transaction.named_targets().filter_map(|target| target.note.clone()).collect();
    let pack_prompt = resolved.opened.pack.manifest.prompt.clone();
    transaction.summary.sources.push(resolved.opened);

    let mut summary = transaction.commit()?;
    if summary.status == Status::Applied && summary.folders.iter().any(|folder| folder.planned.writes_files()) {
        summary.messages.add(Vec::new(), agent_notes);
    }
    let mut of_skills = summary.folders.iter().filter(|folder| folder.slot.is_none());
    let record = of_skills.find_map(|folder| folder.planned.after.pack(&id)).context("no folder got the pack")?;
    let skills = || record.inventory.skills.keys();
    let first = skills().find(|name| asked.only.contains(*name)).or(skills().next()).cloned().unwrap_or_default();
    let prompt = pack_prompt.filter(|_| record.provenance.request.selection.is_everything());
    Ok(Installed { prompt: prompt.unwrap_or_else(|| format!("What can you do with the {first} skill?")), summary, id })
}

/// The lock's targets, or else one for each skills folder whose agent shows in the scope.
fn usual_targets<'a>(env: &'a Env, all: &'a Targets, scope: &Scope) -> Result<Vec<&'a Target>> {
    let locked = super::destination::locked_targets(scope)?;
    let mut found: Vec<_> = all.all().filter(|target| locked.contains(&target.name)).collect();
    if found.is_empty() {
        let mut folders = BTreeSet::new();
        let present = all.all().filter(|target| scope.has(target) && scope.shows(target, env));
        found.extend(
            present.filter(|target| scope.skills_folder(target, env).is_ok_and(|folder| folders.insert(folder.real))),
        );
    }
    if found.is_empty() {
        bail!(
            "no agent is in use in {} yet, so name one: skillpack add claude --from SOURCE\n`skillpack targets` lists the agents",
            scope.describe()
        );
    }
    Ok(found)
}

impl<'a> Transaction<'a> {
    fn named_targets(&self) -> impl Iterator<Item = &'a Target> {
        self.destinations.iter().flat_map(|destination| destination.named.iter().copied())
    }

    /// Opens the source, at the commit that is already installed unless the user asked for another.
    fn resolve_install(
        &mut self,
        install: &Install,
        origin: Origin,
        opened: Option<Opened>,
    ) -> Result<(PackId, Resolved, Selection)> {
        let known = self.id_of(&origin);
        let pin = known.as_ref().and_then(|id| self.pin_to_keep(id, &origin, install));
        let stays =
            pin.as_ref().and_then(Pin::short).map(|commit| format!("the pack stays at {commit}, where it is pinned"));
        let way_on = match self.scope.kind {
            Kind::Project => "`skillpack update` moves the pin",
            Kind::Global { .. } => "`skillpack update --global` moves the pin",
            Kind::Folder => "installing it again as it is moves the pin",
        };
        let with_pin = |error: anyhow::Error| match &stays {
            Some(stays) => anyhow::anyhow!("{error:#}\nNote that {stays}; {way_on}."),
            None => error,
        };
        let commit = pin.as_ref().and_then(|pin| pin.commit.as_deref());
        let opened = opened.map_or_else(|| self.env.open(&install.source, commit), Ok).map_err(with_pin)?;
        let mut asked = Selection::typed(&opened.pack, &install.skills).map_err(with_pin)?;
        if install.no_deps {
            asked.no_deps = asked.only.clone();
        }
        self.summary.messages.add(Vec::new(), stays.iter().map(|stays| format!("{stays}; {way_on}")).collect());
        if install.source.has_login() && self.scope.lock_path().is_some() {
            self.summary.messages.note(
                "the login in the address is left out of skillpack.lock; `sync` will use git's credential helper",
            );
        }
        let id = known.unwrap_or_else(|| self.new_id(&opened.pack, &origin));
        let origin = pin.map_or(Ok(origin.clone()), |pin| origin.with_reference(pin.origin.reference()))?;
        Ok((id, Resolved::new(install.source.clone(), origin, opened)?, asked))
    }

    /// A project's pin moves by `update`, or when another ref is named. Elsewhere, repeating an install moves it too.
    fn pin_to_keep(&self, id: &PackId, origin: &Origin, install: &Install) -> Option<Pin> {
        let named = || self.destinations.iter().filter(|destination| !destination.named.is_empty());
        let recorded = || {
            let provenance = &named().find_map(|destination| destination.record(id))?.provenance;
            Some(Pin {
                origin: provenance.origin.clone()?,
                commit: provenance.commit.clone(),
                version: None,
                digest: None,
            })
        };
        let pin = self.locked(id).map(|entry| entry.pin.clone()).or_else(recorded)?;
        let is_repeat = named().all(|destination| {
            destination
                .record(id)
                .is_some_and(|record| install.skills.iter().all(|name| record.inventory.skills.contains_key(name)))
        });
        let names_another = origin.reference().is_some_and(|reference| Some(reference) != pin.origin.reference());
        let may_move = names_another || (is_repeat && self.scope.kind != Kind::Project);
        (origin.is_remote() && pin.commit.is_some() && !may_move).then_some(pin)
    }

    /// Adds the selection to each named destination's request, and deploys the pack there.
    fn add(&mut self, id: &PackId, resolved: &Resolved, asked: &Selection, install: &Install) -> Result<()> {
        let named: Vec<_> =
            (0..self.destinations.len()).filter(|&at| !self.destinations[at].named.is_empty()).collect();
        let mut installed = self.locked(id).map(|entry| entry.skills.clone()).unwrap_or_default();
        let mut may_hold = !asked.is_everything() && !resolved.pin.origin.is_remote();
        let mut is_locked = false;
        for &at in &named {
            let request = self.want(at, id, &resolved.pin, asked, install);
            is_locked |= !request.link;
            let record = self.destinations[at].record(id);
            installed.extend(record.iter().flat_map(|record| digests_of(&record.inventory.skills)));
            let is_flat_copy = |request: &Request| request.layout == Layout::Flat && !request.link;
            may_hold &= is_flat_copy(&request) && record.is_some_and(|record| is_flat_copy(&record.provenance.request));
        }

        let pack = &resolved.opened.pack;
        let chooser = Chooser::new(pack, Rules::Current, installed.keys().chain(&asked.only).cloned().collect());
        parts::require_known(pack, &install.parts)?;
        let mut held =
            if may_hold { self.skills_to_hold(id, &chooser, asked, &named, &installed)? } else { BTreeSet::new() };
        let adding = may_hold.then(|| chooser.choose(asked)).transpose()?;
        held.append(&mut self.pin_parts(id, &chooser, &named, adding.as_deref())?);
        let patches = Patches::load(&self.scope, id)?;
        self.deploy(&Deployment { id, resolved, chooser: &chooser, patches: &patches, held: &held }, &named)?;
        self.review(id, &chooser, &installed)?;
        if is_locked {
            self.pin_skills(id, &chooser, &held)?;
        }
        Ok(())
    }

    /// Records one request for the targets named for this folder, and those that already have the pack in it.
    fn want(&mut self, at: usize, id: &PackId, pin: &Pin, asked: &Selection, install: &Install) -> Request {
        let destination = &self.destinations[at];
        let earlier = destination.request(id, &self.desired).map(|(_, request)| request);
        let request = Request {
            layout: install.layout.or(earlier.as_ref().map(|request| request.layout)).unwrap_or_default(),
            parts: earlier.as_ref().map(|request| request.parts.clone()).unwrap_or_default().then(&install.parts),
            selection: earlier.map_or_else(|| asked.clone(), |request| request.selection.union(asked)),
            link: install
                .linked
                .as_ref()
                .is_none_or(|linked| destination.named.iter().any(|row| linked.contains(&row.name))),
        };
        let had_it: Vec<_> =
            destination.rows.iter().filter(|row| self.desired.request(id, &row.name).is_some()).collect();
        for target in had_it.into_iter().chain(&destination.named) {
            if !request.link && self.scope.lock_path().is_some() {
                self.desired.add_locked(id, &target.name, request.clone(), pin);
                continue;
            }
            if self.desired.locked(id, &target.name).is_some() {
                let note = format!(
                    "a link install has no lock entry, so skillpack.lock no longer has {id} for {}",
                    target.title
                );
                self.summary.messages.note(note);
            }
            self.desired.remove(id, &target.name);
            self.desired.add_unlocked(id, &target.name, request.clone());
        }
        request
    }

    /// A folder cannot be read as it was. Adding one skill from it leaves the others as they are installed.
    fn skills_to_hold(
        &mut self,
        id: &PackId,
        chooser: &Chooser,
        asked: &Selection,
        named: &[usize],
        installed: &Digests,
    ) -> Result<BTreeSet<String>> {
        let mut now = Digests::new();
        for (_, request) in named.iter().filter_map(|&at| self.destinations[at].request(id, &self.desired)) {
            now.append(&mut digests_of(&chooser.choose(&request.selection)?.skills));
        }
        let added = chooser.choose(asked)?;
        let is_here = |name: &String| {
            named.iter().all(|&at| {
                self.destinations[at].record(id).is_some_and(|record| record.inventory.skills.contains_key(name))
            })
        };
        let is_added = |name: &String| {
            added.chosen.iter().any(|one| one.name == *name && (one.brought_by.is_none() || !is_here(name)))
        };
        let differs =
            |name: &&String| now.get(*name) != installed.get(*name) && (now.contains_key(*name) || is_here(name));
        let held: BTreeSet<_> =
            now.keys().chain(installed.keys()).filter(differs).filter(|name| !is_added(name)).cloned().collect();
        if !held.is_empty() {
            let names = some_of(&held, 5);
            self.summary.messages.note(format!(
                "the source has also changed {names}, which you did not ask for; `skillpack update` takes that"
            ));
        }
        Ok(held)
    }

    /// Brings the lock's digests into line with its targets, and points out the targets that are now behind.
    fn pin_skills(&mut self, id: &PackId, chooser: &Chooser, held: &BTreeSet<String>) -> Result<()> {
        let earlier = self.locked(id).cloned();
        let Some(entry) = self.desired.lock.packs.get(id) else { return Ok(()) };
        let mut skills = chooser.digests_for(entry)?;
        // What is really deployed decides, since a held skill that holds the pack's shared files cannot stay.
        let deployed = self
            .destinations
            .iter()
            .filter(|one| one.slot.is_none())
            .find_map(|one| one.job.change(&crate::install::Owner::Pack(id.clone()))?.record.as_ref());
        skills.retain(|name, _| !held.contains(name));
        skills.extend(deployed.iter().flat_map(|record| digests_of(&record.inventory.skills)));
        for other in self.destinations.iter().filter(|destination| destination.named.is_empty()) {
            let is_behind = |record: &&crate::install::Record| {
                record.provenance.locked
                    && record.inventory.skills.iter().any(|(name, skill)| skills.get(name) != Some(&skill.digest))
            };
            for target in other.record(id).filter(is_behind).into_iter().flat_map(|record| &record.provenance.targets) {
                self.summary
                    .messages
                    .note(format!("`{target}` still has the pack as it was; `skillpack sync` brings it up to date"));
            }
        }
        if let Some(entry) = self.desired.lock.packs.get_mut(id) {
            entry.skills = skills;
            entry.pin = earlier
                .filter(|_| !held.is_empty())
                .map_or(entry.pin.clone(), |earlier| Pin { origin: entry.pin.origin.clone(), ..earlier.pin });
        }
        Ok(())
    }
}
