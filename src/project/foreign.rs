//! What two other installers record about a skill: `skills` in a lock of its own, and `gh skill` in the frontmatter.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::listing::Listed;
use super::scope::Kind;
use super::{Env, Scope};
use crate::pack::frontmatter::{Field, Head};
use crate::pack::text::{self, Edit};
use crate::pack::{PackPath, SKILL_FILE, yaml};
use crate::source::Source;

/// The keys that `gh skill` adds under `metadata`.
const GH_KEYS: &[&str] =
    &["github-repo", "github-ref", "github-tree-sha", "github-path", "github-pinned", "local-path"];

/// Where another installer says that a skill came from.
#[derive(Clone)]
pub struct Foreign {
    pub installer: Installer,
    pub source: String,
    pub is_local: bool,
    pub reference: Option<String>,
    /// The skill's folder in the source.
    pub folder: Option<PackPath>,
    /// Git's id of that folder's contents when it was installed.
    pub tree: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Installer {
    Skills,
    Gh,
}

/// The lock of `skills`, by the name that each skill is installed under.
#[derive(Default, Deserialize)]
pub struct SkillsLock {
    #[serde(skip)]
    pub path: PathBuf,
    skills: BTreeMap<String, SkillsEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SkillsEntry {
    source: String,
    source_type: String,
    source_url: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    skill_path: Option<String>,
    skill_folder_hash: Option<String>,
}

impl Installer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Skills => "skills",
            Self::Gh => "gh skill",
        }
    }
}

impl SkillsLock {
    pub fn load(scope: &Scope, env: &Env) -> Result<Self> {
        let path = match scope.kind {
            Kind::Global { .. } => {
                let moved = std::env::var_os("XDG_STATE_HOME").map(|state| Path::new(&state).join("skills"));
                moved.or_else(|| Some(env.home()?.join(".agents"))).map(|folder| folder.join(".skill-lock.json"))
            }
            _ => Some(scope.show(Path::new("skills-lock.json"))),
        };
        let Some(path) = path.filter(|path| path.is_file()) else { return Ok(Self::default()) };
        let read = || Ok::<Self, anyhow::Error>(serde_json::from_str(text::utf8(&fs_err::read(&path)?)?)?);
        let lock = read().with_context(|| format!("{} is not a lock that `skills` wrote", path.display()))?;
        Ok(Self { path, ..lock })
    }

    /// The frontmatter is believed first, since it travels with the files.
    pub fn provenance(&self, skill: &Listed) -> Option<Foreign> {
        skill.from_gh.clone().or_else(|| {
            let entry = self.skills.get(&skill.name).or_else(|| self.skills.get(&skill.folder))?;
            Some(Foreign {
                installer: Installer::Skills,
                source: entry.source_url.clone().unwrap_or_else(|| entry.source.clone()),
                is_local: entry.source_type == "local",
                reference: entry.reference.clone(),
                folder: entry.skill_path.as_deref().and_then(skill_folder),
                tree: entry.skill_folder_hash.clone().filter(|hash| !hash.is_empty()),
            })
        })
    }
}

impl Foreign {
    /// A local path starts from `root`.
    pub fn locate(&self, root: &Path, env: &Env) -> Result<Source> {
        if self.is_local {
            let path = root.join(&self.source);
            let path = path.canonicalize().with_context(|| format!("{} is no longer there", path.display()))?;
            // `gh skill` records the skill's own folder, and its neighbours belong to the same pack.
            let around = path.parent().filter(|_| self.installer == Installer::Gh).filter(|it| it.ends_with("skills"));
            return Ok(Source::Path(around.and_then(Path::parent).unwrap_or(&path).to_owned()));
        }
        let typed = self.reference.iter().fold(self.source.clone(), |address, name| format!("{address}#{name}"));
        Ok(env.find_source(Path::new(&typed), &[])?.0)
    }
}

pub fn from_frontmatter(bytes: &[u8]) -> Option<Foreign> {
    ["github-repo:", "local-path:"].iter().find_map(|key| memchr::memmem::find(bytes, key.as_bytes()))?;
    let text = text::decode(bytes).text;
    let data = yaml::data(&text[Head::parse(&text).block()?.fences.yaml.clone()])?;
    let get = |key: &str| data["metadata"][key].as_str();
    let followed =
        get("github-ref").map(|name| name.trim_start_matches("refs/heads/").trim_start_matches("refs/tags/"));
    Some(Foreign {
        installer: Installer::Gh,
        source: get("github-repo").or(get("local-path"))?.to_owned(),
        is_local: get("github-repo").is_none(),
        reference: get("github-pinned").or(followed).map(str::to_owned),
        folder: get("github-path").and_then(skill_folder),
        tree: get("github-tree-sha").map(str::to_owned),
    })
}

/// Undoes what `gh skill` did to a `SKILL.md`, and keeps what the user did.
///
/// `gh skill` adds its keys, writes the frontmatter again in its own style, and drops blank lines before the body.
pub fn as_authored(installed: &[u8], authored: &[u8]) -> Option<Vec<u8>> {
    let (ours, base) = (text::utf8(installed).ok()?, text::utf8(authored).ok()?);
    let (our_head, base_head) = (Head::parse(ours), Head::parse(base));
    let (our_block, base_block) = (our_head.block()?, base_head.block()?);
    let without_keys = |field: &Field| {
        let is_gh = |line: &&str| line.trim_start().split_once(':').is_some_and(|(key, _)| GH_KEYS.contains(&key));
        let lines = ours[field.lines.clone()].split_inclusive('\n');
        let kept: String = lines.filter(|line| field.key != "metadata" || !is_gh(line)).collect();
        if kept.trim() == "metadata:" { String::new() } else { kept }
    };
    let mut edits = Vec::new();
    for field in &base_block.fields {
        let now = our_block.get(&field.key).map(without_keys).unwrap_or_default();
        if yaml::data(&now).is_none_or(|now| Some(now) != yaml::data(&base[field.lines.clone()])) {
            edits.push(Edit::new(field.lines.clone(), now));
        }
    }
    let added = our_block.fields.iter().filter(|field| base_block.get(&field.key).is_none());
    let end = base_block.fences.yaml.end;
    edits.push(Edit::new(end..end, added.map(without_keys).collect::<String>()));
    let [our_body, base_body] = [&ours[our_block.fences.body..], &base[base_block.fences.body..]];
    let [our_body, base_body] = [our_body, base_body].map(|body| body.trim_start_matches(['\r', '\n']));
    if our_body != base_body && our_body.strip_suffix('\n') != Some(base_body) {
        edits.push(Edit::new(base.len() - base_body.len()..base.len(), our_body));
    }
    Some(text::apply(base, edits).into_bytes())
}

fn skill_folder(path: &str) -> Option<PackPath> {
    PackPath::root().join(path.strip_suffix(SKILL_FILE).unwrap_or(path).trim_end_matches('/'))
}
