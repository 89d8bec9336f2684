//! Brings one folder to the files that are wanted in it, without losing anything: scan, plan, apply.

mod apply;
mod backup;
pub mod disk;
mod displaced;
pub mod drift;
pub mod folder;
mod job;
pub mod mutex;
mod pack_id;
pub mod plan;
pub mod receipt;
mod receipt_format;
mod scan;
mod stage;
mod state;
pub mod stored;

pub use apply::apply;
pub use backup::Backup;
pub use folder::Folder;
pub use job::{Change, Items, Job, Planned};
pub use mutex::ProjectMutex;
pub use pack_id::PackId;
pub use plan::Policy;
pub use receipt::{Owner, Receipt, Record};
pub use receipt_format::is_installable;
pub use state::State;
