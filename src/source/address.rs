//! Reads a source as a user types it.

use std::path::Path;

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use url::Url;

use super::remote::{checked_reference, is_commit};
use super::{BUILT_IN, Remote, Source, refs};
use crate::pack::{MANIFEST_FILE, PackPath, SKILL_FILE};

const ARCHIVE_ENDINGS: &[&str] = &[".zip", ".skill", ".tar.gz", ".tgz", ".tar"];

impl Source {
    /// For commands that take a whole pack.
    pub fn parse(typed: &Path) -> Result<Self> {
        Ok(Self::parse_with_skills(typed)?.0)
    }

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
        if let Some(page) = browser_page(place)? {
            // After a page's address, `#` leads to a heading or a line.
            return Ok(page);
        }
        let (remote, skills) = if Path::new(place).is_dir() {
            (Remote::Local(fs_err::canonicalize(place)?), Vec::new())
        } else if let Some(shorthand) = shorthand(place)? {
            shorthand
        } else if place.contains(':') && place.get(1..2) != Some(":") {
            (Remote::url(place)?, Vec::new())
        } else {
            bail!("`{text}` does not exist. A source is a folder, an archive, a web address, a git URL or owner/repo");
        };
        let (reference, folder) = fragment.map_or(Ok((None, None)), reference_and_folder)?;
        Ok((Self::Git { remote, reference, folder }, skills))
    }

    pub fn stored(text: &str, reference: Option<&str>, is_git: bool, base: &Path) -> Result<Self> {
        super::Origin::new(text, None, None, reference, is_git).map_err(anyhow::Error::msg)?.locate(base)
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
    if !is_name || is_archive(text) || Path::new(owner).exists() {
        return Ok(None);
    }
    let skills = match rest.strip_prefix('@') {
        Some("") => bail!("`{text}` names no skill after its `@`"),
        Some(skill) => vec![skill.to_owned()],
        None => skills_at(rest)?,
    };
    Ok(Some((github(owner, repository), skills)))
}

fn github(owner: &str, repository: &str) -> Remote {
    Remote::Url(format!("https://github.com/{owner}/{}.git", repository.trim_end_matches(".git")))
}

/// A folder or a file of a repository, as GitHub, GitLab, Gitea, Forgejo or Bitbucket shows it.
fn browser_page(text: &str) -> Result<Option<(Source, Vec<String>)>> {
    let has_host = text.starts_with("github.com/") && !Path::new("github.com").exists();
    let parsed = Url::parse(&if has_host { format!("https://{text}") } else { text.to_owned() });
    let Some(mut url) = parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https")) else { return Ok(None) };
    let path = url.path().to_owned();
    let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    let is_ref_kind = |name: &str| matches!(name, "branch" | "tag" | "commit");
    let dash = names.iter().position(|name| *name == "-").unwrap_or(0);
    let (repository, rest) = match (url.host_str(), &names[..]) {
        (Some("raw.githubusercontent.com"), [_, _, "refs", "heads" | "tags", rest @ ..] | [_, _, rest @ ..]) => {
            url.set_host(Some("github.com"))?;
            (&names[..2], rest)
        }
        (_, [_, _, "tree" | "blob" | "commit", rest @ ..] | [_, _, "releases", "tag", rest @ ..]) => {
            (&names[..2], rest)
        }
        (_, [_, _, "src", kind, rest @ ..]) if is_ref_kind(kind) => (&names[..2], rest),
        (Some("bitbucket.org"), [_, _, "src", rest @ ..]) => (&names[..2], rest),
        _ if dash >= 2 && matches!(names.get(dash + 1), Some(&("tree" | "blob" | "commit" | "tags"))) => {
            (&names[..dash], &names[dash + 2..])
        }
        (Some("github.com"), [_, _]) if has_host || url.query().is_some() => (&names[..], &[][..]),
        _ => return Ok(None),
    };
    url.set_path(&format!("{}.git", repository.join("/").trim_end_matches(".git")));
    url.set_query(None);
    let remote = Remote::url(url.as_str())?;
    let rest = percent_decode_str(&rest.join("/")).decode_utf8_lossy().into_owned();
    let (reference, path) = split_reference(&remote, &rest)?;
    let reference = (!matches!(reference, "" | "HEAD")).then(|| checked_reference(reference)).transpose()?;
    Ok(Some((Source::Git { remote, reference, folder: None }, skills_at(path)?)))
}

/// Splits `REF/PATH`. A branch's name may hold slashes, and only the repository knows where it ends.
fn split_reference<'a>(remote: &Remote, text: &'a str) -> Result<(&'a str, &'a str)> {
    let Some((first, path)) = text.split_once('/') else { return Ok((text, "")) };
    if matches!(first, "main" | "master" | "HEAD") || is_commit(first) {
        return Ok((first, path));
    }
    let known = refs::branches_and_tags(remote)?;
    let ends = text.match_indices('/').map(|(at, _)| at).chain([text.len()]);
    let end = ends.rev().find(|&end| known.iter().any(|name| *name == text[..end]));
    Ok(end.map_or((first, path), |end| text.split_at(end)))
}

/// The `--skill` word for a path in a repository. The root stands for every skill, and needs none.
fn skills_at(path: &str) -> Result<Vec<String>> {
    let mut path = inside(path)?;
    if [SKILL_FILE, MANIFEST_FILE, "README.md"].iter().any(|name| path.file_name().eq_ignore_ascii_case(name)) {
        path = path.parent();
    }
    Ok(if path.is_root() { Vec::new() } else { vec![format!("./{path}")] })
}

fn inside(path: &str) -> Result<PackPath> {
    PackPath::root().join(path.trim_matches('/')).with_context(|| format!("{path:?} is not a path inside a repository"))
}

fn is_archive(name: &str) -> bool {
    ARCHIVE_ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}
