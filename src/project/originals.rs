//! Installed files as skillpack wrote them, which a diff or a merge starts from.
//!
//! A commit can be rendered again. A folder or the built-in pack cannot be read as it was, so each install from one
//! leaves a snapshot of its text files in the cache.

use std::collections::{HashMap, HashSet};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::patches::Patches;
use super::resolve::{Chooser, digests_of};
use super::{Env, Transaction};
use crate::install::receipt::Entry;
use crate::install::{Folder, Items, PackId, Planned, Record};
use crate::pack::PackPath;
use crate::pack::hash::Hash;
use crate::source::Opened;

const SNAPSHOT_FILE_BYTES: u64 = 1 << 20;
const SNAPSHOT_BYTES: u64 = 48 << 20;

pub struct Originals<'a> {
    transaction: &'a Transaction<'a>,
    folder: &'a Folder,
    id: &'a PackId,
    record: &'a Record,
    is_offline: bool,
    snapshot: Option<HashMap<Hash, Vec<u8>>>,
    rendered: Option<Result<(Items, Opened), String>>,
}

/// A snapshot that takes the old one's place once the install has succeeded. With no file, it removes the old one.
pub struct Snapshot(PathBuf, Option<tempfile::NamedTempFile>);

impl<'a> Originals<'a> {
    pub fn new(transaction: &'a Transaction<'a>, folder: &'a Folder, id: &'a PackId, record: &'a Record) -> Self {
        Self { transaction, folder, id, record, is_offline: false, snapshot: None, rendered: None }
    }

    pub fn offline(self) -> Self {
        Self { is_offline: true, ..self }
    }

    /// The contents that the record has for `path`.
    pub fn read(&mut self, path: &PackPath) -> Result<Vec<u8>> {
        let lost = || anyhow!("the version that was installed is no longer in its source or in the cache");
        let hash = self.record.inventory.files.get(path).and_then(Entry::hash).ok_or_else(lost)?;
        let is_right = |bytes: &Vec<u8>| Hash::of_content(bytes) == hash;
        // The file may be unedited, here or in another target's folder.
        let others = self.transaction.destinations.iter().map(|destination| &destination.job.folder);
        let copies = [self.folder].into_iter().chain(others).map(|folder| path.on_disk(&folder.real));
        let is_plain =
            |copy: &PathBuf| copy.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= SNAPSHOT_BYTES);
        if let Some(bytes) = copies.filter(is_plain).filter_map(|copy| std::fs::read(copy).ok()).find(is_right) {
            return Ok(bytes);
        }
        let load = || snapshot_path(self.transaction.env, self.folder, self.id).map(read_snapshot).unwrap_or_default();
        if let Some(bytes) = self.snapshot.get_or_insert_with(load).get(&hash) {
            return Ok(bytes.clone());
        }
        let plain = self.rendered()?.get(path).and_then(|item| Some(item.file()?.read().ok()?.into_owned()));
        let patched = || Patches::load(&self.transaction.scope, self.id).ok()?.get(path)?.apply(plain.as_deref()).ok();
        plain.clone().filter(is_right).or_else(|| patched().filter(is_right)).ok_or_else(lost)
    }

    /// The file that the record's source and commit give now, with no patch.
    pub fn as_the_source_has_it(&mut self, path: &PackPath) -> Option<Vec<u8>> {
        Some(self.rendered().ok()?.get(path)?.file()?.read().ok()?.into_owned())
    }

    pub fn rendered(&mut self) -> Result<&Items> {
        let rendered = self.rendered.take().unwrap_or_else(|| self.render().map_err(|error| format!("{error:#}")));
        self.rendered.insert(rendered).as_ref().map(|(items, _)| items).map_err(|cause| anyhow!(cause.clone()))
    }

    fn render(&self) -> Result<(Items, Opened)> {
        let (provenance, Transaction { env, targets, .. }) = (&self.record.provenance, self.transaction);
        let source =
            provenance.origin.as_ref().ok_or_else(|| anyhow!("it has no source"))?.locate(self.folder.base())?;
        let commit = provenance.commit.as_deref();
        let opened = if self.is_offline { env.open_offline(&source, commit) } else { env.open(&source, commit) }?;
        let (request, pack) = (&provenance.request, &opened.pack);
        let chooser = Chooser::matching(pack, &[&request.selection], &digests_of(&self.record.inventory.skills))?;
        let readers: Vec<_> = provenance.targets.iter().filter_map(|name| targets.get(name)).collect();
        let items = self.transaction.render_for(self.folder, &chooser, request, &readers, Some(self.record))?;
        drop(chooser);
        Ok((items, opened))
    }
}

