//! Which skills to install: those asked for, and those that they lead to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::Selection;
use super::find::Finder;
use crate::pack::hash::Hash;
use crate::pack::reach::{Reach, Rules};
use crate::pack::{Pack, Skill};

pub struct Chosen<'a> {
    pub skill: &'a Skill,
    /// The name that it is installed under: its own, or an alias.
    pub name: String,
    pub reach: Reach,
    /// The installed names of the other skills that it links to, whether or not they are chosen.
    pub needs: BTreeSet<String>,
    /// The skill that brought this one, when it was not asked for.
    pub brought_by: Option<&'a Skill>,
    pub rules: Rules,
    /// Whether it was asked for only as one of all the pack's skills.
    pub(super) is_one_of_all: bool,
    /// Those of `needs` that it did not bring, because of `--no-deps` or because they are internal.
    pub(super) not_brought: Vec<String>,
}

impl Selection {
    /// Sorted by name. A remembered skill that the pack no longer has is passed over.
    pub fn choose<'a>(&self, pack: &'a Pack) -> Result<Vec<Chosen<'a>>> {
        self.choose_keeping(pack, &BTreeSet::new())
    }

    /// The same, but an internal skill whose name is in `kept` counts as an ordinary one.
    pub fn choose_keeping<'a>(&self, pack: &'a Pack, kept: &BTreeSet<String>) -> Result<Vec<Chosen<'a>>> {
        self.choose_by(pack, Rules::Current, kept)
    }

    /// What skillpack 0.1.0 chose, so that a lock which it wrote gives the same files and digests.
    pub fn choose_as_released<'a>(&self, pack: &'a Pack) -> Result<Vec<Chosen<'a>>> {
        self.choose_by(pack, Rules::Released, &BTreeSet::new())
    }

    fn choose_by<'a>(&self, pack: &'a Pack, rules: Rules, kept: &BTreeSet<String>) -> Result<Vec<Chosen<'a>>> {
        require_skills(pack)?;
        let finder = Finder::new(pack, rules);
        let aliases = self.aliases_by_index(&finder)?;
        let name_of = |index: usize| aliases.get(&index).copied().unwrap_or(&pack.skills[index].name);
        let find_all = |words: &BTreeSet<String>| -> HashSet<usize> {
            words.iter().flat_map(|word| finder.find(self.aliases.get(word).unwrap_or(word))).collect()
        };
        let (named, alone) = (find_all(&self.only), find_all(&self.no_deps));
        let is_hidden = |index: usize| {
            let skill = &pack.skills[index];
            let is_kept = || kept.contains(&skill.name) && finder.find(&skill.name).contains(&index);
            let is_named = || named.contains(&index) || aliases.contains_key(&index);
            rules == Rules::Current && skill.is_internal() && !is_named() && !is_kept()
        };
        let is_asked = |&index: &usize| if self.is_everything() { !is_hidden(index) } else { named.contains(&index) };

        let mut next: BTreeMap<_, _> = (0..pack.skills.len()).filter(is_asked).map(|index| (index, None)).collect();
        let mut chosen = BTreeMap::new();
        while !next.is_empty() {
            next.retain(|&index, _| !chosen.contains_key(&index) && !self.without.contains(name_of(index)));
            let brings = |index: usize, other: usize| !alone.contains(&index) && !is_hidden(other);
            let round = std::mem::take(&mut next).into_par_iter().map(|(index, brought_by)| {
                let skill = &pack.skills[index];
                let reach = pack.reach_by(skill, rules)?;
                let others = || reach.skills.iter().copied();
                let one = Chosen {
                    skill,
                    name: name_of(index).clone(),
                    needs: others().map(name_of).cloned().collect(),
                    not_brought: others().filter(|&other| !brings(index, other)).map(name_of).cloned().collect(),
                    is_one_of_all: self.is_everything(),
                    reach,
                    brought_by,
                    rules,
                };
                Ok((index, one))
            });
            for (index, one) in round.collect::<Result<Vec<_>>>()? {
                let brought = one.reach.skills.iter().filter(|&&other| brings(index, other));
                next.extend(brought.map(|&other| (other, Some(one.skill))));
                chosen.insert(index, one);
            }
        }
        let mut chosen: Vec<_> = chosen.into_values().collect();
        chosen.sort_by(|a, b| a.name.cmp(&b.name));
        if chosen.is_empty() && self.is_everything() && (0..pack.skills.len()).all(is_hidden) {
            let names = super::notes::some(pack.skills.iter().map(|skill| skill.name.as_str()));
            bail!(
                "the pack `{}` has only internal skills and test fixtures ({names}); name one with --skill",
                pack.name()
            );
        }
        if chosen.is_empty() {
            bail!(
                "the pack `{}` no longer has any of the skills that were chosen; uninstall it, or name others with --skill",
                pack.name()
            );
        }
        refuse_namesakes(&chosen)?;
        Ok(chosen)
    }

    /// An alias that was uninstalled gives way to the skill's own name, when that is asked for, or to another alias.
    fn aliases_by_index(&self, finder: &Finder) -> Result<HashMap<usize, &String>> {
        let mut aliases = HashMap::new();
        let is_named_plainly = |index: usize| {
            self.only.iter().any(|word| !self.aliases.contains_key(word) && finder.find(word).contains(&index))
        };
        let (removed, wanted): (Vec<_>, Vec<_>) =
            self.aliases.iter().partition(|(alias, _)| self.without.contains(*alias));
        for (alias, word) in wanted {
            require_alias(alias)?;
            for index in finder.find(word) {
                if let Some(other) = aliases.insert(index, alias) {
                    bail!(
                        "`{word}` would be installed as both `{other}` and `{alias}`; a skill has one name, so remove one first"
                    );
                }
            }
        }
        for (alias, word) in removed {
            for index in finder.find(word).into_iter().filter(|&index| !is_named_plainly(index)) {
                aliases.entry(index).or_insert(alias);
            }
        }
        Ok(aliases)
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

pub fn require_skills(pack: &Pack) -> Result<()> {
    if pack.skills.is_empty() {
        super::check::faults(pack, &[], &mut Vec::new())?;
        pack.tree.require_read("")?;
        bail!("there is no SKILL.md in `{}`, so it has no skills; .gitignore and pack.toml can hide one", pack.name());
    }
    Ok(())
}

/// An alias becomes a folder's name, and may come from a cloned lock.
pub(super) fn require_alias(alias: &str) -> Result<()> {
    use crate::pack::name;
    match name::fault(alias).or_else(|| (!name::is_safe(alias)).then(|| "cannot be a folder's name".to_owned())) {
        Some(fault) => bail!("the alias {alias:?} {fault}"),
        None => Ok(()),
    }
}

fn refuse_namesakes(chosen: &[Chosen]) -> Result<()> {
    let pairs: Vec<_> = chosen.iter().zip(&chosen[1..]).filter(|(first, second)| first.name == second.name).collect();
    let Some((_, example)) = pairs.first() else { return Ok(()) };
    let clashes = pairs.iter().map(|(a, b)| format!("\n  `{}`: {} and {}", a.name, a.skill.folder, b.skill.folder));
    bail!(
        "different skills share a name:{}\nChoose by folder with --skill PATH, or give one another name with --skill ./{}=NEW-NAME",
        clashes.collect::<String>(),
        example.skill.folder.as_str()
    )
}
