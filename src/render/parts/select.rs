//! Which parts to install: the subagents that the chosen skills name, and the kinds that `--with` asks for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;

use super::references;
use crate::pack::hash::Hash;
use crate::pack::parts::references::{qualified, surroundings, words};
use crate::pack::parts::{Kind, Part, Parts};
use crate::pack::repair::Unreadable;
use crate::pack::{Pack, PackPath, name, text};
use crate::render::Chosen;

/// The parts that come with a choice of skills. It is the same for every agent.
#[derive(Default)]
pub struct Brought {
    pub(super) parts: Parts,
    /// The name that each is installed under, by its index in `parts.items`.
    pub(super) names: BTreeMap<usize, String>,
    /// The installed name of each chosen skill, by its folder.
    pub(super) skills: BTreeMap<PackPath, String>,
    /// What `plugin:name` becomes, as nothing has a plugin's namespace once it is installed.
    pub(super) renamed: HashMap<String, String>,
    /// The files that the parts use, each with its plugin.
    pub(super) files: BTreeSet<(usize, PackPath)>,
    /// The installed skills that need their plugin's root, each with that plugin.
    pub(super) rooted_skills: BTreeMap<String, usize>,
    /// Whether each skill is installed as a folder of its own name.
    pub(super) is_flat: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Brought {
    /// `with` applies to the plugins of the chosen skills, or to every plugin when `is_everything`.
    pub fn new(
        pack: &Pack,
        chosen: &[Chosen],
        with: &BTreeSet<Kind>,
        is_everything: bool,
        is_flat: bool,
    ) -> Result<Self> {
        let mut brought = Self { parts: Parts::find(pack), is_flat, ..Self::default() };
        let parts = &brought.parts;
        let mut in_scope: BTreeSet<_> = chosen.iter().map(|one| parts.plugin_of(&one.skill.folder)).collect();
        in_scope.extend((0..parts.plugins.len()).filter(|_| is_everything));
        let asked = |(_, part): &(usize, &Part)| with.contains(&part.kind) && in_scope.contains(&part.plugin);
        let mut queue: Vec<_> = parts.items.iter().enumerate().filter(asked).map(|(index, _)| index).collect();
        let mut finder = Finder { pack, parts, by_plugin: HashMap::new() };
        if parts.items.iter().any(|part| part.kind == Kind::Agents) {
            for one in chosen {
                let own = pack.own_files(one.skill).map(|(path, _)| path);
                for page in own.chain(one.reach.shared.iter()).filter(|path| is_instructions(path)) {
                    let bytes = pack.tree.files[page].read()?;
                    queue.extend(finder.named_in(&text::decode(&bytes).text, parts.plugin_of(&one.skill.folder)));
                }
            }
        }
        let (mut seen, mut wanted) = (BTreeSet::new(), BTreeSet::new());
        while let Some(index) = queue.pop() {
            let part = &parts.items[index];
            match part.document() {
                _ if !seen.insert(index) => {}
                Ok(document) => {
                    // A description often names other subagents only to say when not to use this one.
                    queue.extend(finder.named_in(document.body(), part.plugin));
                    wanted.insert(index);
                }
                Err(fault) => brought.warnings.push(unreadable(part, fault)),
            }
        }
        brought.notes = left_out(parts, &in_scope, &seen);
        brought.skills = chosen.iter().map(|one| (one.skill.folder.clone(), one.name.clone())).collect();
        brought.name_parts(&wanted)?;
        references::find_files(&mut brought, pack, chosen)?;
        Ok(brought)
    }

    /// Every part of the pack's own root, under the names that it has there.
    pub(super) fn of_root(pack: &Pack) -> Result<Self> {
        let mut brought = Self { parts: Parts::find(pack), ..Self::default() };
        let mut wanted = BTreeSet::new();
        for (index, part) in brought.parts.of_plugin(0).iter().enumerate() {
            match part.document() {
                Ok(_) => _ = wanted.insert(index),
                Err(fault) => brought.warnings.push(unreadable(part, fault)),
            }
        }
        brought.name_parts(&wanted)?;
        brought.renamed.clear();
        Ok(brought)
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.files.is_empty()
    }

    /// Each part with its installed name.
    pub fn items(&self) -> impl Iterator<Item = (&Part, &str)> {
        self.names.iter().map(|(&index, name)| (&self.parts.items[index], name.as_str()))
    }

    /// A hash of the source of each part, as `agents/NAME`, and of the files that they use, as `files`.
    pub fn digests(&self, pack: &Pack) -> Result<BTreeMap<String, Hash>> {
        let mut digests = BTreeMap::new();
        for (part, name) in self.items() {
            digests.insert(format!("{}/{name}", part.kind.word()), part.file.hash()?);
        }
        if !self.files.is_empty() {
            let files = self.files.iter().map(|(_, path)| (path.as_str(), &pack.tree.files[path]));
            digests.insert("files".to_owned(), Hash::of_files(files)?);
        }
        Ok(digests)
    }

    /// A name that two different parts of the pack have gets its plugin's before it, whichever of them is installed.
    fn name_parts(&mut self, wanted: &BTreeSet<usize>) -> Result<()> {
        let parts = &self.parts;
        let plain = |part: &Part| part.name().split('/').map(name::slug).collect::<Vec<_>>().join("/");
        let kinds: BTreeSet<_> = wanted.iter().map(|&index| parts.items[index].kind).collect();
        let mut namesakes: HashMap<_, Vec<&Part>> = HashMap::new();
        for part in parts.items.iter().filter(|part| kinds.contains(&part.kind)) {
            namesakes.entry((part.kind, plain(part))).or_default().push(part);
        }
        let mut taken: HashMap<_, &Part> = HashMap::new();
        for &index in wanted {
            let (part, mut name) = (&parts.items[index], plain(&parts.items[index]));
            let plugin = &parts.plugins[part.plugin].name;
            let differs = |other: &Part| other.file.hash().ok() != part.file.hash().ok();
            if namesakes[&(part.kind, name.clone())].iter().any(|other| other.plugin != part.plugin && differs(other)) {
                name = name::slug(&format!("{plugin}-{name}"));
            }
            for written in [part.name(), &part.stem] {
                self.renamed.insert(format!("{plugin}:{}", written.replace('/', ":")), name.replace('/', ":"));
            }
            match taken.get(&(part.kind, name.replace('/', "-"))) {
                None => {
                    taken.insert((part.kind, name.replace('/', "-")), part);
                    self.names.insert(index, name);
                }
                Some(first) if differs(first) => {
                    self.warnings.push(format!("{} is left out, as {} is also called `{name}`", part.path, first.path));
                }
                Some(_) => {}
            }
        }
        for (folder, name) in self.skills.iter().filter(|_| !wanted.is_empty() && self.is_flat) {
            let plugin = &parts.plugins[parts.plugin_of(folder)].name;
            self.renamed.entry(format!("{plugin}:{}", folder.file_name())).or_insert_with(|| name.clone());
        }
        Ok(())
    }
}

fn unreadable(part: &Part, fault: &Unreadable) -> String {
    format!("{}:{}: {}; this {} is left out", part.path, fault.line, fault.reason, part.kind.noun())
}

/// A README lists everything in its plugin, and tells the agent to run none of it.
fn is_instructions(path: &PackPath) -> bool {
    path.is_markdown() && !["README.md", "CHANGELOG.md"].iter().any(|name| path.file_name().eq_ignore_ascii_case(name))
}

/// Finds the subagents that a text names. A plugin's subagents are read when it is first asked about.
struct Finder<'a> {
    pack: &'a Pack,
    parts: &'a Parts,
    by_plugin: HashMap<usize, HashMap<&'a str, usize>>,
}

