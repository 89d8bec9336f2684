//! The text that a bundle adds, so that an agent finds the skills nested in it.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::json;

use super::place::PathMap;
use super::{Chosen, Item, RenderedFiles, template};
use crate::pack::SKILL_FILE;
use crate::pack::frontmatter::Fences;
use crate::pack::repair::MAX_DESCRIPTION;
use crate::pack::text::{self, Edit};

const INDEX: &str = include_str!("templates/bundle.md.tera");
const NOTE: &str = "> This skill is part of a bundle, and its commands are written for that. Wherever it says to use its own \
                    folder, as for `SKILL_DIR`, use the bundle's top folder, two levels above this file. Links and other \
                    paths are relative to this file.";

/// Tells the reader of a nested skill what its base variable now means.
pub fn note(text: &str) -> Edit {
    let body = Fences::find(text).map_or(0, |fences| fences.body);
    Edit::new(body..body, format!("{0}{NOTE}{0}{0}", text::line_end(text)))
}

/// Lists the nested skills that the router does not name. With no router, that list is the `SKILL.md`.
pub fn add_index(paths: &PathMap, chosen: &[Chosen], rendered: &mut RenderedFiles) -> Result<()> {
    let Some(bundle) = &paths.bundle else { return Ok(()) };
    let pack = paths.pack;
    let router = chosen.iter().find(|one| paths.is_top(one.skill));
    let named: HashSet<_> = router.iter().flat_map(|one| &one.needs).collect();
    let unnamed = || chosen.iter().filter(|one| !paths.is_top(one.skill) && !named.contains(&one.name));
    if unnamed().next().is_none() {
        return Ok(());
    }
    let rows = unnamed().map(|Chosen { skill, name, .. }| {
        let path = paths.of(skill, &skill.entry).seen_from(&bundle.folder);
        json!({ "name": name, "description": skill.description(), "path": path })
    });
    let names = unnamed().map(|one| one.name.as_str()).collect::<Vec<_>>().join(", ");
    let about = pack.manifest.description.as_ref().map(|about| format!("{}. ", about.trim_end_matches('.')));
    let description =
        format!("{}Use for any task that one of these skills covers: {names}.", about.unwrap_or_default());
    let description: String = description.chars().take(MAX_DESCRIPTION).collect();
    let context = json!({
        "has_router": router.is_some(), "name": bundle.folder, "description": description, "skills": rows.collect::<Vec<_>>(),
    });
    let path = bundle.folder.child(SKILL_FILE);
    let mut bytes = rendered
        .items
        .get(&path)
        .and_then(Item::file)
        .map(|file| file.read())
        .transpose()?
        .unwrap_or_default()
        .to_vec();
    bytes.extend(template::render(INDEX, &context)?.into_bytes());
    rendered.items.insert(path, Item::generated(bytes));
    rendered.listed.entry(bundle.folder.to_string()).or_insert(description);
    Ok(())
}
