//! `skillpack lint`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use super::lint_scope::{self, Scope};
use super::{Env, Outcome};
use crate::install::disk;
use crate::lint::baseline::Baseline;
use crate::lint::fix::Change;
use crate::lint::{self, Profile, rules};
use crate::pack::manifest::Level;
use crate::pack::{Pack, PackPath, name, text};
use crate::render::link::relative;
use crate::report::diagnostics::{self, Shown};
use crate::report::{self, count, diff, machine, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Folders, files, archives, or any source that `--from` takes
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Also check against `spec`, `upload`, or what one target's agent ignores or misreads
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Make the repairs that are safe
    #[arg(long)]
    fix: bool,
    /// With --fix: show the diff, and change nothing
    #[arg(long, requires = "fix")]
    dry_run: bool,
    /// Show every finding of a rule that repeats
    #[arg(long)]
    all: bool,
    /// Leave out the findings that FILE records
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Record the present findings in FILE, so that only new ones fail
    #[arg(long, value_name = "FILE", conflicts_with_all = ["baseline", "fix"])]
    write_baseline: Option<PathBuf>,
    /// Describe a rule, or `all` of them
    #[arg(long, value_name = "RULE")]
    explain: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
    Sarif,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    if let Some(rule) = &args.explain {
        return explain(rule);
    }
    let mut baseline = args.baseline.as_deref().map(read_baseline).transpose()?;
    let baseline_file = args.baseline.as_ref().or(args.write_baseline.as_ref());
    let baseline_folder = baseline_file
        .map(|file| crate::install::folder::physical(&std::path::absolute(file)?.with_file_name("")))
        .transpose()?;
    let here = env.current_folder()?;
    let (mut skills, mut plugin_files, mut findings, mut keys) = (0, 0, Vec::new(), Vec::new());
    for scope in lint_scope::scopes(&args.paths, env)? {
        let (root, is_absolute) = (scope.root.clone(), scope.is_absolute);
        let from = |folder: &Path, path: &PackPath| match &root {
            Some(root) => relative(&path.on_disk(root), folder),
            None => path.to_string(),
        };
        let shown = |path: &PackPath| match &root {
            Some(root) if is_absolute => path.on_disk(root).display().to_string(),
            _ => from(&here, path),
        };
        let report = check(scope, args, env, &shown)?;
        skills += report.skills;
        plugin_files += report.plugin_files;
        let is_empty = report.skills + report.plugin_files == 0;
        for found in report.diagnostics {
            let key = baseline_folder.as_ref().map(|folder| from(folder, &found.path)).unwrap_or_default();
            if is_empty || !baseline.as_mut().is_some_and(|baseline| baseline.absorbs(&key, &found)) {
                findings.push(Shown { path: shown(&found.path), found });
                keys.push(key);
            }
        }
    }
    let is_empty = skills + plugin_files == 0;
    if let Some(file) = args.write_baseline.as_ref().filter(|_| !is_empty) {
        let baseline = Baseline::of(keys.into_iter().zip(findings.iter().map(|shown| &shown.found)));
        if file.exists() {
            read_baseline(file).context("that file is left as it is; delete it, or name another")?;
        }
        disk::replace(file, (serde_json::to_string_pretty(&baseline)? + "\n").as_bytes())?;
        let word = report::shell_word(&file.to_string_lossy());
        terminal::say(format!(
            "Recorded {}. Commit the file, and lint with --baseline {word}",
            count(findings.len(), "finding")
        ));
        return Ok(Outcome::Done);
    }
    match args.format {
        Format::Text => terminal::styled_data(&diagnostics::text(&findings, args.all))?,
        Format::Json => terminal::json(&machine::json(skills, &findings))?,
        Format::Github => terminal::data(&machine::github(&findings))?,
        Format::Sarif => terminal::json(&machine::sarif(&findings))?,
    }
    terminal::say(diagnostics::summary(skills, plugin_files, &findings));
    let failing = if args.strict { Level::Warning } else { Level::Error };
    Ok(Outcome::failing_if(is_empty || findings.iter().any(|shown| shown.found.level >= failing)))
}