impl<'a> Finder<'a> {
    fn agents(&mut self, plugin: usize) -> &HashMap<&'a str, usize> {
        self.by_plugin.entry(plugin).or_insert_with(|| {
            let items = self.parts.items.iter().enumerate();
            let agents = items.filter(|(_, part)| part.plugin == plugin && part.kind == Kind::Agents);
            agents.flat_map(|(index, part)| [(part.stem.as_str(), index), (part.name(), index)]).collect()
        })
    }

    /// Any plugin's as `plugin:name`, and this plugin's by a bare name that is plainly meant as one.
    fn named_in(&mut self, text: &str, plugin: usize) -> Vec<usize> {
        let (pack, mut found) = (self.pack, Vec::<usize>::new());
        for reference in qualified(text) {
            if let Some(other) = self.parts.plugins.iter().position(|other| other.name == reference.plugin) {
                let is_typed = text[..reference.span.start].ends_with('/');
                found.extend(
                    self.agents(other).get(reference.name.rsplit(':').next().unwrap_or_default()).filter(|_| !is_typed),
                );
            }
        }
        let agents = self.agents(plugin);
        for (at, word) in words(if agents.is_empty() { "" } else { text }) {
            let Some(&index) = agents.get(word).filter(|index| !found.contains(index)) else { continue };
            let (before, after) = surroundings(text, at..at + word.len());
            let is_quoted = before.ends_with(['`', '"', '\'', '*', '@']) && !after.starts_with(['/', '.']);
            let [before, after] = [before, after].map(str::to_lowercase);
            let is_beside = after
                .trim_start_matches(['`', '"', '*', ' '])
                .trim_start_matches("sub")
                .trim_start_matches('-')
                .starts_with("agent")
                || ["agent", "agents/", "subagent_type"]
                    .iter()
                    .any(|cue| before.trim_end_matches(['`', '"', '*', ' ', ':', '=']).ends_with(cue));
            let speaks_of_agent = before.contains("agent") || after.contains("agent");
            // A plain word, or the name of a skill, needs more evidence than `security-reviewer` does.
            let is_telling = word.contains(['-', '_']) && !pack.skills.iter().any(|skill| skill.name == word);
            let is_named =
                is_beside || (is_telling && (is_quoted || speaks_of_agent)) || (is_quoted && speaks_of_agent);
            found.extend(is_named.then_some(index));
        }
        found
    }
}

