//! `skillpack build`.

use std::path::PathBuf;

use anyhow::Result;

use super::args::Flags;
use super::{Env, Outcome};
use crate::project::build::{Build, Format, build};
use crate::render::Layout;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, an archive, a repository or a web address [default: the pack that you are in, or else the built-in pack]
    #[arg(value_name = "SOURCE")]
    source: Option<PathBuf>,
    /// What to make
    #[arg(long, value_enum)]
    format: Format,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Build only this skill and those that it names; may be repeated
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
    /// How to arrange the skills
    #[arg(long, value_enum, default_value = "flat")]
    layout: Layout,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let request = Build {
        source: args.source.as_deref(),
        format: args.format,
        out: &args.out,
        skills: &args.skills,
        layout: args.layout,
    };
    let built = build(env, &env.targets()?, &request, &args.flags.options())?;
    report::summary::built(&built, args.flags.json)?;
    Ok(Outcome::of(&built.summary))
}
