//! A full disk, a read-only folder or a kill, at every step.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use crate::sandbox::{BINARY, Contents, DEMO, INSTALL, Ran, Sandbox, words};

const SKILLS: &str = "project/.claude/skills";

fn visible(s: &Sandbox) -> Contents {
    s.contents(SKILLS).into_iter().filter(|(path, _)| !path.starts_with(".skillpack.json")).collect()
}

fn without_backups(s: &Sandbox) -> Contents {
    s.contents("project").into_iter().filter(|(path, _)| !path.starts_with(".skillpack/")).collect()
}

/// Every file is old or new, and a skill that comes or goes does so whole.
#[track_caller]
fn assert_whole(now: &Contents, old: &Contents, new: &Contents) {
    for (path, file) in now.iter().filter(|(path, _)| path.contains('/')) {
        assert!(old.get(path) == Some(file) || new.get(path) == Some(file), "{path} is neither old nor new");
        let top = format!("{}/", path.split('/').next().unwrap());
        let part = |all: &Contents| all.keys().filter(|path| path.starts_with(&top)).count();
        assert!(part(old).min(part(new)) > 0 || part(now) == part(old).max(part(new)), "{top} is there in part");
    }
}

/// Fails or kills `line` at each write step in turn, then runs it again.
fn survives_every_step(set_up: impl Fn() -> Sandbox, line: &str) {
    let reference = set_up();
    let old = visible(&reference);
    reference.ok(line);
    let (new, finished) = (visible(&reference), without_backups(&reference));
    for fault in ["full", "die"] {
        let steps = (0..).find(|step| {
            let s = set_up();
            let ran = Ran::of(s.command(line).env("SKILLPACK_FAULT", format!("{fault}:{step}")));
            assert!([0, if fault == "full" { 2 } else { 137 }].contains(&ran.code), "{}", ran.stderr);
            let now = visible(&s);
            assert_whole(&now, &old, &new);
            if now != old && now != new {
                s.run("check project").exits(1).says("interrupted");
            }
            s.ok(line);
            assert!(without_backups(&s) == finished, "after {fault}:{step}: {:?}", s.files("project"));
            let has_edit = |contents: Contents| contents.values().any(|(bytes, _)| bytes == b"my edit");
            assert_eq!(has_edit(s.contents("project")), has_edit(old.clone()), "after {fault}:{step}");
            ran.code == 0
        });
        assert!(steps > Some(4), "the fault was never injected; this test needs a debug build");
    }
}

fn installed(flags: &str) -> Sandbox {
    let s = Sandbox::with_demo();
    s.skill("old", "Read `b.md`.").write("pack/skills/old/b.md", "b").ok(&format!("{INSTALL} {flags}"));
    s
}

fn before_an_upgrade() -> Sandbox {
    let s = installed("");
    s.write(&format!("{DEMO}/references/a.md"), "my edit").remove("pack/skills/old").remove("pack/skills/demo/scripts");
    s.skill("demo", "Changed.")
        .write("pack/skills/demo/references/a.md", "two")
        .write("pack/skills/demo/deep/er/c.md", "c");
    s.skill("new", "New.").write("pack/skills/new/d.md", "d");
    s
}

#[test]
fn a_first_install() {
    survives_every_step(Sandbox::with_demo, INSTALL);
}

#[test]
fn a_forced_upgrade() {
    survives_every_step(before_an_upgrade, "update project --force");
}

#[test]
fn an_upgrade_that_keeps_edits() {
    survives_every_step(before_an_upgrade, &format!("{INSTALL} --keep-edits"));
}

#[test]
fn a_switch_to_links_and_back() {
    survives_every_step(|| installed(""), &format!("{INSTALL} --link"));
    survives_every_step(|| installed("--link"), INSTALL);
}

#[test]
fn an_uninstall() {
    survives_every_step(|| installed(""), "uninstall claude project");
    survives_every_step(|| installed(""), "uninstall claude project --skill old");
}

