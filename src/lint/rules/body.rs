//! The text below the frontmatter.

use super::{Check, Finding, Group, Head, Level, Rule, Subject};
use crate::pack::text;

const MAX_LINES: usize = 500;
const MAX_TOKENS: usize = 5000;

pub(super) static GROUP: Group = Group {
    rules: &[&CONFLICT_MARKER, &EMPTY_BODY, &UNCLOSED_FENCE, &LONG_BODY],
    checks: &[Check::File(check_conflicts), Check::Page(check_fence), Check::SkillFile(check_length)],
};

pub static CONFLICT_MARKER: Rule = Rule {
    name: "conflict-marker",
    level: Level::Error,
    finds: "a merge conflict left in a file, outside Markdown code",
    why: "The agent reads both sides as instructions.",
    example: "<<<<<<< HEAD",
    help: "finish the merge",
};

pub static EMPTY_BODY: Rule = Rule {
    name: "empty-body",
    level: Level::Warning,
    finds: "a `SKILL.md` with nothing below its frontmatter",
    why: "The agent chooses the skill and then gets no instructions.",
    example: "---\nname: demo\ndescription: Sorts logs.\n---",
    help: "write the steps below the closing `---`",
};

pub static UNCLOSED_FENCE: Rule = Rule {
    name: "unclosed-fence",
    level: Level::Warning,
    finds: "a code fence that runs to the end of the file",
    why: "Everything after it is read as code. The cause is often earlier: a fence nested in one of the same length.",
    example: "```sh\nmake\n\n## Next step",
    help: "close the fence; to nest fences, make the outer one longer",
};

pub static LONG_BODY: Rule = Rule {
    name: "long-body",
    level: Level::Warning,
    finds: "a `SKILL.md` body over 500 lines or about 5,000 tokens",
    why: "The whole body enters the agent's context each time, and the specification advises these limits. Tokens are \
          estimated at four bytes each.",
    example: "a SKILL.md of 900 lines",
    help: "move detail into files that the skill links to",
};

fn check_conflicts(subject: &Subject, found: &mut Vec<Finding>) {
    let text = &*subject.text;
    let Some(last_close) = text.contains("<<<<<<< ").then(|| text.rfind("\n>>>>>>> ")).flatten() else { return };
    for (at, line) in text::lines(&text[..last_close]) {
        if line.starts_with("<<<<<<< ") && !subject.is_in_code(at) {
            found.push(CONFLICT_MARKER.at(at..at + line.len(), "a merge conflict starts here"));
        }
    }
}

fn check_fence(subject: &Subject, found: &mut Vec<Finding>) {
    let has_fence =
        ["```", "~~~"].iter().any(|fence| memchr::memmem::find(subject.text.as_bytes(), fence.as_bytes()).is_some());
    let fence = has_fence.then(|| subject.page()?.unclosed_fence.clone()).flatten();
    found.extend(fence.map(|span| UNCLOSED_FENCE.at(span, "this code fence is never closed")));
}

fn check_length(subject: &Subject, head: &Head, found: &mut Vec<Finding>) {
    let Some(block) = head.block() else { return };
    let body = subject.text[block.fences.body..].trim();
    let (lines, tokens) = (memchr::memchr_iter(b'\n', body.as_bytes()).count() + 1, text::estimate_tokens(body.len()));
    if body.is_empty() {
        found.push(EMPTY_BODY.on_file("nothing follows the frontmatter"));
    } else if lines > MAX_LINES {
        found.push(LONG_BODY.on_file(format!("the body has {lines} lines, and {MAX_LINES} is the advised most")));
    } else if tokens > MAX_TOKENS {
        found.push(
            LONG_BODY
                .on_file(format!("the body has an estimated {tokens} tokens, and {MAX_TOKENS} is the advised most")),
        );
    }
}
