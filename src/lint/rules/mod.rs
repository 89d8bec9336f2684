//! The catalogue. A rule is a `Rule` beside its check, and a row of `ALL`.

mod agent;
mod body;
mod descriptions;
mod encoding;
pub(super) mod fields;
mod files;
pub mod hidden;
mod hooks;
mod json_file;
pub(super) mod keys;
mod links;
mod listing;
mod manifests;
mod names;
mod parts;
mod passages;
mod paths;
mod portability;
mod references;
mod scripts;
pub mod secrets;
mod settings;
mod syntax;
mod unreached;
pub(super) mod upload;

use aho_corasick::{AhoCorasick, MatchKind};

use super::diagnostic::Finding;
use super::subject::{Role, Subject};
use super::{Context, suppress};
use crate::pack::frontmatter::Head;
use crate::pack::manifest::Level;
use crate::pack::reach::Reach;
use crate::pack::{PackPath, Result, Skill};

/// `lint --explain` and `docs/rules.md` are both made from these fields.
pub struct Rule {
    pub name: &'static str,
    pub level: Level,
    pub finds: &'static str,
    pub why: &'static str,
    pub example: &'static str,
    pub help: &'static str,
}

pub static ALL: &[&Rule] = &[
    &settings::NO_SKILLS,
    &settings::BAD_SETTING,
    &encoding::SKILL_FILE_CASE,
    &encoding::BYTE_ORDER_MARK,
    &encoding::NOT_UTF8,
    &syntax::FRONTMATTER_MISSING,
    &syntax::FRONTMATTER_NOT_FIRST,
    &syntax::FRONTMATTER_UNCLOSED,
    &syntax::INVALID_YAML,
    &syntax::DUPLICATE_KEY,
    &syntax::TRUNCATED_VALUE,
    &syntax::UNQUOTED_BRACKET,
    &names::INVALID_NAME,
    &names::NAME_MISMATCH,
    &names::DUPLICATE_NAME,
    &fields::INVALID_DESCRIPTION,
    &descriptions::PLACEHOLDER_DESCRIPTION,
    &descriptions::DUPLICATE_DESCRIPTION,
    &fields::INVALID_COMPATIBILITY,
    &fields::NON_STRING_METADATA,
    &fields::NON_STRING_FIELD,
    &keys::UNKNOWN_KEY,
    &keys::MISSPELT_KEY,
    &body::CONFLICT_MARKER,
    &body::EMPTY_BODY,
    &body::UNCLOSED_FENCE,
    &body::LONG_BODY,
    &links::BROKEN_LINK,
    &links::BROKEN_ANCHOR,
    &links::LINK_LEAVES_PACK,
    &links::PATH_CASE,
    &paths::MISSING_SCRIPT,
    &paths::MISSING_FILE,
    &scripts::SCRIPT_NOT_EXECUTABLE,
    &scripts::CRLF_SHEBANG,
    &files::BAD_SYMLINK,
    &files::UNPORTABLE_NAME,
    &files::PATH_COLLISION,
    &files::JUNK_FILE,
    &unreached::UNREACHED_FILE,
    &hidden::HIDDEN_CHARACTER,
    &secrets::SECRET,
    &portability::PIPE_TO_SHELL,
    &portability::HARD_CODED_PATH,
    &portability::BACKSLASH_PATH,
    &parts::INVALID_PART,
    &manifests::INVALID_MANIFEST,
    &manifests::VERSION_MISMATCH,
    &hooks::INVALID_HOOK,
    &references::BROKEN_REFERENCE,
    &passages::INVALID_PASSAGE,
    &agent::IGNORED_BY_AGENT,
    &agent::REPLACED_BY_ARGUMENT,
    &agent::RUN_BY_ACCIDENT,
    &listing::LISTING_OVERFLOW,
    &upload::UPLOAD_REJECTED,
    &suppress::UNUSED_SUPPRESSION,
];

pub fn find(name: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.name == name)
}

impl Rule {
    /// Whether the rule finds anything, or all that it can, only under some profile.
    pub(super) fn needs_profile(&self) -> bool {
        let of_agent = [&agent::IGNORED_BY_AGENT, &agent::REPLACED_BY_ARGUMENT, &agent::RUN_BY_ACCIDENT];
        [&listing::LISTING_OVERFLOW, &keys::UNKNOWN_KEY].iter().chain(&of_agent).any(|rule| rule.name == self.name)
    }
}

