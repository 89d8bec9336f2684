//! Makes each path in a page lead, once installed, to what it led to in the source.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};
use percent_encoding::percent_encode_byte;

use super::place::PathMap;
use super::{Chosen, Item, bundle, home};
use crate::pack::frontmatter::Head;
use crate::pack::markdown::Page;
use crate::pack::mention::{Kind, Mention, Run};
use crate::pack::reach::Rules;
use crate::pack::repair::{self, MAX_DESCRIPTION};
use crate::pack::resolve::Resolution;
use crate::pack::text::{self, Edit};
use crate::pack::{File, PackPath, SKILL_FILE, Skill};

/// Dead links that are named for one page. The linter names them all.
const DEAD_LINKS_SHOWN: usize = 3;

#[derive(Default)]
pub struct SkillFiles<'a> {
    /// Installed path, source path and contents.
    pub files: Vec<(PackPath, &'a PackPath, Item)>,
    /// Those of its own files that are not installed byte for byte.
    pub changed: Vec<&'a PackPath>,
    /// Pages outside the shared folders that link to files which are not shipped.
    pub shipped_alone: Vec<&'a PackPath>,
    pub warnings: Vec<String>,
}

/// Rewritten shared pages. Skills that need the same edits to one get the same `File`.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<(PackPath, Edits), File>>);

type Edits = Arc<[Edit]>;

/// One skill's own files, and these shared files.
pub fn skill_files<'a>(
    paths: &PathMap<'a>,
    one: &Chosen<'a>,
    shared: &[&'a PackPath],
    cache: &Cache,
) -> Result<SkillFiles<'a>> {
    let (pack, skill) = (paths.pack, one.skill);
    let mut result = SkillFiles::default();
    let entry = repaired_entry(one, &mut result.warnings)?;
    let own = pack.own_files(skill).map(|(path, file)| (path, file, true));
    for (source, file, is_own) in own.chain(shared.iter().map(|&path| (path, &pack.tree.files[path], false))) {
        let installed = paths.of(skill, source);
        let mut changed = None;
        if source.is_markdown() {
            let repaired = entry.as_ref().filter(|_| *source == skill.entry);
            let page = repaired.unwrap_or(file);
            let rewriter = Rewriter { paths, one, skill, source, installed: &installed };
            changed = match rewriter.edits(page, &mut result)? {
                edits if edits.is_empty() => repaired.cloned(),
                edits if is_own => Some(edited(page, edits.into())?),
                edits => Some(cache.edited(source, page, edits.into())?),
            };
        }
        result.changed.extend((is_own && changed.is_some()).then_some(source));
        let item = match changed {
            Some(mut changed) => {
                changed.executable = file.executable;
                Item::File { file: changed, source: None }
            }
            None => Item::File { file: file.clone(), source: Some(source.clone()) },
        };
        result.files.push((installed, source, item));
    }
    Ok(result)
}

fn edited(page: &File, edits: Edits) -> std::io::Result<File> {
    let page = page.clone();
    File::computed(false, Box::new(move || Ok(text::apply_to_bytes(&page.read()?, &edits))))
}

