//! References between the skills, subagents, commands and files of plugins.

use super::{Check, Context, Finding, Group, Level, Role, Rule, Subject, paths};
use crate::pack::name;
use crate::pack::parts::references::{self, Qualified};
use crate::pack::parts::{Kind, Part};

pub(super) static GROUP: Group =
    Group { rules: &[&BROKEN_REFERENCE], checks: &[Check::Page(check_names), Check::PluginFile(check_part_paths)] };

pub static BROKEN_REFERENCE: Rule = Rule {
    name: "broken-reference",
    level: Level::Warning,
    finds: "`plugin:name`, where the pack has that plugin and it has no such skill, subagent or command",
    why: "The agent's call fails. The usual cause is a rename. It is reported only after a slash, or on a line that \
          speaks of an agent or a skill.",
    example: "Start the `review:securty-reviewer` subagent.",
    help: "correct the name",
};

/// Looking a name up scans its plugin, so a page gets no more findings than this.
const MAX_FINDINGS: usize = 50;

fn check_names(subject: &Subject, found: &mut Vec<Finding>) {
    let (context, text) = (subject.context, &*subject.text);
    let plugins = &context.parts.plugins;
    if !plugins.iter().any(|plugin| plugin.is_declared) || subject.is_template() {
        return;
    }
    let broken = references::qualified(text).filter_map(|reference| {
        let namesakes =
            || (0..plugins.len()).filter(|&at| plugins[at].is_declared && plugins[at].name == reference.plugin);
        let is_broken = namesakes().next().is_some()
            && is_meant_as_one(text, &reference)
            && !namesakes().any(|plugin| has(context, plugin, reference.name));
        let plugin = namesakes().next().filter(|_| is_broken)?;
        let hint = name::suggestion(reference.name, names(context, plugin));
        let message = format!("`{}` has no skill, subagent or command `{}`.{hint}", reference.plugin, reference.name);
        Some(BROKEN_REFERENCE.at(reference.span, message))
    });
    found.extend(broken.take(MAX_FINDINGS));
}

fn is_meant_as_one(text: &str, reference: &Qualified) -> bool {
    let (before, after) = references::surroundings(text, reference.span.clone());
    let is_typed =
        before.strip_suffix('/').is_some_and(|rest| rest.is_empty() || rest.ends_with([' ', '`', '"', '(', '*']));
    let is_apart = before.ends_with([' ', '`', '"', '\'', '*', '(', '=']) && !after.starts_with(['/', '=', '@']);
    // A program such as `ssh-agent` is no sign of a subagent.
    let line = format!("{before} {after}").to_lowercase().replace("sub-agent", "subagent").replace("-agent ", " ");
    let is_pattern = reference.name.ends_with(['-', '_']) || after.starts_with(['{', '<', '$', '[']);
    let is_sample =
        ["name", "command", "agent", "skill", "foo", "xxx"].iter().any(|word| reference.name.ends_with(word));
    !is_pattern && !is_sample && (is_typed || (is_apart && (line.contains("agent") || line.contains("skill"))))
}

fn names<'a>(context: &'a Context, plugin: usize) -> impl Iterator<Item = &'a str> {
    let root = &context.parts.plugins[plugin].root;
    let skills = context
        .pack
        .skills
        .iter()
        .filter(move |skill| skill.copies.iter().chain([&skill.folder]).any(|at| at.is_within(root)));
    skills.map(|skill| skill.name.as_str()).chain(context.parts.of_plugin(plugin).iter().map(Part::name))
}

/// Any file or folder of that name counts, since workflows, output styles and servers are named in the same way.
fn has(context: &Context, plugin: usize, name: &str) -> bool {
    let (last, parts) = (name.rsplit(':').next().unwrap_or(name), &context.parts.plugins[plugin]);
    let is_named = |path: &str| path.split('/').any(|step| step.split('.').next() == Some(last));
    names(context, plugin).any(|known| known == last)
        || !parts.servers.is_empty() && last.contains('_')
        || context.pack.tree.under(&parts.root).any(|(path, _)| path.below(&parts.root).is_some_and(is_named))
}

/// A part's other paths are the user's project's, so only those from the plugin's root are checked.
fn check_part_paths(subject: &Subject, role: Role, found: &mut Vec<Finding>) {
    let Role::Part(part) = role else { return };
    let (tree, root) = (&subject.context.pack.tree, &subject.context.parts.plugins[part.plugin].root);
    for used in references::rooted(&subject.text).filter(|used| !used.is_pattern && part.kind != Kind::Rules) {
        let is_file = used.path.rsplit('/').next().is_some_and(|name| name.contains('.'));
        let Some(path) = root.join(used.path).filter(|path| is_file && !tree.exists(path)) else { continue };
        let span = used.variable.start..used.end;
        let is_certain = tree.is_folder(&path.parent()) && !paths::reads_as_example(&subject.text, span.clone());
        let finding = paths::MISSING_FILE.at(span, format!("`{}` is not in the plugin", used.path));
        found.push(finding.at_most(if is_certain { Level::Warning } else { Level::Info }));
    }
}
