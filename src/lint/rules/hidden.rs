//! Text that an agent reads and a reviewer cannot see.

use super::{Check, Finding, Group, Level, Rule, Subject};
use crate::pack::text::{Encoding, Span};

const FLAG: char = '\u{1f3f4}';

pub(super) static GROUP: Group = Group { rules: &[&HIDDEN_CHARACTER], checks: &[Check::File(check)] };

pub static HIDDEN_CHARACTER: Rule = Rule {
    name: "hidden-character",
    level: Level::Error,
    finds: "a bidirectional override, or invisible tag characters",
    why: "They make the text that a model reads differ from the text that a reviewer sees. Emoji joiners, flags and the \
          marks that right-to-left writing needs are fine.",
    example: "U+202E, U+E0041",
    help: "delete the characters",
};

fn check(subject: &Subject, found: &mut Vec<Finding>) {
    if subject.encoding != Encoding::Legacy {
        found.extend(find(&subject.text).map(|(span, kind)| {
            let first = subject.text[span.clone()].chars().next().unwrap_or_default();
            HIDDEN_CHARACTER.at(span, format!("{kind} (U+{:04X})", first as u32))
        }));
    }
}

/// Each run of hidden characters, with what kind they are.
pub fn find(text: &str) -> impl Iterator<Item = (Span, &'static str)> {
    let mut done = 0;
    // The first bytes of U+202x and of the tag block.
    memchr::memchr2_iter(0xE2, 0xF3, text.as_bytes()).filter_map(move |at| {
        if at < done || !text[at..].starts_with(is_hidden) {
            return None;
        }
        let run = &text[at..text[at..].find(|c| !is_hidden(c)).map_or(text.len(), |length| at + length)];
        done = at + run.len();
        let (first, count) = (run.chars().next().unwrap_or_default(), run.chars().count());
        let is_flag = text[..at].ends_with(FLAG) && count <= 8 && run.ends_with('\u{e007f}');
        let kind = if first > '\u{ffff}' { "invisible tag characters" } else { "a bidirectional override" };
        (!is_flag).then_some((at..done, kind))
    })
}

fn is_hidden(c: char) -> bool {
    matches!(c, '\u{202d}' | '\u{202e}' | '\u{e0000}'..='\u{e007f}')
}
