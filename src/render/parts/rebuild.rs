//! Builds a pack that already is a plugin or a marketplace. Every file is kept, and changed only where it would not load.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;

use super::plugin::{self, Built, copy, json_item};
use super::{Brought, Site, tailor};
use crate::pack::parts::{Kind, MARKETPLACE_FILE, PLUGIN_FILE, Parts, Plugin, json};
use crate::pack::tree::below;
use crate::pack::{File, Pack, PackPath, RECEIPT_FILE, SKILL_FILE, Skill, name, text};
use crate::render::target::Per;
use crate::render::{self, Item, Layout, Options, RenderedFiles, Selection, Target, template};

/// What a manifest for another client can lend to a new one for Claude Code.
const DESCRIPTIVE: &[&str] = &["version", "description", "author", "homepage", "repository", "license", "keywords"];

pub fn rebuild(pack: &Pack, parts: &Parts, selection: &Selection, readers: &[&Target]) -> Result<Built> {
    let is_whole = selection.is_everything();
    let skills: Vec<_> = match is_whole {
        true => pack.skills.iter().collect(),
        false => selection.choose(pack)?.into_iter().map(|one| one.skill).collect(),
    };
    let folders = || skills.iter().flat_map(|skill| skill.copies.iter().chain([&skill.folder]));
    let mut plugins: BTreeSet<_> = folders().map(|folder| parts.plugin_of(folder)).collect();
    plugins.extend((0..parts.plugins.len()).filter(|_| is_whole));
    plugins.retain(|&index| parts.plugins[index].is_declared);

    let is_chosen = |index: usize| skills.iter().any(|skill| std::ptr::eq(*skill, &pack.skills[index]));
    let is_kept = |path: &&PackPath| match pack.skill_containing(path) {
        _ if pack.is_installed(path) || path.file_name() == RECEIPT_FILE => false,
        _ if is_whole => true,
        Some((index, _)) => is_chosen(index),
        None => plugins.contains(&parts.plugin_of(path)) || path.to_lowercase().starts_with("licen"),
    };
    let mut files = RenderedFiles::default();
    files.items.extend(pack.tree.files.keys().filter(is_kept).map(|path| (path.clone(), copy(pack, path))));
    let faults = pack.tree.faults.iter().filter(|fault| is_kept(&&fault.path));
    files.warnings.extend(faults.map(|fault| format!("{}: {}; it is left out", fault.path, fault.describe().0)));
    let ignored: Vec<_> = pack.tree.ignored.iter().filter(is_kept).map(PackPath::as_str).collect();
    if !ignored.is_empty() {
        files.notes.push(format!("left out, as .gitignore says: {}", render::notes::some(ignored)));
    }
    fit_skills(pack, parts, &skills, readers, &mut files)?;
    fit_parts(parts, readers, &mut files)?;

    let source = pack.tree.get(MARKETPLACE_FILE).map(|_| read(pack, MARKETPLACE_FILE)).transpose()?;
    let entries = source.as_ref().map(|value| json::local_plugins(&PackPath::root(), value)).unwrap_or_default();
    for plugin in plugins.iter().map(|&index| &parts.plugins[index]) {
        let own: Vec<_> =
            entries.iter().filter(|(folder, _)| *folder == plugin.root).map(|(_, entry)| *entry).collect();
        // A folder that the marketplace does not list is a plugin for some other client only.
        if source.is_none() || !own.is_empty() {
            fit_manifest(pack, plugin, &own, is_whole, &mut files)?;
        }
    }
    let marketplace = source.clone().map(|value| fit_marketplace(parts, &plugins, value, is_whole, &mut files));

    // A plugin at the root moves into a folder, as a compiled one does, unless it is the root of a marketplace of others.
    let top = if parts.plugins[0].is_declared && entries.iter().all(|(folder, _)| folder.is_root()) {
        PackPath::root().child(&name::slug(&parts.plugins[0].name))
    } else {
        PackPath::root()
    };
    let moved = |path: &PackPath| if path.is_root() { top.clone() } else { top.child(path) };
    if let Some(value) = marketplace.as_ref().filter(|value| Some(*value) != source.as_ref()) {
        files.items.insert(PackPath::root().child(MARKETPLACE_FILE), json_item(value)?);
    }
    files.items = files.items.into_iter().map(|(path, item)| (moved(&path), item)).collect();
    let loose: Vec<_> = skills
        .iter()
        .filter(|skill| {
            !plugins.contains(&parts.plugin_of(&skill.folder)) && skill.copies.is_empty() && !skill.is_internal()
        })
        .collect();
    match marketplace {
        Some(value) => {
            if let Some(name) = value["name"].as_str().filter(|name| plugin::is_reserved(&name::slug(name))) {
                files.warnings.push(format!(
                    "Claude Code adds a marketplace called `{name}` only from Anthropic's own repositories"
                ));
            }
            if let Some(first) = loose.first() {
                files.notes.push(format!(
                    "the marketplace lists no plugin that holds {}, so it is copied and will not load",
                    first.folder
                ));
            }
            if !top.is_root() {
                files.items.insert(PackPath::root().child(MARKETPLACE_FILE), json_item(&with_sources(value, moved))?);
            }
        }
        None => {
            let mut folders: Vec<_> = plugins.iter().map(|&index| moved(&parts.plugins[index].root)).collect();
            if !loose.is_empty() {
                let chosen = alone(loose.into_iter().copied()).choose(pack)?;
                let compiled = plugin::compile(pack, parts, &chosen, Layout::Flat, readers)?;
                files.items.extend(compiled.items);
                files.warnings.extend(compiled.warnings);
                folders.push(PackPath::root().child(&name::slug(pack.name())));
            }
            plugin::add_marketplace(pack, &mut files, &folders)?;
        }
    }
    Ok(Built { files, skills: skills.len() })
}

