//! `skillpack uninstall`. It works from the receipt, so it needs no source.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::deploy::Remarks;
use super::finish::{self, Flags, LockChange};
use super::places::{self, Place, Scope};
use super::{Env, Outcome};
use crate::install::{Job, Lock, Record, disk};
use crate::pack::name;
use crate::render::target::Per;
use crate::render::template::Generator;
use crate::render::{Layout, Targets};
use crate::report::{plan, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The agent, or several with commas between
    #[arg(value_name = "TARGET")]
    target: String,
    #[command(flatten)]
    scope: Scope,
    /// Remove only this pack [default: every pack]
    #[arg(long, value_name = "NAME")]
    pack: Option<String>,
    /// Remove only this skill; may be repeated
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let all_targets = env.targets()?;
    let named = all_targets.parse_list(&args.target)?;
    let places = args.scope.places(named.iter().map(|(target, _)| *target), env)?;
    let project = places[0].folder.project.as_deref();
    if project.is_some() {
        args.scope.require_dir()?;
    }
    let _guard =
        places::guard(places.iter().map(|place| place.folder.base()).filter(|base| base.exists()), args.flags.dry_run)?;
    let before = project.map(Lock::load).transpose()?.flatten().unwrap_or_default();
    let mut jobs = places::open_jobs(&places)?;
    check_names(args, &jobs, &before)?;

    let (mut lock, mut remarks) = (before.clone(), Remarks::default());
    for (place, job) in places.iter().zip(&mut jobs) {
        let owners: BTreeSet<_> =
            job.before.installed().map(|(owner, _)| owner).chain(before.packs.keys()).cloned().collect();
        for owner in owners.iter().filter(|owner| args.pack.as_ref().is_none_or(|pack| pack == *owner)) {
            match &args.skills[..] {
                [] => remove_pack(owner, place, job, &mut lock, &mut remarks),
                skills => remove_skills(owner, skills, place, job, &mut lock, &mut remarks)?,
            }
        }
        if !job.is_idle() || job.before.installed().next().is_none() && !job.before.packs.is_empty() {
            job.generate(&Generator::new(&place.targets, Per::Folder)?)?;
        }
    }
    let change = project.map(|project| LockChange { project, before: &before, after: &lock });
    let Some(plans) = finish::finish(jobs, change, &remarks, &args.flags)? else { return Ok(Outcome::Findings) };
    if !args.flags.dry_run {
        plans.iter().for_each(|planned| {
            terminal::say(format!("Uninstalled from {} ({}).", planned.folder.shown.display(), plan::tally(planned)))
        });
        if plans.is_empty() {
            terminal::say(if lock == before {
                "Nothing is installed there."
            } else {
                "The files were already gone; skillpack.lock no longer asks for them."
            });
        }
        places.iter().for_each(|place| remove_empty_folders(place, &args.scope, &all_targets));
    }
    Ok(Outcome::Done)
}

fn check_names(args: &Args, jobs: &[Job], lock: &Lock) -> Result<()> {
    let records = || jobs.iter().flat_map(|job| job.before.installed());
    let packs: BTreeSet<_> = records().map(|(owner, _)| owner).chain(lock.packs.keys()).map(String::as_str).collect();
    let recorded = records().flat_map(|(_, record)| {
        record
            .skills
            .keys()
            .chain(&record.without)
            .chain(record.unfinished.then_some(&args.skills).into_iter().flatten())
    });
    let skills: BTreeSet<_> =
        recorded.chain(lock.packs.values().flat_map(|locked| locked.skills.keys())).map(String::as_str).collect();
    for (kind, typed, known) in [("pack", args.pack.as_slice(), &packs), ("skill", &args.skills, &skills)] {
        if let Some(unknown) = typed.iter().find(|typed| !known.is_empty() && !known.contains(typed.as_str())) {
            let hint = name::suggestion(unknown, known.iter().copied());
            bail!(
                "skillpack has installed no {kind} `{unknown}` there.{hint}\nIt has installed: {}",
                known.iter().copied().take(30).collect::<Vec<_>>().join(", ")
            );
        }
    }
    Ok(())
}

