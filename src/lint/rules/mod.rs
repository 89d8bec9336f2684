//! The catalogue. Each file defines a few rules beside their checks, and is one row of `GROUPS`.

pub(super) mod agent;
mod body;
mod descriptions;
pub mod downloads;
mod encoding;
pub(super) mod fields;
mod files;
pub mod hidden;
mod hooks;
mod json_file;
pub(super) mod keys;
mod links;
mod listing;
mod manifests;
mod names;
mod parts;
mod passages;
mod paths;
mod portability;
mod references;
mod scripts;
pub mod secrets;
mod settings;
mod suppression;
mod syntax;
mod unreached;
pub(super) mod upload;

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::check::{Check, Group, Shipped};
use super::rule::{Finding, Fix, Located, Rule};
use super::subject::{Context, Role, Subject};
use crate::pack::frontmatter::Head;
use crate::pack::manifest::Level;
use crate::pack::reach::Reach;
use crate::pack::{Result, Skill};

/// Rules are listed, and checks of one kind run, in this order.
static GROUPS: &[&Group] = &[
    &settings::GROUP,
    &encoding::GROUP,
    &syntax::GROUP,
    &names::GROUP,
    &fields::GROUP,
    &descriptions::GROUP,
    &keys::GROUP,
    &body::GROUP,
    &links::GROUP,
    &paths::GROUP,
    &scripts::GROUP,
    &files::GROUP,
    &unreached::GROUP,
    &hidden::GROUP,
    &secrets::GROUP,
    &portability::GROUP,
    &parts::GROUP,
    &manifests::GROUP,
    &hooks::GROUP,
    &references::GROUP,
    &passages::GROUP,
    &agent::GROUP,
    &listing::GROUP,
    &upload::GROUP,
    &suppression::GROUP,
];

pub static ALL: LazyLock<Vec<&Rule>> = LazyLock::new(|| GROUPS.iter().flat_map(|group| group.rules).copied().collect());
pub(super) static CHECKS: LazyLock<Vec<&Check>> =
    LazyLock::new(|| GROUPS.iter().flat_map(|group| group.checks).collect());

pub fn find(name: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.name == name)
}

impl Rule {
    /// Whether the rule finds anything, or all that it can, only under some profile.
    fn needs_profile(&self) -> bool {
        let of_agent = [&agent::IGNORED_BY_AGENT, &agent::REPLACED_BY_ARGUMENT, &agent::RUN_BY_ACCIDENT];
        [&listing::LISTING_OVERFLOW, &keys::UNKNOWN_KEY].iter().chain(&of_agent).any(|rule| rule.name == self.name)
    }
}

/// Finds any of a few literals. Leftmost matching lets the library use its vector search.
fn finder<'a>(literals: impl IntoIterator<Item = &'a str>) -> AhoCorasick {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(literals).expect("a short list of literals")
}