fn read(pack: &Pack, path: &str) -> Result<Value> {
    json::read(pack, path)
        .filter(Value::is_object)
        .with_context(|| format!("{path} is not a JSON object; `skillpack lint` shows where"))
}

/// These skills, and no others that they link to.
fn alone<'a>(skills: impl Iterator<Item = &'a Skill>) -> Selection {
    let only: BTreeSet<_> = skills.map(|skill| format!("./{}", skill.folder)).collect();
    Selection { no_deps: only.clone(), only, ..Selection::default() }
}

fn fit_skills(
    pack: &Pack,
    parts: &Parts,
    skills: &[&Skill],
    readers: &[&Target],
    files: &mut RenderedFiles,
) -> Result<()> {
    let generator = template::Generator::new(readers, Per::Skill)?;
    let mut own = RenderedFiles::default();
    for skill in skills.iter().filter(|skill| !skill.is_fixture()) {
        let loaded = match &skill.loaded {
            Ok(loaded) => loaded,
            Err(fault) => {
                files.warnings.push(format!("{}:{}: {}; it is copied as it is", skill.entry, fault.line, fault.reason));
                continue;
            }
        };
        let plugin = &parts.plugins[parts.plugin_of(&skill.folder)];
        if plugin.is_declared && needs_compiling(pack, skill, &plugin.root)? {
            let options = Options { layout: Layout::Flat, targets: &[], hide_payload_skills: false, use_home: false };
            let rendered = render::render(pack, &alone([*skill].into_iter()).choose(pack)?, &options)?;
            let inside =
                rendered.items.into_iter().filter_map(|(path, item)| Some((path.below(&skill.name)?.to_owned(), item)));
            files.items.extend(inside.map(|(path, item)| (skill.folder.child(&path), item)));
        } else if let Some(repaired) = loaded.text.as_ref().filter(|_| skill.entry.file_name() == SKILL_FILE) {
            files.items.insert(skill.entry.clone(), Item::generated(repaired.as_str()));
        }
        files.warnings.extend(loaded.repairs.iter().map(|repair| format!("{}: {repair}", skill.entry)));
        for (path, text) in generator.for_skill(skill)? {
            files.items.entry(skill.folder.child(&path)).or_insert(Item::generated(text));
        }
        own.items.extend(below(&files.items, &skill.folder).map(|(path, item)| (path.clone(), item.clone())));
    }
    tailor(&mut own, readers, &Site::default(), &Brought::default())?;
    // Copies of a skill must stay identical, or they become different skills with one name.
    for skill in skills.iter().filter(|skill| !skill.folder.is_root()) {
        for copy in skill.copies.iter().filter(|copy| !copy.is_root()) {
            let fitted = below(&own.items, &skill.folder);
            files
                .items
                .extend(fitted.filter_map(|(path, item)| Some((copy.child(path.below(&skill.folder)?), item.clone()))));
        }
    }
    files.items.extend(own.items);
    files.warnings.extend(own.warnings);
    files.notes.extend(own.notes);
    Ok(())
}

