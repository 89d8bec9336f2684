//! skillpack compiles a pack of agent skills into each coding agent's layout, and installs it without losing
//! the user's work. `docs/architecture.md` describes the modules. The library is not offered as an interface.

mod audit;
mod commands;
mod install;
mod lint;
mod pack;
mod project;
mod render;
mod report;
mod source;

pub use commands::main;

/// What the property tests call in their own process.
#[doc(hidden)]
pub mod for_tests {
    pub use crate::commands::Cli;
    pub use crate::lint::rules::ALL as RULES;
    pub use crate::lint::{Profile, check, fix};
    pub use crate::pack::{File, Pack, PackPath, Tree, frontmatter, markdown, mention, repair, text, yaml};
    pub use crate::render::{Layout, Options, Selection, render};
    pub use crate::report::diagnostics;
}
