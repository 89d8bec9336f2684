//! A site's `.well-known` index of skills, in versions 0.1 and 0.2 of the Agent Skills discovery format.
//!
//! Many published indexes stray from the format, so a row is read by its shape, and one that cannot be is left out.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use url::Url;

use super::archive::{self, Spool, checked_path, is_skill_file};
use super::downloads::{Downloads, parse_digest};
use super::http::Client;
use super::remote::without_login;
use super::unpack::Entry;
use crate::pack::{PackPath, SKILL_FILE, limits, name, text};

/// Newest first.
pub const FOLDERS: [&str; 2] = ["agent-skills", "skills"];
const SCHEMAS: &str = "https://schemas.agentskills.io/discovery/";
const INDEX_BYTES: u64 = 4 << 20;
const CONNECTIONS: usize = 8;

#[derive(Deserialize)]
struct Index {
    #[serde(rename = "$schema")]
    schema: Option<String>,
    skills: Vec<serde_json::Value>,
}

/// Version 0.1 lists a skill's `files`. Version 0.2 gives the `url` and the `digest` of one file or archive.
#[derive(Deserialize)]
struct Row {
    name: String,
    #[serde(default)]
    files: Vec<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    url: Option<String>,
    digest: Option<String>,
    sha256: Option<String>,
}

