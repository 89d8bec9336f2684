//! The arguments that several commands share.

use std::path::PathBuf;

use anyhow::Result;

use crate::install::Policy;
use crate::project::{Env, Options, Scope};
use crate::render::{Target, Targets};

#[derive(clap::Args)]
pub struct Location {
    /// The project's root [default: the project that you are in]
    #[arg(value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Use each agent's folder in your home, not a project's
    #[arg(short, long, conflicts_with = "dir")]
    pub global: bool,
}

#[derive(clap::Args)]
pub struct Flags {
    /// Print what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Back up files that you edited or that are in the way, then replace them
    #[arg(short, long, conflicts_with = "keep_edits")]
    force: bool,
    /// Keep files that you edited, even where the pack changed or dropped them
    #[arg(long)]
    keep_edits: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Accepted out of habit: nothing ever prompts
    #[arg(short, long, hide = true)]
    yes: bool,
}

/// For the commands that can bring a new version of a pack.
#[derive(clap::Args)]
pub struct Incoming {
    /// Merge your edits with the pack's changes to the same files; stop if both changed the same lines
    #[arg(long, conflicts_with_all = ["force", "keep_edits"])]
    merge: bool,
    /// Go ahead although the audit's RULE finds something; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    allow: Vec<String>,
}

impl Location {
    /// The scope that was named, or else the project that the working folder is in.
    pub fn scope(&self, env: &Env, targets: &Targets) -> Result<Scope> {
        match &self.dir {
            _ if self.global => Scope::global(env),
            Some(dir) => Scope::project(dir)?.require_present(),
            None => Scope::here(env, targets),
        }
    }

    /// With targets named, `DIR` is the working folder unless it is given.
    pub fn scope_for(&self, env: &Env, named: &[&Target]) -> Result<Scope> {
        if self.global {
            Scope::global(env)
        } else {
            Scope::for_targets(self.dir.as_deref().unwrap_or(".".as_ref()), named)
        }
    }
}

impl Flags {
    pub fn options(&self) -> Options {
        let policy = match (self.force, self.keep_edits) {
            (true, _) => Policy::Force,
            (_, true) => Policy::KeepEdits,
            _ => Policy::Stop,
        };
        Options { dry_run: self.dry_run, policy, ..Options::default() }
    }
}

impl Incoming {
    pub fn options(&self, flags: &Flags) -> Result<Options> {
        crate::audit::check_rules(&self.allow)?;
        Ok(Options { merge: self.merge, allow: self.allow.clone(), ..flags.options() })
    }
}
