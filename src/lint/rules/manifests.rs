//! `plugin.json` and `marketplace.json`, held to what Claude Code loads. Other clients' manifests need only be JSON.

use std::collections::HashSet;

use serde_json::Value;

use super::json_file::JsonFile;
use super::{Check, Finding, Group, Level, Role, Rule, Subject, hooks};
use crate::pack::PackPath;
use crate::pack::parts::{PLUGIN_FILE, Plugin, is_reserved_plugin_name, json};

pub(super) static GROUP: Group =
    Group { rules: &[&INVALID_MANIFEST, &VERSION_MISMATCH], checks: &[Check::PluginFile(check)] };

pub static INVALID_MANIFEST: Rule = Rule {
    name: "invalid-manifest",
    level: Level::Error,
    finds: "a plugin or marketplace manifest that is not JSON, has a field of the wrong type, or names a wrong path",
    why: "Claude Code refuses the plugin, or loads it without the part that the path was meant to name.",
    example: "\"skills\": [\"./skills/plan/SKILL.md\"]",
    help: "correct the field; a path starts with `./`, from the plugin's folder",
};

pub static VERSION_MISMATCH: Rule = Rule {
    name: "version-mismatch",
    level: Level::Warning,
    finds: "a marketplace entry whose version differs from the one in its plugin's manifest",
    why: "Claude Code goes by the plugin's own, so raising only the marketplace's gives nobody an update.",
    example: "\"version\": \"1.1.0\" in marketplace.json, and \"1.0.0\" in plugin.json",
    help: "keep the version in plugin.json alone, or make the two the same",
};

fn check(subject: &Subject, role: Role, found: &mut Vec<Finding>) {
    match role {
        Role::Manifest(plugin) => check_plugin(subject, plugin, found),
        Role::Marketplace => check_marketplace(subject, found),
        _ => {}
    }
}

fn check_plugin(subject: &Subject, plugin: &Plugin, found: &mut Vec<Finding>) {
    let Some(file) = JsonFile::parse(subject, &INVALID_MANIFEST, found) else { return };
    if subject.path.ends_with(PLUGIN_FILE) {
        check_fields(&file, "", Some(&plugin.root), found);
    }
}

fn check_marketplace(subject: &Subject, found: &mut Vec<Finding>) {
    let Some(file) = JsonFile::parse(subject, &INVALID_MANIFEST, found) else { return };
    check_name(&file, "", found);
    file.require("", "owner", found);
    file.require("", "plugins", found);
    file.expect("/owner", is_person, PERSON, found);
    file.expect("/plugins", Value::is_array, "a list", found);
    let mut names = HashSet::new();
    for (at, entry) in file.members("/plugins").into_iter().filter(|_| file.root["plugins"].is_array()) {
        file.require(&at, "source", found);
        if let Some(name) = entry["name"].as_str().filter(|name| !names.insert(*name)) {
            let finding = INVALID_MANIFEST.on_file(format!("the plugin `{name}` is listed twice"));
            file.report(&format!("{at}/name"), finding.help("remove or rename one of them"), found);
        }
        let is_anthropics = file.root["owner"]["name"] == "Anthropic";
        if let Some(name) = entry["name"].as_str().filter(|name| is_reserved_plugin_name(name) && !is_anthropics) {
            let finding =
                INVALID_MANIFEST.on_file(format!("`claude plugin validate` keeps names like `{name}` for Anthropic"));
            file.report(
                &format!("{at}/name"),
                finding.help("name the plugin for what it does").at_most(Level::Warning),
                found,
            );
        }
        let folder = entry["source"].as_str().and_then(|source| source_folder(&file, &at, source, found));
        check_fields(&file, &at, folder.as_ref(), found);
        let manifest = folder.and_then(|folder| json::read(subject.context.pack, &folder.child(PLUGIN_FILE)));
        let own = manifest.as_ref().and_then(|manifest| manifest["version"].as_str());
        if let Some((own, listed)) = own.zip(entry["version"].as_str()).filter(|(own, listed)| own != listed) {
            let message = format!("this says `{listed}`, and the plugin's own manifest says `{own}`");
            file.report(&format!("{at}/version"), VERSION_MISMATCH.on_file(message), found);
        }
    }
}

