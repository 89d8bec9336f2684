//! Fetches one commit of a git repository into the cache.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};

use super::cache::CacheFolder;
use super::git::{Git, ObjectFormat};
use super::remote::is_commit;
use super::{Access, Remote, Source};
use crate::pack::hash::Hash;

const FETCH: &[&str] = &["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];

/// The commit that each cached repository and ref led to in this run, which asks a server for each only once.
static FETCHED: Mutex<BTreeMap<(PathBuf, String), String>> = Mutex::new(BTreeMap::new());

/// The bare repository that now holds the commit, and that commit's full hash.
pub fn fetch(remote: &Remote, reference: Option<&str>, access: Access) -> Result<(CacheFolder, String)> {
    if let Some(bad) = access.commit.filter(|commit| !is_commit(commit)) {
        bail!("{bad:?} is not a commit's full hash; `skillpack update` writes a new one");
    }
    let cache =
        CacheFolder::open(access, &Path::new("git").join(Hash::of_content(remote.public().as_bytes()).short()))?;
    let (folder, wanted) = (cache.path(), access.commit.or(reference).unwrap_or("HEAD"));
    let (key, fetched) =
        ((folder.to_owned(), wanted.to_owned()), || FETCHED.lock().unwrap_or_else(PoisonError::into_inner));
    let known = fetched().get(&key).cloned();
    let may_be_pinned = || is_commit(wanted) && folder.join("HEAD").exists();
    let commit = match known.or_else(|| may_be_pinned().then(|| Git(folder).commit_of(&pin(wanted)))?) {
        Some(commit) => commit,
        None if access.offline => {
            bail!("{} has not been fetched on this machine; `skillpack sync` fetches it", remote.public())
        }
        None => fetch_into(folder, remote, wanted).with_context(|| failure(remote))?,
    };
    fetched().insert(key, commit.clone());
    Ok((cache, commit))
}

impl Source {
    /// The commits that changed a folder, newest first, each with git's id of the folder's contents.
    ///
    /// This fetches the repository's whole history. Other kinds of source have none.
    pub fn history(&self, access: Access, folder: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let Self::Git { remote, reference, folder: root } = self else { return Ok(Vec::new()) };
        let path =
            root.clone().unwrap_or_default().join(folder).with_context(|| format!("{folder:?} is not a folder"))?;
        let (cache, newest) = fetch(remote, reference.as_deref(), access)?;
        let (git, _mutex) = (Git(cache.path()), lock(cache.path())?);
        if git.0.join("shallow").exists() && !access.offline {
            git.ask(&[FETCH, &["--unshallow"]].concat(), remote, &[reference.as_deref().unwrap_or("HEAD")])
                .with_context(|| format!("cannot fetch the history of {}", remote.public()))?;
        }
        let commits =
            git.run(["rev-list", &format!("-{limit}"), &newest, "--", &format!(":(top,literal){}", &*path)])?;
        let mut history = Vec::new();
        for commit in commits.lines() {
            // The commit that removed the folder has no id for it.
            if let Ok(tree) = git.run(["rev-parse", "--quiet", "--verify", &format!("{commit}:{}", &*path)]) {
                git.run(["update-ref", &pin(commit), commit])?;
                history.push((commit.to_owned(), tree));
            }
        }
        Ok(history)
    }

    /// The latest of some commits that `history` gave.
    pub fn newest_of(&self, access: Access, commits: &std::collections::BTreeSet<String>) -> Result<Option<String>> {
        let (Self::Git { remote, reference, .. }, Some(first)) = (self, commits.first()) else { return Ok(None) };
        let (cache, _) = fetch(remote, reference.as_deref(), Access { commit: Some(first), ..access })?;
        let arguments = ["rev-list", "--topo-order", "-1"].into_iter().chain(commits.iter().map(String::as_str));
        Git(cache.path()).run(arguments).map(Some)
    }
}

fn failure(remote: &Remote) -> String {
    let address = remote.public();
    // Other tools read these as short forms. To git they are SSH hosts, which a user may have set up.
    match address.split_once(':') {
        Some((host @ ("github" | "gitlab"), path)) => {
            format!("cannot fetch {address} (did you mean {host}.com/{path}?)")
        }
        _ => format!("cannot fetch {address}"),
    }
}

/// A commit has this reference once all of it has arrived.
fn pin(commit: &str) -> String {
    format!("refs/pins/{commit}")
}

/// Keeps other runs from writing to the cached repository, until the file is dropped.
fn lock(folder: &Path) -> Result<fs_err::File> {
    let mutex = fs_err::File::create(folder.join("skillpack-busy"))?;
    mutex.file().lock()?;
    // With the mutex held, these can only be left from a fetch that was killed.
    for name in ["shallow.lock", "config.lock", "HEAD.lock", "packed-refs.lock"] {
        _ = std::fs::remove_file(folder.join(name));
    }
    Ok(mutex)
}

fn fetch_into(folder: &Path, remote: &Remote, wanted: &str) -> Result<String> {
    let _mutex = lock(folder)?;
    let git = Git(folder);
    if !["HEAD", "config", "objects", "refs"].iter().all(|name| folder.join(name).exists()) {
        start_again(&git, ObjectFormat::of_commit(wanted))?;
    }
    let fetched = match transfer(&git, remote, wanted) {
        Err(error) if ["algorithm", "object format"].iter().any(|words| error.to_string().contains(words)) => {
            let was_sha1 = git.run(["rev-parse", "--show-object-format"])? == "sha1";
            start_again(&git, if was_sha1 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 })?;
            transfer(&git, remote, wanted)?
        }
        other => other?,
    };
    let commit = git
        .commit_of(fetched)
        .with_context(|| format!("it has no commit {wanted}; if its history was rewritten, run `skillpack update`"))?;
    git.run(["update-ref", &pin(&commit), &commit])?;
    Ok(commit)
}

/// Replaces the cached repository with an empty one.
fn start_again(git: &Git, format: ObjectFormat) -> Result<()> {
    for name in ["HEAD", "config", "shallow", "packed-refs", "objects", "refs", "reftable"] {
        let path = git.0.join(name);
        _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
    }
    git.init(&["--bare"], format)
}

/// Returns the name that the commit has in the cache.
fn transfer<'a>(git: &Git, remote: &Remote, wanted: &'a str) -> Result<&'a str> {
    let fetch = |options: &[&str], names: &[&str]| git.ask(&[FETCH, options].concat(), remote, names);
    let is_hash = wanted.len() >= 4 && wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
    match fetch(&["--depth=1"], &[wanted]) {
        Ok(_) => Ok("FETCH_HEAD"),
        // Not every server gives a commit by its hash, and none by a short one.
        Err(_) if is_hash => {
            let deepen: &[&str] = if git.0.join("shallow").exists() { &["--unshallow"] } else { &[] };
            fetch(deepen, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).map(|_| wanted)
        }
        Err(error) if error.to_string().contains("shallow") => fetch(&[], &[wanted]).map(|_| "FETCH_HEAD"),
        Err(error) => Err(error),
    }
}
