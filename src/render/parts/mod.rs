//! Compiles what is not the same for every agent: subagents, commands and rules, and passages and variables in skills.

mod convert;
mod finder;
mod form;
mod passages;
mod plugin;
mod rebuild;
mod references;
mod select;
mod selection;
mod tailor;
mod unmet;

pub use convert::render;
pub use form::{FILES_FOLDER, Forms, Slot};
pub use plugin::build_plugin;
pub use select::{Brought, NeededBy, Wanted};
pub use selection::PartSelection;
pub use tailor::tailor;
pub use unmet::unmet;

/// How installed text should spell the folders of one agent: from the project's root, or in full for `--global`.
#[derive(Default)]
pub struct Site {
    /// `None` when no path to it would be right for everyone.
    pub skills: Option<String>,
    /// The folder of [`Slot::Files`]. `None` when the agent has none.
    pub files: Option<String>,
}
