//! Replaces symbolic links by the files they stand for, without asking the file system.

use std::collections::BTreeMap;

use super::limits::{self, Budget};
use super::tree::{Fault, FaultKind, Unread, below};
use super::{PackPath, Result, Tree};

const MAX_HOPS: usize = 40;

/// Each link, with its target as written.
pub type Links = BTreeMap<PackPath, String>;

/// Adds what each link shows to `tree`. A link that leaves the pack, dangles or loops becomes a fault.
pub fn expand(tree: &mut Tree, links: Links, budget: &Budget) -> Result<()> {
    let mut expansion =
        Expansion { tree, links: &links, budget, files: Vec::new(), faults: Vec::new(), unread: Vec::new() };
    for link in links.keys() {
        expansion.show(link, link, &mut Vec::new())?;
    }
    let Expansion { files, faults, unread, .. } = expansion;
    for (path, file) in files {
        tree.files.entry(path).or_insert(file);
    }
    tree.faults.extend(faults);
    tree.unread.extend(unread);
    Ok(())
}

struct Expansion<'a> {
    tree: &'a Tree,
    links: &'a Links,
    budget: &'a Budget,
    files: Vec<(PackPath, super::File)>,
    faults: Vec<Fault>,
    unread: Vec<(PackPath, Unread)>,
}

impl<'a> Expansion<'a> {
    /// Makes the target of `link` appear at `at`. `open` holds the links that led here.
    fn show(&mut self, link: &'a PackPath, at: &PackPath, open: &mut Vec<&'a PackPath>) -> Result<()> {
        self.budget.count()?;
        let real = match self.follow(link, open) {
            Ok(real) => real,
            Err(kind) => {
                self.faults.push(Fault { path: at.clone(), kind });
                return Ok(());
            }
        };
        let moved = |path: &PackPath| at.child(path.below(&real).unwrap_or_default());
        for (path, file) in self.tree.files.get_key_value(&real).into_iter().chain(self.tree.under(&real)) {
            let (shown, mut file) = (moved(path), file.clone());
            self.budget.count()?;
            if limits::is_too_deep(&shown) {
                self.unread.push((at.clone(), Unread::TooDeep));
                continue;
            }
            file.real = Some(path.clone());
            self.files.push((shown, file));
        }
        let unread = self.tree.unread.get_key_value(&real).into_iter().chain(below(&self.tree.unread, &real));
        self.unread.extend(unread.map(|(path, why)| (moved(path), why.clone())));
        if limits::is_too_deep(at) {
            self.unread.push((at.clone(), Unread::TooDeep));
            return Ok(());
        }
        open.push(link);
        for (inner, _) in below(self.links, &real) {
            self.show(inner, &moved(inner), open)?;
        }
        open.pop();
        Ok(())
    }

    fn follow(&self, link: &PackPath, open: &[&PackPath]) -> std::result::Result<PackPath, FaultKind> {
        let target = || self.links[link].clone();
        let mut here = link.parent();
        let mut rest = vec![link.file_name()];
        let mut hops = 0;
        while let Some(name) = rest.pop() {
            let next = here.join(name).ok_or_else(|| FaultKind::LeavesPack { target: target() })?;
            let Some(written) = self.links.get(&next) else {
                here = next;
                continue;
            };
            hops += 1;
            if hops > MAX_HOPS {
                return Err(FaultKind::Loop);
            }
            if written.starts_with('/') || written.get(1..2) == Some(":") {
                return Err(FaultKind::LeavesPack { target: target() });
            }
            rest.extend(written.rsplit('/'));
        }
        if link.is_within(&here) || open.contains(&link) {
            return Err(FaultKind::Loop);
        }
        if !self.tree.exists(&here) && below(self.links, &here).next().is_none() {
            return Err(FaultKind::Dangling { target: target() });
        }
        Ok(here)
    }
}
