//! Local changes that last: `update --merge` and `patch`.

use crate::sandbox::{DEMO, Sandbox};

const SOURCE: &str = "pack/skills/demo/references/a.md";
const CLAUDE: &str = "project/.claude/skills/demo/references/a.md";
const CURSOR: &str = "project/.cursor/skills/demo/references/a.md";
const PATCH: &str = "project/skillpack-patches/pack/demo/references/a.md.patch";

fn installed(from_git: bool) -> Sandbox {
    let s = Sandbox::with_demo();
    s.write(SOURCE, (1..=20).map(|number| format!("line {number}.\n")).collect::<String>()).commit("pack");
    s.ok(&format!("install claude,cursor project --from {}", if from_git { s.url("pack") } else { "pack".into() }));
    s
}

fn upstream(s: &Sandbox, old: &str, new: &str) {
    s.edit(SOURCE, old, new).commit("pack");
}

fn has(s: &Sandbox, path: &str, words: &[&str]) -> bool {
    words.iter().all(|word| s.read(path).contains(word))
}

#[test]
fn an_edit_is_merged_with_each_update() {
    for from_git in [true, false] {
        let s = installed(from_git);
        s.edit(CLAUDE, "line 2.", "mine");
        upstream(&s, "line 18.", "theirs");
        s.refuses("update project", 1).says("--merge");
        s.ok("update project --merge").says("merged your edit");
        upstream(&s, "line 10.", "later");
        s.ok("update project --merge");
        assert!(has(&s, CLAUDE, &["mine", "theirs", "later"]) && s.read(CURSOR) == s.read(SOURCE));
        s.run("check project --diff").exits(1).says("+mine").never_says("+theirs");
    }
}

#[test]
fn a_merge_with_no_cache_starts_from_another_targets_copy_or_is_a_conflict() {
    let s = installed(false);
    s.edit(CLAUDE, "line 2.", "mine").remove("home/.cache");
    upstream(&s, "line 18.", "theirs");
    s.ok("update project --merge");
    s.edit(CURSOR, "line 2.", "mine").remove("home/.cache");
    upstream(&s, "line 10.", "later");
    s.refuses("update project --merge", 1).says("no longer in its source or in the cache");
}

#[test]
fn a_merge_keeps_the_users_line_ends() {
    let s = installed(true);
    s.edit(CLAUDE, "line 2.", "mine").edit(CLAUDE, "\n", "\r\n");
    upstream(&s, "line 18.", "theirs");
    s.ok("update project --merge");
    assert!(has(&s, CLAUDE, &["mine\r\n", "theirs\r\n"]));
}

#[test]
fn a_real_conflict_is_shown_and_writes_nothing() {
    let s = installed(true);
    s.edit(CLAUDE, "line 2.", "mine");
    upstream(&s, "line 2.", "theirs");
    s.refuses("update project --merge", 1).says("<<<<<<< yours").says("mine").says("theirs");
}

#[test]
fn a_patch_reaches_every_target_and_teammate_and_passes_check() {
    for from_git in [true, false] {
        let s = installed(from_git);
        s.edit(CLAUDE, "line 2.", "mine").edit(CURSOR, "line 15.", "ours").script(&format!("{DEMO}/own.sh"), "echo\n");
        s.refuses("patch project --dry-run", 0).says("Would save");
        s.ok("patch project");
        s.ok("check project");
        s.refuses("patch project", 0).says("no edits");
        assert!(has(&s, CURSOR, &["mine", "ours"]) && s.read(CLAUDE) == s.read(CURSOR) && has(&s, PATCH, &["+mine"]));

        s.write("project/.gitignore", ".claude\n.cursor\n").commit("project");
        s.git("", "clone -q project clone");
        s.ok("sync clone");
        s.ok("check clone");
        assert_eq!(s.contents("clone/.cursor/skills/demo"), s.contents(DEMO));
        assert!(s.is_executable("clone/.cursor/skills/demo/own.sh"));
    }
}

#[test]
fn a_patch_is_carried_through_updates() {
    let s = installed(true);
    s.edit(CLAUDE, "line 5.", "mine").ok("patch project");
    upstream(&s, "line 18.", "far");
    s.ok("update project");
    // This one changes the lines that the patch quotes.
    upstream(&s, "line 7.", "near");
    s.ok("update project");
    s.ok("check project");
    s.remove("project/.cursor").ok("sync project");
    assert!(has(&s, CURSOR, &["mine", "far", "near"]) && has(&s, PATCH, &[" near"]));

    upstream(&s, "line 5.", "mine");
    s.ok("update project").says("you can delete that patch");
}

#[test]
fn a_patch_that_no_longer_applies_stops_the_update() {
    let s = installed(true);
    s.edit(CLAUDE, "line 5.", "mine").ok("patch project");
    upstream(&s, "line 5.", "theirs");
    for flag in ["", "--merge", "--force"] {
        s.refuses(&format!("update project {flag}"), 1).says("a.md.patch").says("no longer applies");
    }
    s.remove(PATCH).ok("update project");
    assert_eq!(s.read(CLAUDE), s.read(SOURCE));
}

#[test]
fn undoing_an_edit_removes_its_patch_and_removing_a_patch_undoes_it() {
    let s = installed(true);
    s.edit(CLAUDE, "line 5.", "mine").ok("patch project");
    s.edit(CURSOR, "mine", "line 5.").ok("patch project");
    assert!(!s.exists("project/skillpack-patches") && s.read(CLAUDE) == s.read(SOURCE));

    s.edit(CLAUDE, "line 5.", "mine").ok("patch project");
    s.remove(PATCH).run("check project").exits(1).says("patches have changed");
    s.ok("sync project");
    assert_eq!(s.read(CURSOR), s.read(SOURCE));
}

#[test]
fn a_patch_works_as_git_on_windows_checks_it_out_and_a_damaged_one_is_named() {
    let s = installed(true);
    s.edit(CLAUDE, "line 5.", "mine").ok("patch project");
    s.write(PATCH, format!("\u{feff}{}", s.read(PATCH).replace('\n', "\r\n"))).ok("check project");
    s.remove("project/.cursor").ok("sync project");
    assert_eq!(s.read(CURSOR), s.read(CLAUDE));
    s.write(PATCH, "not a diff\n").refuses("sync project", 2).says("a.md.patch is not a patch");
}

#[test]
fn copies_that_disagree_are_not_saved() {
    let s = installed(true);
    s.edit(CLAUDE, "line 5.", "mine").edit(CURSOR, "line 5.", "other").refuses("patch project", 1).says("agree");
    s.refuses("patch project -s dmeo", 2).says("`demo`");
}

#[test]
fn an_editors_byte_order_mark_does_not_enter_the_patch_of_a_skill_file() {
    let (s, page) = (installed(true), format!("{DEMO}/SKILL.md"));
    let wanted = s.read(&page) + "Mine.\n";
    s.write(&page, format!("\u{feff}{wanted}")).ok("patch project");
    assert_eq!([s.read(&page), s.read("project/.cursor/skills/demo/SKILL.md")], [wanted.as_str(); 2]);
    s.ok("check project");
}
