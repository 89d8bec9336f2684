//! Renders one pack into each destination that should have it. Every operation that installs comes through here.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::patches::Patches;
use super::resolve::{Choice, Chooser, Resolved, Rules};
use super::scope::Kind;
use super::{Messages, Transaction, advice, parts};
use crate::install::receipt::{Inventory, Provenance, Request};
use crate::install::{Change, Folder, Items, Job, Owner, PackId, Record};
use crate::pack::hash::Hash;
use crate::pack::{Pack, PackPath};
use crate::render::link::{self, LinkRoots};
use crate::render::parts::{Brought, tailor, unmet};
use crate::render::target::Per;
use crate::render::template::Generator;
use crate::render::{self, Item, Layout, RenderedFiles, Selection, Target};

pub struct Deployment<'a, 'pack> {
    pub id: &'a PackId,
    pub resolved: &'a Resolved,
    pub chooser: &'a Chooser<'pack>,
    pub patches: &'a Patches,
    /// Skills and parts that stay as they are installed, or stay out, although the source has them otherwise.
    pub held: &'a BTreeSet<String>,
}

impl<'a> Transaction<'a> {
    /// Gives each of these destinations what the desired state asks of the pack there. On an error, none gets anything.
    pub fn deploy(&mut self, deployment: &Deployment, destinations: &[usize]) -> Result<()> {
        let mut changes = Vec::new();
        for &at in destinations {
            changes.extend(self.changes_for(deployment, at)?);
        }
        for (at, change) in changes {
            self.destinations[at].job.put(Owner::Pack(deployment.id.clone()), change);
        }
        Ok(())
    }

    /// The skills folders that the lock wants this pack in.
    pub fn locked_destinations(&self, id: &PackId) -> Vec<usize> {
        let is_locked =
            |&at: &usize| self.destinations[at].rows.iter().any(|row| self.desired.locked(id, &row.name).is_some());
        (0..self.destinations.len()).filter(|&at| self.destinations[at].slot.is_none()).filter(is_locked).collect()
    }

    /// The targets that are to have the pack in this destination, and what its record is to say of them.
    pub(super) fn provenance(
        &self,
        deployment: &Deployment,
        at: usize,
    ) -> Result<Option<(Vec<&'a Target>, Provenance)>> {
        let (&Deployment { id, resolved, .. }, destination) = (deployment, &self.destinations[at]);
        let Some((readers, mut request)) = destination.request(id, &self.desired) else { return Ok(None) };
        let mut targets: BTreeSet<_> = readers.iter().map(|target| target.name.clone()).collect();
        let mut locked = self.scope.kind == Kind::Project && !request.link;
        if let Some(theirs) = destination.record(id).filter(|_| destination.other_user(id, &self.scope).is_some()) {
            request.selection = request.selection.union(&theirs.provenance.request.selection);
            request.parts = theirs.provenance.request.parts.clone().union(&request.parts);
            targets.extend(theirs.provenance.targets.iter().cloned());
            locked = theirs.provenance.locked;
        }
        let origin = Some(resolved.origin_from(destination.job.folder.base(), &self.scope.root)?);
        let commit = resolved.pin.commit.clone();
        Ok(Some((readers, Provenance { origin, commit, targets, locked, patches: None, request })))
    }

    /// Calls `link` with what link mode needs to know, if the request is for links and the pack is in a folder.
    pub(super) fn when_linked(&self, pack: &Pack, request: &Request, folder: &Folder, link: impl FnOnce(&LinkRoots)) {
        if let Some(source) = pack.tree.root.as_deref().filter(|_| request.link) {
            let home = self.env.home().and_then(|home| home.canonicalize().ok());
            link(&LinkRoots {
                source,
                skills: &folder.real,
                project: folder.project.as_deref(),
                home: home.as_deref(),
            });
        }
    }

    /// What a request gives in any of the scope's folders, with no links and no patches.
    ///
    /// A file that `installed` has with its text not fitted to the agent is given in that form.
    pub(super) fn render_for(
        &self,
        folder: &Folder,
        chooser: &Chooser,
        request: &Request,
        readers: &[&Target],
        installed: Option<&Record>,
    ) -> Result<Items> {
        let (pack, choice) = (chooser.pack, chooser.choose(&request.selection)?);
        let brought = parts::pinned(pack, &choice, request)?;
        Ok(match self.destinations.iter().find(|one| one.job.folder.real == folder.real).and_then(|one| one.slot) {
            Some(slot) => self.render_parts(pack, &brought, slot, readers)?.0.items,
            None => {
                let (mut files, plain) = self.render_skills(pack, &choice, &brought, request, readers)?;
                files
                    .items
                    .extend(plain.into_iter().filter(|(path, item)| recorded_hash(installed, path, item).is_some()));
                files.items
            }
        })
    }

