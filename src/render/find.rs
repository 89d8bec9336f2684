//! From what the user typed after `--skill` to skills: names, folders, patterns and aliases.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::{Selection, select};
use crate::pack::reach::Rules;
use crate::pack::{Pack, PackPath, SKILL_FILE, Skill, name};

const NEAREST_SHOWN: usize = 5;
const NAMES_SHOWN: usize = 20;

impl Selection {
    /// Checks what the user typed after `--skill`. A pattern or a folder stands for the skills that it matches now.
    pub fn typed(pack: &Pack, typed: &[String]) -> Result<Self> {
        let mut selection = Self::default();
        if typed.is_empty() {
            return Ok(selection);
        }
        select::require_skills(pack)?;
        let finder = Finder::new(pack, Rules::Current);
        for word in typed.iter().filter(|word| *word != "*") {
            let Some((word, alias)) = word.rsplit_once('=').filter(|_| finder.find(word).is_empty()) else {
                selection.only.extend(finder.words_for(word)?);
                continue;
            };
            select::require_alias(alias)?;
            let found = finder.search(word)?;
            let [index] = found[..] else {
                let folders = super::notes::some(found.iter().map(|&index| pack.skills[index].folder.as_str()));
                bail!(
                    "an alias is for one skill, and `{word}` matches {}: {folders}; name one by its folder",
                    found.len()
                );
            };
            let stored = finder.word_for(index);
            if pack.skills[index].name == alias {
                selection.only.insert(stored);
                continue;
            }
            selection.only.insert(alias.to_owned());
            if let Some(other) =
                selection.aliases.insert(alias.to_owned(), stored.clone()).filter(|other| *other != stored)
            {
                bail!("`{other}` and `{stored}` cannot both be installed as `{alias}`");
            }
        }
        if typed.iter().any(|word| word == "*") {
            selection.only.clear();
        }
        Ok(selection)
    }
}

pub struct Finder<'a> {
    pack: &'a Pack,
    rules: Rules,
    by_name: HashMap<String, Vec<usize>>,
}