const PERSON: &str = "an object with a `name`";

fn is_person(value: &Value) -> bool {
    value["name"].is_string()
}

/// The fields that a manifest and a marketplace's entry share. `root` is the plugin's folder, if it is in the pack.
fn check_fields(file: &JsonFile, at: &str, root: Option<&PackPath>, found: &mut Vec<Finding>) {
    check_name(file, at, found);
    for key in ["version", "description", "homepage", "repository", "license"] {
        file.expect(&format!("{at}/{key}"), Value::is_string, "a string", found);
    }
    file.expect(&format!("{at}/author"), is_person, PERSON, found);
    file.expect(&format!("{at}/keywords"), Value::is_array, "a list", found);
    let Some(root) = root else { return };
    for key in ["skills", "agents", "commands", "hooks", "mcpServers", "lspServers", "outputStyles"] {
        let pointer = format!("{at}/{key}");
        let values = match file.get(&pointer) {
            Some(Value::Array(_)) => file.members(&pointer),
            Some(Value::Object(_)) if matches!(key, "hooks" | "mcpServers") => {
                hooks::check_commands(file, &pointer, root, found);
                continue;
            }
            other => other.map(|value| (pointer, value)).into_iter().collect(),
        };
        for (pointer, value) in values {
            if let Some(finding) = value.as_str().and_then(|written| path_fault(file.subject, root, key, written)) {
                file.report(&pointer, finding, found);
            }
        }
    }
}

fn check_name(file: &JsonFile, at: &str, found: &mut Vec<Finding>) {
    let is_name = |value: &Value| value.as_str().is_some_and(|name| !name.is_empty() && !name.contains(' '));
    file.require(at, "name", found);
    file.expect(&format!("{at}/name"), is_name, "a string with no spaces", found);
}

fn source_folder(file: &JsonFile, at: &str, source: &str, found: &mut Vec<Finding>) -> Option<PackPath> {
    let (pack, root) = (file.subject.context.pack, file.subject.path.parent().parent());
    let folder = json::source_folder(&root, &file.root, source).filter(|folder| folder.is_within(&root));
    let has_base = file.root["metadata"]["pluginRoot"].is_string();
    let message = match &folder {
        _ if !source.starts_with("./") && source != "." && !has_base => format!("`{source}` does not start with `./`"),
        None => format!("`{source}` leaves the marketplace's folder"),
        Some(found) if found.is_root() || pack.tree.is_folder(found) => return folder,
        // A submodule's files are in no archive or shallow copy of the repository.
        Some(_) if pack.tree.get(&root.child(".gitmodules")).is_some() => return None,
        Some(_) => format!("the folder `{source}` does not exist"),
    };
    let finding = INVALID_MANIFEST.on_file(message).help("name the plugin's folder, as `./plugins/NAME`");
    file.report(&format!("{at}/source"), finding, found);
    None
}

fn path_fault(subject: &Subject, root: &PackPath, key: &str, written: &str) -> Option<Finding> {
    let tree = &subject.context.pack.tree;
    let fault = |message: &str| INVALID_MANIFEST.on_file(format!("`{written}` {message}"));
    if written.contains("://") {
        return None;
    }
    if !written.starts_with("./") && written != "." {
        return Some(fault("does not start with `./`"));
    }
    let Some(path) = root.join(written).filter(|path| path.is_within(root)) else {
        return Some(fault("leaves the plugin's folder"));
    };
    let is_file = tree.get(&path).is_some();
    match key {
        _ if !path.is_root() && !tree.exists(&path) => {
            Some(fault("does not exist").help("correct the path, or remove it"))
        }
        "skills" if is_file => {
            let folder = written.rsplit_once('/').map_or(".", |(folder, _)| folder);
            Some(fault("is a file, and `skills` names folders").help(format!("write `{folder}`")))
        }
        "agents" if !is_file => Some(fault("is a folder, and `agents` names files").help("list each `.md` file in it")),
        _ => None,
    }
}
