//! Which parts to install: the subagents that the chosen skills name, and the kinds that `--with` asks for.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;

use super::finder::Finder;
use super::selection::{files_key, key};
use super::{PartSelection, Slot, references};
use crate::pack::hash::Hash;
use crate::pack::parts::{Kind, Part, Parts};
use crate::pack::{Pack, PackPath, name};
use crate::render::{Chosen, notes};

/// Each key or installed file, with the skills or keys that need it. With none, it is wanted in its own right.
pub type NeededBy = BTreeMap<String, BTreeSet<String>>;

pub struct Wanted<'a> {
    pub selection: &'a PartSelection,
    /// Whether `with` applies to every plugin, and not only to those of the chosen skills.
    pub is_everything: bool,
    /// Whether each skill is installed as a folder of its own name.
    pub is_flat: bool,
    /// Whether this key can be installed.
    pub accepts: &'a dyn Fn(&str) -> bool,
}

/// The parts that come with a choice of skills.
#[derive(Default)]
pub struct Brought {
    pub(super) parts: Parts,
    /// The name that each is installed under, by its index in `parts.items`.
    pub(super) names: BTreeMap<usize, String>,
    /// The installed name of each chosen skill, by its folder.
    pub(super) skills: BTreeMap<PackPath, String>,
    /// The plugin of each chosen skill, by its installed name.
    pub(super) plugins: HashMap<String, usize>,
    /// What `plugin:name` becomes, as nothing has a plugin's namespace once it is installed.
    pub(super) renamed: HashMap<String, String>,
    /// The name of each skill that is not chosen, by its `plugin:name`.
    pub(super) absent: HashMap<String, String>,
    /// The plugin files that parts and skills use, each with its plugin, by the key of their user's files.
    pub(super) files: BTreeMap<String, BTreeSet<(usize, PackPath)>>,
    pub(super) is_flat: bool,
    /// The plugins whose parts `--with` installs.
    in_scope: BTreeSet<usize>,
    /// Every part that was asked for or named, whether or not it could be installed.
    seen: BTreeSet<usize>,
    pub needed_by: NeededBy,
    /// The keys that were asked for or named, and not accepted.
    pub refused: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl Brought {
    pub fn new(pack: &Pack, chosen: &[Chosen], wanted: &Wanted) -> Result<Self> {
        let mut brought = Self::without_parts(pack, chosen, wanted.is_flat);
        if !is_more_than_skills(&brought.parts) {
            return Ok(Self { in_scope: BTreeSet::from([0]), ..brought });
        }
        let parts = std::mem::take(&mut brought.parts);
        brought.in_scope.extend(brought.plugins.values());
        brought.in_scope.extend((0..parts.plugins.len()).filter(|_| wanted.is_everything));
        brought.choose(pack, &parts, chosen, wanted)?;
        brought.parts = parts;
        references::find_files(&mut brought, pack, chosen, wanted.accepts)?;
        Ok(brought)
    }

    /// The chosen skills alone, which may still call each other as `plugin:name`.
    pub fn without_parts(pack: &Pack, chosen: &[Chosen], is_flat: bool) -> Self {
        let (parts, mut brought) = (Parts::find(pack), Self { is_flat, ..Self::default() });
        if !is_more_than_skills(&parts) {
            return Self { parts, ..brought };
        }
        brought.skills = chosen.iter().map(|one| (one.skill.folder.clone(), one.name.clone())).collect();
        brought.plugins = chosen.iter().map(|one| (one.name.clone(), parts.plugin_of(&one.skill.folder))).collect();
        for skill in pack.skills.iter().filter(|_| is_flat) {
            let plugin = &parts.plugins[parts.plugin_of(&skill.folder)].name;
            let calls = [skill.folder.file_name(), &skill.name].map(|name| format!("{plugin}:{name}"));
            match brought.skills.get(&skill.folder) {
                Some(name) => brought.renamed.extend(calls.map(|call| (call, name.clone()))),
                None => brought.absent.extend(calls.map(|call| (call, skill.name.clone()))),
            }
        }
        Self { parts, ..brought }
    }

    /// Every part of the pack's own root, under the names that it has there.
    pub fn of_root(pack: &Pack) -> Self {
        let (parts, mut brought) = (Parts::find(pack), Self::default());
        for (index, part) in parts.of_plugin(0).iter().enumerate() {
            brought.add(&parts, index, plain_name(part));
        }
        Self { parts, ..brought }
    }

    /// Each part with its installed name.
    pub fn items(&self) -> impl Iterator<Item = (&Part, &str)> {
        self.names.iter().map(|(&index, name)| (&self.parts.items[index], name.as_str()))
    }

    pub fn fills(&self, slot: Slot) -> bool {
        self.needed_by.keys().any(|key| Slot::of_key(key) == Some(slot))
    }

    /// Each key with every file of the pack that it is made from.
    pub fn sources(&self) -> impl Iterator<Item = (String, &PackPath)> {
        let files = self.files.iter().flat_map(|(key, files)| files.iter().map(move |(_, path)| (key.clone(), path)));
        self.items().map(|(part, name)| (key(part.kind, name), &part.path)).chain(files)
    }

    /// A hash of the source of each key.
    pub fn digests(&self, pack: &Pack) -> Result<BTreeMap<String, Hash>> {
        let parts = self.items().map(|(part, name)| Ok((key(part.kind, name), part.file.hash()?)));
        let files = self.files.iter().map(|(key, files)| {
            Ok((key.clone(), Hash::of_files(files.iter().map(|(_, path)| (path.as_str(), &pack.tree.files[path])))?))
        });
        parts.chain(files).collect()
    }

    /// The key of every part in the pack.
    pub fn keys_in_pack(&self) -> BTreeSet<String> {
        self.parts.items.iter().zip(installed_names(&self.parts)).map(|(part, name)| key(part.kind, &name)).collect()
    }

    fn choose(&mut self, pack: &Pack, parts: &Parts, chosen: &[Chosen], wanted: &Wanted) -> Result<()> {
        let (names, mut finder) = (LazyCell::new(|| installed_names(parts)), Finder::new(pack, parts));
        let is_asked = |index: &usize| wanted.selection.with.contains(&parts.items[*index].kind);
        let mut starts =
            vec![(None, (0..parts.items.len()).filter(|_| wanted.is_everything).filter(is_asked).collect())];
        let has_agents = parts.items.iter().any(|part| part.kind == Kind::Agents);
        for one in chosen {
            let mut queue = if has_agents { finder.named_by(one)? } else { Vec::new() };
            let beside = (0..parts.items.len()).filter(|&index| parts.items[index].plugin == self.plugins[&one.name]);
            queue.extend(beside.take_while(|_| !wanted.is_everything).filter(is_asked));
            starts.push((Some(&one.name), queue));
        }

        // The subagents that each accepted part names, and the skills that need it.
        let mut reached: BTreeMap<usize, (Vec<usize>, BTreeSet<Option<&String>>)> = BTreeMap::new();
        for (skill, mut queue) in starts {
            while let Some(index) = queue.pop() {
                let part = &parts.items[index];
                if self.seen.insert(index) {
                    let key = key(part.kind, &names[index]);
                    let is_accepted = (wanted.accepts)(&key) && !wanted.selection.leaves_out(&key);
                    // The user may leave a subagent out to keep their own of that name.
                    if is_accepted || wanted.selection.without.contains(&key) {
                        self.rename(parts, part, &names[index]);
                    }
                    if !is_accepted {
                        self.refused.insert(key);
                        continue;
                    }
                    // A description often names other subagents only to say when not to use this one.
                    let body = part.document().map_or("", |document| document.body());
                    reached.insert(index, (finder.named_in(body, part.plugin), BTreeSet::new()));
                }
                if let Some((named, needers)) = reached.get_mut(&index)
                    && !needers.contains(&None)
                    && needers.insert(skill)
                {
                    queue.extend(&*named);
                }
            }
        }
        for (index, (_, needers)) in reached {
            if let Some(key) = self.add(parts, index, names[index].clone()) {
                self.needed_by.entry(key).or_default().extend(needers.into_iter().flatten().cloned());
            }
        }
        Ok(())
    }

    fn rename(&mut self, parts: &Parts, part: &Part, name: &str) {
        for written in [part.name(), &part.stem].into_iter().filter(|_| part.document().is_ok()) {
            let qualified = format!("{}:{}", parts.plugins[part.plugin].name, written.replace('/', ":"));
            self.renamed.insert(qualified, name.replace('/', ":"));
        }
    }

    /// Returns the key under which the part, or an identical one, is installed.
    fn add(&mut self, parts: &Parts, index: usize, name: String) -> Option<String> {
        let (part, key) = (&parts.items[index], key(parts.items[index].kind, &name));
        if let Err(fault) = part.document() {
            let noun = part.kind.noun();
            self.warnings.push(format!("{}:{}: {}; this {noun} is left out", part.path, fault.line, fault.reason));
            return None;
        }
        // An agent that reads no sub-folders gets `git/commit` as `git-commit`.
        let flat = |byte: u8| if byte == b'/' { b'-' } else { byte };
        let is_taken = |other: &str| other.len() == name.len() && other.bytes().map(flat).eq(name.bytes().map(flat));
        match self.names.iter().find(|(first, other)| is_taken(other) && parts.items[**first].kind == part.kind) {
            None => _ = self.names.insert(index, name),
            Some((&first, other)) if differ(&parts.items[first], part) || *other != name => {
                let first = &parts.items[first].path;
                self.warnings.push(format!("{} is left out, as {first} is also called `{name}`", part.path));
                return None;
            }
            Some(_) => {}
        }
        Some(key)
    }

    /// Records that the skills which need `user` need its files too.
    pub(super) fn add_files_of(&mut self, user: &str, files: BTreeSet<(usize, PackPath)>) {
        if !files.is_empty() {
            let skill = || user.split_once('/').map(|(_, name)| name.to_owned()).into_iter().collect();
            self.needed_by.insert(files_key(user), self.needed_by.get(user).cloned().unwrap_or_else(skill));
            self.files.insert(files_key(user), files);
        }
    }

    /// Says which parts got their plugin's name before their own.
    pub fn prefixed(&self) -> Option<String> {
        let names = notes::some(self.items().filter(|(part, name)| plain_name(part) != *name).map(|(_, name)| name));
        (!names.is_empty()).then(|| format!("a name that several plugins use starts with its plugin's: {names}"))
    }

    /// What the plugins of the chosen skills have besides, and how to get it.
    pub fn left_out(&self, selection: &PartSelection) -> Vec<String> {
        let mut counts = BTreeMap::new();
        for (index, part) in self.parts.items.iter().enumerate() {
            let is_unwanted = selection.without.contains(part.kind.word());
            if !self.seen.contains(&index) && self.in_scope.contains(&part.plugin) && !is_unwanted {
                *counts.entry(part.kind).or_insert(0) += 1;
            }
        }
        let mut notes = Vec::new();
        if !counts.is_empty() {
            let what: Vec<_> = counts.iter().map(|(&kind, &count)| Slot::Parts(kind).count(count)).collect();
            let flag: Vec<_> = counts.keys().map(|kind| kind.word()).collect();
            notes.push(format!("left out: {}; add `--with {}` to install that too", what.join(", "), flag.join(",")));
        }
        let plugins = || self.in_scope.iter().map(|&index| &self.parts.plugins[index]);
        let listed = |what: &str, files: Vec<&PackPath>| {
            let more = if files.len() > 1 { format!(" and {} more", files.len() - 1) } else { String::new() };
            files.first().map(|first| format!("{what} ({first}{more})"))
        };
        let hooks = listed("hooks", plugins().flat_map(|plugin| &plugin.hooks).collect());
        let servers = listed("MCP servers", plugins().flat_map(|plugin| &plugin.servers).collect());
        let code: Vec<_> = hooks.into_iter().chain(servers).collect();
        if !code.is_empty() {
            notes.push(format!(
                "left out, because they run code: {}. To get them, add the pack with your agent's own plugin command; \
                 `skillpack build --format plugin` makes a plugin of any pack",
                code.join(" and ")
            ));
        }
        notes
    }
}

fn is_more_than_skills(parts: &Parts) -> bool {
    !parts.items.is_empty() || parts.plugins.iter().any(|plugin| plugin.is_declared)
}

/// A name that two different parts of the pack have gets its plugin's before it, whichever of them is installed.
fn installed_names(parts: &Parts) -> Vec<String> {
    let plain: Vec<_> = parts.items.iter().map(plain_name).collect();
    let mut namesakes: HashMap<_, Vec<&Part>> = HashMap::new();
    for (part, name) in parts.items.iter().zip(&plain) {
        namesakes.entry((part.kind, name)).or_default().push(part);
    }
    let named = parts.items.iter().zip(&plain).map(|(part, name)| {
        match namesakes[&(part.kind, name)].iter().any(|other| other.plugin != part.plugin && differ(part, other)) {
            true => name::slug(&format!("{}-{name}", parts.plugins[part.plugin].name)),
            false => name.clone(),
        }
    });
    named.collect()
}

fn plain_name(part: &Part) -> String {
    // The user types a command's name, so one such as `clean_up` stays as it is.
    let typed = |word: &str| {
        if name::is_safe(word) && word == word.to_lowercase() { word.to_owned() } else { name::slug(word) }
    };
    match part.kind {
        Kind::Agents => name::slug(part.name()),
        _ => part.name().split('/').map(typed).collect::<Vec<_>>().join("/"),
    }
}

fn differ(part: &Part, other: &Part) -> bool {
    other.file.hash().ok() != part.file.hash().ok()
}
