//! The audit of what an install or an update brings.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::deploy::Deployment;
use super::lock::{Digests, LockEntry};
use super::originals::Originals;
use super::resolve::Chooser;
use super::{Blocker, Transaction};
use crate::audit::{self, Audit, Rule};
use crate::install::receipt::Entry;
use crate::install::{Owner, PackId};
use crate::pack::File;

impl Transaction<'_> {
    /// Audits the deployed skills that differ from the `installed` ones. Call it after `deploy`.
    pub(super) fn review(&mut self, id: &PackId, chooser: &Chooser, installed: &Digests) -> Result<()> {
        let owner = Owner::Pack(id.clone());
        let records = self.destinations.iter().filter_map(|one| one.job.change(&owner)?.record.as_ref());
        let (mut choices, mut incoming) = (Vec::new(), BTreeMap::new());
        // The built-in pack is part of the program that the user has already chosen to run.
        for record in records.filter(|record| !record.provenance.origin.as_ref().is_some_and(|it| it.is_built_in())) {
            choices.push((record, chooser.choose(&record.provenance.request.selection)?));
        }
        for (record, choice) in &choices {
            let is_incoming = |name: &String| {
                record.inventory.skills.get(name).is_some_and(|skill| installed.get(name) != Some(&skill.digest))
            };
            incoming.extend(choice.chosen.iter().filter(|one| is_incoming(&one.name)).map(|one| (&one.name, one)));
        }
        let audit = Audit::of(chooser.pack, incoming.into_values(), &self.incoming_parts(id, chooser)?)?;
        if let Some(found) = audit.summary() {
            self.summary
                .messages
                .note(format!("the audit of `{id}` found {found}; `skillpack audit SOURCE` has the details"));
        }
        self.summary.blockers.extend(audit.blocking(&self.options.allow).map(|finding| Blocker {
            path: finding.place(),
            reason: format!("{}; to accept that, add `--allow {}`", finding.detail, finding.rule.name()),
        }));
        Ok(())
    }

    /// What the deployed files can do, and could not as the lock had them. New scripts are listed apart from these.
    pub(super) fn new_powers(&self, deployment: &Deployment, _: &LockEntry) -> Vec<String> {
        let (id, mut powers, mut seen) = (deployment.id, Vec::new(), HashSet::new());
        for at in self.locked_with_parts(id) {
            let (job, is_part) = (&self.destinations[at].job, !self.locked_destinations(id).contains(&at));
            let Some(deployed) = job.change(&Owner::Pack(id.clone())) else { continue };
            let record = self.as_locked(id, at).unwrap_or_default();
            let mut originals = Originals::new(self, &job.folder, id, &record);
            for (path, item) in &deployed.items {
                let old = record.inventory.files.get(path);
                let Some(file) = item.file().filter(|_| old != Entry::of(item).ok().as_ref()) else { continue };
                let mut earlier = || match old {
                    Some(_) => originals.read(path).ok(),
                    // A folder cannot be read as it was.
                    None if record.inventory.files.is_empty() && record.provenance.commit.is_some() => {
                        originals.as_the_source_has_it(path)
                    }
                    None => None,
                };
                match audit::new_in(path, file, is_part, || {
                    earlier().map(|bytes| File::in_memory(bytes, file.executable))
                }) {
                    Ok(found) => {
                        let found = found.into_iter().filter(|finding| finding.rule != Rule::Script);
                        let fresh = found.filter(|it| seen.insert((it.rule, path.clone(), it.detail.clone())));
                        powers.extend(fresh.map(|finding| format!("{} [{}]", finding.describe(), finding.rule.name())));
                    }
                    Err(error) => powers.push(format!("{path}: cannot be audited: {error:#}")),
                }
            }
        }
        powers
    }
}
