//! `build` and `new`.

use crate::sandbox::{DEMO, Sandbox, skill};

fn pack() -> Sandbox {
    let s = Sandbox::with_demo();
    s.write("pack/pack.toml", "name = 'kit'\nversion = '1.2.0'\ndescription = 'Say \"hi\" \\ <now>'\n")
        .write("pack/references/b.md", "B");
    s.write(
        "pack/skills/other/SKILL.md",
        skill("other", "[b](../../references/b.md)").replace("\n---", "\nmodel: fast\n---"),
    );
    s.write("pack/skills/other/sample/SKILL.md", "Payload.");
    s
}

#[test]
fn every_format_is_reproducible() {
    let (first, second) = (pack(), pack());
    second.chmod("pack/references/b.md", 0o600).chmod("pack/skills/demo/scripts/go.sh", 0o700);
    std::fs::File::open(second.path("pack/references/b.md")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    for format in ["dir", "zip", "plugin"] {
        first.ok(&format!("build pack --format {format} --out out"));
        second.ok(&format!("build pack --format {format} --out elsewhere/{format}"));
        assert_eq!(first.contents("out"), second.contents(&format!("elsewhere/{format}")));
        insta::assert_snapshot!(format, first.files("out").join("\n"));
    }
    let manifest: serde_json::Value = serde_json::from_str(&first.read("out/kit/.claude-plugin/plugin.json")).unwrap();
    assert_eq!((&manifest["description"], &manifest["version"]), (&"Say \"hi\" \\ <now>".into(), &"1.2.0".into()));
}

#[test]
fn zips_meet_the_upload_rules_and_install_again() {
    let s = pack();
    s.ok("build pack --format zip --out out").says("leaves out `model`");
    s.ok("lint out/demo.zip out/other.zip --profile upload --strict");
    s.ok("install claude project --from out/demo.zip");
    assert_eq!(s.contents(DEMO), s.contents("pack/skills/demo"));
    s.edit("pack/skills/demo/SKILL.md", "things", "<things>")
        .refuses("build pack --format zip --out out", 2)
        .says("`<` or `>`");
    (0..200).for_each(|n| _ = s.write(&format!("pack/skills/other/{n}"), ""));
    s.refuses("build pack --format zip --out out --skill other", 2).says("may have 200");
}

#[test]
fn a_build_keeps_what_is_the_users() {
    let s = pack();
    s.write("out/demo/SKILL.md", "Mine.").refuses("build pack --format dir --out out", 1);
    s.ok("build pack --format zip --out out");
    assert_eq!(s.read("out/demo/SKILL.md"), "Mine.");
    s.ok("build pack --format plugin --out pack/dist");
    s.refuses("build pack --format plugin --out pack/dist", 0).says("unchanged");
}

#[test]
fn new_makes_a_pack_then_skills_in_it_and_all_pass_strict_lint_once_described() {
    let s = Sandbox::new();
    s.ok("new kit");
    s.run_in("kit", "new 2048 --description 'Use when: a \"#1\" is {{ near }}'").exits(0).says("skills/2048/SKILL.md");
    s.ok("new alone --skill --description 'Works alone.'");
    assert_eq!(s.run("lint kit --strict --format json").exits(1).findings(), ["warning placeholder-description 3:14"]);
    s.edit("kit/skills/kit/SKILL.md", "Say what kit does", "Sorts logs,");
    assert!(s.ok("lint kit alone --strict --profile upload --format json").findings().is_empty());
    assert_eq!(s.ok("list --from kit --json").json()["skills"][0]["description"], "Use when: a \"#1\" is {{ near }}");
    s.refuses("new kit", 2).says("already exists");
    s.refuses("new 'My Kit'", 2).says("try `my-kit`");
}
