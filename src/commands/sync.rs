//! `skillpack sync`.

use anyhow::Result;

use super::args::{Flags, Location};
use super::{Env, Outcome};
use crate::project::{Options, sync};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    flags: Flags,
    /// Merge your edits with the pack's changes to the same files; stop if both changed the same lines
    #[arg(long, conflicts_with_all = ["force", "keep_edits"])]
    merge: bool,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let targets = env.targets()?;
    let options = Options { merge: args.merge, ..args.flags.options() };
    let summary = sync::sync(env, &targets, &args.location.scope(env, &targets)?, &options)?;
    report::summary::synced(&summary, args.flags.json)?;
    Ok(Outcome::of(&summary))
}
