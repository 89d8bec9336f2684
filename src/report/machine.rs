//! Lint findings for programs: JSON, GitHub annotations and SARIF.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::diagnostics::Shown;
use crate::lint::rules;
use crate::pack::manifest::Level;

const URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Serialize)]
pub struct Json<'a> {
    skills: usize,
    diagnostics: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    rule: &'a str,
    severity: Level,
    path: &'a str,
    line: usize,
    column: usize,
    message: &'a str,
    help: &'a str,
    fixable: bool,
}

pub fn json(skills: usize, findings: &[Shown]) -> Json<'_> {
    let rows = findings.iter().map(|Shown { path, found }| Row {
        rule: found.rule.name,
        severity: found.level,
        path,
        line: found.line,
        column: found.column,
        message: &found.message,
        help: &found.help,
        fixable: found.fix.is_some(),
    });
    Json { skills, diagnostics: rows.collect() }
}

pub fn github(findings: &[Shown]) -> String {
    let escape = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let lines = findings.iter().map(|Shown { path, found }| {
        let command = if found.level == Level::Info { "notice" } else { found.level.label() };
        let file = escape(path).replace(':', "%3A").replace(',', "%2C");
        let message = escape(&format!("{}\nhelp: {}", found.message, found.help));
        format!(
            "::{command} file={file},line={},col={},title={}::{message}\n",
            found.line, found.column, found.rule.name
        )
    });
    lines.collect()
}

pub fn sarif(findings: &[Shown]) -> Value {
    let level = |level| match level {
        Level::Off => "none",
        Level::Info => "note",
        other => Level::label(other),
    };
    let descriptors = rules::ALL.iter().map(|rule| {
        json!({
            "id": rule.name,
            "shortDescription": { "text": rule.finds },
            "fullDescription": { "text": rule.why },
            "help": { "text": rule.help },
            "defaultConfiguration": { "level": level(rule.level) },
        })
    });
    let results = findings.iter().map(|Shown { path, found }| {
        let scheme = if path.starts_with('/') { "file://" } else { "" };
        json!({
            "ruleId": found.rule.name,
            "ruleIndex": rules::ALL.iter().position(|rule| rule.name == found.rule.name),
            "level": level(found.level),
            // Braces are placeholders in a SARIF message.
            "message": { "text": format!("{}; {}", found.message, found.help).replace('{', "{{").replace('}', "}}") },
            "locations": [{ "physicalLocation": {
                "artifactLocation": { "uri": format!("{scheme}{}", utf8_percent_encode(path, URI)) },
                "region": { "startLine": found.line, "startColumn": found.column },
            }}],
        })
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "skillpack", "version": env!("CARGO_PKG_VERSION"), "rules": descriptors.collect::<Vec<_>>() } },
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Vec<_>>(),
        }],
    })
}
