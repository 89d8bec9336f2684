//! Three-way merges of a user's edit with the pack's change. Conflict markers are shown, and never written.

use anyhow::{Result, bail};
use diffy::{ConflictStyle, MergeOptions};

use super::originals::Originals;
use super::{FolderSummary, Transaction};
use crate::install::plan::{Action, Conflict};
use crate::pack::text::without_bom;
use crate::pack::{File, PackPath, SKILL_FILE};

/// The lines of a conflict that are shown.
const SHOWN_LINES: usize = 40;

impl Transaction<'_> {
    /// Settles each file that both the user and the pack changed, or records why it cannot be merged.
    pub(super) fn merge_edits(&self, folder: &mut FolderSummary) -> Result<()> {
        let planned = &folder.planned;
        let mut merges = Vec::new();
        for (id, record) in planned.before.packs() {
            let mut originals = Originals::new(self, &planned.folder, id, record);
            let is_conflict =
                |path: &&PackPath| planned.plan.get(*path) == Some(&Action::Conflict(Conflict::EditedAndChanged));
            for path in record.inventory.files.keys().filter(is_conflict) {
                let on_disk = path.on_disk(&planned.folder.real);
                let Some(theirs) = planned.items[path].file().filter(|_| !on_disk.is_symlink()) else { continue };
                let (ours, new) = (as_agents_read_it(path, fs_err::read(on_disk)?), theirs.read()?);
                let merged = originals.read(path).and_then(|base| three_way(&base, &ours, &new));
                merges.push((path.clone(), merged.map(|bytes| File::in_memory(bytes, theirs.executable))));
            }
        }
        for (path, merged) in merges {
            match merged {
                Ok(file) => folder.planned.merge(&path, file),
                Err(error) => _ = folder.unmerged.insert(path, format!("{error:#}")),
            }
        }
        Ok(())
    }
}

/// The result has the line ends of `ours`. The error shows the lines that both sides changed.
pub fn three_way(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Vec<u8>> {
    if [base, ours, theirs].iter().any(|bytes| bytes.contains(&0)) {
        bail!("it is not a text file");
    }
    let merged = MergeOptions::new().set_conflict_style(ConflictStyle::Merge).merge_bytes(
        &with_lf(base),
        &with_lf(ours),
        &with_lf(theirs),
    );
    match merged {
        Ok(merged) => Ok(with_line_ends_of(ours, merged)),
        Err(marked) => {
            bail!("both sides changed the same lines:\n{}", conflicting_lines(&String::from_utf8_lossy(&marked)))
        }
    }
}

/// Some editors add a byte order mark, and some agents drop a skill whose `SKILL.md` starts with one.
pub fn as_agents_read_it(path: &PackPath, bytes: Vec<u8>) -> Vec<u8> {
    if path.file_name() == SKILL_FILE { without_bom(&bytes).to_vec() } else { bytes }
}

pub fn with_lf(bytes: &[u8]) -> Vec<u8> {
    let is_kept = |(at, byte): &(usize, &u8)| **byte != b'\r' || bytes.get(at + 1) != Some(&b'\n');
    bytes.iter().enumerate().filter(is_kept).map(|(_, byte)| *byte).collect()
}

pub fn with_line_ends_of(model: &[u8], text: Vec<u8>) -> Vec<u8> {
    let has_crlf = model.split_inclusive(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r\n"));
    if has_crlf { text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]) } else { text }
}

fn conflicting_lines(marked: &str) -> String {
    let (mut lines, mut is_inside) = (Vec::new(), false);
    for line in crate::lint::rules::secrets::redact(marked).lines() {
        match line {
            "<<<<<<< ours" => (is_inside, _) = (true, lines.push("<<<<<<< yours".to_owned())),
            ">>>>>>> theirs" => (is_inside, _) = (false, lines.push(">>>>>>> the pack's".to_owned())),
            _ => lines.extend(is_inside.then(|| line.to_owned())),
        }
    }
    if lines.len() > SHOWN_LINES {
        lines.splice(SHOWN_LINES.., ["...".to_owned()]);
    }
    lines.join("\n")
}
