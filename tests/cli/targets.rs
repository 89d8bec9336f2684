//! Target rows, scopes and generated files.

use crate::sandbox::{Ran, Sandbox, skill};

#[test]
fn the_table() {
    insta_cmd::assert_cmd_snapshot!(Sandbox::new().command("targets"));
}

#[test]
fn every_target_installs_where_its_row_says_and_uninstalls() {
    let s = Sandbox::with_demo();
    let rows = s.ok("targets --json").json()["targets"].as_array().unwrap().clone();
    assert!(rows.iter().filter(|row| row["verified"] == "run" || row["verified"] == "read").count() >= 70);
    let mut names = std::collections::HashSet::new();
    for row in &rows {
        let name = row["name"].as_str().unwrap();
        assert_eq!(row["verified"].is_null(), name == "custom");
        for word in row["aliases"].as_array().unwrap().iter().chain([&row["name"]]) {
            assert!(names.insert(word.as_str()), "{word} names two rows");
        }
        let project = format!("project/{}", row["project"].as_str().unwrap_or("."));
        for (scope, folder) in [("project", Some(&*project)), ("--global", row["global"].as_str())] {
            let Some(folder) = folder else { continue };
            s.ok(&format!("install {name} {scope} --from pack"));
            assert!(s.is_executable(&format!("{folder}/demo/scripts/go.sh")));
            s.ok(&format!("check {scope}"));
            s.ok(&format!("uninstall {name} {scope}"));
            assert!(s.files("project").is_empty() && s.files("home").is_empty(), "{name} {scope}");
        }
    }
}

#[test]
fn a_variable_moves_the_global_folder_unless_it_is_empty() {
    let cases = [
        ("claude", "CLAUDE_CONFIG_DIR", "moved", "moved/skills"),
        ("claude-code", "CLAUDE_CONFIG_DIR", "", "home/.claude/skills"),
        ("gemini", "GEMINI_CLI_HOME", "moved", "moved/.gemini/skills"),
        ("opencode", "XDG_CONFIG_HOME", "moved", "moved/opencode/skills"),
        ("Codex", "CODEX_HOME", "moved", "home/.agents/skills"),
    ];
    for (target, variable, value, folder) in cases {
        let s = Sandbox::with_demo();
        Ran::of(s.command(&format!("install {target} -g --from pack")).env(variable, value)).exits(0);
        assert!(s.exists(&format!("{folder}/demo/SKILL.md")) && !s.exists("skillpack.lock"), "{target}");
    }
}

#[test]
fn a_slip_gets_a_suggestion() {
    let s = Sandbox::new();
    s.refuses("install cluade project", 2).says("Did you mean `claude`?");
    s.refuses("install owner/repo", 2).says("--from owner/repo");
    s.refuses("install custom --global", 2).says("no folder for --global");
}

#[test]
fn a_user_adds_a_row_and_a_project_cannot() {
    let row = "\u{feff}[targets.mine]\r\nproject = '.mine/skills'\r\ngenerate = [{ per = 'skill', path = 'about.html', template = 'about' }]\r\n\
               [templates]\r\nabout = 'about: {{ skill.description | yaml }}'\r\n";
    let s = Sandbox::with_demo();
    s.write("install-targets.toml", row).refuses("install mine . --from pack", 2);
    s.ok("install mine project --from pack --targets install-targets.toml");
    assert_eq!(s.read("project/.mine/skills/demo/about.html"), "about: \"Does demo things.\"");
    s.refuses("sync project", 2).says("--targets");
    s.write("home/.config/skillpack/install-targets.toml", row).ok("sync project");
    s.write("bad.toml", "[targets.x]\nproject = '../out'")
        .refuses("targets --targets bad.toml", 2)
        .says("stays inside");
}

#[test]
fn codex_gets_its_policy_file_only_where_it_is_needed() {
    let s = Sandbox::with_demo();
    for name in ["manual", "own"] {
        s.write(
            &format!("pack/{name}/SKILL.md"),
            skill(name, "Body.").replace("\n---", "\ndisable-model-invocation: true\n---"),
        );
    }
    s.write("pack/own/agents/openai.yaml", "theirs").ok("install codex project --from pack");
    assert_eq!(
        s.read("project/.agents/skills/manual/agents/openai.yaml"),
        "policy:\n  allow_implicit_invocation: false\n"
    );
    assert_eq!(s.read("project/.agents/skills/own/agents/openai.yaml"), "theirs");
    assert!(!s.exists("project/.agents/skills/demo/agents"));
}

#[test]
fn the_custom_index_lists_every_pack_and_keeps_edits() {
    let s = Sandbox::with_demo();
    s.write("other/SKILL.md", skill("other", "Body.")).ok("install custom out --from pack");
    s.ok("install custom out --from other");
    insta::assert_snapshot!(s.read("out/INDEX.md"));
    s.ok("uninstall custom out --pack pack");
    assert!(!s.read("out/INDEX.md").contains("demo"));
    s.write("out/INDEX.md", "Mine.")
        .write("out/other/SKILL.md", "Mine.")
        .refuses("install custom out --from pack", 1)
        .says("INDEX.md");
    s.ok("uninstall custom out --force");
    assert_eq!(
        s.files("out"),
        [".skillpack/.gitignore", ".skillpack/backup/1/INDEX.md", ".skillpack/backup/1/other/SKILL.md.bak"]
    );
}
