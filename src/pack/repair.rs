//! Repairs to a `SKILL.md`. `lint --fix` offers the safe ones; an install makes all of them to its own copy.

use super::frontmatter::{self, Fences, Field, Frontmatter, Head};
use super::text::{self, Edit, Encoding};
use super::yaml::{self, Value};
use super::{markdown, name};

pub const MAX_DESCRIPTION: usize = 1024;
/// Fields that make some client drop the skill unless they are strings.
const VITAL_KEYS: &[&str] = &["name", "description", "argument-hint"];
const OTHER_STRING_KEYS: &[&str] = &["compatibility", "license", "when_to_use"];

/// A `SKILL.md` as an agent will load it.
pub struct Loaded {
    pub name: String,
    pub description: String,
    pub is_manual_only: bool,
    /// Whether its `metadata` says `internal: true`.
    pub is_internal: bool,
    /// The repaired text, when the file cannot be installed as it is.
    pub text: Option<String>,
    pub repairs: Vec<String>,
    /// The first line with bytes that do not decode. The repaired text has U+FFFD in their place.
    pub first_bad_line: Option<usize>,
    /// The frontmatter as it is written, when it needed no repair.
    pub head: Option<Head>,
}

/// Why no repair helps.
pub struct Unreadable {
    pub line: usize,
    pub reason: String,
}

pub fn load(bytes: &[u8], folder_name: &str) -> Result<Loaded, Unreadable> {
    let decoded = text::decode(bytes);
    let mut repairs = Vec::new();
    let first_bad_line = decoded.first_bad_line();
    if !matches!(decoded.encoding, Encoding::Utf8 | Encoding::Legacy) {
        repairs.push(format!("it is saved as {}; the installed copy is plain UTF-8", decoded.encoding.label()));
    }
    let mut text = decoded.text;
    // An editor that does not know the mark saves a second one.
    if text.starts_with('\u{feff}') {
        text = text.trim_start_matches('\u{feff}').to_owned().into();
    }
    if !text.contains('\n') && text.contains('\r') {
        repairs.push("its lines end in a lone carriage return; the installed copy has line feeds".to_owned());
        text = text.replace('\r', "\n").into();
    }
    // Each round repairs one stage: the fences, then the fields' syntax, then the name and description.
    for _ in 0..6 {
        let head = Head::parse(&text);
        let edits = next_repairs(&text, &head, folder_name)?;
        if let (true, Some(block)) = (edits.is_empty(), head.block()) {
            let is_changed = !repairs.is_empty() || first_bad_line.is_some();
            let fields = read_fields(block);
            let (text, head) = if is_changed { (Some(text.into_owned()), None) } else { (None, Some(head)) };
            return Ok(Loaded { text, head, repairs, first_bad_line, ..fields });
        }
        let (edits, notes): (Vec<_>, Vec<_>) = edits.into_iter().unzip();
        repairs.extend(notes.into_iter().filter(|note| !note.is_empty()));
        text = text::apply(&text, edits).into();
    }
    Err(Unreadable { line: 1, reason: "the frontmatter needs `name:` and `description:` on lines of their own".into() })
}

/// Puts the frontmatter first. Comments that stood before it follow it; blank lines go.
pub fn move_preamble(text: &str, fences: &Fences) -> Edit {
    let (preamble, block) = (text[..fences.open.start].trim(), &text[fences.open.start..fences.body]);
    let line_end = text::line_end(text);
    let moved = match preamble {
        "" => block.to_owned(),
        _ => format!("{}{line_end}{preamble}{line_end}", block.trim_end_matches(['\r', '\n'])),
    };
    Edit::new(0..fences.body, moved)
}

