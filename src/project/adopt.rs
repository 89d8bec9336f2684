//! Taking over the skills that `skills` or `gh skill` installed, at the versions that they have and with their edits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::ancestry::{Lineage, Version};
use super::deploy::Deployment;
use super::destination::{self, Destination};
use super::foreign::{Foreign, Installer, SkillsLock};
use super::listing;
use super::lock::Lock;
use super::merge::{three_way, with_lf};
use super::patches::Patches;
use super::resolve::{Chooser, Resolved, Rules};
use super::summary::some_of;
use super::transaction::Reach;
use super::{Env, Options, Scope, Summary, Transaction};
use crate::install::plan::Action;
use crate::install::receipt::Request;
use crate::install::{Owner, PackId, Planned};
use crate::pack::{File, Pack, PackPath, walk};
use crate::render::{Selection, Target, Targets};
use crate::source::{Access, Source};

pub struct Adopted {
    pub summary: Summary,
    /// The names of each pack's adopted skills.
    pub packs: BTreeMap<PackId, BTreeSet<String>>,
}

/// One copy of a skill that another installer put in a folder.
struct Copy {
    destination: usize,
    /// The name of its folder.
    top: String,
    name: String,
    foreign: Foreign,
}

/// A copy, and the version that it was made from.
struct Traced {
    copy: Copy,
    /// Its folder in the pack.
    from: PackPath,
    installed: Version,
    base: Version,
    /// The commit of `base`, unless that is the newest version.
    commit: Option<String>,
}

pub fn adopt(env: &Env, all: &Targets, scope: &Scope, options: &Options) -> Result<Adopted> {
    let theirs = SkillsLock::load(scope, env)?;
    let targets = targets_with_foreign_skills(env, all, scope, &theirs)?;
    let mut transaction = Transaction::open(env, all, scope, Reach::Chosen(&targets), options)?;
    let (mut packs, mut adopted) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
    for copies in transaction.copies_by_source(&theirs) {
        let (source, names) = (copies[0].foreign.source.clone(), names_of(copies.iter()));
        let desired = transaction.desired.clone();
        match transaction.adopt_source(copies) {
            Ok((id, traced)) => {
                packs.entry(id).or_default().extend(traced.iter().map(|one| one.copy.top.clone()));
                adopted.extend(traced);
            }
            Err(error) => {
                transaction.desired = desired;
                let error = error.context(format!("cannot adopt {names} from {source}, so nothing there is changed"));
                transaction.summary.failures.push((PackId::nearest(&source), error));
            }
        }
    }
    if adopted.iter().any(|one| one.copy.foreign.installer == Installer::Skills) {
        transaction.summary.messages.note(format!(
            "{} still names these skills; remove them from it, or `skills update` will overwrite them",
            theirs.path.display()
        ));
    }
    let planned = transaction.plan()?;
    for (folder, at) in transaction.summary.folders.iter_mut().zip(&planned) {
        for traced in adopted.iter().filter(|traced| traced.copy.destination == *at) {
            for path in carry_over(traced, &mut folder.planned)? {
                let shown = path.on_disk(&folder.planned.folder.shown);
                let warning =
                    format!("{} is kept as it is: your edit and the pinned version disagree", shown.display());
                transaction.summary.messages.warn(warning);
            }
        }
    }
    Ok(Adopted { summary: transaction.finish(planned)?, packs })
}

/// One target for each folder that holds another installer's skills: one in use here, if there is one.
fn targets_with_foreign_skills<'a>(
    env: &Env,
    all: &'a Targets,
    scope: &Scope,
    theirs: &SkillsLock,
) -> Result<Vec<&'a Target>> {
    let mut folders: BTreeMap<PathBuf, Vec<_>> = BTreeMap::new();
    for target in all.all().filter(|target| scope.has(target)) {
        // A folder such as `skills` is more often a pack's source than an agent's folder.
        let is_hidden = scope.is_global() || target.project.as_ref().is_some_and(|path| path.starts_with('.'));
        let real = scope.shown_folder(target, env).ok().and_then(|shown| shown.canonicalize().ok());
        if let Some(real) = real.filter(|_| is_hidden || scope.shows(target, env)) {
            folders.entry(real).or_default().push(target);
        }
    }
    folders.retain(|real, _| listing::list(real).iter().any(|skill| theirs.provenance(skill).is_some()));
    let lock = destination::locked_targets(scope)?;
    let choose = |rows: &Vec<&'a Target>| {
        rows.iter().copied().find(|row| lock.contains(&row.name)).or_else(|| listing::representative(rows))
    };
    Ok(folders.values().filter_map(choose).collect())
}

