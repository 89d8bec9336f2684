//! Saving the edits in a scope's folders as patches, and giving them to every target.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};

use super::deploy::Deployment;
use super::merge::{as_agents_read_it, three_way, with_lf};
use super::patches::{FilePatch, Patches, patch_file};
use super::resolve::Chooser;
use super::summary::some_of;
use super::sync::pinned_chooser;
use super::transaction::Reach;
use super::{Blocker, Env, Options, Scope, Summary, Transaction};
use crate::install::drift::{self, Drift};
use crate::install::receipt::Entry;
use crate::install::{PackId, Record, is_installable};
use crate::pack::hash::Hash;
use crate::pack::{File, PackPath, name, walk};
use crate::render::{Item, Targets};

/// One file as the user wants it.
struct Edit {
    /// The pack's own version, with no patch.
    upstream: Option<Vec<u8>>,
    installed: Vec<u8>,
    edited: Vec<u8>,
    executable: bool,
}

pub fn patch(env: &Env, all: &Targets, scope: &Scope, skills: &[String], options: &Options) -> Result<Summary> {
    // Two targets can hold different edits of one file, and each then takes in the other's.
    let mut transaction = Transaction::open(env, all, scope, Reach::All, &Options { merge: true, ..options.clone() })?;
    transaction.require_lock()?;
    let entries = transaction.desired.lock.packs.clone();
    let known = || entries.values().flat_map(|entry| entry.skills.keys());
    if let Some(unknown) = skills.iter().find(|name| !known().any(|known| known == *name)) {
        let hint = name::suggestion(unknown, known().map(String::as_str));
        bail!("the lock has no skill `{unknown}`.{hint}\nIt has: {}", some_of(known(), 30));
    }
    for (id, entry) in &entries {
        let edited = transaction.edited_paths(id, skills)?;
        if edited.is_empty() {
            continue;
        }
        let context = || format!("cannot save the edits to the pack `{id}`");
        let resolved = transaction.open_pinned(entry).with_context(context)?;
        let chooser = pinned_chooser(entry, &resolved).with_context(context)?;
        let mut patches = Patches::load(scope, id)?;
        for (path, edit) in transaction.read_edits(id, &chooser, &patches, &edited).with_context(context)? {
            let is_change = edit.upstream.as_deref().is_none_or(|upstream| with_lf(upstream) != with_lf(&edit.edited));
            let patch =
                is_change.then(|| FilePatch::between(&path, edit.upstream.as_deref(), &edit.edited, edit.executable));
            transaction.files.insert(patch_file(id, &path), patch.clone().map(|patch| patch.0));
            patches.0.remove(&path);
            patches.0.extend(patch.map(|patch| (path, patch)));
        }
        let deployment =
            Deployment { id, resolved: &resolved, chooser: &chooser, patches: &patches, held: &BTreeSet::new() };
        transaction.deploy(&deployment, &transaction.locked_destinations(id))?;
        drop(chooser);
        transaction.summary.sources.push(resolved.opened);
    }
    transaction.commit()
}

impl Transaction<'_> {
    /// The edited and added text files of each destination.
    fn edited_paths(&mut self, id: &PackId, skills: &[String]) -> Result<BTreeMap<usize, Vec<PackPath>>> {
        let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
        if skills.is_empty() {
            self.warn_of_edited_parts(id)?;
        }
        for at in self.locked_destinations(id) {
            let destination = &self.destinations[at];
            let Some(record) = destination.record(id).filter(|record| !record.provenance.request.link) else {
                continue;
            };
            let is_meant = |path: &PackPath| skills.is_empty() || skills.iter().any(|name| name == path.top());
            for (path, drift) in
                drift::files(&destination.job.folder.real, record)?.into_iter().filter(|(path, _)| is_meant(path))
            {
                let on_disk = path.on_disk(&destination.job.folder.real);
                let is_text = || {
                    on_disk.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() < 4 << 20)
                        && std::fs::read(&on_disk).is_ok_and(|bytes| !bytes.contains(&0))
                };
                let reason = match drift {
                    Drift::Edited | Drift::Added if is_installable(&path) && is_text() => {
                        found.entry(at).or_default().push(path);
                        continue;
                    }
                    Drift::Edited | Drift::Added => "a patch holds only text files of up to 4 MiB",
                    Drift::Missing => "a patch does not delete files, and `sync` restores it",
                    Drift::ModeChanged | Drift::DanglingLink => continue,
                };
                self.summary
                    .messages
                    .warn(format!("{} is not saved: {reason}", path.on_disk(&destination.job.folder.shown).display()));
            }
        }
        Ok(found)
    }

    fn read_edits(
        &mut self,
        id: &PackId,
        chooser: &Chooser,
        patches: &Patches,
        edited: &BTreeMap<usize, Vec<PackPath>>,
    ) -> Result<BTreeMap<PackPath, Edit>> {
        let mut edits: BTreeMap<PackPath, Edit> = BTreeMap::new();
        for (&at, paths) in edited {
            let destination = &self.destinations[at];
            let (Some((readers, request)), Some(record)) =
                (destination.request(id, &self.desired), destination.record(id))
            else {
                continue;
            };
            let items = self.render_for(&destination.job.folder, chooser, &request, &readers, None)?;
            let (patches, _) = self.fit_patches(id, chooser, patches, &items)?;
            for path in paths {
                let (folder, file) = (&destination.job.folder, items.get(path).and_then(Item::file));
                let shown = path.on_disk(&folder.shown).display().to_string();
                let edit = Edit::read(path, &folder.real, file, patches.get(path), record).with_context(|| {
                    format!("{shown} was installed from another version or with other patches; run `skillpack sync --merge` first")
                })?;
                let Some(other) = edits.get_mut(path) else {
                    edits.insert(path.clone(), edit);
                    continue;
                };
                match three_way(&edit.installed, &edit.edited, &other.edited) {
                    Ok(merged) => other.edited = merged,
                    Err(error) => self.summary.blockers.push(Blocker {
                        path: shown,
                        reason: format!("another target's copy is edited too, and {error}\nMake the two copies agree, and run the command again."),
                    }),
                }
            }
        }
        Ok(edits)
    }
}

impl Edit {
    /// Fails unless the edit was made to the file that the pin and the patches give now.
    fn read(
        path: &PackPath,
        folder: &std::path::Path,
        file: Option<&File>,
        patch: Option<&FilePatch>,
        record: &Record,
    ) -> Result<Self> {
        let upstream = file.map(|file| file.read().map(|bytes| bytes.into_owned())).transpose()?;
        let installed = patch.and_then(|patch| patch.apply(upstream.as_deref()).ok()).or_else(|| upstream.clone());
        let recorded = record.inventory.files.get(path).and_then(Entry::hash);
        if recorded != installed.as_deref().map(Hash::of_content)
            && recorded != upstream.as_deref().map(Hash::of_content).filter(|_| patch.is_none())
        {
            bail!("its receipt and the lock disagree");
        }
        let on_disk = path.on_disk(folder);
        let executable = walk::is_executable(&fs_err::metadata(&on_disk)?);
        let edited = as_agents_read_it(path, fs_err::read(on_disk)?);
        Ok(Self { upstream, installed: installed.unwrap_or_default(), edited, executable })
    }
}
