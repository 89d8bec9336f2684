//! Reads a folder into a `Tree`, honouring the pack's own `.gitignore` files and nothing from the machine.

use std::collections::HashSet;
use std::fs::DirEntry;
use std::io;
use std::path::Path;

use rayon::prelude::*;

use super::ignores::Ignores;
use super::limits::{self, Budget, PACK_FILES};
use super::manifest::Filter;
use super::tree::{Fault, FaultKind, Unread, is_skipped};
use super::{Error, File, MANIFEST_FILE, Manifest, PackPath, Result, SKILL_FILE, Tree, symlinks};

pub fn read_folder(folder: &Path) -> Result<Tree> {
    let root = fs_err::canonicalize(folder)?;
    let manifest = root.join(MANIFEST_FILE);
    let is_plain = manifest.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() < 1 << 20);
    let manifest = if is_plain { Manifest::parse(&fs_err::read(manifest)?)? } else { Manifest::default() };
    let mut walker = Walker {
        root: &root,
        filter: manifest.filter()?,
        is_in_checkout: root.ancestors().any(|above| above.join(".git").exists()),
        budget: Budget::default(),
        only_counts: false,
        crowded: HashSet::new(),
    };
    let visited = match walker.visit_root() {
        Err(Error::Limit { limit, .. }) if limit == PACK_FILES.name() => walker.visit_less()?,
        other => other?,
    };
    let name = root.file_name().map_or("pack".into(), |name| name.to_string_lossy().into_owned());
    let mut tree = Tree::new(name, Some(root.clone()));
    let mut links = symlinks::Links::new();
    for other in visited.others {
        match other {
            Other::Link(path, target) => _ = links.insert(path, target),
            Other::Ignored(path) => tree.ignored.push(path),
            Other::Fault(fault) => tree.faults.push(fault),
            Other::Unread(path, why) => _ = tree.unread.insert(path, why),
        }
    }
    tree.files = visited.files.into_iter().collect();
    symlinks::expand(&mut tree, links, &walker.budget)?;
    Ok(tree)
}

#[cfg(unix)]
pub fn is_executable(metadata: &std::fs::Metadata) -> bool {
    std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o100 != 0
}

#[cfg(not(unix))]
pub fn is_executable(_: &std::fs::Metadata) -> bool {
    false
}

struct Walker<'a> {
    root: &'a Path,
    filter: Filter,
    is_in_checkout: bool,
    budget: Budget,
    /// Whether this walk keeps no files, and only finds how many each folder without skills holds.
    only_counts: bool,
    /// Folders that are left unread, to bring the number of files inside the limit.
    crowded: HashSet<PackPath>,
}

/// What is in one folder and below it.
#[derive(Default)]
struct Visited {
    files: Vec<(PackPath, File)>,
    others: Vec<Other>,
    count: u64,
    has_skill: bool,
    /// After a walk that only counts: the outermost folders that no skill is in or around, with their counts.
    unrelated: Vec<(u64, PackPath)>,
}

enum Other {
    Link(PackPath, String),
    Fault(Fault),
    Ignored(PackPath),
    Unread(PackPath, Unread),
}

impl Visited {
    fn unread(folder: &PackPath, why: Unread) -> Self {
        Self { others: vec![Other::Unread(folder.clone(), why)], ..Self::default() }
    }
}

