//! `skillpack-ignore` comments.

use super::{Check, Finding, Group, Level, Rule, Subject};
use crate::pack::name;
use crate::pack::text::{self, Span};

const MARK: &str = "skillpack-ignore";

pub(super) static GROUP: Group = Group { rules: &[&UNUSED_SUPPRESSION], checks: &[Check::Findings(apply)] };

pub static UNUSED_SUPPRESSION: Rule = Rule {
    name: "unused-suppression",
    level: Level::Warning,
    finds: "a `skillpack-ignore` comment that suppresses nothing",
    why: "It would hide a later, real finding, and it misleads a reader.",
    example: "<!-- skillpack-ignore: broken-link -->\nNo link follows.",
    help: "remove the comment",
};

struct Suppression<'a> {
    rule: &'a str,
    name_span: Span,
    covers: Span,
}

/// Drops the findings that a comment covers, and reports the comments that cover none.
fn apply(subject: &Subject, findings: &mut Vec<Finding>) {
    if !subject.text.contains(MARK) {
        return;
    }
    findings.sort_by_key(|finding| (finding.rule.name, finding.offset()));
    let position = |rule: &str, offset: usize| {
        findings.partition_point(|finding| (finding.rule.name, finding.offset()) < (rule, offset))
    };
    // For each finding, the end of the longest run of suppressed findings that starts with it.
    let (mut run_ends, mut idle) = (vec![0; findings.len()], Vec::new());
    for suppression in find(subject) {
        let run =
            position(suppression.rule, suppression.covers.start)..position(suppression.rule, suppression.covers.end);
        if run.is_empty() {
            idle.push(suppression);
        } else {
            run_ends[run.start] = run.end.max(run_ends[run.start]);
        }
    }
    let (mut index, mut suppressed_to) = (0, 0);
    findings.retain(|_| {
        (suppressed_to, index) = (run_ends[index].max(suppressed_to), index + 1);
        index > suppressed_to
    });
    for unused in idle {
        let message = match super::find(unused.rule) {
            // The rule may apply under another profile.
            Some(rule) if subject.context.profile.level(rule) == Level::Off || rule.needs_profile() => continue,
            Some(rule) => format!("no `{}` finding is here to suppress", rule.name),
            None => {
                let hint = name::suggestion(unused.rule, super::ALL.iter().map(|rule| rule.name));
                format!("there is no rule `{}`.{hint}", unused.rule)
            }
        };
        findings.push(UNUSED_SUPPRESSION.at(unused.name_span, message));
    }
}

fn find<'a>(subject: &'a Subject) -> Vec<Suppression<'a>> {
    let text = &*subject.text;
    let mut found = Vec::new();
    for (at, line) in text::lines(text) {
        let Some((before, rest)) = line.split_once(MARK) else { continue };
        let opener = ["<!--", "#", "//"].iter().find_map(|opener| before.trim_end().strip_suffix(opener));
        let Some(code) = opener.filter(|_| !subject.is_in_code(at + before.len())) else { continue };
        let (names, covers) = match (rest.strip_prefix("-file:"), rest.strip_prefix(':')) {
            (Some(names), _) => (names, 0..usize::MAX),
            (_, Some(names)) if code.trim().is_empty() => (names, at..end_of_next(subject, at + line.len())),
            (_, Some(names)) => (names, at..at + line.len()),
            _ => continue,
        };
        // A reason may follow ` -- `.
        let names = names.split("--").next().unwrap_or_default();
        for rule in names.split([',', ' ', '\t']).filter(|rule| !rule.is_empty()) {
            let start = rule.as_ptr() as usize - text.as_ptr() as usize;
            found.push(Suppression { rule, name_span: start..start + rule.len(), covers: covers.clone() });
        }
    }
    found
}

/// The end of the next line that is not blank, or of the code block that starts there.
fn end_of_next(subject: &Subject, from: usize) -> usize {
    let next = text::lines(&subject.text[from..]).find(|(_, line)| !line.trim().is_empty());
    let Some((offset, line)) = next else { return from };
    let (start, end) = (from + offset, from + offset + line.len());
    let block = subject.page().and_then(|page| page.code.get(page.code.partition_point(|span| span.start < start)));
    block.filter(|span| span.start < end).map_or(end, |span| span.end.max(end))
}
