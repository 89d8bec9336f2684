//! Finds the plugins of a pack, and the parts in each.

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use serde_json::Value;

use super::{Kind, MARKETPLACE_FILE, PLUGIN_FILE, Part, Parts, Plugin, json};
use crate::pack::{MANIFEST_FILE, Pack, PackPath};

const MANIFESTS: &[&str] =
    &[PLUGIN_FILE, ".codex-plugin/plugin.json", ".cursor-plugin/plugin.json", ".github/plugin/plugin.json"];
/// Where parts sit in a plugin. Of two with one name, the first is kept: the other is a copy for another client.
const FOLDERS: &[(Kind, &str)] = &[
    (Kind::Agents, "agents"),
    (Kind::Agents, ".claude/agents"),
    (Kind::Agents, ".cursor/agents"),
    (Kind::Agents, ".github/agents"),
    (Kind::Commands, "commands"),
    (Kind::Commands, "prompts"),
    (Kind::Commands, ".claude/commands"),
    (Kind::Commands, ".cursor/commands"),
    (Kind::Commands, ".github/prompts"),
    (Kind::Commands, ".gemini/commands"),
    (Kind::Rules, "rules"),
    (Kind::Rules, "instructions"),
    (Kind::Rules, ".cursor/rules"),
    (Kind::Rules, ".claude/rules"),
    (Kind::Rules, ".github/instructions"),
];
/// A manifest below one of these is a sample or test data.
const SAMPLES: &[&str] = &["test", "tests", "fixtures", "testdata", "evals", "examples", "templates", "references"];

impl Parts {
    pub fn find(pack: &Pack) -> Self {
        let mut parts = Self::default();
        let mut roots = BTreeMap::from([(PackPath::root(), Declaration::default())]);
        for path in pack.tree.files.keys().filter(|path| path.ends_with(".json")) {
            if let Some(root) = root_of(pack, path, MARKETPLACE_FILE) {
                for (folder, entry) in json::read(pack, path).iter().flat_map(|value| json::local_plugins(&root, value))
                {
                    if folder.is_root() || pack.tree.is_folder(&folder) {
                        roots.entry(folder).or_default().entries.push((path.clone(), entry.clone()));
                    }
                }
                parts.marketplaces.push(path.clone());
            } else if let Some(root) = MANIFESTS.iter().find_map(|manifest| root_of(pack, path, manifest)) {
                roots.entry(root).or_default().manifests.push(path.clone());
            }
        }
        for (root, declaration) in roots {
            parts.add_plugin(pack, root, declaration);
        }
        parts
    }

    fn add_plugin(&mut self, pack: &Pack, root: PackPath, Declaration { manifests, entries }: Declaration) {
        let is_declared = !manifests.is_empty() || !entries.is_empty();
        let read = manifests.iter().filter_map(|path| Some((path.clone(), json::read(pack, path)?)));
        let settings: Vec<_> = read.chain(entries).collect();
        let folder_name = if root.is_root() { pack.name() } else { root.file_name() };
        let name = settings.iter().find_map(|(_, value)| value["name"].as_str()).unwrap_or(folder_name).to_owned();
        let listed = |key: &'static str| {
            settings.iter().flat_map(move |(_, value)| json::strings(&value[key])).filter_map(|path| root.join(path))
        };
        let defining = |key: &'static str, usual: &str| {
            let inline = settings.iter().filter(|(_, value)| value[key].as_object().is_some_and(|map| !map.is_empty()));
            let files = [root.child(usual)].into_iter().chain(listed(key)).filter(|path| pack.tree.get(path).is_some());
            let mut files: Vec<_> = files.chain(inline.map(|(path, _)| path.clone())).collect();
            files.sort();
            files.dedup();
            files
        };
        let (hooks, servers) = (defining("hooks", "hooks/hooks.json"), defining("mcpServers", ".mcp.json"));

        let is_authored = root.is_root() && pack.tree.get(MANIFEST_FILE).is_some();
        let usual = FOLDERS.iter().map(|&(kind, folder)| {
            let is_certain = folder.starts_with('.') || is_authored || (is_declared && kind != Kind::Rules);
            (kind, root.child(folder), is_certain)
        });
        let named = Kind::ALL.into_iter().flat_map(|kind| listed(kind.word()).map(move |path| (kind, path, true)));
        let (mut taken, mut seen) = (HashSet::new(), HashSet::new());
        for (kind, place, is_certain) in usual.chain(named).filter(|(_, place, _)| *place != root) {
            for part in parts_at(pack, kind, &place, self.plugins.len()) {
                let is_part = is_certain || part.looks_like_one();
                if is_part && seen.insert(part.path.clone()) && taken.insert((kind, part.stem.clone())) {
                    self.items.push(part);
                }
            }
        }
        self.plugins.push(Plugin { root, name, is_declared, manifests, hooks, servers });
    }
}

