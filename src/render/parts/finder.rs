//! Finds the subagents that a text names.

use std::collections::HashMap;

use anyhow::Result;

use crate::pack::parts::references::{qualified, surroundings, words};
use crate::pack::parts::{Kind, Parts};
use crate::pack::{Pack, PackPath, text};
use crate::render::Chosen;

/// A plugin's subagents are read when it is first asked about.
pub struct Finder<'a> {
    pack: &'a Pack,
    parts: &'a Parts,
    by_plugin: HashMap<usize, HashMap<&'a str, usize>>,
}

impl<'a> Finder<'a> {
    pub fn new(pack: &'a Pack, parts: &'a Parts) -> Self {
        Self { pack, parts, by_plugin: HashMap::new() }
    }

    pub fn named_by(&mut self, one: &Chosen) -> Result<Vec<usize>> {
        let (pack, mut found) = (self.pack, Vec::new());
        let own = pack.own_files(one.skill).map(|(path, _)| path);
        for page in own.chain(&one.reach.shared).filter(|path| is_instructions(path)) {
            let bytes = pack.tree.files[page].read()?;
            found.extend(self.named_in(&text::decode(&bytes).text, self.parts.plugin_of(&one.skill.folder)));
        }
        Ok(found)
    }

    fn agents(&mut self, plugin: usize) -> &HashMap<&'a str, usize> {
        self.by_plugin.entry(plugin).or_insert_with(|| {
            let items = self.parts.items.iter().enumerate();
            let agents = items.filter(|(_, part)| part.plugin == plugin && part.kind == Kind::Agents);
            agents.flat_map(|(index, part)| [(part.stem.as_str(), index), (part.name(), index)]).collect()
        })
    }

    /// Any plugin's as `plugin:name`, and this plugin's by a bare name that is plainly meant as one.
    pub fn named_in(&mut self, text: &str, plugin: usize) -> Vec<usize> {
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

/// A README lists everything in its plugin, and tells the agent to run none of it.
fn is_instructions(path: &PackPath) -> bool {
    path.is_markdown() && !["README.md", "CHANGELOG.md"].iter().any(|name| path.file_name().eq_ignore_ascii_case(name))
}
