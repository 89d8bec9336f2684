//! The `parts` table of a target's row.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::pack::PackPath;
use crate::pack::parts::Kind;
use crate::render::target::Override;

/// It is beside the skills folder, since an agent would load every Markdown file in `agents/` as a subagent.
pub const FILES_FOLDER: &str = "plugin-files";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Forms {
    /// The agent's own folder in a project, which holds a folder for each kind.
    pub project: Option<PackPath>,
    pub global: Option<String>,
    pub env: Vec<Override>,
    agents: Option<Form>,
    commands: Option<Form>,
    rules: Option<Form>,
    /// The agent's name for each of Claude Code's tools.
    pub tools: BTreeMap<String, String>,
}

/// How one kind of part is written for one agent.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Form {
    pub folder: PackPath,
    /// Whether the agent has no such folder for the user.
    pub project_only: bool,
    /// Whether the agent reads sub-folders. If not, `git/commit` is installed as `git-commit`.
    pub nested: bool,
    /// A source file with this suffix is in the agent's own format, and is not converted.
    pub native: Option<String>,
    /// What follows the part's name in each file that is written, with that file's template.
    pub files: BTreeMap<String, String>,
    /// The keys of a converted part that the templates carry over.
    pub reads: Vec<String>,
    /// What stands for `$ARGUMENTS`, if the agent has another word.
    pub arguments: Option<String>,
    /// What stands for `` !`COMMAND` ``, likewise.
    pub run: Option<String>,
}

/// One of an agent's folders, other than its skills folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Parts(Kind),
    /// The scripts and pages of a plugin that its parts use.
    Files,
}

impl Slot {
    pub const ALL: [Self; 4] =
        [Self::Parts(Kind::Agents), Self::Parts(Kind::Commands), Self::Parts(Kind::Rules), Self::Files];

    pub fn noun(self) -> &'static str {
        if let Self::Parts(kind) = self { kind.noun() } else { "plugin file" }
    }

    /// `1 subagent`, `2 rules`.
    pub fn count(self, number: usize) -> String {
        format!("{number} {}{}", self.noun(), if number == 1 { "" } else { "s" })
    }
}

impl Forms {
    pub fn of(&self, kind: Kind) -> Option<&Form> {
        match kind {
            Kind::Agents => self.agents.as_ref(),
            Kind::Commands => self.commands.as_ref(),
            Kind::Rules => self.rules.as_ref(),
        }
    }

    /// A kind's folder inside the agent's own, if it has one in this scope.
    pub fn folder(&self, kind: Kind, is_global: bool) -> Option<&PackPath> {
        let form = self.of(kind).filter(|form| !(form.folder.is_root() || (is_global && form.project_only)))?;
        Some(&form.folder)
    }

    /// The names of templates, to be replaced by their text.
    pub(in crate::render) fn templates(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.agents, &mut self.commands, &mut self.rules]
            .into_iter()
            .flatten()
            .flat_map(|form| form.files.values_mut())
    }
}
