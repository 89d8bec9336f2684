//! `pack.toml`.

use std::collections::BTreeMap;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::{Error, MANIFEST_FILE, PackPath, Result, limits, name, text};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub author: Option<String>,
    pub license: Option<String>,
    /// The skill that leads to the others. A bundle is named after it.
    pub router: Option<String>,
    /// The skill that holds the shared files of a copy install, once, for all the others.
    pub home: Option<String>,
    /// A first prompt to try, shown after an install.
    pub prompt: Option<String>,
    /// Folders at the root that any skill may name without `../`.
    pub shared: Vec<String>,
    /// When given, the only files and folders that belong to the pack.
    pub include: Vec<String>,
    /// Patterns, as in `.gitignore`, for what does not belong to it.
    pub exclude: Vec<String>,
    /// Files and folders to ship with a skill that does not name them.
    pub extra: BTreeMap<String, Vec<String>>,
    pub lint: LintSettings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LintSettings {
    pub profile: Option<String>,
    pub exclude: Vec<String>,
    pub rules: BTreeMap<String, Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Off,
    Info,
    Warning,
    Error,
}

pub struct Filter {
    include: Vec<PackPath>,
    exclude: Gitignore,
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::utf8(bytes).map_err(|error| Error::Manifest(error.to_string()))?;
        let mut manifest: Self =
            toml::from_str(text).map_err(|error| Error::Manifest(text::toml_error(text, &error)))?;
        if let Some(bad) = manifest.name.as_ref().filter(|found| !name::is_safe(found)) {
            return Err(Error::Manifest(format!("the name {bad:?} must be 1 to 64 letters, digits, `-`, `_` or `.`")));
        }
        let lists = [&mut manifest.shared, &mut manifest.include].into_iter().chain(manifest.extra.values_mut());
        for written in lists.flatten() {
            let path = PackPath::root().join(&written.replace('\\', "/")).filter(|path| !path.is_root());
            let path = path.ok_or_else(|| Error::Manifest(format!("{written:?} must be a path inside the pack")))?;
            *written = path.to_string();
        }
        Ok(manifest)
    }

    pub fn filter(&self) -> Result<Filter> {
        let include = self.include.iter().map(|path| PackPath::root().child(path)).collect();
        Ok(Filter { include, exclude: patterns(&self.exclude)? })
    }
}

impl Default for Manifest {
    fn default() -> Self {
        Self {
            name: None,
            version: None,
            description: None,
            author: None,
            license: None,
            router: None,
            home: None,
            prompt: None,
            shared: ["references", "scripts", "templates", "assets"].map(String::from).into(),
            include: Vec::new(),
            exclude: Vec::new(),
            extra: BTreeMap::new(),
            lint: LintSettings::default(),
        }
    }
}

impl Filter {
    pub fn keeps(&self, path: &PackPath, is_folder: bool) -> bool {
        let leads_to = |included: &PackPath| path.is_within(included) || (is_folder && included.is_within(path));
        let included = self.include.is_empty() || self.include.iter().any(leads_to);
        is_manifest(path) || (included && !matches(&self.exclude, path, is_folder))
    }
}

pub fn is_manifest(path: &PackPath) -> bool {
    path.eq_ignore_ascii_case(MANIFEST_FILE)
}

pub fn patterns(lines: &[String]) -> Result<Gitignore> {
    limits::MANIFEST_PATTERNS.check("`exclude` in pack.toml", lines.len() as u64)?;
    let invalid = |error: ignore::Error| Error::Manifest(error.to_string());
    let mut builder = GitignoreBuilder::new(".");
    for line in lines {
        builder.add_line(None, line.strip_prefix("./").unwrap_or(line)).map_err(invalid)?;
    }
    builder.build().map_err(invalid)
}

pub fn matches(patterns: &Gitignore, path: &PackPath, is_folder: bool) -> bool {
    !patterns.is_empty() && patterns.matched_path_or_any_parents(path.as_str(), is_folder).is_ignore()
}

impl Level {
    pub fn label(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}
