//! Layouts, discovery, and the rewriting of paths.

mod choosing;
mod home;
mod limits;

use crate::sandbox::{DEMO, INSTALL, Ran, Sandbox, skill};

/// A router and two skills that name shared files in every way there is.
fn pack() -> Sandbox {
    let s = Sandbox::new();
    s.write("pack/pack.toml", "name = 'kit'\nrouter = 'start'\n[extra]\nbeta = ['LICENSE']\n");
    s.skill("start", "Go to [alpha](../alpha/SKILL.md#steps) or `../beta/SKILL.md`.");
    s.skill(
        "alpha",
        "# Steps\n\nRead [one](../../references/one.md#top \"Title\"), [two][two] and `../../references/my notes.md`.\n\
         See ../../references/deep/two.md, too. ![Chart](<../../assets/a chart.png>) <img src=\"../../assets/a%20chart.png\">\n\n\
         ```sh\npython3 \"$SKILL_DIR/../../scripts/run.py\" {baseDir}/own.txt\n```\n\n\
         `README.md` and `docs/` are the user's. {{ not_a_template }} {% nor_this %}\n\n[two]: ../../references/deep/two.md",
    );
    s.skill(
        "beta",
        "Read `references/one.md` and `templates/<name>.txt`, then run `python3 \"$SKILL_DIR/scripts/own.py\"`.",
    );
    s.write("pack/skills/alpha/own.txt", "own\n").write("pack/skills/beta/scripts/own.py", "print('own')\n");
    s.write("pack/references/one.md", "On to [two](deep/two.md).\n")
        .write("pack/references/deep/two.md", "Back to [one](references/one.md).\n");
    s.write("pack/references/my notes.md", "Notes.\n").write("pack/references/unused.md", "Unused.\n");
    s.script("pack/scripts/run.py", "import helper\n").write("pack/scripts/helper.py", "print('helped')\n");
    s.write("pack/assets/a chart.png", "png\n")
        .write("pack/templates/a.txt", "a\n")
        .write("pack/LICENSE", "Licence.\n");
    s.write("pack/README.md", "The pack's own.\n").write("pack/docs/x.md", "Docs.\n");
    s
}

fn listing(s: &Sandbox) -> String {
    let files = s.contents("project/.claude/skills").into_iter().filter(|(path, _)| path != ".skillpack.json");
    let described = files.map(|(path, (bytes, executable))| {
        let text = if path.ends_with(".md") { String::from_utf8(bytes).unwrap() } else { String::new() };
        format!("==> {path}{}\n{text}", if executable { " (executable)" } else { "" })
    });
    described.collect()
}

#[test]
fn both_layouts_resolve_with_the_source_gone() {
    for (layout, base) in [("flat", "alpha"), ("bundle", "start")] {
        let s = pack();
        s.ok("lint pack --strict");
        s.ok(&format!("{INSTALL} --layout {layout}")).never_says("warning");
        s.remove("pack").ok("lint project/.claude/skills --strict");
        insta::assert_snapshot!(layout, listing(&s));
        Ran::of(s.program("python3").arg("-B").arg(format!("project/.claude/skills/{base}/scripts/run.py")))
            .says("helped");
    }
}

#[test]
fn a_layout_is_remembered_and_can_be_switched() {
    let s = pack();
    s.ok(INSTALL);
    let flat = s.contents("project");
    s.ok(&format!("{INSTALL} --layout bundle"));
    s.ok(INSTALL).says("Already up to date");
    s.refuses("uninstall claude project --skill beta", 2).says("one bundle");
    s.ok(&format!("{INSTALL} --layout flat"));
    assert_eq!(s.contents("project"), flat);
}

#[test]
fn one_skill_brings_only_what_it_reaches() {
    let s = pack();
    s.ok(&format!("{INSTALL} --skill beta"));
    let expected =
        ["LICENSE", "SKILL.md", "references/deep/two.md", "references/one.md", "scripts/own.py", "templates/a.txt"];
    assert_eq!(s.files("project/.claude/skills/beta"), expected);
    assert_eq!(s.read("project/.claude/skills/beta/SKILL.md"), s.read("pack/skills/beta/SKILL.md"));
    assert!(!s.exists("project/.claude/skills/alpha"));
}

