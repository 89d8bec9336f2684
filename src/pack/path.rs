//! A path that cannot leave the folder it is relative to.

use std::borrow::{Borrow, Cow};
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
        names(text).all(is_name).then(|| Self(text.into()))
    }

    /// Follows a relative path that may hold `.` and `..`. `None` when it leaves the root.
    pub fn join(&self, relative: &str) -> Option<Self> {
        if relative.starts_with('/') {
            return None;
        }
        let mut path = String::with_capacity(self.0.len() + relative.len() + 1);
        path.push_str(&self.0);
        for name in names(relative) {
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
        Self(self.ancestors().next_back().unwrap_or_default().into())
    }

    /// The folders above this path, outermost first, without the root.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = &str> {
        slashes(&self.0).map(|at| &self.0[..at])
    }

    pub fn file_name(&self) -> &str {
        &self.0[slashes(&self.0).next_back().map_or(0, |at| at + 1)..]
    }

    pub fn top(&self) -> &str {
        self.ancestors().next().unwrap_or(&self.0)
    }

    pub fn has_extension(&self, extensions: &[&str]) -> bool {
        let last = self.0.bytes().rposition(|byte| matches!(byte, b'.' | b'/'));
        let found = last.and_then(|at| self.0[at..].strip_prefix('.'));
        found.is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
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
        let mut path = PathBuf::with_capacity(root.as_os_str().len() + self.0.len() + 1);
        path.push(root);
        match self.as_str() {
            "" => {}
            whole if cfg!(unix) => path.push(whole),
            whole => path.extend(names(whole)),
        }
        path
    }

    /// Why Windows cannot store this path.
    pub fn windows_fault(&self) -> Option<String> {
        names(&self.0).find_map(|name| {
            if let Some(bad) = name.bytes().find(|byte| matches!(byte, b'<' | b'>' | b':' | b'"' | b'|' | b'?' | b'*'))
            {
                return Some(format!("Windows forbids `{}` in a name", char::from(bad)));
            }
            if matches!(name.as_bytes(), [.., b'.' | b' ']) {
                return Some("Windows drops a final dot or space".to_owned());
            }
            let stem = name[..name.bytes().position(|byte| byte == b'.').unwrap_or(name.len())].trim_end();
            is_device(stem).then(|| format!("Windows reserves the name `{stem}`"))
        })
    }
}

/// The offset of each `/`. On text as short as a path, this is several times as fast as `str`'s searches.
pub fn slashes(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    text.bytes().enumerate().filter(|&(_, byte)| byte == b'/').map(|(at, _)| at)
}

/// The text between the slashes.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = slashes(text).next();
        rest = end.map(|at| &text[at + 1..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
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
    fold(text).into_owned()
}

/// The same, with no copy of a name that is already in that form.
pub fn fold(text: &str) -> Cow<'_, str> {
    match text.is_ascii() {
        true if text.bytes().any(|byte| byte.is_ascii_uppercase()) => text.to_ascii_lowercase().into(),
        true => text.into(),
        false => text.nfc().collect::<String>().to_lowercase().into(),
    }
}

/// Pairs of files or folders that such a file system cannot hold side by side.
pub fn case_collisions<'a>(paths: impl Iterator<Item = &'a PackPath>) -> Vec<(&'a str, &'a str)> {
    let mut seen = HashMap::with_capacity(2 * paths.size_hint().0);
    let mut collisions = Vec::new();
    let mut previous = &PackPath::root();
    for path in paths {
        for name in path.ancestors().filter(|folder| !previous.is_within(folder)).chain([path.as_str()]) {
            let first = *seen.entry(fold(name)).or_insert(name);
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
        if names(&text).all(is_name) {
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
