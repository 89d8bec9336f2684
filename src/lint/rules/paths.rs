//! Paths in code that name nothing. Most such paths mean the user's project, so these rules need evidence.

use super::{Check, Finding, Group, Level, Result, Rule, Skill, Subject};
use crate::pack::MANIFEST_FILE;
use crate::pack::mention::{Kind, Mention, Run};
use crate::pack::resolve::Resolution;
use crate::pack::text::Span;

/// These keep a very large pack linear.
const SIBLINGS_SEARCHED: usize = 2000;
const FILES_COMPARED: usize = 100;

pub(super) static GROUP: Group = Group { rules: &[&MISSING_SCRIPT, &MISSING_FILE], checks: &[Check::Mention(check)] };

pub static MISSING_SCRIPT: Rule = Rule {
    name: "missing-script",
    level: Level::Warning,
    finds: "a command that runs a script that the pack does not have",
    why: "The command fails when the agent runs it. It is reported only when the path starts with a base variable, its \
          top folder is in the skill or shared, or another skill has that file.",
    example: "python3 \"$SKILL_DIR/scripts/chek.py\"",
    help: "correct the path, or add the script",
};

pub static MISSING_FILE: Rule = Rule {
    name: "missing-file",
    level: Level::Warning,
    finds: "a code span that names a file that the pack does not have",
    why: "The agent looks for it in vain. It is a warning when the file's folder holds others of its type or a base variable is used, and \
          only information when it reads as an example, another skill has it, or it merely starts like a skill's path.",
    example: "Read `references/gide.md` first.",
    help: "correct the path, or add the file",
};

fn check(
    subject: &Subject,
    skill: &Skill,
    mention: &Mention,
    resolution: &Resolution,
    found: &mut Vec<Finding>,
) -> Result<()> {
    let is_absent = matches!(resolution, Resolution::Missing | Resolution::LeavesPack);
    let path = mention.path.as_str();
    let is_bare_word =
        mention.run == Run::No && !mention.has_base && (mention.kind == Kind::Block || !path.contains('/'));
    if !is_absent || is_bare_word || matches!(mention.kind, Kind::Link | Kind::Prose) || mention.is_placeholder() {
        return Ok(());
    }
    let pack = subject.context.pack;
    let has_folder = |folder: Option<&str>| {
        let folder = folder.filter(|folder| folder.contains(char::is_alphanumeric));
        folder.is_some_and(|folder| {
            pack.candidates(skill, subject.path, mention, folder).any(|place| pack.tree.is_folder(&place))
        })
    };
    // A skill's `android/` of pages says nothing about a project's `android/local.properties`.
    let has_its_like = || {
        let (Some((folder, _)), Some((_, extension))) = (path.rsplit_once('/'), path.rsplit_once('.')) else {
            return false;
        };
        let mut places = pack.candidates(skill, subject.path, mention, folder);
        places
            .any(|place| pack.tree.under(&place).take(FILES_COMPARED).any(|(file, _)| file.has_extension(&[extension])))
    };
    let plain = path.trim_start_matches("./");
    let top = plain.split_once('/').map(|(top, _)| top);
    let ceiling =
        || if subject.is_template() || is_illustration(subject, mention) { Level::Info } else { Level::Error };
    let sibling = || {
        let has_it = |other: &&Skill| other.folder.join(plain).is_some_and(|file| pack.tree.get(&file).is_some());
        top.filter(|_| pack.tree.has_name(plain.rsplit('/').next().unwrap_or(plain)))?;
        let other = pack.skills.iter().take(SIBLINGS_SEARCHED).find(has_it)?;
        Some(format!(
            "the skill `{}` has it; write `{}`",
            other.name,
            other.folder.child(plain).seen_from(&skill.folder)
        ))
    };
    // A plugin's skills name its files from the plugin's root.
    let is_above =
        || top.is_some() && skill.folder.ancestors().any(|above| pack.tree.get(&format!("{above}/{plain}")).is_some());
    let is_call = subject.text[mention.span.end..].starts_with('(');
    let is_file = !is_call && path.rsplit('/').next().is_some_and(|name| name.contains('.'));
    if mention.run != Run::No {
        let message = format!("this command runs `{path}`, which is not in the skill");
        let finding = MISSING_SCRIPT.at(mention.span.clone(), message).at_most(ceiling());
        match sibling() {
            Some(help) => found.push(finding.help(help)),
            None if mention.has_base && is_above() => {
                found.push(finding.help(format!("the plugin has it; write `${{CLAUDE_PLUGIN_ROOT}}/{plain}`")));
            }
            None if mention.has_base => found.push(finding),
            None if has_folder(top) => {
                // A repository's own `scripts/` may have nothing to do with its skills.
                let is_the_skills = top.is_some_and(|top| pack.tree.is_folder(&skill.folder.child(top)))
                    || pack.tree.get(MANIFEST_FILE).is_some();
                found.push(if is_the_skills { finding } else { finding.at_most(Level::Info) });
            }
            None => {}
        }
    } else if is_file && (mention.kind == Kind::Span || mention.has_base) {
        let finding = || MISSING_FILE.at(mention.span.clone(), format!("`{path}` is not in the skill"));
        if mention.has_base || has_folder(path.rsplit_once('/').map(|(folder, _)| folder)) {
            found.push(match sibling() {
                // The sentence around it usually names that other skill.
                Some(help) if !mention.has_base => finding().help(help).at_most(Level::Info),
                _ if !mention.has_base && (is_above() || !has_its_like()) => finding().at_most(Level::Info),
                _ => finding().at_most(ceiling()),
            });
        } else if top.is_some_and(|top| pack.manifest.shared.iter().any(|shared| shared == top)) {
            found.push(finding().at_most(Level::Info));
        }
    }
    Ok(())
}

fn is_illustration(subject: &Subject, mention: &Mention) -> bool {
    !mention.has_base && reads_as_example(&subject.text, mention.span.clone())
}

/// Whether the rest of its line presents a path as an example, or as a file to be made.
pub fn reads_as_example(text: &str, span: Span) -> bool {
    let on_line = |c: &char| *c != '\n';
    let before: Vec<_> = text[..span.start].chars().rev().take_while(on_line).take(160).collect();
    let before = before.into_iter().rev().collect::<String>().to_lowercase();
    let after: String = text[span.end..].chars().take_while(on_line).take(80).collect();
    let cues = [
        "e.g.", "example", "such as", "like `", "create", "write ", "save", "generate", "output", "add a", "add `",
        "copy `",
    ];
    let is_judged = ["good", "bad", "avoid"].iter().any(|word| before.contains(&format!("**{word}")));
    let is_cued = cues.iter().any(|cue| before.contains(cue)) || before.ends_with("](") || after.contains(" would ");
    is_judged || is_cued
}
