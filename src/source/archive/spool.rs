//! One unnamed temporary file for contents that must be unpacked before anyone knows whether they are needed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};

use crate::source::unpack::Reader;

const SPOOL_BYTES: u64 = 2 << 30;

/// The file is made on first use, and lasts as long as any reader of it.
#[derive(Default)]
pub struct Spool {
    file: Arc<Mutex<Option<File>>>,
    reserved: AtomicU64,
}

impl Spool {
    /// Counts an entry's declared size, before any of it is decompressed.
    pub fn reserve(&self, size: u64) -> Result<()> {
        if size > SPOOL_BYTES || self.reserved.fetch_add(size, Ordering::Relaxed) + size > SPOOL_BYTES {
            bail!("its unpacked size is past the limit of 2 GiB; unpack it yourself, and name the folder");
        }
        Ok(())
    }

    pub fn add(&self, contents: impl Read, size: u64) -> io::Result<Reader> {
        let start = with_file(&self.file, |file| {
            let start = file.seek(SeekFrom::End(0))?;
            if io::copy(&mut contents.take(size), file)? != size {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok(start)
        })?;
        let shared = self.file.clone();
        Ok(Box::new(move || {
            with_file(&shared, |file| {
                let mut bytes = vec![0; size as usize];
                file.seek(SeekFrom::Start(start))?;
                file.read_exact(&mut bytes).map(|()| bytes)
            })
        }))
    }
}

fn with_file<T>(shared: &Mutex<Option<File>>, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
    let mut slot = shared.lock().unwrap_or_else(PoisonError::into_inner);
    let file = slot.take().map_or_else(tempfile::tempfile, Ok)?;
    work(slot.insert(file))
}
