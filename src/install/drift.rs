//! How a folder differs from its receipt.

use std::path::Path;

use anyhow::Result;

use super::Record;
use super::plan::{self, Action, Policy, States};
use super::receipt::Entry;
use super::scan::{self, Node};
use crate::pack::PackPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drift {
    Edited,
    Missing,
    Added,
    ModeChanged,
    DanglingLink,
}

/// The plan for installing exactly what the record says, read as a list of differences.
pub fn files(folder: &Path, record: &Record) -> Result<Vec<(PackPath, Drift)>> {
    let disk = scan::scan(folder, &record.paths().collect(), &Default::default())?;
    let files = record.files_as_written(&disk);
    let states = States {
        wanted: &files,
        recorded: files.iter().collect(),
        preexisting: Default::default(),
        no_longer_brought: &Default::default(),
        disk: &disk,
    };
    let plan = plan::plan(&states, Policy::Stop);
    let mut found = Vec::new();
    for (path, entry) in &files {
        let has_same_content = || disk.get(path).and_then(Node::entry).is_some_and(|found| found.has_content_of(entry));
        let drift = match plan.get(path) {
            Some(Action::Create) => Drift::Missing,
            Some(_) if has_same_content() => Drift::ModeChanged,
            Some(_) => Drift::Edited,
            None if matches!(entry, Entry::Link(_)) && !path.on_disk(folder).exists() => Drift::DanglingLink,
            None => continue,
        };
        found.push((path.clone(), drift));
    }
    let added = disk.iter().filter(|(path, node)| node.is_content() && !files.contains_key(*path));
    found.extend(added.map(|(path, _)| (path.clone(), Drift::Added)));
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

impl Drift {
    pub fn label(self) -> &'static str {
        match self {
            Self::Edited => "edited",
            Self::Missing => "missing",
            Self::Added => "added",
            Self::ModeChanged => "mode-changed",
            Self::DanglingLink => "dangling-link",
        }
    }
}
