//! `skillpack build`. The output folder is kept like a skills folder: by a receipt, with nothing of the user's lost.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::deploy::{self, Remarks};
use super::finish::{self, Flags};
use super::{Env, Outcome, places};
use crate::install::{Folder, Job, Record};
use crate::render::{self, Layout, Options, Selection, publish};
use crate::report::{count, plan, terminal};
use crate::source::Source;

/// One owner, so that a build in another format or of another pack replaces the last.
const OWNER: &str = "build";

#[derive(clap::Args)]
pub struct Args {
    /// A folder, an archive, a git URL or owner/repo [default: the built-in pack]
    #[arg(value_name = "SOURCE")]
    source: Option<PathBuf>,
    /// What to make
    #[arg(long, value_enum)]
    format: Format,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Build only this skill and what it reaches; may be repeated
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
    /// How to arrange the skills
    #[arg(long, value_enum, default_value = "flat")]
    layout: Layout,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Self-contained skill folders, for any installer
    Dir,
    /// A zip for each skill, to upload
    Zip,
    /// A plugin marketplace, for Claude Code, Codex and Copilot
    Plugin,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let opened = env.open(&args.source.as_deref().map_or(Ok(Source::BuiltIn), Source::parse)?, None)?;
    let pack = &opened.pack;
    let chosen = Selection::typed(pack, &args.skills)?.choose(pack)?;
    let targets = env.targets()?;
    let readers: Vec<_> = targets.get("agents").into_iter().filter(|_| args.format != Format::Zip).collect();
    let options = Options {
        layout: args.layout,
        targets: &readers,
        hide_payload_skills: args.format == Format::Zip,
        use_home: false,
    };
    let layout = render::render(pack, &chosen, &options)?;
    let mut layout = match args.format {
        Format::Dir => layout,
        Format::Zip => publish::zips(layout)?,
        Format::Plugin => publish::plugin(pack, layout)?,
    };
    let skills = deploy::skill_records(pack, &chosen)?;
    for (name, skill) in skills
        .iter()
        .filter(|(_, skill)| args.format == Format::Zip && args.layout == Layout::Flat && !skill.needs.is_empty())
    {
        layout.notes.push(format!(
            "`{name}` links to other skills; upload these too: {}",
            skill.needs.iter().cloned().collect::<Vec<_>>().join(", ")
        ));
    }

    let folder = Folder::named(&args.out)?;
    let is_source = |top: &str| {
        pack.tree.root.as_ref().is_some_and(|root| {
            pack.skills.iter().any(|skill| skill.folder.on_disk(root).starts_with(folder.real.join(top)))
        })
    };
    let mut tops: Vec<_> = layout.items.keys().map(|path| path.top()).collect();
    tops.dedup();
    if let Some(top) = tops.into_iter().find(|top| is_source(top)) {
        bail!("{} holds the pack's own source; choose another --out", args.out.join(top).display());
    }
    let _guard = places::guard([folder.real.as_path()].into_iter(), args.flags.dry_run)?;
    let mut job = Job::open(folder.clone())?;
    deploy::protect_sources(&mut job, pack, &Default::default(), &mut layout.notes)?;
    job.put(OWNER, Record { source: OWNER.to_owned(), layout: args.layout, skills, ..Record::default() }, layout.items);
    let remarks = Remarks { warnings: layout.warnings, notes: layout.notes };
    let Some(plans) = finish::finish(vec![job], None, &remarks, &args.flags)? else { return Ok(Outcome::Findings) };
    if !args.flags.dry_run {
        terminal::say(format!(
            "Built {} of {} in {} ({}).",
            count(chosen.len(), "skill"),
            pack.name(),
            args.out.display(),
            plan::tally(&plans[0])
        ));
    }
    Ok(Outcome::Done)
}
