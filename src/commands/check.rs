//! `skillpack check`.

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::json;

use super::places::{self, Place, Scope};
use super::{Env, Outcome, describe, sync};
use crate::install::drift::{self, Drift};
use crate::install::folder::physical;
use crate::install::lock::LOCK_FILE;
use crate::install::receipt::{Entry, FOLDER_OWNER};
use crate::install::{Lock, Receipt, Record};
use crate::pack::PackPath;
use crate::render::{self, Options, RenderedFiles};
use crate::report::{count, diff, terminal};
use crate::source::{Opened, Source};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Show each edit, against the pack's file
    #[arg(long, conflicts_with = "json")]
    diff: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Difference {
    kind: &'static str,
    path: String,
    pack: String,
    detail: Option<String>,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    args.scope.require_dir()?;
    let (targets, root) = (env.targets()?, physical(args.scope.dir())?);
    let mut places = args.scope.installed(&targets, env);
    let bases = places.iter().map(|place| place.folder.base()).chain((!args.scope.global).then_some(root.as_path()));
    let _guard = places::guard(bases, true)?;
    let lock = if args.scope.global { None } else { Lock::load(&root)? };
    if let Some(lock) = &lock {
        places.retain(|place| place.folder.project.is_none());
        places.extend(sync::locked_places(lock, &args.scope, &targets, env)?);
    } else if places.is_empty() {
        let place =
            if args.scope.global { "your home folder".to_owned() } else { args.scope.dir().display().to_string() };
        bail!("there is nothing to check: skillpack has installed nothing in {place}");
    }

    let (lock, mut found, mut diffs, mut files) = (lock.unwrap_or_default(), Vec::new(), String::new(), 0);
    for place in &places {
        let receipt = Receipt::load(&place.folder.real)?;
        found.extend(against_lock(place, &receipt, &lock));
        for (pack, record) in &receipt.packs {
            let drifted = drift::files(&place.folder.real, record)?;
            files += record.files.len();
            if args.diff && pack != FOLDER_OWNER {
                diffs += &edits(place, record, &drifted, env)?;
            }
            found.extend(drifted.into_iter().map(|(path, drift)| Difference {
                kind: label(drift),
                path: path.on_disk(&place.folder.shown).display().to_string(),
                pack: pack.clone(),
                detail: None,
            }));
        }
    }
    if args.json {
        terminal::json(&json!({ "files": files, "differences": found }))?;
    } else {
        let lines = found.iter().map(|one| {
            format!(
                "{:<13} {}{}\n",
                one.kind,
                one.path,
                one.detail.as_ref().map(|text| format!(": {text}")).unwrap_or_default()
            )
        });
        terminal::data(&(lines.collect::<String>() + &diffs))?;
    }
    terminal::say(match found.len() {
        0 => format!("Checked {}: all are as installed.", count(files, "file")),
        number => format!(
            "Checked {}: {}. `skillpack {}` restores what is missing and keeps edits; with --force it backs edits up and undoes them.",
            count(files, "file"),
            count(number, "difference"),
            if lock.packs.is_empty() { "install" } else { "sync" }
        ),
    });
    Ok(Outcome::failing_if(!found.is_empty()))
}

fn against_lock(place: &Place, receipt: &Receipt, lock: &Lock) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut add = |kind, pack: &str, detail: String| {
        found.push(Difference {
            kind,
            path: place.folder.shown.display().to_string(),
            pack: pack.to_owned(),
            detail: Some(format!("{pack}: {detail}")),
        });
    };
    let wish = |pack: &str| {
        let locked = lock.packs.get(pack)?;
        Some((locked, place.targets.iter().find_map(|target| locked.targets.get(&target.name))?))
    };
    for pack in lock.packs.keys().filter(|pack| wish(pack).is_some() && !receipt.packs.contains_key(*pack)) {
        add("not-installed", pack, format!("it is in {LOCK_FILE}, and has no receipt here"));
    }
    for (pack, record) in receipt.installed() {
        match wish(pack) {
            _ if record.unfinished => add("interrupted", pack, "a command stopped part-way; run it again".to_owned()),
            Some((locked, wish)) => {
                drift::against_lock(record, locked, wish).into_iter().for_each(|why| add("out-of-date", pack, why))
            }
            None if record.locked && place.folder.project.is_some() => {
                add("not-locked", pack, format!("it is installed, and not in {LOCK_FILE}"))
            }
            None => {}
        }
    }
    found
}

/// The diffs of edited and added files. Originals come from the source, as far as it can be had offline.
fn edits(place: &Place, record: &Record, drifted: &[(PackPath, Drift)], env: &Env) -> Result<String> {
    let originals =
        drifted.iter().any(|(_, drift)| *drift == Drift::Edited).then(|| original_layout(place, record, env));
    let mut out = String::new();
    for (path, drift) in drifted.iter().filter(|(_, drift)| matches!(drift, Drift::Edited | Drift::Added)) {
        let (shown, on_disk) =
            (path.on_disk(&place.folder.shown).display().to_string(), path.on_disk(&place.folder.real));
        if !on_disk.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() < 4 << 20) {
            continue;
        }
        let old = match originals.as_ref().filter(|_| *drift == Drift::Edited) {
            None => Vec::new(),
            Some(Err(error)) => {
                terminal::warn(format!("no diff for {shown}: {}", describe(error)));
                continue;
            }
            Some(Ok((_, layout))) => {
                let Some((item, file)) = layout.items.get(path).and_then(|item| Some((item, item.file()?))) else {
                    terminal::warn(format!("no diff for {shown}: the pack no longer has it"));
                    continue;
                };
                if !record.link && record.files.get(path) != Some(&Entry::of(item)?) {
                    terminal::note(format!(
                        "the pack's {path} has changed since it was installed, and the diff is against the new one"
                    ));
                }
                file.read()?.into_owned()
            }
        };
        out += &diff::unified(&format!("{shown} (pack)"), &old, &shown, &fs_err::read(on_disk)?);
    }
    Ok(out)
}

fn original_layout(place: &Place, record: &Record, env: &Env) -> Result<(Opened, RenderedFiles)> {
    let commit = record.commit.as_deref();
    let source = Source::stored(&record.source, None, commit.is_some(), place.folder.base())?;
    let opened = env.open_offline(&source, commit)?;
    let options =
        Options { layout: record.layout, targets: &place.targets, hide_payload_skills: false, use_home: !record.link };
    let layout = render::render(&opened.pack, &record.selection().choose(&opened.pack)?, &options)?;
    Ok((opened, layout))
}

fn label(drift: Drift) -> &'static str {
    match drift {
        Drift::Edited => "edited",
        Drift::Missing => "missing",
        Drift::Added => "added",
        Drift::ModeChanged => "mode-changed",
        Drift::DanglingLink => "dangling-link",
    }
}
