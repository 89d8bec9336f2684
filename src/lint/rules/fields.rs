//! The specification's fields other than `name`.

use super::{Check, Finding, Fix, Group, Level, Rule, Skill, Subject, syntax};
use crate::pack::frontmatter::{self, Field, Frontmatter, Head};
use crate::pack::text::{self, Span};
use crate::pack::yaml::Value;
use crate::pack::{Pack, PackPath, Result, repair};

pub(super) static GROUP: Group = Group {
    rules: &[&INVALID_DESCRIPTION, &INVALID_COMPATIBILITY, &NON_STRING_METADATA, &NON_STRING_FIELD],
    checks: &[Check::Fields(check)],
};

pub static INVALID_DESCRIPTION: Rule = Rule {
    name: "invalid-description",
    level: Level::Error,
    finds: "a `description` that is missing, empty, not a string, or over 1,024 characters",
    why: "An agent chooses a skill by its description alone, and Copilot drops one that is too long. Characters are \
          code points, counted after YAML has folded the lines.",
    example: "description:",
    help: "say what the skill does and when to use it, in 1 to 1,024 characters",
};

pub static INVALID_COMPATIBILITY: Rule = Rule {
    name: "invalid-compatibility",
    level: Level::Error,
    finds: "a `compatibility` that is empty, not a string, or over 500 characters",
    why: "The specification makes it one short string, and its validator rejects anything else.",
    example: "compatibility: [linux, macos]",
    help: "write one string of 1 to 500 characters, or remove the field",
};

pub static NON_STRING_METADATA: Rule = Rule {
    name: "non-string-metadata",
    level: Level::Warning,
    finds: "`metadata` that is not a mapping of strings to strings",
    why: "Clients load it, but the specification forbids it and YAML changes it: `1.10` is read as the number 1.1. It is \
          an error in the `spec` and `upload` profiles.",
    example: "metadata:\n  version: 1.10",
    help: "give each key one quoted string",
};

pub static NON_STRING_FIELD: Rule = Rule {
    name: "non-string-field",
    level: Level::Off,
    finds: "an `allowed-tools` or `license` that is not a string",
    why: "Every client tried loads a list, so this is an error only in the `spec` and `upload` profiles.",
    example: "allowed-tools: [Read, Grep]",
    help: "write one string, with spaces between tools",
};

fn check(subject: &Subject, _: &Skill, block: &Frontmatter, found: &mut Vec<Finding>) {
    if let Some((field, value)) = required(subject, block, "description", &INVALID_DESCRIPTION, found) {
        found.extend(length(field, value, repair::MAX_DESCRIPTION, &INVALID_DESCRIPTION));
    }
    if let Some((field, value)) = string(subject, block, "compatibility", &INVALID_COMPATIBILITY, found) {
        found.extend(length(field, value, 500, &INVALID_COMPATIBILITY));
    }
    for key in ["allowed-tools", "license"] {
        string(subject, block, key, &NON_STRING_FIELD, found);
    }
    if let Some(field) = block.get("metadata") {
        metadata(subject, field, found);
    }
}

/// Where a field's value stands in a file, for a rule that looks at the whole pack.
pub(super) fn value_span(pack: &Pack, path: &PackPath, key: &str) -> Result<Option<Span>> {
    let head = Head::parse(&text::decode(&pack.tree.files[path].read()?).text);
    Ok(head.block().and_then(|block| block.get(key)).map(|field| field.value_span.clone()))
}

pub(super) fn required<'a>(
    subject: &Subject,
    block: &'a Frontmatter,
    key: &str,
    rule: &'static Rule,
    found: &mut Vec<Finding>,
) -> Option<(&'a Field, &'a str)> {
    if block.get(key).is_none() {
        found.push(rule.at(block.fences.open.clone(), format!("the frontmatter has no `{key}`")));
    }
    string(subject, block, key, rule, found)
}

fn string<'a>(
    subject: &Subject,
    block: &'a Frontmatter,
    key: &str,
    rule: &'static Rule,
    found: &mut Vec<Finding>,
) -> Option<(&'a Field, &'a str)> {
    let field = block.get(key)?;
    match field.value.as_ref().ok()? {
        Value::Text(value) => return Some((field, value)),
        Value::Null => found.push(rule.at(field.key_span.clone(), format!("`{key}` is empty"))),
        other => {
            let finding = rule.at(field.value_span.clone(), format!("`{key}` is {}, not a string", other.kind()));
            found.push(syntax::with_fix(finding, &subject.text, field));
        }
    }
    None
}

fn length(field: &Field, value: &str, limit: usize, rule: &'static Rule) -> Option<Finding> {
    let (key, length) = (&field.key, value.chars().count());
    if value.trim().is_empty() {
        return Some(rule.at(field.key_span.clone(), format!("`{key}` is empty")));
    }
    (length > limit).then(|| {
        rule.at(field.value_span.clone(), format!("`{key}` has {length} characters, and the limit is {limit}"))
    })
}

fn metadata(subject: &Subject, field: &Field, found: &mut Vec<Finding>) {
    let text = &*subject.text;
    let pairs = match &field.value {
        Ok(Value::Map(pairs)) => pairs,
        Ok(Value::Null) | Err(_) => return,
        Ok(other) => {
            let message = format!("`metadata` is {}, not a mapping", other.kind());
            return found.push(NON_STRING_METADATA.at(field.key_span.clone(), message));
        }
    };
    let second_line =
        text::lines(&text[field.lines.clone()]).nth(1).map_or(field.lines.end, |(at, _)| field.lines.start + at);
    let mut inner = frontmatter::split_fields(text, second_line..field.lines.end);
    for (key, value) in pairs.iter().filter(|(_, value)| value.as_text().is_none()) {
        let key = key.as_text().unwrap_or(key.kind());
        // Installers hide a skill for the boolean `internal: true`, and some would not for the string.
        if key == "internal" && matches!(value, Value::Bool(_)) && !subject.context.profile.spec_only {
            continue;
        }
        let message = format!("`metadata.{key}` is {}, not a string", value.kind());
        let is_block = !text[field.value_span.clone()].starts_with('{');
        found.push(match inner.iter_mut().find(|inner| is_block && inner.key == key) {
            Some(inner) if *value == Value::Number && !text[inner.value_span.clone()].starts_with(['*', '&', '!']) => {
                inner.value = Ok(Value::Number);
                let edit = repair::quote_value(text, inner);
                let finding = NON_STRING_METADATA.at(edit.span.clone(), message);
                finding.help(format!("quote it: {key}: {}", edit.text)).fix(Fix::Edit(edit))
            }
            Some(inner) => NON_STRING_METADATA.at(inner.key_span.clone(), message),
            None if *value == Value::Number => {
                NON_STRING_METADATA.at(field.value_span.clone(), message).help("quote it")
            }
            None => NON_STRING_METADATA.at(field.value_span.clone(), message),
        });
    }
}
