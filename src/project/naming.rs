//! The id that a pack is installed under.

use std::collections::BTreeSet;

use super::Transaction;
use crate::install::PackId;
use crate::pack::Pack;
use crate::source::Origin;

/// A pack that the lock or a receipt has.
struct Known<'a> {
    id: &'a PackId,
    /// `None` for a source that is no longer there.
    identity: Option<String>,
    skills: BTreeSet<&'a String>,
}

impl Transaction<'_> {
    /// The id that this source is already installed under.
    pub fn id_of(&self, origin: &Origin) -> Option<PackId> {
        // Two binaries can embed unrelated packs, and both call theirs `built-in`.
        let own = origin.identity(&self.scope.root).filter(|_| !origin.is_built_in())?;
        self.known().into_iter().find(|known| known.identity.as_ref() == Some(&own)).map(|known| known.id.clone())
    }

    /// A name in `pack.toml` is taken at its word. One that only a folder suggests gives way to another pack that
    /// has it, unless that pack has moved here.
    pub fn new_id(&self, pack: &Pack, origin: &Origin) -> PackId {
        let (known, own) = (self.known(), origin.identity(&self.scope.root));
        let has_moved_here = |known: &Known| {
            known.identity.is_none() && pack.skills.iter().any(|skill| known.skills.contains(&skill.name))
        };
        let is_free = |candidate: &PackId| {
            let mut holders = known.iter().filter(|known| known.id == candidate);
            pack.manifest.name.is_some() || holders.all(|known| known.identity == own || has_moved_here(known))
        };
        let wanted = PackId::nearest(pack.name());
        let short: String = wanted.chars().take(56).collect();
        let numbered = (2..).map(|number| PackId::nearest(&format!("{short}-{number}")));
        [wanted.clone()].into_iter().chain(numbered).find(is_free).unwrap_or(wanted)
    }

    fn known(&self) -> Vec<Known<'_>> {
        let named = self.destinations.iter().filter(|destination| !destination.named.is_empty());
        let recorded = named.flat_map(|destination| {
            destination.job.before.packs().map(|(id, record)| Known {
                id,
                identity: record
                    .provenance
                    .origin
                    .as_ref()
                    .and_then(|origin| origin.identity(destination.job.folder.base())),
                skills: record.inventory.skills.keys().collect(),
            })
        });
        let locked = self.desired.lock.packs.iter().map(|(id, entry)| Known {
            id,
            identity: entry.pin.origin.identity(&self.scope.root),
            skills: entry.skills.keys().collect(),
        });
        locked.chain(recorded).collect()
    }
}