#[test]
fn an_interrupted_upgrade_can_be_uninstalled_or_overtaken() {
    for next in ["uninstall claude project --keep-edits", "update project --keep-edits"] {
        let _ = (0..).find(|step| {
            let s = before_an_upgrade();
            let ran = Ran::of(s.command("update project --keep-edits").env("SKILLPACK_FAULT", format!("die:{step}")));
            s.skill("demo", "A third version.").remove("pack/skills/new").ok(next);
            assert!(!s.exists(&format!("{SKILLS}/new")) && !s.exists(&format!("{SKILLS}/old")), "after step {step}");
            assert_eq!(s.exists(&format!("{DEMO}/SKILL.md")), next.starts_with("update"));
            assert!(!s.exists(&format!("{DEMO}/SKILL.md")) || s.read(&format!("{DEMO}/SKILL.md")).contains("third"));
            ran.code == 0
        });
    }
}

#[test]
fn real_kills() {
    let s = Sandbox::new();
    let write = |version: usize| {
        for n in version * 20..version * 20 + 100 {
            s.skill(&format!("s{n}"), &format!("Version {version}."))
                .write(&format!("pack/skills/s{n}/data"), [version as u8; 9000]);
        }
    };
    write(0);
    s.ok(INSTALL);
    let mut killed = 0;
    for version in 1..6 {
        s.remove("pack");
        write(version);
        let (old, new) = (visible(&s), s.contents("pack/skills"));
        let mut child = s.command(INSTALL).stderr(Stdio::null()).spawn().unwrap();
        // Staging, then renames further and further along.
        let sign = if version == 1 {
            "project/.skillpack/swap".to_owned()
        } else {
            format!("{SKILLS}/s{}", version * 20 + 80 + version)
        };
        while !s.exists(&sign) && child.try_wait().unwrap().is_none() {}
        child.kill().unwrap();
        killed += usize::from(!child.wait().unwrap().success());
        assert_whole(&visible(&s), &old, &new);
        s.ok(INSTALL);
        assert!(visible(&s) == new && !s.exists("project/.skillpack"));
    }
    assert!(killed > 0);
}

#[test]
fn a_read_only_folder_stops_the_install_and_the_same_command_finishes() {
    for locked in ["project", SKILLS, "project/.claude/skills/demo/references"] {
        let s = before_an_upgrade();
        let old = visible(&s);
        // Root can write anywhere, so it hands the sandbox to an ordinary user.
        let is_root = s.root.metadata().unwrap().uid() == 0;
        Ran::of(s.program("cp").args([BINARY, "skillpack"])).exits(0);
        if is_root {
            Ran::of(s.program("chown").args(["-R", "65534:65534", "."])).exits(0);
        }
        let run = || {
            let mut command = s.program(s.path("skillpack"));
            Ran::of(
                if is_root { command.uid(65534).gid(65534) } else { &mut command }
                    .args(words("update project --force")),
            )
        };
        s.chmod(locked, 0o555);
        run().exits(2).says("ermission");
        let stopped = visible(&s);
        s.chmod(locked, 0o755);
        run().exits(0);
        assert_whole(&stopped, &old, &visible(&s));
        assert!(stopped == old || locked.ends_with("references"));
        assert_eq!(visible(&s), s.contents("pack/skills"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_skills_folder_on_another_file_system() {
    let (s, far) = (Sandbox::with_demo(), tempfile::tempdir_in("/dev/shm").unwrap());
    s.link("project/.claude", far.path()).ok(INSTALL);
    assert_eq!(s.contents(DEMO), s.contents("pack/skills/demo"));
    s.write("pack/skills/demo/references/a.md", "two").ok(INSTALL);
    s.ok(&format!("{INSTALL} --link"));
    assert_eq!(s.read(&format!("{DEMO}/references/a.md")), "two");
    s.ok("uninstall claude project");
    assert!(s.files("project/.claude").is_empty());
}
