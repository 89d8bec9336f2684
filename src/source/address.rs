//! Reads a source as a user types it.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::remote::checked_reference;
use super::{BUILT_IN, Remote, Source, archive, web_address};
use crate::pack::{MANIFEST_FILE, PackPath, SKILL_FILE};

impl Source {
    /// The source, and the part of it that the address picks out, as words for `--skill`.
    ///
    /// Something on disk wins over every other reading, so a local path never reaches a network.
    pub fn parse_with_skills(typed: &Path) -> Result<(Self, Vec<String>)> {
        if typed.exists() {
            return Ok((on_disk(typed)?, Vec::new()));
        }
        let text = typed.to_string_lossy();
        if text == BUILT_IN {
            return Ok((Self::BuiltIn, Vec::new()));
        }
        let (place, fragment) = text.rsplit_once('#').map_or((&*text, None), |(place, rest)| (place, Some(rest)));
        if let Some(found) = web_address::parse(place, fragment)? {
            return Ok(found);
        }
        let (remote, skills) = if Path::new(place).is_dir() {
            (Remote::Local(fs_err::canonicalize(place)?), Vec::new())
        } else if let Some(shorthand) = shorthand(place)? {
            shorthand
        } else if place.contains(':') && place.get(1..2) != Some(":") {
            (Remote::url(place)?, Vec::new())
        } else {
            bail!(
                "`{text}` does not exist. A source is a folder, an archive, an address with https://, a git URL or owner/repo"
            );
        };
        let (reference, folder) = fragment.map_or(Ok((None, None)), reference_and_folder)?;
        Ok((Self::Git { remote, reference, folder }, skills))
    }
}

fn on_disk(typed: &Path) -> Result<Source> {
    let path = fs_err::canonicalize(typed)?;
    let is_part = |name: &str| path.is_file() && path.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name));
    let is_bare = path.join("HEAD").is_file() && path.join("objects").is_dir() && path.join("refs").is_dir();
    Ok(match path.parent() {
        Some(folder) if is_part(SKILL_FILE) || is_part(MANIFEST_FILE) => Source::Path(folder.to_owned()),
        _ if is_bare => Source::Git { remote: Remote::Local(path), reference: None, folder: None },
        _ => Source::Path(path),
    })
}

/// What follows `#`: `REF`, `REF:FOLDER` or `:FOLDER`.
fn reference_and_folder(fragment: &str) -> Result<(Option<String>, Option<PackPath>)> {
    let Some((reference, folder)) = fragment.split_once(':') else {
        return Ok((Some(checked_reference(fragment)?), None));
    };
    let reference = (!reference.is_empty()).then(|| checked_reference(reference)).transpose()?;
    Ok((reference, Some(inside(folder)?).filter(|folder| !folder.is_root())))
}

/// `owner/repo`, `owner/repo/PATH` or `owner/repo@SKILL`, unless `owner` is a folder here: then it is a mistyped path.
fn shorthand(text: &str) -> Result<Option<(Remote, Vec<String>)>> {
    let Some((owner, rest)) = text.split_once('/') else { return Ok(None) };
    let (repository, rest) = rest.split_at(rest.find(['/', '@']).unwrap_or(rest.len()));
    let is_made_of = |name: &str, extra: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    let is_name = is_made_of(owner, "-") && !owner.starts_with('-') && is_made_of(repository, "-_.");
    if !is_name || archive::stem(text).is_some() || Path::new(owner).exists() {
        return Ok(None);
    }
    let skills = match rest.strip_prefix('@') {
        Some("") => bail!("`{text}` names no skill after its `@`"),
        // No skill has a dot in its name.
        Some(tag) if tag.contains('.') && tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()) => {
            bail!("`@` names a skill; for the tag {tag}, write {owner}/{repository}#{tag}")
        }
        Some(skill) => vec![skill.to_owned()],
        None => skills_at(rest)?,
    };
    Ok(Some((github(owner, repository), skills)))
}

pub fn github(owner: &str, repository: &str) -> Remote {
    Remote::Url(format!("https://github.com/{owner}/{}.git", repository.trim_end_matches(".git")))
}

/// The `--skill` word for a path in a repository. The root stands for every skill, and needs none.
pub fn skills_at(path: &str) -> Result<Vec<String>> {
    let mut path = inside(path)?;
    if [SKILL_FILE, MANIFEST_FILE, "README.md"].iter().any(|name| path.file_name().eq_ignore_ascii_case(name)) {
        path = path.parent();
    }
    Ok(if path.is_root() { Vec::new() } else { vec![format!("./{path}")] })
}

fn inside(path: &str) -> Result<PackPath> {
    PackPath::root().join(path.trim_matches('/')).with_context(|| format!("{path:?} is not a path inside a repository"))
}
