//! What the process's surroundings decide: home, configuration, cache and working folder.

use std::any::Any;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;

use crate::install::ProjectMutex;
use crate::pack::MANIFEST_FILE;
use crate::render::target::Override;
use crate::render::{Target, Targets};
use crate::source::{Access, Opened, Source};

pub struct Env {
    targets_file: Option<PathBuf>,
    pub(super) observer: Observer,
}

/// How the user hears of what cannot wait for a command's result.
pub struct Observer {
    pub warn: fn(&str),
    /// Another run holds this folder.
    pub waiting: fn(&Path),
    /// Slow work goes on until the value is dropped.
    pub progress: fn(&str) -> Box<dyn Any>,
}

impl Env {
    pub fn new(targets_file: Option<PathBuf>, observer: Observer) -> Self {
        Self { targets_file, observer }
    }

    /// The built-in rows, then the user's. A project never supplies any.
    pub fn targets(&self) -> Result<Targets> {
        let mut targets = Targets::built_in();
        let configured = self.config().map(|folder| folder.join("install-targets.toml"));
        for file in configured.iter().filter(|file| file.is_file()).chain(&self.targets_file) {
            targets
                .add(&fs_err::read(file)?)
                .with_context(|| format!("the targets in {} are not valid", file.display()))?;
        }
        Ok(targets)
    }

    pub fn home(&self) -> Option<PathBuf> {
        std::env::home_dir().filter(|home| home.is_absolute())
    }

    pub fn global_folder(&self, target: &Target) -> Result<PathBuf> {
        let Some(global) = &target.global else {
            bail!("the target `{}` has no folder for --global; name a folder instead", target.name);
        };
        self.moved_folder(global, &target.env)
    }

    pub(super) fn moved_folder(&self, usual: &str, overrides: &[Override]) -> Result<PathBuf> {
        let moved = overrides.iter().find_map(|row| Some(row.path.on_disk(&variable(&row.name)?)));
        self.expand_home(&moved.unwrap_or_else(|| usual.into()))
    }

    pub fn expand_home(&self, path: &Path) -> Result<PathBuf> {
        match path.strip_prefix("~") {
            Ok(rest) => Ok(self.home().context("there is no home folder for --global; set HOME")?.join(rest)),
            Err(_) => Ok(path.to_owned()),
        }
    }

    /// The folder of the nearest `pack.toml`, from `start` upwards.
    pub fn pack_around(start: &Path) -> Option<PathBuf> {
        start.ancestors().find(|folder| folder.join(MANIFEST_FILE).is_file()).map(Path::to_owned)
    }

    pub fn current_folder(&self) -> Result<PathBuf> {
        Ok(fs_err::canonicalize(".")?)
    }

    /// Opens a source at its newest state, or at `commit`.
    pub fn open(&self, source: &Source, commit: Option<&str>) -> Result<Opened> {
        let progress = source.progress_message().map(|message| (self.observer.progress)(&message));
        let opened = source.open(Access { cache: self.cache().as_deref(), commit, offline: false })?;
        drop(progress);
        opened.warnings.iter().for_each(|warning| (self.observer.warn)(warning));
        Ok(opened)
    }

    pub fn open_offline(&self, source: &Source, commit: Option<&str>) -> Result<Opened> {
        source.open(Access { cache: self.cache().as_deref(), commit, offline: true })
    }

    /// Reads a typed source, and joins the skills that its address picks out with those that followed `--skill`.
    pub fn find_source(&self, typed: &Path, skills: &[String]) -> Result<(Source, Vec<String>)> {
        let progress = |source: &Source| source.progress_message().map(|message| (self.observer.progress)(&message));
        Source::find(typed, skills, Access { cache: self.cache().as_deref(), commit: None, offline: false }, progress)
    }

    /// Opens what followed `--from`, or else the built-in pack. Also returns the skills that the address picks out.
    pub fn open_typed(&self, typed: Option<&Path>) -> Result<(Opened, Vec<String>)> {
        let (source, words) = typed.map_or(Ok((Source::BuiltIn, Vec::new())), |typed| self.find_source(typed, &[]))?;
        Ok((self.open(&source, None)?, words))
    }

    pub fn mutex(&self, is_writer: bool) -> ProjectMutex {
        ProjectMutex::new(is_writer, self.observer.waiting)
    }

    pub fn cache(&self) -> Option<PathBuf> {
        own_folder(|folders| folders.cache_dir())
    }

    pub(super) fn config(&self) -> Option<PathBuf> {
        own_folder(|folders| folders.config_dir())
    }

    pub(super) fn state(&self) -> Option<PathBuf> {
        own_folder(|folders| folders.state_dir().unwrap_or_else(|| folders.data_dir()))
    }
}

fn own_folder(choose: impl Fn(&dyn BaseStrategy) -> PathBuf) -> Option<PathBuf> {
    Some(choose(&etcetera::choose_base_strategy().ok()?).join("skillpack")).filter(|folder| folder.is_absolute())
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