impl Cache {
    fn edited(&self, source: &PackPath, page: &File, edits: Edits) -> std::io::Result<File> {
        let (key, known) = ((source.clone(), edits.clone()), || self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(file) = known().get(&key) {
            return Ok(file.clone());
        }
        let file = edited(page, edits)?;
        Ok(known().entry(key).or_insert(file).clone())
    }
}

/// The skill's `SKILL.md` with its repairs and its alias, or `None` when it needs neither.
fn repaired_entry(one: &Chosen, warnings: &mut Vec<String>) -> Result<Option<File>> {
    let (skill, entry) = (one.skill, &one.skill.entry);
    let loaded = match &skill.loaded {
        Ok(loaded) => loaded,
        Err(fault) => bail!(
            "{entry}:{}: {}\nFix it (`skillpack lint` shows how), or choose other skills with --skill",
            fault.line,
            fault.reason
        ),
    };
    warnings.extend(loaded.repairs.iter().map(|repair| format!("{entry}: {repair}")));
    warnings.extend(loaded.first_bad_line.map(|line| {
        format!("{entry}:{line}: some bytes are not UTF-8, perhaps Windows-1252 or Latin-1, and the installed copy has U+FFFD in their place; save it as UTF-8")
    }));
    if entry.file_name() != SKILL_FILE {
        warnings.push(format!("{entry}: it is installed as SKILL.md"));
    }
    let is_aliased = one.name != skill.name;
    if !skill.folder.is_root() && skill.folder.file_name() != skill.name && loaded.repairs.is_empty() && !is_aliased {
        warnings.push(format!("{entry}: its name differs from its folder; it is installed as `{}`", skill.name));
    }
    if loaded.description.chars().count() > MAX_DESCRIPTION {
        warnings
            .push(format!("{entry}: its description is over {MAX_DESCRIPTION} characters, so Copilot will drop it"));
    }
    Ok(loaded.text.as_ref().map(|text| File::in_memory(text.clone().into_bytes(), false)))
}

struct Rewriter<'r, 'a> {
    paths: &'r PathMap<'a>,
    one: &'r Chosen<'a>,
    skill: &'a Skill,
    source: &'a PackPath,
    installed: &'r PackPath,
}

impl<'a> Rewriter<'_, 'a> {
    /// What must change in the page. It is copied byte for byte when nothing must.
    fn edits(&self, file: &File, result: &mut SkillFiles<'a>) -> Result<Vec<Edit>> {
        let page = file.page()?;
        let (source, is_entry) = (self.source, *self.source == self.skill.entry);
        result.warnings.extend(page.first_bad_line.map(|line| {
            format!("{source}:{line}: some bytes are not UTF-8, and an agent may misread them; save it as UTF-8")
        }));
        let moves = self.moves(page, result);
        let needs_note = is_entry
            && !self.paths.is_top(self.skill)
            && page.mentions.iter().any(|mention| mention.has_base || mention.run != Run::No);
        let needs_name = is_entry && self.one.name != self.skill.name;
        if moves.is_empty() && !needs_note && !needs_name {
            return Ok(Vec::new());
        }
        let bytes = file.read()?;
        let text = text::decode(&bytes).text;
        let mut edits: Vec<_> = moves.into_iter().map(|(mention, path)| edit(&text, mention, &path)).collect();
        edits.extend(needs_note.then(|| bundle::note(&text)));
        if needs_name {
            let head = Head::parse(&text);
            let Some(block) = head.block().filter(|block| block.get("name").is_some_and(|name| !name.lines.is_empty()))
            else {
                bail!("{source} cannot be given an alias, because `name:` is not on a line of its own");
            };
            edits.push(repair::set_field(&text, block, "name", &self.one.name));
        }
        Ok(edits)
    }

