//! What a project should have installed, and the one path from that to the disk. Nothing here prints.
//!
//! Every operation opens a [`Transaction`], edits its desired state, resolves the sources that it needs, deploys them,
//! and commits. A dry run, `outdated`, `check` and `status` stop before the commit.

mod advice;
pub mod build;
pub mod changes;
pub mod check;
mod claims;
mod commit;
mod deploy;
mod desired;
mod destination;
mod env;
pub mod install;
mod lock;
mod lock_format;
mod merge;
mod naming;
mod originals;
pub mod patch;
mod patches;
mod resolve;
mod review;
mod scope;
mod summary;
pub mod sync;
mod transaction;
pub mod uninstall;

pub use env::{Env, Observer};
pub use lock::LOCK_FILE;
pub use scope::Scope;
pub use summary::{Blocker, FolderSummary, Messages, Status, Summary};
pub use transaction::Options;
use transaction::Transaction;
