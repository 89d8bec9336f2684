//! What a scope should have installed. Commands edit this, and everything else follows from it.

use std::collections::{BTreeMap, BTreeSet};

use super::lock::{Lock, LockEntry, Pin};
use crate::install::PackId;
use crate::install::receipt::Request;

#[derive(Default, Clone)]
pub struct Desired {
    pub lock: Lock,
    /// Installs that only a receipt knows of, such as links: for each pack, each target's request.
    unlocked: BTreeMap<PackId, BTreeMap<String, Request>>,
}

impl Desired {
    pub fn new(lock: Lock) -> Self {
        Self { lock, unlocked: BTreeMap::new() }
    }

    pub fn packs(&self) -> BTreeSet<PackId> {
        self.lock.packs.keys().chain(self.unlocked.keys()).cloned().collect()
    }

    /// The lock's request wins over a receipt's.
    pub fn request(&self, id: &PackId, target: &str) -> Option<&Request> {
        self.locked(id, target).or_else(|| self.unlocked.get(id)?.get(target))
    }

    pub fn request_mut(&mut self, id: &PackId, target: &str) -> Option<&mut Request> {
        let locked = self.lock.packs.get_mut(id).and_then(|entry| entry.targets.get_mut(target));
        locked.or_else(|| self.unlocked.get_mut(id)?.get_mut(target))
    }

    pub fn locked(&self, id: &PackId, target: &str) -> Option<&Request> {
        self.lock.packs.get(id)?.targets.get(target)
    }

    pub fn add_unlocked(&mut self, id: &PackId, target: &str, request: Request) {
        self.unlocked.entry(id.clone()).or_default().insert(target.to_owned(), request);
    }

    /// A pack has one pin, so this sets it for the pack's other targets too.
    pub fn add_locked(&mut self, id: &PackId, target: &str, request: Request, pin: &Pin) {
        let new = || LockEntry { pin: pin.clone(), targets: BTreeMap::new(), skills: BTreeMap::new() };
        let entry = self.lock.packs.entry(id.clone()).or_insert_with(new);
        entry.pin = pin.clone();
        entry.targets.insert(target.to_owned(), request);
    }

    pub fn remove(&mut self, id: &PackId, target: &str) {
        self.unlocked.get_mut(id).map(|targets| targets.remove(target));
        self.lock.packs.get_mut(id).map(|entry| entry.targets.remove(target));
        self.lock.packs.retain(|_, entry| !entry.targets.is_empty());
    }
}
