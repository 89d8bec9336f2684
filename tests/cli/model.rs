//! Random histories of a pack and a project, against a model of the decision table.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use proptest::prelude::*;

use crate::sandbox::{DEMO, INSTALL, Sandbox};

const PATHS: [&str; 3] = ["a.txt", "b.txt", "sub/c.txt"];

type Files = BTreeMap<&'static str, u8>;

#[derive(Clone, Debug)]
enum Step {
    /// Sets or deletes a file, in the pack or in the project.
    Change {
        in_pack: bool,
        path: &'static str,
        contents: Option<u8>,
    },
    Run {
        verb: &'static str,
        flag: &'static str,
    },
}

#[derive(Default)]
struct Model {
    pack: Files,
    disk: Files,
    receipt: Files,
    /// In the receipt, and there before skillpack was.
    adopted: Vec<&'static str>,
    is_installed: bool,
    backed_up: Vec<u8>,
}

impl Model {
    /// The exit code.
    fn run(&mut self, verb: &str, flag: &str) -> i32 {
        if verb == "update" && !self.is_installed {
            return 2;
        }
        let wanted = if verb == "uninstall" { Files::new() } else { self.pack.clone() };
        let (mut disk, mut backed_up, mut adopted) = (self.disk.clone(), Vec::new(), Vec::new());
        for path in PATHS {
            let (found, recorded, new) = (self.disk.get(path), self.receipt.get(path), wanted.get(path));
            let is_users = recorded.is_none() && new.is_none();
            let was_adopted = self.adopted.contains(&path);
            let stays = match found {
                _ if is_users || found == new => true,
                None => false,
                Some(&edit) if flag == "--force" || (found == recorded && new.is_some()) => {
                    backed_up.extend((found != recorded || was_adopted).then_some(edit));
                    false
                }
                _ if found == recorded => was_adopted,
                _ if recorded == new || (flag == "--keep-edits" && recorded.is_some()) => true,
                _ => return 1,
            };
            if stays {
                adopted.extend((new.is_some() && (was_adopted || recorded.is_none())).then_some(path));
                continue;
            }
            set(&mut disk, path, new.copied());
        }
        (self.disk, self.receipt, self.is_installed) = (disk, wanted, verb != "uninstall");
        self.backed_up.extend(backed_up);
        self.adopted = adopted;
        0
    }
}

fn set(files: &mut Files, path: &'static str, contents: Option<u8>) {
    match contents {
        Some(contents) => files.insert(path, contents),
        None => files.remove(path),
    };
}

fn step() -> impl Strategy<Value = Step> {
    let contents = prop::option::weighted(0.8, b'w'..=b'z');
    let verb = prop::sample::select(&["install", "install", "update", "uninstall"]);
    prop_oneof![
        3 => (any::<bool>(), prop::sample::select(&PATHS), contents).prop_map(|(in_pack, path, contents)| Step::Change { in_pack, path, contents }),
        2 => (verb, prop::sample::select(&["", "", "--force", "--keep-edits"])).prop_map(|(verb, flag)| Step::Run { verb, flag }),
    ]
}

proptest! {
    #![proptest_config(crate::sandbox::seeded(60))]

    #[test]
    fn nothing_is_lost(steps in prop::collection::vec(step(), 10..40)) {
        let (s, mut model) = (Sandbox::new(), Model::default());
        s.skill("demo", "Body.").write("project/README.md", "");
        for step in steps {
            match step {
                Step::Change { in_pack, path, contents } => {
                    let file = format!("{}/{path}", if in_pack { "pack/skills/demo" } else { DEMO });
                    set(if in_pack { &mut model.pack } else { &mut model.disk }, path, contents);
                    match contents {
                        Some(byte) => _ = s.write(&file, [byte]),
                        None => _ = std::fs::remove_file(s.path(&file)),
                    }
                }
                Step::Run { verb, flag } => {
                    let line = match verb { "install" => INSTALL, "update" => "update project", _ => "uninstall claude project" };
                    s.run(&format!("{line} {flag}")).exits(model.run(verb, flag));
                }
            }
            let found = s.contents(DEMO);
            prop_assert_eq!(&model.disk, &PATHS.into_iter().filter_map(|path| Some((path, found.get(path)?.0[0]))).collect());
        }
        let mut backups: Vec<_> = s.contents("project/.skillpack/backup").into_values().map(|(bytes, _)| bytes[0]).collect();
        backups.sort();
        model.backed_up.sort();
        prop_assert_eq!(backups, model.backed_up);
    }
}

