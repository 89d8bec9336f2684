//! The rows of `install-targets.toml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::parts::{Forms, Slot};
use crate::pack::parts::Kind;
use crate::pack::{PackPath, name, text};

const BUILT_IN: &str = include_str!("../../install-targets.toml");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Targets {
    targets: BTreeMap<String, Target>,
    templates: BTreeMap<String, String>,
    /// For each format of `skillpack build`, the rows that will read its output.
    build: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    pub aliases: Vec<String>,
    pub verified: Option<Verified>,
    /// The skills folder inside a project. Without it, the folder that the user names is the skills folder.
    pub project: Option<PackPath>,
    pub global: Option<String>,
    /// Variables that move the global folder. The first that is set wins.
    pub env: Vec<Override>,
    /// Other skills folders that the agent loads in a project.
    pub also_reads: Vec<PackPath>,
    /// Other skills folders that it loads for the user. `~` is the home folder.
    pub also_reads_global: Vec<String>,
    /// Files or folders in a project that show the agent is used there.
    pub detect: Vec<PackPath>,
    pub precedence: Precedence,
    /// Whether the agent also finds skills in the sub-folders of a skills folder.
    pub recursive: bool,
    /// Whether the folder is for whichever agents read it, so that text cannot be chosen for one of them.
    pub any_agent: bool,
    /// The variables that the agent expands in a `SKILL.md`.
    pub expands: Vec<String>,
    /// Where subagents, commands and rules go, and in what form.
    pub parts: Forms,
    pub links: Links,
    pub generate: Vec<Generate>,
    pub note: Option<String>,
    /// The lint profile of this name, which only the linter can read.
    pub lint: toml::Table,
}

/// How a row's folders are known.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verified {
    /// The agent was run, and listed a skill from them.
    Run,
    /// They were read in documentation or source code.
    Read,
}

/// Which copy the agent uses when a skill is installed both in the project and for the user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Precedence {
    User,
    #[default]
    Project,
    /// It lists the skill twice.
    Both,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub name: String,
    #[serde(default)]
    pub path: PackPath,
}

/// Which symbolic links the agent follows.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Links {
    pub folder: Follows,
    pub skill_file: Follows,
    pub other_files: Follows,
    /// A subagent, command or rule.
    pub parts: Follows,
    /// Shown when links leave the project.
    pub note: Option<String>,
}

/// Where a link's target has to be.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Follows {
    #[default]
    Always,
    ProjectOrHome,
    Project,
    Never,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Generate {
    pub per: Per,
    pub path: PackPath,
    /// A key of `[templates]` in the file; its text once the file is loaded.
    pub template: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    Skill,
    Folder,
}

impl Target {
    /// The agent as link mode should see it in one of its folders for parts, where every file is alike.
    pub fn as_reader_of(&self, slot: Slot) -> Self {
        let follows = if slot == Slot::Files { self.links.other_files } else { self.links.parts };
        let links = Links { skill_file: follows, other_files: follows, ..Links::default() };
        Self { title: self.title.clone(), links, ..Self::default() }
    }
}

impl Targets {
    pub fn built_in() -> Self {
        let mut targets = Self::default();
        targets.add(BUILT_IN.as_bytes()).expect("the built-in targets are valid");
        targets
    }

    /// Adds a file's rows. One with the name of an existing row replaces it.
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        let source = text::decode(bytes).text;
        let added: Self = toml::from_str(&source).map_err(|error| anyhow!(text::toml_error(&source, &error)))?;
        self.templates.extend(added.templates);
        self.build.extend(added.build);
        for (key, mut target) in added.targets {
            if !name::is_safe(&key) {
                bail!("the target name {key:?} must be letters, digits, `-`, `_` or `.`");
            }
            for name in target.generate.iter_mut().map(|row| &mut row.template).chain(target.parts.templates()) {
                *name = self.templates.get(name).with_context(|| format!("`{name}` is not in [templates]"))?.clone();
            }
            if target.title.is_empty() {
                target.title = key.clone();
            }
            target.name = key.to_lowercase();
            self.targets.insert(target.name.clone(), target);
        }
        Ok(())
    }

    pub fn all(&self) -> impl Iterator<Item = &Target> {
        self.targets.values()
    }

    pub fn get(&self, typed: &str) -> Option<&Target> {
        let by_alias =
            || self.all().find(|target| target.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(typed)));
        self.targets.get(&typed.to_lowercase()).or_else(by_alias)
    }

    /// Every name and alias.
    pub fn names(&self) -> Vec<String> {
        self.all().flat_map(|target| [&target.name].into_iter().chain(&target.aliases)).cloned().collect()
    }

    /// The lint profile of a target: its `lint` table, with what the rest of its row says about the agent.
    pub fn lint_row(&self, name: &str) -> Option<toml::Table> {
        let target = self.get(name)?;
        let mut row = target.lint.clone();
        let forms = Kind::ALL.into_iter().filter_map(|kind| Some((kind.word(), target.parts.of(kind)?.reads.clone())));
        row.insert("parts".to_owned(), forms.collect::<BTreeMap<_, _>>().into());
        row.insert("title".to_owned(), target.title.as_str().into());
        row.insert("expands".to_owned(), target.expands.clone().into());
        Some(row)
    }

    /// The rows that will read what `skillpack build --format FORMAT` writes.
    pub fn for_build(&self, format: &str) -> Vec<&Target> {
        self.build.get(format).into_iter().flatten().filter_map(|name| self.get(name)).collect()
    }

    /// Reads `TARGET[,TARGET..]`. The flag says that the name ended in `-link`.
    pub fn parse_list(&self, list: &str) -> Result<Vec<(&Target, bool)>> {
        let one = |typed: &str| {
            let linked = || Some((self.get(typed.to_lowercase().strip_suffix("-link")?)?, true));
            self.get(typed).map(|target| (target, false)).or_else(linked).ok_or_else(|| self.unknown(typed, list))
        };
        list.trim_end_matches(',').split(',').map(str::trim).map(one).collect()
    }

    fn unknown(&self, typed: &str, list: &str) -> anyhow::Error {
        if list.contains(['/', '\\', ':', '.']) {
            return anyhow!(
                "`{list}` is not a target. The agent comes first, then the project, and a source follows --from:\n  \
                 skillpack install claude [DIR] --from {list}"
            );
        }
        let hint = name::suggestion(typed.trim_end_matches("-link"), self.names().iter().map(String::as_str));
        anyhow!("there is no target `{typed}`.{hint}\n`skillpack targets` lists all {}", self.targets.len())
    }
}
