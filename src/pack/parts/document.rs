//! A subagent, command or rule, read from any client's format into one.

use serde::Deserialize;

use crate::pack::frontmatter::{Field, Frontmatter, Head};
use crate::pack::repair::{self, Unreadable};
use crate::pack::text::{self, Edit, Span};
use crate::pack::yaml::{self, Value};

/// The keys that some client reads in a subagent's frontmatter.
#[rustfmt::skip]
pub const AGENT_KEYS: &[&str] = &[
    "name", "description", "tools", "disallowedTools", "model", "color", "effort", "permissionMode", "maxTurns", "skills",
    "memory", "background", "isolation", "initialPrompt", "hooks", "mcpServers", "mcp-servers", "readonly", "is_background",
    "mode", "permission", "temperature", "kind", "max_turns", "timeout_mins", "target", "handoffs", "agents", "argument-hint",
    "user-invocable", "disable-model-invocation", "metadata",
];
/// Copilot's names for groups of tools, with Claude Code's names for the same tools.
const TOOL_GROUPS: &[(&[&str], &[&str])] = &[
    (&["read"], &["Read"]),
    (&["search", "codebase"], &["Read", "Grep", "Glob"]),
    (&["edit", "editFiles"], &["Edit", "Write"]),
    (&["execute", "shell", "runCommands"], &["Bash"]),
    (&["web", "fetch"], &["WebFetch", "WebSearch"]),
    (&["agent"], &["Agent"]),
    (&["todo", "todos"], &["TodoWrite"]),
];

pub struct Document {
    /// Markdown whose frontmatter, if it has any, is valid YAML.
    pub text: String,
    pub head: Head,
}

impl Document {
    pub fn parse(written: &str, suffix: &str) -> Result<Self, Unreadable> {
        let mut text = if suffix == ".toml" { from_toml(written)? } else { written.to_owned() };
        // The first round repairs the fields, and the second what stands before them.
        for _ in 0..3 {
            let block = match Head::parse(&text) {
                Head::Missing => return Ok(Self { text, head: Head::Missing }),
                Head::Unclosed { fence } => {
                    return Err(fault(&text, fence.start, "no `---` line closes the frontmatter"));
                }
                Head::Block(block) => block,
            };
            let edits = repairs(&text, &block)?;
            if edits.is_empty() {
                return Ok(Self { text, head: Head::Block(block) });
            }
            text = text::apply(&text, edits);
        }
        Err(fault(&text, 0, "the frontmatter is not valid YAML"))
    }

    pub fn fields(&self) -> &[Field] {
        self.head.block().map_or(&[], |block| &block.fields)
    }

    pub fn body(&self) -> &str {
        self.text[self.head.block().map_or(0, |block| block.fences.body)..].trim_start_matches(['\r', '\n']).trim_end()
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.fields().iter().find(|field| field.key == key)?.value.as_ref().ok()
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text().map(str::trim).filter(|text| !text.is_empty())
    }

    /// A YAML list, or one string with commas in it.
    pub fn list(&self, key: &str) -> Option<Vec<&str>> {
        match self.get(key)? {
            Value::List(items) => Some(items.iter().filter_map(Value::as_text).collect()),
            Value::Text(text) => Some(split(text, |c| c == ',')),
            _ => None,
        }
    }

    /// The tools in a field, by Claude Code's names and without their arguments. `None` means every tool.
    pub fn tools(&self, key: &str) -> Option<Vec<&str>> {
        let mut tools = Vec::new();
        for written in self.list(key)?.into_iter().flat_map(|item| split(item, char::is_whitespace)) {
            let name = written.split('(').next().unwrap_or(written);
            let group = TOOL_GROUPS.iter().find(|(words, _)| name.split('/').any(|word| words.contains(&word)));
            tools.extend(group.map_or(vec![name], |(_, members)| members.to_vec()));
        }
        (!tools.contains(&"*")).then_some(tools)
    }

    /// The patterns of the files that a rule applies to. Empty when it is not limited to any.
    pub fn globs(&self) -> Vec<&str> {
        let globs = ["paths", "globs", "applyTo"].iter().find_map(|key| self.list(key)).unwrap_or_default();
        let is_always = self.get("alwaysApply") == Some(&Value::Bool(true)) || globs == ["**"];
        globs.into_iter().filter(|glob| !is_always && !glob.contains(char::is_control)).collect()
    }
}

/// Splits outside brackets, so that `Bash(git add, git diff)` and `*.{ts,tsx}` stay whole.
fn split(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let mut depth = 0usize;
    let items = text.split(|c| {
        match c {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && is_separator(c)
    });
    items.map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// Subagents' descriptions often run on, unindented, through examples with lines such as `user: ...`. This is all of
/// such a description, up to the next key that a client knows.
pub fn run_on_description(text: &str, block: &Frontmatter) -> Option<Span> {
    let fields = &block.fields[block.fields.iter().position(|field| field.key == "description")?..];
    let count = 1 + fields[1..].iter().take_while(|next| !AGENT_KEYS.contains(&next.key.as_str())).count();
    let (start, spans_lines) =
        (fields[0].value_span.start, |field: &Field| text[field.value_span.clone()].contains('\n'));
    let is_broken = fields[..count].iter().any(|field| field.value.is_err() && spans_lines(field));
    let whole = text[start..fields[count - 1].lines.end].trim_end();
    (is_broken && !whole.starts_with(['"', '\'', '|', '>'])).then(|| start..start + whole.len())
}

fn repairs(text: &str, block: &Frontmatter) -> Result<Vec<Edit>, Unreadable> {
    if let Some(error) = &block.error {
        return Err(fault(text, error.offset, &format!("the frontmatter cannot be read: {}", error.message)));
    }
    let run_on = run_on_description(text, block);
    let quoted = |span: Span| Edit::new(span.clone(), yaml::quote(&text[span].replace("\r\n", "\n")));
    let mut edits = Vec::from_iter(run_on.clone().map(quoted));
    let is_in_it = |field: &Field| {
        run_on.as_ref().is_some_and(|span| field.lines.start < span.end && span.start < field.lines.end)
    };
    for field in block.fields.iter().filter(|field| !is_in_it(field)) {
        let Err(error) = &field.value else { continue };
        let reason = || format!("`{}` is not valid YAML: {}", field.key, error.message);
        edits.push(repair::fix_field(text, field).ok_or_else(|| fault(text, error.offset, &reason()))?);
    }
    if edits.is_empty() && block.fences.open.start > 0 {
        edits.push(repair::move_preamble(text, &block.fences));
    }
    Ok(edits)
}

/// A command for Gemini CLI.
fn from_toml(written: &str) -> Result<String, Unreadable> {
    #[derive(Deserialize)]
    struct Command {
        description: Option<String>,
        prompt: String,
    }
    let command: Command = toml::from_str(written)
        .map_err(|error| fault(written, error.span().map_or(0, |span| span.start), error.message().trim_end()))?;
    let description = command.description.map(|text| format!("description: {}\n", yaml::quote(&text)));
    Ok(format!("---\n{}---\n{}", description.unwrap_or_default(), command.prompt.replace("{{args}}", "$ARGUMENTS")))
}

fn fault(text: &str, offset: usize, reason: &str) -> Unreadable {
    let line = memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count() + 1;
    Unreadable { line, reason: reason.to_owned() }
}
