//! Runs the user's own `git`, so that their credentials and URL rewrites apply.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};

use super::{Remote, http};

/// Set by a git hook that runs us, and meant for the hook's repository.
const FOREIGN: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];
const SETTINGS: &[&str] = &[
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "safe.bareRepository=all",
    "fetch.unpackLimit=1",
    "http.lowSpeedLimit=1",
];

pub struct Git<'a>(pub &'a Path);

/// The hash function that names a repository's objects. Git fetches only between repositories that agree.
#[derive(Clone, Copy, PartialEq)]
pub enum ObjectFormat {
    Sha1,
    Sha256,
}

impl Git<'_> {
    pub fn command<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Result<Command> {
        let mut command = Command::new("git");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.arg("-c").arg(format!("http.lowSpeedTime={}", http::timeout()?.as_secs()));
        command.arg("-C").arg(self.0).args(arguments);
        // Some failures can be told apart only by git's English words.
        command.env("LANGUAGE", "en").env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
        FOREIGN.iter().for_each(|name| _ = command.env_remove(name));
        command.stdin(Stdio::null());
        Ok(command)
    }

    /// Git's output, or its own words as the error.
    pub fn run<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Result<String> {
        output_of(&mut self.command(arguments)?)
    }

    /// Runs `git BEFORE -- ADDRESS AFTER`, and keeps any password out of the error.
    pub fn ask(&self, before: &[&str], remote: &Remote, after: &[&str]) -> Result<String> {
        let mut command = self.command(before)?;
        output_of(command.arg("--").arg(remote.for_git()).args(after)).map_err(|error| {
            anyhow!(format!("{error:#}").replace(&*remote.for_git().to_string_lossy(), &remote.public()))
        })
    }

    /// Makes the folder a repository, whatever the user's defaults for new ones are.
    pub fn init(&self, options: &[&str], format: ObjectFormat) -> Result<()> {
        let hash = if format == ObjectFormat::Sha256 { "sha256" } else { "sha1" };
        let mut command = self.command(["init", "--quiet", "--template="])?;
        output_of(command.args(options).env("GIT_DEFAULT_HASH", hash).env("GIT_DEFAULT_REF_FORMAT", "files")).map(drop)
    }

    pub fn commit_of(&self, name: &str) -> Option<String> {
        self.run(["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]).ok()
    }
}

impl ObjectFormat {
    pub fn of_commit(commit: &str) -> Self {
        if commit.len() == 64 { Self::Sha256 } else { Self::Sha1 }
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().context("cannot run `git`; install it, or name a folder or an archive")?;
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim().replace("\r\n", "\n"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
