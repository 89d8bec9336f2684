//! `build --format plugin`: a marketplace that Claude Code, Codex and Copilot can add.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::references::{needed_for, paths_in};
use super::{Brought, Site, Slot, rebuild, tailor};
use crate::pack::hash::Hash;
use crate::pack::parts::{Kind, MARKETPLACE_FILE, PLUGIN_FILE, Parts, is_reserved_plugin_name};
use crate::pack::tree::below;
use crate::pack::{Pack, PackPath, name, text};
use crate::render::{self, Chosen, Item, Layout, Options, RenderedFiles, Selection, Target, check, template};

const README: &str = include_str!("../templates/plugin-readme.md.tera");
/// Claude Code 2.1.358 refused to add a marketplace with each of these names.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "agent-skills", "anthropic-agent-skills", "builtin", "claude-code-marketplace", "claude-code-plugins",
    "claude-community", "claude-for-financial-services", "claude-for-legal", "financial-services-plugins",
    "first-party-plugins", "healthcare", "inline", "knowledge-work-plugins", "life-sciences", "skills-dir",
];

pub struct Built {
    pub files: RenderedFiles,
    pub skills: usize,
}

/// The first of `readers` is the agent whose form the subagents and commands take.
pub fn build_plugin(pack: &Pack, selection: &Selection, layout: Layout, readers: &[&Target]) -> Result<Built> {
    let parts = Parts::find(pack);
    let mut built = if parts.plugins.iter().any(|plugin| plugin.is_declared) && layout == Layout::Flat {
        rebuild::rebuild(pack, &parts, selection, readers)?
    } else {
        let has_only_parts = pack.skills.is_empty() && !parts.items.is_empty();
        let chosen = if has_only_parts { Vec::new() } else { selection.choose(pack)? };
        let mut files = compile(pack, &parts, &chosen, layout, readers)?;
        add_marketplace(pack, &mut files, &[PackPath::root().child(&name::slug(pack.name()))])?;
        Built { files, skills: chosen.len() }
    };
    check::names(&built.files)?;
    let marketplace = read_built(&built.files, &PackPath::root().child(MARKETPLACE_FILE))?;
    let entries =
        marketplace["plugins"].as_array().into_iter().flatten().filter(|_| marketplace["owner"]["name"] != "Anthropic");
    for name in entries.filter_map(|entry| entry["name"].as_str()).filter(|name| is_reserved_plugin_name(name)) {
        built.files.warnings.push(format!(
            "the plugin `{name}` will install, but `claude plugin validate` keeps such names for Anthropic; rename it"
        ));
    }
    Ok(built)
}

/// Makes one plugin, in a folder named after the pack, of these skills and of what the pack's root holds besides.
pub(super) fn compile(
    pack: &Pack,
    parts: &Parts,
    chosen: &[Chosen],
    layout: Layout,
    readers: &[&Target],
) -> Result<RenderedFiles> {
    let options = Options { layout, targets: readers, hide_payload_skills: false, use_home: false };
    let mut skills = render::render(pack, chosen, &options)?;
    tailor(&mut skills, readers, &Site::default(), &Brought::default())?;
    let mut files = root_files(pack, parts, readers)?;
    let folder = PackPath::root().child("skills");
    files.items.extend(skills.items.into_iter().map(|(path, item)| (folder.child(&path), item)));

    let fields = descriptive_fields(pack, &name::slug(pack.name()));
    let listed: Vec<_> =
        skills.listed.iter().map(|(name, description)| json!({ "name": name, "description": description })).collect();
    let readme = template::render(
        README,
        &json!({ "name": fields["name"], "description": fields["description"], "skills": listed }),
    )?;
    files.items.entry(PackPath::root().child("README.md")).or_insert(Item::generated(readme));
    let mut manifest = fields;
    manifest["version"] = version(pack, &files.items, &PackPath::root())?.into();
    files.items.insert(PackPath::root().child(PLUGIN_FILE), json_item(&manifest)?);

    let root = PackPath::root().child(&name::slug(pack.name()));
    Ok(RenderedFiles {
        items: files.items.into_iter().map(|(path, item)| (root.child(&path), item)).collect(),
        warnings: [skills.warnings, files.warnings].concat(),
        notes: [skills.notes, files.notes].concat(),
        ..skills
    })
}

