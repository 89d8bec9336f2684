//! What an install says about the skills as a whole. Each kind of thing is said once, however many skills it concerns.

use std::collections::{BTreeSet, HashSet};

use super::{Chosen, RenderedFiles};
use crate::pack::reach::Rules;
use crate::pack::{Pack, PackPath, SKILL_FILE};

const SHOWN: usize = 5;
const SIGNATURE_EXTENSIONS: &[&str] = &["sig", "asc", "sigstore", "minisig"];

/// The first few items, and how many more there are.
pub fn some<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Says which skills stay out, and which links that breaks.
pub fn left_out(pack: &Pack, chosen: &[Chosen], rendered: &mut RenderedFiles) {
    let installed: HashSet<_> = chosen.iter().map(|one| &one.name).collect();
    let broken = chosen.iter().filter_map(|one| {
        let missing = one.not_brought.iter().filter(|name| !installed.contains(name));
        let names = some(missing.map(|name| format!("`{name}`")));
        (!names.is_empty()).then(|| format!("from `{}` to {names}", one.name))
    });
    let broken: Vec<_> = broken.collect();
    if !broken.is_empty() {
        let more =
            if broken.len() > SHOWN { format!("; and from {} more", broken.len() - SHOWN) } else { String::new() };
        rendered.warnings.push(format!(
            "links to skills that are left out will be dead: {}{more}. Add any of them with --skill",
            broken[..broken.len().min(SHOWN)].join("; ")
        ));
    }
    if chosen.iter().any(|one| one.is_one_of_all && one.rules == Rules::Current) {
        let folders: HashSet<_> = chosen.iter().map(|one| &one.skill.folder).collect();
        let hidden = pack.skills.iter().filter(|skill| skill.is_internal() && !folders.contains(&skill.folder));
        let names = some(hidden.map(|skill| format!("`{}`", skill.name)));
        if !names.is_empty() {
            rendered
                .notes
                .push(format!("internal skills and test fixtures are left out unless --skill names them: {names}"));
        }
    }
}

pub fn payload(pack: &Pack, one: &Chosen) -> Option<String> {
    let inner =
        pack.own_files(one.skill).filter(|(path, _)| path.file_name() == SKILL_FILE && **path != one.skill.entry);
    match inner.count() {
        0 => None,
        count => Some(format!("`{}` holds {count} more SKILL.md, installed as its files and not as skills", one.name)),
    }
}

/// Pages outside the shared folders, with links to files that were not shipped with them.
pub fn shipped_alone(pages: &BTreeSet<&PackPath>) -> Option<String> {
    (!pages.is_empty()).then(|| {
        let pages = some(pages.iter().map(|page| page.as_str()));
        format!("a page outside the skills and shared folders is installed without the files that it links to: {pages}")
    })
}

/// The first of a skill's `changed` files that a signature covers. `NAME.sig` beside `NAME` covers that file alone.
pub fn broken_signature(pack: &Pack, one: &Chosen, changed: &[&PackPath]) -> Option<String> {
    let mut own = changed.first().into_iter().flat_map(|_| pack.own_files(one.skill)).map(|(path, _)| path);
    own.find_map(|signature| {
        let stem = signature.rsplit_once('.').filter(|_| signature.has_extension(SIGNATURE_EXTENSIONS))?.0;
        // An `.asc` file by itself is more often a key or a document.
        let is_for_one_file = pack.tree.get(stem).is_some() || signature.has_extension(&["asc"]);
        let covers = |path: &&&PackPath| {
            if is_for_one_file { path.as_str() == stem } else { path.is_within(&signature.parent()) }
        };
        changed.iter().find(covers).map(|path| format!("{path} ({})", signature.file_name()))
    })
}

pub fn broken_signatures(files: &[String]) -> Option<String> {
    (!files.is_empty()).then(|| {
        format!(
            "a signature will not match the installed copy of a file that had to be rewritten, so verify it in the source: {}",
            some(files)
        )
    })
}
