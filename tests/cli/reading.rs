//! `SKILL.md` as people save it: what lint says, and what an install makes of it.

use crate::sandbox::{DEMO, INSTALL, Sandbox, skill};

fn saved(bytes: impl AsRef<[u8]>) -> Sandbox {
    let s = Sandbox::new();
    s.write("pack/demo/SKILL.md", bytes);
    s
}

fn with_fields(fields: &str) -> Sandbox {
    saved(format!("---\n{fields}\n---\nBody.\n"))
}

fn description(s: &Sandbox) -> String {
    s.ok("list --from pack --json").json()["skills"][0]["description"].as_str().unwrap().to_owned()
}

#[test]
fn other_encodings_are_named_by_lint_and_cleaned_by_install() {
    let text = skill("demo", "Café.");
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let cases = [
        (format!("\u{feff}{text}").into_bytes(), "BOM"),
        (utf16(u16::to_le_bytes), "UTF-16"),
        (utf16(u16::to_be_bytes), "UTF-16"),
    ];
    for (bytes, label) in cases {
        let s = saved(bytes);
        assert_eq!(s.run("lint pack --format json").exits(1).says(label).findings().len(), 1);
        s.ok(INSTALL).says("warning").says(label);
        assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), text);
    }
}

#[test]
fn valid_forms_give_the_whole_value_and_install_unchanged() {
    let cases = [
        ("---\r\nname: demo\r\ndescription: Sorts logs.\r\n---", "Sorts logs."),
        ("--- \nname: demo  \ndescription: Sorts logs.\t\n---\t\nBody", "Sorts logs."),
        ("---\nname: demo\ndescription: Sorts\n  logs.\n---\nBody", "Sorts logs."),
        ("---\nname: demo\ndescription: >-\n  Sorts\n  logs: all.\n---\nBody", "Sorts logs: all."),
        ("---\ndescription: Splits at --- marks\nname: demo\n---\nBody\n---\nMore", "Splits at --- marks"),
        ("---\n  name: demo\n  description: Indented.\n---\nBody", "Indented."),
        ("---\n{name: demo, description: Flow.}\n---\nBody", "Flow."),
        ("---\nname: demo\ndescription: Для C# “и” 語.\ndisable-model-invocation: true\n---\nBody", "Для C# “и” 語."),
    ];
    for (text, expected) in cases {
        let s = saved(text);
        assert_eq!(description(&s), expected);
        s.ok("lint pack");
        s.ok(INSTALL).never_says("warning");
        assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), text);
    }
}

