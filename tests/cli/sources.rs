//! Archives, git repositories and vendored code bases. Every repository here is a local one.

use crate::sandbox::{DEMO, Ran, Sandbox, skill};

#[test]
fn archives_install_as_people_make_them() {
    let text = skill("demo", "Read `references/a.md`.");
    let forms = [
        ("demo.skill", "demo/SKILL.md", "demo/references/a.md"),
        ("bare.zip", "SKILL.md", "references/a.md"),
        ("download.ZIP", "repo-main/skills/demo/SKILL.md", "repo-main/references/a.md"),
        ("windows.zip", "demo\\SKILL.md", "demo\\references\\a.md"),
    ];
    for (name, entry, reference) in forms {
        let s = Sandbox::new();
        s.zip(
            name,
            &[(entry, 0o644, text.as_bytes()), (reference, 0o755, b"A"), ("__MACOSX/demo/._SKILL.md", 0o644, b"x")],
        );
        s.ok(&format!("install claude project --from {name}"));
        s.ok(&format!("lint {name} --strict"));
        s.remove("project/.claude").ok("sync project");
        assert_eq!(s.files(DEMO), ["SKILL.md", "references/a.md"], "{name}");
        assert!(s.is_executable(&format!("{DEMO}/references/a.md")));
    }
}

#[test]
fn a_tar_archive_keeps_links_and_modes_and_cannot_leave() {
    let s = Sandbox::with_demo();
    let long = format!("references/{}.md", "long".repeat(40));
    s.link("pack/skills/demo/soft.md", "references/a.md").write("pack/skills/demo/._SKILL.md", "macOS");
    std::fs::hard_link(s.path("pack/skills/demo/references/a.md"), s.path(&format!("pack/skills/demo/{long}")))
        .unwrap();
    let tar = |line: &str| Ran::of(s.program("tar").args(line.split(' '))).exits(0);
    tar("-czf kit.tar.gz pack");
    std::fs::create_dir(s.path("tmp")).unwrap();
    Ran::of(s.command("install claude project --from kit.tar.gz").env("TMPDIR", s.path("tmp")))
        .exits(0)
        .says("of kit ");
    assert!(s.files("tmp").is_empty());
    assert_eq!(s.files(DEMO), ["SKILL.md", "references/a.md", &long, "scripts/go.sh", "soft.md"]);
    assert!([&long, "soft.md"].iter().all(|name| s.read(&format!("{DEMO}/{name}")) == "one\n"));
    assert!(s.is_executable(&format!("{DEMO}/scripts/go.sh")));

    tar("-cPf up.tar pack/../pack/skills/demo/SKILL.md");
    s.refuses("list --from up.tar", 2).says("would leave the pack");
    s.write("kit.tar.xz", b"\xfd7zXZ\0").refuses("list --from kit.tar.xz", 2).says("not a zip, tar or tar.gz");
}

#[test]
fn a_tar_header_is_refused_by_the_size_that_it_declares() {
    use tar::EntryType::{GNULongName, Regular};
    for (kind, size, limit) in [(Regular, 3 << 30, "2 GiB"), (GNULongName, 1 << 30, "64 KiB")] {
        let mut header = tar::Header::new_gnu();
        header.set_path("demo/big").unwrap();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        let bytes = [&header.as_bytes()[..], &[b'a'; 100_000]].concat();
        Sandbox::new().write("a.tar", bytes).refuses("list --from a.tar", 2).says(limit);
    }
}

#[test]
fn a_zip_method_that_is_not_read_is_named() {
    for (method, name) in [(12, "bzip2"), (14, "LZMA"), (93, "Zstandard")] {
        let s = Sandbox::new();
        let mut bytes = std::fs::read(s.zip("a.zip", &[("demo/SKILL.md", 0o644, b"Body.")]).path("a.zip")).unwrap();
        let listed = bytes.windows(4).position(|window| window == b"PK\x01\x02").unwrap();
        (bytes[8], bytes[listed + 10]) = (method, method);
        s.write("a.zip", bytes).refuses("list --from a.zip", 2).says(name).never_says("damaged");
    }
}

