//! What a project should have installed, and the one path from that to the disk. Nothing here prints.
//!
//! Every operation opens a [`Transaction`], edits its desired state, resolves the sources that it needs, deploys them,
//! and commits. A dry run, `outdated`, `check` and `status` stop before the commit.

pub mod adopt;
mod advice;
mod ancestry;
pub mod build;
pub mod changes;
pub mod check;
mod claims;
mod commit;
mod deploy;
mod desired;
mod destination;
mod env;
mod fitted;
mod foreign;
pub mod install;
mod listing;
mod lock;
mod lock_format;
mod merge;
mod naming;
mod originals;
mod part_folders;
mod parts;
pub mod patch;
mod patches;
mod resolve;
mod review;
mod scope;
pub mod status;
mod summary;
pub mod sync;
mod transaction;
pub mod uninstall;

pub use env::{Env, Observer};
pub use lock::{LOCK_FILE, short_commit};
pub use scope::Scope;
pub use summary::{Blocker, FolderSummary, Messages, Status, Summary, some_of};
pub use transaction::Options;
use transaction::Transaction;
