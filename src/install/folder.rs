//! One skills folder: where it is, and where its staging and backups go.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};

use super::State;

#[derive(Clone)]
pub struct Folder {
    /// As the user would write it.
    pub shown: PathBuf,
    /// With every link resolved. Two targets with the same physical folder share one install.
    pub real: PathBuf,
    /// The physical root of its project.
    pub project: Option<PathBuf>,
    pub state: State,
    /// Whether it is for subagents, commands or rules. Each file is then one of its own, at any depth.
    pub holds_parts: bool,
}

impl Folder {
    /// `root` is the physical form of `project`.
    pub fn in_project(project: &Path, root: &Path, skills: &crate::pack::PackPath) -> Result<Self> {
        let shown = skills.on_disk(project);
        let shown = shown.strip_prefix(".").unwrap_or(&shown).to_owned();
        // Every target's folder is looked for, and in most projects few exist.
        let is_absent =
            root.join(skills.top()).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let real = if is_absent { skills.on_disk(root) } else { physical(&shown)? };
        Ok(Self { real, shown, state: State::in_folder(root), project: Some(root.to_owned()), holds_parts: false })
    }

    /// An agent's folder for the user. Agents do not look beside it, so its state goes there.
    pub fn global(path: PathBuf) -> Result<Self> {
        let state = State::in_folder(&physical(path.parent().unwrap_or(&path))?);
        Ok(Self { real: physical(&path)?, shown: path, project: None, state, holds_parts: false })
    }

    /// A folder that the user named. Its parent is not ours to leave anything in.
    pub fn named(path: &Path) -> Result<Self> {
        let real = physical(path)?;
        Ok(Self { shown: path.to_owned(), project: None, state: State::in_folder(&real), real, holds_parts: false })
    }

    /// What an agent loads as one thing, and so only one pack may own: a skill's folder, or a part's file.
    pub fn unit_of<'p>(&self, path: &'p crate::pack::PackPath) -> &'p str {
        if self.holds_parts { path } else { path.top() }
    }

    /// What a stored source's path is relative to.
    pub fn base(&self) -> &Path {
        self.project.as_ref().unwrap_or(&self.real)
    }
}

/// Resolves links in a path whose end may not exist yet, a dangling link included.
pub fn physical(path: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    let mut missing = Vec::new();
    for _ in 0..256 {
        if let Ok(mut real) = path.canonicalize() {
            if !real.is_dir() {
                bail!("{} is a file, where a folder is needed; move it away, or choose another place", path.display());
            }
            real.extend(missing.iter().rev());
            return Ok(real);
        }
        let (Some(parent), Some(Component::Normal(name))) = (path.parent(), path.components().next_back()) else {
            break;
        };
        path = match path.read_link() {
            Ok(target) => parent.join(target),
            Err(_) => {
                missing.push(name.to_owned());
                parent.to_owned()
            }
        };
    }
    bail!("{} cannot be resolved: it passes through a loop of links or a folder that does not exist", path.display())
}
