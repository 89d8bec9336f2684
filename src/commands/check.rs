//! `skillpack check`.

use anyhow::Result;

use super::args::Location;
use super::{Env, Outcome};
use crate::project::check::check;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Show each edit, against the pack's file
    #[arg(long, conflicts_with = "json")]
    diff: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let targets = env.targets()?;
    let checked = check(env, &targets, &args.location.scope(env, &targets)?, args.diff)?;
    report::check::checked(&checked, args.json)?;
    Ok(Outcome::failing_if(!checked.differences.is_empty()))
}
