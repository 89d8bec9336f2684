//! The skills that are in one folder, whoever put them there.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::foreign::{self, Foreign};
use crate::pack::tree::read_sized;
use crate::pack::{SKILL_FILE, limits, repair};
use crate::render::Target;

/// How far below a skills folder the agents that search it go.
const DEPTH: usize = 4;

pub struct Listed {
    pub name: String,
    /// Its folder, from the skills folder, with `/` between the parts.
    pub folder: String,
    /// The bytes that the agent is shown in every conversation.
    pub listing_bytes: usize,
    pub body_bytes: usize,
    /// Why no agent can read its `SKILL.md`.
    pub fault: Option<String>,
    /// What `gh skill` wrote into its frontmatter.
    pub from_gh: Option<Foreign>,
}

/// In order of their folders. Links are followed, as agents follow them.
pub fn list(skills: &Path) -> Vec<Listed> {
    let mut found = below(skills, "", DEPTH);
    found.sort_by(|a, b| a.folder.cmp(&b.folder));
    found
}

/// The target that stands for a folder which these rows share.
pub fn representative<'a>(rows: &[&'a Target]) -> Option<&'a Target> {
    rows.iter().find(|row| row.any_agent).or(rows.first()).copied()
}

fn below(folder: &Path, prefix: &str, depth: usize) -> Vec<Listed> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    let visible: Vec<(String, PathBuf)> = named.filter(|(name, _)| !name.starts_with('.')).collect();
    let found = visible.into_par_iter().flat_map_iter(|(name, path)| match path.join(SKILL_FILE).metadata() {
        Ok(file) if file.is_file() => vec![read(&path, format!("{prefix}{name}"), &name, file.len())],
        _ if depth > 1 && path.is_dir() => below(&path, &format!("{prefix}{name}/"), depth - 1),
        _ => Vec::new(),
    });
    found.collect()
}

fn read(path: &Path, folder: String, folder_name: &str, size: u64) -> Listed {
    let loaded = limits::SKILL_FILE_BYTES.check("it", size).map_err(|error| error.to_string()).and_then(|()| {
        let bytes = read_sized(&path.join(SKILL_FILE), size).map_err(|error| error.to_string())?;
        let loaded = repair::load(&bytes, folder_name).map_err(|fault| fault.reason)?;
        Ok((loaded, foreign::from_frontmatter(&bytes)))
    });
    let (name, listing_bytes, fault, from_gh) = match loaded {
        Ok((loaded, from_gh)) => {
            let listing = if loaded.is_manual_only { 0 } else { loaded.name.len() + loaded.description.trim().len() };
            (loaded.name, listing, None, from_gh)
        }
        Err(fault) => (folder_name.to_owned(), 0, Some(fault), None),
    };
    Listed { name, folder, listing_bytes, body_bytes: size as usize, fault, from_gh }
}
