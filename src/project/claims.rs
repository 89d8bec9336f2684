//! Which projects have installed which packs into a skills folder that lies outside them.
//!
//! A claim is the user's consent that the project may write there, and it keeps other projects from removing the
//! pack. Claims are kept in the user's own state folder, because anything inside a project can arrive with a clone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Env;
use crate::install::disk;
use crate::pack::hash::Hash;

/// The claims on one folder, as one project sees them.
pub struct Claims {
    file: Option<PathBuf>,
    project: String,
    stored: StoredClaims,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredClaims {
    folder: String,
    projects: BTreeMap<String, BTreeSet<String>>,
}

impl Claims {
    /// A file that cannot be read holds no consent, and installing again replaces it.
    pub fn load(folder: &Path, project: &Path, env: &Env) -> Self {
        let name = Hash::of_content(folder.as_os_str().as_encoded_bytes()).short() + ".json";
        let file = env.state().map(|state| state.join("claims").join(name));
        let stored = file.as_ref().and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
        let stored = StoredClaims { folder: folder.to_string_lossy().into_owned(), ..stored.unwrap_or_default() };
        Self { file, project: project.to_string_lossy().into_owned(), stored }
    }

    pub fn ours(&self) -> Option<&BTreeSet<String>> {
        self.stored.projects.get(&self.project)
    }

    /// Another project that still exists and has this pack there.
    pub fn other_user(&self, pack: &str) -> Option<&str> {
        let others =
            self.stored.projects.iter().filter(|(project, packs)| **project != self.project && packs.contains(pack));
        others.map(|(project, _)| project.as_str()).find(|project| Path::new(project).is_dir())
    }

    pub fn save(&mut self, packs: BTreeSet<String>) -> Result<()> {
        if self.ours().map_or(packs.is_empty(), |ours| *ours == packs) {
            return Ok(());
        }
        self.stored.projects.insert(self.project.clone(), packs);
        self.stored.projects.retain(|_, packs| !packs.is_empty());
        let file = self.file.as_ref().context("there is no home folder; set HOME")?;
        if self.stored.projects.is_empty() {
            return Ok(disk::remove_file(file)?);
        }
        disk::create_folder(&file.with_file_name(""))?;
        Ok(disk::replace(file, &serde_json::to_vec_pretty(&self.stored)?)?)
    }
}
