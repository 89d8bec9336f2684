//! Everything outside a skill's folder that the skill needs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use super::mention::{Mention, Run};
use super::path::folded;
use super::{File, Pack, PackPath, Result, Skill, limits};

const SCRIPT_EXTENSIONS: &[&str] = &[
    "py", "sh", "bash", "zsh", "fish", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "rb", "pl", "php", "lua",
    "r", "jl", "ps1", "psm1", "bat", "cmd", "go", "rs", "c", "cc", "cpp", "cu", "hip", "java", "kts", "cs", "swift",
];

/// The rules that decide what a skill brings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rules {
    #[default]
    Current,
    /// Those of skillpack 0.1.0, which its locks were written by: every page is followed, any file of `scripts/`
    /// brings that whole folder, and internal skills are installed like the others.
    Released,
}

#[derive(Default)]
pub struct Reach {
    /// Files that belong to no skill, in order.
    pub shared: Vec<PackPath>,
    /// Other skills that it names, by index.
    pub skills: BTreeSet<usize>,
    /// Whether any mention resolves outside its own folder.
    pub looks_outside: bool,
}

/// What the walks of one pack's skills have in common.
#[derive(Default)]
pub(super) struct Memory {
    pages: RwLock<HashMap<(PackPath, Rules), Arc<SharedPage>>>,
    /// The name of every file and folder inside a skill, in lower case.
    own_names: OnceLock<HashSet<String>>,
    /// The skills that the totals include, so that a second walk of one adds nothing.
    counted: Mutex<HashSet<PackPath>>,
    own_bytes: AtomicU64,
    shared_files: AtomicU64,
}

/// The mentions of a shared page, which many skills may reach.
#[derive(Default)]
struct SharedPage {
    /// What every skill takes them to mean, and whether it is run.
    targets: BTreeSet<(PackPath, bool)>,
    /// Those that may mean one of a skill's own files, by index.
    ambiguous: Vec<usize>,
}

impl Rules {
    pub fn sees(self, mention: &Mention) -> bool {
        self == Self::Current || !mention.is_unknown_to_released
    }
}

impl Pack {
    /// Follows mentions from the skill's own Markdown, and on through the pages of shared folders.
    pub fn reach(&self, skill: &Skill) -> Result<Reach> {
        self.reach_by(skill, Rules::Current)
    }

    pub fn reach_by(&self, skill: &Skill, rules: Rules) -> Result<Reach> {
        let memory = &self.memory;
        let is_first = memory.counted.lock().unwrap_or_else(PoisonError::into_inner).insert(skill.folder.clone());
        self.tree.require_read(&skill.folder)?;
        let (mut pages, mut bytes) = (Vec::new(), 0);
        for (path, file) in self.own_files(skill) {
            limits::check_size(path, file.size)?;
            bytes += file.size;
            pages.extend(path.is_markdown().then_some((path, file)));
        }
        limits::PACK_BYTES.charge("the size of the skills", &memory.own_bytes, if is_first { bytes } else { 0 })?;
        let what = "what the skills reach";
        limits::REACHED_FILES.check(what, memory.shared_files.load(Ordering::Relaxed))?;

        let (reach, seen) = (Reach::default(), HashSet::new());
        let mut walk = Walk { pack: self, skill, rules, reach, pages: Vec::new(), seen, bytes };
        for extra in self.manifest.extra.get(&skill.name).into_iter().flatten() {
            walk.add(&PackPath::root().child(extra), false)?;
        }
        for (path, file) in pages {
            walk.follow(path, file.page()?.mentions.iter())?;
        }
        while let Some((path, file)) = walk.pages.pop() {
            walk.follow_shared(path, file)?;
        }
        let mut reach = walk.reach;
        limits::REACHED_FILES.charge(
            what,
            &memory.shared_files,
            if is_first { reach.shared.len() as u64 } else { 0 },
        )?;
        reach.shared.sort();
        reach.shared.shrink_to_fit();
        Ok(reach)
    }

    /// Whether the path is in a shared folder: one at the pack's root, or its namesake in the skill's plugin.
    pub fn is_shared_with(&self, skill: &Skill, path: &PackPath) -> bool {
        let mut inside = skill.folder.ancestors().chain([""]).filter_map(|root| path.below(root));
        inside.any(|inside| {
            let mut rests = self.manifest.shared.iter().filter_map(|shared| inside.strip_prefix(shared.as_str()));
            rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    /// The shared files whose path from the pack's root is that of a different file in the skill's own folder.
    pub fn collisions<'a>(&self, skill: &Skill, reach: &'a Reach) -> Vec<&'a PackPath> {
        let rival = |(path, ours): (&PackPath, &File)| {
            let inside = path.below(&skill.folder)?;
            let shared = &reach.shared[reach.shared.binary_search(&PackPath::root().child(inside)).ok()?];
            (ours.read().ok() != self.tree.get(shared)?.read().ok()).then_some(shared)
        };
        if reach.shared.is_empty() { Vec::new() } else { self.own_files(skill).filter_map(rival).collect() }
    }

    fn shared_page(&self, skill: &Skill, path: &PackPath, mentions: &[Mention], rules: Rules) -> Arc<SharedPage> {
        let key = (path.clone(), rules);
        if let Some(known) = self.memory.pages.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return known.clone();
        }
        let (mut page, mut seen) = (SharedPage::default(), HashSet::new());
        for (index, mention) in mentions.iter().enumerate().filter(|(_, mention)| rules.sees(mention)) {
            let is_run = mention.run != Run::No;
            if !seen.insert((&mention.path, mention.kind, mention.has_base, mention.is_guess, is_run)) {
                continue;
            }
            if self.depends_on_skill(path, mention) {
                page.ambiguous.push(index);
            } else {
                page.targets.extend(self.resolve(skill, path, mention).path().map(|target| (target, is_run)));
            }
        }
        let mut pages = self.memory.pages.write().unwrap_or_else(PoisonError::into_inner);
        pages.entry(key).or_insert(Arc::new(page)).clone()
    }

