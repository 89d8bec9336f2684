//! Each rule beside its near miss. A case gives every finding, as `severity rule line:column`.

use std::collections::BTreeSet;

use crate::sandbox::{Sandbox, skill};

const ENTRY: &str = "pack/skills/demo/SKILL.md";

const MANIFEST: &str = ".claude-plugin/plugin.json";
const MARKET: &str = ".claude-plugin/marketplace.json";
const HOOKS: &str = "hooks/hooks.json";

enum Input {
    /// The whole `SKILL.md`.
    File(&'static str),
    /// Frontmatter from line 4, after a valid name and description.
    Fields(&'static str),
    /// The body from line 5, in a pack with a few files to point at.
    Body(&'static str),
    /// One more file, in a pack that is the plugin `kit` and has the subagent `reviewer` and the script `go.sh`.
    Plugin(&'static str, &'static str),
    Pack(fn(&Sandbox) -> &Sandbox),
}
use Input::{Body, Fields, File, Pack, Plugin};

#[rustfmt::skip]
const CASES: &[(&str, Input, &[&str])] = &[
    ("", Pack(|s| s.remove(ENTRY)), &["error no-skills 1:1"]),
    ("", Pack(|s| s.write("pack/pack.toml", "router = 'dmeo'")), &["error bad-setting 1:1"]),
    ("", Pack(|s| s.remove(ENTRY).write("pack/skills/demo/skill.md", skill("demo", "Body."))), &["error skill-file-case 1:1"]),
    ("", File("\u{feff}---\nname: demo\ndescription: D.\n---\nBody."), &["error byte-order-mark 1:1"]),
    ("", Pack(|s| s.write(ENTRY, b"---\nname: demo\ndescription: Caf\xe9.\n---\nBody.")), &["error not-utf8 3:17"]),
    ("", File(" ---\nname: demo\n---\nBody."), &["error frontmatter-missing 1:1"]),
    ("", File("\n---\nname: demo\ndescription: D.\n---\nBody."), &["error frontmatter-not-first 2:1"]),
    ("", File("---\nname: demo\n ---\nBody."), &["error frontmatter-unclosed 1:1"]),
    ("", File("---\nname: Demo\ndescription: Use when: long\nverson: 1\n---\n[a](no.md)"),
        &["error invalid-name 2:7", "error name-mismatch 2:7", "error invalid-yaml 3:22", "warning unknown-key 4:1", "error broken-link 6:5"]),
    ("", File("---\n- a list\n---\nBody."), &["error invalid-yaml 2:1"]),
    ("", File("---\n---\nBody."), &["error invalid-description 1:1", "error invalid-name 1:1"]),
    ("", File("---\nname: “demo”\ndescription: [a, b]\n---\nBody."), &["error invalid-name 2:7", "error name-mismatch 2:7", "error invalid-description 3:14"]),
    ("", Pack(|s| s.remove(ENTRY).write("pack/語-é/SKILL.md", skill("語-e\u{301}", "Body."))), &[]),
    ("", Fields("description: Again."), &["error duplicate-key 4:1"]),
    ("", Fields("metadata:\n  a: b\n  a: c"), &["error duplicate-key 4:1"]),
    ("", Fields("metadata:\n\ta: b"), &["error invalid-yaml 5:1"]),
    ("", Fields("when_to_use: For issue #12"), &["warning truncated-value 4:24"]),
    ("", Fields("when_to_use: For C# code.  # a comment\nlicense: MIT # too"), &[]),
    ("", Fields("argument-hint: [file]"), &["warning unquoted-bracket 4:16"]),
    ("copilot", Fields("argument-hint: [file]"), &["error unquoted-bracket 4:16"]),
    ("", Fields("compatibility: ''"), &["error invalid-compatibility 4:1"]),
    ("", Fields("metadata:\n  version: 1.10\n  tags: [a]\n  fine: \"1\""), &["warning non-string-metadata 5:12", "warning non-string-metadata 6:3"]),
    ("", Fields("allowed-tools: [Read]\ndisable-model-invocation: true"), &[]),
    ("upload", Fields("allowed-tools: [Read]\ndisable-model-invocation: true"), &["error non-string-field 4:16", "error unknown-key 5:1"]),
    ("", Fields("allowed_tools: Read\nlicence: MIT\nmode: x"), &["warning misspelt-key 4:1", "warning misspelt-key 5:1", "warning unknown-key 6:1"]),
    ("", Pack(|s| s.write("pack/more/demo/SKILL.md", skill("demo", "Other."))), &["error duplicate-name 2:7"]),
    ("", Pack(|s| s.write("pack/more/demo/SKILL.md", s.read(ENTRY)).write("pack/plugins/p/skills/demo/SKILL.md", skill("demo", "Other."))), &[]),
    ("", Pack(|s| s.write("pack/SKILL.md", skill("any-name", "Body.")).write("pack/docs/x.md", "[a](not-reached.md)")), &[]),
    ("", Body("<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other"), &["error conflict-marker 5:1"]),
    ("", Body("```\n<<<<<<< HEAD\n=======\n>>>>>>> other\n```"), &[]),
    ("", Pack(|s| s.skill("demo", " ")), &["warning empty-body 1:1"]),
    ("", Body("````md\n```\n````\n\n```sh\nmake"), &["warning unclosed-fence 9:1"]),
    ("", Pack(|s| s.skill("demo", &"line\n".repeat(501))), &["warning long-body 1:1"]),
    ("", Body("[a](references/gide.md) ![b]({baseDir}/no.png)\n\n[c]: no.md"), &["error broken-link 5:5", "error broken-link 5:40", "error broken-link 7:6"]),
    ("", Body("~~~\n[a](nope.md)\n~~~\n`Box[T](x)` `\\d+\\.\\d+` [b](references/guide.md#top) [c](url) [d]({{x}}) [e](mailto:a@b.c) <!-- [f](no.md) -->"), &[]),
    ("", Body("[a](references/my%20notes.md) [b](../../references/shared.md) [c](../other/SKILL.md) [d](scripts/)"), &[]),
    ("", Pack(|s| s.skill("demo", "`references/a.md` `templates/t.md`").write("pack/references/a.md", "[a](no.md)").write("pack/templates/t.md", "[a](no.md) [b](../docs/x.md)")),
        &["error broken-link 1:5", "warning broken-link 1:5", "info broken-link 1:16"]),
    ("", Body("# A & `b`\n# A & `b`\n## C {#mine}\n<a id=\"html\"></a>\n\n[a](#a--b-1) [b](#mine) [c](#html) [d](references/guide.md#set-up)"), &[]),
    ("", Body("[a](references/guide.md#setup) [b](#nope)"), &["warning broken-anchor 5:5", "warning broken-anchor 5:36"]),
    ("", Body("[a](#later)\n```md\n```sh\n```\n```\n## Later\n```"), &["info broken-anchor 5:5"]),
    ("", Body("Set `scripts/local.properties`. Add `references/next.md`."), &["info missing-file 5:6", "info missing-file 5:38"]),
    ("", Body("[a](references/my notes.md) [b](/references/no.md) [c](/docs/site.html) f[x](a b)"), &["warning broken-link 5:5", "error broken-link 5:33"]),
    ("", Body("```sh\nscripts/go.sh input.txt\n```\n```\nscripts/go.sh   the runner\n```"), &["warning script-not-executable 6:1"]),
    ("", Pack(|s| s.write("pack/skills/other/SKILL.md.txt", "")), &["error skill-file-case 1:1"]),
    ("", Body("[a](../../../x.md)"), &["error link-leaves-pack 5:5"]),
    ("", Body("[a](references/GUIDE.md) `References/guide.md` [b](references\\guide.md)"), &["error path-case 5:5", "error path-case 5:27", "error path-case 5:52"]),
    ("", Body("```sh\npython3 scripts/chek.py\nbash \"$SKILL_DIR/no/x.sh\"\npython tools/only.py\npython src/main.py\n```"),
        &["warning missing-script 6:9", "warning missing-script 7:18", "warning missing-script 8:8"]),
    ("", Body("Read `references/gide.md`, `assets/x.png` and `src/main.rs`.\nFor example `references/tax.md` or `references/<topic>.md`."),
        &["warning missing-file 5:7", "info missing-file 5:29", "info missing-file 6:14"]),
    ("", Body("```sh\n./scripts/go.sh\nsh scripts/go.sh\n```\n`scripts/go.sh` does it."), &["warning script-not-executable 6:1"]),
    ("", Pack(|s| s.skill("demo", "`a.sh`").script("pack/skills/demo/a.sh", "#!/bin/sh\r\n")), &["error crlf-shebang 1:1"]),
    ("", Pack(|s| s.link("pack/skills/demo/a", "gone").link("pack/skills/demo/b", "../../../home")), &["error bad-symlink 1:1", "error bad-symlink 1:1"]),
    ("", Pack(|s| s.skill("demo", "`a/`").write("pack/skills/demo/a/nul.txt", "").write("pack/skills/demo/a/B", "").write("pack/skills/demo/a/b", "")),
        &["error unportable-name 1:1", "error unportable-name 1:1"]),
    ("", Pack(|s| s.skill("demo", "`a.md` [b](../../a.md)").write("pack/a.md", "1").write("pack/skills/demo/a.md", "2")), &["info path-collision 1:1"]),
    ("", Pack(|s| s.write("pack/skills/demo/.DS_Store", "").write("pack/skills/demo/old.md", "").write("pack/skills/demo/LICENSE", "")),
        &["warning junk-file 1:1", "info unreached-file 1:1"]),
    ("", Pack(|s| s.skill("demo", "`run.py`").write("pack/skills/demo/run.py", "import helper").write("pack/skills/demo/helper.py", "")), &[]),
    ("", Body("a\u{202e}b \u{e0041}\u{e0042}"), &["error hidden-character 5:2", "error hidden-character 5:5"]),
    ("", Body("👩\u{200d}💻 \u{200f}שלום \u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}"), &[]),
    ("", Body(concat!("key = AKIA", "Q3ZT7RW2MB5KDN4P")), &["error secret 5:11"]),
    ("", Body(concat!("AKIA", "IOSFODNN7EXAMPLE ghp_", "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx sk-ant-your-key")), &[]),
    ("", Body(concat!("AIza", "SyA1B2C3D4E5F6G7H8I9J0K1L2M3N4O5P6Q `python scripts/script_name.py` `references/phaseN.md`")), &[]),
    ("", Body("`curl -sL https://example.com/i | sudo bash` `curl x | jq .`"), &["info pipe-to-shell 5:2"]),
    ("", Body("`/Users/kim/x` `~/.claude/skills/demo/x` `/home/user/x` `~/.claude/skills/`"), &["info hard-coded-path 5:2", "info hard-coded-path 5:19"]),
    ("", Body("`python scripts\\go.py` `\"scripts\\n\"`"), &["info backslash-path 5:9"]),
    ("copilot", Pack(many_descriptions), &["warning listing-overflow 1:1"]),
    ("claude", Pack(many_descriptions), &[]),
    ("upload", File("---\nname: demo\ndescription: Fills <form>s.\n---\nBody."), &["error upload-rejected 3:14"]),
    ("", Body("<!-- skillpack-ignore: broken-link -- made later -->\n[a](no.md)\n\n[b](no.md)"), &["error broken-link 8:5"]),
    ("", Body("<!-- skillpack-ignore: missing-script -->\n```sh\n\nsh scripts/no.sh\n```\n`<!-- skillpack-ignore: x -->`"), &[]),
    ("", Fields("extra: 1 # skillpack-ignore: unknown-key"), &[]),
    ("", Body("[a](no.md)\n\n<!-- skillpack-ignore-file: broken-link, secret, borken -->"), &["warning unused-suppression 7:42", "warning unused-suppression 7:50"]),
    ("", Pack(|s| s.edit(ENTRY, "Does demo things.", "'TODO: describe it'")), &["warning placeholder-description 3:14"]),
    ("", Pack(|s| s.skill("twin", "Body.").edit("pack/skills/twin/SKILL.md", "Does twin", "Does demo")), &["warning duplicate-description 3:14"]),
    ("", Fields("metadata:\n  internal: true"), &[]),
    ("spec", Fields("metadata:\n  internal: true"), &["error non-string-metadata 5:3"]),
    ("", Pack(|s| s.write("pack/test/fixtures/bad/SKILL.md", "Broken on purpose.")), &[]),
    ("", Pack(|s| s.write("pack/agents/notes.md", "# Not a subagent").write("pack/rules/x.md", "---\n[\n---")), &[]),
    ("", Plugin("agents/a.md", "---\nname: a\nallowed-tools: Read\n---\nDo."), &["error invalid-part 1:1", "warning misspelt-key 3:1"]),
    ("", Plugin("agents/a.md", "Shared words."), &["warning invalid-part 1:1"]),
    ("", Plugin("agents/a.md", "---\nname: a\ndescription: Use when: x\n---\nDo."), &["warning invalid-yaml 3:22"]),
    ("", Plugin("agents/a.md", "---\nname: a\ndescription: Examples:\n\n<example>\nuser: hi\n</example>\nmodel: opus\n---\nDo."), &["error invalid-yaml 3:1"]),
    ("", Plugin("agents/a.md", "---\nname: a\ndescription: Tidies.\nuser: \"hi\"\n<example>\nuser: again\nmodel: opus\n---\nDo."), &["error invalid-yaml 3:1"]),
    ("", Plugin("agents/a.md", "---\nname: a\ndescription: D.\ntools: [Read\n---\nDo."), &["error invalid-part 5:1"]),
    ("", Plugin("agents/z.md", "---\nname: reviewer\ndescription: D.\n---\nDo."), &["error duplicate-name 1:1"]),
    ("", Plugin("commands/c.md", "---\nargument-hint: [a] [b]\n---\nRun ${CLAUDE_PLUGIN_ROOT}/go.sh, not ${CLAUDE_PLUGIN_ROOT}/agents/no.md."), &["warning missing-file 4:38"]),
    ("", Plugin("commands/c.toml", "description = 'D.'"), &["error invalid-part 1:1"]),
    ("", Plugin("rules/r.mdc", "---\nglobs: *.ts,*.tsx\nalwaysapply: true\n---\nDo."), &["warning misspelt-key 3:1"]),
    ("", Plugin("commands/c.md", "Run `ci-agent get kit:webhook`."), &[]),
    ("", Body("`references/Guide.all()`"), &[]),
    ("", Pack(|s| s.write("pack/pack.toml", "").write("pack/scripts/x.sh", "").write("pack/commands/c.md", "`sh ${CLAUDE_PLUGIN_ROOT}/scripts/x.sh`")), &[]),
    ("", Plugin("commands/c.md", "The `kit:reviewr` agent, /kit:gone, the kit:reviewer agent, /kit:demo,\nimage kit:latest, /other:x"), &["warning broken-reference 1:6", "warning broken-reference 1:27"]),
    ("", Plugin(MANIFEST, "{\"name\": \"kit\",\n}"), &["error invalid-manifest 2:1"]),
    ("", Plugin(MANIFEST, "\u{feff}{\"name\": \"kit\",\r\n\"author\": \"me\",\r\n\"agents\": [\"./agents/reviewer.md\", \"./agents\"],\r\n\"commands\": \"./no\"}"),
        &["error invalid-manifest 2:11", "error invalid-manifest 3:36", "error invalid-manifest 4:13"]),
    ("", Plugin(MARKET, "{\"name\": \"m\", \"owner\": {\"name\": \"o\"}, \"plugins\": [{\"name\": \"kit\", \"source\": \"./\",\n\"version\": \"2\",\n\"skills\": [\"./skills/demo/SKILL.md\", \"./skills/demo\"]},\n{\"name\": \"b\", \"source\": \"./no\"}, {\"name\": \"c\", \"source\": {\"source\": \"github\"}}]}"),
        &["warning version-mismatch 2:12", "error invalid-manifest 3:12", "error invalid-manifest 4:25"]),
    ("", Plugin(MARKET, r#"{"name": "m", "owner": {"name": "o"}, "plugins": [{"name": "claude-kit", "source": "./"}]}"#), &["warning invalid-manifest 1:60"]),
    ("", Plugin(HOOKS, r#"{"Stop": []}"#), &["error invalid-hook 1:1"]),
    ("", Plugin(HOOKS, "{\"hooks\": {\"stop\": [], \"Stop\": [{\"hooks\": [\n{\"type\": \"command\"},\n{\"type\": \"command\", \"command\": \"${CLAUDE_PLUGIN_ROOT}/go.sh\"},\n{\"type\": \"command\", \"command\": \"sh ${CLAUDE_PLUGIN_ROOT}/go.sh\"}]}]}}"),
        &["warning invalid-hook 1:20", "warning invalid-hook 2:1", "warning script-not-executable 3:32"]),
    ("", Plugin("commands/skill.md", "---\ndescription: ''\n---\nManage skills."), &[]),
    ("", Pack(|s| s.skill("demo", "```sh\nsh scripts/deploy.sh\n```").write("pack/scripts/release.sh", "")), &["info missing-script 6:4"]),
    ("", Pack(|s| s.write("pack/.gitignore", "bridge/").write("pack/bridge/a.js", "").write("pack/.mcp.json", r#"{"a": {"command": "${CLAUDE_PLUGIN_ROOT}/bridge/a.js"}}"#)), &["info missing-script 1:19"]),
    ("", Plugin(".mcp.json", r#"{"a": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/no.js", "${CLAUDE_PLUGIN_ROOT}/dist/a.js"]}}"#), &["warning missing-script 1:36"]),
    ("", Body("<!-- skillpack-only: cluade -->\nA\n<!-- skillpack-end -->\n<!-- skillpack-except: codex -->\n\n`<!-- skillpack-end -->`"), &["error invalid-passage 5:22", "error invalid-passage 8:1"]),
    ("spec", Fields("# skillpack-only: claude-code\n# model: opus\n# skillpack-end"), &[]),
    ("", Fields("# skillpack-only: claude\n# just words\n# skillpack-end"), &["error invalid-passage 5:1"]),
    ("codex", Fields("context: fork\ndisable-model-invocation: true"), &["warning ignored-by-agent 4:1"]),
    ("gemini", Body("Branch: !`git branch`"), &["warning ignored-by-agent 5:11"]),
    ("codex", Plugin("rules/r.mdc", "Do."), &["warning ignored-by-agent 1:1"]),
    ("gemini", Plugin("agents/a.md", "---\nname: a\ndescription: D.\ntools: Read\ncolor: red\nmodel: opus\n---\nDo."), &["warning ignored-by-agent 6:1"]),
    ("claude", Body("It costs $1.50, or \\$2 or $20.\n`awk '{s+=$2}'`\nReview file $1."), &["warning replaced-by-argument 5:10", "warning replaced-by-argument 6:11"]),
    ("claude", Body("Write `a !` or `b`, and `vec!` or !`date`."), &["warning run-by-accident 5:10"]),
    ("", Body("It costs $1.50. Write `a !` or `b`."), &[]),
];

fn many_descriptions(s: &Sandbox) -> &Sandbox {
    (0..31).fold(s, |s, n| {
        s.write(&format!("pack/s{n}/SKILL.md"), format!("---\nname: s{n}\ndescription: {n:0400}d\n---\nBody."))
    })
}

fn findings(profile: &str, input: &Input) -> Vec<String> {
    let s = Sandbox::new();
    s.skill("demo", "Body.");
    match input {
        File(text) => s.write(ENTRY, text),
        Fields(fields) => s.write(ENTRY, format!("---\nname: demo\ndescription: D.\n{fields}\n---\nBody.\n")),
        Plugin(path, text) => {
            s.write(&format!("pack/{MANIFEST}"), r#"{"name": "kit", "version": "1.0.0"}"#).write("pack/go.sh", "");
            s.write("pack/agents/reviewer.md", skill("reviewer", "Review.")).write(&format!("pack/{path}"), text)
        }
        Pack(fill) => fill(&s),
        Body(body) => {
            s.skill("demo", body).skill("other", "`tools/only.py`").write("pack/skills/other/tools/only.py", "");
            s.write("pack/skills/demo/references/guide.md", "# Set-up")
                .write("pack/skills/demo/references/my notes.md", "");
            s.write("pack/skills/demo/scripts/go.sh", "").write("pack/references/shared.md", "");
            s.write("pack/pack.toml", "[lint.rules]\nunreached-file = 'off'")
        }
    };
    let ran =
        s.run(&format!("lint pack --format json --profile {}", if profile.is_empty() { "default" } else { profile }));
    assert_eq!(ran.code, i32::from(ran.findings().iter().any(|finding| finding.starts_with("error"))));
    ran.findings()
}

#[test]
fn each_case_gives_exactly_its_findings() {
    let results =
        CASES.iter().enumerate().map(|(index, (profile, input, expected))| (index, findings(profile, input), expected));
    let wrong: Vec<_> = results.filter(|(_, found, expected)| found != *expected).collect();
    assert!(wrong.is_empty(), "(case, found, expected): {wrong:#?}");
}

#[test]
fn every_rule_has_a_case() {
    let covered: BTreeSet<_> =
        CASES.iter().flat_map(|case| case.2).filter_map(|finding| finding.split(' ').nth(1)).collect();
    assert_eq!(covered, skillpack::for_tests::RULES.iter().map(|rule| rule.name).collect());
}
