//! Paths as a skill writes them, in links, code and prose.

use percent_encoding::percent_decode_str;

use super::text::{self, Span};

/// Ways to write "this skill's folder".
const BASES: &[&str] = &["{baseDir}", "$SKILL_DIR", "${SKILL_DIR}", "${CLAUDE_SKILL_DIR}", "$CLAUDE_SKILL_DIR"];
/// The folder of the plugin that a skill came in, which an installed skill no longer has.
const PLUGIN_ROOT: &str = "${CLAUDE_PLUGIN_ROOT}";
const INTERPRETERS: &[&str] =
    &["python", "python3", "py", "bash", "sh", "zsh", "node", "bun", "tsx", "ruby", "perl", "pwsh", "source"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Link,
    /// Inside a code span.
    Span,
    /// Inside a code block.
    Block,
    Prose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    No,
    Directly,
    ByInterpreter,
}

#[derive(Clone, Debug)]
pub struct Mention {
    pub kind: Kind,
    /// The path alone, without a base variable or a fragment. Empty in a link to an anchor of the same page.
    pub span: Span,
    /// With escapes decoded. It starts with `/` in a link from the root, and in code that starts at the plugin's root.
    pub path: String,
    pub fragment: Option<String>,
    pub has_base: bool,
    /// The folder part of a glob or placeholder, or a guess at a path with spaces. It may well name nothing.
    pub is_guess: bool,
    pub run: Run,
    /// Whether it has a form that `Rules::Released` does not see.
    pub is_unknown_to_released: bool,
}

impl Mention {
    /// Whether the path is plainly a placeholder for one that the reader supplies.
    pub fn is_placeholder(&self) -> bool {
        let lower = self.path.to_lowercase();
        let stem = lower.rsplit('/').next().unwrap_or_default().split('.').next().unwrap_or_default();
        lower.contains(['{', '<', '$', '*', '…', '[', '|'])
            || ["...", "path/to", "xxx", "your-", "your_", "nnn", "yyyy"].iter().any(|part| lower.contains(part))
            || ["url", "link", "path", "href", "source", "image", "text"].contains(&lower.as_str())
            || (!lower.contains(['.', '/']) && ["url", "link"].iter().any(|end| lower.ends_with(end)))
            || ["foo", "bar", "baz", "filename", "script_name", "script-name"].contains(&stem)
            || self
                .path
                .split("N.")
                .next()
                .is_some_and(|before| before != self.path && before.ends_with(char::is_lowercase))
    }

    /// Whether it starts like `SCRIPTS/run.py`, where the reader is to put a folder's full path.
    ///
    /// `Pack::resolve` still finds the file, since what a skill brings decides its digest in a lock.
    pub fn starts_with_placeholder(&self) -> bool {
        self.kind != Kind::Link && self.path.split_once('/').is_some_and(|(first, _)| is_in_capitals(first))
    }
}

/// Whether the text after a path continues it with a wildcard or a placeholder. A closing tag is neither.
pub fn starts_pattern(after: &str) -> bool {
    after.starts_with(['*', '{', '$', '[', '<']) && !after.starts_with("</")
}

