//! Finds the characters that stop an install. Each kind has no honest use in the form that is looked for.

use super::Rule;
use super::inspect::{Hit, start_of};
use crate::lint::rules::hidden;
use crate::pack::text::Span;

/// An emoji or an ideograph takes one selector, and pasting sometimes doubles it.
const FEWEST_SELECTORS: usize = 4;
const FEWEST_ZERO_WIDTH: usize = 8;
/// How far around a direction mark its line is searched for right-to-left writing.
const LINE_CHARACTERS: usize = 400;

pub fn find(text: &str) -> impl Iterator<Item = Hit> {
    hidden::find(text).chain(carriers(text)).map(|(span, kind)| {
        let run = start_of(&text[span.clone()]);
        let first = run.chars().next().map_or(0, u32::from);
        // Each tag character is a copy of an ASCII one.
        let copies = run.chars().filter_map(|c| u8::try_from(u32::from(c).checked_sub(0xE0000)?).ok());
        let spelt: String = copies.filter(|byte| !byte.is_ascii_control()).map(char::from).collect();
        let says = if spelt.is_empty() { spelt } else { format!(" that say {spelt:?}") };
        (Rule::HiddenCharacter, span.start, format!("{kind} (U+{first:04X}){says}"))
    })
}

/// Characters that are fine one at a time, used to carry a message or to reorder a line.
fn carriers(text: &str) -> impl Iterator<Item = (Span, &'static str)> {
    let mut done = 0;
    // The first bytes of U+2xxx, U+Fxxx and U+E01xx.
    memchr::memchr3_iter(0xE2, 0xEF, 0xF3, text.as_bytes()).filter_map(move |at| {
        if at < done || !text[at..].starts_with(is_invisible) {
            return None;
        }
        done = text.len() - text[at..].trim_start_matches(is_invisible).len();
        let run = &text[at..done];
        // One character, repeated, spells nothing.
        let is_varied = |of: fn(char) -> bool, fewest: usize| {
            let kept = || run.chars().filter(move |&c| of(c));
            kept().count() >= fewest && kept().min() != kept().max()
        };
        let kind = if is_varied(is_selector, FEWEST_SELECTORS) {
            "a run of variation selectors"
        } else if is_varied(is_zero_width, FEWEST_ZERO_WIDTH) {
            "a run of zero-width characters"
        } else if run.contains(reverses) && !is_near_right_to_left(text, at) {
            "a right-to-left mark that reorders left-to-right text"
        } else {
            return None;
        };
        Some((at..done, kind))
    })
}

fn is_invisible(c: char) -> bool {
    is_selector(c) || is_zero_width(c) || reverses(c)
}

fn is_selector(c: char) -> bool {
    matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

fn is_zero_width(c: char) -> bool {
    matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}')
}

/// The right-to-left embedding and isolate.
fn reverses(c: char) -> bool {
    matches!(c, '\u{202b}' | '\u{2067}')
}

fn is_near_right_to_left(text: &str, at: usize) -> bool {
    let has_some = |characters: &mut dyn Iterator<Item = char>| {
        let mut line = characters.take(LINE_CHARACTERS).take_while(|&c| c != '\n');
        line.any(|c| matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}'))
    };
    has_some(&mut text[at..].chars()) || has_some(&mut text[..at].chars().rev())
}
