//! A command does what was asked for: a pin moves only on request, and a slip on the command line is pointed out.

use crate::sandbox::{Sandbox, skill};

const A: &str = "project/.claude/skills/a";

fn pack() -> Sandbox {
    let s = Sandbox::new();
    s.skill("a", "Run `run.sh`.").script("pack/skills/a/run.sh", "echo 1\n").skill("b", "One.");
    s
}

#[test]
fn adding_a_skill_takes_it_from_the_locked_commit() {
    let s = pack();
    let (first, url) = (s.commit("pack"), s.url("pack"));
    s.git("pack", "tag v1");
    s.ok(&format!("install claude project --from {url}#v1 -s a"));
    s.script("pack/skills/a/run.sh", "echo 2\n").skill("b", "Two.").skill("c", "New.").commit("pack");

    s.ok(&format!("install claude project --from {url} -s b")).says("stays at");
    assert!(
        s.read(&format!("{A}/run.sh")) == "echo 1\n" && s.read("project/.claude/skills/b/SKILL.md").contains("One.")
    );
    let lock = s.read("project/skillpack.lock");
    assert!(lock.contains(&first) && lock.contains("ref = \"v1\"") && lock.contains("version = 1"));
    s.refuses(&format!("install claude project --from {url} -s c"), 2).says("`skillpack update` moves the pin");

    s.ok(&format!("install claude project --from {url}#main -s c"));
    assert_eq!(s.read(&format!("{A}/run.sh")), "echo 2\n");
}

#[test]
fn adding_a_skill_from_a_changed_folder_leaves_the_others() {
    let s = pack();
    s.ok("install claude project --from pack -s a");
    s.script("pack/skills/a/run.sh", "echo 2\n").ok("install claude project --from pack -s b").says("also changed a");
    assert_eq!(s.read(&format!("{A}/run.sh")), "echo 1\n");
    s.ok("check project");
    s.ok("update project").says("changed  a");
    assert_eq!(s.read(&format!("{A}/run.sh")), "echo 2\n");
}

#[test]
fn what_comes_along_is_named_and_can_be_left_out() {
    let s = pack();
    s.skill("b", "See [a](../a/SKILL.md).");
    s.ok("install claude project --from pack -s b").says("`a` comes too, because `b` names it");
    s.ok("install claude alone --from pack -s b --no-deps").says("warning");
    s.remove("alone/.claude").ok("sync alone");
    s.ok("update alone");
    assert!(s.exists("alone/.claude/skills/b") && !s.exists("alone/.claude/skills/a"));
    assert!(s.read("alone/skillpack.lock").contains("version = 2"));
}

#[test]
fn a_large_install_gets_a_warning() {
    let s = Sandbox::new();
    for number in 0..30 {
        let text = skill(&format!("s{number}"), "Body.").replace("things", &"thing ".repeat(150));
        s.write(&format!("pack/skills/s{number}/SKILL.md"), text);
    }
    s.ok("install claude project --from pack").says("large install");
    s.ok("install claude small --from pack -s s1").never_says("large install");
}

#[test]
fn a_missing_comma_is_pointed_out() {
    let s = pack();
    s.ok("install claude cursor --from pack").says("`claude,cursor`");
    s.ok("install claude --from pack -s a b").says("`--skill a,b`");
    assert!(s.exists("cursor/.claude/skills/b") && s.exists("b/.claude/skills/a"));
}

#[test]
fn a_sub_folder_finds_its_project() {
    let s = pack();
    s.ok("install claude project --from pack");
    s.write("project/src/deep/main.c", "").remove(A);
    s.run_in("project/src/deep", "check").exits(1).says("missing");
    s.run_in("project/src/deep", "sync").exits(0);
    assert!(s.exists(A));
    s.run_in("project/src", "install claude --from ../../pack").exits(0).says("second project");
}

#[test]
fn build_inside_a_pack_publishes_that_pack() {
    let s = pack();
    s.run_in("pack", "build --format plugin --out dist").exits(0).says("2 skills");
    assert!(s.files("pack/dist").iter().all(|path| !path.contains("rocm")));
}

#[test]
fn add_and_remove_need_no_target() {
    let s = pack();
    s.write("project/README.md", "").run_in("project", "add ../pack").exits(2).says("name one");
    s.write("project/CLAUDE.md", "").write("project/.cursor/rules/x.mdc", "");
    s.run_in("project", "add ../pack -s a").exits(0);
    s.write("project/GEMINI.md", "").run_in("project", "add ../pack -s b").exits(0);
    assert!(s.exists("project/.cursor/skills/b") && s.exists(A) && !s.exists("project/.gemini"));

    s.run_in("project", "remove aa").exits(2).says("Did you mean");
    s.run_in("project", "remove a").exits(0);
    s.ok("sync project");
    assert!(!s.exists(A) && !s.exists("project/.cursor/skills/a") && s.exists("project/.claude/skills/b"));
    s.run_in("project", "remove pack").exits(0);
    assert!(!s.exists("project/skillpack.lock") && !s.exists("project/.claude/skills"));
}

#[test]
fn two_skills_of_one_name_share_a_project_by_an_alias() {
    let s = pack();
    s.write("other/skills/a/SKILL.md", skill("a", "Theirs.")).ok("install claude project --from pack");
    s.refuses("install claude project --from other", 1).says("a=ALIAS");
    s.ok("install claude project --from other -s a=their-a");
    s.remove("project/.claude").ok("sync project");
    assert!(s.read("project/.claude/skills/their-a/SKILL.md").contains("name: their-a") && s.exists(A));
    s.run_in("project", "remove their-a").exits(0);
    s.ok("check project");
    assert!(s.exists(A) && !s.exists("project/.claude/skills/their-a"));
}

#[test]
fn the_first_install_in_a_repository_offers_lines_for_git() {
    let s = pack();
    s.write("project/README.md", "").commit("project");
    s.ok("install claude,cursor project --from pack")
        .says("/.claude/skills/** linguist-generated")
        .says(".gitignore")
        .says("Cursor also reads project/.claude/skills");
}
