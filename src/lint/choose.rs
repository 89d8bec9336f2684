//! Chooses a profile, and puts the pack's own settings on top.

use super::Profile;
use super::rules::{self, fields, keys, upload};
use crate::pack::manifest::Level;
use crate::pack::{Error, Manifest, Result, name};

/// The profiles that are not a target's.
const GENERAL: &[&str] = &["default", "spec", "upload"];

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error(
        "there is no profile `{name}`.{hint}\nThe profiles are default, spec, upload and each name in `skillpack targets`"
    )]
    Unknown { name: String, hint: String },
    #[error("`lint` in the target `{0}` is not valid")]
    Row(String, #[source] Box<toml::de::Error>),
    #[error(transparent)]
    Settings(#[from] Error),
}

impl Profile {
    /// The profile that was named, or the pack's own, with the pack's settings on top.
    pub fn choose(
        named: Option<&str>,
        manifest: &Manifest,
        targets: Vec<String>,
        row: impl FnOnce(&str) -> Option<toml::Table>,
    ) -> std::result::Result<Self, ProfileError> {
        let name = named.or(manifest.lint.profile.as_deref()).unwrap_or("default");
        let profile = match Self::general(&name.to_lowercase()) {
            Some(profile) => profile,
            None => {
                let known = GENERAL.iter().copied().chain(targets.iter().map(String::as_str));
                let unknown = || ProfileError::Unknown { name: name.to_owned(), hint: name::suggestion(name, known) };
                let parsed = row(name).ok_or_else(unknown)?.try_into();
                parsed.map_err(|error| ProfileError::Row(name.to_owned(), Box::new(error)))?
            }
        };
        Ok(Self { targets, ..profile }.with_settings(manifest)?)
    }

    pub fn general(name: &str) -> Option<Self> {
        let mut errors =
            vec![&keys::UNKNOWN_KEY, &keys::MISSPELT_KEY, &fields::NON_STRING_METADATA, &fields::NON_STRING_FIELD];
        match name {
            "default" => return Some(Self::default()),
            "spec" => {}
            "upload" => errors.push(&upload::UPLOAD_REJECTED),
            _ => return None,
        }
        let rules = errors.into_iter().map(|rule| (rule.name.to_owned(), Level::Error)).collect();
        Some(Self { rules, spec_only: true, ..Self::default() })
    }

    pub fn with_settings(mut self, manifest: &Manifest) -> Result<Self> {
        for (rule, &level) in &manifest.lint.rules {
            if rules::find(rule).is_none() {
                let hint = name::suggestion(rule, rules::ALL.iter().map(|rule| rule.name));
                return Err(Error::Manifest(format!("[lint.rules] names `{rule}`, and there is no such rule.{hint}")));
            }
            self.rules.insert(rule.clone(), level);
        }
        Ok(self)
    }
}
