//! What a client leaves out of the list of skills that it shows its model.

use super::{Check, Context, Finding, Group, Level, Located, Result, Rule, Skill, Subject};
use crate::pack::frontmatter::Frontmatter;

pub(super) static GROUP: Group =
    Group { rules: &[&LISTING_OVERFLOW], checks: &[Check::Pack(check_total), Check::Fields(check_entry)] };

pub static LISTING_OVERFLOW: Rule = Rule {
    name: "listing-overflow",
    level: Level::Warning,
    finds: "descriptions that together, or singly, are more than a client lists",
    why: "The client drops or cuts the rest, and the model cannot choose what it does not see. It is checked in the \
          profile of a target whose budget is known: `claude` and `copilot`.",
    example: "100 skills with 400 characters each",
    help: "shorten the descriptions, install fewer skills, or use `--layout bundle`",
};

fn check_total(context: &Context, found: &mut Located) -> Result<()> {
    let Some(budget) = context.profile.listing else { return Ok(()) };
    let listed = context.skills.iter().map(|(skill, _)| *skill);
    let listed: Vec<_> =
        listed.filter(|skill| skill.loaded.as_ref().is_ok_and(|loaded| !loaded.is_manual_only)).collect();
    let mut total = 0;
    let past = listed.iter().filter(|skill| {
        total += skill.description().chars().count();
        total > budget
    });
    if let Some(first) = past.collect::<Vec<_>>().first() {
        let message = format!("the pack's descriptions total {total} characters, and this client lists about {budget}");
        found.push((first.entry.clone(), LISTING_OVERFLOW.on_file(message)));
    }
    Ok(())
}

fn check_entry(subject: &Subject, _: &Skill, block: &Frontmatter, found: &mut Vec<Finding>) {
    let (Some(limit), Some(field)) = (subject.context.profile.entry, block.get("description")) else { return };
    let length: usize = ["description", "when_to_use"]
        .iter()
        .filter_map(|key| block.text_of(key))
        .map(|text| text.chars().count())
        .sum();
    if length > limit {
        let message =
            format!("`description` and `when_to_use` have {length} characters, and this client cuts them at {limit}");
        found.push(LISTING_OVERFLOW.at(field.key_span.clone(), message));
    }
}
