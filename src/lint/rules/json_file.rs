//! A JSON file under inspection, whose findings are placed by JSON pointer.

use serde_json::Value;

use super::{Finding, Rule, Subject};
use crate::pack::parts::json;
use crate::pack::text::{self, Encoding};

/// Placing a finding scans the file, so a file with thousands of faults shows only this many.
const MAX_FINDINGS: usize = 200;

pub struct JsonFile<'a> {
    pub subject: &'a Subject<'a>,
    pub root: Value,
    pub rule: &'static Rule,
}

impl<'a> JsonFile<'a> {
    /// `None`, with a finding of `rule`, unless the file is a JSON object.
    pub fn parse(subject: &'a Subject, rule: &'static Rule, found: &mut Vec<Finding>) -> Option<Self> {
        let text = &*subject.text;
        if !matches!(subject.encoding, Encoding::Utf8 | Encoding::Utf8Bom) {
            let message = format!("the file is saved as {}, and JSON must be UTF-8", subject.encoding.label());
            found.push(rule.on_file(message).help("save it as UTF-8"));
            return None;
        }
        match serde_json::from_str::<Value>(text) {
            Ok(root) if root.is_object() => return Some(Self { subject, root, rule }),
            Ok(_) => found.push(rule.on_file("the file is not a JSON object")),
            Err(error) => {
                let (start, line) = text::lines(text).nth(error.line().saturating_sub(1)).unwrap_or((text.len(), ""));
                let column = (0..error.column()).rfind(|&at| line.is_char_boundary(at)).unwrap_or(0);
                let cause = error.to_string();
                let message =
                    format!("this is not valid JSON: {}", cause.split(" at line ").next().unwrap_or_default());
                let finding = rule.at(start + column..start + line.len(), message);
                found.push(finding.help("JSON has double quotes, no comments and no comma after the last item"));
            }
        }
        None
    }

    pub fn get(&self, pointer: &str) -> Option<&Value> {
        self.root.pointer(pointer)
    }

    /// Puts `finding` at the value that `pointer` names.
    pub fn report(&self, pointer: &str, finding: Finding, found: &mut Vec<Finding>) {
        if found.len() < MAX_FINDINGS {
            found.push(Finding { span: Some(json::span(&self.subject.text, pointer)), ..finding });
        }
    }

    /// Reports the value, if there is one, unless it passes `test`.
    pub fn expect(&self, pointer: &str, test: fn(&Value) -> bool, wanted: &str, found: &mut Vec<Finding>) {
        if self.get(pointer).is_some_and(|value| !test(value)) {
            let key = pointer.rsplit('/').next().unwrap_or_default();
            let finding = self.rule.on_file(format!("`{key}` is not {wanted}")).help(format!("write {wanted}"));
            self.report(pointer, finding, found);
        }
    }

    /// Reports a key that the object at `pointer` lacks.
    pub fn require(&self, pointer: &str, key: &str, found: &mut Vec<Finding>) {
        if self.get(pointer).is_some_and(|object| object.get(key).is_none()) {
            let finding = self.rule.on_file(format!("this has no `{key}`")).help(format!("add `{key}`"));
            self.report(pointer, finding, found);
        }
    }

    /// The pointer of each member of the object or list at `pointer`, with its value.
    pub fn members(&self, pointer: &str) -> Vec<(String, &Value)> {
        let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
        match self.get(pointer) {
            Some(Value::Array(items)) => {
                items.iter().enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item)).collect()
            }
            Some(Value::Object(map)) => {
                map.iter().map(|(key, item)| (format!("{pointer}/{}", escaped(key)), item)).collect()
            }
            _ => Vec::new(),
        }
    }
}
