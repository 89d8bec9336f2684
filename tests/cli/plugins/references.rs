//! Names and paths that worked inside a plugin work once it is installed, or the install says that they do not.

use super::{REVIEWER, installed, kit};
use crate::sandbox::{INSTALL, Sandbox, skill};

const PLAIN: &str = "project/.claude/skills/plain/SKILL.md";

fn plugin(s: &Sandbox, name: &str, skill_name: &str, body: &str) {
    s.write(&format!("pack/{name}/.claude-plugin/plugin.json"), format!(r#"{{"name": "{name}"}}"#));
    s.write(&format!("pack/{name}/skills/{skill_name}/SKILL.md"), skill(skill_name, body));
}

#[test]
fn a_call_to_another_skill_loses_its_namespace_or_is_reported() {
    let s = Sandbox::new();
    plugin(&s, "ci", "plain", "Use the `builds:logs` skill.");
    plugin(&s, "builds", "logs", "Read them.");
    s.ok(&format!("{INSTALL} --skill plain")).says("skills that are not installed: logs");
    s.ok("sync project").never_says("not installed");
    s.ok(&format!("{INSTALL} --skill logs")).never_says("not installed");
    assert!(s.read(PLAIN).contains("Use the `logs` skill."));
}

#[test]
fn the_root_is_rewritten_beside_a_placeholder_and_inside_a_tag() {
    let s = kit();
    s.skill("plain", "`cd ${CLAUDE_PLUGIN_ROOT}`, or `sh ${CLAUDE_PLUGIN_ROOT}/bin/NAME.sh`");
    s.write("pack/agents/reviewer.md", skill("reviewer", "<read>${CLAUDE_PLUGIN_ROOT}/skills/plain/SKILL.md</read>"));
    s.ok(INSTALL).never_says("CLAUDE_PLUGIN_ROOT");
    assert!(s.read(PLAIN).contains("`cd .claude/plugin-files/kit`, or `sh .claude/plugin-files/kit/bin/NAME.sh`"));
    assert!(s.read(REVIEWER).contains("<read>.claude/skills/plain/SKILL.md</read>"));
}

#[test]
fn a_use_of_the_root_that_stays_is_reported() {
    let s = kit();
    s.skill("plain", "Source `lib.sh` from the folder that `CLAUDE_PLUGIN_ROOT` names.");
    s.ok(INSTALL).says("CLAUDE_PLUGIN_ROOT is set only inside a plugin, and is still in plain/SKILL.md.");
}

#[test]
fn a_script_brings_the_folders_that_it_reads_from_the_plugin() {
    let s = kit();
    s.script("pack/bin/scan.sh", "cat \"${PLUGIN_ROOT}/texts/$1\" ../data/a \"$PROJECT/docs/a\" ../tests/a\n");
    s.write("pack/bin/lib.py", "Path(__file__).parent.parent / \"schemas\"\n");
    for folder in ["texts", "data", "schemas", "docs", "tests"] {
        s.write(&format!("pack/{folder}/a"), "");
    }
    s.ok(INSTALL);
    assert_eq!(
        installed(&s, "project/.claude/plugin-files/kit"),
        ["bin/lib.py", "bin/lib.sh", "bin/scan.sh", "data/a", "schemas/a", "texts/a"]
    );
}

#[test]
fn a_renamed_subagent_is_renamed_only_where_it_is_meant() {
    let s = Sandbox::new();
    plugin(&s, "one", "plain", "Ask the skeptic agent. Both have skeptic agents, as the two skeptic agent shows.");
    plugin(&s, "two", "other", "Body.");
    s.write("pack/one/agents/skeptic.md", skill("skeptic", "Doubt."));
    s.write("pack/two/agents/skeptic.md", skill("skeptic", "Doubt more."));
    s.ok(INSTALL).says("starts with its plugin's: one-skeptic");
    assert!(s.read(PLAIN).contains("the one-skeptic agent. Both have skeptic agents, as the two skeptic agent shows."));
}

#[test]
fn paths_with_spaces_or_among_japanese_are_shipped_and_a_placeholder_is_left_alone() {
    let s = kit();
    let rest = "詳細はreferences/設計.mdを参照。\n\n`sh SCRIPTS/own.sh`";
    s.skill("plain", &format!("`sh \"${{CLAUDE_PLUGIN_ROOT}}/tools/do it.sh\"`\n\n{rest}"));
    s.write("pack/tools/do it.sh", "").write("pack/references/設計.md", "A.");
    s.write("pack/skills/plain/scripts/own.sh", "").ok(INSTALL);
    assert!(s.read(PLAIN).contains(&format!("`sh \"${{CLAUDE_SKILL_DIR}}/tools/do it.sh\"`\n\n{rest}")));
    assert_eq!(
        installed(&s, "project/.claude/skills/plain"),
        ["SKILL.md", "references/設計.md", "scripts/own.sh", "tools/do it.sh"]
    );
    s.ok("lint pack").never_says("path-case");
}

#[test]
fn an_edit_to_text_that_was_not_yet_fitted_can_be_merged_and_saved() {
    let s = Sandbox::new();
    s.skill("plain", "Use `kit:logs`.\n\nThen stop.").skill("logs", "Read them.").ok(INSTALL);
    s.edit(PLAIN, "Then stop.", "Then rest.").remove("home/.cache");
    s.write("pack/.claude-plugin/plugin.json", r#"{"name": "kit"}"#).ok("sync project").says("kept your edit");
    s.refuses("patch project", 2).says("sync --merge");
    s.remove("home/.cache").ok("sync project --merge");
    s.ok("patch project");
    s.ok("check project");
    assert!(s.read(PLAIN).contains("Use `logs`.\n\nThen rest."));
}
