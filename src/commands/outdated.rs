//! `skillpack outdated`.

use anyhow::Result;

use super::args::Location;
use super::{Env, Outcome};
use crate::project::sync;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let targets = env.targets()?;
    let summary = sync::outdated(env, &targets, &args.location.scope(env, &targets)?)?;
    report::changes::outdated(&summary, args.json)?;
    let is_outdated = summary.changes.iter().any(|change| change.has_moved || change.newer_tag.is_some());
    Ok(if summary.failures.is_empty() { Outcome::failing_if(is_outdated) } else { Outcome::PartlyFailed })
}
