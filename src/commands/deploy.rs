//! Renders one pack into one folder's job. `install`, `sync`, `update` and `build` all come through here.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::Env;
use crate::install::lock::Wish;
use crate::install::receipt::SkillRecord;
use crate::install::{Job, Record};
use crate::pack::Pack;
use crate::render::link::{self, LinkRoots};
use crate::render::target::Per;
use crate::render::template::Generator;
use crate::render::{self, Chosen, Options, Target};
use crate::source::Opened;

pub struct Request<'a> {
    pub owner: &'a str,
    pub opened: &'a Opened,
    pub source: String,
    pub targets: &'a [&'a Target],
    pub wish: &'a Wish,
    pub link: bool,
    pub locked: bool,
    /// Whether the lock already had this install, so that files equal to the pack's are known to be ours.
    pub was_locked: bool,
}

/// What is worth telling the user about a deployment.
#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// Returns the skills that it will install.
pub fn deploy(
    job: &mut Job,
    request: &Request,
    env: &Env,
    remarks: &mut Remarks,
) -> Result<BTreeMap<String, SkillRecord>> {
    let Request { opened: Opened { pack, commit, .. }, targets, wish, .. } = *request;
    let chosen = wish.selection().choose(pack)?;
    let options = Options { layout: wish.layout, targets, hide_payload_skills: false, use_home: !request.link };
    let mut layout = render::render(pack, &chosen, &options)?;
    if let Some(source) = pack.tree.root.as_deref().filter(|_| request.link) {
        let home = env.home().and_then(|home| home.canonicalize().ok());
        let places = LinkRoots {
            source,
            skills: &job.folder.real,
            project: job.folder.project.as_deref(),
            home: home.as_deref(),
        };
        link::link(&mut layout, pack, &chosen, targets, &places);
    }
    protect_sources(job, pack, &layout.listed, &mut layout.notes)?;
    let brought = chosen.iter().filter_map(|one| Some((one.skill, one.brought_by?)));
    layout
        .notes
        .extend(brought.map(|(skill, by)| format!("`{}` comes too, because `{}` names it", skill.name, by.name)));
    remarks.add(layout.warnings, layout.notes);

    let skills = skill_records(pack, &chosen)?;
    let index = Generator::new(targets, Per::Folder)?;
    let record = Record {
        source: request.source.clone(),
        commit: commit.clone(),
        targets: targets.iter().map(|target| target.name.clone()).collect(),
        layout: wish.layout,
        link: request.link,
        locked: request.locked,
        only: wish.only.clone(),
        without: wish.without.clone(),
        skills: skills.clone(),
        listed: if index.is_empty() { BTreeMap::new() } else { layout.listed },
        ..Record::default()
    };
    if request.was_locked && !job.before.packs.contains_key(request.owner) {
        job.vouch_for(request.owner);
    }
    job.put(request.owner, record, layout.items);
    job.generate(&index)?;
    Ok(skills)
}

pub fn skill_records(pack: &Pack, chosen: &[Chosen]) -> Result<BTreeMap<String, SkillRecord>> {
    let records = chosen.par_iter().map(|one| {
        let record =
            SkillRecord { from: one.skill.folder.to_string(), digest: one.digest(pack)?, needs: one.needs.clone() };
        Ok((one.name.clone(), record))
    });
    records.collect()
}

/// Keeps the job's hands off any part of the skills folder that is itself the pack's source.
pub fn protect_sources(
    job: &mut Job,
    pack: &Pack,
    listed: &BTreeMap<String, String>,
    notes: &mut Vec<String>,
) -> Result<()> {
    let real = job.folder.real.clone();
    let Some(root) = pack.tree.root.as_ref().filter(|root| root.starts_with(&real) || real.starts_with(root)) else {
        return Ok(());
    };
    // Each source path, and the name under which being there means that it is already installed.
    let folders = pack
        .skills
        .iter()
        .flat_map(|skill| skill.copies.iter().chain([&skill.folder]).map(|folder| (folder, Some(&skill.name))));
    let linked = pack
        .tree
        .files
        .iter()
        .filter(|(path, _)| !pack.is_installed(path))
        .filter_map(|(_, file)| Some((file.real.as_ref()?, None)));
    for (source, name) in folders.chain(linked) {
        let path = source.on_disk(root);
        let Some(top) = path.strip_prefix(&real).ok().and_then(|inside| inside.iter().next()?.to_str()) else {
            continue;
        };
        if job.protect(top) && listed.contains_key(top) {
            if name.is_none_or(|name| name != top) || path != real.join(top) {
                bail!(
                    "`{top}` would be installed over {}, which is its own source; install into another folder",
                    path.display()
                );
            }
            notes.push(format!("{} is the source itself, and is left as it is", job.folder.shown.join(top).display()));
        }
    }
    Ok(())
}

impl Remarks {
    /// Several folders get the same pack, and its faults are worth saying once.
    pub fn add(&mut self, warnings: Vec<String>, notes: Vec<String>) {
        for (known, new) in [(&mut self.warnings, warnings), (&mut self.notes, notes)] {
            let seen: std::collections::HashSet<_> = known.iter().cloned().collect();
            known.extend(new.into_iter().filter(|text| !seen.contains(text)));
        }
    }
}