/// The root's subagents, commands, rules, hooks and MCP settings, the files that they use, and its licence.
fn root_files(pack: &Pack, parts: &Parts, readers: &[&Target]) -> Result<RenderedFiles> {
    let (root, plugin) = (PackPath::root(), &parts.plugins[0]);
    let is_notice = |path: &&PackPath| {
        !path.contains('/')
            && ["licen", "notice", "copying", "readme.md"].iter().any(|start| path.to_lowercase().starts_with(start))
    };
    let mut wanted: Vec<_> = pack.tree.files.keys().filter(is_notice).collect();
    let users = plugin.hooks.iter().chain(&plugin.servers).chain(parts.of_plugin(0).iter().map(|part| &part.path));
    for user in users {
        let bytes = pack.tree.files[user].read()?;
        for (_, target) in paths_in(pack, &root, user, &text::decode(&bytes).text) {
            wanted.extend(needed_for(pack, parts, 0, &target));
        }
    }
    wanted.extend(plugin.hooks.iter().chain(&plugin.servers));
    wanted.extend(pack.tree.under("hooks").map(|(path, _)| path).filter(|_| !plugin.hooks.is_empty()));
    // Cursor's rules travel as they are, since it is the one client whose plugins have rules.
    wanted.extend(parts.of_plugin(0).iter().filter(|part| part.kind == Kind::Rules).map(|part| &part.path));
    // A skill is compiled, unless it is the whole repository.
    wanted.retain(|path| !path.is_within("skills"));
    let mut files = RenderedFiles {
        items: wanted.into_iter().map(|path| (path.clone(), copy(pack, path))).collect(),
        ..RenderedFiles::default()
    };

    let brought = Brought::of_root(pack);
    files.warnings.extend(brought.warnings.iter().cloned());
    for (reader, kind) in
        readers.first().into_iter().flat_map(|reader| [(reader, Kind::Agents), (reader, Kind::Commands)])
    {
        let (converted, _) = super::render(pack, &brought, reader, Slot::Parts(kind), &Site::default())?;
        files
            .items
            .extend(converted.items.into_iter().map(|(path, item)| (root.child(kind.word()).child(&path), item)));
        files.warnings.extend(converted.warnings);
        files.notes.extend(converted.notes);
    }
    Ok(files)
}

/// Lists the plugins in these folders, whose manifests are already among the files.
pub(super) fn add_marketplace(pack: &Pack, files: &mut RenderedFiles, folders: &[PackPath]) -> Result<()> {
    let name = name::slug(pack.name());
    if is_reserved(&name) {
        bail!(
            "Claude Code reserves the marketplace name `{name}`, and would refuse to add this one; give the pack \
             another `name` in pack.toml"
        );
    }
    let mut entries = Vec::new();
    for folder in folders {
        let manifest = read_built(files, &folder.child(PLUGIN_FILE))?;
        let mut entry =
            json!({ "name": manifest["name"].as_str().unwrap_or(folder.file_name()), "source": format!("./{folder}") });
        if let Some(description) = manifest["description"].as_str() {
            entry["description"] = description.into();
        }
        entries.push(entry);
    }
    let fields = descriptive_fields(pack, &name);
    let marketplace =
        json!({ "name": name, "description": fields["description"], "owner": fields["author"], "plugins": entries });
    files.items.insert(PackPath::root().child(MARKETPLACE_FILE), json_item(&marketplace)?);
    Ok(())
}

/// `Null` when the file is missing or is not JSON.
fn read_built(files: &RenderedFiles, path: &PackPath) -> Result<Value> {
    let bytes = files.items.get(path).and_then(Item::file).map(|file| file.read()).transpose()?;
    Ok(serde_json::from_str(&text::decode(&bytes.unwrap_or_default()).text).unwrap_or_default())
}

/// `name` is a slug. Besides its list, Claude Code refuses a name that reads as Anthropic's own.
pub(super) fn is_reserved(name: &str) -> bool {
    let joined = name.replace('-', "");
    let poses_as = |maker: &str| {
        let starts =
            ["marketplace", "plugins", "director"].iter().any(|word| joined.starts_with(&format!("{maker}{word}")));
        starts || joined.contains(&format!("official{maker}")) || joined.contains(&format!("{maker}official"))
    };
    RESERVED.contains(&name) || poses_as("anthropic") || poses_as("claude")
}

pub(super) fn descriptive_fields(pack: &Pack, name: &str) -> Value {
    let manifest = &pack.manifest;
    let mut fields = json!({
        "name": name,
        "description": manifest.description.clone().unwrap_or_else(|| format!("The {name} skills")),
        "author": { "name": manifest.author.as_deref().unwrap_or(name) },
    });
    if let Some(license) = &manifest.license {
        fields["license"] = license.as_str().into();
    }
    fields
}

/// Claude Code updates a plugin only when its version changes, so a pack with none gets one that follows its content.
pub(super) fn version(pack: &Pack, items: &BTreeMap<PackPath, Item>, folder: &PackPath) -> Result<String> {
    if let Some(version) = &pack.manifest.version {
        return Ok(version.clone());
    }
    let files = below(items, folder).filter_map(|(path, item)| Some((path.below(folder)?, item.file()?)));
    Ok(format!("0.1.0+{}", Hash::of_files(files)?.short()))
}

pub(super) fn copy(pack: &Pack, path: &PackPath) -> Item {
    Item::File { file: pack.tree.files[path].clone(), source: Some(path.clone()) }
}

pub(super) fn json_item(value: &Value) -> Result<Item> {
    Ok(Item::generated(serde_json::to_string_pretty(value)? + "\n"))
}
