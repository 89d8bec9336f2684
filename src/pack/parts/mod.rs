//! What a pack holds besides skills: subagents, slash commands and rules, and the plugins that group them.

mod discover;
pub mod document;
pub mod json;
pub mod passages;
pub mod references;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::repair::Unreadable;
use super::{File, PackPath};
pub use document::Document;

/// The folder that a plugin was installed in, as Claude Code lets its files write it.
pub const PLUGIN_ROOT: &str = "${CLAUDE_PLUGIN_ROOT}";
/// Claude Code's manifests, which Codex and Copilot read too.
pub const PLUGIN_FILE: &str = ".claude-plugin/plugin.json";
pub const MARKETPLACE_FILE: &str = ".claude-plugin/marketplace.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Agents,
    Commands,
    Rules,
}

#[derive(Default)]
pub struct Parts {
    /// Sorted by root. The first is the pack's own root, whether or not that is declared as a plugin.
    pub plugins: Vec<Plugin>,
    /// Sorted by plugin.
    pub items: Vec<Part>,
    pub marketplaces: Vec<PackPath>,
}

#[derive(Default)]
pub struct Plugin {
    pub root: PackPath,
    pub name: String,
    /// Whether a manifest or a marketplace says that this folder is a plugin.
    pub is_declared: bool,
    /// One for each client that has its own, Claude Code's first.
    pub manifests: Vec<PackPath>,
    /// The files that define hooks. A manifest is among them when it holds hooks itself.
    pub hooks: Vec<PackPath>,
    /// The files that define MCP servers, likewise.
    pub servers: Vec<PackPath>,
}

/// One subagent, command or rule. Its file is not read until it is needed.
pub struct Part {
    pub kind: Kind,
    pub path: PackPath,
    /// An index into `Parts::plugins`.
    pub plugin: usize,
    /// Its path below the folder of its kind, without `suffix`.
    pub stem: String,
    /// The end of its file name, which says whose format it is in.
    pub suffix: &'static str,
    pub file: File,
    document: OnceLock<Result<Document, Unreadable>>,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Agents, Self::Commands, Self::Rules];

    /// As `--with` and a plugin's folders spell it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Agents => "agents",
            Self::Commands => "commands",
            Self::Rules => "rules",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Agents => "subagent",
            Self::Commands => "command",
            Self::Rules => "rule",
        }
    }
}

impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let word = word.trim().to_lowercase();
        let is_called = |kind: &Self| {
            [kind.word(), kind.noun()].iter().any(|own| own.trim_end_matches('s') == word.trim_end_matches('s'))
        };
        Self::ALL.into_iter().find(is_called).ok_or_else(|| match word.starts_with("hook") || word.starts_with("mcp") {
            true => "an install never turns on hooks or MCP servers, since they run code; \
                     `skillpack build --format plugin` makes a plugin that has them"
                .to_owned(),
            false => "the kinds are agents, commands and rules".to_owned(),
        })
    }
}

/// Whether `claude plugin validate` keeps this plugin name for Anthropic. Such a plugin still installs.
pub fn is_reserved_plugin_name(name: &str) -> bool {
    let starts = ["claude-", "anthropic-", "anthropics-", "cc-plugin-"].iter().any(|start| name.starts_with(start));
    starts
        || ["claude", "anthropic", "anthropics"].contains(&name)
        || ["official-claude", "official-anthropic"].iter().any(|words| name.contains(words))
}

impl Parts {
    /// The index of the innermost plugin that holds `path`.
    pub fn plugin_of(&self, path: &PackPath) -> usize {
        let index = |folder: &str| self.plugins.binary_search_by(|plugin| plugin.root.as_str().cmp(folder)).ok();
        [path.as_str()].into_iter().chain(path.ancestors().rev()).find_map(index).unwrap_or(0)
    }

    pub fn of_plugin(&self, plugin: usize) -> &[Part] {
        let start = self.items.partition_point(|part| part.plugin < plugin);
        &self.items[start..self.items.partition_point(|part| part.plugin <= plugin)]
    }
}

impl Part {
    pub fn document(&self) -> Result<&Document, &Unreadable> {
        let read = || {
            let bytes = self.file.read().map_err(|error| Unreadable { line: 1, reason: error.to_string() })?;
            Document::parse(&super::text::decode(&bytes).text, self.suffix)
        };
        self.document.get_or_init(read).as_ref()
    }

    /// A subagent goes by its `name` field, and everything else by its file.
    pub fn name(&self) -> &str {
        let written = || self.document().ok()?.text_of("name");
        match self.kind {
            Kind::Agents => written().unwrap_or_else(|| self.stem.rsplit('/').next().unwrap_or(&self.stem)),
            _ => &self.stem,
        }
    }
}
