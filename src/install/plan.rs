//! Decides what happens to each file. Nothing here touches the disk.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::receipt::{Entry, Files};
use super::scan::{Node, Scan};
use crate::pack::PackPath;
use crate::pack::tree::below;

/// What to do about a conflict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    #[default]
    Stop,
    KeepEdits,
    /// Back the user's file up, then go ahead.
    Force,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Replace {
        back_up: bool,
    },
    Remove {
        back_up: bool,
    },
    /// Write a file that has the user's edit in it, after a backup. Only `Planned::merge` chooses this.
    Merge,
    SetMode,
    Keep,
    Conflict(Conflict),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    InTheWay,
    EditedAndChanged,
    EditedAndDropped,
    /// In the way, and of a kind that `--force` cannot back up.
    Immovable,
}

/// Files that need nothing are not in it.
pub type Plan = BTreeMap<PackPath, Action>;

/// The three states of a folder that a plan is made from.
pub struct States<'a> {
    pub wanted: &'a Files,
    pub recorded: BTreeMap<&'a PackPath, &'a Entry>,
    /// The recorded files that were there before skillpack was.
    pub preexisting: BTreeSet<&'a PackPath>,
    /// The recorded files that the pack still has, and the install no longer brings.
    pub no_longer_brought: &'a BTreeSet<PackPath>,
    pub disk: &'a Scan,
}

pub fn plan(states: &States, policy: Policy) -> Plan {
    let States { wanted, recorded, preexisting, no_longer_brought, disk } = states;
    let dropped = recorded.par_iter().map(|(path, _)| *path).filter(|path| !wanted.contains_key(*path));
    let actions = wanted.par_iter().map(|(path, _)| path).chain(dropped).filter_map(|path| {
        let found = disk.get(path).filter(|node| node.is_content());
        let action = match decide(found, recorded.get(path).copied(), wanted.get(path), policy)? {
            Action::Conflict(Conflict::EditedAndDropped) if no_longer_brought.contains(path) => Action::Keep,
            action if preexisting.contains(path) => protect_preexisting(action, policy),
            action => action,
        };
        Some((path.clone(), action))
    });
    let mut plan = Plan::from_iter(actions.collect::<Vec<_>>());
    // A new file needs folders above it, and nothing where it goes.
    let created: Vec<_> =
        plan.iter().filter(|(_, action)| **action == Action::Create).map(|(path, _)| path.clone()).collect();
    for path in created.iter().filter(|path| disk.contains_key(path.top())) {
        let above = path.ancestors().filter_map(|folder| disk.get_key_value(folder));
        for (blocker, node) in above.chain(below(*disk, path)).filter(|(_, node)| node.is_content()) {
            if !matches!(plan.get(blocker), Some(Action::Remove { .. })) {
                plan.insert(blocker.clone(), settle(Conflict::InTheWay, node, None, policy));
            }
        }
    }
    plan
}

/// The decision table.
fn decide(found: Option<&Node>, recorded: Option<&Entry>, wanted: Option<&Entry>, policy: Policy) -> Option<Action> {
    let Some(node) = found else { return wanted.map(|_| Action::Create) };
    let equals = |entry: &Entry| node.entry().is_some_and(|found| found.has_content_of(entry));
    Some(match (recorded, wanted) {
        // Line ends do not count as a change, except where they stop a script from starting.
        (_, Some(wanted)) if equals(wanted) && matches!(node, Node::Known { has_broken_line_ends: true, .. }) => {
            Action::Replace { back_up: false }
        }
        (_, Some(wanted)) if equals(wanted) => return decide_mode(node.entry()?, recorded, wanted, policy),
        (None, None) => return None,
        (None, Some(_)) => settle(Conflict::InTheWay, node, wanted, policy),
        (Some(recorded), Some(_)) if equals(recorded) => Action::Replace { back_up: false },
        (Some(recorded), None) if equals(recorded) => Action::Remove { back_up: false },
        (Some(recorded), Some(wanted)) if recorded.has_content_of(wanted) && policy != Policy::Force => Action::Keep,
        (Some(_), Some(_)) => settle(Conflict::EditedAndChanged, node, wanted, policy),
        (Some(_), None) => settle(Conflict::EditedAndDropped, node, wanted, policy),
    })
}

/// A lost executable bit is an accident, and is restored. One that the user added is an edit.
fn decide_mode(found: &Entry, recorded: Option<&Entry>, wanted: &Entry, policy: Policy) -> Option<Action> {
    let was_ours = recorded.is_some_and(Entry::is_executable);
    match (found.is_executable(), wanted.is_executable()) {
        (true, false) if !was_ours && policy != Policy::Force => Some(Action::Keep),
        (found, wanted) => (found != wanted).then_some(Action::SetMode),
    }
}

fn settle(conflict: Conflict, node: &Node, wanted: Option<&Entry>, policy: Policy) -> Action {
    match policy {
        Policy::KeepEdits if conflict != Conflict::InTheWay => Action::Keep,
        _ if *node == Node::Foreign => Action::Conflict(Conflict::Immovable),
        Policy::Force if wanted.is_some() => Action::Replace { back_up: true },
        Policy::Force => Action::Remove { back_up: true },
        _ => Action::Conflict(conflict),
    }
}

/// A file that equals the receipt, and that skillpack did not write, may be the user's only copy.
fn protect_preexisting(action: Action, policy: Policy) -> Action {
    match action {
        Action::Replace { .. } => Action::Replace { back_up: true },
        Action::Remove { .. } if policy == Policy::Force => Action::Remove { back_up: true },
        Action::Remove { .. } => Action::Keep,
        other => other,
    }
}

impl Action {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Keep | Self::Conflict(_))
    }

    pub fn needs_content(self) -> bool {
        matches!(self, Self::Create | Self::Replace { .. } | Self::Merge)
    }

    pub fn backs_up(self) -> bool {
        matches!(self, Self::Replace { back_up: true } | Self::Remove { back_up: true } | Self::Merge)
    }
}
