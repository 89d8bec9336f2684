//! The audit of what an install or an update brings.

use anyhow::Result;

use super::Transaction;
use super::deploy::Deployment;
use super::lock::{Digests, LockEntry};
use super::resolve::Chooser;
use crate::install::PackId;

impl Transaction<'_> {
    pub(super) fn review(&mut self, _: &PackId, _: &Chooser, _: &Digests) -> Result<()> {
        Ok(())
    }
    pub(super) fn new_powers(&self, _: &Deployment, _: &LockEntry) -> Vec<String> {
        Vec::new()
    }
}