/// The profile that was named, or the pack's own, with the pack's settings on top.
pub fn profile(named: Option<&str>, pack: &Pack, env: &Env) -> Result<Profile> {
    let targets = env.targets()?;
    Ok(Profile::choose(named, &pack.manifest, targets.names(), |name| targets.lint_row(name))?)
}

fn check(scope: Scope, args: &Args, env: &Env, shown: &dyn Fn(&PackPath) -> String) -> Result<lint::Report> {
    let profile = profile(args.profile.as_deref(), &scope.pack, env)?;
    if !args.fix || args.dry_run {
        let report = lint::check(&scope.pack, &profile, &scope.paths)?;
        if !args.fix {
            std::mem::forget(scope.pack);
            return Ok(report);
        }
        let diffs =
            lint::fix::fix(scope.pack, &profile, &scope.paths)?.0.into_iter().map(|change| describe(&change, shown));
        let diffs = diffs.collect::<Result<String>>()?;
        if args.format == Format::Text {
            terminal::data(&diffs)?
        } else {
            terminal::say(diffs.trim_end())
        }
        return Ok(report);
    }
    let Some(root) = scope.pack.tree.root.clone() else {
        bail!("--fix cannot change an archive or a remote source; unpack or clone it, and lint the folder");
    };
    let (changes, report) = lint::fix::fix(scope.pack, &profile, &scope.paths)?;
    for change in &changes {
        write(change, &root).with_context(|| format!("cannot fix {}", shown(&change.path)))?;
        terminal::say(format!("Fixed {}", shown(&change.new_path)));
    }
    Ok(report)
}

fn describe(change: &Change, shown: &dyn Fn(&PackPath) -> String) -> Result<String> {
    let (old, new) = (shown(&change.path), shown(&change.new_path));
    let mut text = if old == new { String::new() } else { format!("rename {old} to {new}\n") };
    if change.old.executable != change.new.executable {
        text += &format!("make {new} executable\n");
    }
    if change.old.read()? != change.new.read()? {
        text += &diff::unified(&old, &change.old.read()?, &new, &change.new.read()?);
    }
    Ok(text)
}

fn write(change: &Change, root: &Path) -> Result<()> {
    let path = change.path.on_disk(root);
    if change.old.read()? != change.new.read()? {
        disk::replace_original(&path, &change.new.read()?)?;
    }
    if change.old.executable != change.new.executable {
        disk::set_executable(&path, true)?;
    }
    if change.new_path != change.path {
        let taken = fs_err::read_dir(change.path.parent().on_disk(root))?
            .flatten()
            .any(|entry| entry.file_name() == change.new_path.file_name());
        if taken {
            bail!("{} is already there, hidden by .gitignore or pack.toml; remove one of them", change.new_path);
        }
        disk::rename(&path, &change.new_path.on_disk(root))?;
    }
    Ok(())
}

fn read_baseline(file: &Path) -> Result<Baseline> {
    let bytes = fs_err::read(file).context("cannot read the baseline; --write-baseline makes one")?;
    Baseline::parse(&text::decode(&bytes).text)
        .map_err(|cause| anyhow!("{} is not a lint baseline: {cause}", file.display()))
}

fn explain(rule: &str) -> Result<Outcome> {
    let text = match rules::find(&rule.to_lowercase()) {
        Some(rule) => report::rules::explain(rule),
        None if rule == "all" => report::rules::catalogue(),
        None => bail!(
            "there is no rule `{rule}`.{}\n`--explain all` lists them",
            name::suggestion(rule, rules::ALL.iter().map(|rule| rule.name))
        ),
    };
    terminal::data(&text).map(|()| Outcome::Done)
}
