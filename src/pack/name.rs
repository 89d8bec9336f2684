//! Skill and pack names.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::PackPath;

const MAX_LENGTH: usize = 64;

pub fn normal(name: &str) -> String {
    if name.is_ascii() { name.to_owned() } else { name.nfkc().collect() }
}

/// How a name breaks the specification.
pub fn fault(name: &str) -> Option<String> {
    let name = normal(name);
    let length = name.chars().count();
    if length == 0 {
        return Some("is empty".to_owned());
    }
    if length > MAX_LENGTH {
        return Some(format!("has {length} characters, and the limit is {MAX_LENGTH}"));
    }
    if name.contains(['“', '”', '‘', '’']) {
        return Some("has curly quotes, which YAML takes as part of the text".to_owned());
    }
    if let Some(bad) = name.chars().find(|&c| !is_letter(c) && c != '-') {
        return Some(format!("holds {bad:?}, and only lowercase letters, digits and `-` are allowed"));
    }
    if name != name.to_lowercase() {
        return Some("has capital letters".to_owned());
    }
    (name.starts_with('-') || name.ends_with('-') || name.contains("--"))
        .then(|| "starts or ends with `-`, or doubles it".to_owned())
}

/// Whether a name can be a visible folder on every system.
pub fn is_safe(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().count() <= MAX_LENGTH
        && name.chars().all(|c| is_letter(c) || matches!(c, '-' | '_' | '.'))
        && PackPath::new(name).is_some_and(|path| path.windows_fault().is_none())
}

/// The nearest name that meets the specification.
pub fn slug(text: &str) -> String {
    let lower = normal(text).to_lowercase();
    let words: Vec<_> = lower.split(|c| !is_letter(c)).filter(|word| !word.is_empty()).collect();
    let cut: String = words.join("-").chars().take(MAX_LENGTH).collect();
    match cut.trim_end_matches('-') {
        slug if is_safe(slug) => slug.to_owned(),
        slug if is_safe(&format!("{slug}-skill")) => format!("{slug}-skill"),
        _ => "skill".to_owned(),
    }
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let allowed = (typed.chars().count() / 3).clamp(1, 3);
    let is_near_in_length = |name: &&str| !name.is_ascii() || name.len().abs_diff(typed.chars().count()) <= allowed;
    let scored = candidates
        .into_iter()
        .filter(is_near_in_length)
        .map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name));
    scored.filter(|&(distance, _)| distance <= allowed).min().map(|(_, name)| name)
}

/// ` Did you mean ..?`, or nothing.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    closest(typed, candidates).map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || is_combining_mark(c)
}
