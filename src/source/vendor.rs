//! `vendor/sources.toml`: upstream code bases that a pack points into and does not ship.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;

use super::Remote;
use super::git::{Git, ObjectFormat};
use super::remote::is_commit;
use crate::pack::{Pack, PackPath, name, text};

const FILE: &str = "vendor/sources.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    url: String,
    pub commit: String,
    /// The folders to check out. With none, everything is.
    #[serde(default)]
    folders: Vec<PackPath>,
    #[serde(default)]
    pub license: String,
    #[serde(default)]
    pub about: String,
}

pub fn upstreams(pack: &Pack) -> Result<BTreeMap<String, Upstream>> {
    let bytes = pack
        .tree
        .get(FILE)
        .with_context(|| format!("the pack `{}` has no {FILE}, so there is nothing to fetch", pack.name()))?
        .read()?;
    let source = text::utf8(&bytes).map_err(|error| anyhow!("{FILE}: {error}"))?;
    let all: BTreeMap<String, Upstream> =
        toml::from_str(source).map_err(|error| anyhow!("{FILE}: {}", text::toml_error(source, &error)))?;
    for (key, upstream) in &all {
        Remote::url(&upstream.url).with_context(|| format!("{FILE}: [{key}]"))?;
        if !name::is_safe(key) || !is_commit(&upstream.commit) {
            bail!("{FILE}: [{key}] needs a plain name, and a full hash as its `commit`");
        }
    }
    Ok(all)
}

impl Upstream {
    pub fn is_at(&self, folder: &Path) -> bool {
        let head = folder.join(".git").join("HEAD");
        head.is_file() && std::fs::read_to_string(head).is_ok_and(|head| head.trim() == self.commit)
    }

    /// Makes the empty `folder` a sparse, shallow checkout of the commit.
    pub fn check_out(&self, folder: &Path) -> Result<()> {
        let git = Git(folder);
        git.init(&[], ObjectFormat::of_commit(&self.commit))?;
        git.run(["config", "--", "remote.origin.url", &self.url])?;
        if !self.folders.is_empty() {
            let start = ["sparse-checkout", "set", "--cone", "--end-of-options"];
            git.run(start.into_iter().chain(self.folders.iter().map(PackPath::as_str)).map(OsStr::new))?;
        }
        git.run(["fetch", "--quiet", "--depth=1", "--filter=blob:none", "--no-tags", "origin", &self.commit])?;
        git.run(["-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--detach", &self.commit]).map(drop)
    }
}
