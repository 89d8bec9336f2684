//! The AMD pack inside the binary.

use std::collections::{BTreeSet, HashSet};

use crate::sandbox::{REPOSITORY, Ran, Sandbox};

const SKILLS: &str = "my project/.claude/skills";
/// What each `SKILL.md` of version 0.1.0 names in `$SKILL_DIR/scripts/`, or in its neighbour `rocm-setup`.
const RELEASED_SCRIPTS: &[(&str, &str)] = &[
    ("amd-kernel", "inspect_kernel.py report_run.py run_round.py verify_correctness.py"),
    ("ck-kernel", "inspect_kernel.py report_run.py run_round.py sweep_tiles.py verify_correctness.py"),
    ("cuda-to-hip", "inspect_kernel.py port_cuda.py scan_cuda.py"),
    ("hip-kernel", "inspect_kernel.py report_run.py run_round.py verify_correctness.py"),
    ("rocm-setup", "benchmark-gpu.py check-rocm.sh container-command.py detect-gpu.py rocm-env.py smoke-test.py"),
    ("triton-kernel", "inspect_kernel.py report_run.py run_round.py sweep_configs.py verify_correctness.py"),
];

#[test]
fn it_equals_the_pack_on_disk() {
    let s = Sandbox::new();
    s.ok("build --format dir --out embedded");
    s.ok(&format!("build '{REPOSITORY}' --format dir --out disk"));
    assert!(s.contents("embedded") == s.contents("disk"), "stale embed; after a chmod, run `touch pack.toml`");
}

#[test]
fn it_has_no_finding_under_any_profile() {
    let s = Sandbox::new();
    for profile in ["default", "upload", "claude", "copilot"] {
        let ran = s.run_in(REPOSITORY, &format!("lint --strict --format json --profile {profile}")).exits(0);
        assert!(ran.findings().is_empty() && ran.json()["skills"] == 10, "{}", ran.stdout);
    }
}

#[test]
fn an_install_holds_each_shared_file_once() {
    let s = Sandbox::new();
    s.ok("install claude 'my project'");
    let files = s.files(SKILLS).into_iter().filter(|path| path.contains('/'));
    let contents: Vec<_> = files.map(|path| std::fs::read(s.path(SKILLS).join(path)).unwrap()).collect();
    let installed: usize = contents.iter().map(Vec::len).sum();
    let distinct: usize = contents.iter().collect::<HashSet<_>>().into_iter().map(Vec::len).sum();
    assert!(installed * 4 <= distinct * 5, "{installed} bytes are installed, and {distinct} are distinct");
}

#[test]
fn every_released_script_starts_in_a_whole_install_and_in_an_upload() {
    let s = Sandbox::new();
    s.ok("install claude 'my project'");
    s.ok("build --format zip --out zips");
    for (skill, scripts) in RELEASED_SCRIPTS {
        let archive = std::fs::File::open(s.path(&format!("zips/{skill}.zip"))).unwrap();
        zip::ZipArchive::new(archive).unwrap().extract(s.path(&format!("{skill} alone"))).unwrap();
        for folder in [SKILLS.to_owned(), format!("{skill} alone")] {
            for script in scripts.split(' ') {
                let mut command = s.program(if script.ends_with(".sh") { "bash" } else { "python3" });
                let path = s.path(&format!("{folder}/{skill}/scripts/{script}"));
                Ran::of(command.arg(path).arg("--help")).exits(0).says("--json");
            }
        }
    }
}

#[test]
fn each_skill_installs_alone_with_nothing_dead() {
    let s = Sandbox::new();
    let mut brings = String::new();
    for skill in s.ok("list --json").json()["skills"].as_array().unwrap() {
        let name = skill["name"].as_str().unwrap();
        s.ok(&format!("install custom {name} --skill {name}")).never_says("warning");
        s.ok(&format!("lint {name} --strict"));
        for script in
            s.files(name).iter().filter(|path| path.ends_with("/detect-gpu.py") || path.ends_with("/scan_cuda.py"))
        {
            Ran::of(s.program("python3").arg(s.path(name).join(script)).arg("--help")).exits(0);
        }
        let listed = s.files(name).into_iter().filter_map(|path| Some(path.strip_suffix("/SKILL.md")?.to_owned()));
        brings += &format!("{name}: {}\n", listed.collect::<Vec<_>>().join(" "));
    }
    insta::assert_snapshot!(brings);
}

/// What the commands then do is for `tests/pack`, which has PyTorch and the compilers.
#[test]
fn every_documented_script_starts_from_a_project_with_scripts_of_its_own() {
    for flags in ["--layout flat", "--layout bundle", &format!("--link --from '{REPOSITORY}'")] {
        let s = Sandbox::new();
        s.write("my project/scripts/amdkernel/__init__.py", "raise SystemExit('the wrong scripts')");
        s.ok(&format!("install claude 'my project' {flags}")).never_says("warning");
        let (before, mut started) = (s.files(SKILLS), BTreeSet::new());
        for page in before.iter().filter(|path| path.ends_with(".md")) {
            let base = s.path(SKILLS).join(page.split('/').next().unwrap());
            for mention in s.read(&format!("{SKILLS}/{page}")).split("\"$SKILL_DIR/").skip(1) {
                let written = mention.split(['"', ':']).next().unwrap();
                let path = base.join(written);
                assert!(path.exists() || written.contains(['<', '$', '*']), "{page} names {written}");
                let program = match written.rsplit_once('.') {
                    Some((_, "py")) if written.contains("scripts/") => "python3",
                    Some((_, "sh")) => "bash",
                    _ => continue,
                };
                if started.insert(path.file_name().unwrap().to_owned()) {
                    Ran::of(s.program(program).arg(&path).arg("--help").current_dir(s.path("my project")))
                        .exits(0)
                        .says("--json");
                }
            }
        }
        assert!(started.len() >= 8 && s.files(SKILLS) == before);
    }
}
