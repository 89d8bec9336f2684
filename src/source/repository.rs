//! Reads one commit from git's object store. Nothing is checked out, so no hook or filter runs.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};

use super::git::Git;
use super::remote::is_commit;
use super::unpack::{Entry, Unpacked, unpack};
use super::{Access, Remote};
use crate::pack::hash::Hash;
use crate::pack::tree::{Fault, FaultKind};
use crate::pack::{PackPath, limits};

pub fn read(
    remote: &Remote,
    reference: Option<&str>,
    root: Option<&PackPath>,
    access: Access,
) -> Result<(Unpacked, String)> {
    if let Some(bad) = access.commit.filter(|commit| !is_commit(commit)) {
        bail!("{bad:?} is not a commit's full hash; `skillpack update` writes a new one");
    }
    let temporary = tempfile::tempdir()?;
    let cached = access.cache.map(|cache| cache.join("git").join(Hash::of_content(remote.public().as_bytes()).short()));
    let usable =
        cached.filter(|folder| if access.offline { folder.is_dir() } else { std::fs::create_dir_all(folder).is_ok() });
    let folder = usable.as_deref().unwrap_or(temporary.path());
    let git = Git(folder);
    let known = access.commit.filter(|_| folder.join("HEAD").exists()).and_then(|commit| git.commit_of(&pin(commit)));
    let commit = match known {
        Some(commit) => commit,
        None if access.offline => {
            bail!("{} has not been fetched on this machine; `skillpack sync` fetches it", remote.public())
        }
        None => fetch(folder, remote, access.commit.or(reference).unwrap_or("HEAD"))
            .map_err(|error| anyhow::anyhow!("{error:#}").context(format!("cannot fetch {}", remote.public())))?,
    };
    let unpacked = match root {
        Some(root) => read_commit(&git, &format!("{commit}:{root}"), root.file_name().to_owned())?,
        None => read_commit(&git, &commit, remote.name())?,
    };
    Ok((unpacked, commit))
}

/// A commit has this reference once all of it has arrived.
fn pin(commit: &str) -> String {
    format!("refs/pins/{commit}")
}

fn fetch(folder: &Path, remote: &Remote, wanted: &str) -> Result<String> {
    let guard = fs_err::File::create(folder.join("skillpack-busy"))?;
    guard.file().lock()?;
    // With the lock held, these can only be left from a fetch that was killed.
    ["shallow.lock", "config.lock", "HEAD.lock", "packed-refs.lock"]
        .iter()
        .for_each(|name| _ = std::fs::remove_file(folder.join(name)));
    let git = Git(folder);
    git.run(["init", "--quiet", "--bare", "--template="])?;
    let fetch = |options: &[&str], names: &[&str]| {
        let start = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"].iter().chain(options).chain(&["--"]);
        git.run(start.map(OsStr::new).chain([remote.for_git()]).chain(names.iter().map(OsStr::new)))
    };
    let is_hash = wanted.len() >= 4 && wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
    let fetched = match fetch(&["--depth=1"], &[wanted]) {
        Ok(_) => "FETCH_HEAD",
        // Not every server gives a commit by its hash, and none by a short one.
        Err(_) if is_hash => {
            let deepen: &[&str] = if folder.join("shallow").exists() { &["--unshallow"] } else { &[] };
            fetch(deepen, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
            wanted
        }
        Err(error) if error.to_string().contains("shallow") => fetch(&[], &[wanted]).map(|_| "FETCH_HEAD")?,
        Err(error) => return Err(error),
    };
    let commit = git
        .commit_of(fetched)
        .with_context(|| format!("it has no commit {wanted}; if its history was rewritten, run `skillpack update`"))?;
    git.run(["update-ref", &pin(&commit), &commit])?;
    Ok(commit)
}

fn read_commit(git: &Git, commit: &str, name: String) -> Result<Unpacked> {
    let mut listing =
        git.command(["ls-tree", "-r", "-z", "--long", commit]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut entries, mut faults, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for (count, line) in BufReader::new(listing.stdout.take().context("git has no output")?).split(0).enumerate() {
        limits::check_count(count as u64 + 1)?;
        let line = line?;
        let text = String::from_utf8_lossy(&line);
        let (about, written) = text.split_once('\t').context("git listed an entry with no name")?;
        let [mode, kind, id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("git listed {about:?}")
        };
        limits::check_depth(written)?;
        match PackPath::new(written).filter(|_| std::str::from_utf8(&line).is_ok()) {
            Some(path) if kind == "blob" => {
                entries.push(Entry {
                    path,
                    size: size.parse()?,
                    mode: u32::from_str_radix(mode, 8)?,
                    id: id.to_owned(),
                });
            }
            Some(path) => warnings
                .push(format!("{path} is a submodule, and is left out; to get it, install from a recursive clone")),
            None => {
                let folder =
                    written.rmatch_indices('/').find_map(|(at, _)| PackPath::new(&written[..at])).unwrap_or_default();
                faults.push(Fault { path: folder, kind: FaultKind::BadName { name: written.to_owned() } });
            }
        }
    }
    if !listing.wait()?.success() {
        bail!("git cannot list the commit {commit}; delete {} and try again", git.0.display());
    }
    let mut batch = git
        .command(["cat-file", "--batch"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let (mut ask, answers) = batch.stdin.take().zip(batch.stdout.take()).context("git has no output")?;
    let mut answers = BufReader::new(answers);
    let unpacked = unpack(name, entries, move |entry| {
        ask.write_all(format!("{}\n", entry.id).as_bytes())?;
        let mut header = String::new();
        answers.read_line(&mut header)?;
        if !header.trim_end().ends_with(&format!(" blob {}", entry.size)) {
            bail!("git cannot read {}; delete {} and try again", entry.path, git.0.display());
        }
        let mut bytes = vec![0; entry.size as usize + 1];
        answers.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(bytes)
    });
    batch.wait()?;
    let mut unpacked = unpacked?;
    unpacked.tree.faults.extend(faults);
    unpacked.warnings.extend(warnings);
    Ok(unpacked)
}
