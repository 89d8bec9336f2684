//! What a pack can do once it is installed, for review before it is trusted.
//!
//! The pack's author is not trusted here, so lint settings and suppression comments have no effect.

mod declared;
mod downloads;
mod inspect;
mod invisible;
mod rule;

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;

pub use inspect::has_script_name;
pub use rule::Rule;

use crate::pack::parts::Parts;
use crate::pack::reach::Reach;
use crate::pack::{File, Pack, PackPath, Skill, name};
use crate::render::Chosen;
use crate::render::parts::Slot;
use inspect::Role;

/// The most characters of a finding's detail that a line of text shows.
const SHOWN_CHARACTERS: usize = 160;
/// The folders of a plugin that hold what its hooks, servers and commands run.
const PLUGIN_PROGRAMS: [&str; 4] = ["bin", "hooks", "scripts", "servers"];

pub struct Audit {
    /// Sorted by rule, path and line.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub rule: Rule,
    /// The skill whose folder holds the file. A shared file has none.
    pub skill: Option<String>,
    pub path: PackPath,
    /// `None` when the finding is the whole file.
    pub line: Option<usize>,
    /// The tool, command or text in question, with any secret starred out.
    pub detail: String,
}

/// The files to read, each once however many skills reach it.
type Files<'a> = BTreeMap<&'a PackPath, (Option<&'a Skill>, Role)>;

impl Audit {
    /// Audits the files that these skills ship.
    pub fn of<'a, 'p: 'a>(
        pack: &'p Pack,
        chosen: impl IntoIterator<Item = &'a Chosen<'p>>,
        brought: &'p BTreeMap<PackPath, Slot>,
    ) -> Result<Self> {
        let mut files = shipped(pack, chosen.into_iter().map(|one| (one.skill, &one.reach)));
        for (path, slot) in brought {
            files.entry(path).or_insert((None, if *slot == Slot::Files { Role::of(path) } else { Role::Prompt }));
        }
        Self::of_files(pack, files)
    }

    /// Audits every skill, the skills that are installed in the folder, and what its plugins add to them.
    pub fn of_pack(pack: &Pack) -> Result<Self> {
        let reaches = pack.skills.par_iter().map(|skill| pack.reach(skill)).collect::<Result<Vec<_>, _>>()?;
        let mut files = shipped(pack, pack.skills.iter().zip(&reaches));
        let installed = pack.tree.files.keys().filter(|path| pack.is_installed(path));
        files.extend(installed.map(|path| (path, (None, Role::of(path)))));
        let parts = Parts::find(pack);
        let declared = parts.plugins.iter().filter(|plugin| plugin.is_declared);
        for folder in declared.flat_map(|plugin| PLUGIN_PROGRAMS.map(|name| plugin.root.child(name))) {
            pack.tree.under(&folder).for_each(|(path, _)| _ = files.entry(path).or_insert((None, Role::Plain)));
        }
        files.extend(parts.items.iter().map(|part| (&part.path, (None, Role::Prompt))));
        let settings = parts.plugins.iter().flat_map(|plugin| plugin.hooks.iter().chain(&plugin.servers));
        files.extend(settings.map(|path| (path, (None, Role::Settings))));
        Self::of_files(pack, files)
    }

    /// The findings in a few words, such as `3 scripts and 1 hook`.
    pub fn summary(&self) -> Option<String> {
        let mut counts: Vec<_> = self.by_rule().map(|(rule, findings)| rule.count(findings.len())).collect();
        let last = counts.pop()?;
        Some(if counts.is_empty() { last } else { format!("{} and {last}", counts.join(", ")) })
    }

    /// The findings that stop an install, unless `allow` names their rule.
    pub fn blocking(&self, allow: &[String]) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.rule.blocks() && !allow.iter().any(|name| name == finding.rule.name()))
    }

    pub fn by_rule(&self) -> impl Iterator<Item = (Rule, &[Finding])> {
        self.findings.chunk_by(|a, b| a.rule == b.rule).map(|findings| (findings[0].rule, findings))
    }

    fn of_files(pack: &Pack, files: Files) -> Result<Self> {
        let inspected = Vec::from_iter(files).into_par_iter().map(|(path, (skill, role))| {
            let found = inspect::file(path, &pack.tree.files[path], role);
            let mut found = found.with_context(|| format!("cannot audit {path}"))?;
            found.iter_mut().for_each(|finding| finding.skill = skill.map(|skill| skill.name.clone()));
            Ok(found)
        });
        let mut findings: Vec<_> = inspected.collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect();
        findings.sort_by_key(|finding| finding.rule);
        Ok(Self { findings })
    }
}

impl Finding {
    /// `PATH:LINE`.
    pub fn place(&self) -> String {
        self.line.map_or_else(|| self.path.to_string(), |line| format!("{}:{line}", self.path))
    }

    /// `PATH:LINE: DETAIL`.
    pub fn describe(&self) -> String {
        match self.detail.char_indices().nth(SHOWN_CHARACTERS) {
            None if self.detail.is_empty() => self.place(),
            None => format!("{}: {}", self.place(), self.detail),
            Some((cut, _)) => format!("{}: {}...", self.place(), &self.detail[..cut]),
        }
    }
}

/// The findings in a file that its earlier version lacks. One that has only moved to another line is not new.
/// `is_part` says that it is installed among an agent's subagents, commands or rules.
pub fn new_in(
    path: &PackPath,
    file: &File,
    is_part: bool,
    earlier: impl FnOnce() -> Option<File>,
) -> Result<Vec<Finding>> {
    let role = if is_part && path.is_markdown() { Role::Prompt } else { Role::of(path) };
    let mut found = inspect::file(path, file, role)?;
    if let Some(earlier) = (!found.is_empty()).then(earlier).flatten() {
        let known = inspect::file(path, &earlier, role)?;
        found.retain(|new| !known.iter().any(|old| old.rule == new.rule && old.detail == new.detail));
    }
    Ok(found)
}

/// Checks what the user typed after `--allow`.
pub fn check_rules(typed: &[String]) -> Result<()> {
    let names = || Rule::ALL.into_iter().map(Rule::name);
    if let Some(unknown) = typed.iter().find(|word| !names().any(|name| name == *word)) {
        let blocking: Vec<_> = Rule::ALL.into_iter().filter(|rule| rule.blocks()).map(Rule::name).collect();
        bail!(
            "there is no audit rule `{unknown}`.{}\nThe rules that stop an install are: {}",
            name::suggestion(unknown, names()),
            blocking.join(", ")
        );
    }
    Ok(())
}

fn shipped<'a, 'p: 'a>(pack: &'p Pack, skills: impl Iterator<Item = (&'p Skill, &'a Reach)>) -> Files<'p> {
    let (mut own, mut shared) = (Vec::new(), HashSet::new());
    for (skill, reach) in skills {
        own.extend(pack.own_files(skill).map(|(path, _)| (path, (Some(skill), Role::of(path)))));
        shared.extend(reach.shared.iter());
    }
    let shared = shared.into_iter().filter_map(|path| pack.tree.files.get_key_value(path));
    shared.map(|(path, _)| (path, (None, Role::of(path)))).chain(own).collect()
}