fn names_of<'a>(copies: impl Iterator<Item = &'a Copy>) -> String {
    some_of(copies.map(|copy| &copy.top).collect::<BTreeSet<_>>(), 5)
}

impl Transaction<'_> {
    /// A source that cannot be located is a group of its own, and fails when it is adopted.
    fn copies_by_source(&self, theirs: &SkillsLock) -> Vec<Vec<Copy>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, destination) in self.destinations.iter().enumerate().filter(|(_, one)| !one.named.is_empty()) {
            for skill in listing::list(&destination.job.folder.real) {
                let is_new = !skill.folder.contains('/') && !is_ours(destination, &skill.folder, &self.desired.lock);
                let Some(foreign) = theirs.provenance(&skill).filter(|_| is_new) else { continue };
                let origin =
                    foreign.locate(&self.scope.root, self.env).and_then(|source| source.origin(&self.scope.root));
                let identity = origin.ok().and_then(|origin| origin.identity(&self.scope.root));
                let key = identity.unwrap_or_else(|| foreign.source.clone());
                groups.entry(key).or_default().push(Copy {
                    destination: at,
                    top: skill.folder,
                    name: skill.name,
                    foreign,
                });
            }
        }
        groups.into_values().collect()
    }

    fn adopt_source(&mut self, copies: Vec<Copy>) -> Result<(PackId, Vec<Traced>)> {
        let source = copies[0].foreign.locate(&self.scope.root, self.env)?;
        let origin = source.origin(&self.scope.root)?;
        let newest = Resolved::new(source.clone(), origin.clone(), self.env.open(&source, None)?)?;
        let traced: Vec<_> =
            copies.into_iter().map(|copy| self.trace(copy, &source, &newest.opened.pack)).collect::<Result<_>>()?;
        let id = self.id_of(&origin).unwrap_or_else(|| self.new_id(&newest.opened.pack, &origin));
        let entry = self.locked(&id).cloned();
        let resolved = match (&entry, self.commit_for(&source, &traced)?) {
            (Some(entry), _) => self.open_pinned(entry)?,
            (None, Some(commit)) => Resolved::new(source.clone(), origin, self.env.open(&source, Some(&commit))?)?,
            (None, None) => newest,
        };

        let pack = &resolved.opened.pack;
        let mut kept: BTreeSet<_> = entry.into_iter().flat_map(|entry| entry.skills.into_keys()).collect();
        kept.extend(traced.iter().map(|one| one.copy.top.clone()));
        let chooser = Chooser::new(pack, Rules::Current, kept);
        let destinations: BTreeSet<_> = traced.iter().map(|one| one.copy.destination).collect();
        for &at in &destinations {
            let here = traced.iter().filter(|one| one.copy.destination == at);
            let words: Vec<_> = here.map(|one| format!("./{}={}", one.from, one.copy.top)).collect();
            let mut selection = Selection::typed(pack, &words)?;
            if chooser.choose(&selection)?.chosen.iter().any(|one| one.brought_by.is_some()) {
                selection.no_deps = selection.only.clone();
            }
            let (asked, destination) = (Request { selection, ..Request::default() }, &self.destinations[at]);
            let (readers, request) = match destination.request(&id, &self.desired) {
                Some((readers, earlier)) => (readers, earlier.union(&asked)),
                None => (destination.named.clone(), asked),
            };
            readers.iter().for_each(|row| self.desired.add_locked(&id, &row.name, request.clone(), &resolved.pin));
        }
        if let Some(entry) = self.desired.lock.packs.get_mut(&id) {
            entry.skills = chooser.digests_for(entry)?;
        }
        let patches = Patches::load(&self.scope, &id)?;
        let deployment =
            Deployment { id: &id, resolved: &resolved, chooser: &chooser, patches: &patches, held: &BTreeSet::new() };
        self.deploy(&deployment, &Vec::from_iter(destinations))?;

        let moved = traced.iter().filter(|one| Version::of(&pack.tree, &one.from).is_ok_and(|now| now != one.base));
        let moved = names_of(moved.map(|one| &one.copy));
        if !moved.is_empty() {
            let note = format!("a pack has one pin, so {moved} moved to the version of the other skills of `{id}`");
            self.summary.messages.note(note);
        }
        drop(chooser);
        self.summary.sources.push(resolved.opened);
        Ok((id, traced))
    }

    fn trace(&self, copy: Copy, source: &Source, pack: &Pack) -> Result<Traced> {
        let is_at = |folder: &PackPath| Some(folder) == copy.foreign.folder.as_ref();
        let by_folder = pack.skills.iter().find(|skill| is_at(&skill.folder) || skill.copies.iter().any(is_at));
        let by_name = || pack.skills.iter().find(|skill| skill.name == copy.name || skill.name == copy.top);
        let skill =
            by_folder.or_else(by_name).with_context(|| format!("it no longer has the skill `{}`", copy.name))?;
        let folder = self.destinations[copy.destination].job.folder.real.join(&copy.top);
        if pack.tree.root.as_ref().is_some_and(|root| folder.canonicalize().ok() == Some(skill.folder.on_disk(root))) {
            bail!("{} is the source itself; `skillpack install --link` manages links to a source", folder.display());
        }
        let (installed, newest) = (Version::on_disk(&folder)?, Version::of(&pack.tree, &skill.folder)?);
        let earlier =
            Lineage { env: self.env, source, folder: &skill.folder }.find(&installed, &newest, &copy.foreign)?;
        let (commit, base) = earlier.map_or((None, newest), |(commit, version)| (Some(commit), version));
        Ok(Traced { copy, from: skill.folder.clone(), installed, base, commit })
    }

    /// The oldest commit at which no skill is older than its copy. `None` means the source's newest state.
    fn commit_for(&self, source: &Source, traced: &[Traced]) -> Result<Option<String>> {
        if traced.iter().all(|one| one.commit.is_none()) {
            return Ok(None);
        }
        let mut commits = BTreeSet::new();
        for one in traced {
            let last = || Lineage { env: self.env, source, folder: &one.from }.last_commit();
            commits.extend(one.commit.clone().map_or_else(last, |commit| Ok(Some(commit)))?);
        }
        let cache = self.env.cache();
        source.newest_of(Access { cache: cache.as_deref(), commit: None, offline: true }, &commits)
    }
}

