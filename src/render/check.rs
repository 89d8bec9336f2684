//! Refuses what cannot be installed safely, before anything is planned.

use anyhow::{Result, bail};

use super::{Chosen, RenderedFiles};
use crate::pack::Pack;
use crate::pack::path::case_collisions;
use crate::pack::tree::FaultKind;

pub fn faults(pack: &Pack, chosen: &[Chosen], warnings: &mut Vec<String>) -> Result<()> {
    warnings.extend(
        pack.misnamed_skills().iter().map(|path| format!("{path} is not called SKILL.md, so it is not a skill")),
    );
    warnings
        .extend(pack.ignored_skills().iter().map(|path| format!("{path} is left out, because .gitignore hides it")));
    if pack.tree.faults.is_empty() {
        return Ok(());
    }
    let touching = pack.faults_among(chosen.iter().map(|one| one.skill));
    let mut refusals = Vec::new();
    for fault in &pack.tree.faults {
        let (message, mend) = fault.describe();
        let is_harmless = matches!(fault.kind, FaultKind::Dangling { .. } | FaultKind::Loop);
        if !is_harmless && touching.iter().any(|other| std::ptr::eq(*other, fault)) {
            refusals.push(format!("{}: {message}; {mend}", fault.path));
        } else if !pack.is_installed(&fault.path) {
            warnings.push(format!("{}: {message}; it is left out", fault.path));
        }
    }
    if !refusals.is_empty() {
        bail!("{}", refusals.join("\n"));
    }
    Ok(())
}

/// Every system gets the same answer, so that an install that works here works for a teammate.
pub fn names(layout: &RenderedFiles) -> Result<()> {
    let (each, collisions) = rayon::join(|| each_name(layout), || case_collisions(layout.items.keys()));
    each?;
    if let Some((first, second)) = collisions.first() {
        bail!(
            "{first} and {second} differ only in letter case, so macOS and Windows cannot hold both; rename one in the pack"
        );
    }
    Ok(())
}

fn each_name(layout: &RenderedFiles) -> Result<()> {
    for path in layout.items.keys() {
        if let Some(fault) = path.windows_fault() {
            bail!("{path} cannot be installed on every system: {fault}; rename it in the pack");
        }
        if let Some(file) = path.ancestors().skip(1).find(|folder| layout.items.contains_key(*folder)) {
            bail!("{file} would be both a file and the folder of {path}; rename one of them in the pack");
        }
    }
    Ok(())
}
