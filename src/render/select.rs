//! Which skills to install: those asked for, and those that they lead to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::Selection;
use crate::pack::hash::Hash;
use crate::pack::reach::Reach;
use crate::pack::{Pack, PackPath, SKILL_FILE, Skill, name};

pub struct Chosen<'a> {
    pub skill: &'a Skill,
    pub reach: Reach,
    /// The skill that brought this one, when it was not asked for.
    pub brought_by: Option<&'a Skill>,
}

impl Selection {
    /// Checks what the user typed after `--skill`.
    pub fn typed(pack: &Pack, typed: &[String]) -> Result<Self> {
        if typed.iter().any(|word| word == "*") {
            return Ok(Self::default());
        }
        let only = typed.iter().map(|word| {
            let found = find(pack, word);
            let Some(&index) = found.first() else {
                let names = || pack.skills.iter().map(|skill| skill.name.as_str());
                let hint = name::suggestion(word, names());
                let some = names().take(20).collect::<Vec<_>>().join(", ");
                let more = if pack.skills.len() > 20 { ", ...; `skillpack list` shows all" } else { "" };
                bail!("the pack `{}` has no skill `{word}`.{hint}\nIts skills are: {some}{more}", pack.name());
            };
            let skill = &pack.skills[index];
            let is_ambiguous = found.len() == 1 && find(pack, &skill.name).len() > 1;
            Ok(if is_ambiguous { format!("./{}", skill.folder) } else { skill.name.clone() })
        });
        Ok(Self { only: only.collect::<Result<_>>()?, ..Self::default() })
    }

    /// Sorted by name. A remembered skill that the pack no longer has is passed over.
    pub fn choose<'a>(&self, pack: &'a Pack) -> Result<Vec<Chosen<'a>>> {
        if pack.skills.is_empty() {
            super::check::faults(pack, &[], &mut Vec::new())?;
            bail!(
                "there is no SKILL.md in `{}`, so it has no skills; .gitignore and pack.toml can hide one",
                pack.name()
            );
        }
        let asked: BTreeSet<_> = match self.only.is_empty() {
            true => (0..pack.skills.len()).collect(),
            false => self.only.iter().flat_map(|word| find(pack, word)).collect(),
        };
        let mut next: BTreeMap<_, _> = asked.into_iter().map(|index| (index, None)).collect();
        let mut chosen = BTreeMap::new();
        while !next.is_empty() {
            next.retain(|index, _| !chosen.contains_key(index) && !self.without.contains(&pack.skills[*index].name));
            let round = std::mem::take(&mut next).into_par_iter().map(|(index, brought_by)| {
                let skill = &pack.skills[index];
                Ok((index, Chosen { skill, reach: pack.reach(skill)?, brought_by }))
            });
            for (index, one) in round.collect::<Result<Vec<_>>>()? {
                next.extend(one.reach.skills.iter().map(|&other| (other, Some(one.skill))));
                chosen.insert(index, one);
            }
        }
        let mut chosen: Vec<_> = chosen.into_values().collect();
        chosen.sort_by(|a, b| a.skill.name.cmp(&b.skill.name));
        if chosen.is_empty() {
            bail!(
                "the pack `{}` no longer has any of the skills that were chosen; uninstall it, or name others with --skill",
                pack.name()
            );
        }
        refuse_namesakes(&chosen)?;
        Ok(chosen)
    }
}

impl Chosen<'_> {
    /// A hash of the source files that the skill ships. It depends on neither the target nor the layout.
    pub fn digest(&self, pack: &Pack) -> Result<Hash> {
        let own = pack.own_files(self.skill).map(|(path, file)| (path.below(&self.skill.folder).unwrap_or(path), file));
        let shared = self.reach.shared.iter().map(|path| (path.as_str(), &pack.tree.files[path]));
        Ok(Hash::of_files(own.chain(shared))?)
    }
}

/// The skills that a name or a path stands for.
fn find(pack: &Pack, word: &str) -> Vec<usize> {
    let matching = |test: &dyn Fn(&Skill) -> bool| {
        let found: Vec<_> = (0..pack.skills.len()).filter(|&index| test(&pack.skills[index])).collect();
        (!found.is_empty()).then_some(found)
    };
    let slashed = word.replace('\\', "/");
    let path = PackPath::root().join(slashed.strip_suffix(SKILL_FILE).unwrap_or(&slashed)).filter(|_| !word.is_empty());
    matching(&|skill| skill.name.eq_ignore_ascii_case(word))
        .or_else(|| {
            matching(&|skill| skill.copies.iter().chain([&skill.folder]).any(|folder| Some(folder) == path.as_ref()))
        })
        .or_else(|| matching(&|skill| !word.is_empty() && skill.folder.file_name() == word))
        .unwrap_or_default()
}

fn refuse_namesakes(chosen: &[Chosen]) -> Result<()> {
    let mut first = HashMap::new();
    let mut clashes = Vec::new();
    for skill in chosen.iter().map(|one| one.skill) {
        if let Some(other) = first.insert(&skill.name, &skill.folder) {
            clashes.push(format!("\n  `{}`: {other} and {}", skill.name, skill.folder));
        }
    }
    if !clashes.is_empty() {
        bail!("different skills share a name:{}\nRename one, or choose by folder with --skill PATH", clashes.concat());
    }
    Ok(())
}
