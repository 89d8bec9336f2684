//! Finds commands that run what they download.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::Rule;
use super::inspect::Hit;
use crate::lint::rules::downloads::{DOWNLOADERS, Downloads};

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // Leftmost matching lets the library use its vector search.
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(DOWNLOADERS)
        .expect("a few short patterns always fit")
});

pub fn piped_to_a_shell(text: &str) -> impl Iterator<Item = Hit> {
    let mut downloads = Downloads::default();
    FINDER.find_iter(text).filter_map(move |hit| {
        let command = downloads.run_by(text, hit.range())?;
        Some((Rule::PipeToShell, hit.start(), text[command].replace("\\\n", " ")))
    })
}
