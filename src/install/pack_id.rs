//! The name that a pack is installed under.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::Serialize;

use crate::pack::name;

/// Unique within a lock or a receipt, and safe to use as a folder's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PackId(String);

impl PackId {
    pub fn new(text: &str) -> Result<Self, String> {
        if name::is_safe(text) { Ok(Self(text.to_owned())) } else { Err(format!("{text:?} is not a valid name")) }
    }

    /// The id that is nearest to any text.
    pub fn nearest(text: &str) -> Self {
        Self::new(text).unwrap_or_else(|_| Self(name::slug(text)))
    }
}

impl Deref for PackId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for PackId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for PackId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
