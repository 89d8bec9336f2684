//! The frontmatter's fences and its YAML.

use super::{Check, Finding, Fix, Group, Level, Rule, Subject};
use crate::pack::frontmatter::{Field, Frontmatter, Head};
use crate::pack::repair;
use crate::pack::text::{self, Edit};
use crate::pack::yaml::Value;

pub(super) static GROUP: Group = Group {
    rules: &[
        &FRONTMATTER_MISSING,
        &FRONTMATTER_NOT_FIRST,
        &FRONTMATTER_UNCLOSED,
        &INVALID_YAML,
        &DUPLICATE_KEY,
        &TRUNCATED_VALUE,
        &UNQUOTED_BRACKET,
    ],
    checks: &[Check::SkillFile(check)],
};

pub static FRONTMATTER_MISSING: Rule = Rule {
    name: "frontmatter-missing",
    level: Level::Error,
    finds: "a `SKILL.md` with no frontmatter",
    why: "Clients list a skill by the name and description between two `---` lines. A fence is a whole line at column 1.",
    example: "# My skill",
    help: "start the file with `---`, `name: ...`, `description: ...` and `---`, each on its own line",
};

pub static FRONTMATTER_NOT_FIRST: Rule = Rule {
    name: "frontmatter-not-first",
    level: Level::Error,
    finds: "blank lines or comments before the opening `---`",
    why: "Seven of nine clients tried then drop the skill.",
    example: "<!-- Copyright -->\n---\nname: demo",
    help: "make `---` the first line, and move comments below the frontmatter",
};

pub static FRONTMATTER_UNCLOSED: Rule = Rule {
    name: "frontmatter-unclosed",
    level: Level::Error,
    finds: "frontmatter that no `---` line closes",
    why: "A client cannot tell where the fields end.",
    example: "---\nname: demo\n# Demo",
    help: "add a line that is exactly `---`, not indented, after the last field",
};

pub static INVALID_YAML: Rule = Rule {
    name: "invalid-yaml",
    level: Level::Error,
    finds: "frontmatter that is not valid YAML, or is past a size limit",
    why: "Some clients guess at it, and Cursor, Copilot, Cline and Amp drop the skill. The usual cause is `: ` in a value.",
    example: "description: Sorts logs. Use when: they are long",
    help: "write `key: value` lines, quote values that hold punctuation, and indent with spaces",
};

pub static DUPLICATE_KEY: Rule = Rule {
    name: "duplicate-key",
    level: Level::Error,
    finds: "a key that is given twice",
    why: "Strict parsers reject the file, and the others keep one value without a word.",
    example: "description: Old\ndescription: New",
    help: "keep one of them",
};

pub static TRUNCATED_VALUE: Rule = Rule {
    name: "truncated-value",
    level: Level::Warning,
    finds: "a description or other text that ` #` cuts short",
    why: "YAML starts a comment there, so the agent never sees the rest. `C#` is fine.",
    example: "description: Posts to #builds after a release",
    help: "quote the value",
};

pub static UNQUOTED_BRACKET: Rule = Rule {
    name: "unquoted-bracket",
    level: Level::Warning,
    finds: "an `argument-hint` that YAML reads as a list",
    why: "Claude Code accepts it, and Copilot drops the skill. It is an error in the `copilot` profile.",
    example: "argument-hint: [file]",
    help: "quote the value",
};

fn check(subject: &Subject, head: &Head, found: &mut Vec<Finding>) {
    let text = &*subject.text;
    let block = match head {
        Head::Missing => return found.push(missing(text)),
        Head::Unclosed { fence } => {
            return found.push(FRONTMATTER_UNCLOSED.at(fence.clone(), "no `---` line closes this frontmatter"));
        }
        Head::Block(block) => block,
    };
    if block.fences.open.start > 0 {
        let finding = FRONTMATTER_NOT_FIRST.at(block.fences.open.clone(), "the opening `---` is not the first line");
        found.push(finding.fix(Fix::Edit(repair::move_preamble(text, &block.fences))));
    }
    if let Some(error) = &block.error {
        let verb = if error.is_limit { "is" } else { "is not valid YAML:" };
        found.push(INVALID_YAML.at(error.offset..error.offset, format!("the frontmatter {verb} {}", error.message)));
    }
    duplicates(text, block, found);
    let mut faults: Vec<_> = block.fields.iter().filter_map(|field| invalid(text, field)).collect();
    // With the others repaired, a quote or bracket that stays open could swallow the fields after it.
    if faults.iter().any(|fault| fault.fix.is_none()) {
        faults.iter_mut().for_each(|fault| fault.fix = None);
    }
    found.extend(faults);
    let valid = block.fields.iter().filter(|field| field.value.is_ok());
    found.extend(valid.filter_map(|field| truncated(text, field).or_else(|| bracket(text, field))));
}

