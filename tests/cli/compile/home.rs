//! `home` in pack.toml, and uploads with too many files.

use crate::sandbox::{INSTALL, Ran, Sandbox};

const SKILLS: &str = "project/.claude/skills";
const BODY: &str = "Read `references/guide.md`, copy `\"$SKILL_DIR/templates/form.txt\"`, and run \
                    `python3 \"$SKILL_DIR/scripts/go.py\"`, `bash \"$SKILL_DIR/scripts/go.sh\"` or `scripts/own.py`.";

/// Three skills that share a page, a template, two scripts and a package.
fn pack() -> Sandbox {
    let s = Sandbox::new();
    s.write("pack/pack.toml", "name = 'kit'\nhome = 'main'\n");
    for name in ["main", "one", "two"] {
        s.skill(name, BODY)
            .write(&format!("pack/skills/{name}/scripts/own.py"), "from lib import form; print(form.read())");
    }
    s.write("pack/references/guide.md", "See [more](more.md), `references/more.md` and `$SKILL_DIR/scripts/go.py`.");
    s.write("pack/references/more.md", "More.").write("pack/templates/form.txt", "the form");
    s.write(
        "pack/scripts/go.py",
        "'''Help.'''\nimport sys, lib.form\nprint(__name__, __doc__, sys.argv[1:])\nsys.exit(3)",
    );
    s.write("pack/scripts/go.sh", "echo \"shell $1\"").write("pack/scripts/lib/__init__.py", "");
    s.write(
        "pack/scripts/lib/form.py",
        "from pathlib import Path\nread = (Path(__file__).resolve().parents[2] / 'templates/form.txt').read_text",
    );
    s
}

fn assert_works(s: &Sandbox, skill: &str) {
    let run =
        |program: &str, script: &str| Ran::of(s.program(program).arg(format!("{skill}/scripts/{script}")).arg("a b"));
    run("python3", "go.py").exits(3).says("__main__ Help. ['a b']");
    run("bash", "go.sh").exits(0).says("shell a b");
    run("python3", "own.py").exits(0).says("the form");
}

#[test]
fn shared_files_are_installed_once_and_every_skill_reaches_them() {
    let s = pack();
    s.ok(INSTALL).never_says("warning");
    let launchers = ["SKILL.md", "scripts/go.py", "scripts/go.sh", "scripts/lib/__init__.py", "scripts/own.py"];
    assert_eq!(s.files(&format!("{SKILLS}/one")), launchers);
    assert_eq!(s.read(&format!("{SKILLS}/main/SKILL.md")), s.read("pack/skills/main/SKILL.md"));
    let moved = s.read("pack/skills/one/SKILL.md").replace("references/", "../main/references/");
    assert_eq!(s.read(&format!("{SKILLS}/one/SKILL.md")), moved.replace("templates/", "../main/templates/"));
    assert_eq!(
        s.read(&format!("{SKILLS}/main/references/guide.md")),
        "See [more](more.md), `../main/references/more.md` and `$SKILL_DIR/scripts/go.py`."
    );
    s.ok(&format!("lint {SKILLS} --strict"));
    s.ok("check project");
    ["main", "one"].iter().for_each(|name| assert_works(&s, &format!("{SKILLS}/{name}")));
    s.remove(&format!("{SKILLS}/main/scripts"));
    Ran::of(s.program("python3").arg(format!("{SKILLS}/one/scripts/go.py"))).exits(2).says("skillpack sync");
}

#[test]
fn a_skill_alone_is_self_contained_and_the_home_follows_the_selection() {
    let s = pack();
    s.ok(&format!("{INSTALL} -s two"));
    assert_eq!(s.read(&format!("{SKILLS}/two/SKILL.md")), s.read("pack/skills/two/SKILL.md"));
    assert_works(&s, &format!("{SKILLS}/two"));
    for home in ["one", "main"] {
        s.ok(&format!("{INSTALL} -s {home}"));
        let pages: Vec<_> = s.files(SKILLS).into_iter().filter(|path| path.ends_with("more.md")).collect();
        assert_eq!(pages, [format!("{home}/references/more.md")]);
        assert_works(&s, &format!("{SKILLS}/two"));
    }
}

#[test]
fn links_stay_live_and_builds_stay_self_contained() {
    let s = pack();
    s.ok(&format!("{INSTALL} --link"));
    s.write("pack/references/more.md", "Edited.").edit("pack/skills/one/SKILL.md", "Read", "Study");
    assert_eq!(s.read(&format!("{SKILLS}/one/references/more.md")), "Edited.");
    assert!(s.read(&format!("{SKILLS}/one/SKILL.md")).contains("Study"));
    s.ok("build pack --format dir --out dist");
    s.remove("dist/main");
    assert_works(&s, "dist/one");
}

#[test]
fn an_upload_with_too_many_files_has_its_package_packed() {
    let s = pack();
    (0..200).for_each(|n| _ = s.write(&format!("pack/scripts/lib/parts/m{n}.py"), "TEXT = 'é\\n'\r\n"));
    s.write("pack/scripts/lib/data.json", "{}").write("pack/references/more.md", "`scripts/lib/data.json`");
    s.ok("build pack --format zip --out dist -s one").says("scripts/lib is packed");
    zip::ZipArchive::new(std::fs::File::open(s.path("dist/one.zip")).unwrap()).unwrap().extract(s.path("up")).unwrap();
    assert_eq!(s.files("up/one/scripts/lib"), ["__init__.py", "data.json", "packed-files.json"]);
    assert_works(&s, "up/one");
    // The second run has a cache that cannot be written.
    s.write("file", "");
    for cache in ["cache", "file"] {
        let mut python = s.program("python3");
        python.args(["-c", "from lib.parts import m7; print(ascii(m7.TEXT))"]).current_dir(s.path("up/one/scripts"));
        Ran::of(python.env("XDG_CACHE_HOME", s.path(cache))).exits(0).says("'\\xe9\\n'");
    }
    (0..200).for_each(|n| _ = s.write(&format!("pack/skills/one/pages/{n}.md"), ""));
    s.refuses("build pack --format zip --out dist -s one", 2).says("an upload may have 200");
}
