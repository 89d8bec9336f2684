//! The marks around text that is for some agents only.

use super::{Check, Finding, Group, Level, Rule, Subject};
use crate::pack::name;
use crate::pack::parts::passages;
use crate::pack::yaml::{self, Value};

pub(super) static GROUP: Group = Group { rules: &[&INVALID_PASSAGE], checks: &[Check::Page(check)] };

pub static INVALID_PASSAGE: Rule = Rule {
    name: "invalid-passage",
    level: Level::Error,
    finds: "a `skillpack-only` or `skillpack-except` passage that is unclosed, names an unknown agent, or holds bad YAML",
    why: "The text then reaches the wrong agents, or none.",
    example: "<!-- skillpack-only: cluade -->",
    help: "put each mark on its own line, name targets from `skillpack targets`, and close with `skillpack-end`",
};

fn check(subject: &Subject, found: &mut Vec<Finding>) {
    let (passages, faults) = passages::find(&subject.text);
    found.extend(faults.into_iter().map(|(span, message)| INVALID_PASSAGE.at(span, message)));
    let targets = &subject.context.profile.targets;
    for passage in passages {
        for (agent, span) in &passage.agents {
            if !targets.is_empty() && !targets.iter().any(|known| known.eq_ignore_ascii_case(agent)) {
                let hint = name::suggestion(agent, targets.iter().map(String::as_str));
                let finding = INVALID_PASSAGE.at(span.clone(), format!("there is no target `{agent}`.{hint}"));
                // With no near name, it may be a row of the user's own.
                found.push(finding.at_most(if hint.is_empty() { Level::Warning } else { Level::Error }));
            }
        }
        if passage.is_frontmatter && !matches!(yaml::parse(&passage.yaml(&subject.text)), Ok(Value::Map(_))) {
            let finding = INVALID_PASSAGE.at(passage.inner.clone(), "these lines are not YAML fields");
            found.push(finding.help("write each line as `# key: value`"));
        }
    }
}
