//! Reads one commit from git's object store. Nothing is checked out, so no hook or filter runs.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};

use super::cache::CacheFolder;
use super::git::Git;
use super::unpack::{Entry, Listing};
use crate::pack::tree::{Fault, FaultKind};
use crate::pack::{PackPath, limits};

/// Lists the commit, or one folder of it. A file's contents are read only when they are asked for.
pub fn list(cache: CacheFolder, commit: &str, root: Option<&PackPath>) -> Result<Listing> {
    let objects = Arc::new(Objects::start(cache)?);
    let folder = objects.cache.path();
    let tree = format!("{commit}:{}", root.map_or("", PackPath::as_str));
    let mut command = Git(folder).command(["ls-tree", "-r", "-z", "--long", &tree])?;
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut listing = Listing::default();
    for (count, line) in BufReader::new(child.stdout.take().context("git has no output")?).split(0).enumerate() {
        limits::check_count(count as u64 + 1)?;
        add(&mut listing, &line?, &objects)?;
    }
    match root {
        _ if child.wait()?.success() => Ok(listing),
        Some(root) => bail!("the commit {commit:.12} has no folder {root}"),
        None => bail!("git cannot list the commit {commit}; delete {} and try again", folder.display()),
    }
}

fn add(listing: &mut Listing, line: &[u8], objects: &Arc<Objects>) -> Result<()> {
    let text = String::from_utf8_lossy(line);
    let (about, written) = text.split_once('\t').context("git listed an entry with no name")?;
    let [mode, kind, id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("git listed {about:?}")
    };
    match PackPath::new(written).filter(|_| std::str::from_utf8(line).is_ok()) {
        Some(path) if kind == "blob" => {
            let (objects, id, size) = (objects.clone(), id.to_owned(), size.parse()?);
            let read = Box::new(move || objects.read(&id, size));
            listing.entries.push(Entry { path, size, mode: u32::from_str_radix(mode, 8)?, read });
        }
        Some(path) => {
            let way_out = "to get it, install from a recursive clone";
            listing.warnings.push(format!("{path} is a submodule, and is left out; {way_out}"));
        }
        None => {
            let folder = written.rmatch_indices('/').find_map(|(at, _)| PackPath::new(&written[..at]));
            let kind = FaultKind::BadName { name: written.to_owned() };
            listing.faults.push(Fault { path: folder.unwrap_or_default(), kind });
        }
    }
    Ok(())
}

/// One `git cat-file` process, which serves every file of the commit.
struct Objects {
    child: Child,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    cache: CacheFolder,
}

impl Objects {
    fn start(cache: CacheFolder) -> Result<Self> {
        let mut command = Git(cache.path()).command(["cat-file", "--batch"])?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).context("git has no output")?;
        Ok(Self { child, pipes: Mutex::new((requests, BufReader::new(answers))), cache })
    }

    fn read(&self, id: &str, size: u64) -> io::Result<Vec<u8>> {
        let (requests, answers) = &mut *self.pipes.lock().unwrap_or_else(PoisonError::into_inner);
        let mut ask = || {
            requests.write_all(format!("{id}\n").as_bytes()).ok()?;
            let mut header = String::new();
            answers.read_line(&mut header).ok()?;
            (header.trim_end() == format!("{id} blob {size}")).then_some(())?;
            // A line feed follows the contents.
            let mut bytes = vec![0; size as usize + 1];
            answers.read_exact(&mut bytes).ok()?;
            bytes.pop();
            Some(bytes)
        };
        let folder = self.cache.path().display();
        ask().ok_or_else(|| io::Error::other(format!("git cannot read the object {id}; delete {folder} and try again")))
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
