//! What is worth telling the user about an install, beyond what it wrote.

use std::collections::BTreeSet;

use super::resolve::Choice;
use super::scope::Kind;
use super::summary::some_of;
use super::{Messages, Scope, Transaction};
use crate::install::{Owner, PackId, Record};
use crate::pack::{Pack, text};
use crate::render::{Chosen, RenderedFiles, Target};

/// The characters of names and descriptions past which a listing is large, for an agent whose row gives no budget.
const LISTING_BUDGET: usize = 20_000;

/// Says what came along and why, and warns of a large listing. Skills that were installed already are old news.
pub fn on_choice(
    choice: &Choice,
    earlier: Option<&Record>,
    files: &RenderedFiles,
    readers: &[&Target],
    messages: &mut Messages,
) {
    let is_new = |name: &str| !earlier.is_some_and(|record| record.inventory.skills.contains_key(name));
    let new = || choice.chosen.iter().filter(|one| is_new(&one.name));
    let brought: Vec<_> = new().filter_map(|one| Some((&one.name, &one.brought_by?.name))).collect();
    match &brought[..] {
        [] => {}
        [(name, by)] => messages.note(format!("`{name}` comes too, because `{by}` names it; --no-deps leaves it out")),
        several => messages.note(format!(
            "{} more skills come too: {}; --no-deps leaves them out",
            several.len(),
            some_of(several.iter().map(|(name, by)| format!("`{name}` (named by `{by}`)")), 4)
        )),
    }

    let is_manual = |one: &&Chosen| one.skill.loaded.as_ref().is_ok_and(|loaded| loaded.is_manual_only);
    let manual: BTreeSet<_> = choice.chosen.iter().filter(is_manual).map(|one| &one.name).collect();
    let listed = files.listed.iter().filter(|(name, _)| !manual.contains(name));
    let listing: usize = listed.map(|(name, description)| name.len() + description.len()).sum();
    let budget_of = |target: &Target| {
        let stated = target.lint.get("listing").and_then(|value| usize::try_from(value.as_integer()?).ok());
        stated.unwrap_or(LISTING_BUDGET)
    };
    if new().next().is_some() && readers.iter().any(|target| listing > budget_of(target)) {
        messages.warn(format!(
            "this is a large install: its {} skills add about {} tokens to every conversation, and the agent may drop some of their descriptions; choose fewer with --skill",
            files.listed.len(),
            text::estimate_tokens(listing)
        ));
    }
}

/// `install claude cursor` and `--skill pdf docx` both make a project of their last word.
pub fn on_folder_name(transaction: &mut Transaction, pack: &Pack, skills: &[String], is_new_folder: bool) {
    let Some(word) = transaction.scope.shown.to_str().filter(|_| is_new_folder && !transaction.scope.is_global())
    else {
        return;
    };
    let named = transaction.destinations.iter().flat_map(|destination| &destination.named);
    let meant = if transaction.targets.get(word).is_some() {
        format!("two agents, write `{},{word}`", some_of(named.map(|target| &target.name), 9).replace(' ', ""))
    } else if !skills.is_empty() && pack.skills.iter().any(|skill| skill.name == word) {
        format!("two skills, write `--skill {},{word}`", skills.join(","))
    } else {
        return;
    };
    transaction.summary.messages.note(format!("`{word}` was taken as the project's folder; for {meant}"));
}

/// What to know when a project gets its first lock.
pub fn on_first_lock(transaction: &mut Transaction) {
    let Transaction { scope, env, destinations, summary, before, desired, .. } = transaction;
    if scope.kind != Kind::Project || before.is_some() || desired.lock.packs.is_empty() {
        return;
    }
    if let Some(above) = Scope::project_above(&scope.root, env) {
        summary.messages.note(format!(
            "this starts a second project inside the one at {0}; to install into that one, name `{0}` as DIR",
            above.display()
        ));
    }
    if scope.root.ancestors().any(|folder| folder.join(".git").exists()) {
        let rows = destinations.iter().flat_map(|destination| &destination.named);
        let mut folders: BTreeSet<_> = rows.filter_map(|target| Some(target.project.as_ref()?.to_string())).collect();
        let for_parts = destinations.iter().filter(|one| one.slot.is_some() && !one.job.is_idle());
        let inside = for_parts.filter_map(|one| one.job.folder.real.strip_prefix(&scope.root).ok());
        folders.extend(inside.map(|path| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")));
        let lines = |suffix: &str| folders.iter().map(|folder| format!("\n  /{folder}/{suffix}")).collect::<String>();
        summary.messages.note(format!(
            "commit skillpack.lock. To commit the installed skills too, add to .gitattributes:{}\nOr, if those folders hold nothing of your own, let teammates run `skillpack sync`, and add to .gitignore:{}",
            lines("** linguist-generated"),
            lines("")
        ));
    }
}

/// Says when a named agent already gets this pack through another agent's folder.
pub fn on_shared_folders(transaction: &mut Transaction, id: &PackId) {
    let Transaction { scope, env, destinations, summary, .. } = transaction;
    let owner = Owner::Pack(id.clone());
    for target in destinations.iter().flat_map(|destination| &destination.named) {
        let also_reads = scope.also_read(target, env);
        let other = destinations.iter().find(|other| {
            also_reads.contains(&other.job.folder.shown)
                && !other.rows.iter().any(|row| row.name == target.name)
                && other.job.next_records().any(|(known, _)| *known == owner)
        });
        if let Some(other) = other {
            summary.messages.note(format!(
                "{} also reads {}, which has this pack, so the target `{}` is not needed for its skills",
                target.title,
                other.job.folder.shown.display(),
                target.name
            ));
        }
    }
}
