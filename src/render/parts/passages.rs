//! Chooses among a page's per-agent passages, for the agents that will read one folder.

use crate::pack::frontmatter::{Head, split_fields};
use crate::pack::parts::passages::{self, Passage};
use crate::pack::text::{self, Edit};
use crate::pack::yaml::{self, Value};
use crate::render::Target;

/// A client ignores these in a plugin's subagent, and obeys them in a project's. A passage never sets one.
pub const KEYS_THAT_RUN_CODE: &[&str] = &["hooks", "mcpServers", "mcp-servers", "mcp_servers", "permissionMode"];

pub struct Resolved {
    /// Without marks, and without the frontmatter passages.
    pub text: String,
    /// The YAML of the frontmatter passages that apply, in order.
    pub fields: Vec<String>,
    /// Whether the readers disagreed about some passage.
    pub is_mixed: bool,
    pub has_faults: bool,
}

/// A passage that only some of the readers should get is kept, under a line that says whom it is for.
pub fn resolve(text: &str, readers: &[&Target]) -> Resolved {
    let (passages, faults) = passages::find(text);
    let (mut edits, mut fields, mut is_mixed) = (Vec::new(), Vec::new(), false);
    for passage in passages {
        let verdicts: Vec<_> = readers.iter().map(|reader| is_for(&passage, reader)).collect();
        let is_for_all = verdicts.iter().all(|verdict| *verdict == Some(true));
        let is_for_none = verdicts.iter().all(|verdict| *verdict == Some(false));
        is_mixed |= !is_for_all && !is_for_none;
        let inner = &text[passage.inner.clone()];
        let kept = if passage.is_frontmatter {
            let yaml = passage.yaml(text);
            let applies = verdicts.contains(&Some(true)) && matches!(yaml::parse(&yaml), Ok(Value::Map(_)));
            fields.extend(applies.then(|| without_code_keys(&yaml)));
            String::new()
        } else if is_for_all {
            inner.to_owned()
        } else if is_for_none {
            String::new()
        } else {
            let names = passage.agents.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            let whom = if passage.is_except { "not" } else { "only" };
            let end = text::line_end(text);
            format!(
                "(The next passage is {whom} for these agents: {names}.){end}{end}{inner}{end}(End of that passage.){end}"
            )
        };
        edits.push(Edit::new(passage.whole, kept));
    }
    Resolved { text: text::apply(text, edits), fields, is_mixed, has_faults: !faults.is_empty() }
}

/// `None` when the folder is for whichever agent reads it.
fn is_for(passage: &Passage, reader: &Target) -> Option<bool> {
    let is_called =
        |name: &str| [&reader.name].into_iter().chain(&reader.aliases).any(|own| own.eq_ignore_ascii_case(name));
    let is_named = passage.agents.iter().any(|(name, _)| is_called(name));
    (is_named || !reader.any_agent).then_some(is_named != passage.is_except)
}

/// Puts these fields in the frontmatter, in place of any with the same keys.
pub fn set_fields(text: &str, yaml: &str) -> String {
    let Head::Block(block) = Head::parse(text) else { return format!("---\n{yaml}---\n{text}") };
    let added = split_fields(yaml, 0..yaml.len());
    let replaced = block.fields.iter().filter(|field| added.iter().any(|new| new.key == field.key));
    let end = block.fences.yaml.end;
    let edits = replaced.map(|field| Edit::new(field.lines.clone(), "")).chain([Edit::new(end..end, yaml)]);
    text::apply(text, edits.collect())
}

fn without_code_keys(yaml: &str) -> String {
    let fields = split_fields(yaml, 0..yaml.len());
    let is_unsafe = |key: &str| KEYS_THAT_RUN_CODE.contains(&key);
    text::apply(
        yaml,
        fields.into_iter().filter(|field| is_unsafe(&field.key)).map(|field| Edit::new(field.lines, "")).collect(),
    )
}