    /// Whether two skills could resolve this mention of a shared page differently.
    fn depends_on_skill(&self, page: &PackPath, mention: &Mention) -> bool {
        if !mention.has_base && page.parent().join(&mention.path).is_some_and(|beside| self.tree.exists(&beside)) {
            return false;
        }
        let own_names = self.memory.own_names.get_or_init(|| {
            let inside = self
                .skills
                .iter()
                .flat_map(|skill| self.tree.under(&skill.folder).filter_map(|(path, _)| path.below(&skill.folder)));
            inside.flat_map(|path| path.split('/')).map(folded).collect()
        });
        let name = mention.path.rsplit(['/', '\\']).find(|name| !matches!(*name, "" | "."));
        mention.path.starts_with('/')
            || mention.path.contains("..")
            || name.is_none_or(|name| own_names.contains(&folded(name)))
    }
}

struct Walk<'a> {
    pack: &'a Pack,
    skill: &'a Skill,
    rules: Rules,
    reach: Reach,
    /// Shared pages that have not been followed yet.
    pages: Vec<(&'a PackPath, &'a File)>,
    seen: HashSet<PackPath>,
    bytes: u64,
}

impl<'a> Walk<'a> {
    fn follow(&mut self, page: &PackPath, mentions: impl Iterator<Item = &'a Mention>) -> Result<()> {
        let rules = self.rules;
        for mention in mentions.filter(|mention| rules.sees(mention)) {
            if let Some(target) = self.pack.resolve(self.skill, page, mention).path() {
                self.add(&target, mention.run != Run::No)?;
            }
        }
        Ok(())
    }

    fn follow_shared(&mut self, path: &PackPath, file: &'a File) -> Result<()> {
        let mentions = &file.page()?.mentions;
        if mentions.is_empty() {
            return Ok(());
        }
        let page = self.pack.shared_page(self.skill, path, mentions, self.rules);
        page.targets.iter().try_for_each(|(target, is_run)| self.add(target, *is_run))?;
        self.follow(path, page.ambiguous.iter().map(|&index| &mentions[index]))
    }

    fn add(&mut self, target: &PackPath, is_run: bool) -> Result<()> {
        let pack = self.pack;
        if pack.is_own(self.skill, target) || pack.is_installed(target) {
            return Ok(());
        }
        self.reach.looks_outside = true;
        if let Some((index, _)) = pack.skill_containing(target) {
            if !std::ptr::eq(&pack.skills[index], self.skill) {
                self.reach.skills.insert(index);
            }
        } else if let Some((path, file)) = pack.tree.files.get_key_value(target) {
            self.add_file(path, file, is_run)?;
        } else if self.seen.insert(target.clone()) && !pack.holds_skills(target) {
            pack.tree.require_read(target)?;
            for (path, file) in pack.tree.under(target).filter(|(path, _)| !pack.is_installed(path)) {
                self.add_file(path, file, false)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &'a PackPath, file: &'a File, is_run: bool) -> Result<()> {
        let (is_new, is_released) = (self.seen.insert(path.clone()), self.rules == Rules::Released);
        if is_new {
            limits::check_size(path, file.size)?;
            self.bytes += file.size;
            limits::PACK_BYTES.check("what one skill reaches", self.bytes)?;
            self.reach.shared.push(path.clone());
            // Any other page, such as the repository's README, is shipped alone.
            if path.is_markdown() && (is_released || self.pack.is_shared_with(self.skill, path)) {
                self.pages.push((path, file));
            }
        }
        // A script's imports and data files cannot be traced, so it brings its whole folder.
        let scripts = path.ancestors().find(|folder| folder.rsplit('/').next() == Some("scripts"));
        match scripts.filter(|scripts| !self.seen.contains(*scripts)) {
            Some(scripts) if is_run || is_released || is_script(path) => {
                self.add(&PackPath::root().child(scripts), false)
            }
            _ => Ok(()),
        }
    }
}

fn is_script(path: &PackPath) -> bool {
    path.has_extension(SCRIPT_EXTENSIONS) || !path.file_name().contains('.')
}
