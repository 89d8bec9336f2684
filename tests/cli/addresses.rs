//! Sources as people find them. Git's URL rewrites lead every host's address to a local repository.

use crate::sandbox::{Sandbox, skill};

const SKILLS: &str = "project/.claude/skills";
const REPOSITORIES: [&str; 7] = [
    "https://github.com/team/kit.git",
    "https://github.com/team/kit.skill",
    "https://gitlab.com/group/team/kit.git",
    "https://codeberg.org/team/kit.git",
    "https://bitbucket.org/team/kit.git",
    "https://azure.example.invalid/team/project/_git/kit",
    "https://git.example.invalid/team/kit.git",
];

/// Skills `a` and `b`, a plugin with `c` and `d`, and a shared page that `a` names.
fn hosted() -> Sandbox {
    let s = Sandbox::new();
    s.skill("a", "Read [the guide](../../docs/guide.md).").skill("b", "Body.").write("pack/docs/guide.md", "Guide.");
    s.write("pack/skills/b/my notes.md", "Notes.");
    for name in ["c", "d"] {
        s.write(&format!("pack/plugins/tools/skills/{name}/SKILL.md"), skill(name, "Body."));
    }
    s.commit("pack");
    let rewrites = REPOSITORIES.map(|address| format!("insteadOf = {address}\n")).concat();
    s.write("home/.gitconfig", format!("[url \"{}\"]\n{rewrites}", s.url("pack")));
    s
}

fn installed(s: &Sandbox) -> String {
    s.files(SKILLS).iter().filter_map(|path| path.strip_suffix("/SKILL.md")).collect()
}

#[test]
fn an_address_picks_out_the_skills_that_it_shows() {
    let s = hosted();
    let commit = s.git("pack", "rev-parse HEAD");
    s.git("pack", "tag v1");
    let cases = [
        ("team/kit@b", "b"),
        ("team/kit@b#v1", "b"),
        ("team/kit/skills/a", "a"),
        ("team/kit/skills/", "ab"),
        ("team/kit/plugins/tools#main", "cd"),
        ("github.com/team/kit", "abcd"),
        ("https://github.com/team/kit.skill", "abcd"),
        ("https://github.com/team/kit?tab=readme-ov-file#usage", "abcd"),
        ("https://github.com/team/kit/tree/main", "abcd"),
        ("https://github.com/team/kit/releases/tag/v1", "abcd"),
        ("https://github.com/team/kit/tree/v1/plugins/tools/", "cd"),
        ("https://github.com/team/kit/blob/main/skills/b/SKILL.md?plain=1#L3", "b"),
        ("https://github.com/team/kit/blob/main/skills/b/my%20notes.md", "b"),
        (&format!("https://github.com/team/kit/tree/{commit}/skills/a"), "a"),
        ("https://raw.githubusercontent.com/team/kit/refs/heads/main/skills/a/SKILL.md", "a"),
        ("https://gitlab.com/group/team/kit/-/tree/main/skills/a?ref_type=heads", "a"),
        ("https://codeberg.org/team/kit/src/branch/main/skills/b", "b"),
        ("https://bitbucket.org/team/kit/src/main/skills/b/", "b"),
        ("https://github.com/team/kit/raw/refs/heads/main/skills/a/SKILL.md", "a"),
        ("gitlab.com/group/team/kit#v1", "abcd"),
        ("https://skills.sh/team/kit/b", "b"),
        ("https://azure.example.invalid/team/project/_git/kit?path=%2Fskills%2Fb&version=GTv1", "b"),
        ("team/kit/plugins --skill d", "d"),
        ("team/kit/skills --skill '*'", "ab"),
        ("team/kit/skills --skill '[b-d]'", "b"),
        ("team/kit/skills --skill b=e", "e"),
        ("team/kit/skills/a --skill c", "ac"),
        ("https://git.example.invalid/team/kit/tree/main/skills/b", "b"),
    ];
    for (address, expected) in cases {
        s.ok(&format!("install claude project --from {address}"));
        assert_eq!(installed(&s), expected, "{address}");
        s.remove("project");
    }
}

#[test]
fn list_and_audit_keep_to_the_part_that_the_address_shows() {
    let s = hosted();
    let listed = s.ok("list --json --from team/kit/plugins").json();
    assert_eq!(listed["skills"].as_array().unwrap().iter().map(|row| &row["name"]).collect::<Vec<_>>(), ["c", "d"]);
    s.ok("audit team/kit@b").says("Audited 1 skill of");
}