    /// Also returns the files that were fitted to these readers, as they were before that.
    fn render_skills(
        &self,
        pack: &Pack,
        choice: &Choice,
        brought: &Brought,
        request: &Request,
        readers: &[&Target],
    ) -> Result<(RenderedFiles, Items)> {
        let (layout, use_home) = (request.layout, !request.link);
        let options = render::Options { layout, targets: readers, hide_payload_skills: false, use_home };
        let mut files = if choice.chosen.is_empty() {
            RenderedFiles::default()
        } else {
            render::render(pack, &choice.chosen, &options)?
        };
        let site = readers.first().map(|reader| self.scope.site(reader, self.env)).unwrap_or_default();
        let plain = tailor(&mut files, readers, &site, brought)?;
        Ok((files, plain.into_iter().collect()))
    }

    /// The changes to one skills folder, and to the folders for its targets' parts.
    fn changes_for(&mut self, deployment: &Deployment, at: usize) -> Result<Vec<(usize, Change)>> {
        let Deployment { id, chooser, patches, held, .. } = *deployment;
        let Some((readers, provenance)) = self.provenance(deployment, at)? else { return Ok(Vec::new()) };
        let (request, pack) = (&provenance.request, chooser.pack);
        let choice = chooser.choose(&request.selection)?;
        let brought = parts::pinned(pack, &choice, request)?;
        let mut changes = self.part_changes(deployment, at, request, &brought)?;

        let destination = &self.destinations[at];
        let (earlier, folder) = (destination.record(id), &destination.job.folder);
        let (mut files, plain) = self.render_skills(pack, &choice, &brought, request, &readers)?;
        if !self.options.merge {
            files
                .items
                .extend(plain.into_iter().filter(|(path, item)| is_edited_as_plain(folder, earlier, path, item)));
        }
        if earlier.is_none_or(|record| record.provenance.request != *request) {
            files.notes.extend(unmet(&files, &brought)?);
        }
        self.when_linked(pack, request, folder, |roots| link::link(&mut files, pack, &choice.chosen, &readers, roots));
        advice::on_choice(&choice, earlier, &files, &readers, &mut self.summary.messages);
        let mut inventory =
            Inventory { skills: choice.skills.clone(), needed_by: brought.needed_by, ..Inventory::default() };
        if let Some(home) = &files.home {
            let others = inventory.skills.iter_mut().filter(|(name, _)| *name != home);
            others.for_each(|(_, skill)| _ = skill.needs.insert(home.clone()));
        }
        if !Generator::new(&readers, Per::Folder)?.is_empty() {
            inventory.listed = files.listed.clone();
        }
        let mut record = Record { provenance, inventory, journal: None };

        let mut accounted_for = BTreeSet::new();
        // A teammate's checkout can have the lock and the files, and no receipt.
        if earlier.is_none()
            && self.locked(id).is_some_and(|entry| readers.iter().any(|row| entry.targets.contains_key(&row.name)))
        {
            accounted_for.extend(files.items.keys().cloned());
        }
        let is_held = |name: &str| held.contains(name) && files.home.as_deref() != Some(name);
        if let Some(earlier) = earlier.filter(|_| !held.is_empty()) {
            hold(&mut record, earlier, is_held);
            files.items.retain(|path, _| !is_held(path.top()));
        }
        let no_longer_brought = no_longer_brought(earlier, &files.items, pack, &record.provenance.request.selection);
        if !record.provenance.request.link {
            let (fitted, unfit) = self.fit_patches(id, chooser, patches, &files.items)?;
            files.warnings.extend(unfit.iter().map(|path| {
                format!(
                    "{} is not patched: the patch changes text that is different for its agent",
                    path.on_disk(&folder.shown).display()
                )
            }));
            accounted_for.extend(self.apply_patches(id, &fitted, at, &mut files.items)?);
            record.provenance.patches = self.digest_of_stored(id, patches);
        }
        protect_sources(&mut self.destinations[at].job, pack, &files.listed, &mut self.summary.messages)?;
        self.summary.messages.add(files.warnings, files.notes);
        changes.push((at, Change { record: Some(record), items: files.items, accounted_for, no_longer_brought }));
        Ok(changes)
    }
}

