//! skillpack compiles a pack of agent skills into each coding agent's layout, and installs it without losing
//! the user's work. `docs/architecture.md` describes the modules. The library is not a stable interface.

pub mod audit;
pub mod commands;
pub mod install;
pub mod lint;
pub mod pack;
pub mod project;
pub mod render;
pub mod report;
pub mod source;
