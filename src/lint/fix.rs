//! Works out what `--fix` would change, in memory.

use std::collections::BTreeMap;

use super::{Fix, Profile, Report};
use crate::pack::text::{self, Encoding};
use crate::pack::{File, Pack, PackPath, Result, Tree};

/// One fix can uncover the next, as quoting a value reveals the name in it.
const MAX_ROUNDS: usize = 8;

pub struct Change {
    pub path: PackPath,
    pub new_path: PackPath,
    pub old: File,
    pub new: File,
}

/// The changed files, and the findings that remain after them.
pub fn fix(mut pack: Pack, profile: &Profile, paths: &[PackPath]) -> Result<(Vec<Change>, Report)> {
    let mut changes: Vec<Change> = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let report = super::check(&pack, profile, paths)?;
        let round = one_round(&pack.tree, &report)?;
        if round.is_empty() {
            return Ok((changes, report));
        }
        let mut tree = Tree::new(pack.tree.name, pack.tree.root);
        (tree.files, tree.faults, tree.ignored) = (pack.tree.files, pack.tree.faults, pack.tree.ignored);
        for change in round {
            for (_, alias) in tree.files.iter_mut().filter(|(_, file)| file.real.as_ref() == Some(&change.path)) {
                *alias = change.new.clone();
                alias.real = Some(change.new_path.clone());
            }
            tree.files.remove(&change.path);
            tree.files.insert(change.new_path.clone(), change.new.clone());
            match changes.iter_mut().find(|earlier| earlier.new_path == change.path) {
                Some(earlier) => (earlier.new_path, earlier.new) = (change.new_path, change.new),
                None => changes.push(change),
            }
        }
        pack = Pack::new(tree)?;
    }
    Ok((changes, super::check(&pack, profile, paths)?))
}

fn one_round(tree: &Tree, report: &Report) -> Result<Vec<Change>> {
    let mut by_file: BTreeMap<&PackPath, Vec<&Fix>> = BTreeMap::new();
    for found in &report.diagnostics {
        let Some(fix) = &found.fix else { continue };
        let path = if let Fix::MakeExecutable(script) = fix { script } else { &found.path };
        match &tree.files[path].real {
            // Renaming the file behind a symbolic link would break the link.
            Some(_) if matches!(fix, Fix::Rename(_)) => {}
            real => by_file
                .entry(real.as_ref().filter(|real| tree.get(real).is_some()).unwrap_or(path))
                .or_default()
                .push(fix),
        }
    }
    by_file.into_iter().map(|(path, fixes)| change(path, &tree.files[path], &fixes)).collect()
}

fn change(path: &PackPath, old: &File, fixes: &[&Fix]) -> Result<Change> {
    let bytes = old.read()?;
    let decoded = text::decode(&bytes);
    let (mut new_path, mut encoding, mut executable) = (path.clone(), decoded.encoding, old.executable);
    let (mut edits, mut line_feeds) = (Vec::new(), false);
    for fix in fixes {
        match fix {
            Fix::Edit(edit) if !edits.contains(edit) => edits.push(edit.clone()),
            Fix::Edit(_) => {}
            Fix::SaveAsUtf8 => encoding = Encoding::Utf8,
            Fix::UseLineFeeds => line_feeds = true,
            Fix::Rename(name) => new_path = path.parent().child(name),
            Fix::MakeExecutable(_) => executable = true,
        }
    }
    let edited = text::apply(&decoded.text, edits);
    let edited = if line_feeds { edited.replace("\r\n", "\n") } else { edited };
    let is_same = edited == decoded.text && encoding == decoded.encoding;
    let new = File::in_memory(if is_same { bytes.to_vec() } else { encoding.encode(&edited) }, executable);
    Ok(Change { path: path.clone(), new_path, old: old.clone(), new })
}
