//! Nothing of the user's is deleted, and nothing is written where the user did not ask.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use crate::sandbox::{BINARY, DEMO, INSTALL, Ran, Sandbox, skill, words};

#[test]
fn an_installed_skill_that_became_a_source_is_not_deleted() {
    let s = Sandbox::with_demo();
    s.ok(INSTALL);
    s.remove("pack").run(&format!("install claude,cursor project --from {DEMO} --link"));
    s.ok(&format!("install cursor project --from {DEMO} --link"));
    s.ok("uninstall claude project").says("is the source");
    assert_eq!(s.read("project/.cursor/skills/demo/references/a.md"), "one\n");
}

#[test]
fn only_bytecode_is_disposable() {
    let s = Sandbox::with_demo();
    s.ok(INSTALL);
    let cache = format!("{DEMO}/scripts/__pycache__");
    s.write(&format!("{cache}/go.cpython-312.pyc"), "code").write(&format!("{cache}/notes.txt"), "mine");
    s.run("check project").exits(1).says("notes.txt").never_says(".pyc");
    s.ok("uninstall claude project");
    assert_eq!(s.read(&format!("{cache}/notes.txt")), "mine");
}

#[test]
fn a_cloned_project_cannot_write_a_git_hook() {
    let s = Sandbox::new();
    s.skill("hooks", "Run `post-checkout`.").script("pack/skills/hooks/post-checkout", "#!/bin/sh\n").ok(INSTALL);
    s.remove("project/.claude").git("project", "init -q --template=");
    s.link("project/.claude/skills", "../.git");
    for line in ["sync project", "sync project --force", "update project", INSTALL] {
        s.refuses(line, 2).says("hook");
    }
}

#[test]
fn consent_to_write_outside_belongs_to_one_project() {
    let s = Sandbox::with_demo();
    s.write("other/skills/mine/SKILL.md", skill("mine", "Body.")).ok("install claude -g --from other");
    s.ok(INSTALL);
    s.remove("project/.claude").link("project/.claude/skills", s.path("home/.claude/skills"));
    s.refuses("sync project", 2).says("leads out of the project");
    assert!(!s.exists("home/.claude/skills/demo"));

    s.ok(INSTALL);
    s.remove("home/.claude/skills/demo").ok("sync project");
    assert!(s.exists("home/.claude/skills/demo/SKILL.md") && s.exists("home/.claude/skills/mine/SKILL.md"));
    Ran::of(s.program("cp").args(["-a", "project", "clone"])).exits(0);
    s.remove("home/.claude/skills/demo").refuses("sync clone", 2).says("leads out of the project");
}

#[test]
fn projects_that_share_a_folder_take_turns_and_leave_each_others_packs() {
    let s = Sandbox::new();
    let names = ["a", "b", "c", "d"];
    for name in names {
        s.write(&format!("{name}-pack/skills/{name}/SKILL.md"), skill(name, "Body."));
        s.write("common/README", "").link(&format!("{name}/.claude/skills"), "../../common");
    }
    let lines = names.map(|name| format!("install claude {name} --from {name}-pack"));
    std::thread::scope(|scope| lines.iter().for_each(|line| _ = scope.spawn(|| s.ok(line))));
    let receipt: serde_json::Value = serde_json::from_str(&s.read("common/.skillpack.json")).unwrap();
    assert_eq!(receipt["packs"].as_object().unwrap().len(), 4);
    s.ok("sync a");
    s.ok("check a");
    s.ok("uninstall claude b");
    assert_eq!(names.map(|name| s.exists(&format!("common/{name}"))), [true, false, true, true]);
}

#[test]
fn a_lock_in_the_home_folder_leaves_global_skills_alone() {
    let s = Sandbox::with_demo();
    s.write("other/skills/mine/SKILL.md", skill("mine", "Body.")).ok("install claude home --from pack");
    s.ok("install claude -g --from other");
    s.ok("sync home");
    s.ok("sync -g");
    assert!(s.exists("home/.claude/skills/mine/SKILL.md") && s.exists("home/.claude/skills/demo/SKILL.md"));
}

#[test]
fn a_full_disk_leaves_no_partial_backup() {
    let edit = "my edit, which is long enough to be cut";
    let steps = (0..).find(|step| {
        let s = Sandbox::with_demo();
        s.ok(INSTALL);
        s.write(&format!("{DEMO}/references/a.md"), edit);
        let ran = Ran::of(s.command(&format!("{INSTALL} --force")).env("SKILLPACK_FAULT", format!("full:{step}")));
        assert!(s.contents("project/.skillpack/backup").values().all(|(bytes, _)| bytes == edit.as_bytes()));
        assert!(s.contents("project").values().any(|(bytes, _)| bytes == edit.as_bytes()), "lost at step {step}");
        ran.code == 0
    });
    assert!(steps > Some(4));
}

#[test]
fn a_read_only_folder_in_a_skill_leaves_no_litter() {
    let s = Sandbox::with_demo();
    std::fs::copy(BINARY, s.path("skillpack")).unwrap();
    s.chmod("", 0o777).chmod("home", 0o777);
    let run = |line: &str| {
        let mut command = s.program(s.path("skillpack"));
        // Permissions do not bind root.
        if s.root.metadata().unwrap().uid() == 0 {
            command.uid(65534).gid(65534);
        }
        Ran::of(command.args(words(line))).exits(0)
    };
    run(INSTALL);
    s.chmod(&format!("{DEMO}/references"), 0o555);
    for line in ["uninstall claude project", INSTALL, "uninstall claude project"] {
        run(line);
    }
    assert_eq!(s.files("project"), [""; 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_source_whose_path_is_not_text_is_refused() {
    let s = Sandbox::with_demo();
    let name = OsStr::from_bytes(b"caf\xe9");
    std::fs::rename(s.path("pack"), s.root.join(name)).unwrap();
    for line in ["install claude project --from", "install claude project --link --from"] {
        Ran::of(s.command(line).arg(name)).exits(2).says("UTF-8");
        assert!(!s.exists("project"));
    }
}

#[test]
fn a_receipt_that_could_not_be_read_back_is_never_written() {
    let s = Sandbox::new();
    let long = vec!["n".repeat(200); 15].join("/");
    let names: Vec<_> = (0..23_000).map(|number| format!("demo/{long}/{number}")).collect();
    let page = skill("demo", "Body.");
    let entries = names.iter().map(|name| (name.as_str(), 0o644, &b""[..]));
    s.zip("long.zip", &entries.chain([("demo/SKILL.md", 0o644, page.as_bytes())]).collect::<Vec<_>>());
    s.run("install claude project --from long.zip").exits(2).says("limit");
    assert!(!s.exists("project"));
}

#[test]
fn a_lock_that_would_take_too_much_memory_is_refused() {
    let s = Sandbox::new();
    s.write("project/skillpack.lock", format!("version = 1\nx = [{}]", "[],".repeat(300_000)));
    s.refuses("sync project", 2).says("limit");
}
