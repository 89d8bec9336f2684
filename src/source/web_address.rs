//! Tells what an `http` or `https` address stands for: a page of a git host, a download, or a site with an index.

use std::path::Path;

use anyhow::{Result, bail};
use percent_encoding::percent_decode_str;
use url::Url;

use super::address::{github, skills_at};
use super::archive::{self, Format, HEAD_BYTES, is_skill_file};
use super::downloads::parse_digest;
use super::http::Client;
use super::remote::{checked_reference, is_commit, without_login};
use super::web::{Web, WebKind};
use super::{Remote, Source, index, refs};

/// On these hosts, an address that is nothing else is a repository.
const GIT_HOSTS: &[&str] = &["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];
/// A directory of the skills on GitHub, whose pages are `/OWNER/REPO/SKILL`.
const DIRECTORY: &str = "skills.sh";

type Found = (Source, Vec<String>);

/// `None` leaves the address to git. The server is asked only when the address's form does not decide.
pub fn parse(text: &str, fragment: Option<&str>) -> Result<Option<Found>> {
    let is_known = |host: &str| (GIT_HOSTS.contains(&host) || host == DIRECTORY) && !Path::new(host).exists();
    let lacks_scheme = text.split_once('/').is_some_and(|(host, _)| is_known(host));
    let parsed = Url::parse(&if lacks_scheme { format!("https://{text}") } else { text.to_owned() });
    let Some(url) = parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https")) else { return Ok(None) };
    let digest = fragment.filter(|fragment| fragment.starts_with("sha256=")).map(parse_digest).transpose()?;
    let web = |url, kind, skills| Ok(Some((Source::Web(Web { url, kind, digest: digest.clone() }), skills)));
    let names: Vec<_> = url.path().split('/').filter(|name| !name.is_empty()).collect();
    let last = names.last().copied().unwrap_or_default();
    let is_git_host = url.host_str().is_some_and(|host| GIT_HOSTS.contains(&host));
    let has_ref = fragment.is_some() && digest.is_none();

    if let (Some("github.com"), [owner, repository, "blob", rest @ ..], Some(_)) =
        (url.host_str(), &names[..], archive::stem(last))
    {
        return web(with_path(&url, &[&[*owner, *repository, "raw"], rest].concat()), WebKind::Archive, Vec::new());
    }
    if let (Some(DIRECTORY), [owner, repository, skills @ ..]) =
        (url.host_str().map(|host| host.trim_start_matches("www.")), &names[..])
        && skills.len() <= 1
        && !owner.contains('.')
    {
        let source = Source::Git { remote: github(owner, repository), reference: None, folder: None };
        return Ok(Some((source, skills.iter().map(|skill| skill.to_string()).collect())));
    }
    // Repositories are called `NAME.skill` too.
    let may_be_repository = has_ref || (last.ends_with(".skill") && (!is_git_host || names.len() == 2));
    if archive::stem(last).is_some() && !may_be_repository {
        return web(url.clone(), WebKind::Archive, Vec::new());
    }
    if let Some((repository, rest)) = browser_page(&url, &names) {
        // After a page's address, `#` leads to a heading or a line.
        return in_repository(repository, &percent_decode_str(&rest.join("/")).decode_utf8_lossy()).map(Some);
    }
    if let Some((index, skills)) = in_index(&url, &names) {
        return web(index, WebKind::Index, skills);
    }
    if is_skill_file(last) {
        return web(url.clone(), WebKind::SkillFile, Vec::new());
    }
    if let (Some("github.com"), [owner, repository, _, ..]) = (url.host_str(), &names[..]) {
        bail!(
            "{} shows no folder or file of its repository; for all of that, write {owner}/{repository}",
            without_login(&url)
        );
    }
    if let [.., "_git", _] = names[..]
        && url.query().is_some()
    {
        return azure_page(&url, &names).map(Some);
    }
    if is_git_host && (lacks_scheme || url.query().is_some()) {
        let remote = Remote::url(repository_at(&url, &names).as_str())?;
        let reference = fragment.filter(|_| lacks_scheme).map(checked_reference).transpose()?;
        return Ok(Some((Source::Git { remote, reference, folder: None }, Vec::new())));
    }
    let is_git = has_ref || last.ends_with(".git") || (is_git_host && digest.is_none());
    if is_git || (digest.is_none() && refs::is_repository(&Remote::url(text)?)) {
        return Ok(None);
    }
    let (url, kind) = ask_server(&url)?;
    web(url, kind, Vec::new())
}

/// The repository, and `REF/PATH`, of a page as GitHub, GitLab, Gitea, Forgejo or Bitbucket shows it.
fn browser_page<'a>(url: &Url, names: &'a [&'a str]) -> Option<(Url, &'a [&'a str])> {
    let mut url = url.clone();
    let dash = names.iter().position(|name| *name == "-").unwrap_or(0);
    let (repository, rest) = match (url.host_str()?, names) {
        ("raw.githubusercontent.com", [_, _, "refs", "heads" | "tags", rest @ ..] | [_, _, rest @ ..]) => {
            url.set_host(Some("github.com")).ok()?;
            (&names[..2], rest)
        }
        _ if dash >= 2 && matches!(names.get(dash + 1), Some(&("tree" | "blob" | "raw" | "commit" | "tags"))) => {
            (&names[..dash], &names[dash + 2..])
        }
        (_, [.., last]) if last.ends_with(".git") => return None,
        (_, [_, _, "tree" | "blob" | "commit", rest @ ..] | [_, _, "releases", "tag", rest @ ..])
        | (_, [_, _, "src", "branch" | "tag" | "commit", rest @ ..])
        | ("github.com", [_, _, "raw", "refs", "heads" | "tags", rest @ ..] | [_, _, "raw", rest @ ..])
        | ("bitbucket.org", [_, _, "src", rest @ ..]) => (&names[..2], rest),
        _ => return None,
    };
    (!rest.is_empty()).then(|| (repository_at(&url, repository), rest))
}

/// Azure DevOps has the path in the query, and the ref after `GB`, `GT` or `GC`.
fn azure_page(url: &Url, names: &[&str]) -> Result<Found> {
    let query = |key: &str| url.query_pairs().find(|(name, _)| name == key).map(|(_, value)| value);
    let reference = query("version").map(|version| checked_reference(version.get(2..).unwrap_or_default()));
    let remote = Remote::url(with_path(url, names).as_str())?;
    let source = Source::Git { remote, reference: reference.transpose()?, folder: None };
    Ok((source, skills_at(&query("path").unwrap_or_default())?))
}

fn in_repository(repository: Url, reference_and_path: &str) -> Result<Found> {
    let remote = Remote::url(repository.as_str())?;
    let (reference, path) = split_reference(&remote, reference_and_path)?;
    let reference = (reference != "HEAD").then(|| checked_reference(reference)).transpose()?;
    Ok((Source::Git { remote, reference, folder: None }, skills_at(path)?))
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

/// The index of an address that is inside `.well-known/`, and the skill that the address goes on to name.
fn in_index(url: &Url, names: &[&str]) -> Option<(Url, Vec<String>)> {
    let end = 2 + names.windows(2).position(|pair| pair[0] == ".well-known" && index::FOLDERS.contains(&pair[1]))?;
    let skill = names.get(end).filter(|name| **name != "index.json");
    let skills = skill.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned());
    Some((with_path(url, &[&names[..end], &["index.json"]].concat()), skills.into_iter().collect()))
}

/// For an address where git found no repository.
fn ask_server(url: &Url) -> Result<(Url, WebKind)> {
    let client = Client::new(url)?;
    if client.head(url, HEAD_BYTES)?.is_some_and(|head| Format::of(&head).is_some()) {
        return Ok((url.clone(), WebKind::Archive));
    }
    if let Some(index) = index::find(&client, url)? {
        return Ok((index, WebKind::Index));
    }
    let (shown, site) = (without_login(url), with_path(url, &[]));
    // A mistyped repository must not quietly become everything that its site offers.
    if url.path() != "/" && index::find(&client, &site)?.is_some() {
        bail!(
            "there are no skills at {shown}, but its site has an index of them; to use that, name {}",
            without_login(&site)
        );
    }
    bail!(
        "{shown} is not a git repository that git can read, nor an archive, nor a site with \
         .well-known/agent-skills/index.json. Check the address and your login"
    )
}

fn repository_at(url: &Url, names: &[&str]) -> Url {
    with_path(url, &[&format!("{}.git", names.join("/").trim_end_matches(".git"))])
}

fn with_path(url: &Url, names: &[&str]) -> Url {
    let mut url = url.clone();
    url.set_path(&names.join("/"));
    url.set_query(None);
    url
}