#[test]
fn a_bundle_with_no_router_gets_an_index_in_which_text_stays_text() {
    let s = Sandbox::with_demo();
    s.write("pack/Pack.TOML", "description = 'Say \"no\": #1'");
    s.write(
        "pack/skills/odd/SKILL.md",
        "---\nname: odd\ndescription: \"[x](gone.md) <b> {{ 1 }}\\n# no\"\n---\nBody.\n",
    );
    s.write("pack/skills/odd/GUIDE.md", "Taken.").ok(&format!("{INSTALL} --layout bundle"));
    s.ok("lint project/.claude/skills --strict");
    insta::assert_snapshot!(s.read("project/.claude/skills/pack/SKILL.md"));
}

#[test]
fn rewriting_keeps_line_ends_and_encodings() {
    let s = Sandbox::new();
    s.write("pack/references/a.md", "A")
        .write("pack/skills/demo/SKILL.md", skill("demo", "[a](../../references/a.md)").replace('\n', "\r\n"));
    s.write("pack/skills/demo/latin.md", b"caf\xe9 \x80 [a](../../references/a.md)").ok(INSTALL);
    assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), skill("demo", "[a](references/a.md)").replace('\n', "\r\n"));
    assert_eq!(s.contents(DEMO)["latin.md"].0, b"caf\xe9 \x80 [a](references/a.md)");
}

#[test]
fn shared_files_make_way_for_a_skills_own_file_of_the_same_path() {
    for options in ["", " --layout bundle", " --link"] {
        let s = Sandbox::new();
        s.skill("demo", "Run `scripts/check.sh`, then `bash scripts/set-up.sh`. See [it](../../scripts/check.sh).");
        s.write("pack/skills/demo/scripts/check.sh", "own").write("pack/scripts/check.sh", "shared");
        s.write("pack/scripts/set-up.sh", "set up").ok(&format!("{INSTALL}{options}"));
        let body = "Run `scripts/check.sh`, then `bash _shared/scripts/set-up.sh`. See [it](_shared/scripts/check.sh).";
        assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), skill("demo", body));
        assert_eq!(s.read(&format!("{DEMO}/scripts/check.sh")), "own");
        assert_eq!(s.read(&format!("{DEMO}/_shared/scripts/check.sh")), "shared");
        assert_eq!(s.read(&format!("{DEMO}/_shared/scripts/set-up.sh")), "set up");
    }
}

#[test]
fn two_files_wanting_one_path_in_the_home_skill_are_refused() {
    let s = Sandbox::with_demo();
    s.skill("demo", "[own](references/a.md) [shared](../../references/a.md)").write("pack/references/a.md", "Other.");
    s.skill("other", "[shared](../../references/a.md)").write("pack/pack.toml", "home = \"demo\"");
    s.refuses(INSTALL, 2).says("skills/demo/references/a.md and references/a.md would both be installed");
    s.refuses("lint pack", 1).says("error[path-collision]");
}

#[test]
fn skills_are_found_wherever_they_sit() {
    let s = Sandbox::new();
    for folder in [
        "skills/gpu/demo",
        ".hidden/dot",
        "plugins/p/skills/plug",
        ".claude/skills/plug",
        "node_modules/no",
        "ignored/no",
        "drafts/no",
    ] {
        s.write(&format!("pack/{folder}/SKILL.md"), skill(folder.rsplit('/').next().unwrap(), "Body."));
    }
    s.write("pack/skills/gpu/demo/references/x/SKILL.md", "Payload.").link("pack/.agents/skills", "../skills/gpu");
    s.write("pack/.gitignore", "\u{feff}ignored/\r\n")
        .write("pack/pack.toml", "exclude = ['drafts']")
        .write(".gitignore", "pack\n*.md\n");
    s.write("pack/skills/gpu/.gitignore", "build/").write("pack/skills/gpu/build/SKILL.md", "");
    s.ok(INSTALL).says("holds 1 more SKILL.md").says("build/SKILL.md is left out, because .gitignore");
    assert_eq!(
        s.files("project/.claude/skills"),
        [".skillpack.json", "demo/SKILL.md", "demo/references/x/SKILL.md", "dot/SKILL.md", "plug/SKILL.md"]
    );
}

