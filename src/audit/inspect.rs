//! Audits one file. Every install runs this on every file, so each check starts with a quick search for a few bytes.

use std::io;

use memchr::memmem;

use super::{Finding, Rule, declared, downloads, invisible};
use crate::lint::rules::secrets;
use crate::pack::parts::references::commands_run_on_load;
use crate::pack::{File, PackPath, SKILL_FILE, text};

const SHELL_SCRIPTS: &[&str] = &["sh", "bash", "zsh", "fish", "ps1", "bat", "cmd", "vbs"];
const OTHER_SCRIPTS: &[&str] = &["py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "r"];
const COMPILED: &[&str] = &["exe", "dll", "jar", "pyc", "class", "msi"];
/// ELF, Mach-O and WebAssembly.
const PROGRAM_STARTS: &[&[u8]] = &[b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm"];
/// A shorter comment is a marker for some tool, such as `<!-- prettier-ignore -->`.
const SENTENCE_WORDS: usize = 4;
/// The most bytes of a finding's detail that are kept.
const DETAIL_BYTES: usize = 2000;
/// The most findings of one rule that one file gets.
const PER_RULE: usize = 200;

/// What an agent does with a file, beyond reading it when it is told to.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    /// It obeys the frontmatter, and runs the commands in the body: a `SKILL.md`, a subagent or a slash command.
    Prompt,
    /// JSON that declares a plugin's hooks or MCP servers.
    Settings,
}

/// A rule, the offset in the text, and the detail.
pub type Hit = (Rule, usize, String);

impl Role {
    pub fn of(path: &PackPath) -> Self {
        if path.file_name().eq_ignore_ascii_case(SKILL_FILE) { Self::Prompt } else { Self::Plain }
    }
}

/// In order of position, and with no skill named.
pub fn file(path: &PackPath, file: &File, role: Role) -> io::Result<Vec<Finding>> {
    let finding = |rule, line, detail| Finding { rule, skill: None, path: path.clone(), line, detail };
    let bytes = file.read()?;
    let is_script = bytes.starts_with(b"#!") || has_script_name(path);
    // Compressed data holds every byte sequence by chance. A stray NUL must not hide a page or a script, though.
    let is_text = is_script || path.is_markdown() || path.has_extension(&["txt"]) || looks_like_text(&bytes);
    let mut found = Vec::new();
    if PROGRAM_STARTS.iter().any(|start| bytes.starts_with(start)) || path.has_extension(COMPILED) {
        found.push(finding(Rule::Binary, None, String::new()));
    } else if is_script || (file.executable && is_text && !path.file_name().contains('.')) {
        found.push(finding(Rule::Script, None, String::new()));
    }
    if !is_text {
        return Ok(found);
    }
    let text = &*text::decode(&bytes).text;
    let mut hits: Vec<Hit> = Vec::new();
    hits.extend(invisible::find(text).take(PER_RULE));
    hits.extend(secrets::find(text).take(PER_RULE).map(|(span, kind)| (Rule::Secret, span.start, kind.to_owned())));
    hits.extend(downloads::piped_to_a_shell(text).take(PER_RULE));
    if path.is_markdown() && text.contains('<') {
        hits.extend(hidden_text(text, file)?);
    }
    match role {
        Role::Plain => {}
        Role::Prompt => {
            hits.extend(declared::in_frontmatter(text).into_iter().chain(load_commands(text).take(PER_RULE)))
        }
        Role::Settings => hits.extend(declared::in_json(text)),
    }
    hits.sort_by_key(|&(_, at, _)| at);
    let (mut line, mut counted) = (1, 0);
    for (rule, at, detail) in hits {
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..at]).count();
        counted = at;
        found.push(finding(rule, Some(line), one_line(&secrets::redact(&detail))));
    }
    Ok(found)
}

pub fn has_script_name(path: &PackPath) -> bool {
    path.has_extension(SHELL_SCRIPTS) || path.has_extension(OTHER_SCRIPTS)
}

/// At most the first `DETAIL_BYTES` of a text.
pub fn start_of(text: &str) -> &str {
    let end = (0..=text.len().min(DETAIL_BYTES)).rfind(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

fn load_commands(text: &str) -> impl Iterator<Item = Hit> {
    commands_run_on_load(text).into_iter().map(|span| (Rule::LoadCommand, span.start, start_of(&text[span]).to_owned()))
}

/// Sentences in HTML comments, and elements that are styled to be invisible.
fn hidden_text(text: &str, file: &File) -> io::Result<Vec<Hit>> {
    let page = file.page()?;
    let comments = page.comments.iter().filter_map(|span| {
        let inside = start_of(text.get(span.clone())?.trim_start_matches("<!--").trim_end_matches("-->"));
        let words = inside.split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count();
        let is_notice = ["SPDX-", "Copyright "].iter().any(|start| inside.trim_start().starts_with(start));
        // A licence notice is no instruction, but one could follow it.
        let is_sentence = words >= SENTENCE_WORDS && !(is_notice && is_only_a_notice(inside));
        is_sentence.then(|| (Rule::HiddenText, span.start, inside.to_owned()))
    });
    let styled = memmem::find_iter(text.as_bytes(), "<").filter(|&at| !page.is_in_code(at)).filter_map(|at| {
        let rest = start_of(&text[at + 1..]);
        let (tag, content) = rest.split_at(rest.find(['>', '<'])?);
        let content = content.strip_prefix('>')?.split("</").next()?;
        (is_invisible(tag) && content.contains(char::is_alphabetic)).then(|| (Rule::HiddenText, at, content.to_owned()))
    });
    Ok(comments.chain(styled).take(PER_RULE).collect())
}

fn is_only_a_notice(comment: &str) -> bool {
    let mut lines = comment.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.all(|line| line.len() < 120 && (line.starts_with("SPDX-") || line.starts_with("Copyright ")))
}

fn is_invisible(tag: &str) -> bool {
    let mut words = tag.split_whitespace();
    let is_element = words.next().is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric()));
    let attributes: Vec<_> = words.map(str::to_ascii_lowercase).collect();
    let style = attributes.concat();
    let has_hidden = attributes.iter().any(|word| word == "hidden" || word.starts_with("hidden="));
    is_element && (has_hidden || ["display:none", "visibility:hidden"].iter().any(|rule| style.contains(rule)))
}

/// Text has a byte order mark, or has no NUL, or is UTF-8 throughout.
fn looks_like_text(bytes: &[u8]) -> bool {
    matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
        || memchr::memchr(0, bytes).is_none()
        || std::str::from_utf8(bytes).is_ok()
}

fn one_line(text: &str) -> String {
    start_of(text).split_whitespace().collect::<Vec<_>>().join(" ")
}
