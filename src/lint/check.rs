//! The kinds of check. Each is given what its kind of rule looks at.

use super::rule::{Finding, Located, Rule};
use super::subject::{Context, Role, Subject};
use crate::pack::frontmatter::{Frontmatter, Head};
use crate::pack::mention::Mention;
use crate::pack::reach::Reach;
use crate::pack::resolve::Resolution;
use crate::pack::{Pack, PackPath, Result, Skill};

/// One file of `rules/`: the rules that it defines, and the checks that apply them.
pub struct Group {
    pub rules: &'static [&'static Rule],
    pub checks: &'static [Check],
}

pub enum Check {
    /// The pack as a whole.
    Pack(fn(&Context, &mut Located) -> Result<()>),
    /// The set of files that one skill ships. The check may take out those that are not to be read.
    Shipped(for<'a> fn(&mut Shipped<'a>, &mut Located) -> Result<()>),
    /// Any file of a skill or a plugin.
    File(fn(&Subject, &mut Vec<Finding>)),
    /// Any such file that is Markdown.
    Page(fn(&Subject, &mut Vec<Finding>)),
    /// A path that a page names, as one skill resolves it.
    Mention(fn(&Subject, &Skill, &Mention, &Resolution, &mut Vec<Finding>) -> Result<()>),
    /// A `SKILL.md`, whatever its frontmatter is like.
    SkillFile(fn(&Subject, &Head, &mut Vec<Finding>)),
    /// A `SKILL.md` whose frontmatter has fields.
    Fields(fn(&Subject, &Skill, &Frontmatter, &mut Vec<Finding>)),
    /// A subagent, command, rule, manifest, or file of hooks or servers.
    PluginFile(fn(&Subject, Role, &mut Vec<Finding>)),
    /// A file's findings, from the checks before it. It comes last in the catalogue.
    Findings(fn(&Subject, &mut Vec<Finding>)),
}

pub struct Shipped<'a> {
    pub pack: &'a Pack,
    pub skill: &'a Skill,
    pub reach: &'a Reach,
    /// The skill's own files. Those that it shares are in `reach`.
    pub own: Vec<&'a PackPath>,
}
