//! Text and frontmatter that an author marks as being for some agents only.
//!
//! The marks are comments, so the source stays a valid skill for a client that reads it as it is.

use crate::pack::frontmatter::Fences;
use crate::pack::markdown::Page;
use crate::pack::text::{self, Span};

pub const MARKS: [&str; 3] = ["skillpack-only", "skillpack-except", "skillpack-end"];

pub struct Passage<'a> {
    /// The agents that are named, each with where its name stands.
    pub agents: Vec<(&'a str, Span)>,
    /// Whether it is for every agent but those.
    pub is_except: bool,
    /// From the start of the opening mark's line to the end of the closing mark's.
    pub whole: Span,
    pub inner: Span,
    pub is_frontmatter: bool,
}

/// The passages of a page, and the marks that are wrong, each with the reason.
pub fn find(text: &str) -> (Vec<Passage<'_>>, Vec<(Span, &'static str)>) {
    let (mut passages, mut faults) = (Vec::new(), Vec::new());
    if !text.contains("skillpack-") {
        return (passages, faults);
    }
    let (page, body) = (Page::parse(text), Fences::find(text).map_or(0, |fences| fences.body));
    let mut open: Option<(Passage, Span)> = None;
    for (at, line) in text::lines(text) {
        let Some((mark, before, after)) =
            MARKS.iter().find_map(|mark| line.split_once(mark).map(|(a, b)| (*mark, a, b)))
        else {
            continue;
        };
        let (span, next, is_frontmatter) =
            (at..at + line.len(), text::after_line_end(text, at + line.len()), at < body);
        let (opener, closer) = if is_frontmatter { ("#", "") } else { ("<!--", "-->") };
        if !before.trim_end().ends_with(opener) || page.is_in_code(at + before.len()) {
            continue;
        }
        let Some(list) = after.trim_end().strip_suffix(closer).filter(|_| before.trim() == opener) else {
            faults.push((span, "this mark must be alone on its line"));
            continue;
        };
        if mark == "skillpack-end" {
            match open.take_if(|(passage, _)| passage.is_frontmatter == is_frontmatter) {
                Some((passage, _)) => passages.push(Passage {
                    whole: passage.whole.start..next,
                    inner: passage.inner.start..at,
                    ..passage
                }),
                None => faults.push((span, "no passage is open here")),
            }
            continue;
        }
        let names = list.split([':', ',', ' ', '\t']).filter(|name| !name.is_empty()).map(|name| {
            let start = name.as_ptr() as usize - text.as_ptr() as usize;
            (name, start..start + name.len())
        });
        let (agents, is_except) = (names.collect::<Vec<_>>(), mark == "skillpack-except");
        if agents.is_empty() {
            faults.push((span.clone(), "this mark names no agent"));
        }
        let passage = Passage { agents, is_except, whole: at..at, inner: next..next, is_frontmatter };
        if let Some((_, unclosed)) = open.replace((passage, span)) {
            faults.push((unclosed, "no `skillpack-end` closes this passage before the next one"));
        }
    }
    faults.extend(open.map(|(_, unclosed)| (unclosed, "no `skillpack-end` closes this passage")));
    (passages, faults)
}

impl Passage<'_> {
    /// The YAML of a frontmatter passage: its lines, less their leading `# `.
    pub fn yaml(&self, text: &str) -> String {
        let lines = text[self.inner.clone()].split_inclusive('\n');
        lines.map(|line| line.strip_prefix("# ").or(line.strip_prefix('#')).unwrap_or(line)).collect()
    }
}
