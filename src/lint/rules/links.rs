//! Markdown links, and the letter case of any path.

use super::{Check, Finding, Fix, Group, Level, Result, Rule, Skill, Subject};
use crate::pack::anchors::Anchors;
use crate::pack::mention::{Kind, Mention};
use crate::pack::path::folded;
use crate::pack::resolve::Resolution;
use crate::pack::text::{self, Edit};
use crate::pack::{PackPath, name};

pub(super) static GROUP: Group =
    Group { rules: &[&BROKEN_LINK, &BROKEN_ANCHOR, &LINK_LEAVES_PACK, &PATH_CASE], checks: &[Check::Mention(check)] };

pub static BROKEN_LINK: Rule = Rule {
    name: "broken-link",
    level: Level::Error,
    finds: "a link to a file that is not in the pack",
    why: "The agent is told to read something that it cannot. Code and placeholders are skipped, and in a template or \
          example it is at most a warning.",
    example: "See [the guide](references/gide.md).",
    help: "correct the path, or add the file",
};

pub static BROKEN_ANCHOR: Rule = Rule {
    name: "broken-anchor",
    level: Level::Warning,
    finds: "a link to a heading that the page does not have",
    why: "The section was renamed or removed. GitHub's slugs, `{#id}` and HTML ids all count.",
    example: "See [set-up](guide.md#instal).",
    help: "use the heading's text in lowercase, with hyphens for spaces",
};

pub static LINK_LEAVES_PACK: Rule = Rule {
    name: "link-leaves-pack",
    level: Level::Error,
    finds: "a link that climbs out of the pack",
    why: "The file cannot be shipped. A shared file or another skill in the pack is fine: an install brings it.",
    example: "See [notes](../../../notes.md).",
    help: "move the file into the pack, or link to its URL",
};

pub static PATH_CASE: Rule = Rule {
    name: "path-case",
    level: Level::Error,
    finds: "a path that matches a file only if letter case or the kind of slash is ignored",
    why: "It works on Windows or macOS and fails on Linux. Real names are compared, so every system reports the same.",
    example: "[guide](GUIDE.md), where the file is guide.md",
    help: "write the path as the file is named",
};

fn check(
    subject: &Subject,
    _: &Skill,
    mention: &Mention,
    resolution: &Resolution,
    found: &mut Vec<Finding>,
) -> Result<()> {
    let (span, path) = (mention.span.clone(), &mention.path);
    let finding = match resolution {
        Resolution::Misspelt(_) if mention.starts_with_placeholder() => return Ok(()),
        Resolution::Misspelt(real) if mention.kind != Kind::Prose => misspelt(subject, mention, real),
        _ if mention.kind != Kind::Link => return Ok(()),
        Resolution::Found(_)
            if subject.text[..span.start].ends_with("](") && subject.text[span.clone()].contains(' ') =>
        {
            let encoded = subject.text[span.clone()].replace(' ', "%20");
            let finding = BROKEN_LINK.at(span.clone(), "a space in its path stops this from being a link");
            finding.help(format!("write `{encoded}`")).fix(Fix::Edit(Edit::new(span, encoded))).at_most(Level::Warning)
        }
        Resolution::Found(target) => return anchor(subject, mention, target, found),
        _ if mention.is_placeholder() => return Ok(()),
        Resolution::LeavesPack => {
            with_right_depth(LINK_LEAVES_PACK.at(span, format!("`{path}` is outside the pack")), subject, mention)
        }
        _ => {
            let finding = BROKEN_LINK.at(span, format!("`{path}` does not exist"));
            let target = subject.path.parent().join(path);
            let is_ignored = target
                .is_some_and(|target| subject.context.pack.tree.ignored.iter().any(|hidden| target.is_within(hidden)));
            match nearby(subject, path) {
                _ if is_ignored => finding.help(".gitignore hides it from the pack; add an exception there, with `!`"),
                Some(near) => with_right_depth(finding.help(format!("did you mean `{near}`?")), subject, mention),
                None => with_right_depth(finding, subject, mention),
            }
        }
    };
    // A template is copied elsewhere, so a link that climbs out of its skill is about that other place.
    let stays = |skill: &&Skill| subject.path.parent().join(path).is_some_and(|target| target.is_within(&skill.folder));
    let climbs_out = || path.starts_with("..") && !subject.skills.iter().any(stays);
    found.push(match subject.is_template() {
        true if climbs_out() => finding.at_most(Level::Info),
        true => finding.at_most(Level::Warning),
        false => finding,
    });
    Ok(())
}