/// A snapshot only helps, so one that cannot be written is passed over.
pub fn prepare_snapshots(plans: &[&Planned], env: &Env) -> Vec<Snapshot> {
    let mut snapshots = Vec::new();
    for planned in plans {
        for (id, _) in planned.before.packs().filter(|(id, _)| planned.after.pack(id).is_none()) {
            snapshots.extend(snapshot_path(env, &planned.folder, id).map(|path| Snapshot(path, None)));
        }
        for (id, record) in planned
            .after
            .packs()
            .filter(|(_, record)| record.provenance.commit.is_none() && !record.provenance.request.link)
        {
            let Some(path) = snapshot_path(env, &planned.folder, id) else { continue };
            let is_fresh =
                planned.before.pack(id).is_some_and(|earlier| earlier.inventory.files == record.inventory.files)
                    && path.exists();
            if !is_fresh && let Ok(file) = write_snapshot(&path, record, &planned.items) {
                snapshots.push(Snapshot(path, Some(file)));
            }
        }
    }
    snapshots
}

impl Snapshot {
    pub fn keep(self) {
        // Renaming over a file makes some file systems flush the new one first.
        let _ = std::fs::remove_file(&self.0);
        let _ = self.1.map(|file| file.persist(self.0));
    }
}

fn snapshot_path(env: &Env, folder: &Folder, id: &PackId) -> Option<PathBuf> {
    let key = Hash::of_content(folder.real.as_os_str().as_encoded_bytes()).short();
    Some(env.cache()?.join("originals").join(format!("{key}-{id}")))
}

/// Each file's text, and then a NUL, which no text holds.
fn write_snapshot(path: &Path, record: &Record, items: &Items) -> Result<tempfile::NamedTempFile> {
    let folder = path.with_file_name("");
    std::fs::create_dir_all(&folder)?;
    let mut out = BufWriter::with_capacity(1 << 18, tempfile::NamedTempFile::new_in(folder)?);
    let (mut seen, mut size, mut earlier) = (HashSet::new(), 0, None);
    for (installed, entry) in &record.inventory.files {
        let Some(hash) = entry.hash().filter(|hash| size < SNAPSHOT_BYTES && seen.insert(*hash)) else { continue };
        let bytes = match items.get(installed).and_then(|item| item.file()) {
            Some(file) if file.size > SNAPSHOT_FILE_BYTES => continue,
            Some(file) => file.read()?,
            None => {
                earlier.get_or_insert_with(|| read_snapshot(path.to_owned())).remove(&hash).unwrap_or_default().into()
            }
        };
        if memchr::memchr(0, &bytes).is_none() {
            out.write_all(&bytes).and_then(|()| out.write_all(&[0]))?;
            size += bytes.len() as u64;
        }
    }
    Ok(out.into_inner().map_err(|error| error.into_error())?)
}

fn read_snapshot(path: PathBuf) -> HashMap<Hash, Vec<u8>> {
    let bytes = std::fs::read(path).unwrap_or_default();
    bytes.split(|&byte| byte == 0).map(|text| (Hash::of_content(text), text.to_vec())).collect()
}
