//! No text makes the scanners panic or point outside it.

use proptest::prelude::*;
use skillpack::lint::{self, Profile};
use skillpack::pack::{File, Pack, PackPath, Tree, repair, text, yaml};
use skillpack::render::{self, Layout, Options, Selection};
use skillpack::report::diagnostics::{self, Shown};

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
        let found = lint::check(&pack, &Profile::default(), &[PackPath::root()]).unwrap().diagnostics;
        prop_assert!(found.iter().all(|one| one.line <= document.split('\n').count()));
        diagnostics::text(&found.into_iter().map(|found| Shown { path: "x".into(), found }).collect::<Vec<_>>(), true);
        let options = Options { layout: if bundle { Layout::Bundle } else { Layout::Flat }, targets: &[], hide_payload_skills: false };
        let rendered = render::render(&pack, &Selection::default().choose(&pack).unwrap(), &options);
        prop_assert_eq!(rendered.is_ok(), pack.skills[0].loaded.is_ok());
        lint::fix::fix(pack, &Profile::default(), &[PackPath::root()]).unwrap();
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
    fn decoding_loses_no_byte(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        let decoded = text::decode(&bytes);
        prop_assert!(decoded.encoding.encode(&decoded.text).ends_with(&bytes));
    }

    #[test]
    fn a_joined_path_never_climbs(written in "([.]{1,3}|a|/|\\\\){0,8}") {
        let joined = PackPath::root().child("x/y").join(&written);
        prop_assert!(joined.is_none_or(|path| path.is_root() || PackPath::new(&path).is_some()));
    }
}
