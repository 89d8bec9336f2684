//! `skillpack install` and `skillpack add`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::args::{Flags, Incoming, Location};
use super::{Env, Outcome, watch};
use crate::pack::parts::Kind;
use crate::project::install::{Install, install};
use crate::project::{Scope, Status};
use crate::render::Layout;
use crate::render::parts::PartSelection;
use crate::report;
use crate::source::Source;

#[derive(clap::Args)]
pub struct Args {
    /// The agent, or several with commas between; `skillpack targets` lists them. `cursor-link` means `cursor --link`
    #[arg(value_name = "TARGET")]
    target: String,
    #[command(flatten)]
    location: Location,
    /// A folder, an archive, a repository or a web address; add #REF for a branch, tag or commit [default: the built-in pack]
    #[arg(long, value_name = "SOURCE")]
    from: Option<PathBuf>,
    /// Add only this skill and those that it names: a name, a pattern, a folder in the pack, or NAME=ALIAS; may be repeated
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
    /// Leave out the other skills that the chosen ones name
    #[arg(long)]
    no_deps: bool,
    /// Also install the pack's `agents` (subagents), `commands` or `rules`; a skill brings the subagents that it names
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    with: Vec<Kind>,
    /// Leave out, or remove, one of those kinds or one part, such as `agents/reviewer`
    #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = kind_or_key)]
    without: Vec<String>,
    /// How to arrange the skills [default: as installed before, or flat]
    #[arg(long, value_enum)]
    layout: Option<Layout>,
    /// Link to the pack's files, so that edits show at once; the pack is --from, or the nearest pack.toml
    #[arg(long)]
    link: bool,
    /// Keep running, and install again whenever the pack's folder changes
    #[arg(long, conflicts_with_all = ["dry_run", "json"])]
    watch: bool,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    incoming: Incoming,
}

/// The help for `add`, which has the same arguments.
pub fn with_source_first(argument: clap::Arg) -> clap::Arg {
    let help = "A folder, an archive, a repository or a web address; or a target, as for `install`";
    if argument.get_id() == "target" { argument.value_name("SOURCE").help(help) } else { argument }
}

/// With `may_be_source`, a first argument that is no target is the source.
pub fn run(args: &Args, env: &Env, may_be_source: bool) -> Result<Outcome> {
    let all = env.targets()?;
    let is_source = args.target.contains(['/', '\\', ':', '.'])
        || Path::new(&args.target).exists()
        || args.target == crate::source::BUILT_IN;
    let (named, from) = match all.parse_list(&args.target) {
        Err(_) if may_be_source && is_source && args.from.is_none() => (Vec::new(), Some(Path::new(&args.target))),
        named => (named?, args.from.as_deref()),
    };
    let linked: Vec<_> = named.iter().filter(|(_, link)| *link).map(|(target, _)| target.name.clone()).collect();
    let (source, skills) = source(from, &args.skills, env, args.link || args.watch || !linked.is_empty())?;
    let targets: Vec<_> = named.into_iter().map(|(target, _)| target).collect();
    let scope = match &args.location.dir {
        _ if !targets.is_empty() => args.location.scope_for(env, &targets)?,
        Some(dir) => Scope::project(dir)?,
        None => args.location.scope(env, &all)?,
    };
    let linked = (!args.link).then(|| linked.into_iter().collect());
    let (with, without) = (args.with.iter().copied().collect(), args.without.iter().cloned().collect());
    let parts = PartSelection { with, without, ..PartSelection::default() };
    let request = Install { targets, linked, source, skills, layout: args.layout, no_deps: args.no_deps, parts };
    let options = args.incoming.options(&args.flags)?;

    let watcher = request.source.folder_on_disk().filter(|_| args.watch).map(watch::Watcher::start).transpose()?;
    let installed = install(env, &all, &scope, &request, &options)?;
    report::summary::installed(&installed, args.flags.json)?;
    let outcome = Outcome::of(&installed.summary);
    if let Some(watcher) = watcher.filter(|_| installed.summary.status == Status::Applied) {
        return watcher.run(installed.summary, &request.source, env, || {
            Ok(install(env, &all, &scope, &request, &options)?.summary)
        });
    }
    // Freeing a large pack takes time, and the process is about to end.
    installed.summary.leak();
    Ok(outcome)
}

fn kind_or_key(typed: &str) -> Result<String, String> {
    let (kind, name) = typed.split_once('/').unwrap_or((typed, ""));
    Ok(format!("{}/{name}", kind.parse::<Kind>()?.word()).trim_end_matches('/').to_owned())
}

fn source(typed: Option<&Path>, skills: &[String], env: &Env, must_be_folder: bool) -> Result<(Source, Vec<String>)> {
    const NEEDS: &str = "--link and --watch need a pack in a folder";
    let (source, skills) = match typed {
        Some(typed) => env.find_source(typed, skills)?,
        None if must_be_folder => {
            let found = Env::pack_around(&env.current_folder()?);
            let no_pack = || format!("{NEEDS}, and there is no pack.toml here or above; name one with --from FOLDER");
            (Source::Path(found.with_context(no_pack)?), skills.to_vec())
        }
        None => (Source::BuiltIn, skills.to_vec()),
    };
    if must_be_folder && source.folder_on_disk().is_none() {
        bail!("{NEEDS}; clone or unpack this one, and name that folder with --from");
    }
    Ok((source, skills))
}
