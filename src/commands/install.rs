//! `skillpack install`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::deploy::{self, Remarks, Request};
use super::finish::{self, Flags, LockChange};
use super::places::{self, Place, Scope};
use super::{Env, Outcome, owner, watch};
use crate::install::lock::{Locked, Wish};
use crate::install::{Job, Lock, Planned};
use crate::pack::Pack;
use crate::render::{Layout, Selection, Target, Targets};
use crate::report::{count, plan, terminal};
use crate::source::{Opened, Remote, Source};

#[derive(clap::Args)]
pub struct Args {
    /// The agent, or several with commas between; `skillpack targets` lists them. `cursor-link` means `cursor --link`
    #[arg(value_name = "TARGET")]
    target: String,
    #[command(flatten)]
    scope: Scope,
    /// A folder, a .zip or .skill archive, a git URL or owner/repo; add #REF for a branch, tag or commit [default: the built-in pack]
    #[arg(long, value_name = "SOURCE")]
    from: Option<PathBuf>,
    /// Add only this skill and what it reaches; a name or a folder in the pack; may be repeated
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
    /// How to arrange the skills [default: as installed before, or flat]
    #[arg(long, value_enum)]
    layout: Option<Layout>,
    /// Link to the pack's files, so that edits show at once; the pack is --from, or the nearest pack.toml
    #[arg(long)]
    link: bool,
    /// Keep running, and install again whenever the pack's folder changes
    #[arg(long, conflicts_with_all = ["dry_run", "json"])]
    watch: bool,
    #[command(flatten)]
    flags: Flags,
}

struct Install<'a> {
    args: &'a Args,
    env: &'a Env,
    all_targets: &'a Targets,
    source: Source,
    places: Vec<Place<'a>>,
    /// The targets that are to be linked.
    linked: BTreeSet<&'a str>,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let all_targets = env.targets()?;
    let named = all_targets.parse_list(&args.target)?;
    let linked: BTreeSet<_> =
        named.iter().filter(|(_, link)| *link || args.link).map(|(target, _)| target.name.as_str()).collect();
    let source = source(args, env, !linked.is_empty() || args.watch)?;
    let dir = args.scope.dir();
    if dir.parent().is_some_and(|parent| !parent.as_os_str().is_empty() && !parent.exists()) {
        bail!("neither {} nor its parent exists; check the path, or create the parent first", dir.display());
    }
    let places = args.scope.places(named.iter().map(|(target, _)| *target), env)?;
    let install = Install { args, env, all_targets: &all_targets, source, places, linked };

    let watcher = match &install.source {
        Source::Path(root) if args.watch => Some(watch::Watcher::start(root, &install.places)?),
        _ => None,
    };
    let opened = env.open(&install.source, None)?;
    let Some((owner, plans)) = install.once(&opened, true)? else { return Ok(Outcome::Findings) };
    if !args.flags.dry_run {
        install.say_done(&opened.pack, &owner, &plans);
    }
    if let Some(watcher) = watcher {
        return watcher
            .run(opened, &install.source, env, |opened| Ok(install.once(opened, false)?.map(|(_, plans)| plans)));
    }
    // Freeing a large pack takes time, and the process is about to end.
    std::mem::forget((plans, opened.pack));
    Ok(Outcome::Done)
}

fn source(args: &Args, env: &Env, must_be_folder: bool) -> Result<Source> {
    const NEEDS: &str = "--link and --watch need a pack in a folder";
    let source = match &args.from {
        Some(typed) => Source::parse(typed)?,
        None if must_be_folder => {
            let found = Env::pack_around(&env.current_folder()?);
            Source::Path(found.with_context(|| {
                format!("{NEEDS}, and there is no pack.toml here or above; name one with --from FOLDER")
            })?)
        }
        None => Source::BuiltIn,
    };
    if must_be_folder && !matches!(&source, Source::Path(path) if path.is_dir()) {
        bail!("{NEEDS}; clone or unpack this one, and name that folder with --from");
    }
    Ok(source)
}