/// One file to download: a file of a skill, or an archive of a whole skill.
struct Wanted {
    path: PackPath,
    url: Url,
    is_archive: bool,
    digest: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Downloaded {
    digest: String,
    is_archive: bool,
}

/// Everything that an index led to. The pin is the digest of this, so it covers contents, and not addresses.
type Snapshot = BTreeMap<PackPath, Downloaded>;

/// The address of the index that a site keeps at or below `site`.
pub fn find(client: &Client, site: &Url) -> Result<Option<Url>> {
    for folder in FOLDERS {
        let mut url = site.clone();
        url.set_query(None);
        url.set_path(&format!("{}/.well-known/{folder}/index.json", site.path().trim_end_matches('/')));
        // Many sites answer every address with a web page.
        if client.head(&url, 64)?.is_some_and(|head| text::decode(&head).text.trim_start().starts_with('{')) {
            return Ok(Some(url));
        }
    }
    Ok(None)
}

/// Downloads every skill that the cache lacks, and returns the pin.
pub fn download(client: &Client, url: &Url, downloads: &Downloads, warnings: &mut Vec<String>) -> Result<String> {
    let path = downloads.path(&downloads.download(client, url)?);
    let wanted = read(&path, url, warnings).with_context(|| format!("cannot use the index {}", without_login(url)))?;
    let fetch = |Wanted { path, url, is_archive, digest: declared }| {
        let digest = match declared.clone().filter(|digest| downloads.has(digest)) {
            Some(cached) => cached,
            None => downloads.download(client, &url)?,
        };
        if let Some(declared) = declared.filter(|declared| *declared != digest) {
            bail!(
                "{} has the wrong digest: its SHA-256 is {digest}, and the index says {declared}. \
                 The site may be in the middle of an update; try again later",
                without_login(&url)
            );
        }
        Ok((path, Downloaded { digest, is_archive }))
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(CONNECTIONS).build()?;
    let snapshot: Snapshot = pool.install(|| wanted.into_par_iter().map(fetch).collect::<Result<_>>())?;
    downloads.save(&serde_json::to_vec(&snapshot)?)
}

pub fn is_cached(downloads: &Downloads, pin: &str) -> bool {
    snapshot(downloads, pin).is_ok_and(|snapshot| snapshot.values().all(|file| downloads.has(&file.digest)))
}

pub fn entries(downloads: &Arc<Downloads>, pin: &str) -> Result<Vec<Entry>> {
    let (spool, mut entries) = (Spool::default(), Vec::new());
    for (path, Downloaded { digest, is_archive }) in snapshot(downloads, pin)? {
        if is_archive {
            let unpacked = unpack(&downloads.path(&digest), &path, &spool);
            entries.extend(unpacked.with_context(|| format!("cannot read the archive of the skill `{path}`"))?);
        } else {
            entries.push(downloads.entry(path, &digest)?);
        }
        limits::check_count(entries.len() as u64)?;
    }
    Ok(entries)
}

fn snapshot(downloads: &Downloads, pin: &str) -> Result<Snapshot> {
    Ok(serde_json::from_slice(&fs_err::read(downloads.path(pin))?)?)
}

/// One skill's archive, moved into `folder`. It is spooled, since a site can have more archives than we may keep open.
fn unpack(file: &Path, folder: &PackPath, spool: &Spool) -> Result<Vec<Entry>> {
    let mut entries = archive::entries(file, &Spool::default())?;
    archive::unwrap_folder(&mut entries);
    if !entries.iter().any(|entry| is_skill_file(&entry.path)) {
        bail!("it has no {SKILL_FILE} at its top");
    }
    let moved = entries.into_iter().map(|Entry { path, size, mode, read }| {
        spool.reserve(size)?;
        // Nothing ever reads a file that is past the limit.
        let read = if size > limits::FILE_BYTES.most { read } else { spool.add(&read()?[..], size)? };
        Ok(Entry { path: folder.child(&path), size, mode, read })
    });
    moved.collect()
}

fn read(file: &Path, url: &Url, warnings: &mut Vec<String>) -> Result<Vec<Wanted>> {
    if fs_err::metadata(file)?.len() > INDEX_BYTES {
        bail!("it is past the limit of 4 MiB for an index");
    }
    let index: Index = serde_json::from_str(text::utf8(&fs_err::read(file)?)?)?;
    let version = index.schema.as_deref().and_then(|schema| schema.strip_prefix(SCHEMAS)?.split('/').next());
    if let Some(other) = version.filter(|version| !version.starts_with("0.1.") && !version.starts_with("0.2.")) {
        bail!("it is of version {other:?}, and this skillpack reads versions 0.1 and 0.2; upgrade skillpack");
    }
    let (mut wanted, mut names, mut faults) = (Vec::new(), HashSet::new(), Vec::new());
    for (number, row) in index.skills.iter().enumerate() {
        let name = row["name"].as_str().map_or_else(|| format!("number {}", number + 1), |name| format!("`{name}`"));
        match Row::deserialize(row).map_err(Into::into).and_then(|row| row.wanted(url)) {
            Ok(files) if names.insert(name.to_lowercase()) => wanted.extend(files),
            Ok(_) => faults.push(format!("the skill {name} is in the index twice, and the second is left out")),
            Err(error) => faults.push(format!("the skill {name} is left out: {error:#}")),
        }
        limits::check_count(wanted.len() as u64)?;
    }
    if wanted.is_empty() {
        bail!("{}", faults.first().map_or("it lists no skills", String::as_str));
    }
    warnings.append(&mut faults);
    Ok(wanted)
}

impl Row {
    fn wanted(&self, index: &Url) -> Result<Vec<Wanted>> {
        if !name::is_safe(&self.name) {
            bail!("that cannot be a folder's name");
        }
        let folder = PackPath::root().child(&self.name);
        let Some(address) = self.url.as_ref().filter(|_| self.files.is_empty()) else {
            return self.listed_files(&folder, index);
        };
        let url = index.join(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.with_context(|| format!("its `url`, {address:?}, is not an HTTP address"))?;
        let last = url.path().rsplit('/').next().unwrap_or_default();
        let is_archive = match self.kind.as_deref() {
            Some("archive") => true,
            Some("skill-md") => false,
            _ if is_skill_file(last) => false,
            _ if archive::stem(last).is_some() => true,
            _ => bail!("its `type` is not `skill-md` or `archive`, and its `url` is not that of either"),
        };
        let declared = [&self.digest, &self.sha256].into_iter().flatten().find(|text| !text.is_empty());
        let digest = declared.map(|text| parse_digest(&format!("sha256:{}", text.trim_start_matches("sha256:"))));
        let path = if is_archive { folder } else { folder.child(SKILL_FILE) };
        Ok(vec![Wanted { path, url, is_archive, digest: digest.transpose()? }])
    }

    fn listed_files(&self, folder: &PackPath, index: &Url) -> Result<Vec<Wanted>> {
        let listed = self.files.iter().map(|file| checked_path(file)).collect::<Result<Vec<_>>>()?;
        // The paths start either from the skill's folder or from the index's.
        let start = if listed.iter().any(|path| is_skill_file(path)) { folder } else { &PackPath::root() };
        let paths: BTreeSet<_> =
            listed.iter().map(|path| start.child(path)).filter(|path| path.is_within(folder)).collect();
        if !paths.iter().any(|path| path.below(folder).is_some_and(is_skill_file)) {
            bail!("it has no `url`, and its `files` are not a folder with a {SKILL_FILE}");
        }
        let files = paths.into_iter().map(|path| {
            let mut url = index.join(".")?;
            _ = url.path_segments_mut().map(|mut names| _ = names.pop_if_empty().extend(path.split('/')));
            Ok(Wanted { path, url, is_archive: false, digest: None })
        });
        files.collect()
    }
}
