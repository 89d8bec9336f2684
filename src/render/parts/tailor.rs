//! A pass over rendered skills that fits their text to the agents that will read the folder.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::Result;
use rayon::prelude::*;

use super::selection::skill_files_key;
use super::{Brought, Site, passages};
use crate::pack::frontmatter::Head;
use crate::pack::parts::passages::MARKS;
use crate::pack::parts::references::rooted;
use crate::pack::text::{self, Edit, Encoding};
use crate::pack::{File, PackPath, SKILL_FILE};
use crate::render::{Item, RenderedFiles, Target};

const SKILL_DIR: &str = "${CLAUDE_SKILL_DIR}";
pub(super) const PROJECT_DIR: &str = "${CLAUDE_PROJECT_DIR}";
const ARGUMENTS: &str = "$ARGUMENTS";
/// What stands for `$ARGUMENTS` where nothing expands it.
const ARGUMENTS_IN_WORDS: &str = "<the user's arguments>";
/// A page with none of these needs no change, unless parts are renamed.
static CUES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let cues = MARKS.into_iter().chain([SKILL_DIR, PROJECT_DIR, ARGUMENTS, "CLAUDE_PLUGIN_ROOT"]);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(cues).expect("a short list of literals")
});

/// Returns the files that it changed, as they were. Run it before link mode, which copies what is changed.
pub fn tailor(
    files: &mut RenderedFiles,
    readers: &[&Target],
    site: &Site,
    brought: &Brought,
) -> Result<Vec<(PackPath, Item)>> {
    let pass = Pass { files, readers, site, brought };
    let pages = files.items.par_iter().filter(|(path, _)| path.is_markdown());
    let changes =
        pages.filter_map(|(path, item)| pass.page(path, item.file()?).transpose()).collect::<Result<Vec<_>>>()?;
    if let Some(first) = changes.iter().find(|change| change.is_mixed) {
        let titles: Vec<_> = readers.iter().map(|reader| reader.title.as_str()).collect();
        files.notes.push(format!(
            "{} has passages for some agents only, and its folder is shared ({}): each is kept, under a line that says \
             whom it is for",
            first.path,
            titles.join(", ")
        ));
    }
    let mut replaced = Vec::new();
    for change in changes {
        if change.has_faults {
            files.warnings.push(format!(
                "{}: a `skillpack-only` passage is malformed; `skillpack lint` shows where",
                change.path
            ));
        }
        if let Some(file) = change.file {
            let old = files.items.insert(change.path.clone(), Item::File { file, source: None });
            replaced.extend(old.map(|item| (change.path, item)));
        }
    }
    Ok(replaced)
}

struct Pass<'a> {
    files: &'a RenderedFiles,
    readers: &'a [&'a Target],
    site: &'a Site,
    brought: &'a Brought,
}

struct Change {
    path: PackPath,
    file: Option<File>,
    is_mixed: bool,
    has_faults: bool,
}

impl Pass<'_> {
    fn page(&self, path: &PackPath, file: &File) -> Result<Option<Change>> {
        let bytes = file.read()?;
        if self.brought.renamed.is_empty() && !CUES.is_match(&*bytes) {
            return Ok(None);
        }
        let decoded = text::decode(&bytes);
        if decoded.encoding == Encoding::Legacy {
            return Ok(None);
        }
        let resolved = passages::resolve(&decoded.text, self.readers);
        let text = resolved.fields.iter().fold(resolved.text, |text, yaml| passages::set_fields(&text, yaml));
        let mut edits = self.brought.name_edits(self.brought.plugins.get(path.top()).copied(), &text);
        edits.extend(self.root_edits(path, &text));
        edits.extend(self.variable_edits(path, &text));
        let text = text::apply(&text, edits);
        let file = (text != decoded.text).then(|| File::in_memory(decoded.encoding.encode(&text), file.executable));
        Ok(Some(Change { path: path.clone(), file, is_mixed: resolved.is_mixed, has_faults: resolved.has_faults }))
    }

    /// Points what is left of the plugin's root variable at the copy of that plugin.
    fn root_edits(&self, path: &PackPath, text: &str) -> Vec<Edit> {
        let is_rooted = |_: &&String| self.brought.files.contains_key(&skill_files_key(path.top()));
        let Some(files) = self.site.files.as_ref().filter(is_rooted) else { return Vec::new() };
        let plugin = self.brought.plugins[path.top()];
        let copy = self.brought.copy_of(plugin, &self.brought.parts.plugins[plugin].root);
        rooted(text).map(|used| Edit::new(used.variable, format!("{files}/{copy}"))).collect()
    }

    /// A variable stays where every reader expands it, and where the page only explains it.
    fn variable_edits(&self, path: &PackPath, text: &str) -> Vec<Edit> {
        let Some(skills) = &self.site.skills else { return Vec::new() };
        let uses = |variable: &'static str| {
            let is_expanded = self.readers.iter().all(|reader| reader.expands.iter().any(|known| known == variable));
            let found = text.match_indices(variable).filter(move |_| !is_expanded);
            found.map(move |(at, _)| (at..at + variable.len(), &text[..at], &text[at + variable.len()..]))
        };
        let home = PackPath::root().child(path.top());
        let mut edits = Vec::new();
        for (span, before, after) in uses(SKILL_DIR) {
            let is_used = match after.trim_start_matches('"').strip_prefix('/') {
                Some(rest) => self.exists(&home, rest),
                None => before.ends_with(['"', '=']) || before.ends_with("cd "),
            };
            let folder =
                if before.ends_with("](") { home.seen_from(&path.parent()) } else { format!("{skills}/{home}") };
            edits.extend(is_used.then(|| Edit::new(span, folder)));
        }
        if path.below(&home) != Some(SKILL_FILE) {
            return edits;
        }
        let head = Head::parse(text);
        let body = head.block().map_or(0, |block| block.fences.body);
        let in_commands =
            uses(PROJECT_DIR).filter(|(span, _, after)| span.start >= body && after.starts_with(['/', '"']));
        edits.extend(in_commands.map(|(span, ..)| Edit::new(span, ".")));
        // A skill that declares no arguments and says the word many times is about writing skills.
        let declares =
            head.block().is_some_and(|block| block.get("argument-hint").or(block.get("arguments")).is_some());
        if declares || uses(ARGUMENTS).count() <= 2 {
            let whole = uses(ARGUMENTS).filter(|(span, _, after)| span.start >= body && !after.starts_with(['[', '_']));
            edits.extend(whole.map(|(span, ..)| Edit::new(span, ARGUMENTS_IN_WORDS)));
        }
        edits
    }

    /// Whether the path at the start of `rest`, or its folder, is installed.
    fn exists(&self, home: &PackPath, rest: &str) -> bool {
        let word = rest.split(|c: char| !c.is_alphanumeric() && !"_-./@+".contains(c)).next().unwrap_or_default();
        let Some(path) = home.join(if word.ends_with("..") { word } else { word.trim_end_matches('.') }) else {
            return false;
        };
        let items = &self.files.items;
        let is_folder = |folder: &PackPath| crate::pack::tree::below(items, folder).next().is_some();
        items.contains_key(&path) || is_folder(&path) || (path.parent() != *home && is_folder(&path.parent()))
    }
}
