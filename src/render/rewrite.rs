//! Makes each path in a page lead, once installed, to what it led to in the source.

use anyhow::{Result, bail};
use percent_encoding::percent_encode_byte;

use super::place::PathMap;
use super::{Chosen, Item, bundle};
use crate::pack::markdown::Page;
use crate::pack::mention::{Kind, Mention, Run};
use crate::pack::repair::MAX_DESCRIPTION;
use crate::pack::resolve::Resolution;
use crate::pack::text::{self, Edit, Encoding};
use crate::pack::{File, PackPath, Skill};

/// Dead links that are named for one page. The linter names them all.
const DEAD_LINKS_SHOWN: usize = 3;

#[derive(Default)]
pub struct Part<'a> {
    /// Installed path, source path and contents.
    pub files: Vec<(PackPath, &'a PackPath, Item)>,
    pub warnings: Vec<String>,
}

/// One skill's own files and the shared files that it reaches.
pub fn skill_files<'a>(placement: &PathMap<'a>, chosen: &'a Chosen) -> Result<Part<'a>> {
    let (pack, skill) = (placement.pack, chosen.skill);
    let mut part = Part::default();
    let repaired = repaired_entry(skill, &mut part.warnings)?;
    let shared = chosen.reach.shared.iter().map(|path| (path, &pack.tree.files[path]));
    for (source, file) in pack.own_files(skill).chain(shared) {
        let installed = placement.of(skill, source);
        let rewriter = Rewriter { placement, skill, source, installed: &installed };
        let changed = match source.is_markdown() {
            true => rewriter.page(file, repaired.filter(|_| *source == skill.entry), &mut part.warnings)?,
            false => None,
        };
        let item = match changed {
            Some(bytes) => Item::File { file: File::in_memory(bytes, file.executable), source: None },
            None => Item::File { file: file.clone(), source: Some(source.clone()) },
        };
        part.files.push((installed, source, item));
    }
    Ok(part)
}

fn repaired_entry<'a>(skill: &'a Skill, warnings: &mut Vec<String>) -> Result<Option<&'a str>> {
    let entry = &skill.entry;
    let loaded = match &skill.loaded {
        Ok(loaded) => loaded,
        Err(fault) => bail!(
            "{entry}:{}: {}\nMend it (`skillpack lint` shows how), or choose other skills with --skill",
            fault.line,
            fault.reason
        ),
    };
    warnings.extend(loaded.repairs.iter().map(|repair| format!("{entry}: {repair}")));
    if entry.file_name() != crate::pack::SKILL_FILE {
        warnings.push(format!("{entry}: it is installed as SKILL.md"));
    }
    if !skill.folder.is_root() && skill.folder.file_name() != skill.name && loaded.repairs.is_empty() {
        warnings.push(format!("{entry}: its name differs from its folder; it is installed as `{}`", skill.name));
    }
    if loaded.description.chars().count() > MAX_DESCRIPTION {
        warnings
            .push(format!("{entry}: its description is over {MAX_DESCRIPTION} characters, so Copilot will drop it"));
    }
    Ok(loaded.text.as_deref())
}

struct Rewriter<'a> {
    placement: &'a PathMap<'a>,
    skill: &'a Skill,
    source: &'a PackPath,
    installed: &'a PackPath,
}

impl Rewriter<'_> {
    /// The new contents, or `None` when the file can be copied as it is.
    fn page(&self, file: &File, repaired: Option<&str>, warnings: &mut Vec<String>) -> Result<Option<Vec<u8>>> {
        let reparsed = repaired.map(Page::parse);
        let page = reparsed.as_ref().map_or_else(|| file.page(), Ok)?;
        let (mut moves, mut dead, mut covered, mut leaves_pack) = (Vec::new(), Vec::new(), 0, false);
        for mention in page.mentions.iter().filter(|mention| !mention.path.is_empty()) {
            match self.placement.pack.resolve(self.skill, self.source, mention) {
                _ if mention.span.start < covered => {}
                Resolution::Found(target) | Resolution::Misspelt(target) => {
                    covered = mention.span.end;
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
            let more = if dead.len() > DEAD_LINKS_SHOWN {
                format!(" and {} more", dead.len() - DEAD_LINKS_SHOWN)
            } else {
                String::new()
            };
            let hint =
                if leaves_pack { "; if this is part of a larger pack, use --from ITS_ROOT --skill NAME" } else { "" };
            dead.truncate(DEAD_LINKS_SHOWN);
            warnings.push(format!(
                "{}: dead link, to what is not in the pack: {}{more}{hint}",
                self.source,
                dead.join(", ")
            ));
        }
        let needs_note = *self.source == self.skill.entry
            && !self.placement.is_top(self.skill)
            && page.mentions.iter().any(|mention| mention.has_base || mention.run != Run::No);
        if moves.is_empty() && !needs_note {
            return Ok(repaired.map(Vec::from));
        }
        let bytes = file.read()?;
        let decoded = text::decode(&bytes);
        let (text, encoding) = repaired.map_or((&*decoded.text, decoded.encoding), |text| (text, Encoding::Utf8));
        let mut edits: Vec<_> = moves.into_iter().map(|(mention, path)| edit(text, mention, &path)).collect();
        edits.extend(needs_note.then(|| bundle::note(text)));
        Ok(Some(encoding.encode(&text::apply(text, edits))))
    }

    /// How to write the path, or `None` when it still leads to the right place.
    fn new_path(&self, mention: &Mention, target: &PackPath) -> Option<String> {
        let (placement, pack) = (self.placement, self.placement.pack);
        let wanted =
            if pack.skill_containing(target).is_some() || pack.tree.get(target).is_some() || !pack.holds_skills(target)
            {
                placement.of(self.skill, target)
            } else if mention.kind != Kind::Link || *target == self.skill.folder {
                return None;
            } else {
                // A folder of skills has no counterpart but the folder that they are installed in.
                placement.bundle.as_ref().map_or_else(PackPath::root, |bundle| bundle.folder.clone())
            };
        let (here, base) = (self.installed.parent(), placement.base(self.skill));
        let leads_from = |folder: &PackPath| folder.join(&mention.path).as_ref() == Some(&wanted);
        let is_nested = !placement.is_top(self.skill) && pack.is_own(self.skill, self.source);
        let is_internal = pack.is_own(self.skill, self.source) && pack.is_own(self.skill, target);
        let from = match mention.kind {
            _ if mention.has_base || is_from_plugin(mention) || (is_nested && mention.run != Run::No) => &base,
            _ if leads_from(&here) => return None,
            _ if is_nested => &here,
            Kind::Link if !is_internal || !leads_from(&base) => &here,
            _ => &base,
        };
        let slash = if mention.path.ends_with('/') { "/" } else { "" };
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
