//! Carries plans out, in an order that a kill or a full disk can cut at any point.
//!
//! First comes everything that can fail for lack of space or permission, with no file of a skill touched: the new
//! files are staged. Then the journal is written, files are swapped, what they displaced is checked, and the receipt
//! is finished.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::plan::Action;
use super::scan::Node;
use super::stage::{self, Stage};
use super::{Backup, Planned, Receipt, disk};
use crate::pack::tree::below;
use crate::pack::{PackPath, RECEIPT_FILE};

/// One plan, ready to be committed.
struct Prepared<'a> {
    planned: &'a Planned,
    /// Absent when no file is written.
    files: Option<StagedFiles<'a>>,
    /// Absent when the folder is left with no receipt.
    receipt: Option<Vec<u8>>,
}

struct StagedFiles<'a> {
    stage: Stage<'a>,
    journaled: Receipt,
    journaled_bytes: Vec<u8>,
}

/// Returns each plan's backup. No plan may be blocked.
pub fn apply(plans: &[&Planned]) -> Result<Vec<Backup>> {
    let mut missing: Vec<_> =
        plans.iter().flat_map(|planned| planned.folder.real.ancestors().take_while(|path| !path.exists())).collect();
    missing.sort();
    let mut backups: Vec<_> = plans.iter().map(|planned| Backup::new(&planned.folder)).collect();
    let result = carry_out(plans, &mut backups);
    backups.iter_mut().for_each(Backup::close);
    plans.iter().for_each(|planned| planned.folder.state.tidy());
    missing.into_iter().rev().for_each(|folder| _ = disk::remove_if_empty(folder));
    let saved: Vec<_> = backups.iter().filter_map(Backup::folder).map(|folder| folder.display().to_string()).collect();
    match result {
        Err(error) if !saved.is_empty() => {
            Err(anyhow::anyhow!("{error:#}\nYour files are backed up in {}.", saved.join(" and ")))
        }
        result => result.map(|()| backups),
    }
}

fn carry_out(plans: &[&Planned], backups: &mut [Backup]) -> Result<()> {
    let mut prepared = Vec::new();
    for (planned, backup) in plans.iter().zip(&mut *backups) {
        let shown = planned.folder.shown.display();
        let failed = || format!("cannot write to {shown}; no skill was changed. Check its permissions and free space");
        stage::recover(&planned.folder, &planned.before, backup).with_context(failed)?;
        if planned.writes_files() || planned.after != planned.before {
            let receipt = (!planned.after.records.is_empty()).then(|| planned.after.to_bytes()).transpose()?;
            let files =
                planned.writes_files().then(|| stage_files(planned, backup)).transpose().with_context(failed)?;
            prepared.push((Prepared { planned, files, receipt }, backup));
        }
    }
    for (one, backup) in prepared {
        let shown = one.planned.folder.shown.display();
        commit(one, backup).with_context(|| {
            format!("stopped part-way in {shown}; every file is whole. Fix the cause, and the same command will finish")
        })?;
    }
    Ok(())
}

fn stage_files<'a>(planned: &'a Planned, backup: &mut Backup) -> Result<StagedFiles<'a>> {
    let journal = || {
        let journaled = planned.journaled();
        journaled.to_bytes().map(|bytes| (journaled, bytes))
    };
    let (stage, journal) = rayon::join(|| Stage::fill(planned), journal);
    let (stage, (journaled, journaled_bytes)) = (stage?, journal?);
    if planned.plan.values().any(|action| action.backs_up()) {
        backup.open()?;
    }
    Ok(StagedFiles { stage, journaled, journaled_bytes })
}

fn commit(Prepared { planned, files, receipt }: Prepared, backup: &mut Backup) -> Result<()> {
    let path = planned.folder.real.join(RECEIPT_FILE);
    match files {
        Some(StagedFiles { stage, journaled, journaled_bytes }) => {
            disk::replace(&path, &journaled_bytes)?;
            let swapped = swap(planned, &stage);
            swapped.and(stage.finish(&journaled, backup))?;
        }
        None => prune(planned)?,
    }
    match receipt {
        Some(bytes) => disk::create_folder(&planned.folder.real).and_then(|()| disk::replace(&path, &bytes))?,
        None => disk::remove_file(&path)?,
    }
    Ok(())
}

fn swap(planned: &Planned, stage: &Stage) -> Result<()> {
    remove(planned, stage)?;
    prune(planned)?;
    stage.move_in()?;
    for (path, _) in planned.plan.iter().filter(|(_, action)| **action == Action::SetMode) {
        let executable = planned.items[path].file().is_some_and(|file| file.executable);
        disk::set_executable(&path.on_disk(&planned.folder.real), executable)?;
    }
    Ok(())
}

/// A top folder that goes altogether goes in one step, so that no agent finds half a skill.
fn remove(planned: &Planned, stage: &Stage) -> Result<()> {
    let is_removed = |path: &PackPath| matches!(planned.plan.get(path), Some(Action::Remove { .. }));
    let removed: Vec<_> = planned.plan.keys().filter(|path| is_removed(path)).collect();
    for paths in removed.chunk_by(|a, b| a.top() == b.top()) {
        let top = paths[0].top();
        let is_all = below(&planned.disk, top).all(|(path, node)| !node.is_content() || is_removed(path));
        // Some file systems cannot rename a folder.
        if !is_all || stage.take_out(&PackPath::root().child(top)).is_err() {
            paths.iter().try_for_each(|path| stage.take_out(path))?;
        }
    }
    Ok(())
}

/// Removes folders that held only what is gone now. One that has gained a file since the scan stays.
fn prune(planned: &Planned) -> Result<()> {
    let real: &Path = &planned.folder.real;
    let gone =
        planned.written.values().flat_map(|files| files.keys()).filter(|path| !planned.items.contains_key(*path));
    let folders: BTreeSet<&str> = gone.flat_map(PackPath::ancestors).collect();
    let stays = |path: &PackPath, node: &Node| {
        node.is_content() && !matches!(planned.plan.get(path), Some(Action::Remove { .. }))
    };
    for folder in folders.into_iter().rev().filter(|folder| planned.disk.get(*folder) == Some(&Node::Folder)) {
        if !below(&planned.disk, folder).any(|(path, node)| stays(path, node)) && real.join(folder).exists() {
            let cache = format!("{folder}/__pycache__");
            for (path, _) in below(&planned.disk, &cache).filter(|(_, node)| **node == Node::Bytecode) {
                disk::remove_file(&path.on_disk(real))?;
            }
            disk::remove_if_empty(&real.join(cache));
            disk::remove_if_empty(&real.join(folder));
        }
    }
    Ok(())
}