/// Repairs a field that does not parse, or that must be a string and is not, when its meaning is plain.
pub fn fix_field(text: &str, field: &Field) -> Option<Edit> {
    let raw = &text[field.value_span.clone()];
    let wants_string = VITAL_KEYS.iter().chain(OTHER_STRING_KEYS).any(|key| *key == field.key);
    let is_inline = !text[field.key_span.end..field.value_span.start].contains(['\n', '\r']);
    match &field.value {
        _ if raw.is_empty() => return None,
        Ok(Value::Text(_) | Value::Null) => return None,
        Ok(Value::List(_)) if !raw.starts_with('[') => return None,
        Ok(_) if !wants_string || (!is_inline && field.key != "description") => return None,
        Ok(_) => return Some(quote_value(text, field)),
        Err(_) => {}
    }
    let lines = &text[field.lines.clone()];
    let after_colon = field.key_span.end + 1 - field.lines.start;
    let untabbed: String = lines.split_inclusive('\n').map(untab).collect();
    let spaced = format!("{} {}", &lines[..after_colon], &lines[after_colon..]);
    if let Some(fixed) = [untabbed, spaced].into_iter().find(|new| frontmatter::parse_field(new, 0..new.len()).is_ok())
    {
        return Some(Edit::new(field.lines.clone(), fixed));
    }
    let is_block = raw.starts_with(['|', '>']) && raw.lines().next().is_some_and(|first| first.trim_end().len() <= 3);
    // A list or mapping with a slip in it must not turn into a string.
    let is_structure = !wants_string && (!is_inline || raw.starts_with(['[', '{']));
    (!is_block && !is_structure && stray_key(text, field).is_none()).then(|| quote_value(text, field))
}

/// Quotes the value as written, its lines folded as YAML folds them. A comment after a valid value stays one.
pub fn quote_value(text: &str, field: &Field) -> Edit {
    let mut raw = &text[field.value_span.clone()];
    if matches!(field.value, Ok(Value::Number | Value::Bool(_) | Value::List(_))) && !raw.contains('\n') {
        raw = raw.split(" #").next().unwrap_or(raw).trim_end();
    }
    let mut folded = String::new();
    for (_, line) in text::lines(raw) {
        match line.trim() {
            "" => folded.push('\n'),
            line if folded.is_empty() || folded.ends_with('\n') => folded.push_str(line),
            line => folded.extend([" ", line]),
        }
    }
    let inner = unwrapped(&folded).unwrap_or_else(|| folded.clone());
    let space = if text[..field.value_span.start].ends_with(':') { " " } else { "" };
    Edit::new(field.value_span.start..field.value_span.start + raw.len(), format!("{space}{}", yaml::quote(&inner)))
}

/// The text between a pair of quotes that plainly encloses all of it.
fn unwrapped(value: &str) -> Option<String> {
    let between = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    let double =
        between('"').filter(|inner| !inner.replace("\\\"", "").contains('"')).map(|inner| inner.replace("\\\"", "\""));
    double.or_else(|| between('\'').filter(|inner| !inner.contains(" '")).map(|inner| inner.replace("''", "'")))
}

/// The line in a field's value that is really another field, indented by mistake.
pub fn stray_key<'a>(text: &'a str, field: &Field) -> Option<&'a str> {
    let mut keys =
        text::lines(&text[field.value_span.clone()]).skip(1).filter_map(|(_, line)| line.trim_start().split_once(':'));
    keys.find(|(key, _)| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte)))
        .map(|(key, _)| key)
        .filter(|key| {
            key.contains(['-', '_']) || frontmatter::SPEC_KEYS.contains(key) || frontmatter::CLIENT_KEYS.contains(key)
        })
}

/// Replaces a field's lines, or adds the field at the top.
pub fn set_field(text: &str, block: &Frontmatter, key: &str, value: &str) -> Edit {
    let start = block.fences.yaml.start;
    let indent = block.fields.first().map_or("", |field| &text[field.lines.start..field.key_span.start]);
    let line = format!("{indent}{key}: {}{}", yaml::scalar(value), text::line_end(text));
    Edit::new(block.get(key).map_or(start..start, |field| field.lines.clone()), line)
}

