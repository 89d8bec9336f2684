//! `adopt`. The lock and the frontmatter here have the form that `skills` 1.7.4 and `gh` 2.102.0 write.

use serde_json::json;

use crate::sandbox::{DEMO, Ran, Sandbox};

const AUTHORED: &str =
    "---\n# Ours.\nname: demo\ndescription: \"Does demo things.\"\nlicense: MIT\n---\n\nFirst.\n\nA.\nB.\nC.\n\nLast.";

fn pack() -> Sandbox {
    let s = Sandbox::with_demo();
    s.write("pack/skills/demo/SKILL.md", AUTHORED).skill("other", "Body.").commit("pack");
    s
}

fn copy(s: &Sandbox, name: &str, folder: &str) {
    std::fs::create_dir_all(s.path(folder)).unwrap();
    Ran::of(s.program("cp").args(["-r", &format!("pack/skills/{name}"), folder])).exits(0);
}

/// One copy in `.agents`, and a link to it for Claude Code.
fn as_skills_installs(s: &Sandbox, names: &[&str]) {
    let mut entries = serde_json::Map::new();
    for name in names {
        if !s.exists(&format!("project/.agents/skills/{name}")) {
            copy(s, name, "project/.agents/skills");
            s.link(&format!("project/.claude/skills/{name}"), format!("../../.agents/skills/{name}"));
        }
        let (url, path) = (s.url("pack"), format!("skills/{name}/SKILL.md"));
        let entry =
            json!({ "source": url, "sourceUrl": url, "sourceType": "git", "skillPath": path, "computedHash": "0" });
        entries.insert(name.to_string(), entry);
    }
    s.write("project/skills-lock.json", json!({ "version": 1, "skills": entries }).to_string());
}

fn as_gh_installs(s: &Sandbox, metadata: &str) {
    copy(s, "demo", "project/.claude/skills");
    let head = format!("description: Does demo things.\nlicense: MIT\nmetadata:\n{metadata}name: demo\n");
    s.write(&format!("{DEMO}/SKILL.md"), format!("---\n{head}---\nFirst.\n\nA.\nB.\nC.\n\nLast.\n"));
    s.chmod(&format!("{DEMO}/scripts/go.sh"), 0o644);
}

#[test]
fn a_skills_install_keeps_its_version_and_its_edits() {
    let s = pack();
    let installed = s.git("pack", "rev-parse HEAD");
    as_skills_installs(&s, &["demo"]);
    s.edit(&format!("{DEMO}/SKILL.md"), "First.", "Mine.").write(&format!("{DEMO}/notes.md"), "notes");
    s.edit("pack/skills/demo/SKILL.md", "Last.", "Theirs.").commit("pack");
    let before = s.contents("project/.agents/skills/demo");
    s.ok("status project").says("installed by `skills`").says("skillpack adopt");
    s.refuses("adopt project --dry-run", 0);

    s.ok("adopt project").says("skills-lock.json still names");
    assert!(s.contents(DEMO) == before && s.contents("project/.agents/skills/demo") == before);
    assert!(s.read("project/skillpack.lock").contains(&installed) && !s.exists("project/.claude/skills/other"));
    s.refuses("adopt project", 0).says("nothing to adopt");
    s.ok("update project --merge");
    assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), AUTHORED.replace("First.", "Mine.").replace("Last.", "Theirs."));
}

#[test]
fn skills_of_different_ages_meet_at_the_newer_commit() {
    let s = pack();
    as_skills_installs(&s, &["demo"]);
    s.edit(&format!("{DEMO}/SKILL.md"), "First.", "Mine.");
    let second = s.edit("pack/skills/demo/SKILL.md", "Last.", "Theirs.").skill("other", "Second.").commit("pack");
    as_skills_installs(&s, &["demo", "other"]);
    s.skill("other", "Third.").commit("pack");
    s.ok("adopt project").says("demo moved");
    assert!(s.read("project/skillpack.lock").contains(&second));
    assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), AUTHORED.replace("First.", "Mine.").replace("Last.", "Theirs."));
}

#[test]
fn what_gh_did_to_a_skill_is_no_edit() {
    let s = pack();
    as_gh_installs(&s, &format!("    local-path: {}\n", s.path("pack/skills/demo").display()));
    s.ok("adopt project");
    s.ok("check project");
    assert_eq!(s.contents(DEMO), s.contents("pack/skills/demo"));
    s.ok("uninstall claude project");
    assert!(!s.exists(DEMO));
}

#[test]
fn a_gh_install_is_traced_by_its_tree_and_keeps_edited_fields() {
    let s = pack();
    let [commit, tree] = ["HEAD", "HEAD:skills/demo"].map(|name| s.git("pack", &format!("rev-parse {name}")));
    let keys = [
        "path: skills/demo",
        "ref: refs/heads/main",
        &format!("repo: {}", s.url("pack")),
        &format!("tree-sha: {tree}"),
    ];
    as_gh_installs(&s, &keys.map(|key| format!("    github-{key}\n")).concat());
    s.edit(&format!("{DEMO}/SKILL.md"), "license: MIT", "model: haiku").edit(
        &format!("{DEMO}/SKILL.md"),
        "B.",
        "Mine.",
    );
    s.write("pack/skills/demo/references/a.md", "two\n").commit("pack");
    s.ok("adopt project");
    assert!(s.read("project/skillpack.lock").contains(&commit));
    assert_eq!(
        s.read(&format!("{DEMO}/SKILL.md")),
        AUTHORED.replace("license: MIT", "model: haiku").replace("B.", "Mine.") + "\n"
    );
}

#[test]
fn a_source_that_is_gone_or_a_damaged_lock_changes_nothing() {
    let s = pack();
    as_skills_installs(&s, &["demo"]);
    s.remove("pack").refuses("adopt project", 2).says("cannot adopt demo");
    s.write("project/skills-lock.json", "{").refuses("adopt project", 2).says("skills-lock.json");
    s.ok("status project").says("unmanaged");
}
