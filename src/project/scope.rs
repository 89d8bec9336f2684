//! Where an operation works: a project, the user's own skills, or one named folder.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Env, LOCK_FILE};
use crate::install::Folder;
use crate::install::folder::physical;
use crate::pack::RECEIPT_FILE;
use crate::render::{Target, Targets};

#[derive(Clone)]
pub struct Scope {
    pub(super) kind: Kind,
    /// As the user would write it.
    pub(super) shown: PathBuf,
    /// The physical folder that holds the lock and the patches, and that the lock's paths start from.
    pub(super) root: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Project,
    /// Each agent's folder in the user's home. Its lock is in skillpack's configuration folder, if there can be one.
    Global {
        has_lock: bool,
    },
    /// A skills folder that the user named. It has no lock.
    Folder,
}

impl Scope {
    pub fn project(dir: &Path) -> Result<Self> {
        Ok(Self { kind: Kind::Project, shown: dir.to_owned(), root: physical(dir)? })
    }

    pub fn folder(dir: &Path) -> Result<Self> {
        Ok(Self { kind: Kind::Folder, ..Self::project(dir)? })
    }

    pub fn global(env: &Env) -> Result<Self> {
        let config = env.config().and_then(|shown| Some((physical(&shown).ok()?, shown)));
        let kind = Kind::Global { has_lock: config.is_some() };
        let (root, shown) = config.map_or_else(|| env.current_folder().map(|here| (here.clone(), here)), Ok)?;
        Ok(Self { kind, shown, root })
    }

    /// What `DIR` means for these targets.
    pub fn for_targets(dir: &Path, targets: &[&Target]) -> Result<Self> {
        match targets.iter().filter(|target| target.project.is_some()).count() {
            0 => Self::folder(dir),
            count if count == targets.len() => Self::project(dir),
            _ => bail!(
                "DIR is a project's root for some of these targets and a skills folder for others; install them separately"
            ),
        }
    }

    /// The project that the working folder is, or is inside.
    pub fn here(env: &Env, targets: &Targets) -> Result<Self> {
        let folders = targets.all().map(|target| target.project.as_deref().unwrap_or("."));
        let has_install = || folders.into_iter().any(|folder| Path::new(folder).join(RECEIPT_FILE).exists());
        let above = Self::project_above(&env.current_folder()?, env).filter(|_| !has_install());
        Self::project(above.as_deref().unwrap_or(Path::new(".")))
    }

    /// The way up to the nearest lock, if `start` has none. The search ends at a repository's root, and before home.
    pub(super) fn project_above(start: &Path, env: &Env) -> Option<PathBuf> {
        let home = env.home().and_then(|home| home.canonicalize().ok());
        for folder in start.ancestors().take_while(|folder| Some(*folder) != home.as_deref()) {
            if folder.join(LOCK_FILE).exists() {
                return pathdiff::diff_paths(folder, env.current_folder().ok()?).filter(|_| folder != start);
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        None
    }

    pub fn require_present(self) -> Result<Self> {
        if !self.is_global() && !self.root.is_dir() {
            bail!("{} is not a folder; name the project's root", self.shown.display());
        }
        Ok(self)
    }

    pub fn is_global(&self) -> bool {
        matches!(self.kind, Kind::Global { .. })
    }

    pub(super) fn lock_path(&self) -> Option<PathBuf> {
        matches!(self.kind, Kind::Project | Kind::Global { has_lock: true }).then(|| self.root.join(LOCK_FILE))
    }

    /// A path below the root, as the user would write it.
    pub(super) fn show(&self, inside: &Path) -> PathBuf {
        self.shown.strip_prefix(".").unwrap_or(&self.shown).join(inside)
    }

    pub(super) fn describe(&self) -> String {
        if self.is_global() { "your home folder".to_owned() } else { self.shown.display().to_string() }
    }

    /// Whether the target has a skills folder in this kind of scope.
    pub(super) fn has(&self, target: &Target) -> bool {
        match self.kind {
            Kind::Project => target.project.is_some(),
            Kind::Global { .. } => target.global.is_some(),
            Kind::Folder => target.project.is_none(),
        }
    }

    pub(super) fn skills_folder(&self, target: &Target, env: &Env) -> Result<Folder> {
        match &target.project {
            _ if self.is_global() => Folder::global(env.global_folder(target)?),
            Some(skills) => Folder::in_project(&self.shown, &self.root, skills),
            None => Folder::named(&self.shown),
        }
    }

    /// The target's skills folder as the user would write it, whether or not it exists.
    pub(super) fn shown_folder(&self, target: &Target, env: &Env) -> Result<PathBuf> {
        match &target.project {
            _ if self.is_global() => env.global_folder(target),
            Some(skills) => Ok(self.show(&skills.on_disk(Path::new("")))),
            None => Ok(self.shown.clone()),
        }
    }

    /// The other skills folders that the target's agent loads in this scope.
    pub(super) fn also_read(&self, target: &Target, env: &Env) -> Vec<PathBuf> {
        match self.is_global() {
            true => target.also_reads_global.iter().filter_map(|path| env.expand_home(Path::new(path)).ok()).collect(),
            false => target.also_reads.iter().map(|folder| self.show(&folder.on_disk(Path::new("")))).collect(),
        }
    }

    /// What a command needs after its name to work on this scope.
    pub(super) fn flag(&self) -> &'static str {
        if self.is_global() { " --global" } else { "" }
    }

    /// Whether there are signs that this agent is used here.
    pub(super) fn shows(&self, target: &Target, env: &Env) -> bool {
        match self.kind {
            Kind::Project => target.detect.iter().any(|sign| sign.on_disk(&self.root).exists()),
            Kind::Global { .. } => env.global_folder(target).is_ok_and(|folder| {
                folder.exists()
                    || folder.parent().is_some_and(|parent| parent.exists() && Some(parent) != env.home().as_deref())
            }),
            Kind::Folder => false,
        }
    }
}
