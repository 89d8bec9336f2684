//! Brings a skill inside an upload's limit on files, by packing its Python packages into one file each.
//!
//! The packed file is JSON, so that the code in an upload can still be read as text.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde_json::json;

use super::{Item, RenderedFiles};
use crate::pack::tree::below;
use crate::pack::{PackPath, upload};

const LOADER: &str = include_str!("launchers/packed.py");
const PACKED_FILE: &str = "packed-files.json";

/// Packs the largest packages of each skill that has too many files, until it fits.
pub fn fit_upload(rendered: &mut RenderedFiles) -> Result<()> {
    for name in rendered.listed.keys() {
        let paths: Vec<_> = below(&rendered.items, name).map(|(path, _)| path).collect();
        let packages: Vec<_> =
            upload::python_packages(&paths).iter().map(|(folder, _)| PackPath::root().child(folder)).collect();
        for package in packages {
            if below(&rendered.items, name).count() > upload::MAX_FILES && pack(&mut rendered.items, &package)? {
                let inside = package.below(name).unwrap_or_default();
                rendered.notes.push(format!(
                    "`{name}` has over {} files, so its Python package {inside} is packed into one, and unpacks itself on import",
                    upload::MAX_FILES
                ));
            }
        }
    }
    Ok(())
}

/// Returns whether it could: the package must be all text.
fn pack(items: &mut BTreeMap<PackPath, Item>, package: &PackPath) -> Result<bool> {
    let mut packed = BTreeMap::new();
    for (path, file) in below(items, package).filter_map(|(path, item)| Some((path, item.file()?))) {
        let Ok(text) = String::from_utf8(file.read()?.into_owned()) else { return Ok(false) };
        packed.insert(
            path.below(package).unwrap_or_default().to_owned(),
            json!({ "text": text, "executable": file.executable }),
        );
    }
    let cited = cited_files(items, package.top())?;
    items.retain(|path, _| !path.is_within(package) || cited.contains(path));
    items.insert(package.child(PACKED_FILE), Item::generated(serde_json::to_vec_pretty(&packed)?));
    items.insert(package.child("__init__.py"), Item::generated(LOADER));
    Ok(true)
}

/// What the skill's pages name. Those files stay where a reader will look for them.
fn cited_files(items: &BTreeMap<PackPath, Item>, skill: &str) -> Result<HashSet<PackPath>> {
    let (base, mut cited) = (PackPath::root().child(skill), HashSet::new());
    for (path, item) in below(items, skill).filter(|(path, _)| path.is_markdown()) {
        let Some(file) = item.file() else { continue };
        for mention in &file.page()?.mentions {
            cited.extend([path.parent().join(&mention.path), base.join(&mention.path)].into_iter().flatten());
        }
    }
    Ok(cited)
}
