//! The text that a bundle adds, so that an agent finds the skills nested in it.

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
pub fn add_index(placement: &PathMap, chosen: &[Chosen], layout: &mut RenderedFiles) -> Result<()> {
    let Some(bundle) = &placement.bundle else { return Ok(()) };
    let pack = placement.pack;
    let router = chosen.iter().find(|one| placement.is_top(one.skill));
    let named: Vec<_> =
        router.iter().flat_map(|one| &one.reach.skills).map(|&index| &pack.skills[index].name).collect();
    let unnamed =
        || chosen.iter().map(|one| one.skill).filter(|skill| !placement.is_top(skill) && !named.contains(&&skill.name));
    if unnamed().next().is_none() {
        return Ok(());
    }
    let rows = unnamed().map(|skill| {
        let path = placement.of(skill, &skill.entry).seen_from(&bundle.folder);
        json!({ "name": skill.name, "description": skill.description(), "path": path })
    });
    let names = unnamed().map(|skill| skill.name.as_str()).collect::<Vec<_>>().join(", ");
    let about = pack.manifest.description.as_ref().map(|about| format!("{}. ", about.trim_end_matches('.')));
    let description =
        format!("{}Use for any task that one of these skills covers: {names}.", about.unwrap_or_default());
    let description: String = description.chars().take(MAX_DESCRIPTION).collect();
    let context = json!({
        "has_router": router.is_some(), "name": bundle.folder, "description": description, "skills": rows.collect::<Vec<_>>(),
    });
    let path = bundle.folder.child(SKILL_FILE);
    let mut bytes =
        layout.items.get(&path).and_then(Item::file).map(|file| file.read()).transpose()?.unwrap_or_default().to_vec();
    bytes.extend(template::render(INDEX, &context)?.into_bytes());
    layout.items.insert(path, Item::generated(bytes));
    layout.listed.entry(bundle.folder.to_string()).or_insert(description);
    Ok(())
}
