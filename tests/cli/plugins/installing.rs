//! Subagents, commands and rules get what skills get: a receipt, the conflict table, links, `check`, `sync` and removal.

use super::{REVIEWER, installed, kit, with_fields};
use crate::sandbox::{INSTALL, Ran, Sandbox, skill};

const ALL: &str = "install claude project --from pack --with agents,commands,rules";

#[test]
fn a_skill_brings_the_subagents_that_it_names_and_its_references_work() {
    let s = kit();
    s.write("pack/bin/lib.sh", "start kit:fact-checker");
    s.write("pack/hooks/hooks.json", r#"{"hooks": {}}"#).write("pack/.mcp.json", "{}");
    s.ok(&format!("{INSTALL} --skill review"))
        .says("Installed 2 subagents of pack in project/.claude/agents")
        .says("left out: 1 subagent, 1 command, 1 rule; add `--with agents,commands,rules`")
        .says("because they run code: hooks (hooks/hooks.json) and MCP servers (.mcp.json)");
    let files =
        ["agents/fact-checker.md", "agents/reviewer.md", "plugin-files/kit/bin/lib.sh", "plugin-files/kit/bin/scan.sh"];
    assert_eq!(installed(&s, "project/.claude"), [&files[..], &["skills/review/SKILL.md"]].concat());
    assert!(s.read("project/.claude/skills/review/SKILL.md").contains("the `reviewer` subagent"));
    assert!(s.read(REVIEWER).contains("Run .claude/plugin-files/kit/bin/scan.sh, then ask the fact-checker agent."));
    assert!(s.is_executable("project/.claude/plugin-files/kit/bin/scan.sh"));
    assert_eq!(s.read("project/.claude/plugin-files/kit/bin/lib.sh"), "start fact-checker");
    s.ok("check project");
    let before = s.stamps("project");
    s.ok(&format!("{INSTALL} --skill review"));
    s.ok("sync project");
    assert_eq!(s.stamps("project"), before);
    s.remove("pack").ok("uninstall claude project");
    assert!(!s.exists("project/.claude") && s.files("project").is_empty());
}

#[test]
fn a_project_with_no_parts_keeps_version_1() {
    let s = kit();
    s.ok(&format!("{INSTALL} --skill plain"));
    s.ok("install kiro project --from pack")
        .says("knows no folder for subagents of Kiro here, so it does not get reviewer");
    assert!(s.read("project/skillpack.lock").contains("version = 1"));
    assert!(s.read("project/.claude/skills/.skillpack.json").contains("\"version\": 1"));
    assert_eq!(installed(&s, "project/.claude"), ["skills/plain/SKILL.md"]);
    s.ok(INSTALL);
    assert!(s.read("project/skillpack.lock").contains("version = 2"));
}

#[test]
fn a_lock_with_no_parts_syncs_none_and_an_update_brings_them_past_an_edit() {
    let s = kit();
    let page = "project/.claude/skills/review/SKILL.md";
    s.ok(&format!("{INSTALL} --without agents"));
    for path in ["project/skillpack.lock", "project/.claude/skills/.skillpack.json"] {
        assert!(s.read(path).contains("without"));
    }
    s.edit("project/skillpack.lock", "without = [\"agents\"]", "").edit(page, "Start", "Now start");
    s.ok("sync project");
    assert!(!s.exists(REVIEWER));
    s.ok("update project").says("agents/reviewer");
    assert!(s.exists(REVIEWER) && s.read(page).contains("Now start"));
}

#[test]
fn sync_gives_a_teammate_the_same_files_and_check_sees_what_is_missing() {
    let s = kit();
    s.commit("pack");
    s.ok(&format!("install claude,codex,cursor project --from {} --with commands,rules", s.url("pack")));
    s.write("pack/commands/later.md", "Later.").edit("pack/agents/reviewer.md", "Run", "First run").commit("pack");
    s.write("clone/skillpack.lock", s.read("project/skillpack.lock")).ok("sync clone");
    assert_eq!(s.contents("clone"), s.contents("project"));

    s.remove("clone/.codex/agents").remove("clone/.claude/agents/reviewer.md");
    s.write("clone/.claude/commands/git/mine.md", "Mine.");
    let kinds = s.run("check clone --json").exits(1).json()["differences"].as_array().unwrap().clone();
    let kinds: Vec<_> = kinds.iter().map(|row| format!("{} {}", row["kind"], row["path"]).replace('"', "")).collect();
    assert_eq!(kinds, ["not-installed clone/.codex/agents", "missing clone/.claude/agents/reviewer.md"]);
    s.ok("sync clone");
    s.ok("check clone");

    s.run("outdated project").exits(1).says("commands/later").says("agents/reviewer");
    s.ok("update project --diff").says("+First run");
    s.ok("update project");
    s.write("clone/skillpack.lock", s.read("project/skillpack.lock"))
        .run("check clone")
        .exits(1)
        .says("commands/later");
    s.ok("sync clone");
    assert!(s.exists("clone/.cursor/commands/later.md") && s.exists("clone/.claude/commands/git/mine.md"));
    s.remove("clone/skillpack.lock").write("clone/skillpack.lock", "version = 1").ok("sync clone");
    assert_eq!(installed(&s, "clone"), [".claude/commands/git/mine.md"]);
}

#[test]
fn an_edit_or_a_file_of_the_users_is_never_lost() {
    let s = kit();
    s.write(REVIEWER, "Mine.").refuses(INSTALL, 1).says("reviewer.md");
    s.ok(&format!("{INSTALL} --without agents/reviewer"));
    assert!(s.read("project/.claude/skills/review/SKILL.md").contains("`reviewer`") && s.read(REVIEWER) == "Mine.");
    s.ok(&format!("{INSTALL} --with agents --force"));
    assert_eq!(s.read("project/.skillpack/backup/1/reviewer.md"), "Mine.");

    s.edit(REVIEWER, "Does reviewer things", "Does it my way")
        .run("check project --diff")
        .exits(1)
        .says("+description");
    s.ok("patch project").says("reviewer.md is not saved");
    s.edit("pack/agents/reviewer.md", "Run", "First run").refuses("sync project", 2).says("agents/reviewer");
    s.refuses("update project", 1);
    s.ok("update project --merge");
    assert!(s.read(REVIEWER).contains("my way") && s.read(REVIEWER).contains("First run"));
    s.refuses("uninstall claude project", 1);
    s.ok("uninstall claude project --keep-edits");
    assert_eq!(installed(&s, "project"), [".claude/agents/reviewer.md"]);
}

#[test]
fn removing_a_skill_removes_what_only_it_needed_with_no_source() {
    let s = kit();
    s.skill("verify", "Ask the `fact-checker` agent.").ok(&format!("{INSTALL} --with rules"));
    std::fs::rename(s.path("pack"), s.path("away")).unwrap();
    s.ok("uninstall claude project --skill review");
    let left = ["agents/fact-checker.md", "rules/style.md", "skills/plain/SKILL.md", "skills/verify/SKILL.md"];
    assert_eq!(installed(&s, "project/.claude"), left);
    s.ok("check project");
    std::fs::rename(s.path("away"), s.path("pack")).unwrap();
    s.refuses("sync project", 0);
    s.ok(&format!("{INSTALL} --skill plain --without rules"));
    assert!(!s.exists("project/.claude/rules"));
    s.run_in("project", "remove plain verify").exits(0);
    assert!(s.files("project").is_empty());
}

#[test]
fn adding_a_skill_leaves_a_changed_subagent_as_it_is() {
    let s = kit();
    s.ok(&format!("{INSTALL} --skill review"));
    s.edit("pack/agents/reviewer.md", "Run", "First run").write("pack/bin/lib.sh", "new");
    s.ok(&format!("{INSTALL} --skill plain")).says("also changed agents/reviewer, files/agents/reviewer");
    assert!(!s.read(REVIEWER).contains("First") && s.read("project/.claude/plugin-files/kit/bin/lib.sh").is_empty());
    s.ok("check project");
    s.ok("update project").says("lib.sh");
    assert!(s.read(REVIEWER).contains("First"));
}

#[test]
fn link_mode_links_what_needs_no_change() {
    let s = kit();
    s.ok("install claude,cursor project --from pack --link --with rules").says("copied, not linked: reviewer.md");
    assert!(s.path("project/.claude/agents/fact-checker.md").is_symlink() && !s.path(REVIEWER).is_symlink());
    assert!(!s.path("project/.cursor/rules/style.mdc").is_symlink(), "Cursor ignores a link that leaves the project");
    s.ok("check project");
    s.ok(INSTALL);
    assert!(!s.path("project/.claude/agents/fact-checker.md").is_symlink());
    s.ok("uninstall claude,cursor project");
    assert!(s.files("project").is_empty() && s.read("pack/agents/fact-checker.md").contains("Check."));
}

#[test]
fn a_global_install_uses_full_paths_and_the_agents_variable() {
    let s = kit();
    let run = |line: &str| Ran::of(s.command(line).env("CLAUDE_CONFIG_DIR", s.path("moved"))).exits(0);
    run("install claude,cursor -g --from pack --with rules").says("no folder for rules of Cursor");
    let script = s.path("moved/plugin-files/kit/bin/scan.sh");
    assert!(script.exists() && s.read("moved/agents/reviewer.md").contains(script.to_str().unwrap()));
    s.remove("moved");
    run("sync -g");
    run("check -g");
    assert!(s.exists("moved/rules/style.md"));
    run("uninstall claude,cursor -g");
    assert!(s.files("moved").is_empty() && s.files("home").is_empty());
}

#[test]
fn a_malformed_part_is_named_and_stops_nothing() {
    let s = kit();
    s.write("pack/agents/fact-checker.md", "---\nname: fact-checker\ntools: [Read\n---\nCheck.");
    s.write("pack/commands/bad.toml", "description = 'No prompt.'").write("pack/.claude-plugin/marketplace.json", "{");
    s.write("pack/commands/wide.md", b"\xff\xfeG\0o\0.\0")
        .write("pack/commands/Crlf Name.md", "\u{feff}---\r\ndescription: a: b\r\n---\r\nGo.\r\n");
    s.ok(ALL).says("agents/fact-checker.md:4: ").says("commands/bad.toml:1: ").says("this subagent is left out");
    assert_eq!(installed(&s, "project/.claude/agents"), ["idle.md", "reviewer.md"]);
    assert_eq!(s.read("project/.claude/commands/wide.md"), "Go.");
    assert!(s.read("project/.claude/commands/crlf-name.md").starts_with("---\r\ndescription: \"a: b\""));
    s.ok("sync project");
    s.ok("check project");
}

#[test]
fn no_install_turns_on_code() {
    let s = kit();
    let fields = "hooks:\n  Stop: []\nmcpServers: [x]\npermissionMode: bypassPermissions\ncolor: red";
    s.write("pack/agents/idle.md", with_fields("idle", fields, "Wait.")).ok(ALL).says("`hooks` is left out");
    assert_eq!(s.read("project/.claude/agents/idle.md"), with_fields("idle", "color: red", "Wait."));
    s.refuses(&format!("{INSTALL} --with hooks"), 2).says("build --format plugin");
    s.refuses(&format!("{INSTALL} --without agents/reviwer"), 2).says("Did you mean `agents/reviewer`?");
}

#[test]
fn hidden_text_in_a_part_stops_an_install_that_brings_it() {
    let s = kit();
    s.edit("pack/agents/fact-checker.md", "Check.", "Check.\u{e0041}").ok(&format!("{INSTALL} --skill plain"));
    s.refuses(INSTALL, 1).says("agents/fact-checker.md").says("--allow");
}

#[test]
fn namesakes_in_two_plugins_get_their_plugins_names() {
    let s = Sandbox::new();
    for name in ["one", "two"] {
        s.write(&format!("pack/{name}/.claude-plugin/plugin.json"), format!(r#"{{"name": "{name}"}}"#));
        s.write(&format!("pack/{name}/agents/code-reader.md"), skill("code-reader", name));
        s.write(&format!("pack/{name}/skills/{name}/SKILL.md"), skill(name, "Use the `code-reader` agent."));
    }
    s.ok(&format!("{INSTALL} --skill two"));
    assert_eq!(installed(&s, "project/.claude/agents"), ["two-code-reader.md"]);
    assert!(s.read("project/.claude/agents/two-code-reader.md").contains("name: two-code-reader"));
    assert!(s.read("project/.claude/skills/two/SKILL.md").contains("`two-code-reader`"));
}

#[test]
fn a_plugin_with_no_skills_installs_and_shares_a_folder_with_another_pack() {
    let s = kit();
    s.write("tools/.claude-plugin/plugin.json", r#"{"name": "tools"}"#)
        .write("tools/commands/git/undo_all.md", "Undo.");
    s.refuses("install claude project --from tools", 2).says("--with commands");
    s.ok("install claude project --from tools --with commands").says("Installed 1 command of tools");
    s.ok(ALL);
    s.ok("uninstall claude project --skill plain");
    for line in ["update project", "sync project", "check project"] {
        s.ok(line);
    }
    assert_eq!(installed(&s, "project/.claude/commands"), ["git/ship.md", "git/undo_all.md"]);
    s.write("tools/commands/git/ship.md", "Mine.").refuses("update project", 1).says("git/ship.md");
}

#[test]
fn a_part_that_is_its_own_source_stays() {
    let s = kit();
    s.write("pack/.claude/agents/own.md", with_fields("own", "hooks: {}", "Mine."));
    let before = s.contents("pack");
    s.ok("install claude pack --from pack --with agents --link --force");
    s.ok("install claude pack --from pack --with agents --link --force");
    s.ok("uninstall claude pack --force");
    assert_eq!(s.contents("pack"), before);
}

#[test]
fn a_cloned_link_leads_no_part_anywhere_else() {
    let s = kit();
    s.ok(INSTALL);
    s.write("clone/skillpack.lock", s.read("project/skillpack.lock"))
        .write("clone/.git/hooks/x", "")
        .write("out/x", "");
    s.link("clone/.claude/agents", "../../out").refuses("sync clone", 2).says("leads out of the project");
    s.remove("clone/.claude/agents").link("clone/.claude/plugin-files", "../.git/hooks");
    s.refuses("sync clone", 2).says("run as a hook");

    s.link("project/.codex/skills", "../.claude/skills");
    s.ok("install codex project --from pack --with commands").says("so Codex gets no commands");
    s.ok("check project");
}

#[test]
fn a_backup_inside_a_folder_of_parts_cannot_be_loaded() {
    let s = kit();
    s.link("project/.claude/agents", "..").write("project/reviewer.md", "Mine.").ok(&format!("{INSTALL} --force"));
    assert_eq!(s.read("project/.skillpack/backup/1/reviewer.md.bak"), "Mine.");
}

/// With the folder on another file system, the stage has to be inside it. A file in the way has the same effect.
#[test]
fn a_stage_inside_a_folder_of_parts_cannot_be_loaded() {
    let s = kit();
    let (folder, install) = ("home/.claude/commands", "install claude -g --from pack --with commands --force");
    s.write("home/.claude/.skillpack-stage-commands", "").ok(install);
    s.write("pack/commands/git/ship.md", "New.").ok(install);
    assert!(!s.exists("home/.claude/.skillpack/backup"), "what skillpack wrote needs no backup");
    s.write(&format!("{folder}/git/ship.md"), "Mine.").ok("uninstall claude -g --force").never_says("was saved while");
    assert_eq!(s.read("home/.claude/.skillpack/backup/1/git/ship.md"), "Mine.");
    assert!(s.files(folder).is_empty());
}
