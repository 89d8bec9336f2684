//! `skillpack status`.

use anyhow::Result;

use super::args::Location;
use super::{Env, Outcome};
use crate::project::status::status;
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
    report::status::overview(&status(env, &targets, &args.location.scope(env, &targets)?)?, args.json)?;
    Ok(Outcome::Done)
}
