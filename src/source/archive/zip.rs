//! Lists a zip file. An entry is decompressed only when it is asked for, and only as far as it declares.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use zip::{CompressionMethod, ZipArchive};

use super::{Entry, checked_path};
use crate::pack::limits;

type Shared = Arc<Mutex<ZipArchive<BufReader<fs_err::File>>>>;

const OTHER_METHODS: &[(CompressionMethod, &str)] = &[
    (CompressionMethod::BZIP2, "bzip2"),
    (CompressionMethod::LZMA, "LZMA"),
    (CompressionMethod::XZ, "XZ"),
    (CompressionMethod::ZSTD, "Zstandard"),
    (CompressionMethod::DEFLATE64, "Deflate64"),
    (CompressionMethod::PPMD, "PPMd"),
];

pub fn entries(mut file: fs_err::File) -> Result<Vec<Entry>> {
    limits::check_count(declared_count(&mut file)?)?;
    let archive = ZipArchive::new(BufReader::new(file))
        .context("it is not a whole zip file; download it again, or unpack it and name the folder")?;
    if archive.has_duplicate_names() {
        bail!("two of its entries have the same name");
    }
    let shared: Shared = Arc::new(Mutex::new(archive));
    let mut archive = shared.lock().unwrap_or_else(PoisonError::into_inner);
    let mut entries = Vec::with_capacity(archive.len());
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let name = entry.name()?;
        let path = checked_path(&name)?;
        if name.ends_with(['/', '\\']) {
            continue;
        }
        if entry.encrypted() {
            bail!("{path} is encrypted; unpack the archive yourself, and name the folder");
        }
        let method = entry.compression();
        if ![CompressionMethod::STORE, CompressionMethod::DEFLATE].contains(&method) {
            let known = OTHER_METHODS.iter().find(|(other, _)| *other == method);
            bail!(
                "{path} is compressed with {}, and only Deflate is read; unpack the archive yourself, and name the folder",
                known.map_or_else(|| format!("the method {method}"), |(_, name)| name.to_string())
            );
        }
        let (shared, size, name) = (shared.clone(), entry.size(), path.clone());
        let read = Box::new(move || {
            read(&shared, index, size)
                .map_err(|error| io::Error::other(format!("{name} is damaged in the archive: {error}")))
        });
        entries.push(Entry { path, size, mode: entry.unix_mode().unwrap_or(0), read });
    }
    Ok(entries)
}

fn read(shared: &Shared, index: usize, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size as usize + 1);
    shared.lock().unwrap_or_else(PoisonError::into_inner).by_index(index)?.take(size + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 != size {
        bail!("it is not of its declared size, {size} bytes");
    }
    Ok(bytes)
}

/// The number of entries in a Zip64 end record. The zip crate loads them all before it can be asked.
fn declared_count(file: &mut fs_err::File) -> Result<u64> {
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(66_000)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    let end = memchr::memmem::rfind(&tail, b"PK\x05\x06").unwrap_or(0);
    // The record is 56 bytes, and its 20-byte locator stands between it and the plain end record.
    let record = end.checked_sub(76).map(|start| &tail[start..]).filter(|record| record.starts_with(b"PK\x06\x06"));
    Ok(record.and_then(|record| record[32..].first_chunk()).map_or(0, |count| u64::from_le_bytes(*count)))
}