/// Adds the fix for a link that has too many or too few `../`, when exactly one other number of them leads to a file.
fn with_right_depth(finding: Finding, subject: &Subject, mention: &Mention) -> Finding {
    fn without_climb(path: &str) -> &str {
        path.trim_start_matches("./").trim_start_matches("../")
    }
    let (rest, here) = (without_climb(&mention.path), subject.path.parent());
    // A lone name such as `README.md` is in many folders by chance.
    let is_telling = rest.contains('/') || (mention.path.starts_with("../") && !rest.eq_ignore_ascii_case("README.md"));
    if !is_telling || mention.has_base || rest.starts_with('/') || subject.is_template() {
        return finding;
    }
    let climbs = (0..=subject.path.matches('/').count()).map(|levels| "../".repeat(levels));
    let is_file = |path: PackPath| path != *subject.path && subject.context.pack.tree.get(&path).is_some();
    let fitting: Vec<_> = climbs.filter(|climb| here.join(&format!("{climb}{rest}")).is_some_and(is_file)).collect();
    let [climb] = &fitting[..] else { return finding };
    let right = format!("{climb}{}", without_climb(&subject.text[mention.span.clone()]));
    finding.help(format!("write `{right}`")).fix(Fix::Edit(Edit::new(mention.span.clone(), right)))
}

fn misspelt(subject: &Subject, mention: &Mention, real: &PackPath) -> Finding {
    // Each written name is replaced by the real one in the same place from the end.
    let mut real_names = real.rsplit('/');
    let mut names: Vec<_> = mention.path.split(['/', '\\']).collect();
    for name in names.iter_mut().rev().filter(|name| !matches!(**name, "" | "." | "..")) {
        *name = real_names.next().filter(|real| folded(real) == folded(name)).unwrap_or(name);
    }
    let right = names.join("/");
    let is_plain = subject.text[mention.span.clone()] == mention.path;
    PATH_CASE
        .at(mention.span.clone(), format!("`{}` is spelt `{right}` in the pack", mention.path))
        .help(format!("write `{right}`"))
        .fix((is_plain && right != mention.path).then(|| Fix::Edit(Edit::new(mention.span.clone(), right))))
}

fn anchor(subject: &Subject, mention: &Mention, target: &PackPath, found: &mut Vec<Finding>) -> Result<()> {
    let Some(fragment) = mention.fragment.as_deref().filter(|_| target.is_markdown()) else { return Ok(()) };
    let Some(file) = subject.context.pack.tree.get(target) else { return Ok(()) };
    let is_line = fragment.strip_prefix('L').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let anchors = file.anchors()?;
    if matches!(fragment, "" | "top") || is_line || fragment.contains(['{', '<', '$']) || anchors.contains(fragment) {
        return Ok(());
    }
    let place = if target == subject.path { "this page" } else { target.file_name() };
    let rest = &subject.text[mention.span.end..];
    let length = rest.find(|c: char| c.is_whitespace() || matches!(c, ')' | '>' | '"')).unwrap_or(rest.len());
    let finding = BROKEN_ANCHOR
        .at(mention.span.start..mention.span.end + length, format!("{place} has no heading `#{fragment}`"));
    // Looking for it reads the whole page.
    if found.len() < SUGGEST_AMONG * 4 && is_heading_in_code(&text::decode(&file.read()?).text, fragment) {
        let help =
            "the heading is there, inside a code block; an earlier fence is probably nested in one of the same length";
        found.push(finding.help(help).at_most(Level::Info));
        return Ok(());
    }
    found.push(match name::closest(fragment, anchors.iter().take(SUGGEST_AMONG)) {
        Some(near) => finding.help(format!("did you mean `#{near}`?")),
        None => finding,
    });
    Ok(())
}

fn is_heading_in_code(page: &str, fragment: &str) -> bool {
    Anchors::of(&page.split_inclusive('\n').filter(|line| line.starts_with('#')).collect::<String>()).contains(fragment)
}

/// Suggestions look at this many candidates at most, which keeps a page full of broken links linear.
const SUGGEST_AMONG: usize = 64;

/// A file of the same skill with a name like the missing one's.
fn nearby(subject: &Subject, written: &str) -> Option<String> {
    if subject.page()?.mentions.len() > 2000 {
        return None;
    }
    let wanted = written.rsplit('/').next()?;
    let folder = subject.path.parent();
    let scope = subject.skills.iter().map(|skill| &skill.folder).find(|own| folder.is_within(own)).unwrap_or(&folder);
    let files: Vec<_> = subject.context.pack.tree.under(scope).take(SUGGEST_AMONG).map(|(path, _)| path).collect();
    let near = name::closest(wanted, files.iter().filter(|path| **path != subject.path).map(|path| path.file_name()))?;
    files.iter().find(|path| path.file_name() == near).map(|path| path.seen_from(&folder))
}
