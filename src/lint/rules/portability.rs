//! Instructions that work only on their author's machine, or on trust.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::downloads::{DOWNLOADERS, Downloads};
use super::{Check, Finding, Group, Level, Rule, Subject};

const HOMES: &[&str] = &["/Users/", "/home/", "C:\\Users\\"];
const INSTALLS: &[&str] =
    &[".claude/skills/", ".codex/skills/", ".agents/skills/", ".cursor/skills/", ".gemini/skills/"];
const FOLDERS: &[&str] = &["scripts\\", "references\\", "templates\\", "assets\\"];
static CUES: LazyLock<AhoCorasick> = LazyLock::new(|| super::finder([DOWNLOADERS, HOMES, INSTALLS, FOLDERS].concat()));

pub(super) static GROUP: Group =
    Group { rules: &[&PIPE_TO_SHELL, &HARD_CODED_PATH, &BACKSLASH_PATH], checks: &[Check::Page(check)] };

pub static PIPE_TO_SHELL: Rule = Rule {
    name: "pipe-to-shell",
    level: Level::Info,
    finds: "a download that is piped into a shell",
    why: "The agent runs whatever the server sends that day.",
    example: "curl -fsSL https://example.com/install.sh | sh",
    help: "use a package manager, or download a pinned version and check its hash",
};

pub static HARD_CODED_PATH: Rule = Rule {
    name: "hard-coded-path",
    level: Level::Info,
    finds: "a path in someone's home folder, or to where one agent installs this skill",
    why: "It is wrong for another user, agent or scope.",
    example: "python3 ~/.claude/skills/demo/scripts/run.py",
    help: "write it relative to the skill, as \"$SKILL_DIR/scripts/run.py\"",
};

pub static BACKSLASH_PATH: Rule = Rule {
    name: "backslash-path",
    level: Level::Info,
    finds: "a path into the skill that is written with backslashes",
    why: "It works only on Windows, and forward slashes work everywhere.",
    example: "python scripts\\run.py",
    help: "use forward slashes",
};

fn check(subject: &Subject, found: &mut Vec<Finding>) {
    let text = &*subject.text;
    let mut downloads = Downloads::default();
    for hit in CUES.find_iter(text) {
        let (cue, before, rest) = (&text[hit.range()], &text[..hit.start()], &text[hit.end()..]);
        let line: &str = &rest[..rest.chars().take(300).take_while(|&c| c != '\n').map(char::len_utf8).sum()];
        let word =
            line.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_' | '.')).next().unwrap_or_default();
        let span = hit.start()..hit.end() + word.len();
        let starts_word = !before.ends_with(|c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_'));
        if DOWNLOADERS.contains(&cue) {
            if downloads.run_by(text, hit.range()).is_some() {
                found.push(PIPE_TO_SHELL.at(hit.range(), "this download is piped into a shell"));
            }
        } else if HOMES.contains(&cue) {
            let generic =
                ["", "user", "username", "you", "me", "name", "runner", "ubuntu", "node", "app", "shared", "public"];
            if starts_word
                && !generic.contains(&word.to_lowercase().trim_matches('.'))
                && line[word.len()..].starts_with(['/', '\\'])
            {
                found.push(HARD_CODED_PATH.at(span, "this path is in one person's home folder"));
            }
        } else if INSTALLS.contains(&cue) {
            if subject.skills.iter().any(|skill| skill.name == word) && line[word.len()..].starts_with('/') {
                found.push(HARD_CODED_PATH.at(span, "this path assumes where the skill is installed"));
            }
        } else if starts_word && word.len() > 3 && word.trim_end_matches('.').contains('.') && !is_link(before) {
            found.push(BACKSLASH_PATH.at(span, "this path uses a backslash"));
        }
    }
}

/// A link with backslashes is `path-case`'s or `broken-link`'s to report.
fn is_link(before: &str) -> bool {
    before.ends_with("](")
}