/// What says that a folder is a plugin.
#[derive(Default)]
struct Declaration {
    manifests: Vec<PackPath>,
    /// Marketplaces, each with its entry for the folder.
    entries: Vec<(PackPath, Value)>,
}

/// The folder that `path` is this manifest of.
fn root_of(pack: &Pack, path: &PackPath, manifest: &str) -> Option<PackPath> {
    let above = path.strip_suffix(manifest).filter(|above| above.is_empty() || above.ends_with('/'))?;
    let is_sample = above.split('/').any(|name| SAMPLES.contains(&name));
    let is_payload = pack.skill_containing(path).is_some_and(|(_, inside)| inside != manifest);
    PackPath::root().join(above).filter(|_| !is_sample && !is_payload && !pack.is_installed(path))
}

/// The files of one kind in a folder, or the one file that `place` is.
fn parts_at<'a>(pack: &'a Pack, kind: Kind, place: &'a PackPath, plugin: usize) -> impl Iterator<Item = Part> {
    let suffixes: &[&'static str] = match (kind, place.file_name()) {
        (Kind::Agents, _) => &[".agent.md", ".md"],
        (Kind::Commands, "prompts") => &[".prompt.md"],
        (Kind::Commands, _) => &[".prompt.md", ".md", ".toml"],
        (Kind::Rules, "instructions") => &[".instructions.md"],
        (Kind::Rules, _) => &[".instructions.md", ".mdc", ".md"],
    };
    let files = pack.tree.files.get_key_value(place).into_iter().chain(pack.tree.under(place));
    files.filter_map(move |(path, file)| {
        let inside = path.below(place).filter(|inside| !inside.is_empty()).unwrap_or(path.file_name());
        let (stem, suffix) = suffixes.iter().find_map(|suffix| Some((inside.strip_suffix(suffix)?, *suffix)))?;
        let is_page =
            ["README.md", "AGENTS.md", "CLAUDE.md"].iter().any(|name| path.file_name().eq_ignore_ascii_case(name));
        let is_in_skill =
            pack.skill_containing(path).is_some_and(|(index, _)| !place.is_within(&pack.skills[index].folder));
        let is_hidden = inside.split('/').any(|name| name.starts_with(['.', '_']));
        (!is_page && !is_in_skill && !is_hidden && !pack.is_installed(path)).then(|| Part {
            kind,
            path: path.clone(),
            plugin,
            stem: stem.to_owned(),
            suffix,
            file: file.clone(),
            document: OnceLock::new(),
        })
    })
}

impl Part {
    /// Outside a plugin, a folder called `agents` or `rules` may hold anything, so its files have to show what they are.
    fn looks_like_one(&self) -> bool {
        let keys: &[&str] = match self.kind {
            _ if !matches!(self.suffix, ".md" | ".toml") => return true,
            Kind::Agents | Kind::Commands => &["description"],
            Kind::Rules => &["paths", "globs", "alwaysApply", "applyTo"],
        };
        self.document().is_ok_and(|document| keys.iter().any(|key| document.get(key).is_some()))
    }
}
