//! Packs that hold more than skills.

mod building;
mod forms;
mod installing;
mod references;
mod tailoring;

use crate::sandbox::{Sandbox, skill};

const REVIEWER: &str = "project/.claude/agents/reviewer.md";

/// The plugin `kit`. Its skill `review` names `reviewer`, which names `fact-checker` and runs a script.
fn kit() -> Sandbox {
    let s = Sandbox::new();
    s.write("pack/.claude-plugin/plugin.json", r#"{"name": "kit", "homepage": "https://example.com"}"#);
    s.skill("review", "Start the `kit:reviewer` subagent.").skill("plain", "A reviewer reads this.");
    let body = "Run ${CLAUDE_PLUGIN_ROOT}/bin/scan.sh, then ask the kit:fact-checker agent.";
    s.write("pack/agents/reviewer.md", with_fields("reviewer", "tools: Read, Grep\nmodel: opus", body));
    s.write("pack/agents/fact-checker.md", skill("fact-checker", "Check."));
    s.write("pack/agents/idle.md", skill("idle", "Wait."));
    s.script("pack/bin/scan.sh", "#!/bin/sh\n. ./lib.sh\n").write("pack/bin/lib.sh", "");
    s.write("pack/commands/git/ship.md", "---\ndescription: Ships.\n---\nOn !`git branch`, ship $ARGUMENTS.\n");
    s.write("pack/rules/style.mdc", "---\ndescription: Style.\nglobs: *.ts,*.tsx\n---\nUse tabs.\n");
    s
}

fn with_fields(name: &str, fields: &str, body: &str) -> String {
    skill(name, body).replacen("\n---", &format!("\n{fields}\n---"), 1)
}

/// The files in a folder, less receipts and the lock.
fn installed(s: &Sandbox, folder: &str) -> Vec<String> {
    s.files(folder).into_iter().filter(|path| !path.contains("skillpack")).collect()
}
