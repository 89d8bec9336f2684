//! Asks a repository for the names of its branches and tags, without fetching anything.

use anyhow::{Context, Result};
use semver::Version;

use super::git::Git;
use super::{Remote, Source};

impl Source {
    /// The highest version tag above the one that this source is pinned to.
    ///
    /// Tags are compared only with those of the same prefix, and a release is never followed by a pre-release.
    pub fn newer_tag(&self) -> Result<Option<String>> {
        let Self::Git { remote, reference: Some(reference), .. } = self else { return Ok(None) };
        let pinned = reference.strip_prefix("refs/tags/").unwrap_or(reference);
        let Some((prefix, current)) = version(pinned) else { return Ok(None) };
        let tags = list(remote, &["--tags"])?;
        if !tags.iter().any(|tag| tag == pinned) {
            return Ok(None);
        }
        let newer = tags.iter().filter_map(|tag| {
            let (other_prefix, other) = version(tag)?;
            let is_candidate = other_prefix == prefix && (other.pre.is_empty() || !current.pre.is_empty());
            (is_candidate && other.cmp_precedence(&current).is_gt()).then_some((other, tag))
        });
        Ok(newer.max().map(|(_, tag)| tag.clone()))
    }
}

pub fn branches_and_tags(remote: &Remote) -> Result<Vec<String>> {
    list(remote, &["--heads", "--tags"])
}

/// Whether git finds a repository at the address.
pub fn is_repository(remote: &Remote) -> bool {
    ls_remote(remote, &[], &["HEAD"]).is_ok_and(|listing| !listing.is_empty())
}

fn list(remote: &Remote, kinds: &[&str]) -> Result<Vec<String>> {
    let listing = ls_remote(remote, &[&["--refs"], kinds].concat(), &[])
        .with_context(|| format!("cannot list the branches and tags of {}", remote.public()))?;
    Ok(listing.lines().filter_map(|line| Some(line.splitn(3, '/').nth(2)?.to_owned())).collect())
}

fn ls_remote(remote: &Remote, options: &[&str], patterns: &[&str]) -> Result<String> {
    // An empty folder, so that no repository's own configuration is read.
    let empty = tempfile::tempdir()?;
    Git(empty.path()).ask(&[&["ls-remote"], options].concat(), remote, patterns)
}

/// Splits a tag such as `v1.2` or `kit-2.0.0-rc.1` into its prefix, less any `v`, and its version.
fn version(tag: &str) -> Option<(&str, Version)> {
    let mut starts = tag.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| tag.split_at(at));
    starts.find_map(|(prefix, rest)| {
        let prefix = prefix.strip_suffix(['v', 'V']).unwrap_or(prefix);
        let (numbers, suffix) = rest.split_at(rest.find(['-', '+']).unwrap_or(rest.len()));
        let mut numbers = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
        numbers.resize(numbers.len().max(3), 0);
        let [major, minor, patch] = numbers[..] else { return None };
        let version = Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok()?;
        (!prefix.ends_with(|c: char| c.is_alphanumeric() || c == '.')).then_some((prefix, version))
    })
}
