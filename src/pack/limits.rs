//! The sizes past which input is refused. They count what skills reach and what would be written, not other files.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Error, Result};

pub const FRONTMATTER_BYTES: usize = 16 << 10;
pub const FRONTMATTER_DEPTH: usize = 32;
pub const FRONTMATTER_NODES: usize = 10_000;

/// A greatest amount, and the words that name it in a message.
pub struct Limit {
    pub most: u64,
    name: &'static str,
}

pub const SKILL_FILE_BYTES: Limit = Limit { most: 4 << 20, name: "4 MiB for a SKILL.md" };
pub const FILE_BYTES: Limit = Limit { most: 64 << 20, name: "64 MiB for one file" };
pub const MANIFEST_BYTES: Limit = Limit { most: 1 << 20, name: "1 MiB for pack.toml" };
pub const MANIFEST_PATTERNS: Limit = Limit { most: 2000, name: "2,000 patterns in a list" };
pub const IGNORE_BYTES: Limit = Limit { most: 4 << 20, name: "4 MiB for a .gitignore" };
pub const IGNORE_CANDIDATES: Limit = Limit { most: 1000, name: "1,000 patterns that could match one path" };
pub const IGNORE_PATTERNS: Limit = Limit { most: 200_000, name: "200,000 patterns" };
pub const PACK_FILES: Limit = Limit { most: 200_000, name: "200,000 for a pack" };
pub const PACK_BYTES: Limit = Limit { most: 2 << 30, name: "2 GiB" };
pub const PACK_DEPTH: Limit = Limit { most: 31, name: "32 for the depth of folders" };
/// Paths, code spans and comments: all that is remembered of the pages that have been read.
pub const MENTIONS: Limit = Limit { most: 1_000_000, name: "1,000,000 paths and code spans in the pages of a pack" };
/// A shared file counts once for each skill that reaches it.
pub const REACHED_FILES: Limit = Limit { most: 2_000_000, name: "2,000,000 shared files, counted once for each skill" };
pub const OUTPUT_FILES: Limit = Limit { most: 100_000, name: "100,000 files" };
pub const OUTPUT_BYTES: Limit = Limit { most: 2 << 30, name: "2 GiB" };

impl Limit {
    pub fn check(&self, what: &str, amount: u64) -> Result<()> {
        if amount > self.most { Err(self.error(what)) } else { Ok(()) }
    }

    pub fn error(&self, what: &str) -> Error {
        Error::Limit { what: what.to_owned(), limit: self.name }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Adds to a running total, and checks the sum.
    pub fn charge(&self, what: &str, total: &AtomicU64, amount: u64) -> Result<()> {
        self.check(what, total.fetch_add(amount, Ordering::Relaxed).saturating_add(amount))
    }
}

/// Counts the entries that are listed for one pack.
#[derive(Default)]
pub struct Budget {
    files: AtomicU64,
}

impl Budget {
    pub fn count(&self) -> Result<()> {
        PACK_FILES.charge("the number of files", &self.files, 1)
    }
}

pub fn check_size(path: &str, size: u64) -> Result<()> {
    let is_entry = || path.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(super::SKILL_FILE));
    if size > SKILL_FILE_BYTES.most && is_entry() { SKILL_FILE_BYTES } else { FILE_BYTES }.check(path, size)
}

pub fn check_count(files: u64) -> Result<()> {
    PACK_FILES.check("the number of files", files)
}

pub fn is_too_deep(path: &str) -> bool {
    memchr::memchr_iter(b'/', path.as_bytes()).count() as u64 > PACK_DEPTH.most
}
