//! Refuses what cannot be installed safely, before anything is planned.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::{Chosen, RenderedFiles};
use crate::pack::path::case_collisions;
use crate::pack::tree::FaultKind;
use crate::pack::{Pack, PackPath, limits};

pub fn faults(pack: &Pack, chosen: &[Chosen], warnings: &mut Vec<String>) -> Result<()> {
    warnings.extend(
        pack.misnamed_skills().iter().map(|path| format!("{path} is not called SKILL.md, so it is not a skill")),
    );
    warnings
        .extend(pack.ignored_skills().iter().map(|path| format!("{path} is left out, because .gitignore hides it")));
    warnings.extend(
        pack.tree
            .unread
            .iter()
            .map(|(folder, why)| format!("{folder} is not searched for skills, because {}", why.describe())),
    );
    if pack.tree.faults.is_empty() {
        return Ok(());
    }
    let touching: HashSet<_> =
        pack.faults_among(chosen.iter().map(|one| one.skill)).into_iter().map(std::ptr::from_ref).collect();
    let mut refusals = Vec::new();
    for fault in &pack.tree.faults {
        let (message, fix) = fault.describe();
        let is_harmless = matches!(fault.kind, FaultKind::Dangling { .. } | FaultKind::Loop);
        if !is_harmless && touching.contains(&std::ptr::from_ref(fault)) {
            refusals.push(format!("{}: {message}; {fix}", fault.path));
        } else if !pack.is_installed(&fault.path) {
            warnings.push(format!("{}: {message}; it is left out", fault.path));
        }
    }
    if !refusals.is_empty() {
        bail!("{}", refusals.join("\n"));
    }
    Ok(())
}

/// Applies the limits to what would be written, given the shared files that each skill would install.
pub fn size(pack: &Pack, work: &[(&Chosen, Vec<&PackPath>)]) -> Result<()> {
    let (mut files, mut bytes) = (0, 0);
    for (one, shared) in work {
        let own = pack.own_files(one.skill).map(|(_, file)| file);
        for file in own.chain(shared.iter().map(|path| &pack.tree.files[*path])) {
            (files, bytes) = (files + 1, bytes + file.size);
        }
        for (amount, limit) in [(files, limits::OUTPUT_FILES), (bytes, limits::OUTPUT_BYTES)] {
            if amount > limit.most {
                bail!(
                    "what would be written is past the limit of {}; choose fewer skills with --skill, or write each shared file once with --layout bundle",
                    limit.name()
                );
            }
        }
    }
    Ok(())
}

/// Every system gets the same answer, so that an install that works here works for a teammate.
pub fn names(rendered: &RenderedFiles) -> Result<()> {
    let (each, collisions) = rayon::join(|| each_name(rendered), || case_collisions(rendered.items.keys()));
    each?;
    if let Some((first, second)) = collisions.first() {
        bail!(
            "{first} and {second} differ only in letter case, so macOS and Windows cannot hold both; rename one in the pack"
        );
    }
    Ok(())
}

fn each_name(rendered: &RenderedFiles) -> Result<()> {
    let mut previous = &PackPath::root();
    for path in rendered.items.keys() {
        if let Some(fault) = path.windows_fault() {
            bail!("{path} cannot be installed on every system: {fault}; rename it in the pack");
        }
        let is_new = |folder: &&str| previous.below(folder).is_none_or(str::is_empty);
        if let Some(file) = path.ancestors().skip(1).filter(is_new).find(|folder| rendered.items.contains_key(*folder))
        {
            bail!("{file} would be both a file and the folder of {path}; rename one of them in the pack");
        }
        previous = path;
    }
    Ok(())
}
