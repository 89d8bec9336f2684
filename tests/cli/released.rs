//! What commit d147e1e printed and stored. Every later build must do the same, and must open what it stored.
//!
//! The files in `released/` were recorded by running this test with `SKILLPACK_RECORD` set to a debug build of that
//! commit. They are never recorded again; a later release adds a folder of its own.

use serde_json::{Value, json};

use crate::sandbox::{BINARY, REPOSITORY, Ran, Sandbox};

const EDIT: &str = "echo mine >> p/.claude/skills/demo/references/a.md";
const UPSTREAM: &str = "echo more >> pack/skills/old/SKILL.md";

/// A name, the shell lines that store something, and the lines that use it afterwards.
const SCENARIOS: &[(&str, &[&str], &[&str])] = &[
    (
        "copy",
        &["skillpack install claude,codex p --from pack --json", EDIT],
        &[
            "skillpack check p --json",
            "skillpack sync p --json",
            UPSTREAM,
            "skillpack sync p --json",
            "skillpack update p --dry-run --json",
            "skillpack update p --json",
            "echo theirs >> pack/skills/demo/references/a.md",
            "skillpack update p --json",
            "skillpack update p --keep-edits --json",
            "skillpack remove codex p --skill old --json",
            "skillpack uninstall claude,codex p --force --json",
        ],
    ),
    (
        "git",
        &["skillpack add claude p --from 'pack#main' --skill demo --json", EDIT],
        &[
            "skillpack install claude p --from 'pack#main' --skill old --json",
            "rm -r p/.claude/skills/old && skillpack check p --json",
            "skillpack sync p --json",
            "echo more >> pack/skills/old/SKILL.md && git -C pack commit -qam Change",
            "skillpack update p --pack pack --json",
        ],
    ),
    (
        "link",
        &["skillpack install claude p --from pack --link --json"],
        &["skillpack check p --json", "skillpack sync p", "skillpack install claude p --from pack --json"],
    ),
    (
        "bundle",
        &["skillpack install claude p --from pack --layout bundle --json"],
        &["skillpack check p --json", "skillpack sync p --json", UPSTREAM, "skillpack update p --json"],
    ),
    (
        "global",
        &["skillpack install claude --global --from pack --json"],
        &[
            "skillpack check --global --json",
            UPSTREAM,
            "skillpack install claude --global --from pack --json",
            "skillpack uninstall claude --global --json",
        ],
    ),
    (
        "custom",
        &["skillpack install custom out --from pack --json"],
        &["skillpack check out --json", "skillpack uninstall custom out --skill old --json"],
    ),
    (
        "build",
        &["skillpack build pack --format dir --out out --json"],
        &["skillpack check out --json", UPSTREAM, "skillpack build pack --format dir --out out --json"],
    ),
    (
        "baseline",
        &["echo '[a](gone.md)' >> pack/skills/old/SKILL.md", "skillpack lint pack --write-baseline baseline.json"],
        &["skillpack lint pack --baseline baseline.json", "skillpack lint pack --format json"],
    ),
    ("queries", &[], &["skillpack list --from pack --json", "skillpack targets --json", "skillpack install nobody"]),
];

/// Its first lines depend on the order of writes, so only what it stored is tried.
const INTERRUPTED: (&str, &[&str], &[&str]) = (
    "interrupted",
    &[
        "skillpack install claude p --from pack",
        EDIT,
        "echo more | tee -a pack/skills/old/SKILL.md >> pack/skills/demo/SKILL.md",
        "n=0; until grep -q more p/.claude/skills/demo/SKILL.md; do SKILLPACK_FAULT=die:$n skillpack update p; n=$((n+1)); done",
    ],
    &["skillpack check p --json", "skillpack update p --json", "skillpack check p --json"],
);

/// The wording of these may change.
const PROSE: &[&str] = &["warnings", "notes", "reason", "detail", "message", "help", "title"];

