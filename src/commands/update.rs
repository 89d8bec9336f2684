//! `skillpack update`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::sync::{self, Moves, Synced};
use super::{Env, Outcome};
use crate::install::lock::Locked;
use crate::install::receipt::Entry;
use crate::pack::PackPath;
use crate::render::Layout;
use crate::report::terminal;

const SCRIPT_EXTENSIONS: &[&str] =
    &["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "ps1", "bat", "cmd"];

#[derive(clap::Args)]
#[group(id = "update")]
pub struct Args {
    #[command(flatten)]
    sync: sync::Args,
    /// Move only this pack's pin [default: every pack's]
    #[arg(long, value_name = "NAME")]
    pack: Option<String>,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let moves = args.pack.as_deref().map_or(Moves::All, Moves::One);
    let Some(synced) = sync::sync(&args.sync, env, moves)? else { return Ok(Outcome::Findings) };
    for (name, new) in synced.after.packs.iter().filter(|(name, _)| moves.has(name)) {
        let old = &synced.before.packs[name];
        if new == old {
            terminal::say(format!("{name} is already at its newest."));
            continue;
        }
        terminal::say(match (pin(old), pin(new)) {
            (Some(old), Some(new)) => format!("{name}: {old} -> {new}"),
            _ => format!("{name}:"),
        });
        let names: BTreeSet<_> = old.skills.keys().chain(new.skills.keys()).collect();
        for skill in names.into_iter().filter(|skill| old.skills.get(*skill) != new.skills.get(*skill)) {
            let change = match (old.skills.contains_key(skill), new.skills.contains_key(skill)) {
                (false, _) => "added",
                (_, false) => "removed",
                _ => "changed",
            };
            terminal::say(format!("  {change:<8} {skill}"));
        }
        for (path, change) in scripts(&synced, name) {
            terminal::warn(format!("{change} script, which an agent may run: {path}"));
        }
    }
    Ok(Outcome::Done)
}

fn pin(locked: &Locked) -> Option<String> {
    let built_in = || Some(format!("{} ({})", locked.version.as_ref()?, locked.digest?.short()));
    locked.commit.as_ref().map(|commit| commit.chars().take(12).collect()).or_else(built_in)
}

/// Where the old files were never installed, every script of a changed skill counts as new.
fn scripts<'a>(synced: &'a Synced, pack: &str) -> BTreeSet<(&'a PackPath, &'static str)> {
    let (old, new) = (&synced.before.packs[pack].skills, &synced.after.packs[pack].skills);
    let mut found = BTreeSet::new();
    for planned in &synced.plans {
        let Some(record) = planned.after.packs.get(pack) else { continue };
        let earlier = planned.before.packs.get(pack).map(|record| &record.files);
        for (path, entry) in &record.files {
            let is_script =
                matches!(entry, Entry::File { executable: true, .. }) || path.has_extension(SCRIPT_EXTENSIONS);
            let is_in_changed_skill = record.layout == Layout::Bundle || old.get(path.top()) != new.get(path.top());
            match earlier.and_then(|files| files.get(path)) {
                Some(known) if is_script && known != entry => _ = found.insert((path, "changed")),
                None if is_script && is_in_changed_skill => _ = found.insert((path, "new")),
                _ => {}
            }
        }
    }
    found
}
