//! One home for shared files: a single skill holds them, and the others get launchers for the scripts.

use super::place::PathMap;
use super::{Chosen, Item};
use crate::pack::{File, Pack, PackPath};

const PYTHON: &str = include_str!("launchers/script.py");
const PACKAGE: &str = include_str!("launchers/package.py");
const SHELL: &str = include_str!("launchers/script.sh");
/// Stands in a launcher for the path from its own folder to the real file.
const TARGET: &str = "\"TARGET\"";

/// The skill that `home` in pack.toml names or, when that is not chosen, the one that reaches the most shared files.
pub fn choose<'c, 'a>(pack: &Pack, chosen: &'c [Chosen<'a>]) -> Option<&'c Chosen<'a>> {
    let named = pack.manifest.home.as_ref()?;
    // A root skill's own files are the shared ones, so it cannot hand them over.
    if chosen.iter().any(|one| one.skill.folder.is_root()) {
        return None;
    }
    let largest = || chosen.iter().rev().max_by_key(|one| one.reach.shared.len());
    let home = chosen.iter().find(|one| one.skill.name == *named).or_else(largest)?;
    chosen.iter().any(|one| one.name != home.name && !one.reach.shared.is_empty()).then_some(home)
}

/// Whether every skill that reaches this shared file can run it from its own folder.
pub fn has_launcher(shared: &PackPath) -> bool {
    template(shared).is_some()
}

/// The launchers of a skill that is not the home, each with its installed path and the script that it stands for.
pub fn launchers<'a>(paths: &PathMap, one: &'a Chosen) -> Vec<(PackPath, &'a PackPath, Item)> {
    let launchers = one.reach.shared.iter().filter_map(|shared| {
        let template = template(shared).filter(|_| paths.pack.tree.get(&one.skill.folder.child(shared)).is_none())?;
        let at = paths.base(one.skill).child(shared);
        let target = paths.of(one.skill, shared).seen_from(&at.parent());
        let quoted = match template {
            SHELL => format!("'{}'", target.replace('\'', "'\\''")),
            _ => serde_json::Value::from(target).to_string(),
        };
        let file =
            File::in_memory(template.replace(TARGET, &quoted).into_bytes(), paths.pack.tree.files[shared].executable);
        Some((at, shared, Item::File { file, source: None }))
    });
    launchers.collect()
}

fn template(shared: &PackPath) -> Option<&'static str> {
    match shared.below("scripts")?.split_once('/') {
        Some((_, "__init__.py")) => Some(PACKAGE),
        None if shared.has_extension(&["py"]) => Some(PYTHON),
        None if shared.has_extension(&["sh"]) => Some(SHELL),
        _ => None,
    }
}
