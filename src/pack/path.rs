//! A path that cannot leave the folder it is relative to.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// Names joined by `/`. No name is empty, `.` or `..`, or holds a backslash or a control character.
/// The empty path is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct PackPath(Arc<str>);

impl PackPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn new(text: &str) -> Option<Self> {
        text.split('/').all(is_name).then(|| Self(text.into()))
    }

    /// Follows a relative path that may hold `.` and `..`. `None` when it leaves the root.
    pub fn join(&self, relative: &str) -> Option<Self> {
        if relative.starts_with('/') {
            return None;
        }
        let mut path = String::with_capacity(self.0.len() + relative.len() + 1);
        path.push_str(&self.0);
        for name in relative.split('/') {
            match name {
                "" | "." => {}
                ".." if path.is_empty() => return None,
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                _ if !is_name(name) => return None,
                _ => {
                    if !path.is_empty() {
                        path.push('/');
                    }
                    path.push_str(name);
                }
            }
        }
        Some(Self(path.into()))
    }

    /// Appends names that are known to be valid: literals, skill names, or part of another `PackPath`.
    pub fn child(&self, names: &str) -> Self {
        self.join(names).expect("the names come from a valid path")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.rfind('/').unwrap_or(0)].into())
    }

    /// The folders above this path, outermost first, without the root.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.match_indices('/').map(|(at, _)| &self.0[..at])
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn top(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn has_extension(&self, extensions: &[&str]) -> bool {
        let found = self.file_name().rsplit_once('.');
        found.is_some_and(|(_, found)| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
    }

    pub fn is_markdown(&self) -> bool {
        self.has_extension(&["md", "markdown", "mdx"])
    }

    /// The part below `folder`, which is empty for the folder itself.
    pub fn below(&self, folder: &str) -> Option<&str> {
        match self.0.strip_prefix(folder)? {
            rest if folder.is_empty() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix('/'),
        }
    }

    pub fn is_within(&self, folder: &str) -> bool {
        self.below(folder).is_some()
    }

    /// How a file in `folder` would write this path.
    pub fn seen_from(&self, folder: &Self) -> String {
        relative(Path::new(self.as_str()), Path::new(folder.as_str()))
    }

    pub fn on_disk(&self, root: &Path) -> PathBuf {
        let mut path = root.to_owned();
        path.extend(self.0.split_terminator('/'));
        path
    }

    /// Why Windows cannot store this path.
    pub fn windows_fault(&self) -> Option<String> {
        self.0.split_terminator('/').find_map(|name| {
            if let Some(bad) = name.chars().find(|c| matches!(c, '<' | '>' | ':' | '"' | '|' | '?' | '*')) {
                return Some(format!("Windows forbids `{bad}` in a name"));
            }
            if name.ends_with(['.', ' ']) {
                return Some("Windows drops a final dot or space".to_owned());
            }
            let stem = name.split('.').next().unwrap_or(name).trim_end();
            is_device(stem).then(|| format!("Windows reserves the name `{stem}`"))
        })
    }
}

/// The path from the folder `from` to `to`, with forward slashes. It is `to` itself when they have no common root.
pub fn relative(to: &Path, from: &Path) -> String {
    let is_other_drive = to.is_absolute() && to.components().next() != from.components().next();
    match pathdiff::diff_paths(to, from).filter(|_| !is_other_drive) {
        Some(path) if path.as_os_str().is_empty() => ".".to_owned(),
        Some(path) => path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"),
        None => to.to_string_lossy().into_owned(),
    }
}

/// What a file system that ignores letter case and Unicode form takes a name to be.
pub fn folded(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfc().collect::<String>().to_lowercase() }
}

/// Pairs of files or folders that such a file system cannot hold side by side.
pub fn case_collisions<'a>(paths: impl Iterator<Item = &'a PackPath>) -> Vec<(&'a str, &'a str)> {
    let mut seen = HashMap::new();
    let mut collisions = Vec::new();
    let mut previous = &PackPath::root();
    for path in paths {
        for name in path.ancestors().filter(|folder| !previous.is_within(folder)).chain([path.as_str()]) {
            let first = *seen.entry(folded(name)).or_insert(name);
            if first != name {
                collisions.push((first, name));
                break;
            }
        }
        previous = path;
    }
    collisions.dedup();
    collisions
}

fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && !name.bytes().any(|byte| byte == b'\\' || byte.is_ascii_control())
        && (name.is_ascii() || !name.contains(char::is_control))
}

fn is_device(stem: &str) -> bool {
    let is = |found: &[u8], names: &[&str]| names.iter().any(|name| found.eq_ignore_ascii_case(name.as_bytes()));
    match stem.as_bytes() {
        [port @ .., b'1'..=b'9'] => is(port, &["com", "lpt"]),
        other => is(other, &["con", "prn", "aux", "nul"]),
    }
}

impl TryFrom<String> for PackPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.split('/').all(is_name) {
            return Ok(Self(text.into()));
        }
        Err(format!("{text:?} is not a relative path that stays inside its folder"))
    }
}

impl Serialize for PackPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl Deref for PackPath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for PackPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for PackPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(if self.is_root() { "." } else { &self.0 })
    }
}