/// Whether a name is written as placeholders are, such as `NAME` or `FILE_NAME.py`.
pub fn is_in_capitals(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    stem.len() > 1 && stem.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

/// The mention in a link's destination. `raw` is the destination as it stands at `at`, `url` as parsed.
pub fn in_link(at: usize, raw: &str, url: &str) -> Option<Mention> {
    let scheme = url.split_once(':').map(|(scheme, _)| scheme);
    let is_scheme = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'));
    if url.is_empty() || url.starts_with(['~', '?']) || url.starts_with("//") || scheme.is_some_and(is_scheme) {
        return None;
    }
    if let Some(rest) =
        url.strip_prefix(PLUGIN_ROOT).filter(|rest| rest.starts_with('/') && raw.starts_with(PLUGIN_ROOT))
    {
        let inner = in_link(at, &raw[PLUGIN_ROOT.len()..], &rest[1..]).filter(|inner| !inner.path.is_empty())?;
        let (span, path) = (at..inner.span.end + PLUGIN_ROOT.len(), format!("/{}", inner.path));
        return Some(Mention { span, path, has_base: false, is_guess: true, is_unknown_to_released: true, ..inner });
    }
    let base = base_length(url).filter(|&length| raw.get(..length) == Some(&url[..length]));
    let (raw, url) = (&raw[base.unwrap_or(0)..], &url[base.unwrap_or(0)..]);
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = url.split(['#', '?']).next().unwrap_or_default();
    // Most links from the root are a website's. Only one into a skill's usual folders has to resolve.
    let is_from_root = path.starts_with('/');
    if is_from_root && !path.contains('.') {
        return None;
    }
    let is_usual = ["/references/", "/scripts/"].iter().any(|folder| path.starts_with(folder));
    let start = at + base.unwrap_or(0);
    Some(Mention {
        kind: Kind::Link,
        span: start..start + raw.find(['#', '?']).unwrap_or(raw.len()),
        path: decode(path),
        fragment: url.split_once('#').map(|(_, fragment)| decode(fragment)),
        has_base: base.is_some(),
        is_guess: is_from_root && !is_usual,
        run: Run::No,
        is_unknown_to_released: false,
    })
}

/// The first character without which there is no path: a slash or, in code, a dot.
pub fn next_mark(text: &[u8], kind: Kind) -> Option<usize> {
    if kind == Kind::Prose { memchr::memchr(b'/', text) } else { memchr::memchr2(b'/', b'.', text) }
}

/// Adds the paths in one line of code or prose, which stands at `at`.
pub fn in_line(at: usize, line: &str, kind: Kind, found: &mut Vec<Mention>) {
    let bytes = line.as_bytes();
    let Some(mut mark) = next_mark(bytes, kind) else { return };
    if matches!(kind, Kind::Span | Kind::Block) {
        spaced_paths(at, line, kind, found);
    }
    // No path or variable holds a space, so the text before the one that precedes a mark can be passed over.
    let start_before = |from: usize, mark: usize| {
        from + bytes[from..mark].iter().rposition(|&byte| byte == b' ').map_or(0, |space| space + 1)
    };
    let mut next = start_before(0, mark);
    loop {
        if next > mark {
            let Some(distance) = next_mark(&bytes[next..], kind) else { return };
            mark = next + distance;
            next = start_before(next, mark);
        }
        let Some(c) = line[next..].chars().next() else { return };
        let base = if matches!(c, '$' | '{') { base_length(&line[next..]) } else { None };
        if base.is_none() && !is_path_char(c) {
            next += c.len_utf8();
            continue;
        }
        let (before, start) = (&line[..next], next + base.unwrap_or(0));
        next = start + word_length(&line[start..]);
        let (word, after) = (&line[start..next], &line[next..]);
        if after.starts_with("://") {
            next += after.find(char::is_whitespace).unwrap_or(after.len());
            continue;
        }
        if next <= mark {
            continue;
        }
        if let Some(rest) = before.strip_suffix(PLUGIN_ROOT).filter(|_| word.len() > 1 && word.starts_with('/')) {
            let span = at + rest.len()..at + start + trim_stop(word).len();
            found.push(Mention { span, ..guess(0, trim_stop(word), kind, false) });
            continue;
        }
        if let Some(path) = word
            .strip_prefix("CLAUDE_PLUGIN_ROOT")
            .filter(|path| path.len() > 1 && path.starts_with('/') && before.ends_with('$'))
        {
            let span = at + start - 1..at + start + trim_stop(word).len();
            found.push(Mention { span, is_unknown_to_released: true, ..guess(0, trim_stop(path), kind, false) });
            continue;
        }
        let continues = base.is_none() && before.ends_with(['$', '}', '*', '\\', '%']);
        let is_pattern = starts_pattern(after);
        let path = if is_pattern { &word[..word.rfind('/').map_or(0, |slash| slash + 1)] } else { trim_stop(word) };
        if !continues && looks_like_path(path, kind, base.is_some()) {
            found.push(Mention {
                kind,
                span: at + start..at + start + path.len(),
                path: path.to_owned(),
                fragment: None,
                has_base: base.is_some(),
                is_guess: is_pattern,
                run: if kind == Kind::Prose || is_pattern { Run::No } else { how_run(before, path, after, kind) },
                is_unknown_to_released: false,
            });
        }
        // A path may touch the words around it: after `@`, or in a script that has no spaces.
        if word.starts_with('@') || !word.is_ascii() {
            let parts = word.split(|c: char| c == '@' || c >= '\u{2e80}').map(trim_stop).filter(|part| *part != path);
            for part in parts.filter(|part| looks_like_path(part, Kind::Prose, false)) {
                found.push(guess(at + offset_in(line, part), part, kind, false));
            }
            let inner = trim_stop(word.trim_matches(|c| c >= '\u{2e80}'));
            if inner != path && !inner.is_ascii() && looks_like_path(inner, Kind::Prose, false) {
                let mention = guess(at + offset_in(line, inner), inner, kind, false);
                found.push(Mention { is_unknown_to_released: true, ..mention });
            }
        }
    }
}

/// The paths from the plugin's root in the value of `allowed-tools`, which stands at `at`.
pub fn in_allowed_tools(at: usize, value: &str) -> impl Iterator<Item = Mention> {
    let mut found = Vec::new();
    text::lines(value).for_each(|(offset, line)| in_line(at + offset, line, Kind::Prose, &mut found));
    found.retain(|mention| mention.path.starts_with('/'));
    found.into_iter().map(|mention| Mention { is_unknown_to_released: true, ..mention })
}

/// A whole code span or a quoted word may be one path with spaces in it.
fn spaced_paths(at: usize, line: &str, kind: Kind, found: &mut Vec<Mention>) {
    let mut quotes = memchr::memchr2_iter(b'"', b'\'', line.as_bytes());
    let quoted = std::iter::from_fn(|| Some(&line[quotes.next()? + 1..quotes.next().unwrap_or(line.len())]));
    for part in quoted.chain((kind == Kind::Span).then_some(line)).filter(|part| part.bytes().any(|byte| byte == b' '))
    {
        let base = base_length(part);
        let path = &part[base.unwrap_or(0)..];
        let is_one_path = |path: &&str| path.chars().all(|c| is_path_char(c) || matches!(c, ' ' | '(' | ')'));
        if let Some(path) = part.strip_prefix(PLUGIN_ROOT).filter(|path| path.starts_with('/')).filter(is_one_path) {
            let start = at + offset_in(line, part);
            let mention = guess(0, path, kind, false);
            found.push(Mention { span: start..start + part.len(), is_unknown_to_released: true, ..mention });
        } else if is_one_path(&path) && looks_like_path(path, kind, base.is_some()) {
            found.push(guess(at + offset_in(line, path), path, kind, base.is_some()));
        }
    }
}

fn guess(at: usize, path: &str, kind: Kind, has_base: bool) -> Mention {
    Mention {
        kind,
        span: at..at + path.len(),
        path: path.to_owned(),
        fragment: None,
        has_base,
        is_guess: true,
        run: Run::No,
        is_unknown_to_released: false,
    }
}

fn offset_in(line: &str, part: &str) -> usize {
    part.as_ptr() as usize - line.as_ptr() as usize
}

/// `[a](my notes.md)` is meant as a link, and its space makes it plain text. `prose` stands at `at`.
pub fn spoilt_links(at: usize, prose: &str) -> impl Iterator<Item = Mention> {
    prose.split("](").skip(1).filter_map(move |rest| {
        let (path, _) = rest.split_once(')')?;
        let is_file = path.chars().all(|c| is_path_char(c) || c == ' ') && looks_like_path(path, Kind::Span, false);
        in_link(at + offset_in(prose, path), path, path).filter(|_| is_file && path.trim().contains(' '))
    })
}

/// The length of a leading base variable, with its slash and any closing quote before that.
fn base_length(text: &str) -> Option<usize> {
    let rest = BASES.iter().find_map(|base| text.strip_prefix(base))?;
    let rest = rest.strip_prefix('"').unwrap_or(rest).strip_prefix('/')?;
    Some(text.len() - rest.len())
}

fn is_path_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'/' | b'@' | b'+' | b'~')
}