/// The files stay while another agent that reads the same folder has them installed.
fn remove_pack(owner: &str, place: &Place, job: &mut Job, lock: &mut Lock, remarks: &mut Remarks) {
    let named: BTreeSet<_> = place.targets.iter().map(|target| target.name.clone()).collect();
    lock.forget(owner, &named);
    let Some(mut record) = job.before.packs.get(owner).cloned() else { return };
    let was_named = record.targets.iter().any(|target| named.contains(target));
    record.targets.retain(|target| !named.contains(target));
    if record.targets.is_empty() {
        return job.remove(owner);
    }
    let others = record.targets.iter().map(String::as_str).collect::<Vec<_>>().join(",");
    remarks.notes.push(format!(
        "{owner} stays in {}, where it is installed for {others}; uninstall that to remove it",
        place.folder.shown.display()
    ));
    if was_named {
        job.put(owner, record, BTreeMap::new());
    }
}

fn remove_skills(
    owner: &str,
    skills: &[String],
    place: &Place,
    job: &mut Job,
    lock: &mut Lock,
    remarks: &mut Remarks,
) -> Result<()> {
    let record = job.before.packs.get(owner).cloned();
    let locked = lock.packs.get(owner);
    let is_known = |name: &&String| {
        record.iter().any(|record| record.skills.contains_key(*name))
            || locked.is_some_and(|locked| locked.skills.contains_key(*name))
    };
    let is_left_over = |name: &&String| record.iter().flat_map(Record::paths).any(|path| path.top() == *name);
    let gone: BTreeSet<_> = skills.iter().filter(|name| is_known(name) || is_left_over(name)).cloned().collect();
    if gone.is_empty() {
        return Ok(());
    }
    let mut readers: BTreeSet<_> = place.targets.iter().map(|target| target.name.clone()).collect();
    let mut remaining = None;
    if let Some(mut record) = record {
        if record.layout == Layout::Bundle && record.skills.keys().any(|name| !gone.contains(name)) {
            bail!(
                "{owner} is installed as one bundle; uninstall it, then install the skills that you want with --skill"
            );
        }
        for other in record.targets.difference(&readers) {
            remarks.notes.push(format!("`{other}` reads the same folder, so it loses those skills too"));
        }
        readers.extend(record.targets.iter().cloned());
        drop_skills(&mut record, &gone, remarks);
        if record.skills.is_empty() {
            job.remove(owner);
            lock.forget(owner, &readers);
            return Ok(());
        }
        remaining = Some(record.selection());
        job.put(owner, record, BTreeMap::new());
    }
    let Some(locked) = lock.packs.get_mut(owner) else { return Ok(()) };
    for (_, wish) in locked.targets.iter_mut().filter(|(target, _)| readers.contains(*target)) {
        wish.without.extend(gone.iter().cloned());
        if let Some(remaining) = &remaining {
            wish.only = remaining.only.clone();
        }
    }
    let targets = &locked.targets;
    locked.skills.retain(|name, _| targets.values().any(|wish| !wish.without.contains(name)));
    lock.packs.retain(|_, locked| !locked.skills.is_empty());
    Ok(())
}

fn drop_skills(record: &mut Record, gone: &BTreeSet<String>, remarks: &mut Remarks) {
    record.skills.retain(|name, _| !gone.contains(name));
    record.listed.retain(|name, _| !gone.contains(name));
    record.files.retain(|path, _| !gone.contains(path.top()));
    record.pending.retain(|path, _| !gone.contains(path.top()));
    record.unfinished = !record.pending.is_empty();
    record.without.extend(gone.iter().cloned());
    if !record.only.is_empty() {
        // What a removed skill brought stays installed, so it now has to be asked for in its own right.
        let word = |(name, skill): (&String, &crate::install::receipt::SkillRecord)| {
            Some(format!("./{}", skill.from)).filter(|path| record.only.contains(path)).unwrap_or_else(|| name.clone())
        };
        record.only = record.skills.iter().map(word).collect();
    }
    for (name, skill) in &record.skills {
        remarks.warnings.extend(
            skill
                .needs
                .intersection(gone)
                .map(|needed| format!("`{name}` links to `{needed}`, and those links will be dead")),
        );
    }
}

/// Leaves the project as it was before the first install, unless some agent's folder is a link to this one.
fn remove_empty_folders(place: &Place, scope: &Scope, targets: &Targets) {
    let Some(project) = &place.folder.project else { return };
    let paths = targets.all().filter_map(|target| target.project.as_ref());
    if !paths.flat_map(|path| path.ancestors().chain([path.as_str()])).any(|path| scope.dir().join(path).is_symlink()) {
        let mut inside =
            place.folder.real.ancestors().take_while(|folder| folder.starts_with(project) && folder != project);
        inside.all(disk::remove_if_empty);
    }
}