/// The ways in which editors save.
#[derive(Clone, Copy, Debug)]
enum Save {
    InPlace,
    ByRename,
    /// The file is opened during the run, and written after it.
    Slowly,
}

/// Holds `line` at its `step`th write, saves `text` at `path`, and lets it go on. Returns false if it ended first.
fn race(s: &Sandbox, line: &str, step: usize, (save, path, text): (Save, &str, &str)) -> bool {
    let mut command = s.command(line);
    command.env("SKILLPACK_FAULT", format!("pause:{step}")).env("RAYON_NUM_THREADS", "1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let is_paused = BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "paused");
    let (path, mut open) = (format!("{DEMO}/{path}"), None);
    if is_paused {
        std::fs::create_dir_all(s.path(&path).parent().unwrap()).unwrap();
        match save {
            Save::ByRename => std::fs::rename(s.write("draft", text).path("draft"), s.path(&path)).unwrap(),
            // Only Linux can tell that a file is open.
            Save::Slowly if cfg!(target_os = "linux") => {
                open = Some(std::fs::File::options().append(true).create(true).open(s.path(&path)).unwrap());
            }
            _ => _ = s.write(&path, text),
        }
    }
    drop(child.stdin.take());
    assert!(matches!(child.wait().unwrap().code(), Some(0 | 1)), "`{line}` failed after a save at step {step}");
    open.into_iter().for_each(|mut file| file.write_all(text.as_bytes()).unwrap());
    is_paused
}

fn is_kept(s: &Sandbox, text: &str) -> bool {
    s.contents("project").values().any(|(bytes, _)| bytes.ends_with(text.as_bytes()))
}

#[test]
fn a_save_at_any_step_of_a_run_is_kept() {
    let saves = [(Save::InPlace, "a.txt"), (Save::ByRename, "b.txt"), (Save::Slowly, "a.txt"), (Save::InPlace, "new")];
    for line in ["update project", "uninstall claude project"] {
        for (save, path) in saves {
            let steps = (0..).find(|&step| {
                let s = Sandbox::new();
                s.skill("demo", "Body.").write("pack/skills/demo/a.txt", "1").write("pack/skills/demo/b.txt", "1");
                s.ok(INSTALL);
                s.write("pack/skills/demo/a.txt", "2")
                    .remove("pack/skills/demo/b.txt")
                    .write("pack/skills/demo/new", "2");
                let raced = race(&s, line, step, (save, path, "my work"));
                assert!(!raced || is_kept(&s, "my work"), "`{line}` lost a {save:?} save of {path} at step {step}");
                !raced
            });
            assert!(steps > Some(4), "the run was never held; this test needs a debug build");
        }
    }
}

proptest! {
    #![proptest_config(crate::sandbox::seeded(25))]

    #[test]
    fn a_concurrent_editor_loses_nothing(
        rounds in prop::collection::vec(
            (
                prop::collection::vec((prop::sample::select(&PATHS), any::<bool>()), 1..4),
                prop::sample::select(&[INSTALL, INSTALL, "uninstall claude project"]),
                prop::sample::select(&["", "--force", "--keep-edits"]),
                0..24_usize,
                prop::sample::select(&[Save::InPlace, Save::ByRename, Save::Slowly]),
                prop::sample::select(&PATHS),
            ),
            3..8,
        )
    ) {
        let s = Sandbox::new();
        s.skill("demo", "Body.").ok(INSTALL);
        let mut saved: Vec<String> = Vec::new();
        for (round, (changes, line, flag, step, save, path)) in rounds.into_iter().enumerate() {
            for (changed, is_present) in changes {
                let file = format!("pack/skills/demo/{changed}");
                if is_present { s.write(&file, format!("pack {round}")); } else { _ = std::fs::remove_file(s.path(&file)); }
            }
            // The editor may replace its own earlier save.
            let before = std::fs::read_to_string(s.path(&format!("{DEMO}/{path}"))).unwrap_or_default();
            let text = format!("save {round}");
            if race(&s, &format!("{line} {flag}"), step, (save, path, &text)) {
                saved.retain(|earlier| !before.contains(earlier));
                saved.push(text);
            }
            prop_assert!(saved.iter().all(|text| is_kept(&s, text)), "one of {saved:?} is lost in round {round}");
        }
    }
}
