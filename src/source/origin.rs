//! A source as a lock or a receipt stores it: with no password, and with paths relative to a base folder.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use url::Url;

use super::downloads::parse_digest;
use super::remote::{self, checked_reference, without_login};
use super::web::{Web, WebKind};
use super::{BUILT_IN, Remote, Source};
use crate::pack::PackPath;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    location: Location,
    /// The folder of a repository that is the pack's root.
    folder: Option<PackPath>,
    /// A branch, a tag or a commit. For a download, `sha256=` and the digest that the user asked for.
    reference: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Location {
    BuiltIn,
    /// A folder or an archive, from the base.
    Path(String),
    /// A repository on this machine, from the base.
    LocalRepository(String),
    Repository(Remote),
    Web(Url, WebKind),
}

impl Origin {
    /// Reads the stored fields, and touches no disk. A path with a commit is a repository.
    pub fn new(
        address: &str,
        kind: Option<&str>,
        folder: Option<&str>,
        reference: Option<&str>,
        has_commit: bool,
    ) -> Result<Self, String> {
        let read = || {
            let location = Location::new(address, kind, has_commit)?;
            let folder = folder.map(|folder| PackPath::try_from(folder.to_owned()).map_err(anyhow::Error::msg));
            if folder.is_some() && !location.is_git() {
                bail!("{address} is not a git repository, so it cannot have a `folder`");
            }
            let origin = Self { location, folder: folder.transpose()?, reference: None };
            origin.with_reference(reference.filter(|_| origin.is_remote()))
        };
        read().map_err(|error| format!("{error:#}"))
    }

    pub fn built_in() -> Self {
        Self { location: Location::BuiltIn, folder: None, reference: None }
    }

    pub fn address(&self) -> String {
        match &self.location {
            Location::BuiltIn => BUILT_IN.to_owned(),
            Location::Path(path) | Location::LocalRepository(path) => path.clone(),
            Location::Repository(remote) => remote.public(),
            Location::Web(url, _) => url.to_string(),
        }
    }

    /// `None` for the kinds that the address alone tells apart, which are those of a version 1 lock.
    pub fn kind(&self) -> Option<&'static str> {
        if let Location::Web(_, kind) = self.location { Some(kind.name()) } else { None }
    }

    pub fn folder(&self) -> Option<&str> {
        self.folder.as_deref()
    }

    pub fn reference(&self) -> Option<&str> {
        self.reference.as_deref()
    }

    pub fn with_reference(&self, reference: Option<&str>) -> Result<Self> {
        let checked = reference.map(|text| match self.location {
            Location::Web(..) if text.starts_with("sha256") => Ok(format!("sha256={}", parse_digest(text)?)),
            Location::LocalRepository(_) | Location::Repository(_) => checked_reference(text),
            _ => bail!("{} is not a git repository, so it has no branch, tag or commit `{text}`", self.address()),
        });
        Ok(Self { reference: checked.transpose()?, ..self.clone() })
    }

    pub fn is_built_in(&self) -> bool {
        self.location == Location::BuiltIn
    }

    /// Whether a lock pins this source with its `commit` field.
    pub fn is_remote(&self) -> bool {
        !matches!(self.location, Location::BuiltIn | Location::Path(_))
    }

    /// Whether this is a path that ends outside `base`, by `..` or through a link.
    pub fn leaves(&self, base: &Path) -> bool {
        let (Location::Path(path) | Location::LocalRepository(path)) = &self.location else { return false };
        match (base.join(path).canonicalize(), base.canonicalize()) {
            (Ok(real), Ok(base)) => !real.starts_with(base),
            _ => PackPath::root().join(path).is_none(),
        }
    }

    pub fn locate(&self, base: &Path) -> Result<Source> {
        let on_disk = |path: &str| {
            base.join(path).canonicalize().ok().with_context(|| {
                format!(
                    "the source {path} is not there; put it back, or install the pack again from its new place with --from"
                )
            })
        };
        let git = |remote| Source::Git { remote, reference: self.reference.clone(), folder: self.folder.clone() };
        Ok(match &self.location {
            Location::BuiltIn => Source::BuiltIn,
            Location::Path(path) => Source::Path(on_disk(path)?),
            Location::LocalRepository(path) => git(Remote::Local(on_disk(path)?)),
            Location::Repository(remote) => git(remote.clone()),
            Location::Web(url, kind) => Source::Web(Web {
                url: url.clone(),
                kind: *kind,
                digest: self.reference().map(parse_digest).transpose()?,
            }),
        })
    }

    /// What stays the same however a source is written, and whatever its ref. `None` for a path that is gone.
    pub fn identity(&self, base: &Path) -> Option<String> {
        let real = |path: PathBuf| Some(path.canonicalize().ok()?.to_string_lossy().into_owned());
        let place = match &self.location {
            Location::BuiltIn => BUILT_IN.to_owned(),
            Location::Path(path) | Location::LocalRepository(path) => real(base.join(path))?,
            Location::Web(url, _) => url.to_string(),
            Location::Repository(address) => match remote::parse(&address.public())? {
                url if url.scheme() == "file" => real(url.to_file_path().ok()?)?,
                url => {
                    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                    format!("{}{port}{}", url.host_str()?, remote::without_suffix(url.path())).to_lowercase()
                }
            },
        };
        Some(self.folder.iter().fold(place, |place, folder| format!("{place}/{folder}")))
    }
}

