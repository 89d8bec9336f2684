//! `skillpack vendor`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Env, Outcome};
use crate::install::folder::physical;
use crate::install::{State, disk};
use crate::pack::name;
use crate::report::terminal;
use crate::source::vendor::{self, Upstream};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check out pinned code bases, sparse and shallow, in .skillpack/vendor/
    Fetch {
        /// The code bases to fetch [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// The project's root
        #[arg(long, value_name = "DIR", default_value = ".")]
        dir: PathBuf,
        /// The pack whose vendor/sources.toml to use [default: the built-in pack]
        #[arg(long, value_name = "SOURCE")]
        from: Option<PathBuf>,
    },
    /// List the pinned code bases
    List {
        /// The pack whose vendor/sources.toml to use [default: the built-in pack]
        #[arg(long, value_name = "SOURCE")]
        from: Option<PathBuf>,
    },
}

pub fn run(command: &Command, env: &Env) -> Result<Outcome> {
    let (Command::Fetch { from, .. } | Command::List { from }) = command;
    let all = vendor::upstreams(&env.open_typed(from.as_deref())?.0.pack)?;
    let Command::Fetch { names, dir, .. } = command else {
        let lines =
            all.iter().map(|(name, one)| format!("{name} ({}, {}): {}\n", &one.commit[..12], one.license, one.about));
        return terminal::data(&lines.collect::<String>()).map(|()| Outcome::Done);
    };
    if let Some(unknown) = names.iter().find(|name| !all.contains_key(*name)) {
        let known: Vec<_> = all.keys().map(String::as_str).collect();
        bail!(
            "no code base is pinned as `{unknown}`.{}\nThese are: {}",
            name::suggestion(unknown, known.iter().copied()),
            known.join(", ")
        );
    }
    crate::project::Scope::project(dir)?.require_present()?;
    let project = physical(dir)?;
    let mut mutex = env.mutex(true);
    mutex.lock(&project)?;
    let state = State::in_folder(&project);
    for (name, upstream) in all.iter().filter(|(name, _)| names.is_empty() || names.contains(name)) {
        let fetched = fetch(name, upstream, &state).with_context(|| format!("cannot fetch `{name}`"));
        state.tidy();
        terminal::say(format!("{} {name} at {}.", fetched?, &upstream.commit[..12]));
        let shown = State::in_folder(dir.strip_prefix(".").unwrap_or(dir)).path("vendor").join(name);
        terminal::data(&format!("{}\n", shown.display()))?;
    }
    Ok(Outcome::Done)
}

/// Git runs only in a folder made here and now: one that came with the project could carry its own hooks.
fn fetch(name: &str, upstream: &Upstream, state: &State) -> Result<&'static str> {
    let folder = state.create("vendor")?.join(name);
    if upstream.is_at(&folder) {
        return Ok("Already have");
    }
    let _progress = terminal::progress(&format!("Fetching {name}"));
    let staged = state.create("stage")?.join(name);
    disk::remove_tree(&staged)?;
    disk::create_folder(&staged)?;
    upstream.check_out(&staged)?;
    if folder.symlink_metadata().is_ok() {
        set_aside(&folder, name, state)?;
    }
    disk::rename(&staged, &folder)?;
    Ok("Fetched")
}

fn set_aside(folder: &Path, name: &str, state: &State) -> Result<()> {
    let backup = state.new_backup()?.join(name);
    disk::rename(folder, &backup)?;
    terminal::note(format!("the earlier checkout, with any edits in it, is now {}", backup.display()));
    Ok(())
}
