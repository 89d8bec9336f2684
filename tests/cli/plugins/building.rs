//! `build --format plugin`.

use serde_json::Value;

use super::{installed, kit};
use crate::sandbox::{Sandbox, skill};

const BUILD: &str = "build pack --format plugin --out out";

fn json(s: &Sandbox, path: &str) -> Value {
    serde_json::from_str(&s.read(path)).unwrap()
}

fn add_code_and_licence(s: &Sandbox) -> &Sandbox {
    let hook =
        r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/run/stop.sh"}]}]}}"#;
    s.write("pack/hooks/hooks.json", hook).script("pack/run/stop.sh", "");
    s.write("pack/.mcp.json", "{}").write("pack/LICENSE", "MIT")
}

#[test]
fn rebuilding_a_plugin_keeps_every_file_and_field() {
    let s = kit();
    add_code_and_licence(&s).write("pack/output-styles/terse.md", "Terse.").ok(BUILD);
    let (mut source, mut built) = (s.contents("pack"), s.contents("out/kit"));
    let manifest = ".claude-plugin/plugin.json";
    assert!(source.remove(manifest).is_some() && built.remove(manifest).is_some() && source == built);
    assert_eq!(json(&s, &format!("out/kit/{manifest}"))["homepage"], "https://example.com");
    assert_eq!(json(&s, "out/.claude-plugin/marketplace.json")["plugins"][0]["source"], "./kit");
    s.ok("lint out --strict");
    s.write("pack/.gitignore", "*.log").write("pack/a.log", "").ok(BUILD).says("as .gitignore says: a.log");
}

#[test]
fn a_pack_becomes_a_plugin_with_all_its_parts() {
    let s = kit();
    add_code_and_licence(&s).remove("pack/.claude-plugin").write("pack/pack.toml", "name = 'kit'").ok(BUILD);
    let mut wanted = installed(&s, "pack");
    wanted.retain(|path| path != "pack.toml");
    wanted.extend([".claude-plugin/plugin.json", "README.md"].map(String::from));
    wanted.sort();
    assert_eq!(installed(&s, "out/kit"), wanted);
    assert_eq!(s.read("out/kit/agents/reviewer.md"), s.read("pack/agents/reviewer.md"));
}

#[test]
fn a_version_follows_the_content_unless_the_author_gives_one() {
    let s = kit();
    let version = || {
        s.ok(BUILD);
        json(&s, "out/kit/.claude-plugin/plugin.json")["version"].clone()
    };
    let first = version();
    assert_eq!(version(), first);
    s.write("pack/commands/more.md", "More.");
    assert_ne!(version(), first);
    s.write("pack/.claude-plugin/plugin.json", r#"{"name": "kit", "version": "2.0.0"}"#);
    assert_eq!(version(), "2.0.0");
}

#[test]
fn a_reserved_name_or_a_broken_manifest_is_refused() {
    let s = Sandbox::with_demo();
    s.write("pack/pack.toml", "name = 'agent-skills'").refuses(BUILD, 2).says("reserves the marketplace name");
    s.write("pack/.claude-plugin/plugin.json", "{").refuses(BUILD, 2).says("plugin.json is not a JSON object");
}

#[test]
fn what_the_validator_would_refuse_is_corrected_or_named() {
    let s = kit();
    let manifest = r#"{"name": "claude-kit", "agents": "./agents", "skills": ["./skills/plain/SKILL.md"]}"#;
    s.write("pack/.claude-plugin/plugin.json", manifest).ok(BUILD).says("keeps such names for Anthropic");
    let built = json(&s, "out/claude-kit/.claude-plugin/plugin.json");
    assert_eq!((&built["agents"][1], &built["skills"][0]), (&"./agents/idle.md".into(), &"./skills/plain".into()));
}

#[test]
fn a_marketplace_is_rebuilt_whole_or_for_the_chosen_skills() {
    let s = Sandbox::new();
    let entries = r#"[{"name": "one", "source": "./one", "category": "x"}, {"name": "two", "source": "./two"}]"#;
    s.write(
        "pack/.claude-plugin/marketplace.json",
        format!(r#"{{"name": "m", "owner": {{"name": "o"}}, "plugins": {entries}}}"#),
    );
    for name in ["one", "two"] {
        s.write(&format!("pack/{name}/skills/same/SKILL.md"), skill("same", name))
            .write(&format!("pack/{name}/commands/go.md"), "Go.");
    }
    s.write("pack/.cursor-plugin/plugin.json", r#"{"name": "all"}"#).ok(BUILD).says("Built 2 skills");
    assert_eq!(installed(&s, "out"), installed(&s, "pack"));
    s.ok(&format!("{BUILD} --skill ./one/skills/same"));
    assert_eq!(
        installed(&s, "out"),
        [".claude-plugin/marketplace.json", "one/commands/go.md", "one/skills/same/SKILL.md"]
    );
    let listed = json(&s, "out/.claude-plugin/marketplace.json")["plugins"].clone();
    assert_eq!(listed, serde_json::json!([{"name": "one", "source": "./one", "category": "x"}]));
}

#[test]
fn a_rebuild_keeps_copies_of_a_skill_identical_and_leaves_fixtures_alone() {
    let s = kit();
    let broken = "---\nname: broken\ndescription: Use when: testing\n---\nBody.\n";
    s.edit("pack/skills/plain/SKILL.md", "\n---", "\ndisable-model-invocation: true\n---");
    s.link("pack/.other/skills", "../skills").write("pack/tests/fixtures/broken/SKILL.md", broken).ok(BUILD);
    assert!(s.exists("out/kit/skills/plain/agents/openai.yaml"));
    assert_eq!(s.contents("out/kit/.other/skills"), s.contents("out/kit/skills"));
    assert_eq!(s.read("out/kit/tests/fixtures/broken/SKILL.md"), broken);
    s.ok("install claude project --from out");
}