/// Whether a skill names a shared file that a client would not find: one outside the plugin, or one that is named
/// from the pack's root.
fn needs_compiling(pack: &Pack, skill: &Skill, root: &PackPath) -> Result<bool> {
    for (page, file) in pack.own_files(skill).filter(|(path, _)| path.is_markdown()) {
        for mention in file.page()?.mentions.iter().filter(|mention| !mention.is_guess) {
            let Some(target) = pack.resolve(skill, page, mention).path() else { continue };
            let leads_from = |folder: &PackPath| folder.join(&mention.path).as_ref() == Some(&target);
            let is_found = target.is_within(root)
                && (mention.path.starts_with('/') || leads_from(&page.parent()) || leads_from(&skill.folder));
            if !is_found && pack.tree.get(&target).is_some() && pack.skill_containing(&target).is_none() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Repairs the frontmatter of subagents and commands, and resolves their passages for the first reader.
fn fit_parts(parts: &Parts, readers: &[&Target], files: &mut RenderedFiles) -> Result<()> {
    let (mut own, mut repaired) = (RenderedFiles::default(), Vec::new());
    for part in parts.items.iter().filter(|part| part.suffix == ".md" && part.kind != Kind::Rules) {
        let Some(mut item) = files.items.remove(&part.path) else { continue };
        match part.document() {
            Ok(document) if document.text != text::decode(&part.file.read()?).text => {
                item = Item::File { file: File::in_memory(document.text.clone().into_bytes(), false), source: None };
                repaired.push(&part.path);
            }
            Ok(_) => {}
            Err(fault) => {
                files.warnings.push(format!("{}:{}: {}; it is copied as it is", part.path, fault.line, fault.reason))
            }
        }
        own.items.insert(part.path.clone(), item);
    }
    if let Some(first) = repaired.first() {
        let more = if repaired.len() > 1 { format!(" and {} more", repaired.len() - 1) } else { String::new() };
        files.notes.push(format!("the frontmatter of {first}{more} is not valid YAML; the built copy has it quoted"));
    }
    tailor(&mut own, &readers[..readers.len().min(1)], &Site::default(), &Brought::default())?;
    files.items.extend(own.items);
    files.warnings.extend(own.warnings);
    Ok(())
}

/// Keeps every field of the plugin's manifest, and adds a version where nothing gives one. `entries` are the marketplace's.
fn fit_manifest(
    pack: &Pack,
    plugin: &Plugin,
    entries: &[&Value],
    is_whole: bool,
    files: &mut RenderedFiles,
) -> Result<()> {
    let path = plugin.root.child(PLUGIN_FILE);
    let source = pack.tree.get(&path).map(|_| read(pack, &path)).transpose()?;
    let mut manifest = match &source {
        Some(source) => source.clone(),
        // An entry may be the plugin's whole definition, and a manifest would conflict with it.
        None if !entries.is_empty() => return Ok(()),
        None => {
            let other = plugin.manifests.iter().find_map(|path| json::read(pack, path)).unwrap_or_default();
            let mut fields = plugin::descriptive_fields(pack, &name::slug(&plugin.name));
            DESCRIPTIVE.iter().filter(|key| other.get(key).is_some()).for_each(|key| fields[key] = other[key].clone());
            fields
        }
    };
    fix_paths(&mut manifest, &plugin.root, files);
    if !is_whole {
        drop_absent_skills(&mut manifest, &plugin.root, files);
    }
    if entries.iter().copied().chain([&manifest]).all(|fields| fields.get("version").is_none()) {
        manifest["version"] = plugin::version(pack, &files.items, &plugin.root)?.into();
    }
    if source.as_ref() != Some(&manifest) {
        files.items.insert(path, json_item(&manifest)?);
    }
    Ok(())
}

/// With `--skill`, the marketplace lists only what was built.
fn fit_marketplace(
    parts: &Parts,
    plugins: &BTreeSet<usize>,
    mut value: Value,
    is_whole: bool,
    files: &mut RenderedFiles,
) -> Value {
    let before = value.clone();
    for entry in value.get_mut("plugins").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(folder) =
            entry["source"].as_str().and_then(|source| json::source_folder(&PackPath::root(), &before, source))
        {
            fix_paths(entry, &folder, files);
        }
    }
    if !is_whole {
        let kept = json::local_plugins(&PackPath::root(), &value).into_iter().filter_map(|(folder, entry)| {
            let (mut entry, index) = (entry.clone(), parts.plugin_of(&folder));
            drop_absent_skills(&mut entry, &folder, files);
            let is_empty = entry["skills"].as_array().is_some_and(Vec::is_empty);
            (plugins.contains(&index) && parts.plugins[index].root == folder && !is_empty).then_some(entry)
        });
        value["plugins"] = kept.collect();
    }
    value
}

/// Claude Code wants files in `agents` and folders in `skills`, and refuses a plugin that has them the other way round.
fn fix_paths(fields: &mut Value, root: &PackPath, files: &mut RenderedFiles) {
    for key in ["agents", "skills"] {
        let written: Vec<_> = json::strings(&fields[key]).map(str::to_owned).collect();
        let fix = |text: &String| match (key, root.join(text)) {
            ("agents", Some(folder))
                if below(&files.items, &folder).next().is_some() && !files.items.contains_key(&folder) =>
            {
                let pages = below(&files.items, &folder).filter(|(path, _)| path.ends_with(".md"));
                pages.filter_map(|(path, _)| Some(format!("./{}", path.below(root)?))).collect()
            }
            ("skills", _) => vec![text.strip_suffix(&format!("/{SKILL_FILE}")).unwrap_or(text).to_owned()],
            _ => vec![text.clone()],
        };
        let fixed: Vec<_> = written.iter().flat_map(fix).collect();
        if fixed != written {
            let name = fields["name"].as_str().unwrap_or(root);
            files
                .notes
                .push(format!("`{key}` of the plugin `{name}` would not load; the built copy has its paths corrected"));
            fields[key] = fixed.into();
        }
    }
}

fn drop_absent_skills(fields: &mut Value, root: &PackPath, files: &RenderedFiles) {
    if let Some(listed) = fields.get_mut("skills").and_then(Value::as_array_mut) {
        let is_built = |path: PackPath| below(&files.items, &path).next().is_some();
        listed.retain(|path| path.as_str().and_then(|path| root.join(path)).is_some_and(is_built));
    }
}

fn with_sources(mut marketplace: Value, moved: impl Fn(&PackPath) -> PackPath) -> Value {
    let before = marketplace.clone();
    for entry in marketplace["plugins"].as_array_mut().into_iter().flatten() {
        if let Some(folder) =
            entry["source"].as_str().and_then(|source| json::source_folder(&PackPath::root(), &before, source))
        {
            entry["source"] = format!("./{}", moved(&folder)).into();
        }
    }
    marketplace
}
