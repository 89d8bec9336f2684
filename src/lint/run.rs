//! Gives each check in the catalogue what its kind looks at.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::Diagnostic;
use super::check::{Check, Shipped};
use super::rule::{Finding, Located};
use super::rules::{CHECKS, agent, keys};
use super::subject::{Context, Subject};
use crate::pack::frontmatter::Head;
use crate::pack::manifest::Level;
use crate::pack::reach::Reach;
use crate::pack::{Pack, PackPath, Result, Skill};

pub fn on_pack(context: &Context) -> Result<Located> {
    let mut found = Located::new();
    for check in CHECKS.iter() {
        if let Check::Pack(check) = check {
            check(context, &mut found)?;
        }
    }
    Ok(found)
}

/// The files of one skill that are to be read, and what is wrong with them as a set.
pub fn on_skill<'a>(pack: &'a Pack, skill: &'a Skill, reach: &'a Reach) -> Result<(Vec<&'a PackPath>, Located)> {
    let own = pack.own_files(skill).map(|(path, _)| path).collect();
    let (mut shipped, mut found) = (Shipped { pack, skill, reach, own }, Located::new());
    for check in CHECKS.iter() {
        if let Check::Shipped(check) = check {
            check(&mut shipped, &mut found)?;
        }
    }
    Ok((shipped.own.into_iter().chain(&reach.shared).collect(), found))
}

/// `found` starts with what the wider checks found in this file.
pub fn on_file(subject: &Subject, found: &mut Vec<Finding>) -> Result<()> {
    let is_shipped = !subject.skills.is_empty() || subject.role.is_some();
    let parsed = OnceCell::new();
    let parse = || parsed.get_or_init(|| Head::parse(&subject.text));
    let head = subject.as_skill().map(|skill| (skill, skill.head().unwrap_or_else(parse)));
    let fields = head.as_ref().and_then(|(skill, head)| Some((*skill, head.block()?)));
    let fields = fields.filter(|(_, block)| block.error.is_none() || !block.fields.is_empty());
    on_mentions(subject, found)?;
    for check in CHECKS.iter() {
        match (check, &head, fields, subject.role) {
            (Check::File(check), ..) if is_shipped => check(subject, found),
            (Check::Page(check), ..) if is_shipped && subject.markdown.is_some() => check(subject, found),
            (Check::SkillFile(check), Some((_, head)), ..) => check(subject, head, found),
            (Check::Fields(check), _, Some((skill, block)), _) => check(subject, skill, block, found),
            (Check::PluginFile(check), .., Some(role)) => check(subject, role, found),
            (Check::Findings(check), ..) => check(subject, found),
            _ => {}
        }
    }
    Ok(())
}

fn on_mentions(subject: &Subject, found: &mut Vec<Finding>) -> Result<()> {
    let Some(page) = subject.skills.first().and_then(|_| subject.page()) else { return Ok(()) };
    let checks = CHECKS.iter().filter_map(|check| if let Check::Mention(check) = check { Some(check) } else { None });
    let checks: Vec<_> = checks.collect();
    for skill in subject.skills {
        for mention in page.mentions.iter().filter(|mention| !mention.is_guess) {
            let resolution = subject.context.pack.resolve(skill, subject.path, mention);
            checks.iter().try_for_each(|check| check(subject, skill, mention, &resolution, found))?;
        }
    }
    Ok(())
}

/// Keeps the first warning about each unknown or ignored key, and counts the rest in its help.
pub fn report_each_key_once(diagnostics: &mut Vec<Diagnostic>) {
    let is_folded = |found: &Diagnostic| {
        [keys::UNKNOWN_KEY.name, agent::IGNORED_BY_AGENT.name].contains(&found.rule.name) && found.level < Level::Error
    };
    let mut counts: HashMap<String, usize> = HashMap::new();
    for found in diagnostics.iter().filter(|found| is_folded(found)) {
        *counts.entry(found.message.clone()).or_default() += 1;
    }
    diagnostics.retain_mut(|found| {
        let count = if is_folded(found) { counts.remove(&found.message) } else { Some(1) };
        if let Some(count @ 2..) = count {
            *found.help.to_mut() += &format!(" (it is in {count} files)");
        }
        count.is_some()
    });
}