/// A skill whose adoption was cut short is not ours yet.
fn is_ours(destination: &Destination, top: &str, lock: &Lock) -> bool {
    destination.job.before.packs().any(|(id, record)| {
        let is_finished = record.journal.is_none() && (lock.packs.contains_key(id) || !record.provenance.locked);
        is_finished && record.inventory.skills.contains_key(top)
    })
}

/// Plans the copy's files as the pinned ones with the user's edits in them. Returns those that could not be merged.
fn carry_over(Traced { copy, installed, base, .. }: &Traced, planned: &mut Planned) -> Result<Vec<PackPath>> {
    let (top, mut unmerged) = (PackPath::root().child(&copy.top), Vec::new());
    // `skills` keeps one copy and links each agent's folder to it. Each folder gets a copy of its own.
    let is_link = top.on_disk(&planned.folder.real).is_symlink();
    if is_link {
        planned.plan.insert(top.clone(), Action::Remove { back_up: true });
    }
    for (inside, on_disk) in &installed.0 {
        let path = top.child(inside);
        let item = planned.items.get(&path).and_then(|item| item.file());
        let pinned = item.map(|file| file.read().map(|bytes| bytes.into_owned())).transpose()?;
        let edited = installed.as_edited(inside, base, copy.foreign.installer).unwrap_or_default();
        let wanted = match (base.0.get(inside), &pinned) {
            (Some(base), Some(pinned)) if with_lf(base) == with_lf(&edited) => pinned.clone(),
            (Some(base), Some(pinned)) if base != pinned => three_way(base, &edited, pinned).unwrap_or_else(|_| {
                unmerged.push(path.clone());
                edited
            }),
            _ => edited,
        };
        let is_pinned = pinned.is_some_and(|pinned| with_lf(&pinned) == with_lf(&wanted));
        match with_lf(&wanted) == with_lf(on_disk) && !is_link {
            true if is_pinned || item.is_none() => {}
            true => _ = planned.plan.insert(path, Action::Keep),
            false if is_pinned && is_link => {}
            false if is_pinned => _ = planned.plan.insert(path, Action::Replace { back_up: true }),
            false => {
                let was_executable = walk::is_executable(&fs_err::metadata(path.on_disk(&planned.folder.real))?);
                let file = File::in_memory(wanted, was_executable || item.is_some_and(|file| file.executable));
                planned.merge(&path, file);
            }
        }
    }
    // The source accounts for these files, so none is the user's only copy.
    for (_, record) in planned.after.records.iter_mut().filter(|(owner, _)| matches!(owner, Owner::Pack(_))) {
        record.inventory.preexisting.retain(|path| path.top() != copy.top);
    }
    Ok(unmerged)
}
