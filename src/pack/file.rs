//! One file of a pack, or one that would be installed. Its bytes are read when they are first needed.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::anchors::Anchors;
use super::hash::Hash;
use super::markdown::Page;
use super::text::decode;
use super::{PackPath, limits};

/// Files that can be read again stay in memory after their first read, until they fill this much.
const CACHE_BYTES: u64 = 32 << 20;
static CACHED: AtomicU64 = AtomicU64::new(0);
/// The summed `Page::size` of the pages in memory.
static MENTIONS: AtomicU64 = AtomicU64::new(0);

pub type Reader = Box<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>;

#[derive(Clone)]
pub struct File {
    pub size: u64,
    pub executable: bool,
    /// For a file seen through a symbolic link: where it really is.
    pub real: Option<PackPath>,
    content: Arc<Content>,
}

struct Content {
    origin: Origin,
    bytes: OnceLock<Cow<'static, [u8]>>,
    page: OnceLock<Box<Page>>,
    anchors: OnceLock<Box<Anchors>>,
    hash: OnceLock<Hash>,
}

enum Origin {
    Memory,
    Disk(Box<Path>),
    Lazy(Reader),
}

impl File {
    pub fn on_disk(path: PathBuf, size: u64, executable: bool) -> Self {
        Self::new(Origin::Disk(path.into()), OnceLock::new(), size, executable)
    }

    pub fn in_memory(bytes: impl Into<Cow<'static, [u8]>>, executable: bool) -> Self {
        let bytes = bytes.into();
        let size = bytes.len() as u64;
        Self::new(Origin::Memory, OnceLock::from(bytes), size, executable)
    }

    /// A file whose bytes `read` gives, as often as they are needed.
    pub fn lazy(size: u64, executable: bool, read: Reader) -> Self {
        Self::new(Origin::Lazy(read), OnceLock::new(), size, executable)
    }

    /// A file that `make` computes. It is run now, and again whenever the result was too large to keep.
    pub fn computed(executable: bool, make: Reader) -> io::Result<Self> {
        let bytes = make()?;
        let size = bytes.len() as u64;
        let file = Self::lazy(size, executable, make);
        if let Cow::Owned(bytes) = file.keep(bytes) {
            file.content.hash.get_or_init(|| Hash::of_content(&bytes));
        }
        Ok(file)
    }

    fn new(origin: Origin, bytes: OnceLock<Cow<'static, [u8]>>, size: u64, executable: bool) -> Self {
        let content = Content { origin, bytes, page: OnceLock::new(), anchors: OnceLock::new(), hash: OnceLock::new() };
        Self { size, executable, real: None, content: Arc::new(content) }
    }

    pub fn read(&self) -> io::Result<Cow<'_, [u8]>> {
        match (self.content.bytes.get(), &self.content.origin) {
            (Some(bytes), _) => Ok(Cow::Borrowed(bytes)),
            (None, Origin::Memory) => Ok(Cow::Borrowed(&[])),
            (None, Origin::Disk(path)) => {
                self.require_small(|| path.display().to_string())?;
                Ok(self.keep(read_sized(path, self.size)?))
            }
            (None, Origin::Lazy(read)) => {
                self.require_small(|| format!("a file of {} bytes", self.size))?;
                Ok(self.keep(read()?))
            }
        }
    }

    pub fn hash(&self) -> io::Result<Hash> {
        self.derived(&self.content.hash, Hash::of_content).copied()
    }

    /// The hash of `bytes`. It is not computed again if they are this file's, and those are in memory.
    pub fn hash_of_copy(&self, bytes: &[u8]) -> Hash {
        let is_same = || self.content.bytes.get().is_some_and(|ours| **ours == *bytes);
        self.content.hash.get().copied().filter(|_| is_same()).unwrap_or_else(|| Hash::of_content(bytes))
    }

    pub fn page(&self) -> io::Result<&Page> {
        let check =
            |total| limits::MENTIONS.check("the Markdown that the skills reach", total).map_err(io::Error::other);
        if let Some(known) = self.content.page.get() {
            return Ok(known);
        }
        check(MENTIONS.load(Ordering::Relaxed))?;
        let bytes = self.read()?;
        let page = self.content.page.get_or_init(|| {
            let decoded = decode(&bytes);
            let mut page = Page::parse(&decoded.text);
            page.first_bad_line = decoded.first_bad_line();
            MENTIONS.fetch_add(page.size(), Ordering::Relaxed);
            Box::new(page)
        });
        check(MENTIONS.load(Ordering::Relaxed))?;
        Ok(page)
    }

    pub fn anchors(&self) -> io::Result<&Anchors> {
        self.derived(&self.content.anchors, |bytes| Box::new(Anchors::of(&decode(bytes).text))).map(|found| &**found)
    }

    fn require_small(&self, name: impl FnOnce() -> String) -> io::Result<()> {
        match self.size > limits::FILE_BYTES.most {
            true => Err(io::Error::other(limits::FILE_BYTES.error(&name()))),
            false => Ok(()),
        }
    }

    /// Puts the bytes in the cache, if it has room.
    fn keep(&self, bytes: Vec<u8>) -> Cow<'_, [u8]> {
        let length = bytes.len() as u64;
        if CACHED.load(Ordering::Relaxed) + length > CACHE_BYTES {
            return Cow::Owned(bytes);
        }
        Cow::Borrowed(self.content.bytes.get_or_init(|| {
            CACHED.fetch_add(length, Ordering::Relaxed);
            Cow::Owned(bytes)
        }))
    }

    /// Works something out from the contents the first time that it is asked for.
    fn derived<'a, T>(&self, cell: &'a OnceLock<T>, make: impl FnOnce(&[u8]) -> T) -> io::Result<&'a T> {
        if let Some(known) = cell.get() {
            return Ok(known);
        }
        let bytes = self.read()?;
        Ok(cell.get_or_init(|| make(&bytes)))
    }
}

pub fn read_sized(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let bytes = std::fs::File::open(path).and_then(|file| read_open(file, size));
    bytes.map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display())))
}

/// Reads a file whose size is already known, in one call unless that size has changed.
pub fn read_open(mut file: std::fs::File, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize + 1];
    let length = file.read(&mut bytes)?;
    bytes.truncate(length);
    if length as u64 != size {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

impl Drop for Content {
    fn drop(&mut self) {
        if let (Origin::Disk(_) | Origin::Lazy(_), Some(bytes)) = (&self.origin, self.bytes.get()) {
            CACHED.fetch_sub(bytes.len() as u64, Ordering::Relaxed);
        }
        MENTIONS.fetch_sub(self.page.get().map_or(0, |page| page.size()), Ordering::Relaxed);
    }
}
