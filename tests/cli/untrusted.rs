//! Packs, archives, locks and receipts that are damaged or mean harm. Each aims only at its own sandbox.

use crate::sandbox::{DEMO, INSTALL, Ran, Sandbox, skill};

const RECEIPT: &str = "project/.claude/skills/.skillpack.json";
const LOCK: &str = "project/skillpack.lock";

fn installed() -> Sandbox {
    let s = Sandbox::with_demo();
    s.write("outside/a.md", "one\n").ok(INSTALL);
    s
}

#[test]
fn a_symbolic_link_that_leaves_the_pack_is_refused_from_every_source() {
    for link in ["skills/demo/secret", "skills/whole", "references/secret", "skills/demo/SKILL.md"] {
        let s = Sandbox::new();
        s.write("outside/SKILL.md", skill("whole", "Secret.")).skill("fine", "Fine.");
        if !link.ends_with("SKILL.md") {
            s.skill("demo", "Body.");
        }
        s.link(&format!("pack/{link}"), s.path("outside")).commit("pack");
        s.refuses(INSTALL, 2).says(link).says("leaves the pack");
        s.refuses(&format!("{INSTALL}#main"), 2).says("leaves the pack");
    }
    let s = Sandbox::new();
    s.zip(
        "a.zip",
        &[("demo/SKILL.md", 0o644, b"Body."), ("demo/up", 0o120777, b".."), ("demo/out", 0o120777, b"up/../outside")],
    );
    s.refuses("install claude project --from a.zip", 2).says("demo/out").says("leaves the pack");
}

#[test]
fn a_mention_or_a_setting_cannot_ship_a_file_from_outside() {
    let s = Sandbox::new();
    s.write("secret.md", "Secret.")
        .skill("demo", "[a](../../../secret.md) `references/../../secret.md` [b](%2E%2E/%2E%2E/%2E%2E/secret.md)");
    s.ok(INSTALL).says("dead link");
    assert_eq!(s.files(DEMO), ["SKILL.md"]);
    for setting in ["[extra]\ndemo = ['../secret.md']", "shared = ['..']", "name = '../x'"] {
        s.write("pack/pack.toml", setting).refuses(INSTALL, 2).says("pack.toml");
    }
}

#[test]
fn an_archive_entry_cannot_leave() {
    for name in ["../evil", "demo/../../evil", "/evil", "..\\evil", "C:/evil"] {
        let s = Sandbox::new();
        s.zip("a.zip", &[("demo/SKILL.md", 0o644, b"Body."), (name, 0o644, b"x")]);
        s.refuses("install claude project --from a.zip", 2).says("would leave the pack");
    }
    Sandbox::new().write("a.zip", "not a zip").refuses("list --from a.zip", 2).says("not a whole zip");
}

#[test]
fn an_entry_is_unpacked_only_as_far_as_it_declares() {
    for (declared, message) in [(10u32, "demo/data"), (65 << 20, "64 MiB")] {
        let s = Sandbox::new();
        s.zip("a.zip", &[("demo/SKILL.md", 0o644, b"Body."), ("demo/data", 0o644, &[0; 70_001])]);
        let mut bytes = std::fs::read(s.path("a.zip")).unwrap();
        while let Some(at) = bytes.windows(4).position(|window| window == 70_001u32.to_le_bytes()) {
            bytes[at..at + 4].copy_from_slice(&declared.to_le_bytes());
        }
        s.write("a.zip", bytes).refuses("install claude project --from a.zip", 2).says(message);
    }
}

#[test]
fn each_limit_is_named() {
    let sparse = |s: &Sandbox, path: &str, size: u64| {
        std::fs::File::create(s.write(path, "").path(path)).unwrap().set_len(size).unwrap()
    };
    let refused = |fill: &dyn Fn(&Sandbox), limit: &str| {
        let s = Sandbox::with_demo();
        fill(&s);
        s.run(INSTALL).exits(2).says(limit);
        assert!(!s.exists("project"));
    };
    refused(&|s| sparse(s, "pack/skills/demo/SKILL.md", (4 << 20) + 1), "4 MiB");
    refused(&|s| sparse(s, "pack/skills/demo/big", (64 << 20) + 1), "64 MiB");
    refused(&|s| (0..33).for_each(|n| sparse(s, &format!("pack/skills/demo/big{n}"), 64 << 20)), "2 GiB");
    refused(&|s| _ = s.write(&format!("pack/skills/demo/{}file", "d/".repeat(32)), ""), "32 for the depth");
    // Each level shows the one below it ten times.
    refused(
        &|s| {
            (0..60).for_each(|n| {
                _ = s.write("pack/l6/f", "").link(&format!("pack/l{}/{n}", n / 10), format!("../l{}", n / 10 + 1))
            })
        },
        "200,000",
    );

    let aliases: String = (1..9).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let nested = |depth: usize| format!("x: {}{}\n", "[".repeat(depth), "]".repeat(depth));
    let cases = [
        (format!("x: {}\n", "y".repeat(17_000)), "16 KiB"),
        (nested(40), "32 for depth"),
        (nested(8000), "32 for depth"),
        (format!("a0: &a0 x\n{aliases}"), "10,000 nodes"),
    ];
    for (fields, limit) in cases {
        refused(&|s| _ = s.write("pack/skills/demo/SKILL.md", format!("---\nname: demo\n{fields}---\n")), limit);
    }
}