/// Whether a file was installed with its text not fitted to the agent, and has been edited since. Fitting it now would
/// make a conflict, where the pack has not changed, so that waits for `--merge`.
fn is_edited_as_plain(folder: &Folder, earlier: Option<&Record>, path: &PackPath, plain: &Item) -> bool {
    recorded_hash(earlier, path, plain).is_some_and(|hash| {
        std::fs::read(path.on_disk(&folder.real)).is_ok_and(|bytes| Hash::of_content(&bytes) != hash)
    })
}

/// The item's hash, if that is what the record has for `path`.
fn recorded_hash(record: Option<&Record>, path: &PackPath, item: &Item) -> Option<Hash> {
    let recorded = record?.inventory.files.get(path)?.hash()?;
    item.file()?.hash().ok().filter(|hash| *hash == recorded)
}

/// Gives the held skills their earlier records and files.
fn hold(record: &mut Record, earlier: &Record, is_held: impl Fn(&str) -> bool) {
    let mut kept = earlier.clone();
    kept.forget_skills(|name| !is_held(name));
    record.forget_skills(is_held);
    record.inventory.skills.append(&mut kept.inventory.skills);
    record.inventory.listed.append(&mut kept.inventory.listed);
    (record.inventory.files, record.journal) = (kept.inventory.files, kept.journal);
}

/// The installed files that only the earlier rules would still bring. Neither the user nor the pack dropped them.
fn no_longer_brought(
    earlier: Option<&Record>,
    items: &Items,
    pack: &Pack,
    selection: &Selection,
) -> BTreeSet<PackPath> {
    let earlier =
        earlier.filter(|record| record.provenance.request.layout == Layout::Flat && !record.provenance.request.link);
    let mut dropped: BTreeSet<_> =
        earlier.into_iter().flat_map(Record::paths).filter(|path| !items.contains_key(*path)).cloned().collect();
    if dropped.is_empty() {
        return dropped;
    }
    let Ok(choice) = Chooser::new(pack, Rules::Earlier, BTreeSet::new()).choose(selection) else {
        return BTreeSet::new();
    };
    let by_name: BTreeMap<_, _> = choice.chosen.iter().map(|one| (one.name.as_str(), one)).collect();
    dropped.retain(|path| {
        by_name.get(path.top()).zip(path.below(path.top())).is_some_and(|(one, inside)| {
            pack.tree.get(&one.skill.folder.child(inside)).is_some() || pack.tree.get(inside).is_some()
        })
    });
    dropped
}

/// Keeps the job's hands off any part of the skills folder that is itself the pack's source.
pub fn protect_sources(
    job: &mut Job,
    pack: &Pack,
    listed: &BTreeMap<String, String>,
    messages: &mut Messages,
) -> Result<()> {
    let real = job.folder.real.clone();
    let Some(root) = pack.tree.root.as_ref().filter(|root| root.starts_with(&real) || real.starts_with(root)) else {
        return Ok(());
    };
    // Each source path, and the name under which being there means that it is already installed.
    let folders = pack
        .skills
        .iter()
        .flat_map(|skill| skill.copies.iter().chain([&skill.folder]).map(|folder| (folder, Some(&skill.name))));
    let linked = pack
        .tree
        .files
        .iter()
        .filter(|(path, _)| !pack.is_installed(path))
        .filter_map(|(_, file)| Some((file.real.as_ref()?, None)));
    for (source, name) in folders.chain(linked) {
        let path = source.on_disk(root);
        let Some(top) = path.strip_prefix(&real).ok().and_then(|inside| inside.iter().next()?.to_str()) else {
            continue;
        };
        if job.protect(top) && listed.contains_key(top) {
            if name.is_none_or(|name| name != top) || path != real.join(top) {
                bail!(
                    "`{top}` would be installed over {}, which is its own source; install into another folder",
                    path.display()
                );
            }
            messages
                .note(format!("{} is the source itself, and is left as it is", job.folder.shown.join(top).display()));
        }
    }
    Ok(())
}
