//! `skillpack update`.

use anyhow::Result;

use super::args::{Flags, Incoming, Location};
use super::{Env, Outcome};
use crate::project::sync::{Update, update};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Move only this pack's pin [default: every pack's]
    #[arg(long, value_name = "NAME")]
    pack: Option<String>,
    /// Move to this branch, tag or commit, and follow it from now on
    #[arg(long, value_name = "REF")]
    to: Option<String>,
    /// Show what the update changes in each file, and change nothing
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    incoming: Incoming,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let targets = env.targets()?;
    let mut options = args.incoming.options(&args.flags)?;
    options.dry_run |= args.diff;
    let request = Update { pack: args.pack.clone(), to: args.to.clone(), with_diff: args.diff };
    let summary = update(env, &targets, &args.location.scope(env, &targets)?, &request, &options)?;
    report::summary::updated(&summary, args.flags.json, args.diff)?;
    Ok(Outcome::of(&summary))
}