#[test]
fn a_root_skill_is_its_whole_folder_but_for_git_and_other_skills() {
    let s = Sandbox::new();
    s.write("pack/SKILL.md", skill("demo", "See [inner](more/inner/SKILL.md)."))
        .script("pack/scripts/a.sh", "#!/bin/sh\n");
    s.write("pack/more/inner/SKILL.md", skill("inner", "Run `scripts/a.sh`.")).commit("pack");
    s.ok(INSTALL);
    assert_eq!(
        s.files("project/.claude/skills"),
        [".skillpack.json", "demo/SKILL.md", "demo/scripts/a.sh", "inner/SKILL.md", "inner/scripts/a.sh"]
    );
    assert!(s.read(&format!("{DEMO}/SKILL.md")).contains("(../inner/SKILL.md)"));
}

#[test]
fn namesakes_are_refused_and_can_be_chosen_by_path() {
    let s = Sandbox::new();
    s.write("pack/a/demo/SKILL.md", skill("demo", "First.")).write("pack/b/demo/SKILL.md", skill("demo", "Second."));
    s.refuses(INSTALL, 2).says("a/demo and b/demo");
    s.refuses(&format!("{INSTALL} --skill demo"), 2);
    s.ok(&format!("{INSTALL} --skill b/demo"));
    s.remove("project/.claude").ok("sync project");
    assert!(s.read(&format!("{DEMO}/SKILL.md")).contains("Second."));
}

#[test]
fn a_symbolic_link_inside_the_pack_is_installed_as_its_files() {
    let s = Sandbox::with_demo();
    s.write("pack/common/b.md", "B")
        .link("pack/skills/demo/common", "../../common")
        .link("pack/skills/demo/b.md", s.path("pack/common/b.md"));
    s.link("pack/skills/demo/loop", "..").link("pack/skills/demo/gone", "nothing");
    s.ok(INSTALL).says("leads back to itself").says("points to nothing");
    assert_eq!([&s.contents(DEMO)["common/b.md"].0, &s.contents(DEMO)["b.md"].0], [b"B", b"B"]);
}

#[test]
fn list_gives_sizes_and_costs() {
    let s = pack();
    insta_cmd::assert_cmd_snapshot!(s.command("list --from pack"));
    let listed = s.ok("list --from pack --json").json();
    assert_eq!((&listed["pack"], &listed["skills"][1]["description"]), (&"kit".into(), &"Does beta things.".into()));
}

#[test]
fn less_usual_mentions_are_shipped_too() {
    let s = Sandbox::new();
    let body = "请阅读references/a.md了解, @../../../../references/b.md, [c](/references/c.md), [d](/site/page.html),\n\
                `sh ${CLAUDE_PLUGIN_ROOT}/tools/go.sh` and the game's `Assets/`.";
    s.write("pack/plugins/p/skills/demo/SKILL.md", skill("demo", body)).write("pack/plugins/p/tools/go.sh", "");
    ["references/a.md", "references/b.md", "references/c.md", "assets/x"]
        .iter()
        .for_each(|path| _ = s.write(&format!("pack/{path}"), ""));
    s.ok("lint pack --strict");
    s.ok(INSTALL).never_says("warning");
    assert_eq!(
        s.files(DEMO),
        ["SKILL.md", "plugins/p/tools/go.sh", "references/a.md", "references/b.md", "references/c.md"]
    );
    let expected =
        body.replace("../../../../", "").replace("(/ref", "(ref").replace("PLUGIN_ROOT}", "SKILL_DIR}/plugins/p");
    assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), skill("demo", &expected));
}

#[test]
fn a_code_block_in_any_language_ships_the_file_beside_its_page() {
    let s = Sandbox::new();
    s.skill("alpha", "Read [one](../../references/one.md).");
    let blocks =
        "```python\nopen(\"data.json\")\n```\n\n```cpp\n#include \"tile.h\"\n```\n\n```yaml\nschema: shape.yml\n```\n";
    s.write("pack/references/one.md", blocks);
    let names = ["data.json", "tile.h", "shape.yml"];
    for name in names {
        s.write(&format!("pack/references/{name}"), "content\n");
    }
    s.ok(INSTALL);
    let installed = listing(&s);
    for name in names {
        assert!(installed.contains(&format!("==> alpha/references/{name}\n")), "{name} is missing:\n{installed}");
    }
}
