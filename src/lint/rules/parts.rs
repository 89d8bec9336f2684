//! The frontmatter of subagents, slash commands and rules.

use std::collections::HashMap;

use super::{Check, Context, Finding, Group, Level, Located, Result, Role, Rule, Subject, keys, names, syntax};
use crate::pack::frontmatter::{CLIENT_KEYS, Frontmatter, Head};
use crate::pack::parts::document::{AGENT_KEYS, run_on_description};
use crate::pack::parts::{Kind, Part};
use crate::pack::yaml::Value;
use crate::pack::{name, text};

const COMMAND_KEYS: &[&str] = &["description", "allowed-tools"];
const RULE_KEYS: &[&str] = &["description", "alwaysApply", "applyTo", "globs", "paths"];

pub(super) static GROUP: Group =
    Group { rules: &[&INVALID_PART], checks: &[Check::PluginFile(check), Check::Pack(check_duplicates)] };

pub static INVALID_PART: Rule = Rule {
    name: "invalid-part",
    level: Level::Error,
    finds: "a subagent, command or rule that cannot be read, or that lacks what clients need of it",
    why: "A client drops the file, or loads it without its description and its limits on tools. What Claude Code \
          accepts in a plugin and other clients refuse is a warning. An install leaves out a part that it cannot \
          repair, and installs the rest.",
    example: "# in agents/reviewer.md\n---\nname: reviewer\n---",
    help: "start the file with `---`, valid `key: value` lines and `---`; a subagent needs `name` and `description`",
};

fn check(subject: &Subject, role: Role, found: &mut Vec<Finding>) {
    let Role::Part(part) = role else { return };
    let (text, noun) = (&*subject.text, part.kind.noun());
    let document = match part.document() {
        Ok(document) => document,
        Err(fault) => {
            let (at, line) = text::lines(text).nth(fault.line - 1).unwrap_or((text.len(), ""));
            let finding = INVALID_PART.at(at..at + line.len(), &fault.reason);
            return found.push(if part.suffix == ".toml" {
                finding.help("write valid TOML, with a `prompt`")
            } else {
                finding
            });
        }
    };
    let warn = |finding: Finding| finding.at_most(Level::Warning);
    if document.body().is_empty() {
        found.push(warn(INVALID_PART.on_file(format!("this {noun} has no text")).help("write its instructions")));
    }
    let reparsed = (part.suffix != ".toml" && document.text != text).then(|| Head::parse(text));
    let head = reparsed.as_ref().unwrap_or(&document.head);
    let Some(block) = head.block().filter(|_| part.suffix != ".toml") else {
        if part.kind == Kind::Agents {
            let finding = INVALID_PART.on_file("this file is among the subagents, and has no frontmatter");
            found.push(warn(finding.help("give it a `name` and a `description`, or move it out of this folder")));
        }
        return;
    };
    check_syntax(text, part, block, found);
    if part.kind == Kind::Agents {
        // Copilot names a subagent after its file.
        let required: &[&str] = if part.suffix == ".md" { &["name", "description"] } else { &["description"] };
        for key in required.iter().filter(|key| document.text_of(key).is_none()) {
            let span = block.get(key).map_or(block.fences.open.clone(), |field| field.key_span.clone());
            let finding = INVALID_PART.at(span, format!("this subagent has no `{key}`"));
            found.push(if *key == "name" {
                warn(finding.help(format!("write `name: {}`", name::slug(part.name()))))
            } else {
                finding
            });
        }
        if let Some(field) =
            block.get("tools").filter(|field| matches!(field.value, Ok(Value::Number | Value::Bool(_))))
        {
            let finding = INVALID_PART.at(field.value_span.clone(), "`tools` is not a list of tools");
            found.push(finding.help("write them with commas, as in `tools: Read, Grep`"));
        }
    }
    for field in document.fields().iter().filter_map(|field| block.get(&field.key)) {
        if let Some(meant) = meant(part.kind, &field.key).filter(|meant| block.get(meant).is_none()) {
            let message = format!("`{}` is not read in a {noun}; did you mean `{meant}`?", field.key);
            found.push(keys::MISSPELT_KEY.at(field.key_span.clone(), message).help(format!("write `{meant}`")));
        }
    }
}

fn check_syntax(text: &str, part: &Part, block: &Frontmatter, found: &mut Vec<Finding>) {
    if block.fences.open.start > 0 && !block.fields.is_empty() {
        let message = "the opening `---` is not the first line, so clients do not read these fields";
        found.push(syntax::FRONTMATTER_NOT_FIRST.at(block.fences.open.clone(), message));
    }
    // Cursor reads a rule's fields line by line, and Claude Code's manual writes `argument-hint: [a] [b]`.
    let is_checked = |key: &str| part.suffix != ".mdc" && !matches!(key, "argument-hint" | "globs");
    let Some(field) = block.fields.iter().find(|field| field.value.is_err() && is_checked(&field.key)) else { return };
    let (raw, run_on) = (&text[field.value_span.clone()], run_on_description(text, block));
    if run_on.is_some() || (raw.contains('\n') && !raw.starts_with(['"', '\''])) {
        let field = block.get("description").filter(|_| run_on.is_some()).unwrap_or(field);
        let message = format!("`{}` runs over several lines and is not valid YAML, so no field is read", field.key);
        let finding = syntax::INVALID_YAML.at(field.key_span.clone(), message);
        found.push(finding.help(format!("write `{}: |`, and indent every line of the value", field.key)));
    } else {
        // Claude Code quotes a value of one line and tries again.
        found.extend(syntax::invalid(text, field).map(|finding| finding.at_most(Level::Warning)));
    }
}

fn meant(kind: Kind, key: &str) -> Option<&'static str> {
    let known = match kind {
        Kind::Agents if matches!(key, "allowed-tools" | "allowedTools" | "allowed_tools") => return Some("tools"),
        Kind::Agents => [AGENT_KEYS, &[]],
        Kind::Commands => [COMMAND_KEYS, CLIENT_KEYS],
        Kind::Rules => [RULE_KEYS, &[]],
    };
    if known.iter().any(|keys| keys.contains(&key)) { None } else { keys::meant(key, known.into_iter().flatten()) }
}

fn check_duplicates(context: &Context, found: &mut Located) -> Result<()> {
    let mut first = HashMap::new();
    for (path, role) in &context.plugin_files {
        let Role::Part(part @ Part { kind: Kind::Agents, .. }) = role else { continue };
        let Some(name) = part.document().ok().and_then(|document| document.text_of("name")) else { continue };
        // A plugin's sub-folders are namespaces.
        let other = first.entry((part.plugin, path.parent(), name)).or_insert(path);
        if *other != path {
            let message = format!("`{name}` is also the name of the subagent in {other}");
            found.push(((*path).clone(), names::DUPLICATE_NAME.on_file(message)));
        }
    }
    Ok(())
}
