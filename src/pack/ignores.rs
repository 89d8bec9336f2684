//! One `.gitignore`. A pattern is compiled only when a path holds its plain text, so a long file costs little.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{PackPath, Result, limits, text};

/// Patterns past this many are compiled each time that they are needed.
const COMPILED_PATTERNS_KEPT: usize = 2000;
/// The time to build one finder grows faster than its number of clues.
const CLUES_IN_A_FINDER: usize = 1000;
/// How much of a pattern's plain text is searched for.
const CLUE_BYTES: usize = 16;

pub struct Ignores {
    file: PackPath,
    folder: PackPath,
    patterns: Vec<(Box<str>, OnceLock<Box<Gitignore>>)>,
    /// These find the patterns' clues, in order. An empty clue is found in every path.
    finders: Vec<AhoCorasick>,
    compiled: AtomicUsize,
}

impl Ignores {
    pub fn read(file: PackPath, on_disk: &Path) -> Result<Self> {
        limits::IGNORE_BYTES.check(&file, fs_err::metadata(on_disk)?.len())?;
        let bytes = fs_err::read(on_disk)?;
        let decoded = text::decode(&bytes);
        let lines = decoded.text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
        let lines: Vec<_> = lines.collect();
        limits::IGNORE_PATTERNS.check(&file, lines.len() as u64)?;
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).prefilter(false);
        let finders = lines.chunks(CLUES_IN_A_FINDER).map(|lines| builder.build(lines.iter().map(|line| clue(line))));
        Ok(Self {
            folder: file.parent(),
            finders: finders.collect::<std::result::Result<_, _>>().map_err(std::io::Error::other)?,
            patterns: lines.iter().map(|&line| (line.into(), OnceLock::new())).collect(),
            compiled: AtomicUsize::new(0),
            file,
        })
    }

    /// Whether the last pattern that matches hides the path, or `None` when no pattern matches.
    pub fn hides(&self, path: &str, is_folder: bool) -> Result<Option<bool>> {
        let inside = path[self.folder.len()..].trim_start_matches('/');
        let hits = self.finders.iter().enumerate().flat_map(|(number, finder)| {
            finder.find_overlapping_iter(inside).map(move |hit| number * CLUES_IN_A_FINDER + hit.pattern().as_usize())
        });
        let mut candidates: Vec<_> = hits.collect();
        candidates.sort_unstable();
        candidates.dedup();
        limits::IGNORE_CANDIDATES.check(&self.file, candidates.len() as u64)?;
        Ok(candidates.into_iter().rev().find_map(|index| {
            let verdict = |pattern: &Gitignore| {
                let matched = pattern.matched(inside, is_folder);
                (!matched.is_none()).then(|| matched.is_ignore())
            };
            let (line, kept) = &self.patterns[index];
            match kept.get().is_some() || self.compiled.fetch_add(1, Ordering::Relaxed) < COMPILED_PATTERNS_KEPT {
                true => verdict(kept.get_or_init(|| Box::new(compile(line)))),
                false => verdict(&compile(line)),
            }
        }))
    }
}

fn compile(line: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    // Git passes over a pattern that it cannot parse.
    let _ = builder.add_line(None, line);
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Text that every path matching the pattern holds: the end of its longest run with no special character.
fn clue(pattern: &str) -> &[u8] {
    const GROUPING: [char; 5] = ['[', ']', '{', '}', '\\'];
    let ends = pattern.split(GROUPING).next().into_iter().chain(pattern.rsplit(GROUPING).next());
    let runs = ends.flat_map(|end| end.split(|c: char| matches!(c, '*' | '?' | '!') || c.is_whitespace()));
    let longest = runs.map(|run| run.trim_matches('/')).max_by_key(|run| run.len()).unwrap_or_default().as_bytes();
    &longest[longest.len().saturating_sub(CLUE_BYTES)..]
}
