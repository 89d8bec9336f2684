//! The two output streams. Text from a pack, a lock or git passes through `clean` on its way to them.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::project::Observer;

pub const OBSERVER: Observer = Observer {
    warn: |message| warn(message),
    waiting: |folder| note(format!("waiting for another skillpack to finish in {}", folder.display())),
    progress: |message| Box::new(progress(message)),
};

/// Spells out every character that a terminal would act on, other than line feeds and tabs.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_unicode().to_string() } else { c.to_string() }).collect()
}

pub fn data(text: &str) -> Result<()> {
    finish(io::stdout().lock().write_all(clean(text).as_bytes()))
}

/// For text that holds our own colours, and whose other parts are already clean.
pub fn styled_data(text: &str) -> Result<()> {
    finish(anstream::stdout().lock().write_all(text.as_bytes()))
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
    if !text.contains(is_active) {
        return data(&text);
    }
    data(&text.chars().map(|c| if is_active(c) { escape(c) } else { c.to_string() }).collect::<String>())
}

pub fn stdout_has_colour() -> bool {
    anstream::stdout().current_choice() != anstream::ColorChoice::Never
}

pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{}", clean(&message.to_string()));
}

pub fn note(message: impl Display) {
    labelled("note", AnsiColor::Cyan, message);
}

pub fn warn(message: impl Display) {
    labelled("warning", AnsiColor::Yellow, message);
}

pub fn error(message: impl Display) {
    labelled("error", AnsiColor::Red, message);
}

/// Shows that slow work is going on, until the value is dropped. Only a terminal sees it.
pub fn progress(message: &str) -> ProgressBar {
    if !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}").unwrap_or(ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style).with_message(clean(message).into_owned());
    bar.enable_steady_tick(Duration::from_millis(100));
    bar.with_finish(ProgressFinish::AndClear)
}

fn labelled(label: &str, colour: AnsiColor, message: impl Display) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let text = clean(&message.to_string()).replace('\n', "\n  ");
    let _ = anstream::stderr().lock().write_all(format!("{style}{label}:{style:#} {text}\n").as_bytes());
}

/// A reader that has left, as `head` does, changes no exit code.
fn finish(written: io::Result<()>) -> Result<()> {
    match written.and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(()),
    }
}

fn is_active(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}