/// Adds the repaired form to a finding, as its help and its fix.
pub(super) fn with_fix(finding: Finding, text: &str, field: &Field) -> Finding {
    match repair::fix_field(text, field) {
        // What the author meant by quotes that do not pair up is a guess.
        Some(edit) if edit.span != field.lines && text[edit.span.clone()].starts_with(['"', '\'']) => {
            finding.help(written(field, &edit))
        }
        Some(edit) => finding.help(written(field, &edit)).fix(Fix::Edit(edit)),
        None => finding,
    }
}

fn written(field: &Field, edit: &Edit) -> String {
    if edit.span == field.lines {
        return "indent with spaces, and put a space after the colon".to_owned();
    }
    format!("quote it: {}: {}", field.key, edit.text.trim_start())
}

fn missing(text: &str) -> Finding {
    let first = text::lines(text).find(|(_, line)| !line.trim().is_empty());
    let Some((at, line)) = first else { return FRONTMATTER_MISSING.on_file("the file is empty") };
    let message = match line.trim() {
        "---" => "the opening `---` is indented, so there is no frontmatter",
        dashes if dashes.chars().all(|c| matches!(c, '-' | '–' | '—')) => {
            "frontmatter opens with exactly three hyphens"
        }
        fence if fence.starts_with("```") => "the file starts with a code fence, not with frontmatter",
        _ => "the file has no frontmatter",
    };
    FRONTMATTER_MISSING.at(at..at + line.len(), message)
}

fn duplicates(text: &str, block: &Frontmatter, found: &mut Vec<Finding>) {
    for (first, again) in block.duplicates() {
        let is_same = !again.lines.is_empty() && text[first.lines.clone()] == text[again.lines.clone()];
        let finding = DUPLICATE_KEY.at(again.key_span.clone(), format!("`{}` is given twice", again.key));
        found.push(finding.fix(is_same.then(|| Fix::Edit(Edit::new(again.lines.clone(), "")))));
    }
    for field in &block.fields {
        let Ok(Value::Map(pairs)) = &field.value else { continue };
        let keys: Vec<_> = pairs.iter().filter_map(|(key, _)| key.as_text()).collect();
        for (_, key) in keys.iter().enumerate().filter(|(index, key)| keys[..*index].contains(key)) {
            found.push(DUPLICATE_KEY.at(field.key_span.clone(), format!("`{key}` is given twice in `{}`", field.key)));
        }
    }
}

pub(super) fn invalid(text: &str, field: &Field) -> Option<Finding> {
    let error = field.value.as_ref().err()?;
    let raw = &text[field.value_span.clone()];
    let stray =
        repair::stray_key(text, field).map(|key| format!("`{key}` is indented, so it is read as part of this value"));
    let cause = if text[field.lines.clone()].contains("\n\t") {
        "it is indented with a tab"
    } else if let Some(stray) = stray.as_ref().filter(|_| error.message.starts_with("mapping values")) {
        stray
    } else if raw.starts_with(['“', '‘']) {
        "curly quotes do not quote in YAML"
    } else if error.message.starts_with("mapping values are not allowed") {
        "an unquoted value cannot hold `: `"
    } else {
        &error.message
    };
    let at = error.offset.min(field.value_span.end);
    let finding = INVALID_YAML.at(at..field.value_span.end, format!("`{}` is not valid YAML: {cause}", field.key));
    Some(with_fix(finding, text, field))
}

fn truncated(text: &str, field: &Field) -> Option<Finding> {
    let raw = &text[field.value_span.clone()];
    let is_prose = ["description", "compatibility", "when_to_use", "argument-hint"].contains(&field.key.as_str());
    if !is_prose || raw.starts_with(['"', '\'', '|', '>', '[', '{']) {
        return None;
    }
    let hash = raw.find(" #").or_else(|| raw.find("\t#"))?;
    let (kept, comment) = (raw[..hash].trim_end(), &raw[hash + 2..]);
    // A comment that is set off by spaces, or follows a finished sentence, is meant as one.
    let is_meant =
        comment.starts_with(' ') && (raw[..hash].ends_with([' ', '.']) || comment.contains("skillpack-ignore"));
    if is_meant || kept.starts_with('#') {
        return None;
    }
    let tail = kept.char_indices().rev().nth(40).map_or(kept, |(at, _)| &kept[at..]);
    let span = field.value_span.start + hash + 1..field.value_span.end;
    let finding = TRUNCATED_VALUE.at(span, format!("`{}` ends at `{tail}`, because ` #` starts a comment", field.key));
    Some(finding.help(written(field, &repair::quote_value(text, field))))
}

fn bracket(text: &str, field: &Field) -> Option<Finding> {
    let is_list = matches!(field.value, Ok(Value::List(_))) && text[field.value_span.clone()].starts_with('[');
    let message = "YAML reads this `argument-hint` as a list, and Copilot then drops the skill";
    (is_list && field.key == "argument-hint")
        .then(|| with_fix(UNQUOTED_BRACKET.at(field.value_span.clone(), message), text, field))
}
