//! How the files of a plugin name each other: as `plugin:name`, by a bare name, or by a path from the plugin's root.

use memchr::memmem;

use super::PLUGIN_ROOT;
use crate::pack::mention::starts_pattern;
use crate::pack::text::Span;

/// `plugin:name`, as Claude Code calls a plugin's skills, subagents and commands.
pub struct Qualified<'a> {
    pub span: Span,
    pub plugin: &'a str,
    /// A part in a sub-folder has more colons in it.
    pub name: &'a str,
}

/// Everything that has the form. Most of it is something else, so look `plugin` up before trusting one.
pub fn qualified(text: &str) -> impl Iterator<Item = Qualified<'_>> {
    let mut done = 0;
    memchr::memchr_iter(b':', text.as_bytes()).filter_map(move |colon| {
        if colon < done || !text[colon + 1..].starts_with(|c: char| c.is_ascii_alphabetic()) {
            return None;
        }
        let start = done + text[done..colon].trim_end_matches(is_name_char).len();
        let rest = &text[colon + 1..];
        let name = rest[..rest.find(|c| !is_name_char(c) && c != ':').unwrap_or(rest.len())].trim_end_matches(':');
        done = colon + 1 + name.len();
        (start < colon).then(|| Qualified { span: start..done, plugin: &text[start..colon], name })
    })
}

/// Every word that could be a name, with its offset.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split(|c| !is_name_char(c)).filter(|word| !word.is_empty());
    words.map(move |word| (word.as_ptr() as usize - text.as_ptr() as usize, word))
}

/// The text around `span` on its line, as far as a sentence would reach.
pub fn surroundings(text: &str, span: Span) -> (&str, &str) {
    let reach = |chars: &mut dyn Iterator<Item = char>| -> usize {
        chars.take(120).take_while(|&c| c != '\n').map(char::len_utf8).sum()
    };
    let (before, after) = (&text[..span.start], &text[span.end..]);
    (&before[before.len() - reach(&mut before.chars().rev())..], &after[..reach(&mut after.chars())])
}

/// One use of the plugin's root variable.
pub struct Rooted<'a> {
    pub variable: Span,
    /// What follows it, without the slash. Empty when the root itself is meant. Of a pattern, its folder.
    pub path: &'a str,
    pub end: usize,
    pub is_pattern: bool,
}

pub fn rooted(text: &str) -> impl Iterator<Item = Rooted<'_>> {
    memmem::find_iter(text.as_bytes(), "CLAUDE_PLUGIN_ROOT").filter_map(move |at| {
        let variable = [(PLUGIN_ROOT, 2), ("$CLAUDE_PLUGIN_ROOT", 1)].into_iter().find_map(|(form, lead)| {
            let start = at.checked_sub(lead)?;
            text.get(start..)?.starts_with(form).then_some(start..start + form.len())
        })?;
        let after = &text[variable.end..];
        let Some(rest) = ["/", "\"/", "\\\"/"].iter().find_map(|slash| after.strip_prefix(slash)) else {
            return Some(Rooted { end: variable.end, variable, path: "", is_pattern: false });
        };
        let is_path_char = |c: char| c.is_alphanumeric() || "_-./@+".contains(c);
        let (word, next) = rest.split_at(rest.find(|c| !is_path_char(c)).unwrap_or(rest.len()));
        let is_pattern = starts_pattern(next) || word.contains("...");
        let folder = || &word[..word.split("...").next().and_then(|kept| kept.rfind('/')).unwrap_or(0)];
        let path = if is_pattern { folder() } else { word.trim_end_matches('.') };
        Some(Rooted { variable, path, end: text.len() - rest.len() + path.len(), is_pattern })
    })
}

/// The commands written as `` !`command` `` or in a `` ```! `` block, which Claude Code runs as it loads the text.
pub fn commands_run_on_load(text: &str) -> Vec<Span> {
    let inline = memmem::find_iter(text.as_bytes(), "!`").filter_map(|at| {
        let is_marked = text[..at].chars().next_back().is_none_or(char::is_whitespace);
        let length = text[at + 2..].find('`').filter(|&length| is_marked && length > 0)?;
        Some(at + 2..at + 2 + length)
    });
    let fenced = memmem::find_iter(text.as_bytes(), "```!").filter_map(|at| {
        let start = text.len() - text[at + 4..].trim_start().len();
        Some(start..start + text[start..start + text[start..].find("```")?].trim_end().len())
    });
    inline.chain(fenced).collect()
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}
