//! Which skills and files an install brings, and how the user names them.

use crate::sandbox::{INSTALL, Sandbox, skill};

const SKILLS: &str = "project/.claude/skills";

fn installed(s: &Sandbox) -> Vec<String> {
    s.files(SKILLS).iter().filter_map(|path| Some(path.strip_suffix("/SKILL.md")?.to_owned())).collect()
}

fn pack_of(folders: &[&str]) -> Sandbox {
    let s = Sandbox::new();
    for folder in folders {
        s.write(&format!("pack/{folder}/SKILL.md"), skill(folder.rsplit('/').next().unwrap(), folder));
    }
    s
}

#[test]
fn a_page_outside_the_shared_folders_is_shipped_alone() {
    let s = pack_of(&["skills/b", "skills/c"]);
    s.skill("a", "See [the README](../../README.md) and `references/guide.md`.");
    s.write("pack/README.md", "[b](skills/b/SKILL.md) [more](docs/more.md)").write("pack/docs/more.md", "More.");
    s.write("pack/references/guide.md", "Then [c](../skills/c/SKILL.md).");
    s.ok(&format!("{INSTALL} -s a")).says("without the files that it links to: README.md");
    assert_eq!(installed(&s), ["a", "c"]);
    assert_eq!(s.files(&format!("{SKILLS}/a")), ["README.md", "SKILL.md", "references/guide.md"]);
}

#[test]
fn a_plugin_has_shared_folders_of_its_own() {
    let s = Sandbox::new();
    s.write("pack/plugins/p/skills/a/SKILL.md", skill("a", "[one](../../references/one.md)"));
    s.write("pack/plugins/p/references/one.md", "[two](two.md)").write("pack/plugins/p/references/two.md", "Two.");
    s.ok(INSTALL);
    assert!(s.exists(&format!("{SKILLS}/a/plugins/p/references/two.md")));
}

#[test]
fn a_cited_data_file_comes_alone_and_a_script_brings_its_folder() {
    let s = Sandbox::new();
    s.skill("cites", "Figures are in `scripts/lib/data.json`.").skill("runs", "Run `python3 scripts/go.py`.");
    s.write("pack/scripts/lib/data.json", "{}").write("pack/scripts/go.py", "").write("pack/scripts/lib/help.py", "");
    s.ok(INSTALL);
    assert_eq!(s.files(&format!("{SKILLS}/cites")), ["SKILL.md", "scripts/lib/data.json"]);
    assert_eq!(s.files(&format!("{SKILLS}/runs/scripts")), ["go.py", "lib/data.json", "lib/help.py"]);
}

#[test]
fn a_shared_page_means_each_skills_own_file_where_it_has_one() {
    let s = Sandbox::new();
    s.write("pack/references/guide.md", "Fill in `templates/form.txt`.").write("pack/templates/form.txt", "Shared.");
    s.skill("a", "`references/guide.md`").skill("b", "`references/guide.md`").skill("c", "`references/guide.md`");
    s.write("pack/skills/b/templates/form.txt", "Own.").ok(INSTALL);
    let forms = ["a", "b", "c"].map(|name| s.read(&format!("{SKILLS}/{name}/templates/form.txt")));
    assert_eq!(forms, ["Shared.", "Own.", "Shared."]);
}

#[test]
fn internal_skills_and_fixtures_stay_out_unless_named() {
    let s = pack_of(&["skills/test/unit", "test/fixtures/sample", "src/__fixtures__/unit"]);
    s.write("pack/skills/wip/SKILL.md", "---\nname: wip\ndescription: D.\nmetadata: {internal: true}\n---\n");
    s.skill("a", "[wip](../wip/SKILL.md)");
    s.ok(INSTALL).says("left out unless --skill names them: `wip`, `unit`, `sample`").says("from `a` to `wip`");
    assert_eq!(installed(&s), ["a", "unit"]);
    s.remove("project").ok(&format!("{INSTALL} -s wip,sample,unit")).never_says("left out");
    s.remove("project/.claude").ok("sync project");
    assert_eq!(installed(&s), ["sample", "unit", "wip"]);
    assert!(s.read(&format!("{SKILLS}/unit/SKILL.md")).contains("skills/test/unit"));
    pack_of(&["tests/only"]).refuses(INSTALL, 2).says("only internal skills and test fixtures (only)");
}

