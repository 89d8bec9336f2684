//! A project's patches: local changes to a pack, kept as unified diffs that every install of the pack applies.
//!
//! `skillpack-patches/PACK/PATH.patch` changes the installed file `PATH`. With a file for each path, two people's
//! patches merge in git unless they change the same file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use diffy::{DiffOptions, Line, Patch};

use super::merge::{three_way, with_lf, with_line_ends_of};
use super::originals::Originals;
use super::{Blocker, Scope, Transaction};
use crate::install::{Items, PackId, is_installable};
use crate::pack::hash::Hash;
use crate::pack::text::without_bom;
use crate::pack::{File, PackPath};
use crate::render::Item;

pub const PATCH_FOLDER: &str = "skillpack-patches";
const SUFFIX: &str = ".patch";
const NO_FILE: &str = "/dev/null";
const EXECUTABLE: &[u8] = b"new file mode 100755\n";
const MAX_BYTES: u64 = 16 << 20;

/// One pack's patches, by the installed path that each changes.
#[derive(Default)]
pub struct Patches(pub BTreeMap<PackPath, FilePatch>);

/// A unified diff of one file, with LF line ends.
#[derive(Clone, PartialEq)]
pub struct FilePatch(pub Vec<u8>);

impl Patches {
    pub fn load(scope: &Scope, id: &PackId) -> Result<Self> {
        let (mut patches, folder) = (Self::default(), scope.root.join(PATCH_FOLDER).join(&**id));
        if scope.lock_path().is_none() || !folder.exists() {
            return Ok(patches);
        }
        if folder.canonicalize()? != folder && folder.ancestors().take(2).any(Path::is_symlink) {
            bail!("{} is reached through a symbolic link, and patches must be in the project itself", folder.display());
        }
        for entry in ignore::WalkBuilder::new(&folder).standard_filters(false).build() {
            let entry = entry?;
            let inside = entry.path().strip_prefix(&folder)?.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            let Some(name) = inside.strip_suffix(SUFFIX).filter(|_| !entry.path().is_dir()) else { continue };
            let shown = scope.show(&Path::new(PATCH_FOLDER).join(&**id).join(&inside));
            let path = PackPath::new(name)
                .filter(is_installable)
                .with_context(|| format!("{} patches a file that skillpack never installs", shown.display()))?;
            if !entry.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_BYTES) {
                bail!("{} must be a plain file of at most 16 MiB", shown.display());
            }
            let bytes = fs_err::read(entry.path())?;
            let patch = FilePatch(with_lf(without_bom(&bytes)));
            patch.parse().with_context(|| format!("{} is not a patch; fix it, or delete it", shown.display()))?;
            patches.0.insert(path, patch);
        }
        Ok(patches)
    }

    pub fn get(&self, path: &PackPath) -> Option<&FilePatch> {
        self.0.get(path)
    }

    pub fn digest(&self) -> Option<Hash> {
        let parts = self.0.iter().flat_map(|(path, patch)| [path.as_bytes(), &[1], &patch.0, &[1]]);
        (!self.0.is_empty()).then(|| Hash::of_content(&parts.collect::<Vec<_>>().concat()))
    }
}

/// Where the patch for an installed path is, from the scope's root.
pub fn patch_file(id: &PackId, path: &PackPath) -> PathBuf {
    Path::new(PATCH_FOLDER).join(&**id).join(format!("{path}{SUFFIX}"))
}

impl FilePatch {
    /// `old` is `None` for a file that the patch adds.
    pub fn between(path: &PackPath, old: Option<&[u8]>, new: &[u8], executable: bool) -> Self {
        let from = if old.is_some() { format!("a/{path}") } else { NO_FILE.to_owned() };
        let (old_text, new_text) = (with_lf(old.unwrap_or_default()), with_lf(new));
        let mut options = DiffOptions::new();
        let patch = options
            .set_original_filename(from)
            .set_modified_filename(format!("b/{path}"))
            .create_patch_bytes(&old_text, &new_text);
        Self([if old.is_none() && executable { EXECUTABLE } else { &[] }, &patch.to_bytes()].concat())
    }

    pub fn apply(&self, old: Option<&[u8]>) -> Result<Vec<u8>> {
        let patch = self.parse()?;
        match (old, patch.original() == Some(NO_FILE.as_bytes())) {
            (None, false) => bail!("the pack no longer has that file"),
            (Some(_), true) => bail!("it adds a file that the pack now has too"),
            _ => {}
        }
        let old = old.unwrap_or_default();
        let new = diffy::apply_bytes(&with_lf(old), &patch)
            .map_err(|_| anyhow!("the lines around its change are no longer there"))?;
        Ok(with_line_ends_of(old, new))
    }

