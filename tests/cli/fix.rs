//! `lint --fix`.

use proptest::prelude::*;
use skillpack::for_tests::frontmatter::Head;
use skillpack::for_tests::{File, Pack, PackPath, Profile, Tree, fix};

use crate::sandbox::{Sandbox, seeded};

fn faulty() -> Sandbox {
    let s = Sandbox::new();
    let text = "\u{feff}\n---\n# Keep me.\ndescription: Sorts. Use when: long\nname: demo\nargument-hint: [file] # and me\n\
                metadata:\n  version: 1.10\n---\n[a](GUIDE.md)\n\n```sh\n./scripts/go.sh\n```\n";
    s.write("pack/demo/skill.md", text.replace('\n', "\r\n")).chmod("pack/demo/skill.md", 0o640);
    s.write("pack/demo/guide.md", "Back to [it](skill.md).\n")
        .write("pack/demo/scripts/go.sh", "#!/bin/sh\r\necho\r\n");
    s
}

#[test]
fn it_keeps_comments_order_and_line_ends_and_is_idempotent() {
    let s = faulty();
    s.ok("lint pack --fix --strict");
    let expected = "---\n# Keep me.\ndescription: \"Sorts. Use when: long\"\nname: demo\nargument-hint: \"[file]\" # and me\n\
                    metadata:\n  version: \"1.10\"\n---\n[a](guide.md)\n\n```sh\n./scripts/go.sh\n```\n";
    assert_eq!(s.read("pack/demo/SKILL.md"), expected.replace('\n', "\r\n"));
    assert_eq!(s.read("pack/demo/guide.md"), "Back to [it](SKILL.md).\n");
    assert_eq!(s.contents("pack")["demo/scripts/go.sh"], (b"#!/bin/sh\necho\n".to_vec(), true));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&s.path("pack/demo/SKILL.md").metadata().unwrap()) & 0o777, 0o640);
    let before = s.stamps("pack");
    s.ok("lint pack --fix").never_says("Fixed");
    assert_eq!(s.stamps("pack"), before);
}

#[test]
fn a_dry_run_shows_the_diff() {
    let ran = faulty().refuses("lint pack --fix --dry-run", 1);
    ran.says("+description: \"Sorts. Use when: long\"")
        .says("rename pack/demo/skill.md")
        .says("make pack/demo/scripts/go.sh executable");
}

#[test]
fn what_would_be_a_guess_is_left_alone() {
    let s = Sandbox::new();
    s.write(
        "pack/a/SKILL.md",
        b"---\nname: Other\ndescription: Caf\xe9 #1\nlicense: A\nlicense: B\nmetadata: {a: [}\n---\n[a](no.md)",
    );
    s.write("pack/b/SKILL.md", b"---\nname: b\ndescription: \x83\x8d\x83\x4f\x82\xf0: \x90\xae\n---\nBody.");
    s.write("pack/c/SKILL.md", "---\nname: c\ndescription: Sorts.\n  disable-model-invocation: true\n---\nBody.");
    s.write("pack/d/SKILL.md", "---\nname: d\ndescription: \"Fast\" sort. Say \"go\"\n---\nBody.");
    s.refuses("lint pack --fix", 1).says("`disable-model-invocation` is indented");
}

fn fixed(text: &str) -> String {
    let mut tree = Tree::new("pack".to_owned(), None);
    tree.files.insert(PackPath::root().child("demo/SKILL.md"), File::in_memory(text.as_bytes().to_vec(), false));
    let (changes, _) = fix::fix(Pack::new(tree).unwrap(), &Profile::default(), &[PackPath::root()]).unwrap();
    changes.first().map_or(text.to_owned(), |change| String::from_utf8(change.new.read().unwrap().to_vec()).unwrap())
}

fn value() -> impl Strategy<Value = String> {
    let pieces = [
        "word", " ", ": ", " #", "\"", "'", "[", "]", "{", "}", "\\", "語", "1.10", "true", "\n  ", "\n\n  ", "\t",
        ">-", "*", ",", "- ",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..7).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_fix_never_changes_what_a_valid_field_means(values in [value(), value(), value(), value()], crlf: bool, blank: bool) {
        let keys = ["description", "when_to_use", "argument-hint", "license"];
        let fields: Vec<_> = keys.iter().zip(&values).map(|(key, value)| format!("{key}: {value}\n")).collect();
        let text = format!("{}---\nname: demo\n{}---\nBody.\n", if blank { "\n" } else { "" }, fields.concat());
        let text = if crlf { text.replace('\n', "\r\n") } else { text };
        let once = fixed(&text);
        prop_assert_eq!(&fixed(&once), &once);
        prop_assert!(once.ends_with(if crlf { "---\r\nBody.\r\n" } else { "---\nBody.\n" }), "the body changed");
        let (before, after) = (Head::parse(&text), Head::parse(&once));
        for key in keys {
            if let Some(meaning) = before.block().unwrap().text_of(key) {
                prop_assert_eq!(after.block().unwrap().text_of(key), Some(meaning), "{}", key);
            }
        }
    }
}

#[test]
fn a_link_with_the_wrong_number_of_steps_up_is_repaired_when_one_file_fits() {
    let s = Sandbox::new();
    s.skill("demo", "[a](../../other/SKILL.md#top) [b](../../../../other/SKILL.md) [c](../../../x/a.md)");
    s.skill("other", "Body.").write("pack/x/a.md", "").write("pack/skills/x/a.md", "");
    assert_eq!(s.run("lint pack --fix --format json").exits(1).findings(), ["error link-leaves-pack 5:55"]);
    assert!(s.read("pack/skills/demo/SKILL.md").contains("[a](../other/SKILL.md#top) [b](../other/SKILL.md) "));
}