impl Walker<'_> {
    fn visit_root(&mut self) -> Result<Visited> {
        self.budget = Budget::default();
        self.visit(&PackPath::root(), &[], false)
    }

    /// For a folder with too many files: leaves out the largest folders that hold no skill, until the rest fits.
    fn visit_less(&mut self) -> Result<Visited> {
        self.only_counts = true;
        let Visited { mut count, mut unrelated, .. } = self.visit_root()?;
        unrelated.sort();
        while count > PACK_FILES.most {
            let (files, folder) = unrelated.pop().ok_or_else(|| PACK_FILES.error("the number of files"))?;
            self.crowded.insert(folder);
            count -= files;
        }
        self.only_counts = false;
        self.visit_root()
    }

    fn visit(&self, folder: &PackPath, inherited: &[&Ignores], is_in_skill: bool) -> Result<Visited> {
        if self.crowded.contains(folder) {
            return Ok(Visited::unread(folder, Unread::TooManyFiles));
        }
        if limits::is_too_deep(&[folder.as_str(), "/"].concat()) {
            return Ok(Visited::unread(folder, Unread::TooDeep));
        }
        let on_disk = folder.on_disk(self.root);
        let entries = match list(&on_disk) {
            Ok(entries) => entries,
            Err(error) if folder.is_root() => {
                return Err(io::Error::new(error.kind(), format!("cannot read {}: {error}", on_disk.display())).into());
            }
            Err(error) => return Ok(Visited::unread(folder, Unread::Failed(error.to_string()))),
        };
        let has_file = |wanted: &str| {
            entries.iter().any(|(name, entry)| name == wanted && entry.file_type().is_ok_and(|kind| kind.is_file()))
        };
        if self.is_in_checkout && !folder.is_root() && has_file(".git") && is_worktree(&on_disk) {
            return Ok(Visited::default());
        }
        let own =
            has_file(".gitignore").then(|| Ignores::read(folder.child(".gitignore"), &on_disk.join(".gitignore")));
        let own = own.transpose()?;
        let ignores: Vec<_> = own.iter().chain(inherited.iter().copied()).collect();
        let has_skill = entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(SKILL_FILE));
        let is_in_skill = is_in_skill || has_skill;

        let (mut visited, mut folders) = (Visited { has_skill, ..Visited::default() }, Vec::new());
        if entries.len() as u64 > PACK_FILES.most {
            visited.count = entries.len() as u64;
            limits::check_count(if self.only_counts && !is_in_skill { 0 } else { visited.count })?;
        } else {
            for (name, entry) in entries {
                match self.see(folder, &name, &entry, &ignores, is_in_skill, &mut visited) {
                    // The folder can be listed and not entered.
                    Err(Error::Io(error)) if error.kind() == io::ErrorKind::PermissionDenied && !folder.is_root() => {
                        return Ok(Visited::unread(folder, Unread::Failed(error.to_string())));
                    }
                    seen => folders.extend(seen?),
                }
            }
        }
        folders.sort();
        let below = folders.par_iter().map(|folder| self.visit(folder, &ignores, is_in_skill));
        for inner in below.collect::<Result<Vec<_>>>()? {
            visited.files.extend(inner.files);
            visited.others.extend(inner.others);
            visited.unrelated.extend(inner.unrelated);
            visited.count += inner.count;
            visited.has_skill |= inner.has_skill;
        }
        if self.only_counts && !is_in_skill && !visited.has_skill && !folder.is_root() {
            visited.unrelated = vec![(visited.count, folder.clone())];
        }
        Ok(visited)
    }

    /// Adds one entry to `visited`, or returns it when it is a folder to visit.
    fn see(
        &self,
        folder: &PackPath,
        name: &std::ffi::OsStr,
        entry: &DirEntry,
        ignores: &[&Ignores],
        is_in_skill: bool,
        visited: &mut Visited,
    ) -> Result<Option<PackPath>> {
        let (kind, path) = (entry.file_type()?, name.to_str().and_then(|name| folder.join(name)));
        let lossy = path.is_none().then(|| format!("{}/{}", folder.as_str(), name.to_string_lossy()));
        let written = path.as_deref().or(lossy.as_deref()).unwrap_or_default();
        let mut verdicts = ignores.iter().filter_map(|ignores| ignores.hides(written, kind.is_dir()).transpose());
        if verdicts.next().transpose()? == Some(true) {
            // A hidden skill is worth a warning, so its `SKILL.md` is noted too.
            let has_skill = kind.is_dir() && entry.path().join(SKILL_FILE).is_file();
            let skill_file = path.as_ref().filter(|_| has_skill).map(|path| path.child(SKILL_FILE));
            visited.others.extend(path.into_iter().chain(skill_file).map(Other::Ignored));
            return Ok(None);
        }
        // macOS keeps a folder's icon in a file with this name.
        if name == "Icon\r" || name.to_str().is_some_and(is_skipped) {
            return Ok(None);
        }
        let Some(path) = path else {
            let kind = FaultKind::BadName { name: name.to_string_lossy().into_owned() };
            visited.others.push(Other::Fault(Fault { path: folder.clone(), kind }));
            return Ok(None);
        };
        if !self.filter.keeps(&path, !kind.is_file()) {
            return Ok(None);
        }
        if kind.is_dir() {
            return Ok(Some(path));
        }
        visited.count += 1;
        if is_in_skill || !self.only_counts {
            self.budget.count()?;
        }
        if self.only_counts {
            return Ok(None);
        }
        if kind.is_symlink() {
            visited.others.push(Other::Link(path, self.link_target(folder, &entry.path())?));
        } else if kind.is_file() {
            let named = |error: io::Error| io::Error::new(error.kind(), format!("cannot read {path}: {error}"));
            let metadata = entry.metadata().map_err(named)?;
            visited.files.push((path, File::on_disk(entry.path(), metadata.len(), is_executable(&metadata))));
        } else {
            visited.others.push(Other::Fault(Fault { path, kind: FaultKind::Special }));
        }
        Ok(None)
    }

    /// A link's target, made relative when it is absolute or roundabout and yet ends inside the pack.
    fn link_target(&self, folder: &PackPath, link: &Path) -> Result<String> {
        let slashed = |path: &Path| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let real = link.canonicalize().ok();
        let inside = real.as_ref().and_then(|real| PackPath::root().join(&slashed(real.strip_prefix(self.root).ok()?)));
        Ok(match inside {
            Some(path) => path.seen_from(folder),
            None => slashed(&fs_err::read_link(link)?),
        })
    }
}

/// A folder's entries with their names, up to one more than a pack may have.
fn list(folder: &Path) -> io::Result<Vec<(std::ffi::OsString, DirEntry)>> {
    let entries = std::fs::read_dir(folder)?.take(PACK_FILES.most as usize + 1);
    entries.map(|entry| entry.map(|entry| (entry.file_name(), entry))).collect()
}

/// Whether `git worktree add` made this folder. A submodule's `.git` file points into `modules/` instead.
fn is_worktree(folder: &Path) -> bool {
    let pointer = std::fs::read_to_string(folder.join(".git")).unwrap_or_default();
    let git_folder = pointer.trim_end().strip_prefix("gitdir: ").map(Path::new);
    git_folder.and_then(Path::parent).is_some_and(|parent| parent.ends_with("worktrees"))
}
