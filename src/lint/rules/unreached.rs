//! Files that nothing leads an agent to.

use std::collections::{BTreeSet, HashSet};

use aho_corasick::AhoCorasick;

use super::{Check, Context, Group, Level, Located, Reach, Result, Rule, Shipped, Skill, files};
use crate::pack::parts::references::rooted;
use crate::pack::{MANIFEST_FILE, Pack, PackPath, text};

pub(super) static GROUP: Group =
    Group { rules: &[&UNREACHED_FILE], checks: &[Check::Shipped(check_own), Check::Pack(check_shared)] };

pub static UNREACHED_FILE: Rule = Rule {
    name: "unreached-file",
    level: Level::Info,
    finds: "a file that no link, path, folder mention or import leads to",
    why: "An agent reads only what it is pointed at. Licences, signatures, READMEs, dot files, `evals/`, `tests/` and \
          `agents/` are exempt.",
    example: "references/old-notes.md",
    help: "mention it in SKILL.md, or remove it",
};

fn check_own(shipped: &mut Shipped, found: &mut Located) -> Result<()> {
    let unreached = own_files(shipped.pack, shipped.skill, shipped.reach, &shipped.own)?;
    if shipped.skill.folder.is_root() {
        // The rest of a repository is not the skill's to answer for.
        shipped.own.retain(|path| !unreached.contains(path));
        return Ok(());
    }
    for path in unreached.into_iter().filter(|path| !is_exempt(path)) {
        found.push((path.clone(), UNREACHED_FILE.on_file("nothing that the skill reaches names this file")));
    }
    Ok(())
}

/// Those of a skill's own files that cannot be reached from its `SKILL.md`.
fn own_files<'a>(
    pack: &'a Pack,
    skill: &'a Skill,
    reach: &'a Reach,
    own: &[&'a PackPath],
) -> Result<BTreeSet<&'a PackPath>> {
    let mut left: BTreeSet<_> = own.iter().copied().filter(|path| **path != skill.entry).collect();
    let mut queue: Vec<_> = reach.shared.iter().filter(|path| path.is_markdown()).chain([&skill.entry]).collect();
    let (mut unsearched, mut expanded) = (Vec::new(), HashSet::new());
    while !left.is_empty() {
        let Some(path) = queue.pop() else {
            queue = named_in(pack, &std::mem::take(&mut unsearched), &mut left)?;
            if queue.is_empty() {
                break;
            }
            continue;
        };
        unsearched.push(path);
        let mentions = if path.is_markdown() { &pack.tree.files[path].page()?.mentions[..] } else { &[] };
        let targets = mentions.iter().filter_map(|mention| pack.resolve(skill, path, mention).path());
        for target in targets.filter(|target| *target != skill.folder && expanded.insert(target.clone())) {
            let file = pack.tree.files.get_key_value(&target);
            let files = file.into_iter().chain(pack.tree.under(&target)).map(|(path, _)| path);
            queue.extend(files.filter(|path| left.remove(path)));
        }
    }
    Ok(left)
}

/// Only a pack with a `pack.toml` says that its shared folders are there for its skills.
fn check_shared(context: &Context, found: &mut Located) -> Result<()> {
    let pack = context.pack;
    if !context.is_whole_pack
        || pack.tree.get(MANIFEST_FILE).is_none()
        || pack.skills.iter().any(|skill| skill.folder.is_root())
    {
        return Ok(());
    }
    let reached: HashSet<_> = context.skills.iter().flat_map(|(_, reach)| &reach.shared).collect();
    // A subagent or a command may bring the whole folder of what it names.
    let mut of_parts = HashSet::new();
    for part in &context.parts.items {
        let (root, bytes) = (&context.parts.plugins[part.plugin].root, part.file.read()?);
        let text = text::decode(&bytes).text;
        of_parts.extend(rooted(&text).filter_map(|used| root.join(used.path.split('/').next()?)));
    }
    let folders = pack.manifest.shared.iter().filter(|folder| !of_parts.contains(folder.as_str()));
    for (path, _) in folders.flat_map(|folder| pack.tree.under(folder)) {
        if !reached.contains(path) && pack.skill_containing(path).is_none() && !is_exempt(path) {
            found.push((
                path.clone(),
                UNREACHED_FILE.on_file("no skill reaches this shared file, so it is never installed"),
            ));
        }
    }
    Ok(())
}

/// Takes from `left` the files that `sources` name: as an import does, by stem or by folder, or in plain words.
fn named_in<'a>(pack: &Pack, sources: &[&PackPath], left: &mut BTreeSet<&'a PackPath>) -> Result<Vec<&'a PackPath>> {
    let mut words = Vec::new();
    for &path in left.iter() {
        let stem = path.file_name().split('.').find(|part| !part.is_empty()).unwrap_or(path);
        words.push((path.file_name(), Naming::InFull, path));
        if !path.is_markdown() {
            words.extend([stem, path.rsplit('/').nth(1).unwrap_or(stem)].map(|word| (word, Naming::AsImport, path)));
        }
    }
    // Many files share a word, and the search needs memory and time for each repeat that it is given.
    words.sort_unstable();
    let mut groups: Vec<_> = words.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).collect();
    let mut builder = AhoCorasick::builder();
    let builder = builder.kind(Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA)).dense_depth(1);
    let Ok(finder) = builder.build(groups.iter().map(|group| group[0].0)) else { return Ok(Vec::new()) };
    let mut named = Vec::new();
    for source in sources {
        for hit in finder.find_overlapping_iter(&*pack.tree.files[*source].read()?) {
            let group = &mut groups[hit.pattern().as_usize()];
            if group.first().is_some_and(|(_, naming, _)| *naming == Naming::InFull || !source.is_markdown()) {
                named.extend(std::mem::take(group).iter().map(|(.., path)| *path).filter(|path| left.remove(path)));
            }
        }
    }
    Ok(named)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Naming {
    InFull,
    /// By stem or by folder, which counts only from one script to another.
    AsImport,
}

fn is_exempt(path: &PackPath) -> bool {
    let name = path.file_name().to_lowercase();
    ["licen", "notice", "copying", "readme", "changelog", ".", "__init__"].iter().any(|start| name.starts_with(start))
        || path.has_extension(&["sig", "asc", "sigstore"])
        || path.split('/').any(|folder| matches!(folder, "evals" | "agents" | "tests"))
        || files::is_junk(path)
}