#[test]
fn what_clients_would_drop_is_repaired_with_a_warning() {
    let cases = [
        (
            "---\nname: demo\ndescription: Sorts logs. Use when: they are long\n---\nBody",
            "Sorts logs. Use when: they are long",
        ),
        (
            "---\nname: demo\ndescription: Sorts.\n  Use when: \"long\" \\ odd\n---\nBody",
            "Sorts. Use when: \"long\" \\ odd",
        ),
        ("---\nname: demo\ndescription: [Beta] sorts\nargument-hint: [file] [line]\n---\nBody", "[Beta] sorts"),
        ("---\nname: demo\ndescription: Sorts.\nargument-hint: [file]\n---\nBody", "Sorts."),
        ("---\nname: demo\ndescription: 'It's fine'\n---\nBody", "It's fine"),
        ("---\nname: demo\ndescription: \"Fast\" sort. Say \"go\"\n---\nBody", "\"Fast\" sort. Say \"go\""),
        ("---\nname:demo\ndescription: Sorts.\nmetadata:\n\ta: b\n---\nBody", "Sorts."),
        ("\n\n---\nname: demo\ndescription: Sorts.\n---\nBody", "Sorts."),
        ("<!-- Licence\n---\n-->\n# Note\n---\nname: demo\ndescription: Sorts.\n---\nBody", "Sorts."),
        ("# Title\n\nFirst: a\nparagraph.\n\n---\n\nSecond.\n\n---\n", "First: a paragraph."),
        ("---\ndescription: Sorts.\n---\nBody", "Sorts."),
        ("---\nname: ../My Skill\ndescription: Sorts.\n---\nBody", "Sorts."),
        ("---\nname: demo\nname: demo\n---\nBody", "Body"),
        ("---\rname: demo\rdescription: Sorts.\r---\rBody", "Sorts."),
    ];
    for (text, expected) in cases {
        let s = saved(text);
        s.write("pack/fine/SKILL.md", skill("fine", "Fine."))
            .ok(INSTALL)
            .says("warning: demo/SKILL.md")
            .says("2 skills");
        assert_eq!(s.ok("list --from project --json").json()["skills"][0]["description"], expected);
        s.ok("lint project --strict");
        assert_eq!(s.read("pack/demo/SKILL.md"), text);
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line() {
    for (text, cause) in [
        ("---\nname: demo\nBody", "SKILL.md:1: no `---` line closes"),
        ("---\nname: demo\ndescription: A\ndescription: B\n---\n", "SKILL.md:4: `description` is given twice"),
        ("---\nname: demo\nmetadata: {a: [}\n---\n", "SKILL.md:3: `metadata` is not valid YAML"),
    ] {
        saved(text).refuses(INSTALL, 2).says(cause);
    }
}

#[test]
fn the_installed_folder_takes_the_name() {
    let s = Sandbox::new();
    s.write("pack/other/skill.md", skill("demo", "Body.")).write("pack/My Tool/SKILL.md", "Helps.");
    s.ok(INSTALL).says("installed as SKILL.md");
    assert_eq!(s.files("project/.claude/skills"), [".skillpack.json", "demo/SKILL.md", "my-tool/SKILL.md"]);
}

#[test]
fn numbers_are_quoted_and_never_reformatted() {
    let s = Sandbox::new();
    s.write("pack/2048/SKILL.md", "---\nname: 2048\ndescription: A game.\nmetadata: {version: 1.10}\n---\nBody.\n");
    s.run("lint pack").exits(1).says("quote it: name: \"2048\"").says("`metadata.version` is a number");
    s.ok(INSTALL);
    assert_eq!(
        s.read("project/.claude/skills/2048/SKILL.md"),
        "---\nname: \"2048\"\ndescription: A game.\nmetadata: {version: 1.10}\n---\nBody.\n"
    );
}

#[test]
fn length_is_counted_in_characters() {
    with_fields(&format!("name: demo\ndescription: {}", "語".repeat(1024))).ok("lint pack --strict");
    let s = with_fields(&format!("name: demo\ndescription: {}", "語".repeat(1025)));
    s.run("lint pack").exits(1).says("has 1025 characters, and the limit is 1024");
    s.ok(INSTALL).says("over 1024 characters");
}

#[test]
fn a_cut_value_and_a_dead_link_only_warn() {
    let s = saved("---\nname: demo\ndescription: Posts to #builds after a release\n---\n[a](gone.md)\n");
    s.run("lint pack").says("ends at `Posts to`").says("description: \"Posts to #builds after a release\"");
    s.ok(INSTALL).says("dead link").says("gone.md");
}

#[test]
fn bytes_that_do_not_decode_get_a_warning_with_their_line_and_are_not_guessed() {
    let s = saved([&b"---\nname: demo\ndescription: "[..], "Café 語 it".as_bytes(), b"\x92s\n---\n[a](a.md)"].concat());
    s.write("pack/demo/a.md", b"One\n\xcf\xf0\xe8\xe2\xe5\xf2\n");
    assert_eq!(description(&s), "Café 語 it\u{fffd}s");
    s.run("lint pack").exits(1).says("Latin-1");
    s.ok(INSTALL).says("demo/SKILL.md:3: some bytes are not UTF-8").says("demo/a.md:2: some bytes are not UTF-8");
    assert!(s.read(&format!("{DEMO}/SKILL.md")).contains("Café 語 it\u{fffd}s"));
    assert_eq!(s.contents(DEMO)["a.md"].0, b"One\n\xcf\xf0\xe8\xe2\xe5\xf2\n");
}

#[test]
fn pack_toml_is_utf8_with_or_without_a_byte_order_mark() {
    let s = Sandbox::with_demo();
    s.write("pack/pack.toml", "\u{feff}name = 'kit'\r\n").ok("list --from pack").says("kit has 1 skill");
    s.write("pack/pack.toml", b"name = 'kit'\nauthor = 'Ren\xe9'\n").refuses(INSTALL, 2).says("line 2 is not UTF-8");
}