fn next_repairs(text: &str, head: &Head, folder_name: &str) -> Result<Vec<(Edit, String)>, Unreadable> {
    let refuse = |offset: usize, reason: String| Unreadable { line: text[..offset].matches('\n').count() + 1, reason };
    let block = match head {
        Head::Block(block) => block,
        Head::Unclosed { fence } => return Err(refuse(fence.start, "no `---` line closes the frontmatter".into())),
        Head::Missing => {
            let fences = format!("---{0}---{0}", text::line_end(text));
            return Ok(vec![(Edit::new(0..0, fences), "it has no frontmatter".to_owned())]);
        }
    };
    if let Some(error) = &block.error {
        return Err(refuse(error.offset, format!("the frontmatter cannot be read: {}", error.message)));
    }
    let mut edits = Vec::new();
    for field in block.fields.iter().filter(|field| field.value.is_err() || VITAL_KEYS.contains(&field.key.as_str())) {
        if let Some(edit) = fix_field(text, field) {
            let note = format!("`{}` is not valid as written; the installed copy has it quoted or spaced", field.key);
            edits.push((edit, note));
        } else if let Err(error) = &field.value {
            return Err(refuse(error.offset, format!("`{}` is not valid YAML: {}", field.key, error.message)));
        }
    }
    for (first, again) in block.duplicates() {
        if again.lines.is_empty() || text[first.value_span.clone()] != text[again.value_span.clone()] {
            return Err(refuse(again.key_span.start, format!("`{}` is given twice, with different values", again.key)));
        }
        edits.push((Edit::new(again.lines.clone(), ""), format!("`{}` is given twice", again.key)));
    }
    if edits.is_empty() && block.fences.open.start > 0 {
        let note = "something stands before the opening `---`; the installed copy starts with the frontmatter";
        edits.push((move_preamble(text, &block.fences), note.to_owned()));
    }
    Ok(if edits.is_empty() { supply_required(text, block, folder_name) } else { edits })
}

fn supply_required(text: &str, block: &Frontmatter, folder_name: &str) -> Vec<(Edit, String)> {
    let mut edits = Vec::new();
    let fallback = if name::is_safe(folder_name) { folder_name.to_owned() } else { name::slug(folder_name) };
    let written = block.text_of("name");
    if !written.is_some_and(|found| found == fallback || (name::fault(found).is_none() && name::is_safe(found))) {
        let problem = written.map_or("it has no name".to_owned(), |found| format!("the name {found:?} is unusable"));
        edits.push((set_field(text, block, "name", &fallback), format!("{problem}; it is installed as `{fallback}`")));
    }
    if block.text_of("description").is_none_or(|found| found.trim().is_empty()) {
        let description = first_paragraph(&text[block.fences.body..]).unwrap_or(fallback);
        let note = "it has no description; the installed copy uses its first paragraph".to_owned();
        edits.push((set_field(text, block, "description", &description), note));
    }
    edits
}

fn first_paragraph(body: &str) -> Option<String> {
    use pulldown_cmark::{Event, Parser, Tag};
    let (_, body) = markdown::pieces(body).next()?;
    let (_, span) = Parser::new(body).into_offset_iter().find(|(event, _)| *event == Event::Start(Tag::Paragraph))?;
    let words = body[span].split_whitespace().collect::<Vec<_>>().join(" ");
    Some(words.chars().take(MAX_DESCRIPTION).collect::<String>()).filter(|words| !words.is_empty())
}

fn read_fields(block: &Frontmatter) -> Loaded {
    let value = |key: &str| block.get(key).and_then(|field| field.value.as_ref().ok());
    let is_internal = |(key, value): &(Value, Value)| {
        key.as_text() == Some("internal") && (*value == Value::Bool(true) || value.as_text() == Some("true"))
    };
    Loaded {
        name: block.text_of("name").unwrap_or_default().to_owned(),
        description: block.text_of("description").unwrap_or_default().trim_end().to_owned(),
        is_manual_only: value("disable-model-invocation") == Some(&Value::Bool(true)),
        is_internal: matches!(value("metadata"), Some(Value::Map(pairs)) if pairs.iter().any(is_internal)),
        text: None,
        repairs: Vec::new(),
        first_bad_line: None,
        head: None,
    }
}

fn untab(line: &str) -> String {
    let content = line.trim_start_matches([' ', '\t']);
    line[..line.len() - content.len()].replace('\t', "  ") + content
}
