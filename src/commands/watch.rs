//! `install --watch`: installs again, and lints, whenever the pack's folder changes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{Config, Event, PollWatcher, RecommendedWatcher, RecursiveMode};
use notify_debouncer_full::{DebounceEventResult, NoCache, new_debouncer_opt};

use super::{Env, Outcome};
use crate::pack::manifest::{Filter, Level};
use crate::pack::tree::is_skipped;
use crate::pack::{Pack, PackPath};
use crate::project::Summary;
use crate::report::diagnostics::{self, Shown};
use crate::report::{self, terminal};
use crate::source::Source;

/// An editor's save is several events. Those that come this close together are one change.
const PAUSE: Duration = Duration::from_millis(25);
const POLL: Duration = Duration::from_millis(200);

pub struct Watcher {
    root: PathBuf,
    /// Skills folders inside the pack, where every change is our own.
    outputs: Vec<PathBuf>,
    events: Receiver<DebounceEventResult>,
    /// Watches whatever is at the root now.
    watch: Box<dyn FnMut() -> notify::Result<()>>,
}

impl Watcher {
    /// Starts before the first install, so that no change falls between the two.
    pub fn start(root: &Path) -> Result<Self> {
        let config = Config::default().with_follow_symlinks(false).with_poll_interval(POLL);
        Self::with::<RecommendedWatcher>(root, config)
            // The system's watches can run out.
            .or_else(|_| Self::with::<PollWatcher>(root, config.with_compare_contents(true)))
            .with_context(|| format!("cannot watch {}", root.display()))
    }

    fn with<Backend: notify::Watcher + 'static>(root: &Path, config: Config) -> notify::Result<Self> {
        let ((sender, events), folder) = (mpsc::channel(), root.to_owned());
        let mut debouncer = new_debouncer_opt::<_, Backend, _>(PAUSE, Some(PAUSE), sender, NoCache, config)?;
        let mut watch: Box<dyn FnMut() -> notify::Result<()>> = Box::new(move || {
            let _ = debouncer.unwatch(&folder);
            debouncer.watch(&folder, RecursiveMode::Recursive)
        });
        watch()?;
        Ok(Self { root: root.to_owned(), outputs: Vec::new(), events, watch })
    }

    /// Runs until the process is stopped. A fault in the pack is printed, and leaves the install as it was.
    pub fn run(
        mut self,
        first: Summary,
        source: &Source,
        env: &Env,
        install: impl Fn() -> Result<Summary>,
    ) -> Result<Outcome> {
        let folders = first.folders.into_iter().map(|folder| folder.planned.folder.real);
        self.outputs = folders.filter(|folder| !self.root.starts_with(folder)).collect();
        let lint = |known: &HashSet<String>| {
            let opened = env.open(source, None)?;
            Ok::<_, anyhow::Error>((opened.pack.manifest.filter()?, say_new_findings(&opened.pack, env, known)?))
        };
        let (mut filter, mut known) = lint(&HashSet::new())?;
        terminal::say(format!("Watching {}; press Ctrl-C to stop.", self.root.display()));
        let mut last_error = String::new();
        loop {
            self.wait(&filter)?;
            let installed = install();
            let linted = lint(&known).map(|found| (filter, known) = found);
            let round = installed.map(|summary| report::summary::watched(&summary)).and(linted);
            let error = round.as_ref().err().map(report::describe_error).unwrap_or_default();
            if !error.is_empty() && error != last_error {
                terminal::error(&error);
            }
            last_error = error;
        }
    }

    fn wait(&mut self, filter: &Filter) -> Result<()> {
        loop {
            let first = self.events.recv().context("the file watcher stopped")?;
            let batches: Vec<_> = [first].into_iter().chain(self.events.try_iter()).collect();
            let events = || batches.iter().flatten().flatten();
            // A watch follows the folder when it is moved away, and we want whatever takes its place.
            if events().any(|event| event.paths.contains(&self.root) && !event.kind.is_access()) {
                while (self.watch)().is_err() {
                    std::thread::sleep(POLL);
                }
            }
            if batches.iter().any(|batch| batch.is_err()) || events().any(|event| self.matters(event, filter)) {
                return Ok(());
            }
        }
    }

    fn matters(&self, event: &Event, filter: &Filter) -> bool {
        let is_in_pack = |path: &PathBuf| {
            let inside =
                path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            let is_kept = |inside: PackPath| !inside.split('/').any(is_skipped) && filter.keeps(&inside, true);
            PackPath::root().join(&inside).is_none_or(is_kept)
                && !self.outputs.iter().any(|output| path.starts_with(output))
        };
        event.need_rescan() || (!event.kind.is_access() && event.paths.iter().any(is_in_pack))
    }
}

/// Prints the errors and warnings that are not in `known`, and returns all of them.
fn say_new_findings(pack: &Pack, env: &Env, known: &HashSet<String>) -> Result<HashSet<String>> {
    let targets = env.targets()?;
    let profile = crate::lint::Profile::choose(None, &pack.manifest, targets.names(), |name| targets.lint_row(name))?;
    let report = crate::lint::check(pack, &profile, &[PackPath::root()])?;
    let mut now = HashSet::new();
    for found in report.diagnostics.into_iter().filter(|found| found.level >= Level::Warning) {
        let key = format!("{} {} {}", found.path, found.rule.name, found.message);
        if !known.contains(&key) {
            terminal::say(diagnostics::line(&Shown { path: found.path.to_string(), found }).trim_end());
        }
        now.insert(key);
    }
    if now.is_empty() && !known.is_empty() {
        terminal::say("No lint findings are left.");
    }
    Ok(now)
}
