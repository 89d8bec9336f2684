//! Keys that no client reads.

use super::{Check, Finding, Group, Level, Rule, Skill, Subject};
use crate::pack::frontmatter::{CLIENT_KEYS, Frontmatter, SPEC_KEYS};

pub(super) static GROUP: Group = Group { rules: &[&UNKNOWN_KEY, &MISSPELT_KEY], checks: &[Check::Fields(check)] };

pub static UNKNOWN_KEY: Rule = Rule {
    name: "unknown-key",
    level: Level::Warning,
    finds: "a key that neither the specification nor a known client defines",
    why: "Clients ignore it, and the reference validator and uploads reject it. Each key is reported once for a pack. In \
          the `spec` and `upload` profiles it is an error in every skill, and clients' own keys count as unknown.",
    example: "version: \"2.0\"",
    help: "move it under `metadata`, or remove it",
};

pub static MISSPELT_KEY: Rule = Rule {
    name: "misspelt-key",
    level: Level::Warning,
    finds: "a key that is one slip away from a known one",
    why: "The client ignores it, so the setting silently has no effect.",
    example: "allowed_tools: Read",
    help: "correct the key",
};

fn check(subject: &Subject, _: &Skill, block: &Frontmatter, found: &mut Vec<Finding>) {
    for field in &block.fields {
        let (key, span) = (field.key.as_str(), field.key_span.clone());
        if SPEC_KEYS.contains(&key) {
            continue;
        }
        if CLIENT_KEYS.contains(&key) {
            let message = format!("`{key}` is read by some clients, and is not in the specification");
            found.extend(subject.context.profile.spec_only.then(|| UNKNOWN_KEY.at(span, message).help("remove it")));
        } else if let Some(known) =
            meant(key, SPEC_KEYS.iter().chain(CLIENT_KEYS)).filter(|known| block.get(known).is_none())
        {
            found.push(
                MISSPELT_KEY
                    .at(span, format!("`{key}` is not read; did you mean `{known}`?"))
                    .help(format!("write `{known}`")),
            );
        } else {
            found.push(UNKNOWN_KEY.at(span, format!("`{key}` is not a key of the specification or of a known client")));
        }
    }
}

/// The known key that `key` is a slip for.
pub(super) fn meant<'a>(key: &str, known: impl IntoIterator<Item = &'a &'static str>) -> Option<&'static str> {
    let bare = |key: &str| key.to_lowercase().replace(['-', '_', ' '], "");
    let key = bare(key);
    // Short keys lie too close to other real words: `mode`, `agents`, `path`, `content`.
    let is_slip = |known: &str| match strsim::damerau_levenshtein(&key, &bare(known)) {
        0 => true,
        1 => known.len() > 8 || (SPEC_KEYS.contains(&known) && key.as_bytes().first() == known.as_bytes().first()),
        _ => false,
    };
    let letters = key.chars().count();
    let is_as_long = |known: &&str| known.chars().filter(|c| !matches!(c, '-' | '_')).count().abs_diff(letters) <= 1;
    known.into_iter().copied().filter(is_as_long).find(|known| is_slip(known))
}
