//! What one agent ignores or misreads. These rules find nothing without that agent's profile.

use super::{Check, Finding, Group, Level, Role, Rule, Skill, Subject};
use crate::pack::frontmatter::{CLIENT_KEYS, Frontmatter, Head};
use crate::pack::parts::{Kind, Part, references};
use crate::pack::text::Span;

pub(super) static GROUP: Group = Group {
    rules: &[&IGNORED_BY_AGENT, &REPLACED_BY_ARGUMENT, &RUN_BY_ACCIDENT],
    checks: &[Check::Fields(check_skill), Check::PluginFile(check_role)],
};

pub static IGNORED_BY_AGENT: Rule = Rule {
    name: "ignored-by-agent",
    level: Level::Warning,
    finds: "a key, a command that runs on load, or a kind of part that the profile's agent does not act on",
    why: "The pack installs, and behaves differently there: a limit on tools is not kept, or a subagent is missing. It \
          is checked in a target's profile, and each cause is reported once for a pack.",
    example: "context: fork, with --profile codex",
    help: "do not rely on it there, or put it in a `skillpack-only` passage for the agents that read it",
};

pub static REPLACED_BY_ARGUMENT: Rule = Rule {
    name: "replaced-by-argument",
    level: Level::Warning,
    finds: "a price or a shell variable such as `$2`, which the agent replaces with one of the user's arguments",
    why: "Claude Code replaces `$` and a number, even in code, whenever it is given that many arguments. Version 2.1.50 \
          also replaces the `$1` of `$1.50`, which 2.1.358 leaves alone. It is checked in the `claude` profile.",
    example: "awk '{s+=$2}'",
    help: "write `\\$` for the dollar sign, or move the command into a script",
};

pub static RUN_BY_ACCIDENT: Rule = Rule {
    name: "run-by-accident",
    level: Level::Warning,
    finds: "a code span with `!` before a backtick, which the agent takes for a command to run as it loads the text",
    why: "Claude Code 2.1.50 runs the words between such a span and the next backtick. Version 2.1.358 no longer does, \
          but still runs a sample that is quoted in double backticks. It is checked in the `claude` profile.",
    example: "Negate with `x !` and then use `y`.",
    help: "reword it, so that no `!` stands between a space and a backtick",
};

fn check_skill(subject: &Subject, _: &Skill, block: &Frontmatter, found: &mut Vec<Finding>) {
    let profile = subject.context.profile;
    if let Some(reads) = &profile.reads {
        let acts = |key: &str| key == "allowed-tools" || CLIENT_KEYS.contains(&key);
        for field in block.fields.iter().filter(|field| acts(&field.key) && !is_among(reads, &field.key)) {
            let message = format!("{} ignores `{}` in a skill", profile.title, field.key);
            found.push(IGNORED_BY_AGENT.at(field.key_span.clone(), message));
        }
    }
    let takes_arguments = ["argument-hint", "arguments"].iter().any(|key| block.get(key).is_some());
    if profile.runs_commands {
        check_expansions(subject, block.fences.body, takes_arguments, found);
    } else if profile.reads.is_some() {
        let is_meant = |span: &Span| span.start > block.fences.body && !subject.is_in_code(span.start - 2);
        let first = references::commands_run_on_load(&subject.text).into_iter().find(is_meant);
        let message = || format!("{} does not run a command as it loads a skill", profile.title);
        found.extend(first.map(|span| IGNORED_BY_AGENT.at(span, message())));
    }
}

fn check_role(subject: &Subject, role: Role, found: &mut Vec<Finding>) {
    let profile = subject.context.profile;
    let (Role::Part(part), false) = (role, profile.title.is_empty()) else { return };
    let Some(reads) = profile.parts.get(&part.kind) else {
        let finding =
            IGNORED_BY_AGENT.on_file(format!("no {} can be installed for {}", part.kind.noun(), profile.title));
        return found.push(finding.help("put what it says in a skill, which every agent reads"));
    };
    let head = Head::parse(&subject.text);
    for field in head.block().into_iter().flat_map(|block| &block.fields) {
        if !is_among(reads, &field.key) && matters(part, &field.key) {
            let message = format!("{} does not get `{}` in a {}", profile.title, field.key, part.kind.noun());
            found.push(IGNORED_BY_AGENT.at(field.key_span.clone(), message));
        }
    }
    if profile.runs_commands && part.kind == Kind::Commands {
        check_expansions(subject, head.block().map_or(0, |block| block.fences.body), true, found);
    }
}

fn is_among(keys: &[String], key: &str) -> bool {
    keys.iter().any(|known| known == key || known == "*")
}

/// Whether a key changes what a part does, and not only how it is shown.
fn matters(part: &Part, key: &str) -> bool {
    let Ok(document) = part.document() else { return false };
    let is_shown = ["name", "description", "color", "argument-hint", "version", "metadata", "license"].contains(&key);
    !is_shown && document.get(key).is_some() && document.text_of(key) != Some("inherit")
}

fn check_expansions(subject: &Subject, body: usize, takes_arguments: bool, found: &mut Vec<Finding>) {
    let text = &*subject.text;
    for at in memchr::memchr_iter(b'$', &text.as_bytes()[body..]).map(|at| body + at) {
        let rest = &text[at + 1..];
        // Nobody passes ten arguments, so only one digit is at risk.
        if !rest.starts_with(|c: char| c.is_ascii_digit())
            || rest[1..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
        {
            continue;
        }
        let (before, after) = references::surroundings(text, at..at + 2);
        let is_price =
            after.strip_prefix(['.', ',']).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let is_meant =
            !is_price && !before.contains("awk ") && (takes_arguments || !is_literal(subject, at, before, after));
        if !is_meant && !before.ends_with('\\') {
            let message = format!("`{}` is replaced by an argument when the user gives one", &text[at..at + 2]);
            found.push(REPLACED_BY_ARGUMENT.at(at..at + 2, message));
        }
    }
    let spans =
        subject.page().into_iter().flat_map(|page| &page.code).filter(|span| !text[(*span).clone()].contains('\n'));
    for span in spans {
        let bang = text[span.clone()].find(" !`").map(|at| span.start + at + 1);
        if let Some(at) = bang.filter(|at| text[at + 2..].find('`').is_some_and(|length| length > 0)) {
            found.push(RUN_BY_ACCIDENT.at(at..at + 2, "the text from here to the next backtick is run as a command"));
        }
    }
}

/// In a skill that declares no arguments, `$1` is one all the same when it stands in a sentence and is no amount.
fn is_literal(subject: &Subject, at: usize, before: &str, after: &str) -> bool {
    let line = format!("{before}{after}").to_lowercase();
    let is_amount = ["$", "cost", "price", " per ", "/mo", "million", "billion"].iter().any(|word| line.contains(word));
    subject.is_in_code(at) || is_amount
}