fn sandbox(binary: &str) -> Sandbox {
    let s = Sandbox::with_demo();
    s.skill("old", "Read `references/shared.md`.").write("pack/references/shared.md", "Shared.\n");
    s.write(".git-settings", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n");
    s.link("bin/skillpack", binary);
    assert_eq!(step(&s, "cd pack && git init -q && git add -A && git commit -qm Start")["code"], 0);
    s
}

/// Runs a line, and returns its exit code, its JSON, and every lock, receipt and baseline that it leaves.
fn step(s: &Sandbox, line: &str) -> Value {
    let mut command = s.program("sh");
    command.arg("-c").arg(format!("PATH=$PWD/bin:$PATH; {line}")).env("GIT_CONFIG_GLOBAL", s.path(".git-settings"));
    command.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2026-01-01T00:00:00Z")));
    let ran = Ran::of(&mut command);
    let output = serde_json::from_str::<Value>(&ran.stdout.replace(s.root.to_str().unwrap(), "ROOT")).ok();
    let is_stored = |path: &String| ["p/skillpack.lock", ".skillpack.json"].iter().any(|end| path.ends_with(end));
    let stored = s.files("").into_iter().filter(is_stored).map(|path| (path.clone(), json!(s.read(&path))));
    json!({ "line": line, "code": ran.code, "json": output, "stored": stored.collect::<serde_json::Map<_, _>>() })
}

fn is_state(path: &str) -> bool {
    !["bin/", "pack/.git/", "home/.cache/"].iter().any(|start| path.starts_with(start))
}

fn recording(name: &str, first: &[&str], then: &[&str]) -> Value {
    let file = format!("{REPOSITORY}/tests/cli/released/{name}.json");
    if let Ok(binary) = std::env::var("SKILLPACK_RECORD") {
        let s = sandbox(&binary);
        let first: Vec<_> = first.iter().map(|line| step(&s, line)).collect();
        let files = s.contents("").into_iter().filter(|(path, _)| is_state(path));
        let files =
            files.map(|(path, (bytes, is_script))| (path, json!([String::from_utf8(bytes).unwrap(), is_script])));
        let files: serde_json::Map<_, _> = files.collect();
        let then: Vec<_> = then.iter().map(|line| step(&s, line)).collect();
        std::fs::write(&file, format!("{:#}\n", json!({ "first": first, "files": files, "then": then }))).unwrap();
    }
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// JSON may gain keys, and the table of targets may gain rows.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().all(|(key, old)| {
            new.get(key).is_some_and(|new| match (key.as_str(), old, new) {
                ("targets" | "aliases", Value::Array(old), Value::Array(new)) => {
                    old.iter().all(|old| new.iter().any(|new| keeps(old, new)))
                }
                _ if PROSE.contains(&key.as_str()) => std::mem::discriminant(old) == std::mem::discriminant(new),
                _ => keeps(old, new),
            })
        }),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| keeps(old, new))
        }
        _ => old == new,
    }
}

fn replay(s: &Sandbox, steps: &Value) {
    for old in steps.as_array().unwrap() {
        let new = step(s, old["line"].as_str().unwrap());
        assert!(keeps(old, &new) && old["stored"] == new["stored"], "released:\n{old:#}\nnow:\n{new:#}");
    }
}

#[test]
fn commands_print_and_store_what_they_did() {
    for (name, first, then) in SCENARIOS {
        let (s, recorded) = (sandbox(BINARY), recording(name, first, then));
        replay(&s, &recorded["first"]);
        replay(&s, &recorded["then"]);
    }
}

#[test]
fn what_the_release_stored_opens_whole() {
    for (name, first, then) in SCENARIOS.iter().chain([&INTERRUPTED]) {
        let (s, recorded) = (sandbox(BINARY), recording(name, first, then));
        for (path, file) in recorded["files"].as_object().unwrap() {
            let text = file[0].as_str().unwrap();
            match text.strip_prefix("-> ") {
                Some(target) => s.link(path, target),
                None => s.write(path, text).chmod(path, if file[1] == true { 0o755 } else { 0o644 }),
            };
        }
        replay(&s, &recorded["then"]);
    }
}

#[test]
fn the_comparison_can_fail() {
    let old = json!({ "applied": true, "created": ["a"], "notes": ["x"] });
    assert!(keeps(&old, &json!({ "applied": true, "created": ["a"], "notes": [], "more": 1 })));
    assert!(!keeps(&old, &json!({ "applied": true, "created": ["a", "b"], "notes": [] })));
    assert!(!keeps(&old, &json!({ "applied": true, "created": ["a"] })));
}
