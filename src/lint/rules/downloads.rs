//! Tells whether a command runs what it downloads. The audit uses this too.

use crate::pack::text::Span;

pub const DOWNLOADERS: &[&str] =
    &["curl", "wget", "iwr ", "irm ", "Invoke-WebRequest", "Invoke-RestMethod", "DownloadString"];
const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "ksh", "fish", "iex", "invoke-expression", "pwsh", "powershell"];
/// These run their input only when no program is named.
const INTERPRETERS: &[&str] = &["python", "python3", "node", "perl", "ruby", "php"];
/// How far before a downloader the shell that runs it is looked for.
const LOOK_BACK: usize = 80;
const COMMAND_BYTES: usize = 2000;

/// Is shown each of the `DOWNLOADERS` in one text, in order.
#[derive(Default)]
pub struct Downloads {
    done: usize,
}

impl Downloads {
    /// The command around this downloader, if it runs the download.
    pub fn run_by(&mut self, text: &str, name: Span) -> Option<Span> {
        let (at, is_word) = (name.start, |c: char| c.is_alphanumeric() || c == '_');
        let is_inside_a_word = text[..at].ends_with(is_word)
            || (!text[..name.end].ends_with(' ') && text[name.end..].starts_with(is_word));
        if at < self.done || is_inside_a_word {
            return None;
        }
        let command = command_at(&text[at..]);
        let start = substituted_from(text, at).or_else(|| is_piped(command).then_some(at));
        // Whatever else is in this command has been seen, unless it opens a substitution of its own.
        let next = command.find(['(', ';', '&']).filter(|_| start.is_none());
        self.done = at + next.unwrap_or(command.len());
        Some(start?..self.done)
    }
}

/// Up to the end of the line or of the code span, with the lines that continue it.
fn command_at(text: &str) -> &str {
    let end = (0..=text.len().min(COMMAND_BYTES)).rfind(|&end| text.is_char_boundary(end));
    let text = &text[..end.unwrap_or(0)];
    let mut ends = text.match_indices(['\n', '`']).map(|(at, _)| at);
    let is_continued = |at: usize| {
        let line = text[..at].trim_end();
        text[at..].starts_with('\n') && (line.ends_with('\\') || (line.ends_with('|') && !line.contains(" | ")))
    };
    &text[..ends.find(|&at| !is_continued(at)).unwrap_or(text.len())]
}

fn is_piped(command: &str) -> bool {
    let pipeline = ["&&", "||", "; "].iter().fold(command, |rest, end| rest.split(end).next().unwrap_or(rest));
    pipeline.split('|').skip(1).any(|stage| {
        let is_prefix =
            |word: &&str| matches!(*word, "sudo" | "env" | "\\") || word.starts_with('-') || word.contains('=');
        let mut words = stage.split_whitespace().skip_while(is_prefix);
        let Some(program) = words.next().map(program_name) else { return false };
        // A here-document takes the place of the piped input.
        let reads_input = words.next().is_none_or(|word| word == "-") && !stage.contains("<<");
        SHELLS.contains(&&*program) || (INTERPRETERS.contains(&&*program) && reads_input)
    })
}

/// Where the command starts, in `bash <(curl ..)`, `sh -c "$(curl ..)"`, `eval "$(curl ..)"` or `iex (irm ..)`.
fn substituted_from(text: &str, at: usize) -> Option<usize> {
    let from = (at.saturating_sub(LOOK_BACK)..=at).find(|&from| text.is_char_boundary(from))?;
    let from = from + text[from..at].rfind(['\n', '`', ';', '&', '|']).map_or(0, |end| end + 1);
    let before = &text[from..at];
    let outside = &before[..before.find('(')?];
    let is_option = |word: &&str| word.starts_with('-') || !word.contains(char::is_alphabetic);
    let word = outside.split_whitespace().rfind(|word| !is_option(word))?;
    let program = program_name(word);
    let is_shell_form = before.trim_end().ends_with("$(") || before.trim_end().ends_with("<(");
    let runs_it = matches!(&*program, "iex" | "invoke-expression")
        || (is_shell_form && (SHELLS.contains(&&*program) || matches!(&*program, "eval" | "source")));
    runs_it.then(|| from + outside.rfind(word).unwrap_or(0))
}

/// `bash` for `/bin/bash`, `"Bash"` and `bash.exe`.
fn program_name(word: &str) -> String {
    let name = word.rsplit('/').next().unwrap_or(word).trim_matches(|c: char| !c.is_alphanumeric());
    name.trim_end_matches(".exe").to_ascii_lowercase()
}
