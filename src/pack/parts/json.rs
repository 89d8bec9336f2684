//! Manifests and hook files: their values, and where in the text each value stands.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use crate::pack::text::{self, Span};
use crate::pack::{Pack, PackPath};

/// `None` when the file is missing or is not JSON. Lint says why.
pub fn read(pack: &Pack, path: &str) -> Option<Value> {
    serde_json::from_str(text::utf8(&pack.tree.get(path)?.read().ok()?).ok()?).ok()
}

/// A string, or the strings of a list.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// The entries of the marketplace in `root` whose plugins are in the same repository, each with its folder.
pub fn local_plugins<'a>(root: &PackPath, marketplace: &'a Value) -> Vec<(PackPath, &'a Value)> {
    let entries = marketplace["plugins"].as_array().into_iter().flatten();
    entries.filter_map(|entry| Some((source_folder(root, marketplace, entry["source"].as_str()?)?, entry))).collect()
}

pub fn source_folder(root: &PackPath, marketplace: &Value, source: &str) -> Option<PackPath> {
    match marketplace["metadata"]["pluginRoot"].as_str() {
        Some(base) if !source.starts_with('.') => root.join(base)?.join(source),
        _ => root.join(source),
    }
}

/// Where the value at a JSON pointer stands in valid JSON. When it is absent, that is where its nearest parent stands.
pub fn span(text: &str, pointer: &str) -> Span {
    let mut start = text.len() - text.trim_start().len();
    for step in pointer.split('/').skip(1) {
        let Some(inner) = child(text, start, &step.replace("~1", "/").replace("~0", "~")) else { break };
        start = inner;
    }
    start..end_of(text, start).unwrap_or(start)
}

/// Where one member of the object or list at `start` begins.
fn child(text: &str, start: usize, step: &str) -> Option<usize> {
    let skip = |at: usize| text.len() - text[at..].trim_start_matches([' ', '\t', '\r', '\n', ',', ':']).len();
    let is_object = text[start..].starts_with('{');
    let mut at = (is_object || text[start..].starts_with('[')).then(|| skip(start + 1))?;
    for index in 0usize.. {
        let end = end_of(text, at)?;
        if !is_object && step.parse() == Ok(index) {
            break;
        }
        if is_object && serde_json::from_str::<String>(&text[at..end]).ok()? == step {
            return Some(skip(end));
        }
        at = skip(if is_object { end_of(text, skip(end))? } else { end });
    }
    Some(at)
}

fn end_of(text: &str, start: usize) -> Option<usize> {
    let mut values = Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| start + values.byte_offset())
}
