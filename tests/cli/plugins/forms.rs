//! What each agent gets. The real clients load these forms.

use super::{installed, kit, with_fields};

#[test]
fn each_agent_gets_each_part_in_its_own_form() {
    let s = kit();
    s.remove("pack/agents/idle.md").remove("pack/skills/plain");
    s.ok("install claude,codex,copilot,cursor,gemini,opencode project --from pack --with commands,rules")
        .says("for Gemini CLI, the subagent `reviewer`: `model` is left out")
        .says("no folder for rules of Codex");
    let is_shown = |path: &String| ["reviewer", "ship", "style"].iter().any(|name| path.contains(name));
    let files = installed(&s, "project").into_iter().filter(is_shown);
    let pages = files.map(|path| format!("==> {path}\n{}\n", s.read(&format!("project/{path}"))));
    insta::assert_snapshot!(pages.collect::<String>());
    s.ok("check project");
}

#[test]
fn an_authors_text_stays_text() {
    let s = kit();
    let body = "Say \"\"\" and ''' and \\n and {{ name }}.\n\n---\nmode: primary";
    let page = with_fields("idle", "color: red", body).replace("Does idle things.", "'a: \"b\" # c {% d %}'");
    s.write("pack/agents/idle.md", page).ok("install codex,opencode project --from pack --with agents");
    let table: toml::Table = s.read("project/.codex/agents/idle.toml").parse().unwrap();
    assert_eq!(table["developer_instructions"].as_str(), Some(body));
    let page = s.read("project/.opencode/agents/idle.md");
    let fields: serde_yaml::Value = serde_yaml::from_str(page.split("---\n").nth(1).unwrap()).unwrap();
    assert_eq!((&fields["description"], &fields["mode"]), (&"a: \"b\" # c {% d %}".into(), &"subagent".into()));
}

#[test]
fn a_description_that_runs_on_is_quoted_whole() {
    let s = kit();
    s.write(
        "pack/agents/idle.md",
        "---\nname: idle\ndescription: Waits.\nuser: \"hi\"\n<example>\nuser: bye\nmodel: opus\n---\nWait.",
    );
    s.ok("install claude project --from pack --with agents");
    let quoted = "description: \"Waits.\\nuser: \\\"hi\\\"\\n<example>\\nuser: bye\"\nmodel: opus\n";
    assert!(s.read("project/.claude/agents/idle.md").contains(quoted));
}

#[test]
fn other_clients_forms_are_read_too() {
    let s = kit();
    s.write("pack/.gemini/commands/plan.toml", "description = 'Plans.'\nprompt = 'Plan {{args}}.'");
    s.write("pack/.github/agents/scout.agent.md", "---\ndescription: Looks.\ntools: [search]\n---\nLook.");
    s.write("pack/.github/instructions/py.instructions.md", "---\napplyTo: '**/*.py'\n---\nType it.");
    s.ok("install claude project --from pack --with agents,commands,rules");
    assert!(s.read("project/.claude/commands/plan.md").ends_with("Plan $ARGUMENTS.\n"));
    assert!(s.read("project/.claude/agents/scout.md").contains("tools: [Glob, Grep, Read]"));
    assert!(s.read("project/.claude/rules/py.md").contains("paths:\n  - \"**/*.py\""));
}

#[test]
fn a_list_of_globs_is_written_as_cursor_reads_it() {
    let s = kit();
    s.edit("pack/rules/style.mdc", "*.ts,*.tsx", r#"["*.ts", "src/**"]"#);
    s.ok("install cursor project --from pack --with rules");
    assert!(s.read("project/.cursor/rules/style.mdc").contains("\nglobs: *.ts,src/**\n"));
}

#[test]
fn a_users_row_can_take_parts() {
    let s = kit();
    let row = "[targets.mine]\nproject = '.mine/skills'\nparts.project = '.mine'\n\
               parts.commands = { folder = 'macros', files = { '.txt' = 'body' }, arguments = '%*' }";
    s.write("rows.toml", row).ok("install mine project --from pack --with commands --targets rows.toml");
    assert_eq!(s.read("project/.mine/macros/git-ship.txt"), "On !`git branch`, ship %*.\n");
}