    /// The mentions that must be written differently, each with its new path.
    fn moves<'p>(&self, page: &'p Page, result: &mut SkillFiles<'a>) -> Vec<(&'p Mention, String)> {
        let (pack, rules) = (self.paths.pack, self.one.rules);
        let mut is_alone = rules == Rules::Current
            && !page.mentions.is_empty()
            && !pack.is_own(self.skill, self.source)
            && !pack.is_shared_with(self.skill, self.source);
        let (mut moves, mut dead, mut covered, mut leaves_pack) = (Vec::new(), Vec::new(), 0, false);
        for mention in page.mentions.iter().filter(|mention| !mention.path.is_empty() && rules.sees(mention)) {
            match pack.resolve(self.skill, self.source, mention) {
                _ if mention.span.start < covered => {}
                Resolution::Misspelt(_) if mention.starts_with_placeholder() => {}
                Resolution::Found(target) | Resolution::Misspelt(target) => {
                    covered = mention.span.end;
                    if is_alone && mention.kind == Kind::Link && !self.is_shipped(&target) {
                        result.shipped_alone.push(self.source);
                        is_alone = false;
                    }
                    moves.extend(self.new_path(mention, &target).map(|path| (mention, path)));
                }
                missing if mention.kind == Kind::Link && !mention.is_guess && !mention.is_placeholder() => {
                    leaves_pack |= missing == Resolution::LeavesPack;
                    dead.push(mention.path.as_str());
                }
                _ => {}
            }
        }
        if !dead.is_empty() {
            let mut seen = HashSet::new();
            dead.retain(|path| seen.insert(*path));
            let hidden = dead.len().saturating_sub(DEAD_LINKS_SHOWN);
            let more = if hidden > 0 { format!(" and {hidden} more") } else { String::new() };
            let hint =
                if leaves_pack { "; if this is part of a larger pack, use --from ITS_ROOT --skill NAME" } else { "" };
            dead.truncate(DEAD_LINKS_SHOWN);
            let (source, dead) = (self.source, dead.join(", "));
            result.warnings.push(format!("{source}: dead link, to what is not in the pack: {dead}{more}{hint}"));
        }
        moves
    }

    /// Whether the skill brings this file. Folders and other skills count as shipped.
    fn is_shipped(&self, target: &PackPath) -> bool {
        let pack = self.paths.pack;
        pack.tree.get(target).is_none()
            || pack.skill_containing(target).is_some()
            || self.one.reach.shared.binary_search(target).is_ok()
    }

    /// How to write the path, or `None` when it still leads to the right place.
    fn new_path(&self, mention: &Mention, target: &PackPath) -> Option<String> {
        let (paths, pack) = (self.paths, self.paths.pack);
        let wanted =
            if pack.skill_containing(target).is_some() || pack.tree.get(target).is_some() || !pack.holds_skills(target)
            {
                paths.of(self.skill, target)
            } else if mention.kind != Kind::Link || *target == self.skill.folder {
                return None;
            } else {
                // A folder of skills has no counterpart but the folder that they are installed in.
                paths.bundle.as_ref().map_or_else(PackPath::root, |bundle| bundle.folder.clone())
            };
        let (here, base) = (self.installed.parent(), paths.base(self.skill));
        let slash = if mention.path.ends_with('/') { "/" } else { "" };
        let leads_from = |folder: &PackPath| folder.join(&mention.path).as_ref() == Some(&wanted);
        if let Some(home) = paths.home.filter(|_| pack.skill_containing(target).is_none()) {
            let is_used = mention.has_base || mention.run != Run::No;
            if is_used && home::has_launcher(target) && !is_from_plugin(mention) {
                let launcher = base.child(target);
                return (base.join(&mention.path).as_ref() != Some(&launcher)).then(|| target.to_string());
            }
            // A shared page is read on behalf of any skill, so a path from the skill's folder must work from each.
            let is_from_skill =
                mention.has_base || is_from_plugin(mention) || (mention.kind != Kind::Link && !leads_from(&here));
            if is_from_skill && paths.is_home(self.skill) && !pack.is_own(home, self.source) && !wanted.is_root() {
                return Some(format!("../{wanted}{slash}"));
            }
        }
        let is_nested = !paths.is_top(self.skill) && pack.is_own(self.skill, self.source);
        let is_internal = pack.is_own(self.skill, self.source) && pack.is_own(self.skill, target);
        let from = match mention.kind {
            _ if mention.has_base || is_from_plugin(mention) || (is_nested && mention.run != Run::No) => &base,
            _ if leads_from(&here) => return None,
            _ if is_nested => &here,
            Kind::Link if !is_internal || !leads_from(&base) => &here,
            _ => &base,
        };
        (!leads_from(from)).then(|| wanted.seen_from(from) + slash)
    }
}

fn is_from_plugin(mention: &Mention) -> bool {
    mention.kind != Kind::Link && mention.path.starts_with('/')
}

fn edit(text: &str, mention: &Mention, path: &str) -> Edit {
    const SPECIAL: &str = " \"#%&'()<>?[]`|";
    let is_quoted = mention.has_base || text[..mention.span.start].ends_with(['"', '\'']);
    let written = if mention.kind == Kind::Link {
        path.chars()
            .map(|c| if SPECIAL.contains(c) { percent_encode_byte(c as u8).to_owned() } else { c.to_string() })
            .collect()
    } else if is_from_plugin(mention) {
        format!("${{CLAUDE_SKILL_DIR}}/{path}")
    } else if mention.run != Run::No && !is_quoted && path.contains(|c| SPECIAL.contains(c) || matches!(c, '$' | ';')) {
        format!("'{}'", path.replace('\'', "'\\''"))
    } else if mention.run == Run::Directly && !mention.has_base && !path.contains('/') {
        format!("./{path}")
    } else {
        path.to_owned()
    };
    Edit::new(mention.span.clone(), written)
}