impl Install<'_> {
    /// Returns the name that the pack is installed under and the plans, or `None` after a conflict.
    fn once(&self, opened: &Opened, is_first: bool) -> Result<Option<(String, Vec<Planned>)>> {
        let (args, pack) = (self.args, &opened.pack);
        let asked = Selection::typed(pack, &args.skills)?;
        let _guard = places::guard(self.places.iter().map(|place| place.folder.base()), args.flags.dry_run)?;
        let project = self.places[0].folder.project.as_deref();
        let (before, jobs) = rayon::join(|| project.map(Lock::load).transpose(), || places::open_jobs(&self.places));
        let (before, mut jobs) = (before?.flatten().unwrap_or_default(), jobs?);
        let owner = owner::name(pack, &self.source, &jobs, &before);

        let (mut lock, mut remarks, mut pinned) = (before.clone(), Remarks::default(), Locked::default());
        for (place, job) in self.places.iter().zip(&mut jobs) {
            let targets = self.readers(place, job, &owner);
            let link = place.targets.iter().any(|target| self.linked.contains(target.name.as_str()));
            let recorded = job.before.packs.get(&owner).map(|record| Wish::new(record.layout, record.selection()));
            let locked = before
                .packs
                .get(&owner)
                .and_then(|locked| targets.iter().find_map(|target| locked.targets.get(&target.name)));
            let wish = self.wish(locked.cloned().or(recorded), &asked);
            let source = owner::stored_source(&self.source, place.folder.base());
            let request = Request {
                owner: &owner,
                opened,
                source,
                targets: &targets,
                wish: &wish,
                link,
                locked: project.is_some() && !link,
                was_locked: locked.is_some(),
            };
            let skills = deploy::deploy(job, &request, self.env, &mut remarks)?;
            lock.forget(&owner, &targets.iter().map(|target| target.name.clone()).collect());
            if link && request.was_locked {
                remarks.notes.push(format!(
                    "a link install has no lock entry, so skillpack.lock no longer has {owner} for {}",
                    place.titles()
                ));
            }
            if request.locked {
                pinned.targets.extend(targets.iter().map(|target| (target.name.clone(), wish.clone())));
                pinned.skills.extend(skills.into_iter().map(|(name, skill)| (name, skill.digest)));
            }
        }
        if let Some(project) = project.filter(|_| !pinned.targets.is_empty()) {
            let entry = self.lock_entry(opened, project, pinned, lock.packs.get(&owner), &mut remarks)?;
            lock.packs.insert(owner.clone(), entry);
        }
        if !is_first {
            remarks = Remarks::default();
        }
        let change = project.map(|project| LockChange { project, before: &before, after: &lock });
        Ok(finish::finish(jobs, change, &remarks, &args.flags)?.map(|plans| (owner, plans)))
    }

    /// The targets named now, and those that the pack was already installed for in the same folder.
    fn readers<'a>(&'a self, place: &Place<'a>, job: &Job, owner: &str) -> Vec<&'a Target> {
        let earlier = job.before.packs.get(owner).into_iter().flat_map(|record| &record.targets);
        let mut targets: Vec<_> =
            earlier.filter_map(|name| self.all_targets.get(name)).chain(place.targets.iter().copied()).collect();
        targets.retain(|target| place.folder.project.is_none() || target.project.is_some());
        targets.sort_by_key(|target| &target.name);
        targets.dedup_by_key(|target| &target.name);
        targets
    }

    fn wish(&self, earlier: Option<Wish>, asked: &Selection) -> Wish {
        let layout = self.args.layout.or(earlier.as_ref().map(|wish| wish.layout)).unwrap_or_default();
        Wish::new(layout, earlier.map_or_else(|| asked.clone(), |wish| wish.selection().union(asked)))
    }

    /// A pack has one pin, so moving it moves the targets that were not named too.
    fn lock_entry(
        &self,
        opened: &Opened,
        project: &Path,
        pinned: Locked,
        others: Option<&Locked>,
        remarks: &mut Remarks,
    ) -> Result<Locked> {
        let mut entry =
            Locked { targets: pinned.targets, skills: pinned.skills, ..owner::pin(&self.source, opened, project)? };
        if matches!(&self.source, Source::Git { remote: Remote::Url(url), .. } if *url != entry.source) {
            remarks.notes.push(
                "the login in the address is left out of skillpack.lock; `sync` will use git's credential helper"
                    .to_owned(),
            );
        }
        let Some(others) = others else { return Ok(entry) };
        for (target, wish) in &others.targets {
            let chosen = wish
                .selection()
                .choose(&opened.pack)
                .with_context(|| format!("the pack is also locked for `{target}`"))?;
            let skills = deploy::skill_records(&opened.pack, &chosen)?;
            if skills.iter().any(|(name, skill)| others.skills.get(name) != Some(&skill.digest)) {
                remarks
                    .notes
                    .push(format!("`{target}` still has the pack as it was; `skillpack sync` brings it up to date"));
            }
            entry.skills.extend(skills.into_iter().map(|(name, skill)| (name, skill.digest)));
            entry.targets.insert(target.clone(), wish.clone());
        }
        Ok(entry)
    }

    fn say_done(&self, pack: &Pack, owner: &str, plans: &[Planned]) {
        for (place, planned) in self.places.iter().zip(plans) {
            let record = &planned.after.packs[owner];
            let (skills, folder, tally) =
                (count(record.skills.len(), "skill"), planned.folder.shown.display(), plan::tally(planned));
            let verb = match (planned.writes_files(), record.link) {
                (false, _) => "Already up to date:",
                (_, true) => "Linked",
                _ => "Installed",
            };
            let bundled = if record.layout == Layout::Bundle { " as one bundle" } else { "" };
            terminal::say(format!("{verb} {skills} of {owner}{bundled} in {folder} for {} ({tally}).", place.titles()));
            if planned.writes_files() {
                place.targets.iter().filter_map(|target| target.note.as_ref()).for_each(terminal::note);
            }
        }
        let Some(record) =
            plans.iter().find(|planned| planned.writes_files()).map(|planned| &planned.after.packs[owner])
        else {
            return;
        };
        let names: Vec<_> = record.skills.keys().map(String::as_str).collect();
        let more = if names.len() > 12 { ", ..." } else { "" };
        terminal::say(format!("Skills: {}{more}", names[..names.len().min(12)].join(", ")));
        let first = self.args.skills.iter().map(String::as_str).find(|name| names.contains(name)).unwrap_or(names[0]);
        let prompt = pack.manifest.prompt.clone().filter(|_| record.only.is_empty());
        let prompt = prompt.unwrap_or_else(|| format!("What can you do with the {first} skill?"));
        terminal::say(format!("Start your agent and try: \"{prompt}\""));
    }
}
