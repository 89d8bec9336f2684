//! Compiling a pack for publishing. The output folder is kept like a skills folder: by a receipt, with nothing lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::destination::{Destination, Located};
use super::resolve::{Chooser, Rules};
use super::summary::some_of;
use super::transaction::Reach;
use super::{Env, Options, Scope, Summary, Transaction, deploy};
use crate::install::receipt::SkillRecord;
use crate::install::{Change, Folder, Owner, Record};
use crate::pack::{Pack, SKILL_FILE};
use crate::render::parts::{Brought, Site, build_plugin, tailor};
use crate::render::{self, Layout, RenderedFiles, Selection, Targets, publish};
use crate::source::Source;

pub struct Build<'a> {
    /// `None` means the pack that the working folder is in, or else the built-in pack.
    pub source: Option<&'a Path>,
    pub format: Format,
    pub out: &'a Path,
    pub skills: &'a [String],
    pub layout: Layout,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Self-contained skill folders, for any installer
    Dir,
    /// A zip for each skill, to upload
    Zip,
    /// A plugin marketplace, for Claude Code, Codex and Copilot
    Plugin,
}

pub struct Built {
    pub summary: Summary,
    pub pack: String,
    pub skills: usize,
}

pub fn build(env: &Env, all: &Targets, build: &Build, options: &Options) -> Result<Built> {
    let (source, words) = match build.source {
        Some(typed) => env.find_source(typed, build.skills)?,
        None => (own_pack(&env.current_folder()?).map_or(Source::BuiltIn, Source::Path), build.skills.to_vec()),
    };
    let opened = env.open(&source, None)?;
    let pack = &opened.pack;
    let (files, skills) = compile(pack, all, build, &Selection::typed(pack, &words)?)?;

    let (scope, folder) = (Scope::folder(build.out)?, Folder::named(build.out)?);
    refuse_own_source(pack, &files, &folder)?;
    let mut transaction = Transaction::open(env, all, &scope, Reach::All, options)?;
    let mut destination = Destination::open(
        Located { folder, slot: None, rows: Vec::new(), named: Vec::new(), is_needed: true },
        &scope,
        env,
        false,
    )?;
    deploy::protect_sources(&mut destination.job, pack, &Default::default(), &mut transaction.summary.messages)?;
    let (mut record, count) = (Record::default(), skills.count);
    (record.provenance.request.layout, record.inventory.skills) = (build.layout, skills.records);
    destination.job.put(Owner::Build, Change { record: Some(record), items: files.items, ..Change::default() });
    transaction.destinations = vec![destination];
    transaction.summary.messages.add(files.warnings, files.notes);
    Ok(Built { summary: transaction.commit()?, pack: pack.name().to_owned(), skills: count })
}

struct Skills {
    count: usize,
    /// Empty for a marketplace whose plugins have skills of one name, since a record goes by name.
    records: BTreeMap<String, SkillRecord>,
}

fn compile(pack: &Pack, all: &Targets, build: &Build, selection: &Selection) -> Result<(RenderedFiles, Skills)> {
    let choice = Chooser::new(pack, Rules::Current, BTreeSet::new()).choose(selection);
    let (is_zip, layout) = (build.format == Format::Zip, build.layout);
    if build.format == Format::Plugin {
        let built = build_plugin(pack, selection, layout, &all.for_build("plugin"))?;
        let records = choice.map(|choice| choice.skills.clone()).unwrap_or_default();
        return Ok((built.files, Skills { count: built.skills, records }));
    }
    render::select::require_skills(pack)?;
    let (choice, readers) = (choice?, all.for_build(if is_zip { "zip" } else { "dir" }));
    let options = render::Options { layout, targets: &readers, hide_payload_skills: is_zip, use_home: false };
    let mut files = render::render(pack, &choice.chosen, &options)?;
    if is_zip {
        tailor(&mut files, &readers, &Site::default(), &Brought::default())?;
        files = publish::zips(files)?;
    }
    for (name, skill) in
        choice.skills.iter().filter(|(_, skill)| is_zip && layout == Layout::Flat && !skill.needs.is_empty())
    {
        files
            .notes
            .push(format!("`{name}` links to other skills; upload these too: {}", some_of(&skill.needs, usize::MAX)));
    }
    Ok((files, Skills { count: choice.chosen.len(), records: choice.skills.clone() }))
}

/// The nearest `pack.toml` marks a pack. So does a skill, a `skills` folder of them, or a plugin in this very folder.
fn own_pack(here: &Path) -> Option<PathBuf> {
    let has_skill = |folder: &Path| folder.join(SKILL_FILE).is_file();
    let mut skills = std::fs::read_dir(here.join("skills")).into_iter().flatten().flatten();
    let is_pack =
        has_skill(here) || here.join(".claude-plugin").is_dir() || skills.any(|entry| has_skill(&entry.path()));
    Env::pack_around(here).or_else(|| is_pack.then(|| here.to_owned()))
}

fn refuse_own_source(pack: &Pack, files: &RenderedFiles, out: &Folder) -> Result<()> {
    let Some(root) = &pack.tree.root else { return Ok(()) };
    let sources = pack.skills.iter().map(|skill| skill.folder.on_disk(root));
    let tops: BTreeSet<_> =
        sources.filter_map(|source| Some(source.strip_prefix(&out.real).ok()?.iter().next()?.to_owned())).collect();
    if let Some(path) = files.items.keys().find(|path| tops.contains(std::ffi::OsStr::new(path.top()))) {
        bail!("{} holds the pack's own source; choose another --out", out.shown.join(path.top()).display());
    }
    Ok(())
}
