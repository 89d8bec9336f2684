//! Credentials, known by their issuers' prefixes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::{Check, Finding, Group, Level, Rule, Subject};
use crate::pack::text::Span;

const KEY_HEADER: &str = "PRIVATE KEY-----";
/// Prefix, the fewest characters that follow it, and what it is.
const KINDS: &[(&str, usize, &str)] = &[
    ("AKIA", 16, "an AWS access key"),
    ("ghp_", 36, "a GitHub token"),
    ("gho_", 36, "a GitHub token"),
    ("ghs_", 36, "a GitHub token"),
    ("github_pat_", 60, "a GitHub token"),
    ("glpat-", 20, "a GitLab token"),
    ("sk-ant-", 40, "an Anthropic key"),
    ("sk-proj-", 40, "an OpenAI key"),
    ("sk-", 48, "an OpenAI key"),
    ("xoxb-", 30, "a Slack token"),
    ("xoxp-", 30, "a Slack token"),
    ("sk_live_", 24, "a Stripe key"),
    ("AIza", 35, "a Google API key"),
    ("hf_", 34, "a Hugging Face token"),
    (KEY_HEADER, 60, "a private key"),
];
static PREFIXES: LazyLock<AhoCorasick> = LazyLock::new(|| super::finder(KINDS.iter().map(|kind| kind.0)));

pub(super) static GROUP: Group = Group { rules: &[&SECRET], checks: &[Check::File(check)] };

pub static SECRET: Rule = Rule {
    name: "secret",
    level: Level::Error,
    finds: "an API key, a token or a private key",
    why: "It goes to everyone who installs the skill, and to the model's provider. Placeholders are exempt, and no \
          output shows the secret.",
    example: "export GITHUB_TOKEN=ghp_************************************",
    help: "revoke it, and have the skill read it from the environment",
};

fn check(subject: &Subject, found: &mut Vec<Finding>) {
    found.extend(find(&subject.text).map(|(span, kind)| SECRET.at(span, format!("this looks like {kind}"))));
}

/// The text with each secret starred out, every other byte in its place.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut redacted = Cow::Borrowed(text);
    for (span, _) in find(text) {
        let stars = "*".repeat(span.len());
        redacted.to_mut().replace_range(span, &stars);
    }
    redacted
}

/// Each secret, less its prefix, with what kind it is.
pub fn find(text: &str) -> impl Iterator<Item = (Span, &'static str)> {
    PREFIXES.find_iter(text).filter_map(move |hit| {
        let (prefix, fewest, kind) = KINDS[hit.pattern().as_usize()];
        let is_key = prefix == KEY_HEADER;
        if !is_key && text[..hit.start()].ends_with(|c: char| c.is_ascii_alphanumeric() || "_-+/".contains(c)) {
            return None;
        }
        let is_part =
            |c: char| c.is_ascii_alphanumeric() || if is_key { matches!(c, '+' | '/') } else { matches!(c, '_' | '-') };
        let rest = if is_key { text[hit.end()..].trim_start().trim_start_matches("\\n") } else { &text[hit.end()..] };
        let body = &rest[..rest.bytes().take(400).take_while(|&byte| is_part(char::from(byte))).count()];
        let has_shape = match prefix {
            "AKIA" => body.len() == fewest && !body.contains(|c: char| c.is_ascii_lowercase()),
            "hf_" | "sk-" => body.len() == fewest && !body.contains(['_', '-']),
            "AIza" => body.len() == fewest,
            _ => body.len() >= fewest,
        };
        let start = text.len() - rest.len();
        (has_shape && !is_placeholder(body)).then_some((start..start + body.len(), kind))
    })
}

fn is_placeholder(body: &str) -> bool {
    let lower = body.to_lowercase();
    let words = ["example", "xxxx", "your", "placeholder", "redacted", "dummy"];
    // Made-up keys count upwards, as in `A1B2C3`.
    let counts =
        |is_kept: fn(&char) -> bool, run: &str| lower.chars().filter(is_kept).collect::<String>().contains(run);
    words.iter().any(|word| lower.contains(word))
        || counts(char::is_ascii_digit, "12345678")
        || counts(char::is_ascii_alphabetic, "abcdefgh")
        || body.bytes().collect::<HashSet<_>>().len() < 9
}
