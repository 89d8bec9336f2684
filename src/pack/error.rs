//! Why a pack could not be read.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(
        "{what} is past the limit of {limit}; remove it, leave it out with `exclude` in pack.toml, or name a smaller folder on disk"
    )]
    Limit { what: String, limit: &'static str },
    #[error("a skill needs the folder {folder}, and {why}; fix that, or leave it out with `exclude` in pack.toml")]
    Unread { folder: String, why: String },
    #[error("pack.toml is not valid: {0}")]
    Manifest(String),
}
