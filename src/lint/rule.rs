//! A rule, and what it finds.

use crate::pack::PackPath;
use crate::pack::manifest::Level;
use crate::pack::text::{Edit, Span};

/// Findings in any files.
pub type Located = Vec<(PackPath, Finding)>;

/// `lint --explain` and `docs/rules.md` are both made from these fields.
pub struct Rule {
    pub name: &'static str,
    pub level: Level,
    pub finds: &'static str,
    pub why: &'static str,
    pub example: &'static str,
    pub help: &'static str,
}

/// A rule's result, before settings and suppressions apply.
pub struct Finding {
    pub rule: &'static Rule,
    /// `None` when it is about the file as a whole.
    pub span: Option<Span>,
    pub message: String,
    pub help: Option<String>,
    pub fix: Option<Fix>,
    /// The most that this case deserves, when it is less certain than the rule's others.
    pub ceiling: Level,
}

#[derive(Clone, Debug)]
pub enum Fix {
    Edit(Edit),
    SaveAsUtf8,
    UseLineFeeds,
    Rename(&'static str),
    MakeExecutable(PackPath),
}

impl Rule {
    pub fn at(&'static self, span: Span, message: impl Into<String>) -> Finding {
        Finding { span: Some(span), ..self.on_file(message) }
    }

    pub fn on_file(&'static self, message: impl Into<String>) -> Finding {
        Finding { rule: self, span: None, message: message.into(), help: None, fix: None, ceiling: Level::Error }
    }
}

impl Finding {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn fix(self, fix: impl Into<Option<Fix>>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub fn at_most(self, ceiling: Level) -> Self {
        Self { ceiling, ..self }
    }

    pub fn offset(&self) -> usize {
        self.span.as_ref().map_or(0, |span| span.start)
    }
}
