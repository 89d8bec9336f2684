//! Downloaded files, kept under their SHA-256 so that a pinned one needs no network.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use url::Url;

use super::Access;
use super::archive::is_skill_file;
use super::cache::CacheFolder;
use super::http::Client;
use super::unpack::Entry;
use crate::pack::PackPath;

pub struct Downloads(CacheFolder);

impl Downloads {
    pub fn open(access: Access) -> Result<Self> {
        Ok(Self(CacheFolder::open(access, Path::new("web"))?))
    }

    /// Whether the file is here and undamaged.
    pub fn has(&self, digest: &str) -> bool {
        let file = is_digest(digest).then(|| std::fs::File::open(self.path(digest)).ok()).flatten();
        file.is_some_and(|file| digest_of(file).is_ok_and(|found| found == digest))
    }

    pub fn path(&self, digest: &str) -> PathBuf {
        self.0.path().join(digest)
    }

    /// Returns the digest of what the server sent.
    pub fn download(&self, client: &Client, url: &Url) -> Result<String> {
        let mut file = NamedTempFile::new_in(self.0.path())?;
        client.download(url, &mut file)?;
        self.keep(file)
    }

    pub fn save(&self, bytes: &[u8]) -> Result<String> {
        let mut file = NamedTempFile::new_in(self.0.path())?;
        file.write_all(bytes)?;
        self.keep(file)
    }

    /// A downloaded file as part of a pack. HTTP has no executable bit, so a `#!` line stands for one.
    pub fn entry(self: &Arc<Self>, path: PackPath, digest: &str) -> Result<Entry> {
        let (file, mut head) = (fs_err::File::open(self.path(digest))?, Vec::new());
        let size = file.metadata()?.len();
        file.take(64).read_to_end(&mut head)?;
        let start = head.trim_ascii_start().to_ascii_lowercase();
        if is_skill_file(path.file_name()) && (start.starts_with(b"<!doctype html") || start.starts_with(b"<html")) {
            bail!("the server sent a web page in place of {path}; it may need a login, or another address");
        }
        let (downloads, digest) = (self.clone(), digest.to_owned());
        let mode = if head.starts_with(b"#!") { 0o755 } else { 0o644 };
        Ok(Entry { path, size, mode, read: Box::new(move || fs_err::read(downloads.path(&digest))) })
    }

    fn keep(&self, file: NamedTempFile) -> Result<String> {
        let digest = digest_of(file.reopen()?)?;
        // Windows cannot replace a file that another run is reading.
        if !self.has(&digest) {
            file.persist(self.path(&digest))?;
        }
        Ok(digest)
    }
}

pub fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Reads `sha256=HEX`, as it follows `#` in an address, or `sha256:HEX`, as an index has it.
pub fn parse_digest(text: &str) -> Result<String> {
    let digits = text.strip_prefix("sha256").and_then(|rest| rest.strip_prefix([':', '=']));
    match digits.map(str::to_ascii_lowercase).filter(|digits| is_digest(digits)) {
        Some(digest) => Ok(digest),
        None => bail!("{text:?} is not a digest; write `sha256=` and 64 hexadecimal digits"),
    }
}

fn digest_of(mut file: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