#[test]
fn a_pattern_a_folder_or_a_file_chooses_skills() {
    let s = pack_of(&["lang/go-test", "lang/go-vet", "lang/rust", "web/css", "tests/go-fixture"]);
    s.write("pack/web/css/notes.md", "");
    for (word, expected) in [
        ("'go-*'", &["go-test", "go-vet"][..]),
        ("lang", &["go-test", "go-vet", "rust"]),
        ("'./lang/r*'", &["rust"]),
        ("./web/css/notes.md", &["css"]),
    ] {
        s.ok(&format!("{INSTALL} -s {word}"));
        assert_eq!(installed(&s), expected);
        s.remove("project");
    }
    s.refuses(&format!("{INSTALL} -s 'java-*'"), 2).says("has no skill `java-*`");
}

#[test]
fn a_half_remembered_name_gets_the_nearest() {
    let s = pack_of(&["pdf-forms", "pdf-merge", "code-review", "unrelated"]);
    for (typed, hint) in [
        ("pdf", "Did you mean `pdf-forms` or `pdf-merge`?"),
        ("review-code", "Did you mean `code-review`?"),
        ("codereview", "Did you mean `code-review`?"),
        ("reveiw", "Did you mean `code-review`?"),
    ] {
        s.refuses(&format!("{INSTALL} -s {typed}"), 2).says(hint);
    }
    s.refuses(&format!("{INSTALL} -s zebra"), 2).never_says("Did you mean");
}

#[test]
fn list_searches_names_and_descriptions() {
    let s = pack_of(&["pdf-forms", "review"]);
    s.write("pack/docs/SKILL.md", "---\nname: docs\ndescription: Fills PDF forms.\n---\n");
    let found = s.ok("list --from pack --json PDF forms").json();
    let names: Vec<_> = found["skills"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["pdf-forms", "docs"]);
    s.ok("list --from pack reveiw").says("The nearest are: review");
}

#[test]
fn the_plugin_root_is_shipped_and_rewritten_in_links_and_allowed_tools() {
    let s = Sandbox::new();
    let page = |root: &str, link: &str| {
        format!(
            "---\nname: a\ndescription: D.\nallowed-tools: Bash({root}/bin/y.sh:*), Read\n---\n[h]({link}/scripts/x.py#L1)\n"
        )
    };
    s.write("pack/p/skills/a/SKILL.md", page("${CLAUDE_PLUGIN_ROOT}", "${CLAUDE_PLUGIN_ROOT}"));
    s.write("pack/p/skills/a/more.md", "`sh $CLAUDE_PLUGIN_ROOT/bin/z.sh`");
    s.write("pack/p/scripts/x.py", "").write("pack/p/bin/y.sh", "").write("pack/p/bin/z.sh", "").ok(INSTALL);
    assert_eq!(s.read(&format!("{SKILLS}/a/SKILL.md")), page("${CLAUDE_SKILL_DIR}/p", "p"));
    assert_eq!(s.read(&format!("{SKILLS}/a/more.md")), "`sh ${CLAUDE_SKILL_DIR}/p/bin/z.sh`");
    assert_eq!(s.files(&format!("{SKILLS}/a/p")), ["bin/y.sh", "bin/z.sh", "scripts/x.py"]);
}

#[test]
fn rewriting_a_signed_file_gets_a_warning() {
    let s = Sandbox::new();
    s.skill("plain", "Nothing moves.").skill("moved", "[a](../../references/a.md)").write("pack/references/a.md", "A");
    s.write("pack/skills/plain/skill.oms.sig", "").write("pack/skills/moved/data.csv", "");
    s.write("pack/skills/moved/data.csv.sig", "").ok(INSTALL).never_says("signature");
    s.write("pack/skills/moved/skill.oms.sig", "").ok(INSTALL).says("skills/moved/SKILL.md (skill.oms.sig)");
}

#[test]
fn a_page_called_skills_md_is_a_misnamed_skill_only_with_a_skills_frontmatter() {
    let s = pack_of(&["demo"]);
    s.write("pack/docs/skills.md", "---\ntitle: Skills\ndescription: Our skills.\n---\nAbout them.")
        .ok("lint pack --strict");
    s.write("pack/other/skills.md", skill("other", "Body.")).run("lint pack").exits(1).says("skill-file-case");
}

#[test]
fn a_worktree_inside_the_pack_is_not_part_of_it() {
    let s = Sandbox::with_demo();
    s.commit("pack");
    s.git("pack", "worktree add -q branches/next");
    s.write("pack/branches/next/skills/demo/SKILL.md", skill("demo", "Edited.")).ok(INSTALL);
    s.ok("list --from pack/branches/next").says("1 skill");
}
