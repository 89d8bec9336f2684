//! Keeps the names and paths in a part working once it is installed away from its plugin.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Brought, Site};
use crate::pack::markdown::Page;
use crate::pack::mention::Kind as MentionKind;
use crate::pack::parts::references::{qualified, rooted, words};
use crate::pack::parts::{Kind, Parts};
use crate::pack::text::{self, Edit, Span};
use crate::pack::{Pack, PackPath, name};
use crate::render::Chosen;

/// Top folders of a plugin that nothing uses at run time.
const UNUSED: &[&str] = &["test", "tests", "evals"];

/// Each place in `text`, the file at `from`, that names the plugin's root or something in it.
pub fn paths_in(pack: &Pack, root: &PackPath, from: &PackPath, text: &str) -> Vec<(Span, PackPath)> {
    let mut paths = rooted_paths(pack, root, text);
    let page = if from.is_markdown() { Page::parse(text) } else { Page::default() };
    for mention in page.mentions.iter().filter(|mention| !mention.is_guess && !mention.path.starts_with('/')) {
        let (mut span, is_file) =
            (mention.span.clone(), |path: &PackPath| pack.tree.get(path).is_some() && path.is_within(root));
        let base = text[..span.start].strip_suffix("{baseDir}/").filter(|_| mention.has_base);
        let is_relative = !mention.has_base && (mention.kind == MentionKind::Link || mention.path.starts_with("../"));
        let beside = from.parent().join(&mention.path).filter(|_| is_relative);
        // From the root of a repository, `scripts/build.sh` is as likely to be the user's.
        let is_plugins = |path: &PackPath| {
            base.is_some()
                || (!mention.has_base
                    && mention.path.contains('/')
                    && (!root.is_root() || pack.skill_containing(path).is_some()))
        };
        span.start = base.map_or(span.start, str::len);
        let target = beside.filter(is_file).or_else(|| root.join(&mention.path).filter(is_file).filter(is_plugins));
        paths.extend(target.map(|path| (span, path)));
    }
    paths
}

/// The uses of the root variable. The root alone is left out of a page that only explains the variable.
fn rooted_paths(pack: &Pack, root: &PackPath, text: &str) -> Vec<(Span, PackPath)> {
    let (mut paths, mut bare, mut is_sample) = (Vec::new(), Vec::new(), false);
    for used in rooted(text) {
        match root.join(used.path).filter(|path| path.is_within(root)) {
            Some(path) if path == *root => bare.push((used.variable, path)),
            Some(path) if pack.tree.exists(&path) => {
                let slash = usize::from(used.path.ends_with('/'));
                paths.push((used.variable.start..used.end - slash, path));
            }
            _ => is_sample = true,
        }
    }
    let is_in_command =
        |(span, _): &(Span, _)| text[..span.start].ends_with(['"', '=']) || text[..span.start].ends_with("cd ");
    if !is_sample && (!paths.is_empty() || bare.iter().any(is_in_command)) {
        paths.extend(bare);
    }
    paths
}

/// Fills in the files that the parts use, and the skills that need their whole plugin.
pub(super) fn find_files(brought: &mut Brought, pack: &Pack, chosen: &[Chosen]) -> Result<()> {
    let mut files = BTreeSet::new();
    let mut queue: Vec<_> = brought.items().map(|(part, _)| (part.plugin, part.path.clone())).collect();
    let mut targets = Vec::new();
    for one in chosen.iter().filter(|_| brought.is_flat) {
        let plugin = brought.parts.plugin_of(&one.skill.folder);
        let root = &brought.parts.plugins[plugin].root;
        if brought.parts.plugins[plugin].is_declared {
            let bytes = pack.tree.files[&one.skill.entry].read()?;
            if rooted_paths(pack, root, &text::decode(&bytes).text).iter().any(|(_, path)| path == root) {
                brought.rooted_skills.insert(brought.skills[&one.skill.folder].clone(), plugin);
                targets.push((plugin, root.clone()));
            }
        }
    }
    let mut expanded = BTreeSet::new();
    loop {
        for (plugin, target) in targets.drain(..).filter(|target| expanded.insert(target.clone())) {
            for path in needed_for(pack, &brought.parts, plugin, &target) {
                if files.insert((plugin, path.clone())) && path.is_markdown() {
                    queue.push((plugin, path.clone()));
                }
            }
        }
        let Some((plugin, path)) = queue.pop() else { break };
        let bytes = pack.tree.files[&path].read()?;
        let named = paths_in(pack, &brought.parts.plugins[plugin].root, &path, &text::decode(&bytes).text);
        let elsewhere = named.into_iter().filter(|(_, target)| brought.in_skill(pack, target).is_none());
        targets.extend(elsewhere.map(|(_, target)| (plugin, target)));
    }
    brought.files = files;
    Ok(())
}