#[test]
fn names_that_other_systems_cannot_hold_are_refused() {
    for (name, cause) in [
        ("aux.md", "reserves"),
        ("a:b", "forbids"),
        ("end.", "final dot"),
        ("REFERENCES/b.md", "letter case"),
        ("a\\b", "backslash"),
    ] {
        let s = Sandbox::with_demo();
        s.write(&format!("pack/skills/demo/{name}"), "").refuses(INSTALL, 2).says(cause);
    }
}

#[test]
fn no_escape_code_reaches_the_terminal() {
    let s = Sandbox::new();
    s.write(
        "pack/demo/SKILL.md",
        "---\nname: demo\ndescription: \"\\e[2J \\x9b \\a\"\n\"\\e[1m\": x\n---\n[a](%1B[31m.md) \u{1b}]0;x\u{7}\n",
    );
    s.write("pack/pack.toml", "prompt = \"\\u001b[2J\"");
    s.ok(INSTALL).never_says("\u{1b}");
    s.write(&format!("{DEMO}/SKILL.md"), "\u{1b}[2J\r")
        .write(&format!("{DEMO}/\u{1b}[2J"), "")
        .write("pack/demo/\u{1b}[2J", "");
    for line in [
        "list --from pack",
        "list --from pack --json",
        "lint pack",
        "lint pack --format github",
        "lint pack --format sarif",
        "check project --diff",
        INSTALL,
    ] {
        let ran = s.run(line);
        assert!(!(ran.stdout + &ran.stderr).contains(|c: char| c.is_control() && c != '\n'), "{line}");
    }
}

#[test]
fn a_lock_cannot_pass_an_option_or_a_command_to_git() {
    let pin = format!("commit = '{}'", "a".repeat(40));
    let sources = [
        format!("source = '--upload-pack=touch ran'\n{pin}"),
        format!("source = 'ext::touch ran'\n{pin}"),
        format!("source = 'ssh://-oProxyCommand=touch ran/x'\n{pin}"),
        format!("source = '../pack'\nref = '--upload-pack=touch ran'\n{pin}"),
        "source = '../pack'\ncommit = '--output=ran'".to_owned(),
    ];
    for source in sources {
        let s = installed();
        s.script("bin/git", "#!/bin/sh\n: > \"$HOME/git-ran\"\n").edit(LOCK, "source = \"../pack\"", &source);
        for verb in ["sync", "update"].into_iter().filter(|verb| *verb == "sync" || !source.contains("--output")) {
            Ran::of(s.command(&format!("{verb} project")).env("PATH", s.path("bin"))).exits(2).says("is not");
        }
        assert!(!s.exists("home/git-ran"), "{source}");
    }
}

#[test]
fn a_lock_cannot_make_sync_copy_a_folder_that_it_does_not_know() {
    let s = installed();
    s.write("private/demo/SKILL.md", skill("demo", "Private.")).edit(LOCK, "../pack", "../private");
    s.refuses("sync project", 2).says("has changed since it was locked");
    s.write("private/demo/SKILL.md", skill("diary", "Private."))
        .refuses("update project", 2)
        .says("outside the project");
}

#[test]
fn a_receipt_cannot_delete_outside_its_folder() {
    for path in ["../../../outside/a.md", "/outside/a.md", "demo/../../../../outside/a.md", "demo/.git/config", "C:x"] {
        let s = installed();
        s.edit(RECEIPT, "demo/references/a.md", path)
            .refuses("uninstall claude project --force", 2)
            .says("cannot be read");
    }
    let s = installed();
    s.link("project/.claude/skills/door", "../../../outside").edit(RECEIPT, "demo/references/a.md", "door/a.md");
    s.ok("uninstall claude project --force");
    assert_eq!(s.files("outside"), ["a.md"]);
}

#[test]
fn links_that_came_with_a_project_do_not_lead_writes_out_of_it() {
    for (link, line) in [("project/.claude", "sync project"), ("project/.skillpack", INSTALL), (LOCK, INSTALL)] {
        let s = installed();
        s.remove("project/.claude");
        let _ = std::fs::remove_file(s.path(link));
        s.link(link, "../outside").refuses(line, 2);
    }
}

#[test]
fn a_damaged_or_newer_record_is_refused_with_the_way_out() {
    for (file, version) in [(LOCK, "version = "), (RECEIPT, "\"version\": ")] {
        let s = installed();
        let good = s.read(file);
        let cases = [
            (String::new(), "version control"),
            (good[..good.len() / 2].to_owned(), "version control"),
            (format!("<<<<<<< HEAD\n{good}=======\n>>>>>>> other\n"), "merge conflict"),
            (good.replace(&format!("{version}1"), &format!("{version}3")), "Upgrade skillpack"),
        ];
        for (text, way_out) in cases {
            for line in [INSTALL, "sync project", "update project", "check project", "uninstall claude project"] {
                s.write(file, &text).refuses(line, 2).says(way_out);
            }
        }
        s.write(file, format!("\u{feff}{good}")).ok("check project");
        s.remove(file).ok(INSTALL);
        assert_eq!(s.read(file), good);
    }
}
