//! A patch is made from one agent's copy of a file. This carries it to a copy whose text is fitted to another agent.

use anyhow::Result;

use super::Transaction;
use super::merge::three_way;
use super::patches::{FilePatch, Patches};
use super::resolve::Chooser;
use crate::install::{Items, PackId};
use crate::pack::PackPath;

impl Transaction<'_> {
    /// The patches as they apply to `items`, and the paths of those that change only another agent's own text.
    pub(super) fn fit_patches(
        &self,
        id: &PackId,
        chooser: &Chooser,
        patches: &Patches,
        items: &Items,
    ) -> Result<(Patches, Vec<PackPath>)> {
        let read = |items: &Items, path: &PackPath| Some(items.get(path)?.file()?.read().ok()?.into_owned());
        let (mut fitted, mut unfit) = (Patches(patches.0.clone()), Vec::new());
        let ours = patches.0.iter().filter_map(|(path, patch)| Some((path, patch, read(items, path)?)));
        let mut misfits: Vec<_> = ours.filter(|(_, patch, ours)| patch.apply(Some(ours)).is_err()).collect();
        for destination in self.locked_destinations(id).into_iter().map(|at| &self.destinations[at]) {
            let Some((readers, request)) = destination.request(id, &self.desired).filter(|_| !misfits.is_empty())
            else {
                continue;
            };
            let theirs = self.render_for(&destination.job.folder, chooser, &request, &readers, None)?;
            misfits.retain(|(path, patch, ours)| {
                let Some(base) = read(&theirs, path) else { return true };
                let Ok(patched) = patch.apply(Some(&base)) else { return true };
                match three_way(&base, &patched, ours) {
                    Ok(merged) => {
                        _ = fitted.0.insert((*path).clone(), FilePatch::between(path, Some(ours), &merged, false))
                    }
                    Err(_) => unfit.extend(fitted.0.remove_entry(*path).map(|(path, _)| path)),
                }
                false
            });
        }
        Ok((fitted, unfit))
    }
}