type Located = Vec<(PackPath, Finding)>;

/// Finds any of a few literals. Leftmost matching lets the library use its vector search.
fn finder<'a>(literals: impl IntoIterator<Item = &'a str>) -> AhoCorasick {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(literals).expect("a short list of literals")
}

/// The files of one skill that are to be read, and what is wrong with its set of files.
pub(super) struct Survey<'a> {
    pub files: Vec<&'a PackPath>,
    pub findings: Located,
}

pub(super) fn survey_skill<'a>(context: &'a Context, skill: &'a Skill, reach: &'a Reach) -> Result<Survey<'a>> {
    let mut findings = Vec::new();
    let mut files: Vec<_> = context.pack.own_files(skill).map(|(path, _)| path).collect();
    let unreached = unreached::own_files(context.pack, skill, reach, &files)?;
    if skill.folder.is_root() {
        // The rest of a repository is not the skill's to answer for.
        files.retain(|path| !unreached.contains(path));
    } else {
        unreached::report(unreached, &mut findings);
    }
    files::check_names(context.pack, skill, reach, &mut findings);
    files.extend(&reach.shared);
    upload::check_size(context.pack, skill, &files, &mut findings);
    Ok(Survey { files, findings })
}

pub(super) fn check_pack(context: &Context) -> Result<Located> {
    let mut findings = Vec::new();
    settings::check(context, &mut findings);
    encoding::check_misnamed(context, &mut findings);
    names::check_duplicates(context, &mut findings)?;
    descriptions::check_duplicates(context, &mut findings)?;
    parts::check_duplicates(context, &mut findings);
    files::check_faults(context, &mut findings);
    unreached::check_shared(context, &mut findings);
    listing::check_total(context, &mut findings);
    Ok(findings)
}

pub(super) fn check_file(subject: &Subject, found: &mut Vec<Finding>) -> Result<()> {
    files::check_junk(subject, found);
    scripts::check_shebang(subject, found);
    body::check_conflicts(subject, found);
    hidden::check(subject, found);
    secrets::check(subject, found);
    if let Some(skill) = subject.as_skill() {
        check_skill_file(subject, skill, found);
    }
    if let Some(role) = subject.role {
        check_plugin_file(subject, role, found);
    }
    let Some(page) = subject.page else { return Ok(()) };
    passages::check(subject, found);
    references::check_names(subject, found);
    body::check_fence(page, found);
    portability::check(subject, found);
    for skill in subject.skills {
        for mention in page.mentions.iter().filter(|mention| !mention.is_guess) {
            let resolution = subject.context.pack.resolve(skill, subject.path, mention);
            links::check(subject, mention, &resolution, found)?;
            paths::check(subject, skill, mention, &resolution, found);
            scripts::check_mode(subject, mention, &resolution, found);
        }
    }
    Ok(())
}

fn check_plugin_file(subject: &Subject, role: Role, found: &mut Vec<Finding>) {
    agent::check_role(subject, role, found);
    match role {
        Role::Part(part) => {
            parts::check(subject, part, found);
            references::check_part_paths(subject, part, found);
        }
        Role::Marketplace => manifests::check_marketplace(subject, found),
        Role::Manifest(plugin) => manifests::check_plugin(subject, plugin, found),
        Role::Hooks(plugin) => hooks::check_hook_file(subject, plugin, found),
        Role::Servers(plugin) => hooks::check_server_file(subject, plugin, found),
    }
}

fn check_skill_file(subject: &Subject, skill: &Skill, found: &mut Vec<Finding>) {
    let head = Head::parse(&subject.text);
    encoding::check(subject, found);
    syntax::check(subject, &head, found);
    let Some(block) = head.block() else { return };
    body::check_length(subject, block, found);
    if block.error.is_none() || !block.fields.is_empty() {
        names::check(subject, skill, block, found);
        fields::check(subject, block, found);
        descriptions::check_placeholder(block, found);
        keys::check(subject, block, found);
        agent::check_skill(subject, block, found);
        listing::check_entry(subject, block, found);
        upload::check_fields(block, found);
    }
}
