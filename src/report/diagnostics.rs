//! Lint findings for people.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Group, Origin, Renderer, Snippet};

use super::count;
use super::terminal::{self, clean};
use crate::lint::Diagnostic;
use crate::lint::diagnostic::EXCERPTS;
use crate::pack::manifest::Level;

/// Findings of one rule and level that are shown at all, unless all are asked for.
const AT_ALL: usize = 25;

/// A diagnostic, with its path as the user would write it.
pub struct Shown {
    pub path: String,
    pub found: Diagnostic,
}

/// Errors come last, nearest to the prompt.
pub fn text(findings: &[Shown], show_all: bool) -> String {
    let renderer = if terminal::stdout_has_colour() { Renderer::styled() } else { Renderer::plain() }.term_width(140);
    let mut groups: BTreeMap<_, Vec<&Shown>> = BTreeMap::new();
    for shown in findings {
        groups.entry((shown.found.level, shown.found.rule.name)).or_default().push(shown);
    }
    let mut out = String::new();
    for ((level, rule), group) in groups {
        let limit = match level {
            _ if show_all => usize::MAX,
            Level::Info => EXCERPTS,
            _ => AT_ALL,
        };
        for (index, shown) in group.iter().take(limit).enumerate() {
            out += &if index < EXCERPTS { excerpt(shown, &renderer) + "\n\n" } else { line(shown) };
        }
        if group.len() > limit {
            out += &format!("... and {} more of {rule}; --all shows them\n", group.len() - limit);
        }
        if group.len() > EXCERPTS {
            out += "\n";
        }
    }
    out
}

pub fn line(Shown { path, found }: &Shown) -> String {
    let text = format!(
        "{path}:{}:{}: {}[{}]: {}",
        found.line,
        found.column,
        found.level.label(),
        found.rule.name,
        found.message
    );
    clean(&text).replace('\n', " ") + "\n"
}

pub fn summary(skills: usize, plugin_files: usize, findings: &[Shown]) -> String {
    let of = |level| findings.iter().filter(|shown| shown.found.level == level).count();
    let fixable = findings.iter().filter(|shown| shown.found.fix.is_some()).count();
    let mut text = format!("Checked {}", count(skills, "skill"));
    if plugin_files > 0 {
        text += &format!(" and {}", count(plugin_files, "plugin file"));
    }
    text += ": ";
    text += &match findings {
        [] => "no findings".to_owned(),
        _ => format!(
            "{}, {}, {} info",
            count(of(Level::Error), "error"),
            count(of(Level::Warning), "warning"),
            of(Level::Info)
        ),
    };
    if fixable > 0 {
        text += &format!("; --fix repairs {fixable}");
    }
    text + "."
}

fn excerpt(Shown { path, found }: &Shown, renderer: &Renderer) -> String {
    let level = match found.level {
        Level::Error => annotate_snippets::Level::ERROR,
        Level::Warning => annotate_snippets::Level::WARNING,
        _ => annotate_snippets::Level::INFO,
    };
    let (path, message, help) = (clean(path), clean(&found.message), clean(&found.help));
    let mut group = Group::with_title(level.primary_title(message).id(found.rule.name));
    let origin = Origin::path(path.clone()).line(found.line).char_column(found.column);
    group = match &found.excerpt {
        Some(excerpt) => {
            let (before, marked) = (clean(&excerpt.before), clean(&excerpt.marked));
            let span = before.len()..before.len() + marked.len();
            let source = format!("{before}{marked}{}", clean(&excerpt.after));
            let snippet = Snippet::source(source).line_start(found.line).annotation(AnnotationKind::Primary.span(span));
            // The library counts the column in the excerpt, which is right only when that starts the line.
            match before.chars().count() + 1 == found.column {
                true => group.element(snippet.path(path)),
                false => group.element(origin).element(snippet),
            }
        }
        None => group.element(origin),
    };
    renderer.render(&[group.element(annotate_snippets::Level::HELP.message(help))])
}
