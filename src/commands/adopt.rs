//! `skillpack adopt`.

use anyhow::Result;

use super::args::Location;
use super::{Env, Outcome};
use crate::project::Options;
use crate::project::adopt::adopt;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let targets = env.targets()?;
    let options = Options { dry_run: args.dry_run, ..Options::default() };
    let adopted = adopt(env, &targets, &args.location.scope(env, &targets)?, &options)?;
    report::summary::adopted(&adopted, args.json)?;
    Ok(Outcome::of(&adopted.summary))
}
