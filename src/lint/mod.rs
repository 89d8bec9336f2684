//! Turns a pack into diagnostics. Nothing here writes or prints.

pub mod baseline;
pub mod diagnostic;
pub mod fix;
pub mod profile;
pub mod rules;
mod subject;
mod suppress;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use diagnostic::{Diagnostic, Fix};
pub use profile::Profile;
pub use rules::Rule;

use crate::pack::manifest;
use crate::pack::reach::Reach;
use crate::pack::{Pack, PackPath, Result, Skill};
use diagnostic::Finding;
use subject::Subject;

/// A pack with what each of its skills reaches.
pub struct Context<'a> {
    pub pack: &'a Pack,
    pub profile: &'a Profile,
    /// The skills being checked.
    pub skills: Vec<(&'a Skill, Reach)>,
    pub is_whole_pack: bool,
}

pub struct Report {
    pub skills: usize,
    /// Sorted by path and position.
    pub diagnostics: Vec<Diagnostic>,
}

/// Checks the skills in any of `parts`, or around one, and every file that they ship.
pub fn check(pack: &Pack, profile: &Profile, parts: &[PackPath]) -> Result<Report> {
    let excluded = manifest::patterns(&pack.manifest.lint.exclude)?;
    let is_excluded = |path: &PackPath| !path.is_root() && manifest::matches(&excluded, path, false);
    let around: Vec<_> =
        parts.iter().filter_map(|part| Some(&pack.skills[pack.skill_containing(part)?.0].folder)).collect();
    let chosen = pack.skills.par_iter().filter(|skill| {
        (parts.iter().any(|part| skill.folder.is_within(part)) || around.contains(&&skill.folder))
            && !is_excluded(&skill.entry)
    });
    let skills = chosen.map(|skill| Ok((skill, pack.reach(skill)?))).collect::<Result<_>>()?;
    let context = Context { pack, profile, skills, is_whole_pack: parts.iter().any(PackPath::is_root) };

    let mut work: BTreeMap<PackPath, (Vec<&Skill>, Vec<Finding>)> = BTreeMap::new();
    let surveys = context.skills.par_iter().map(|(skill, reach)| rules::survey_skill(&context, skill, reach));
    for ((skill, _), survey) in context.skills.iter().zip(surveys.collect::<Result<Vec<_>>>()?) {
        for path in survey.files {
            work.entry(path.clone()).or_default().0.push(skill);
        }
        for (path, finding) in survey.findings {
            work.entry(path).or_default().1.push(finding);
        }
    }
    for (path, finding) in rules::check_pack(&context)? {
        work.entry(path).or_default().1.push(finding);
    }
    let per_file = work.into_par_iter().filter(|(path, _)| !is_excluded(path));
    let per_file = per_file.map(|(path, (skills, findings))| check_file(&context, &path, &skills, findings));
    let mut diagnostics: Vec<_> = per_file.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    rules::keys::report_each_key_once(&mut diagnostics);
    Ok(Report { skills: context.skills.len(), diagnostics })
}

fn check_file(
    context: &Context,
    path: &PackPath,
    skills: &[&Skill],
    mut findings: Vec<Finding>,
) -> Result<Vec<Diagnostic>> {
    let file = context.pack.tree.get(path);
    let bytes = file.map(|file| file.read()).transpose()?.unwrap_or_default();
    let subject = Subject::new(context, path, skills, &bytes)?;
    if !skills.is_empty() {
        rules::check_file(&subject, &mut findings)?;
    }
    suppress::apply(&subject, &mut findings);
    Ok(diagnostic::locate(&subject, findings))
}