fn is_path_char(c: char) -> bool {
    if c.is_ascii() { is_path_byte(c as u8) } else { c.is_alphanumeric() }
}

/// The length of the run of path characters that `text` starts with.
fn word_length(text: &str) -> usize {
    let ascii = text.bytes().position(|byte| !is_path_byte(byte)).unwrap_or(text.len());
    text[ascii..].find(|c| !is_path_char(c)).map_or(text.len(), |more| ascii + more)
}

fn trim_stop(word: &str) -> &str {
    if word.ends_with("/..") { word } else { word.trim_end_matches('.') }
}

fn looks_like_path(word: &str, kind: Kind, has_base: bool) -> bool {
    if word.starts_with(['/', '~', '-', '@']) || !word.contains(char::is_alphanumeric) {
        return false;
    }
    let stem = word.bytes().rposition(|byte| !byte.is_ascii_alphanumeric()).unwrap_or(0);
    let has_extension =
        matches!(&word.as_bytes()[stem..], [b'.', first, rest @ ..] if first.is_ascii_alphabetic() && rest.len() < 8);
    let has_slash = || word.bytes().any(|byte| byte == b'/');
    match kind {
        _ if has_base => true,
        Kind::Prose => has_extension && has_slash(),
        _ => has_extension || has_slash(),
    }
}

/// Whether the words before a path make it the program of a command, or an interpreter's script.
fn how_run(before: &str, path: &str, after: &str, kind: Kind) -> Run {
    // Only the last few words matter, and a line may be megabytes long.
    let start = (before.len() > 81).then(|| before.char_indices().rev().nth(80)).flatten();
    let recent = start.map_or(before, |(at, _)| &before[at..]);
    let separator = recent.bytes().rposition(|byte| matches!(byte, b'|' | b';' | b'&'));
    let command = recent[separator.map_or(0, |at| at + 1)..].trim_end_matches(['"', '\'']);
    let mut words = command.split_whitespace().filter(|word| !matches!(*word, "$" | "sudo")).rev();
    let is_script =
        || [".sh", ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".bash"].iter().any(|end| path.ends_with(end));
    match words.find(|word| !matches!(*word, "-u" | "-B" | "-e" | "-x" | "run")) {
        Some(word) if INTERPRETERS.contains(&word) || word == "uv" => Run::ByInterpreter,
        Some(_) => Run::No,
        None if !path.contains('/') || !is_script() => Run::No,
        None => {
            let arguments = after.trim_start_matches(['"', '\'']);
            let has_option = arguments.starts_with(" -") && !arguments.starts_with(" - ");
            let is_listed = arguments.trim_start().starts_with(['-', ':', '—', '(']) && !has_option;
            if has_option || (kind == Kind::Block && !is_listed) { Run::Directly } else { Run::No }
        }
    }
}
