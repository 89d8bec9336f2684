//! Everything that is printed. Data goes to stdout and messages to stderr.

pub mod changes;
pub mod check;
pub mod diagnostics;
pub mod diff;
pub mod machine;
pub mod plan;
pub mod rules;
pub mod status;
pub mod summary;
pub mod terminal;

/// The error, then each of its causes on a line of its own.
pub fn describe_error(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain().map(ToString::to_string) {
        if !text.contains(&cause) {
            text += &format!("{}{cause}", if text.is_empty() { "" } else { "\ncause: " });
        }
    }
    text
}

/// `1 skill`, `2 skills`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A word as a POSIX shell must be given it.
pub fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./,:@+=".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}
