//! The rules' own text, as `lint --explain` prints it. `docs/rules.md` is `--explain all`.

use crate::lint::{Rule, rules};

pub fn explain(rule: &Rule) -> String {
    let fence = if rule.example.contains("```") { "````" } else { "```" };
    let Rule { name, level, finds, why, example, help } = rule;
    let level = level.label();
    format!(
        "## {name}\n\nDefault: {level}. Finds {finds}.\n\n{why}\n\n{fence}text\n{example}\n{fence}\n\nTo fix it, {help}.\n"
    )
}

pub fn catalogue() -> String {
    let rows = rules::ALL
        .iter()
        .map(|rule| format!("| [{0}](#{0}) | {1} | {2} |\n", rule.name, rule.level.label(), rule.finds));
    let sections = rules::ALL.iter().map(|rule| format!("\n{}", explain(rule)));
    format!(
        "# Lint rules\n\nThis page is the output of `skillpack lint --explain all`. [Linting](lint.md) covers profiles and \
         settings.\n\n| Rule | Default | Finds |\n|---|---|---|\n{}{}",
        rows.collect::<String>(),
        sections.collect::<String>()
    )
}
