//! No text makes the scanners panic or point outside it.

use proptest::prelude::*;
use skillpack::for_tests::diagnostics::{self, Shown};
use skillpack::for_tests::markdown::Page;
use skillpack::for_tests::text::{self, Edit, Encoding};
use skillpack::for_tests::{
    File, Layout, Options, Pack, PackPath, Profile, Selection, Tree, check, fix, render, repair, yaml,
};

use crate::sandbox::seeded;

const PIECES: &[&str] = &[
    "---\n",
    "---",
    "name: ",
    "description:",
    "metadata:\n  a: ",
    "demo",
    ": ",
    "\n",
    "\r\n",
    "\r",
    "  ",
    "\t",
    "#",
    "\"",
    "'",
    "[",
    "](",
    ")",
    "]: ",
    "![",
    "<",
    ">",
    "`",
    "```",
    "../",
    "../../references/a.md",
    "a.MD",
    "$SKILL_DIR/",
    "{baseDir}/",
    "%",
    "%2e",
    "\\",
    "語",
    "é",
    "\u{feff}",
    "\u{202e}",
    "\u{0}",
    "<!--",
    "-->",
    "skillpack-ignore: ",
    "<a href=\"",
    "- ",
    "> ",
    "|",
    "&a ",
    "*a",
    "1",
    "{",
    "}",
    "python ",
    "/home/",
];

const ENCODINGS: &[Encoding] = &[Encoding::Utf8, Encoding::Utf8Bom, Encoding::Utf16Le, Encoding::Utf16Be];
const NAMES: &[&str] = &[".", "..", "..", "...", "a", "y", "a\\b"];

/// Whole characters, parts of them, and bytes that are never UTF-8.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(b"a\xc3\xa9\xe8\xaa\x9e\xf0\x9f\xff".to_vec()), 0..10)
}

fn document() -> impl Strategy<Value = String> {
    let part = || prop::collection::vec(prop::sample::select(PIECES), 0..14).prop_map(|pieces| pieces.concat());
    (part(), part(), 0..3).prop_map(|(head, body, form)| match form {
        0 => head + &body,
        1 => format!("---\n{head}\n---\n{body}"),
        _ => format!("---\nname: demo\ndescription: D.\n---\n{head}{body}"),
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_document_can_be_linted_shown_fixed_and_rendered(document in document(), bundle: bool) {
        let mut tree = Tree::new("pack".to_owned(), None);
        for (path, text) in [("skills/demo/SKILL.md", &*document), ("skills/demo/a.md", &document), ("references/a.md", "A")] {
            tree.files.insert(PackPath::root().child(path), File::in_memory(text.as_bytes().to_vec(), false));
        }
        let pack = Pack::new(tree).unwrap();
        let found = check(&pack, &Profile::default(), &[PackPath::root()]).unwrap().diagnostics;
        prop_assert!(found.iter().all(|one| one.line <= document.split('\n').count()));
        diagnostics::text(&found.into_iter().map(|found| Shown { path: "x".into(), found }).collect::<Vec<_>>(), true);
        let options = Options { layout: if bundle { Layout::Bundle } else { Layout::Flat }, targets: &[], hide_payload_skills: false, use_home: false };
        let rendered = render(&pack, &Selection::default().choose(&pack).unwrap(), &options);
        prop_assert_eq!(rendered.is_ok(), pack.skills[0].loaded.is_ok());
        fix::fix(pack, &Profile::default(), &[PackPath::root()]).unwrap();
    }

    /// A tilde is enough to make the scanner parse the ending.
    #[test]
    fn passing_over_a_plain_ending_changes_nothing(document in document(), gap in "\n\n[ >-]{0,3}") {
        let [skipped, parsed] = ['=', '~'].map(|mark| {
            let page = Page::parse(&format!("{document}{gap}python a.py {mark} b\n"));
            format!("{:?}", (page.mentions, page.code, page.comments, page.unclosed_fence))
        });
        prop_assert_eq!(skipped, parsed);
    }

    #[test]
    fn a_repaired_file_needs_no_more_repair(document in document()) {
        if let Some(repaired) = repair::load(document.as_bytes(), "demo").ok().and_then(|loaded| loaded.text) {
            prop_assert!(repair::load(repaired.as_bytes(), "demo").is_ok_and(|again| again.text.is_none()));
        }
    }

    #[test]
    fn quoted_text_reads_back_as_itself(words in any::<String>()) {
        prop_assert_eq!(yaml::parse(&yaml::scalar(&words)).unwrap(), yaml::Value::Text(words));
    }

    #[test]
    fn text_in_each_encoding_decodes_to_itself_and_back(words in "[a-zé語😀\r\n]{0,12}", encoding in prop::sample::select(ENCODINGS)) {
        let bytes = encoding.encode(&words);
        let decoded = text::decode(&bytes);
        prop_assert_eq!((&*decoded.text, decoded.encoding), (&*words, encoding));
        let edited = text::apply_to_bytes(&bytes, &[Edit::new(words.len()..words.len(), "é")]);
        prop_assert_eq!(edited, encoding.encode(&format!("{words}é")));
    }

    #[test]
    fn an_edit_keeps_the_bytes_that_do_not_decode(before in bytes(), after in bytes(), has_mark: bool) {
        let mark: &[u8] = if has_mark { b"\xef\xbb\xbf." } else { b"." };
        let file = |middle: &str| [mark, &before, middle.as_bytes(), &after].concat();
        let at = text::decode(&file("old")).text.find("old").unwrap();
        prop_assert_eq!(text::apply_to_bytes(&file("old"), &[Edit::new(at..at + 3, "newer")]), file("newer"));
    }

    #[test]
    fn a_joined_path_is_where_the_names_lead_and_never_climbs(names in prop::collection::vec(prop::sample::select(NAMES), 0..7)) {
        let mut expected = Some(vec!["x", "y"]);
        for &name in &names {
            expected = expected.and_then(|mut folders| match name {
                "." => Some(folders),
                ".." => folders.pop().map(|_| folders),
                "a\\b" => None,
                _ => Some([folders, vec![name]].concat()),
            });
        }
        let start = PackPath::root().child("x/y");
        let joined = start.join(&names.join("/"));
        prop_assert_eq!(joined.as_deref().map(str::to_owned), expected.map(|folders| folders.join("/")));
        prop_assert_eq!(joined.as_ref().and_then(|path| start.join(&path.seen_from(&start))), joined);
    }
}
