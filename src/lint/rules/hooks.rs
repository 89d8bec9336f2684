//! The files that define a plugin's hooks and MCP servers.

use serde_json::Value;

use super::json_file::JsonFile;
use super::{Check, Finding, Fix, Group, Level, Role, Rule, Subject, manifests, paths, scripts};
use crate::pack::parts::{PLUGIN_FILE, Plugin, json, references};
use crate::pack::{PackPath, name};

/// Each was accepted by `claude plugin validate` 2.1.358.
#[rustfmt::skip]
const EVENTS: &[&str] = &[
    "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "Notification", "UserPromptSubmit",
    "UserPromptExpansion", "SessionStart", "SessionEnd", "Stop", "StopFailure", "SubagentStart", "SubagentStop",
    "PreCompact", "PostCompact", "PermissionRequest", "PermissionDenied", "Setup", "TeammateIdle", "TaskCreated",
    "TaskCompleted", "Elicitation", "ElicitationResult", "ConfigChange", "WorktreeCreate", "WorktreeRemove",
    "InstructionsLoaded", "CwdChanged", "FileChanged", "MessageDisplay", "DirectoryAdded", "PreModelSwitch",
    "PostModelSwitch",
];
/// Folders that a build or an installer fills, so that a repository need not have their files.
const GENERATED: &[&str] = &["node_modules", "dist", "build", ".venv", "venv", "target"];

pub(super) static GROUP: Group = Group { rules: &[&INVALID_HOOK], checks: &[Check::PluginFile(check)] };

pub static INVALID_HOOK: Rule = Rule {
    name: "invalid-hook",
    level: Level::Error,
    finds: "a hook file that is not JSON, or a hook that Claude Code will ignore",
    why: "The hook never runs, and nothing says so. An entry that is ignored while the others load is a warning.",
    example: "{\"hooks\": {\"preToolUse\": []}}",
    help: "write {\"hooks\": {\"EVENT\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"...\"}]}]}}",
};

fn check(subject: &Subject, role: Role, found: &mut Vec<Finding>) {
    match role {
        Role::Hooks(plugin) => check_hook_file(subject, plugin, found),
        Role::Servers(plugin) => check_server_file(subject, plugin, found),
        _ => {}
    }
}

fn check_hook_file(subject: &Subject, plugin: &Plugin, found: &mut Vec<Finding>) {
    let Some(file) = JsonFile::parse(subject, &INVALID_HOOK, found) else { return };
    check_commands(&file, "", &plugin.root, found);
    if !is_for_claude(subject, plugin) {
        return;
    }
    if !file.root["hooks"].is_object() && file.get("/modules").is_none() {
        let finding = INVALID_HOOK.on_file("the events are not in an object called `hooks`");
        return file.report("/hooks", finding, found);
    }
    let mut ignored =
        |at: &str, message: String| file.report(at, INVALID_HOOK.on_file(message).at_most(Level::Warning), found);
    for (at, groups) in file.members("/hooks") {
        let event = at.rsplit('/').next().unwrap_or_default();
        if !EVENTS.contains(&event) {
            ignored(&at, format!("there is no event `{event}`.{}", name::suggestion(event, EVENTS.iter().copied())));
            continue;
        }
        if !groups.is_array() {
            ignored(&at, format!("`{event}` is not a list"));
            continue;
        }
        for (at, group) in file.members(&at) {
            if !group["hooks"].is_array() {
                ignored(&at, "this entry has no list called `hooks`".to_owned());
                continue;
            }
            for (at, hook) in file.members(&format!("{at}/hooks")) {
                let needed = match hook["type"].as_str() {
                    None => "type",
                    Some("command") => "command",
                    Some("prompt" | "agent") => "prompt",
                    Some("http") => "url",
                    Some(_) => continue,
                };
                if !hook[needed].is_string() {
                    ignored(&at, format!("this hook has no `{needed}`"));
                }
            }
        }
    }
}

/// Cursor and Gemini CLI have hook files of other shapes, under the same usual name.
fn is_for_claude(subject: &Subject, plugin: &Plugin) -> bool {
    let manifest = json::read(subject.context.pack, &plugin.root.child(PLUGIN_FILE));
    let is_named = |manifest: &Value| {
        json::strings(&manifest["hooks"]).any(|path| plugin.root.join(path).as_ref() == Some(subject.path))
    };
    let is_claudes = manifest.is_some() || (plugin.is_declared && plugin.manifests.is_empty());
    is_claudes && (*subject.path == plugin.root.child("hooks/hooks.json") || manifest.as_ref().is_some_and(is_named))
}

fn check_server_file(subject: &Subject, plugin: &Plugin, found: &mut Vec<Finding>) {
    if let Some(file) = JsonFile::parse(subject, &manifests::INVALID_MANIFEST, found) {
        check_commands(&file, "", &plugin.root, found);
    }
}

/// Checks the plugin's own files that any `command` or `args` below `pointer` runs.
pub fn check_commands(file: &JsonFile, pointer: &str, root: &PackPath, found: &mut Vec<Finding>) {
    let tree = &file.subject.context.pack.tree;
    for (at, value) in file.members(pointer) {
        let is_command = at.ends_with("/command");
        let Some(command) = value.as_str().filter(|_| is_command || pointer.ends_with("/args")) else {
            check_commands(file, &at, root, found);
            continue;
        };
        // Later paths may be outputs, or be tested before they are used.
        let first = references::rooted(command).next().filter(|one| !one.is_pattern && !one.path.is_empty());
        let Some((used, path)) = first.and_then(|one| root.join(one.path).map(|path| (one, path))) else { continue };
        let before = command[..used.variable.start].trim_matches(['"', '\'', ' ']);
        let is_made = used.path.split('/').any(|name| GENERATED.contains(&name)) || before.contains(['>', '[', '=']);
        match tree.get(&path) {
            // It is there, and git may track it all the same.
            None if tree.ignored.iter().any(|hidden| path.is_within(hidden)) => {
                let message = format!("this runs `{}`, which .gitignore hides from the pack", used.path);
                let finding = paths::MISSING_SCRIPT.on_file(message).help("add an exception there, with `!`");
                file.report(&at, finding.at_most(Level::Info), found);
            }
            None if !path.is_root() && !tree.is_folder(&path) && !is_made => {
                let message = format!("this runs `{}`, which is not in the plugin", used.path);
                file.report(&at, paths::MISSING_SCRIPT.on_file(message), found);
            }
            Some(script) if cfg!(unix) && is_command && before.is_empty() && !script.executable => {
                let message = format!("this runs `{}` directly, and it is not executable", used.path);
                file.report(&at, scripts::SCRIPT_NOT_EXECUTABLE.on_file(message).fix(Fix::MakeExecutable(path)), found);
            }
            _ => {}
        }
    }
}
