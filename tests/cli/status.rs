//! `status`: every skill that an agent would load.

use serde_json::{Value, json};

use crate::sandbox::{DEMO, INSTALL, Sandbox, skill};

fn rows(s: &Sandbox, line: &str, keys: &[&str]) -> Vec<String> {
    let found = s.refuses(&format!("{line} --json"), 0).json();
    let row = |skill: &Value| keys.iter().map(|key| skill[key].to_string()).collect::<Vec<_>>().join(" ");
    let root = format!("{}/", s.root.display());
    let mut rows: Vec<_> = found["skills"].as_array().unwrap().iter().map(row).collect();
    rows.iter_mut().for_each(|row| *row = row.replace('"', "").replace(&root, ""));
    rows.sort();
    rows
}

#[test]
fn ours_and_everyone_elses_are_listed() {
    let s = Sandbox::with_demo();
    let commit = s.skill("plain", "Body.").skill("tuned", "Body.").commit("pack");
    s.ok(&format!("install claude project --from {}#main", s.url("pack")));
    s.edit("project/.claude/skills/tuned/SKILL.md", "Body.", "Mine.").ok("patch project");
    s.write(&format!("{DEMO}/references/a.md"), "mine")
        .write("project/.claude/skills/bad/SKILL.md", "---\nname: bad\n");
    s.write("project/.claude/skills/own/SKILL.md", skill("own", "Body."));
    s.write("project/skills/source/SKILL.md", skill("source", "Body."));
    s.write("linked/skills/live/SKILL.md", skill("live", "Body.")).ok("install claude -g --from linked --link");
    assert_eq!(
        rows(&s, "status project", &["path", "pack", "state"]),
        [
            "home/.claude/skills/live linked linked",
            "project/.claude/skills/bad null unreadable",
            "project/.claude/skills/demo pack edited",
            "project/.claude/skills/own null unmanaged",
            "project/.claude/skills/plain pack installed",
            "project/.claude/skills/tuned pack patched",
        ]
    );
    assert_eq!(rows(&s, "status -g", &["name"]), ["live"]);
    let demo = &s.ok("status project --json").json()["skills"][1];
    assert_eq!([&demo["source"], &demo["ref"], &demo["pin"]], [&s.url("pack"), "main", &commit]);
    assert_eq!([&demo["targets"], &demo["listing_tokens"]], [&json!(["claude"]), &json!(6)]);
    assert_eq!(demo["edits"], json!([{ "kind": "edited", "path": format!("{DEMO}/references/a.md") }]));
    s.ok("status project").says(&commit[..12]).says("For Claude Code: 5 skills listed");
}

#[test]
fn copies_that_hide_or_repeat_each_other_are_named() {
    let s = Sandbox::with_demo();
    s.ok("install claude,codex project --from pack");
    s.ok("status project").never_says("warning");
    s.ok("install claude,codex -g --from pack");
    s.ok("status project")
        .says("for Claude Code, demo in project/.claude/skills is shadowed by the copy in")
        .says("Codex lists demo twice")
        .says("For Claude Code: 1 skill listed")
        .says("For Codex: 2 skills listed");
}

#[test]
fn an_agent_gets_the_folders_and_the_depth_of_its_row() {
    let s = Sandbox::new();
    s.write("project/.claude/skills/top/SKILL.md", skill("top", "Body."));
    s.write("project/.claude/skills/group/deep/SKILL.md", skill("deep", "Body."));
    assert_eq!(rows(&s, "status project", &["name", "loaded_by"]), ["top [claude]"]);
    s.write("project/.cursor/rules/x.mdc", "");
    assert_eq!(rows(&s, "status project", &["name", "loaded_by"]), ["deep [cursor]", "top [claude,cursor]"]);
}

#[test]
fn what_is_locked_and_absent_is_pointed_out() {
    let s = Sandbox::with_demo();
    s.ok(INSTALL);
    s.remove(DEMO).ok("status project").says("demo is missing");
    s.remove("project/.claude").ok("status project").says("run `skillpack sync`").says("No agent would load");
    s.ok("install custom named --from pack");
    assert_eq!(rows(&s, "status named", &["path", "state"]), ["named/demo installed"]);
}