#[test]
fn limits_count_only_what_the_skills_of_an_archive_or_a_commit_reach() {
    let s = Sandbox::with_demo();
    std::fs::File::create(s.write("pack/data/big.bin", "").path("pack/data/big.bin"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    s.write(&format!("pack/{}file", "d/".repeat(34)), "")
        .skill("heavy", "Read [it](../../data/big.bin).")
        .commit("pack");
    s.git("pack", "archive -1 -o ../kit.zip HEAD");
    s.git("pack", "archive -o ../kit.tar HEAD");
    for source in ["pack#main", "kit.zip", "kit.tar"] {
        s.ok(&format!("install claude project --from {source} --skill demo"));
        s.remove("project").run(&format!("install claude project --from {source}")).exits(2).says("64 MiB");
    }
}

#[test]
fn either_object_format_is_fetched_whatever_git_defaults_to() {
    for (theirs, ours) in [("sha256", "sha1"), ("sha1", "sha256")] {
        let s = Sandbox::with_demo();
        s.git("pack", &format!("init -q --object-format={theirs}"));
        let commit = s.commit("pack");
        s.write("home/.gitconfig", format!("[init]\ndefaultObjectFormat = {ours}\n"));
        let run = |line: &str| Ran::of(s.command(line).env("GIT_QUARANTINE_PATH", s.path("home"))).exits(0);
        run("install claude project --from pack#main");
        assert!(s.read("project/skillpack.lock").contains(&commit));

        // A cache that is in the wrong format is replaced.
        let cached = std::fs::read_dir(s.path("home/.cache/skillpack/git")).unwrap().next().unwrap().unwrap().path();
        s.remove("project/.claude").remove("home/.cache");
        s.git(".", &format!("init -q --bare --object-format={ours} {}", cached.display()));
        run("sync project");
        s.remove("project/.claude").remove("home/.cache");
        run("sync project");
    }
}

#[test]
fn a_repository_installs_at_a_branch_a_tag_or_a_commit() {
    let s = Sandbox::with_demo();
    let first = s.link("pack/skills/demo/alias.md", "references/a.md").commit("pack");
    s.git("pack", "tag -a v1 -m One");
    s.git("pack", "branch old");
    s.write("pack/skills/demo/references/a.md", "two\n").commit("pack");
    s.write("pack/skills/demo/references/a.md", "not committed\n");
    for (reference, expected) in
        [(&first[..8], "one\n"), ("main", "two\n"), ("v1", "one\n"), ("old", "one\n"), (&first, "one\n")]
    {
        s.ok(&format!("install claude project --from {}#{reference}", s.url("pack")));
        assert_eq!(s.read(&format!("{DEMO}/alias.md")), expected, "{reference}");
        assert!(s.is_executable(&format!("{DEMO}/scripts/go.sh")));
    }
    s.ok("install claude project --from pack#main");
    assert!(s.read("project/skillpack.lock").contains("source = \"../pack\"\nref = \"main\"\ncommit = "));
    s.refuses("install claude project --from pack#nope", 2).says("nope");
}

#[test]
fn a_shorthand_goes_through_the_users_git_configuration() {
    let s = Sandbox::with_demo();
    s.commit("pack");
    s.write(
        "home/.gitconfig",
        format!("[url \"{}\"]\ninsteadOf = https://github.com/someone/skills.git\n", s.url("pack")),
    );
    s.ok("install claude project --from someone/skills").says("of someone-skills");
}

#[test]
fn a_private_address_reaches_git_unchanged_and_its_error_shows() {
    let s = Sandbox::new();
    s.script(
        "bin/git",
        "#!/bin/sh\ncase \"$*\" in *\" fetch \"*) echo \"denied: $* prompt=$GIT_TERMINAL_PROMPT\" >&2; exit 128;; esac\n",
    );
    for address in ["git@example.invalid:team/private.git", "ssh://git@example.invalid:2222/private"] {
        let ran = Ran::of(s.command(&format!("install claude project --from {address}")).env("PATH", s.path("bin")));
        ran.exits(2).says(&format!("-- {address} HEAD prompt=0"));
    }
    Ran::of(s.command("list --from a/b").env("PATH", s.path("home"))).exits(2).says("cannot run `git`");
}

#[test]
fn a_token_in_an_address_is_not_stored() {
    let s = Sandbox::with_demo();
    s.commit("pack");
    s.write(
        "home/.gitconfig",
        format!("[url \"{}\"]\ninsteadOf = https://me:hunter2@example.invalid/pack\n", s.url("pack")),
    );
    s.ok("install claude project --from https://me:hunter2@example.invalid/pack").never_says("hunter2");
    assert!(!s.contents("project").values().any(|(bytes, _)| String::from_utf8_lossy(bytes).contains("hunter2")));
}

#[test]
fn a_submodule_is_not_skipped_silently() {
    let s = Sandbox::with_demo();
    let commit = s.commit("pack");
    s.git("pack", &format!("update-index --add --cacheinfo 160000,{commit},skills/sub"));
    s.git("pack", "commit -q -m Submodule");
    s.ok("list --from pack#main").says("skills/sub is a submodule");
}

#[test]
fn vendor_fetch_makes_a_sparse_shallow_checkout_and_keeps_edits() {
    let s = Sandbox::with_demo();
    s.write("up/wanted/a.txt", "one").write("up/other/b.txt", "b").commit("up");
    let pin = |commit: &str| {
        s.write(
            "pack/vendor/sources.toml",
            format!("[up]\nurl = '{}'\ncommit = '{commit}'\nfolders = ['wanted']\n", s.url("up")),
        );
    };
    pin(&s.write("up/wanted/a.txt", "two").commit("up"));
    s.ok("vendor fetch --from pack").says(".skillpack/vendor/up");
    assert!(s.read(".skillpack/vendor/up/wanted/a.txt") == "two" && !s.exists(".skillpack/vendor/up/other"));
    assert_eq!(s.git(".skillpack/vendor/up", "rev-list --count HEAD"), "1");

    s.write(".skillpack/vendor/up/wanted/a.txt", "mine").refuses("vendor fetch up --from pack", 0).says("Already have");
    pin(&"0".repeat(40));
    s.refuses("vendor fetch --from pack", 2).says("cannot fetch `up`");
    pin(&s.write("up/wanted/a.txt", "three").commit("up"));
    s.ok("vendor fetch --from pack").says("backup/1/up");
    assert_eq!(
        [s.read(".skillpack/vendor/up/wanted/a.txt"), s.read(".skillpack/backup/1/up/wanted/a.txt")],
        ["three", "mine"]
    );
    s.refuses("vendor fetch aitre", 2).says("Did you mean `aiter`?");
}
