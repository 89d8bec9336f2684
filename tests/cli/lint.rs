//! The `lint` command: its output, scope, settings and baseline.

use insta_cmd::assert_cmd_snapshot;

use crate::sandbox::{Ran, Sandbox, skill};

fn faulty() -> Sandbox {
    let s = Sandbox::with_demo();
    let text = "---\nname: demo\ndescription: Sorts 語. Use when: long\nallowed_tools: Read\n---\nSee [a](references/b.md), `scripts/`.\n";
    s.write("pack/skills/demo/SKILL.md", text);
    s
}

#[test]
fn text_shows_excerpts_and_fixes() {
    assert_cmd_snapshot!(faulty().command("lint pack"));
}

#[test]
fn json_and_github_formats() {
    assert_cmd_snapshot!("json", faulty().command("lint pack --format json"));
    assert_cmd_snapshot!("github", faulty().command("lint pack --format github"));
}

#[test]
fn colour_is_for_terminals_only() {
    let s = faulty();
    s.run("lint pack").never_says("\u{1b}");
    Ran::of(s.command("lint pack").env("CLICOLOR_FORCE", "1")).says("\u{1b}[");
    Ran::of(s.command("lint pack").env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")).never_says("\u{1b}");
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let (s, (reader, writer)) = (faulty(), std::io::pipe().unwrap());
    drop(reader);
    Ran::of(s.command("lint pack").stdout(writer)).exits(1).never_says("pipe");
}

#[test]
fn strict_fails_on_warnings_and_a_missing_path_cannot_run() {
    let s = Sandbox::new();
    s.skill("demo", "").ok("lint pack");
    s.run("lint pack --strict").exits(1);
    s.run("lint nowhere").exits(2).says("cannot lint nowhere");
    s.run("lint pack --profile sepc").exits(2).says("Did you mean `spec`?");
    s.run("lint --explain broken-lnik").exits(2).says("Did you mean `broken-link`?");
}

#[test]
fn a_repeated_finding_does_not_bury_the_rest() {
    let s = Sandbox::new();
    for n in 0..40 {
        s.write(
            &format!("pack/s{n}/SKILL.md"),
            skill(&format!("s{n}"), "[a](no.md)").replace("\n---", "\nowner: me\n---"),
        );
    }
    s.run("lint pack")
        .says("... and 15 more of broken-link")
        .says("it is in 40 files")
        .says("Checked 40 skills: 40 errors, 1 warning");
    assert_eq!(s.run("lint pack --all").stdout.matches("error[broken-link]").count(), 40);
}

#[test]
fn a_part_of_a_pack_is_read_with_the_pack_around_it() {
    for mark in ["pack/pack.toml", "pack/.git/HEAD", "pack/README.md"] {
        let s = Sandbox::new();
        s.skill("demo", "[a](../../references/a.md) [b](../broken/SKILL.md)").skill("broken", "[a](no.md)");
        s.write("pack/references/a.md", "A").write(mark, "");
        for path in ["pack/skills/demo", "pack/skills/demo/SKILL.md pack/skills/demo"] {
            assert_eq!(s.ok(&format!("lint {path} --format json")).json()["skills"], 1, "{mark}");
        }
        s.run_in("pack/skills/broken", "lint").exits(1).says("--> SKILL.md:5:5");
    }
}

#[test]
fn pack_toml_sets_levels_and_excludes() {
    let s = faulty();
    s.write("pack/drafts/x/SKILL.md", "Draft.");
    s.write("pack/pack.toml", "[lint]\nexclude = ['drafts/']\n[lint.rules]\ninvalid-yaml = 'info'\nbroken-link = 'off'\nunreached-file = 'off'\nmisspelt-key = 'error'");
    assert_eq!(s.run("lint pack --format json").findings(), ["info invalid-yaml 3:31", "error misspelt-key 4:1"]);
    s.edit("pack/pack.toml", "broken-link", "broken-links")
        .run("lint pack")
        .exits(2)
        .says("Did you mean `broken-link`?");
}

#[test]
fn a_baseline_passes_old_findings_and_fails_new_ones() {
    let s = faulty();
    s.ok("lint pack --write-baseline pack/old.json");
    s.edit("pack/skills/demo/SKILL.md", "See", "\n\nSee").run_in("pack", "lint --strict --baseline old.json").exits(0);
    s.edit("pack/skills/demo/SKILL.md", "See", "[again](references/b.md)");
    assert_eq!(s.run("lint pack --baseline pack/old.json --format json").exits(1).findings().len(), 1);
    s.write("notes.txt", "Mine.").refuses("lint pack --write-baseline notes.txt", 2).says("not a lint baseline");
}

#[test]
fn no_output_shows_a_secret() {
    let (s, secret) = (Sandbox::new(), "Zk3Qm8Rw2Ty7Lp5Vn9Xc4Bd6Fg1Hj0SaEuIo");
    s.write(
        "pack/demo/SKILL.md",
        format!("---\nname: demo\ndescription: Key: ghp_{secret}\n---\n[a](ghp_{secret}.md)\n"),
    );
    for flags in ["", "--format json", "--format sarif", "--format github", "--fix --dry-run"] {
        s.run(&format!("lint pack {flags}")).exits(1).says("GitHub token").never_says(&secret[..8]);
    }
}

#[test]
fn a_remote_source_is_linted_and_never_fixed() {
    let s = Sandbox::with_demo();
    s.skill("bad", "[a](no.md)").commit("pack");
    let url = s.url("pack");
    let found = s.run(&format!("lint {url} --format json")).exits(1).json();
    assert_eq!(found["diagnostics"][0]["path"], "skills/bad/SKILL.md");
    s.refuses(&format!("lint {url} --fix"), 2).says("clone it");
    s.refuses("lint ./missing", 2).says("cannot lint ./missing");
}

#[test]
fn a_plugin_with_no_skills_is_checked() {
    let s = Sandbox::new();
    s.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#).write("kit/commands/go.md", "Go.");
    s.ok("lint kit").says("Checked 0 skills and 2 plugin files");
    s.ok("lint kit/commands/go.md");
}