impl<'a> Finder<'a> {
    pub fn new(pack: &'a Pack, rules: Rules) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (index, skill) in pack.skills.iter().enumerate() {
            by_name.entry(skill.name.to_ascii_lowercase()).or_default().push(index);
        }
        Self { pack, rules, by_name }
    }

    /// The skills that a stored word stands for: a name, a skill's folder, or the last part of one.
    pub fn find(&self, word: &str) -> Vec<usize> {
        let is_at = |path: &PackPath, skill: &Skill| skill.folder == *path || skill.copies.contains(path);
        let by_path = || {
            let path = as_path(word)?;
            let inner = self.pack.skill_containing(if path.is_root() { SKILL_FILE } else { &path });
            inner.map(|(index, _)| vec![index]).filter(|found| is_at(&path, &self.pack.skills[found[0]]))
        };
        let by_last_part = || self.matching(|skill| !word.is_empty() && skill.folder.file_name() == word);
        let found = self.by_name.get(&word.to_ascii_lowercase()).cloned().or_else(by_path).unwrap_or_else(by_last_part);
        self.prefer_public(found)
    }

    /// What to store for a typed word.
    fn words_for(&self, word: &str) -> Result<Vec<String>> {
        Ok(match self.by_name.get(&word.to_ascii_lowercase()) {
            // Namesakes are refused later, all at once.
            Some(found) if self.find(word).len() > 1 => vec![self.pack.skills[found[0]].name.clone()],
            _ => self.search(word)?.into_iter().map(|index| self.word_for(index)).collect(),
        })
    }

    /// A skill's name, or its folder when another skill has that name too.
    fn word_for(&self, index: usize) -> String {
        let skill = &self.pack.skills[index];
        let is_ambiguous = self.by_name[&skill.name.to_ascii_lowercase()].len() > 1;
        if is_ambiguous { format!("./{}", skill.folder) } else { skill.name.clone() }
    }

    /// The skills that a typed word stands for: as in `find`, or a pattern, a folder of skills, or a file of one.
    fn search(&self, word: &str) -> Result<Vec<usize>> {
        let mut found = self.find(word);
        if found.is_empty() && word.contains(['*', '?', '[']) {
            let glob = globset::GlobBuilder::new(word.trim_start_matches("./")).case_insensitive(true).build();
            let pattern = glob.with_context(|| format!("`{word}` is not a valid pattern"))?.compile_matcher();
            found =
                self.matching(|skill| pattern.is_match(if word.contains('/') { &*skill.folder } else { &skill.name }));
        }
        if let Some(path) = as_path(word).filter(|_| found.is_empty()) {
            found =
                self.matching(|skill| skill.copies.iter().chain([&skill.folder]).any(|folder| folder.is_within(&path)));
            if found.is_empty() && self.pack.tree.exists(&path) {
                let around = self.pack.skill_containing(&path).or_else(|| self.pack.skill_containing(SKILL_FILE));
                found.extend(around.map(|(index, _)| index));
            }
        }
        if found.is_empty() {
            bail!("the pack `{}` has no skill `{word}`.{}", self.pack.name(), self.hint(word));
        }
        Ok(self.prefer_public(found))
    }

    fn matching(&self, test: impl Fn(&Skill) -> bool) -> Vec<usize> {
        (0..self.pack.skills.len()).filter(|&index| test(&self.pack.skills[index])).collect()
    }

    /// Internal skills count only when nothing else matches.
    fn prefer_public(&self, mut found: Vec<usize>) -> Vec<usize> {
        let is_public = |&index: &usize| !self.pack.skills[index].is_internal();
        if self.rules == Rules::Current && found.iter().any(is_public) {
            found.retain(is_public);
        }
        found
    }

    fn hint(&self, word: &str) -> String {
        let near = nearest(self.pack, word);
        let question = match &near[..] {
            [] => String::new(),
            [one] => format!(" Did you mean `{one}`?"),
            [first @ .., last] => format!(" Did you mean `{}` or `{last}`?", first.join("`, `")),
        };
        let names: Vec<_> = self.pack.skills.iter().map(|skill| skill.name.as_str()).collect();
        match names.len() {
            ..=NAMES_SHOWN => format!("{question}\nIts skills are: {}", names.join(", ")),
            count => format!("{question}\nIt has {count} skills; `skillpack list --from SOURCE WORD` searches them"),
        }
    }
}

/// The names that a half-remembered one most likely stands for, best first.
pub fn nearest<'a>(pack: &'a Pack, typed: &str) -> Vec<&'a str> {
    let typed = typed.to_lowercase();
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let wanted = words(&typed);
    let is_slip = |typed: &str, known: &str| name::closest(typed, [known]).is_some();
    // Lower is better: a slip of the keyboard, then all the words, then some, then the words in the description.
    let rank = |skill: &Skill| {
        let (parts, about) = (words(&skill.name), skill.description().to_lowercase());
        let has =
            |word: &&String| parts.iter().any(|part| part.contains(*word) || (word.len() > 3 && is_slip(word, part)));
        match wanted.len() - wanted.iter().filter(has).count() {
            _ if is_slip(&typed, &skill.name) => Some(0),
            _ if wanted.is_empty() => None,
            _ if parts.concat().contains(&wanted.concat()) => Some(1),
            missing if missing * 2 <= wanted.len() => Some(1 + missing),
            _ => wanted.iter().all(|word| about.contains(word)).then_some(usize::MAX),
        }
    };
    let ranked = pack.skills.iter().filter_map(|skill| {
        Some((rank(skill)?, strsim::damerau_levenshtein(&typed, &skill.name), skill.name.as_str()))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable();
    ranked.dedup();
    let best = ranked.first().map_or(0, |(rank, ..)| *rank);
    let near = ranked.into_iter().take_while(|(rank, ..)| *rank <= best.max(1));
    near.map(|(.., name)| name).take(NEAREST_SHOWN).collect()
}

fn as_path(word: &str) -> Option<PackPath> {
    let slashed = word.replace('\\', "/");
    PackPath::root().join(slashed.strip_suffix(SKILL_FILE).unwrap_or(&slashed)).filter(|_| !word.is_empty())
}
