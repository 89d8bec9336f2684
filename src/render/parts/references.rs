//! Keeps the names and paths in a part working once it is installed away from its plugin.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::selection::{key, skill_files_key};
use super::{Brought, Site};
use crate::pack::markdown::Page;
use crate::pack::mention::{Kind as MentionKind, is_in_capitals};
use crate::pack::parts::references::{qualified, rooted, words};
use crate::pack::parts::{Kind, Parts, Plugin};
use crate::pack::text::{self, Edit, Span};
use crate::pack::{Pack, PackPath, name};
use crate::render::Chosen;

pub const SCRIPTS: &[&str] = &["py", "sh", "js", "mjs", "ts", "rb"];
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
            // `scripts/NAME.py` stands for any file of that folder.
            Some(path)
                if is_in_capitals(path.file_name())
                    && used.path.contains('/')
                    && pack.tree.is_folder(&path.parent()) =>
            {
                paths.push((used.variable.start..used.end - path.file_name().len() - 1, path.parent()));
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

/// Fills in the files that each part uses, and those of each skill that needs its whole plugin.
pub(super) fn find_files(
    brought: &mut Brought,
    pack: &Pack,
    chosen: &[Chosen],
    accepts: &dyn Fn(&str) -> bool,
) -> Result<()> {
    let (mut users, mut named) = (Vec::new(), HashMap::new());
    for (part, name) in brought.items() {
        let targets = brought.paths_outside_skills(pack, part.plugin, &part.path)?;
        users.push((key(part.kind, name), part.plugin, targets));
    }
    for one in chosen.iter().filter(|one| brought.is_flat && accepts(&skill_files_key(&one.name))) {
        let plugin = brought.plugins[&one.name];
        let Plugin { root, is_declared: true, .. } = &brought.parts.plugins[plugin] else { continue };
        let bytes = pack.tree.files[&one.skill.entry].read()?;
        if rooted_paths(pack, root, &text::decode(&bytes).text).iter().any(|(_, path)| path == root) {
            users.push((format!("skills/{}", one.name), plugin, vec![root.clone()]));
        }
    }
    for (user, plugin, mut targets) in users {
        let (mut files, mut expanded) = (BTreeSet::new(), BTreeSet::new());
        while let Some(target) = targets.pop() {
            let is_new = expanded.insert(target.clone());
            for path in is_new.then(|| needed_for(pack, &brought.parts, plugin, &target)).into_iter().flatten() {
                if files.insert((plugin, path.clone())) && (path.is_markdown() || path.has_extension(SCRIPTS)) {
                    if let Entry::Vacant(entry) = named.entry((plugin, path)) {
                        entry.insert(match path.is_markdown() {
                            true => brought.paths_outside_skills(pack, plugin, path)?,
                            false => read_by_script(pack, &brought.parts.plugins[plugin].root, path)?,
                        });
                    }
                    targets.extend(named[&(plugin, path)].iter().cloned());
                }
            }
        }
        brought.add_files_of(&user, files);
    }
    Ok(())
}

/// The plugin's top folders that a script names from above its own: as `../data`, `$PLUGIN_ROOT/data` or
/// `parent / "data"`.
fn read_by_script(pack: &Pack, root: &PackPath, script: &PackPath) -> Result<Vec<PackPath>> {
    let bytes = pack.tree.files[script].read()?;
    let text = text::decode(&bytes).text;
    let is_from_above = |&(at, word): &(usize, &str)| {
        let before = text[..at].trim_end_matches(['/', ' ', '"', '\'', ',', '}', ')']);
        let ends_with = |cue: &&str| {
            before.get(before.len().saturating_sub(cue.len())..).is_some_and(|end| end.eq_ignore_ascii_case(cue))
        };
        text[before.len()..at].contains(['/', ','])
            && ["..", ".parent", "plugin_root", "pluginroot", "plugin_dir"].iter().any(ends_with)
            && !UNUSED.contains(&word)
    };
    let named = words(&text).filter(is_from_above).map(|(_, word)| root.child(word));
    Ok(named.filter(|folder| pack.tree.is_folder(folder)).collect())
}

/// A page or a data file comes alone, and a script with its top folder, since its imports cannot be traced.
pub fn needed_for<'a>(pack: &'a Pack, parts: &Parts, plugin: usize, target: &PackPath) -> Vec<&'a PackPath> {
    let root = &parts.plugins[plugin].root;
    let top = |path: &'a PackPath| path.below(root).unwrap_or(path).split('/').next().unwrap_or_default();
    let folder = match pack.tree.files.get_key_value(target) {
        Some((path, file)) if !file.executable && !path.has_extension(SCRIPTS) => {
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
    /// What a page names in its plugin, less what the installed skills already hold.
    fn paths_outside_skills(&self, pack: &Pack, plugin: usize, page: &PackPath) -> Result<Vec<PackPath>> {
        let bytes = pack.tree.files[page].read()?;
        let named = paths_in(pack, &self.parts.plugins[plugin].root, page, &text::decode(&bytes).text);
        Ok(named.into_iter().map(|(_, path)| path).filter(|path| self.in_skill(pack, path).is_none()).collect())
    }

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
            let is_before_noun = || {
                [" agent", " subagent"]
                    .iter()
                    .any(|noun| after.strip_prefix(noun).is_some_and(|rest| !rest.starts_with(char::is_alphabetic)))
            };
            let is_another_plugins = || {
                let owner = before.trim_end().trim_end_matches("'s").rsplit(' ').next().unwrap_or_default();
                self.parts.plugins.iter().position(|one| one.name == owner).is_some_and(|one| Some(one) != plugin)
            };
            let is_call = |kind| match kind {
                Kind::Agents => {
                    before.ends_with(['`', '"', '*']) && after.starts_with(['`', '"', '*'])
                        || is_before_noun() && !is_another_plugins()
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
