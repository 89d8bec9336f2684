//! `skillpack patch`.

use anyhow::Result;

use super::args::Location;
use super::{Env, Outcome};
use crate::project::{Options, patch};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Save only this skill's edits; may be repeated
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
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
    let summary = patch::patch(env, &targets, &args.location.scope(env, &targets)?, &args.skills, &options)?;
    report::summary::patched(&summary, args.json)?;
    Ok(Outcome::of(&summary))
}
