//! A finding as it is reported: with its level, line and excerpt.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::rule::{Finding, Fix, Rule};
use super::rules::secrets;
use super::subject::Subject;
use crate::pack::PackPath;
use crate::pack::manifest::Level;
use crate::pack::text::{Encoding, Span};

/// Findings of one rule and level, in one file, that get an excerpt. No report shows more.
pub const EXCERPTS: usize = 5;
/// Characters of a long line that are kept on each side of a finding.
const EXCERPT_REACH: usize = 120;

pub struct Diagnostic {
    pub rule: &'static Rule,
    pub level: Level,
    pub path: PackPath,
    /// From 1. Columns count characters.
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub help: Cow<'static, str>,
    pub excerpt: Option<Box<Excerpt>>,
    pub fix: Option<Fix>,
}

/// The finding's line in three parts.
pub struct Excerpt {
    pub before: String,
    pub marked: String,
    pub after: String,
}

/// Gives findings their level, line, column and excerpt, in one pass over the text.
pub(super) fn locate(subject: &Subject, mut findings: Vec<Finding>) -> Vec<Diagnostic> {
    let level = |finding: &Finding| subject.context.profile.level(finding.rule).min(finding.ceiling);
    findings.retain(|finding| level(finding) != Level::Off);
    if findings.is_empty() {
        return Vec::new();
    }
    findings.sort_unstable_by(|a, b| (a.offset(), a.rule.name, &a.message).cmp(&(b.offset(), b.rule.name, &b.message)));
    findings.dedup_by(|a, b| (&a.span, a.rule.name, &a.message) == (&b.span, b.rule.name, &b.message));
    let text = secrets::redact(&subject.text);
    let has_secret = text != subject.text;
    let safe = |words: String| if has_secret { secrets::redact(&words).into_owned() } else { words };
    let (mut at, mut line, mut column) = (0, 1, 1);
    let mut counts = BTreeMap::new();
    let located = findings.into_iter().map(|finding| {
        let passed = &text[at..finding.offset()];
        line += memchr::memchr_iter(b'\n', passed.as_bytes()).count();
        column = match passed.rsplit_once('\n') {
            Some((_, last)) => 1 + last.chars().count(),
            None => column + passed.chars().count(),
        };
        at = finding.offset();
        let count = *counts.entry((finding.rule.name, level(&finding))).and_modify(|count| *count += 1).or_insert(1);
        Diagnostic {
            rule: finding.rule,
            level: level(&finding),
            path: subject.path.clone(),
            line,
            column,
            excerpt: finding.span.filter(|_| count <= EXCERPTS).map(|span| Box::new(excerpt(&text, span))),
            message: safe(finding.message),
            help: finding.help.map_or(finding.rule.help.into(), |help| safe(help).into()),
            // Text in an unknown encoding may not be what it seems.
            fix: finding.fix.filter(|fix| subject.encoding != Encoding::Legacy || !matches!(fix, Fix::Edit(_))),
        }
    });
    located.collect()
}

fn excerpt(text: &str, span: Span) -> Excerpt {
    let on_line = |c: &char| !matches!(c, '\n' | '\r');
    let forward =
        |from: usize, to: usize| text[from..to].chars().take_while(on_line).take(EXCERPT_REACH).collect::<String>();
    let before: usize =
        text[..span.start].chars().rev().take_while(on_line).take(EXCERPT_REACH).map(char::len_utf8).sum();
    let marked = forward(span.start, span.end);
    let after = forward(span.start + marked.len(), text.len());
    Excerpt { before: text[span.start - before..span.start].to_owned(), marked, after }
}
