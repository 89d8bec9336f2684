//! Passages, frontmatter and variables that differ by agent.

use super::{kit, with_fields};
use crate::sandbox::{Sandbox, skill};

const BODY: &str = "Start.\n<!-- skillpack-only: claude -->\nUse the Agent tool.\n<!-- skillpack-end -->\n\
                    <!-- skillpack-except: claude, amp -->\nDo it yourself.\n<!-- skillpack-end -->\nEnd.";

fn marked() -> Sandbox {
    let s = Sandbox::new();
    let fields = "# skillpack-only: claude\n# context: fork\n# hooks: {}\n# skillpack-end";
    s.write("pack/demo/SKILL.md", with_fields("demo", fields, BODY));
    s
}

#[test]
fn each_agent_gets_its_own_passages_and_fields_and_the_source_is_a_valid_skill() {
    let s = marked();
    s.ok("lint pack --strict --profile spec");
    s.ok("install claude,codex project --from pack");
    let for_claude = with_fields("demo", "context: fork", "Start.\nUse the Agent tool.\nEnd.");
    assert_eq!(s.read("project/.claude/skills/demo/SKILL.md"), for_claude);
    assert_eq!(s.read("project/.agents/skills/demo/SKILL.md"), skill("demo", "Start.\nDo it yourself.\nEnd."));
    s.write("pack/demo/SKILL.md", s.read("pack/demo/SKILL.md").replace('\n', "\r\n"));
    s.ok("install claude other --from pack");
    assert_eq!(s.read("other/.claude/skills/demo/SKILL.md").replace('\r', ""), for_claude);
}

#[test]
fn a_shared_folder_keeps_a_disputed_passage_under_a_label() {
    let s = marked();
    s.ok("install codex,amp project --from pack").says("its folder is shared (Amp, Codex)");
    let page = s.read("project/.agents/skills/demo/SKILL.md");
    assert!(page.contains("not for these agents: claude, amp.)\n\nDo it yourself.") && !page.contains("Agent tool"));
}

#[test]
fn a_subagent_can_have_a_field_for_one_agent() {
    let s = kit();
    let fields = "model: opus\n# skillpack-only: codex\n# model: gpt-5\n# mcp_servers: x\n# skillpack-end";
    s.write("pack/agents/idle.md", with_fields("idle", fields, "Wait."));
    s.ok("install claude,codex project --from pack --with agents");
    let table: toml::Table = s.read("project/.codex/agents/idle.toml").parse().unwrap();
    assert_eq!((table["model"].as_str(), table.get("mcp_servers")), (Some("gpt-5"), None));
    assert_eq!(s.read("project/.claude/agents/idle.md"), with_fields("idle", "model: opus", "Wait."));
}

#[test]
fn a_variable_of_one_client_is_rewritten_for_the_others() {
    let s = Sandbox::with_demo();
    let body = "Run ${CLAUDE_SKILL_DIR}/scripts/go.sh on $ARGUMENTS. `${CLAUDE_SKILL_DIR}` is a variable.";
    s.skill("demo", body).ok("install claude,gemini project --from pack");
    assert_eq!(s.read("project/.claude/skills/demo/SKILL.md"), skill("demo", body));
    let rewritten =
        "Run .gemini/skills/demo/scripts/go.sh on <the user's arguments>. `${CLAUDE_SKILL_DIR}` is a variable.";
    assert_eq!(s.read("project/.gemini/skills/demo/SKILL.md"), skill("demo", rewritten));
    assert!(s.read("project/skillpack.lock").contains("version = 1"));
    s.edit("project/.gemini/skills/demo/SKILL.md", "Does demo", "Does my").ok("patch project");
    assert_eq!(s.read("project/.claude/skills/demo/SKILL.md"), skill("demo", body).replace("Does demo", "Does my"));
    s.edit("project/.claude/skills/demo/SKILL.md", "Does my", "Does our").ok("patch project");
    assert!(s.read("project/.gemini/skills/demo/SKILL.md").contains("Does our"));
    s.ok("check project");
    s.edit("project/.gemini/skills/demo/SKILL.md", "go.sh on", "go.sh with").ok("patch project").says("is not patched");
    assert!(s.read("project/.gemini/skills/demo/SKILL.md").contains("go.sh with"));
    let status = s.ok("status project --json").json();
    let states: Vec<_> = status["skills"].as_array().unwrap().iter().map(|one| one["state"].as_str()).collect();
    assert_eq!(states, [Some("installed"), Some("patched")]);
}

#[test]
fn a_skill_that_needs_its_whole_plugin_gets_it_for_any_agent() {
    let s = kit();
    s.skill("plain", "Set `root=\"${CLAUDE_PLUGIN_ROOT}\"`.").ok("install kiro project --from pack --skill plain");
    assert!(s.read("project/.kiro/skills/plain/SKILL.md").contains("root=\".kiro/plugin-files/kit\""));
    assert!(s.is_executable("project/.kiro/plugin-files/kit/bin/scan.sh"));
}

#[test]
fn a_path_from_the_plugins_root_is_shipped_and_rewritten() {
    let s = kit();
    let fields = "allowed-tools: Bash(${CLAUDE_PLUGIN_ROOT}/scripts/y.py:*)";
    s.write("pack/skills/plain/SKILL.md", with_fields("plain", fields, "[h](${CLAUDE_PLUGIN_ROOT}/scripts/x.py)"));
    s.write("pack/scripts/x.py", "")
        .write("pack/scripts/y.py", "")
        .ok("install claude project --from pack --skill plain");
    assert!(!s.read("project/.claude/skills/plain/SKILL.md").contains("CLAUDE_PLUGIN_ROOT"));
    assert!(["x", "y"].iter().all(|name| s.exists(&format!("project/.claude/skills/plain/scripts/{name}.py"))));
}