impl Source {
    /// The form to store. `base` is the physical folder that paths are written from.
    pub fn origin(&self, base: &Path) -> Result<Origin> {
        let plain = |location| Origin { location, folder: None, reference: None };
        Ok(match self {
            Self::BuiltIn => Origin::built_in(),
            Self::Path(path) => plain(Location::Path(stored_path(path, base)?)),
            Self::Web(web) => Origin {
                reference: web.digest.as_ref().map(|digest| format!("sha256={digest}")),
                ..plain(Location::Web(web.public(), web.kind))
            },
            Self::Git { remote, reference, folder } => {
                let location = match remote {
                    Remote::Local(path) => Location::LocalRepository(stored_path(path, base)?),
                    Remote::Url(_) => Location::Repository(Remote::Url(remote.public())),
                };
                Origin { location, folder: folder.clone(), reference: reference.clone() }
            }
        })
    }
}

impl Location {
    fn new(address: &str, kind: Option<&str>, has_commit: bool) -> Result<Self> {
        let Some(kind) = kind else {
            return Ok(match address {
                BUILT_IN => Self::BuiltIn,
                _ if is_path(address) && has_commit => Self::LocalRepository(address.to_owned()),
                _ if is_path(address) => Self::Path(address.to_owned()),
                _ => Self::Repository(Remote::Url(Remote::url(address)?.public())),
            });
        };
        let known = WebKind::ALL.into_iter().find(|known| known.name() == kind);
        let known = known.with_context(|| format!("{kind:?} is not a kind of source that this version knows"))?;
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self::Web(without_login(&url.with_context(|| format!("{address:?} is not an HTTP address"))?), known))
    }

    fn is_git(&self) -> bool {
        matches!(self, Self::LocalRepository(_) | Self::Repository(_))
    }
}

/// The source as a user would type it.
impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&match (self.reference(), self.folder()) {
            (None, None) => self.address(),
            (Some(reference), None) => format!("{}#{reference}", self.address()),
            (reference, Some(folder)) => format!("{}#{}:{folder}", self.address(), reference.unwrap_or_default()),
        })
    }
}

/// A stored path starts with `.`, unless it is on another Windows drive.
fn is_path(address: &str) -> bool {
    matches!(address.split('/').next(), Some("." | "..")) || is_on_a_drive(Path::new(address))
}

fn is_on_a_drive(path: &Path) -> bool {
    matches!(path.components().next(), Some(Component::Prefix(_)))
}

fn stored_path(path: &Path, base: &Path) -> Result<String> {
    let is_reachable = path.components().next() == base.components().next();
    let relative = pathdiff::diff_paths(path, base).filter(|_| is_reachable);
    let Some(text) = relative.as_deref().unwrap_or(path).to_str() else {
        bail!("the path {path:?} is not UTF-8, so a lock cannot name it; rename the folder");
    };
    Ok(match text.replace(std::path::MAIN_SEPARATOR, "/") {
        _ if relative.is_none() => text.to_owned(),
        same if same.is_empty() => ".".to_owned(),
        climbs if is_path(&climbs) => climbs,
        inside => format!("./{inside}"),
    })
}
