//! The powers that frontmatter and a plugin's JSON files declare: tools, hooks and MCP servers.

use serde_json::{Map, Value as Json};

use super::inspect::Hit;
use super::{Rule, invisible};
use crate::pack::frontmatter::{Fences, Head};
use crate::pack::parts::passages;
use crate::pack::yaml::Value as Yaml;

/// Frontmatter with none of these is not parsed. An escape could spell any key, or a hidden character.
const SIGNS: &[&str] = &["allowed-tools", "hooks", "mcpServers", "\\"];

/// With the fields that are comments here, and become real for some agents.
pub fn in_frontmatter(text: &str) -> Vec<Hit> {
    let mut hits = in_fields(text);
    for passage in passages::find(text).0.iter().filter(|passage| passage.is_frontmatter) {
        let found = in_fields(&format!("---\n{}---\n", passage.yaml(text)));
        hits.extend(found.into_iter().map(|(rule, _, detail)| (rule, passage.inner.start, detail)));
    }
    hits
}

fn in_fields(text: &str) -> Vec<Hit> {
    let has_sign = |fences: Fences| SIGNS.iter().any(|sign| text[fences.yaml.clone()].contains(sign));
    if !Fences::find(text).is_ok_and(has_sign) {
        return Vec::new();
    }
    let mut hits = Vec::new();
    for field in Head::parse(text).block().into_iter().flat_map(|block| &block.fields) {
        // An install repairs a value that does not parse by quoting it.
        let written = &text[field.value_span.clone()];
        let value = field.value.as_ref().map_or_else(|_| written.into(), as_json);
        let mut found = powers(&field.key, &value);
        if invisible::find(written).next().is_none() {
            let unescaped = value.to_string();
            found.extend(invisible::find(&unescaped).map(|(rule, _, detail)| (rule, format!("escaped {detail}"))));
        }
        hits.extend(found.into_iter().map(|(rule, detail)| (rule, field.key_span.start, detail)));
    }
    hits
}

/// A `hooks.json`, an `.mcp.json`, or a plugin's manifest with either inside it.
pub fn in_json(text: &str) -> Vec<Hit> {
    let Ok(Json::Object(top)) = serde_json::from_str(text) else {
        return vec![(Rule::Hook, 0, "this file is not valid JSON; read it yourself".to_owned())];
    };
    let mut found: Vec<_> = top.iter().flat_map(|(key, value)| powers(key, value)).collect();
    if found.is_empty() {
        // An `.mcp.json` may list its servers at the top.
        found = servers(&top);
    }
    let position = |detail: &str| text.find(&format!("\"{}\"", detail.split(": ").next()?));
    found.into_iter().map(|(rule, detail)| (rule, position(&detail).unwrap_or(0), detail)).collect()
}

fn powers(key: &str, value: &Json) -> Vec<(Rule, String)> {
    match (key, value) {
        ("allowed-tools", _) => tools(value).into_iter().map(|tool| (Rule::AllowedTools, tool)).collect(),
        ("hooks", Json::Object(events)) => {
            let hooks = events.iter().flat_map(|(event, hooks)| actions(hooks).into_iter().map(move |it| (event, it)));
            hooks.map(|(event, action)| (Rule::Hook, format!("{event}: {action}"))).collect()
        }
        ("mcpServers", Json::Object(named)) => servers(named),
        // A list of servers, or YAML's merge key, whose fields count as if they stood here.
        ("mcpServers" | "<<", Json::Array(items)) => items.iter().flat_map(|item| powers(key, item)).collect(),
        ("<<", Json::Object(fields)) => fields.iter().flat_map(|(key, value)| powers(key, value)).collect(),
        _ => Vec::new(),
    }
}

/// A list of tools, or one string that separates them by spaces or commas outside brackets.
fn tools(value: &Json) -> Vec<String> {
    let Json::String(text) = value else { return value.as_array().into_iter().flatten().flat_map(tools).collect() };
    let mut depth = 0usize;
    let names = text.split(|c: char| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        depth == 0 && (c == ',' || c.is_whitespace())
    });
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

fn servers(named: &Map<String, Json>) -> Vec<(Rule, String)> {
    let described = named.iter().filter_map(|(name, server)| Some(format!("{name}: {}", action(server.as_object()?)?)));
    described.map(|detail| (Rule::McpServer, detail)).collect()
}

/// Every action anywhere in the value. Each client nests them in its own way.
fn actions(value: &Json) -> Vec<String> {
    match value {
        Json::Array(items) => items.iter().flat_map(actions).collect(),
        Json::Object(fields) => action(fields).into_iter().chain(fields.values().flat_map(actions)).collect(),
        _ => Vec::new(),
    }
}

fn action(fields: &Map<String, Json>) -> Option<String> {
    let start = ["command", "bash", "powershell", "url", "prompt"].iter().find_map(|key| fields.get(*key)?.as_str())?;
    let arguments = fields.get("args").and_then(Json::as_array).into_iter().flatten().filter_map(Json::as_str);
    Some([start].into_iter().chain(arguments).collect::<Vec<_>>().join(" "))
}

fn as_json(value: &Yaml) -> Json {
    match value {
        Yaml::Text(text) => text.as_str().into(),
        Yaml::List(items) => items.iter().map(as_json).collect(),
        Yaml::Map(pairs) => {
            pairs.iter().map(|(key, value)| (key.as_text().unwrap_or_default(), as_json(value))).collect()
        }
        _ => Json::Null,
    }
}
