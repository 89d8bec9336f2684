//! The address of a git repository, and the names of its branches, tags and commits.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use url::Url;

const SCHEMES: &[&str] = &["https", "http", "ssh", "git", "file"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remote {
    /// Exactly as it was written, because git matches the user's URL rewrites against that text.
    Url(String),
    Local(PathBuf),
}

impl Remote {
    /// Accepts only what git takes as a plain address: no option, and no helper that runs a command.
    pub fn url(text: &str) -> Result<Self> {
        let is_option = |name: &str| name.starts_with('-');
        let is_plain = |url: &Url| {
            SCHEMES.contains(&url.scheme()) && !is_option(url.username()) && !url.host_str().is_some_and(is_option)
        };
        match parse(text) {
            Some(url) if is_plain(&url) && !text.starts_with([' ', '-']) && !text.contains(char::is_control) => {
                Ok(Self::Url(text.to_owned()))
            }
            // An address that cannot be parsed may still hold a password.
            _ => bail!(
                "{} is not a git address; use https://, http://, ssh://, git://, file:// or user@host:path",
                if text.contains("://") && text.contains('@') { "the source".to_owned() } else { format!("{text:?}") }
            ),
        }
    }

    pub fn for_git(&self) -> &OsStr {
        match self {
            Self::Url(url) => url.as_ref(),
            // Git cannot read the long form that Windows gives a canonical path.
            Self::Local(path) => dunce::simplified(path).as_ref(),
        }
    }

    /// The address without a password or token, for messages and the lock.
    pub fn public(&self) -> String {
        let text = self.for_git().to_string_lossy();
        match Url::parse(&text) {
            Ok(url) if has_login(&url) => without_login(&url).into(),
            _ => text.into(),
        }
    }

    /// The repository's name. Many are called `skills`, and those take their owner's name too.
    pub fn name(&self) -> String {
        let text = self.public();
        let mut names = without_suffix(&text).rsplit(['/', ':', '\\']).filter(|name| !name.is_empty());
        match (names.next().unwrap_or("pack"), names.next(), self) {
            ("skills", Some(owner), Self::Url(url)) if !url.starts_with("file:") => format!("{owner}-skills"),
            (name, ..) => name.to_owned(),
        }
    }
}

/// Reads a URL, or git's short form of an SSH address, `user@host:path`.
pub fn parse(text: &str) -> Option<Url> {
    if text.contains("://") {
        return Url::parse(text).ok();
    }
    let end_of_host = text.find("]:").map(|bracket| bracket + 1).or(text.find(':'))?;
    let (host, path) = (&text[..end_of_host], &text[end_of_host + 1..]);
    if host.is_empty() || host.contains('/') || path.starts_with([':', '-']) {
        return None;
    }
    Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()
}

/// The user name of an SSH address is no secret. That of an HTTP address is often a token.
pub fn has_login(url: &Url) -> bool {
    url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty())
}

pub fn without_login(url: &Url) -> Url {
    let mut public = url.clone();
    // These fail only for an address with no host, which has no login either.
    _ = public.set_password(None);
    if url.scheme().starts_with("http") {
        _ = public.set_username("");
    }
    public
}

pub fn without_suffix(address: &str) -> &str {
    address.trim_end_matches('/').trim_end_matches(".git")
}

pub fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn checked_reference(text: &str) -> Result<String> {
    let is_odd = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
    if text.is_empty()
        || text.starts_with(['-', '+'])
        || text.contains(is_odd)
        || text.contains("..")
        || text.contains("@{")
    {
        bail!("{text:?} is not the name of a branch, tag or commit");
    }
    Ok(text.to_owned())
}