/// A page or a data file comes alone, and a script with its top folder, since its imports cannot be traced.
pub fn needed_for<'a>(pack: &'a Pack, parts: &Parts, plugin: usize, target: &PackPath) -> Vec<&'a PackPath> {
    let root = &parts.plugins[plugin].root;
    let top = |path: &'a PackPath| path.below(root).unwrap_or(path).split('/').next().unwrap_or_default();
    let folder = match pack.tree.files.get_key_value(target) {
        Some((path, file)) if !file.executable && !path.has_extension(&["py", "sh", "js", "mjs", "ts", "rb"]) => {
            return vec![path];
        }
        Some((path, _)) if path.parent() == *root => return vec![path],
        Some((path, _)) => pack
            .skill_containing(path)
            .map_or_else(|| root.child(top(path)), |(index, _)| pack.skills[index].folder.clone()),
        None => target.clone(),
    };
    let is_used = |path: &&'a PackPath| folder != *root || !(top(path).starts_with('.') || UNUSED.contains(&top(path)));
    let files = pack.tree.under(&folder).map(|(path, _)| path).filter(is_used);
    files.filter(|path| parts.plugin_of(path) == plugin && !pack.is_installed(path)).collect()
}

impl Brought {
    /// Where a path of the pack is in the skills folder, if an installed skill holds it.
    fn in_skill(&self, pack: &Pack, path: &PackPath) -> Option<String> {
        let (index, inside) = pack.skill_containing(path).filter(|_| self.is_flat)?;
        let name = self.skills.get(&pack.skills[index].folder)?;
        Some(if inside.is_empty() { name.clone() } else { format!("{name}/{inside}") })
    }

    /// Where a plugin's file is in the folder of such files.
    pub(super) fn copy_of(&self, plugin: usize, path: &PackPath) -> PackPath {
        let plugin = &self.parts.plugins[plugin];
        let folder = PackPath::root().child(&name::slug(&plugin.name));
        path.below(&plugin.root)
            .filter(|inside| !inside.is_empty())
            .map_or(folder.clone(), |inside| folder.child(inside))
    }

    pub(super) fn path_edits(&self, pack: &Pack, plugin: usize, from: &PackPath, text: &str, site: &Site) -> Vec<Edit> {
        let named = paths_in(pack, &self.parts.plugins[plugin].root, from, text);
        let edits = named.into_iter().filter_map(|(span, target)| {
            let mut path = match self.in_skill(pack, &target) {
                Some(inside) => format!("{}/{inside}", site.skills.as_ref()?),
                None => format!("{}/{}", site.files.as_ref()?, self.copy_of(plugin, &target)),
            };
            // In `"${CLAUDE_PLUGIN_ROOT}"/x.sh` the quote closes inside what is replaced.
            path.extend(text[span.clone()].chars().filter(|c| matches!(c, '\\' | '"')));
            Some(Edit::new(span, path))
        });
        edits.collect()
    }

    /// `plugin` is the one that the text is from, where that is known.
    pub(super) fn name_edits(&self, plugin: Option<usize>, text: &str) -> Vec<Edit> {
        let renamed = |span: Span| Some(Edit::new(span.clone(), self.renamed.get(&text[span])?));
        let mut edits: Vec<_> = qualified(text).filter_map(|reference| renamed(reference.span)).collect();
        let moved: Vec<_> =
            self.items().filter(|(part, name)| Some(part.plugin) == plugin && part.name() != *name).collect();
        for (at, word) in words(if moved.is_empty() { "" } else { text }) {
            let (before, after) = (&text[..at], &text[at + word.len()..]);
            let is_call = |kind| match kind {
                Kind::Agents => {
                    before.ends_with(['`', '"', '*']) && after.starts_with(['`', '"', '*'])
                        || after.starts_with(" agent")
                        || after.starts_with(" subagent")
                        || before.ends_with("agent: ")
                        || before.ends_with("_type: ")
                }
                Kind::Commands => before.ends_with("`/") || before.ends_with(" /") || before.ends_with("\n/"),
                Kind::Rules => false,
            };
            let meant = moved
                .iter()
                .find(|(part, _)| part.name() == word && is_call(part.kind) && !after.starts_with([':', '/']));
            edits.extend(meant.map(|(_, name)| Edit::new(at..at + word.len(), *name)));
        }
        edits
    }
}
