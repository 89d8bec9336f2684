//! A source that is downloaded: an archive, one `SKILL.md`, or a site's index. Its pin is a SHA-256.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use url::{Host, Url};

use super::archive::{self, Spool};
use super::downloads::{Downloads, is_digest};
use super::http::Client;
use super::remote::without_login;
use super::unpack::Listing;
use super::{Access, index};
use crate::pack::{PackPath, SKILL_FILE, name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Web {
    pub url: Url,
    pub kind: WebKind,
    /// The SHA-256 that the user expects, from `#sha256=`.
    pub digest: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebKind {
    Archive,
    SkillFile,
    Index,
}

/// The server no longer has what a lock pins. What it has now is in the cache, under `found`.
#[derive(Debug, thiserror::Error)]
#[error(
    "{url} has changed since it was locked: its SHA-256 is {found}, not {locked}. \
     Review it with `skillpack audit`, then take it with `skillpack update`"
)]
pub struct Changed {
    url: Url,
    pub found: String,
    locked: String,
}

impl WebKind {
    pub const ALL: [Self; 3] = [Self::Archive, Self::SkillFile, Self::Index];

    /// As a lock has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Archive => "archive",
            Self::SkillFile => "skill-md",
            Self::Index => "index",
        }
    }
}

impl Web {
    /// What the source holds, and its pin.
    pub fn list(&self, access: Access) -> Result<(Listing, String)> {
        let downloads = Arc::new(Downloads::open(access)?);
        let mut warnings = Vec::new();
        let pin = self.fetch(&downloads, access, &mut warnings)?;
        let entries = match self.kind {
            WebKind::Archive => archive::entries(&downloads.path(&pin), &Spool::default()).map(|mut entries| {
                archive::unwrap_repository(&mut entries);
                entries
            }),
            WebKind::SkillFile => {
                downloads.entry(PackPath::root().child(&self.name()).child(SKILL_FILE), &pin).map(|entry| vec![entry])
            }
            WebKind::Index => index::entries(&downloads, &pin),
        };
        let entries = entries.with_context(|| format!("cannot read {}", self.public()))?;
        Ok((Listing { entries, warnings, faults: Vec::new() }, pin))
    }

    pub fn public(&self) -> Url {
        without_login(&self.url)
    }

    /// The pack's name, when it has no `pack.toml` to give one.
    pub fn name(&self) -> String {
        let names: Vec<_> = self.url.path().split('/').filter(|name| !name.is_empty()).collect();
        let found = match (self.kind, &names[..]) {
            // A git host names a repository's archive after the branch or the tag.
            (WebKind::Archive, [_, repository, "archive", _, ..] | [_, repository, "-", "archive", ..]) => {
                Some(*repository)
            }
            (WebKind::Archive, [.., file]) => archive::stem(file).or(Some(file)),
            (WebKind::SkillFile, [.., folder, _]) => Some(*folder),
            _ => None,
        };
        name::slug(found.or(self.url.host_str()).unwrap_or_default())
    }

    /// Makes sure that the cache has all of the source.
    fn fetch(&self, downloads: &Downloads, access: Access, warnings: &mut Vec<String>) -> Result<String> {
        if let Some(bad) = access.commit.filter(|pin| !is_digest(pin)) {
            bail!("{bad:?} is not a SHA-256; `skillpack update` writes a new one");
        }
        let wanted = access.commit.or(self.digest.as_deref());
        let is_index = self.kind == WebKind::Index;
        if let Some(pin) = wanted.filter(|pin| downloads.has(pin) && (!is_index || index::is_cached(downloads, pin))) {
            return Ok(pin.to_owned());
        }
        if access.offline {
            bail!("{} has not been downloaded on this machine; `skillpack sync` downloads it", self.public());
        }
        if wanted.is_none() && self.url.scheme() == "http" && !self.is_loopback() {
            warnings.push(format!("{} comes over plain HTTP, which anyone on the way could change", self.public()));
        }
        let client = Client::new(&self.url)?;
        let found = if is_index {
            index::download(&client, &self.url, downloads, warnings)?
        } else {
            downloads.download(&client, &self.url)?
        };
        match wanted.filter(|wanted| *wanted != found) {
            None => Ok(found),
            Some(wanted) if self.digest.is_some() => bail!(
                "{} has the wrong digest: its SHA-256 is {found}, not {wanted}. Ask its publisher which is right",
                self.public()
            ),
            Some(wanted) => Err(Changed { url: self.public(), found, locked: wanted.to_owned() }.into()),
        }
    }

    fn is_loopback(&self) -> bool {
        match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }
}