    /// The file that `new` was made from, if it has this patch in it.
    fn undo(&self, new: &[u8]) -> Option<Vec<u8>> {
        diffy::apply_bytes(&with_lf(new), &self.parse().ok()?.reverse()).ok()
    }

    /// A patch that adds lines at a file's end would apply again and again, so what it leaves is looked for first.
    fn is_in(&self, text: &[u8]) -> bool {
        let growth =
            |line: &Line<[u8]>| i64::from(matches!(line, Line::Insert(_))) - i64::from(matches!(line, Line::Delete(_)));
        let adds_lines = self
            .parse()
            .is_ok_and(|patch| patch.hunks().iter().flat_map(|hunk| hunk.lines()).map(growth).sum::<i64>() > 0);
        self.undo(text).is_some() && (adds_lines || self.apply(Some(text)).is_err())
    }

    /// Whether the text has every line that this adds. The lines around them may be fitted to another agent.
    pub fn shows_in(&self, text: &[u8]) -> bool {
        let present: BTreeSet<_> = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).collect();
        let is_lacking =
            |line: &Line<[u8]>| matches!(line, Line::Insert(added) if !present.contains(added.trim_ascii_end()));
        self.parse().is_ok_and(|patch| !patch.hunks().iter().flat_map(|hunk| hunk.lines()).any(is_lacking))
    }

    fn parse(&self) -> Result<Patch<'_, [u8]>> {
        if self.0.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<<")) {
            bail!("it holds a merge conflict");
        }
        let patch = Patch::from_bytes(&self.0)?;
        if patch.modified().is_none() && patch.hunks().is_empty() {
            bail!("it has no unified diff in it");
        }
        Ok(patch)
    }
}

impl Transaction<'_> {
    /// Patches the items of the skills that this destination gets, and returns the paths that it changed.
    pub(super) fn apply_patches(
        &mut self,
        id: &PackId,
        patches: &Patches,
        at: usize,
        items: &mut Items,
    ) -> Result<BTreeSet<PackPath>> {
        let mut changed = BTreeSet::new();
        for (path, patch) in &patches.0 {
            if crate::pack::tree::below(items, path.top()).next().is_none() && !items.contains_key(path) {
                continue;
            }
            let (file, stored) = (items.get(path).and_then(Item::file), patch_file(id, path));
            let (old, shown) = (file.map(File::read).transpose()?, self.scope.show(&stored).display().to_string());
            if old.as_deref().is_some_and(|old| patch.is_in(old)) {
                self.summary
                    .messages
                    .note(format!("the pack now has the change in {shown}, so you can delete that patch"));
                continue;
            }
            let executable = file.map_or(patch.0.starts_with(EXECUTABLE), |file| file.executable);
            let patched = patch.apply(old.as_deref()).or_else(|error| {
                let (Some(old), Some((base, ours))) = (&old, self.as_last_patched(id, at, path, patch)) else {
                    return Err(error);
                };
                let merged = three_way(&base, &ours, old)?;
                self.files.insert(stored, Some(FilePatch::between(path, Some(old), &merged, executable).0));
                Ok(merged)
            });
            match patched {
                Ok(bytes) => {
                    items.insert(path.clone(), Item::File { file: File::in_memory(bytes, executable), source: None });
                    changed.insert(path.clone());
                }
                Err(_) if self.summary.blockers.iter().any(|blocker| blocker.path == shown) => {}
                Err(error) => self.summary.blockers.push(Blocker {
                    path: shown,
                    reason: format!("this patch no longer applies: {error}\nMove the patch away and run the command again. Then redo the change, and run `skillpack patch`."),
                }),
            }
        }
        Ok(changed)
    }

    /// The patches as they will be stored, after any that were carried over a change of context.
    pub(super) fn digest_of_stored(&self, id: &PackId, patches: &Patches) -> Option<Hash> {
        let stored = patches.0.iter().map(|(path, patch)| match self.files.get(&patch_file(id, path)) {
            Some(Some(bytes)) => (path.clone(), FilePatch(bytes.clone())),
            _ => (path.clone(), patch.clone()),
        });
        Patches(stored.collect()).digest()
    }

    /// The file that this patch was last applied to, and what came of it.
    fn as_last_patched(
        &self,
        id: &PackId,
        at: usize,
        path: &PackPath,
        patch: &FilePatch,
    ) -> Option<(Vec<u8>, Vec<u8>)> {
        let (folder, record) = (&self.destinations[at].job.folder, self.as_locked(id, at)?);
        let mut originals = Originals::new(self, folder, id, &record);
        let installed = originals.read(path).ok().and_then(|ours| Some((patch.undo(&ours)?, ours)));
        installed.or_else(|| {
            originals.as_the_source_has_it(path).and_then(|base| Some((base.clone(), patch.apply(Some(&base)).ok()?)))
        })
    }
}
