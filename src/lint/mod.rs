//! Turns a pack into diagnostics. Nothing here writes or prints.

pub mod baseline;
mod check;
mod choose;
pub mod diagnostic;
pub mod fix;
pub mod profile;
mod rule;
pub mod rules;
mod run;
mod subject;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use diagnostic::Diagnostic;
pub use profile::Profile;
pub use rule::{Fix, Rule};

use crate::pack::manifest;
use crate::pack::parts::Parts;
use crate::pack::{Pack, PackPath, Result, Skill};
use rule::Finding;
use subject::{Context, Role, Subject};

pub struct Report {
    pub skills: usize,
    pub plugin_files: usize,
    /// Sorted by path and position.
    pub diagnostics: Vec<Diagnostic>,
}

/// What is known of one file before it is read.
#[derive(Default)]
struct Work<'a> {
    /// The skills that ship it.
    skills: Vec<&'a Skill>,
    role: Option<Role<'a>>,
    findings: Vec<Finding>,
}

/// Checks the skills and plugin files in any of `paths`, the skill around one, and every file that those skills ship.
pub fn check(pack: &Pack, profile: &Profile, paths: &[PackPath]) -> Result<Report> {
    let excluded = manifest::patterns(&pack.manifest.lint.exclude)?;
    let is_excluded = |path: &PackPath| !path.is_root() && manifest::matches(&excluded, path, false);
    let around: Vec<_> =
        paths.iter().filter_map(|path| Some(&pack.skills[pack.skill_containing(path)?.0].folder)).collect();
    // Test fixtures are often broken on purpose, so they are checked only when they are named, or are all there is.
    let has_others = pack.skills.iter().any(|skill| !skill.is_fixture());
    let selects = |path: &PackPath, skill: &Skill| {
        skill.folder.is_within(path) && !(path.is_root() && has_others && skill.is_fixture())
    };
    let chosen = pack.skills.par_iter().filter(|skill| {
        (paths.iter().any(|path| selects(path, skill)) || around.contains(&&skill.folder)) && !is_excluded(&skill.entry)
    });
    let reaches = || chosen.map(|skill| Ok((skill, pack.reach(skill)?))).collect::<Result<Vec<_>>>();
    let (parts, skills) = rayon::join(|| Parts::find(pack), reaches);
    let (parts, skills) = (&parts, skills?);
    let mut plugin_files = plugin_files(parts);
    plugin_files.retain(|(file, _)| paths.iter().any(|path| file.is_within(path)) && !is_excluded(file));
    let context =
        Context { pack, profile, skills, parts, plugin_files, is_whole_pack: paths.iter().any(PackPath::is_root) };

    let mut work: BTreeMap<PackPath, Work> = BTreeMap::new();
    for &(path, role) in &context.plugin_files {
        work.entry(path.clone()).or_default().role.get_or_insert(role);
    }
    let plugin_files = work.len();
    let surveys = context.skills.par_iter().map(|(skill, reach)| run::on_skill(pack, skill, reach));
    let (of_pack, surveys) = rayon::join(|| run::on_pack(&context), || surveys.collect::<Result<Vec<_>>>());
    for ((skill, _), (files, findings)) in context.skills.iter().zip(surveys?) {
        for path in files {
            work.entry(path.clone()).or_default().skills.push(skill);
        }
        for (path, finding) in findings {
            work.entry(path).or_default().findings.push(finding);
        }
    }
    for (path, finding) in of_pack? {
        work.entry(path).or_default().findings.push(finding);
    }
    let per_file = work.into_par_iter().filter(|(path, _)| !is_excluded(path));
    let per_file = per_file.map(|(path, work)| check_file(&context, &path, work));
    let mut diagnostics: Vec<_> = per_file.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    run::report_each_key_once(&mut diagnostics);
    Ok(Report { skills: context.skills.len(), plugin_files, diagnostics })
}

/// A manifest that holds hooks or servers itself comes first as a manifest.
fn plugin_files(parts: &Parts) -> Vec<(&PackPath, Role<'_>)> {
    let mut files: Vec<_> = parts.marketplaces.iter().map(|path| (path, Role::Marketplace)).collect();
    for plugin in &parts.plugins {
        files.extend(plugin.manifests.iter().map(|path| (path, Role::Manifest(plugin))));
        files.extend(plugin.hooks.iter().map(|path| (path, Role::Hooks(plugin))));
        files.extend(plugin.servers.iter().map(|path| (path, Role::Servers(plugin))));
    }
    files.extend(parts.items.iter().map(|part| (&part.path, Role::Part(part))));
    files
}

fn check_file(context: &Context, path: &PackPath, work: Work) -> Result<Vec<Diagnostic>> {
    let Work { skills, role, mut findings } = work;
    let file = context.pack.tree.get(path);
    let bytes = file.map(|file| file.read()).transpose()?.unwrap_or_default();
    let subject = Subject::new(context, path, &skills, role, &bytes)?;
    run::on_file(&subject, &mut findings)?;
    Ok(diagnostic::locate(&subject, findings))
}
