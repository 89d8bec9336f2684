//! `skillpack uninstall` and `skillpack remove`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::args::{Flags, Location};
use super::{Env, Outcome};
use crate::project::uninstall::{Uninstall, uninstall};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The agent, or several with commas between
    #[arg(value_name = "TARGET")]
    target: String,
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// The skills or packs to remove, for every agent. If the first word is a target, the words are those of `uninstall`
    #[arg(value_name = "NAME", required_unless_present_any = ["pack", "skills"])]
    words: Vec<String>,
    /// Use each agent's folder in your home, not a project's
    #[arg(short, long)]
    global: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
struct Choice {
    /// Remove only this pack [default: every pack]
    #[arg(long, value_name = "NAME")]
    pack: Option<String>,
    /// Remove only this skill; may be repeated
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    carry_out(Some(&args.target), &[], &args.location, &args.choice, env)
}

pub fn remove(args: &RemoveArgs, env: &Env) -> Result<Outcome> {
    let at = |dir: Option<&String>| Location { dir: dir.map(PathBuf::from), global: args.global };
    match &args.words[..] {
        [target, rest @ ..] if env.targets()?.parse_list(target).is_ok() => {
            if rest.len() > usize::from(!args.global) {
                bail!("`{target}` is a target, so only DIR or --global can follow it; name skills with --skill");
            }
            carry_out(Some(target), &[], &at(rest.first()), &args.choice, env)
        }
        names => carry_out(None, names, &at(None), &args.choice, env),
    }
}

fn carry_out(
    target: Option<&str>,
    names: &[String],
    location: &Location,
    choice: &Choice,
    env: &Env,
) -> Result<Outcome> {
    let all = env.targets()?;
    let named = target.map(|list| all.parse_list(list)).transpose()?.unwrap_or_default();
    let targets: Vec<_> = named.into_iter().map(|(target, _)| target).collect();
    let scope = match targets.first() {
        Some(first) if first.project.is_none() => location.scope_for(env, &targets)?,
        Some(_) => location.scope_for(env, &targets)?.require_present()?,
        None => location.scope(env, &all)?,
    };
    let names = names.iter().flat_map(|word| word.split(',')).map(str::to_owned).collect();
    let request = Uninstall { targets, pack: choice.pack.clone(), skills: choice.skills.clone(), names };
    let summary = uninstall(env, &all, &scope, &request, &choice.flags.options())?;
    report::summary::uninstalled(&summary, choice.flags.json)?;
    Ok(Outcome::of(&summary))
}