#[test]
fn two_folders_of_one_repository_are_one_pack_with_its_shared_files() {
    let s = hosted();
    s.ok("install claude project --from team/kit/skills/a");
    s.ok("install claude project --from https://github.com/team/kit/tree/main/plugins/tools");
    s.remove("project/.claude").ok("sync project");
    assert_eq!(installed(&s), "acd");
    assert_eq!(s.read(&format!("{SKILLS}/a/docs/guide.md")), "Guide.");
    assert_eq!(s.read("project/skillpack.lock").matches("source = ").count(), 1);
}

#[test]
fn a_branch_with_slashes_is_told_from_the_path() {
    let s = hosted();
    s.git("pack", "checkout -q -b feature/skills");
    s.skill("b", "New.").commit("pack");
    s.git("pack", "checkout -q main");
    s.ok("install claude project --from https://github.com/team/kit/tree/feature/skills/skills/b");
    assert!(installed(&s) == "b" && s.read(&format!("{SKILLS}/b/SKILL.md")).contains("New."));
    assert!(s.read("project/skillpack.lock").contains("ref = \"feature/skills\""));
}

#[test]
fn a_folder_with_its_own_manifest_is_the_root_of_a_pack() {
    let s = hosted();
    s.write("pack/inner/pack.toml", "name = 'inner-kit'").write("pack/inner/references/shared.md", "Shared.");
    for name in ["e", "f"] {
        s.write(&format!("pack/inner/skills/{name}/SKILL.md"), skill(name, "Read `references/shared.md`."));
    }
    s.commit("pack");
    for (address, expected) in [("team/kit/inner", "ef"), ("team/kit/inner/skills/f", "f"), ("pack#main:inner", "ef")] {
        s.ok(&format!("install claude project --from {address}")).says("inner-kit");
        s.remove("project/.claude").ok("sync project");
        assert_eq!(installed(&s), expected);
        assert_eq!(s.read(&format!("{SKILLS}/f/references/shared.md")), "Shared.");
        s.remove("project");
    }
}

#[test]
fn a_plugins_folder_is_followed_as_a_whole() {
    let s = hosted();
    s.write("pack/plugins/tools/.claude-plugin/plugin.json", r#"{"name": "tools"}"#);
    s.write("pack/plugins/tools/scripts/go.py", "print()");
    s.write("pack/plugins/tools/skills/c/SKILL.md", skill("c", "Run `${CLAUDE_PLUGIN_ROOT}/scripts/go.py`."));
    s.commit("pack");
    s.ok("install claude project --from https://github.com/team/kit/tree/main/plugins/tools").says("of tools");
    assert_eq!(s.read(&format!("{SKILLS}/c/scripts/go.py")), "print()");
    s.write("pack/plugins/tools/skills/e/SKILL.md", skill("e", "Body.")).skill("f", "Body.").commit("pack");
    s.ok("update project");
    assert_eq!(installed(&s), "cde");
}

#[test]
fn a_wrong_address_says_which_part_is_wrong() {
    let s = hosted();
    let cases = [
        ("team/kit@", "names no skill"),
        ("team/kit@v1.2", "write team/kit#v1.2"),
        ("github:team/kit", "did you mean github.com/team/kit?"),
        ("https://github.com/team/kit/issues/5", "write team/kit"),
        ("team/kit@nope", "nope"),
        ("team/kit/skills/nope", "skills/nope"),
        ("team/kit/../other", "is not a path inside a repository"),
        ("team/kit#main:nope", "has no folder nope"),
        ("https://github.com/team/kit/tree/nope/skills", "nope"),
        ("missing/kit.tar.gz", "does not exist"),
        ("https://me:hunter2@[broken/kit", "is not a git address"),
    ];
    for (address, cause) in cases {
        s.refuses(&format!("install claude project --from {address}"), 2).says(cause).never_says("hunter2");
    }
}

#[test]
fn a_newer_tag_is_a_higher_release_of_the_same_series() {
    let s = hosted();
    for tag in ["v1.2", "v1.9.0", "v1.10.0", "v2.0.0-rc.1", "other-v7.0.0", "nightly"] {
        s.git("pack", &format!("tag {tag}"));
    }
    s.ok("install claude project --from team/kit#v1.2");
    s.run("outdated project").exits(1).says("v1.10.0").never_says("rc.1").never_says("other");
    s.ok("install claude project --from team/kit#v1.10.0");
    s.ok("outdated project");
}
