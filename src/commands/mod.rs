//! The command line: a file for each verb, and a few for what the verbs share.

mod adopt;
mod args;
mod audit;
mod build;
mod check;
mod completions;
mod install;
mod lint;
mod lint_scope;
mod list;
mod new;
mod outdated;
mod patch;
mod status;
mod sync;
mod targets;
mod uninstall;
mod update;
mod vendor;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::project::{Env, Status, Summary};
use crate::report::{describe_error, terminal};

const EXAMPLES: &str = "\
Examples:
  skillpack install claude ./project                 the built-in pack, for Claude Code
  skillpack install claude,codex --from owner/repo   any pack, for two agents, in this folder
  skillpack install cursor --link                    edit a pack's files live
  skillpack lint --strict                            check every skill below this folder

Exit codes: 0 done; 1 findings, drift or a conflict; 2 could not run.";

/// Compile, lint and install packs of agent skills, without losing your edits
#[derive(Parser)]
#[command(name = "skillpack", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Read more targets from FILE, in the form of install-targets.toml
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    targets: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Install a pack's skills for one or more agents
    Install(install::Args),
    /// Install a source for the agents that this project uses; with a target first, the same as `install`
    #[command(mut_args = install::with_source_first)]
    Add(install::Args),
    /// Remove an agent's installed skills, and leave your own files
    Uninstall(uninstall::Args),
    /// Remove skills or packs for every agent; with a target first, the same as `uninstall`
    Remove(uninstall::RemoveArgs),
    /// Show every skill that an agent would load here, whoever installed it
    Status(status::Args),
    /// Take over the skills that `skills` or `gh skill` installed, keeping your edits
    Adopt(adopt::Args),
    /// Make a project match its skillpack.lock
    Sync(sync::Args),
    /// Say which sources have changed since they were pinned; writes nothing
    Outdated(outdated::Args),
    /// Move skillpack.lock to each source's newest state, then sync
    Update(update::Args),
    /// Save your edits to installed skills as patches, which every target and teammate then gets
    Patch(patch::Args),
    /// Report how installed files differ from what was installed; writes and fetches nothing
    Check(check::Args),
    /// Report what a pack can do, such as its scripts, hooks and hidden text; runs none of it
    Audit(audit::Args),
    /// List a pack's skills, with their sizes and estimated context cost
    List(list::Args),
    /// List the agents that skills can be installed for
    Targets(targets::Args),
    /// Check skills for mistakes
    Lint(lint::Args),
    /// Compile a pack for publishing
    Build(build::Args),
    /// Start a pack, or add a skill to the pack that you are in
    New(new::Args),
    /// Work with the upstream code bases that a pack points into
    #[command(subcommand)]
    Vendor(vendor::Command),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print the manual page, in roff
    Man,
}

/// How a command that ran came out.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Done,
    /// Findings, drift or a conflict.
    Findings,
    /// Some packs could not be read, and the others went ahead.
    PartlyFailed,
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Ok(Outcome::PartlyFailed) => ExitCode::from(2),
        Err(error) => {
            terminal::error(describe_error(&error));
            ExitCode::from(2)
        }
    }
}

fn run(cli: Cli) -> Result<Outcome> {
    let env = Env::new(cli.targets, terminal::OBSERVER);
    match cli.command {
        Command::Install(args) => install::run(&args, &env, false),
        Command::Add(args) => install::run(&args, &env, true),
        Command::Remove(args) => uninstall::remove(&args, &env),
        Command::Outdated(args) => outdated::run(&args, &env),
        Command::Patch(args) => patch::run(&args, &env),
        Command::Uninstall(args) => uninstall::run(&args, &env),
        Command::Status(args) => status::run(&args, &env),
        Command::Adopt(args) => adopt::run(&args, &env),
        Command::Sync(args) => sync::run(&args, &env),
        Command::Update(args) => update::run(&args, &env),
        Command::Check(args) => check::run(&args, &env),
        Command::Audit(args) => audit::run(&args, &env),
        Command::List(args) => list::run(&args, &env),
        Command::Targets(args) => targets::run(&args, &env),
        Command::Lint(args) => lint::run(&args, &env),
        Command::Build(args) => build::run(&args, &env),
        Command::New(args) => new::run(&args, &env),
        Command::Vendor(command) => vendor::run(&command, &env),
        Command::Completions(args) => completions::run(&args),
        Command::Man => completions::man(),
    }
}

impl Outcome {
    fn of(summary: &Summary) -> Self {
        if summary.failures.is_empty() {
            Self::failing_if(summary.status == Status::Blocked)
        } else {
            Self::PartlyFailed
        }
    }

    fn failing_if(failed: bool) -> Self {
        if failed { Self::Findings } else { Self::Done }
    }
}