fn left_out(parts: &Parts, in_scope: &BTreeSet<usize>, seen: &BTreeSet<usize>) -> Vec<String> {
    let mut counts = BTreeMap::new();
    for (_, part) in
        parts.items.iter().enumerate().filter(|(index, part)| !seen.contains(index) && in_scope.contains(&part.plugin))
    {
        *counts.entry(part.kind).or_insert(0) += 1;
    }
    let mut notes = Vec::new();
    if !counts.is_empty() {
        let what: Vec<_> = counts
            .iter()
            .map(|(kind, &count)| format!("{count} {}{}", kind.noun(), if count == 1 { "" } else { "s" }))
            .collect();
        let flag: Vec<_> = counts.keys().map(|kind| kind.word()).collect();
        notes.push(format!("left out: {}; `--with {}` installs them", what.join(", "), flag.join(",")));
    }
    let plugins = || in_scope.iter().map(|&index| &parts.plugins[index]);
    let listed = |what: &str, files: Vec<&PackPath>| {
        let more = if files.len() > 1 { format!(" and {} more", files.len() - 1) } else { String::new() };
        files.first().map(|first| format!("{what} ({first}{more})"))
    };
    let hooks = listed("hooks", plugins().flat_map(|plugin| &plugin.hooks).collect());
    let code: Vec<_> = hooks
        .into_iter()
        .chain(listed("MCP servers", plugins().flat_map(|plugin| &plugin.servers).collect()))
        .collect();
    if !code.is_empty() {
        notes.push(format!(
            "left out, because they run code: {}. To get them, add the pack with your agent's own plugin command; \
             `skillpack build --format plugin` makes a plugin of any pack",
            code.join(" and ")
        ));
    }
    notes
}
