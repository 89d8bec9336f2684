//! The lock: `sync`, `update` and `check`.

use crate::sandbox::{DEMO, INSTALL, Sandbox, skill};

const SOURCE: &str = "pack/skills/demo/references/a.md";

fn from_git() -> Sandbox {
    let s = Sandbox::with_demo();
    s.skill("old", "Old.").commit("pack");
    s.ok(&format!("install claude,cursor project --from {}", s.url("pack")));
    s
}

#[test]
fn a_teammate_gets_the_locked_commit_whether_or_not_files_are_committed() {
    for ignored in ["", ".claude\n.cursor\n"] {
        let s = from_git();
        s.write("project/.gitignore", ignored).commit("project");
        s.write(SOURCE, "moved on\n").commit("pack");
        s.remove("home/.cache").git(".", "clone -q project mate");
        assert_eq!(s.run("check mate").code, i32::from(!ignored.is_empty()));
        s.ok("sync mate");
        for folder in [".claude", ".cursor"] {
            assert_eq!(s.contents(&format!("mate/{folder}")), s.contents(&format!("project/{folder}")));
        }
        assert_eq!(s.git("mate", "status --porcelain"), "");
    }
}

#[test]
fn a_new_lock_over_old_files_is_drift_that_sync_mends() {
    let s = from_git();
    s.write("mate/skillpack.lock", s.read("project/skillpack.lock")).ok("sync mate");
    s.write(SOURCE, "two\n").commit("pack");
    s.ok("update project");
    s.ok("uninstall cursor project");
    s.write("mate/skillpack.lock", s.read("project/skillpack.lock"))
        .run("check mate")
        .exits(1)
        .says("out-of-date")
        .says("not-locked");
    s.ok("sync mate");
    assert_eq!(s.contents("mate"), s.contents("project"));
}

#[test]
fn update_says_what_changed_and_points_out_scripts() {
    let s = from_git();
    s.ok("update project").says("already at its newest");
    s.remove("pack/skills/old").skill("new", "New.").write("pack/skills/new/tool.py", "");
    s.script("pack/skills/demo/scripts/go.sh", "#!/bin/sh\necho other\n").commit("pack");
    s.refuses("update project --dry-run", 0).says("changed  demo");
    let ran = s.ok("update project").says("changed  demo\n  added    new\n  removed  old");
    ran.says("changed script, which an agent may run: demo/scripts/go.sh")
        .says("new script, which an agent may run: new/tool.py");
    assert!(!s.exists("project/.cursor/skills/old") && s.is_executable(&format!("{DEMO}/scripts/go.sh")));
}

#[test]
fn a_conflict_or_an_unreachable_source_moves_nothing() {
    let s = from_git();
    s.write(SOURCE, "two\n").write(&format!("{DEMO}/references/a.md"), "mine\n").commit("pack");
    s.refuses("update project", 1);
    s.refuses("update project --force --pack typo", 2).says("It has: pack");
    s.remove("pack").refuses("update project --force", 2).says("cannot fetch");
    s.ok("sync project");
}

#[test]
fn check_sees_every_kind_of_drift_offline() {
    let s = from_git();
    s.remove("pack").write(&format!("{DEMO}/scripts/__pycache__/x.pyc"), "").ok("check project");
    s.write(&format!("{DEMO}/references/a.md"), "one\nmine\n").write(&format!("{DEMO}/notes.md"), "added\n");
    s.chmod(&format!("{DEMO}/scripts/go.sh"), 0o644).remove("project/.cursor/skills/old");
    let before = s.stamps("");
    insta_cmd::assert_cmd_snapshot!(s.command("check project --diff"));
    assert_eq!(s.stamps(""), before);
    s.remove("home/.cache").run("check project --diff").exits(1).says("+mine");
    s.remove("project/.cursor/skills/demo").run("check project --diff").exits(1).says("has not been fetched");
    s.refuses("check home", 2).says("nothing to check");
}

#[test]
fn a_moved_project_syncs_and_a_changed_folder_needs_an_update() {
    let s = Sandbox::new();
    s.write("project/packs/a/demo/SKILL.md", skill("demo", "One."))
        .run_in("project", "install claude --from ./packs/a")
        .exits(0);
    std::fs::rename(s.path("project"), s.path("moved")).unwrap();
    s.remove("moved/.claude").ok("sync moved");
    s.edit("moved/packs/a/demo/SKILL.md", "One.", "Two.").refuses("sync moved", 2).says("skillpack update");
    s.ok("update moved");
    assert!(s.read("moved/.claude/skills/demo/SKILL.md").contains("Two."));
}

#[test]
fn installing_for_one_target_moves_the_pin_and_says_so_for_the_others() {
    let s = Sandbox::with_demo();
    s.ok("install cursor project --from pack");
    s.write(SOURCE, "two\n").ok(INSTALL).says("`cursor` still has the pack as it was");
    s.run("check project").exits(1).says("out-of-date   project/.cursor/skills");
    s.ok("sync project");
    s.ok("check project");
}

#[test]
fn branches_that_update_different_packs_merge() {
    let s = Sandbox::new();
    for pack in ["a", "b"] {
        s.write(&format!("{pack}/SKILL.md"), skill(pack, "One.")).commit(pack);
        s.ok(&format!("install claude project --from {}", s.url(pack)));
    }
    s.commit("project");
    for pack in ["a", "b"] {
        s.edit(&format!("{pack}/SKILL.md"), "One.", "Two.").commit(pack);
        s.git("project", &format!("checkout -q -b {pack} main"));
        s.ok(&format!("update project --pack {pack}"));
        s.commit("project");
    }
    s.git("project", "merge -q --no-edit a");
    s.ok("check project");
    s.refuses("update project", 0).never_says("->");
}

#[test]
fn another_built_in_pack_is_refused_by_sync_and_taken_by_update() {
    let s = Sandbox::new();
    s.ok("install claude project --skill rocm-setup");
    let lock = s.read("project/skillpack.lock");
    let digest = lock.lines().find(|line| line.starts_with("digest")).unwrap();
    s.edit("project/skillpack.lock", digest, &format!("digest = \"sha256:{}\"", "0".repeat(64)));
    let skill = lock.lines().find(|line| line.starts_with("rocm-setup = ")).unwrap();
    s.edit("project/skillpack.lock", skill, &format!("rocm-setup = \"sha256:{}\"", "1".repeat(64)));
    s.edit("project/skillpack.lock", env!("CARGO_PKG_VERSION"), "0.0.7")
        .refuses("sync project", 2)
        .says("skillpack 0.0.7");
    s.ok("update project");
    assert_eq!(s.read("project/skillpack.lock"), lock);
}

/// These two files are format version 1, as released. Every later release must read them.
#[test]
fn format_version_1_stays_readable() {
    let (lock, receipt) = (include_str!("formats/v1.lock"), include_str!("formats/v1.receipt.json"));
    let s = Sandbox::with_demo();
    s.skill("gone", "Gone.")
        .write("project/skillpack.lock", lock)
        .write("project/.claude/skills/.skillpack.json", receipt);
    s.write(&format!("{DEMO}/references/a.md"), "mine\n").ok("sync project").says("kept your edit").says("2 created");
    assert_eq!([s.read("project/skillpack.lock"), s.read("project/.claude/skills/.skillpack.json")], [lock, receipt]);
}
