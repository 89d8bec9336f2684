//! SHA-256 of contents, the same whether or not git has turned line ends into CRLF.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Hash([u8; 32]);

impl Hash {
    /// A file with no NUL byte is text, and its CRLFs count as LF.
    pub fn of_content(bytes: &[u8]) -> Self {
        let mut hasher = Sha256::new();
        let mut done = 0;
        if memchr::memchr(b'\r', bytes).is_some() && memchr::memchr(0, bytes).is_none() {
            for at in memchr::memmem::find_iter(bytes, b"\r\n") {
                hasher.update(&bytes[done..at]);
                done = at + 1;
            }
        }
        hasher.update(&bytes[done..]);
        Self(hasher.finalize().into())
    }

    /// One hash for a set of files: each path, a NUL, and its 32 bytes of hash.
    pub fn of_files<'a>(files: impl Iterator<Item = (&'a str, &'a super::File)>) -> std::io::Result<Self> {
        let mut hasher = Sha256::new();
        for (path, file) in files {
            hasher.update(path);
            hasher.update([0]);
            hasher.update(file.hash()?.0);
        }
        Ok(Self(hasher.finalize().into()))
    }

    /// The first twelve digits, for messages and folder names.
    pub fn short(self) -> String {
        hex::encode(&self.0[..6])
    }

    /// Lends the written form. A receipt has thousands, so this allocates nothing.
    fn with_text<T>(&self, take: impl FnOnce(&str) -> T) -> T {
        let mut text = [0; PREFIX.len() + 64];
        let (prefix, digits) = text.split_at_mut(PREFIX.len());
        prefix.copy_from_slice(PREFIX.as_bytes());
        hex::encode_to_slice(self.0, digits).expect("32 bytes make 64 digits");
        take(std::str::from_utf8(&text).expect("the digits are ASCII"))
    }
}

const PREFIX: &str = "sha256:";

impl From<Hash> for String {
    fn from(hash: Hash) -> Self {
        hash.with_text(str::to_owned)
    }
}

impl Serialize for Hash {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_text(|text| serializer.serialize_str(text))
    }
}

impl TryFrom<String> for Hash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "a hash is `sha256:` and 64 hexadecimal digits";
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.strip_prefix(PREFIX).ok_or(EXPECTED)?, &mut bytes).map_err(|_| EXPECTED)?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| formatter.write_str(text))
    }
}
