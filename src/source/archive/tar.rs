//! Reads a tar archive from start to end.

use std::cell::Cell;
use std::io::{self, Read};

use anyhow::{Context, Result, bail};
use tar::EntryType;

use super::{Entry, Spool, checked_path};
use crate::pack::{PackPath, limits};
use crate::source::unpack::LINK_MODE;

const DAMAGED: &str = "it is not a whole tar archive; download it again, or unpack it and name the folder";
/// The tar crate holds an entry's long name and attributes in memory, however large they claim to be.
const HEADER_BYTES: u64 = 64 << 10;

pub fn entries(reader: impl Read, spool: &Spool) -> Result<Vec<Entry>> {
    let allowance = Cell::new(HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { reader, allowance: &allowance });
    let mut entries = Vec::new();
    for (count, entry) in archive.entries()?.enumerate() {
        limits::check_count(count as u64 + 1)?;
        let mut entry = entry.context(DAMAGED)?;
        let (kind, size) = (entry.header().entry_type(), entry.size());
        spool.reserve(size)?;
        allowance.set(size + HEADER_BYTES);
        let path = || checked_path(&name(&entry.path_bytes())?);
        let target = || name(&entry.link_name_bytes().unwrap_or_default());
        match kind {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let (path, mode) = (path()?, entry.header().mode().context(DAMAGED)? & 0o777);
                entries.push(Entry { path, size, mode, read: spool.add(&mut entry, size).context(DAMAGED)? });
            }
            EntryType::Symlink => entries.push(link(path()?, target()?)),
            EntryType::Link => entries.push(link(path()?, checked_path(&target()?)?.seen_from(&path()?.parent()))),
            EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => bail!("{} is a pipe or a device, not a file", path()?),
        }
        io::copy(&mut entry, &mut io::sink()).context(DAMAGED)?;
        allowance.set(HEADER_BYTES);
    }
    // Only at the end of the stream does gzip compare its checksum.
    io::copy(&mut archive.into_inner().reader.take(16 << 20), &mut io::sink()).context(DAMAGED)?;
    Ok(entries)
}

fn name(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec())
        .with_context(|| format!("the name {:?} in it is not UTF-8", String::from_utf8_lossy(bytes)))
}

fn link(path: PackPath, target: String) -> Entry {
    Entry { path, size: target.len() as u64, mode: LINK_MODE, read: Box::new(move || Ok(target.clone().into_bytes())) }
}

/// A reader that fails when it is asked for more than it is allowed.
struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header is past the limit of 64 KiB"))?);
        Ok(length)
    }
}
