//! Limits count what skills reach and what would be written. `tools/bench` shows the time and memory.

use crate::sandbox::{DEMO, INSTALL, Sandbox};

fn sparse(s: &Sandbox, path: &str, size: u64) {
    std::fs::File::create(s.write(path, "").path(path)).unwrap().set_len(size).unwrap()
}

#[test]
fn what_no_skill_reaches_counts_for_nothing() {
    let s = Sandbox::with_demo();
    sparse(&s, "pack/model.bin", 100 << 20);
    (0..33).for_each(|n| sparse(&s, &format!("pack/data/{n}"), 64 << 20));
    s.write(&format!("pack/deep/{}file", "d/".repeat(34)), "");
    s.ok("lint pack --strict");
    s.ok(INSTALL).says("is not searched for skills, because it is past the limit of 32");
    for (link, limit) in [("model.bin", "64 MiB"), ("data/", "2 GiB"), ("deep/", "32 for the depth")] {
        s.skill("greedy", &format!("[it](../../{link})")).run(INSTALL).exits(2).says(limit);
    }
    s.remove("project").ok(&format!("{INSTALL} -s demo"));
}

#[test]
fn the_limits_apply_to_what_would_be_written() {
    let many = |count: usize| {
        let s = Sandbox::new();
        (0..count).for_each(|n| _ = s.skill(&format!("s{n}"), "Use `assets/`."));
        s
    };
    let s = many(40);
    sparse(&s, "pack/assets/large", 60 << 20);
    s.run(INSTALL).exits(2).says("what would be written is past the limit of 2 GiB");
    assert!(!s.exists("project"));
    let s = many(320);
    (0..320).for_each(|n| _ = s.write(&format!("pack/assets/{n}"), ""));
    s.run(INSTALL).exits(2).says("100,000 files").says("--layout bundle");
    s.ok(&format!("{INSTALL} --layout bundle"));
}

#[test]
fn a_page_that_is_parsed_in_pieces_keeps_its_links_and_its_code() {
    let s = Sandbox::with_demo();
    let (marks, link) = ("[".repeat(250_000), "[a](../../references/b.md)");
    let page =
        format!("{marks}\n\n{link}\n\n```text\n{}[not a link](gone.md)\n```\n\n{link}\n", ",,,,\n".repeat(50_000));
    s.write("pack/skills/demo/long.md", &page).write("pack/references/b.md", "B").ok(INSTALL).never_says("dead link");
    assert!(s.read(&format!("{DEMO}/long.md")) == page.replace("../../", ""));
}

#[test]
fn a_gitignore_hides_what_git_hides_however_long_it_is() {
    let s = Sandbox::with_demo();
    let filler: String = (0..5000).map(|n| format!("**/cache{n}/*.t[m]p\n")).collect();
    let patterns = "*.log\n!keep.log\n/skills/demo/top\nout/\n[Bb]in*\na\\ b\n\\#x\n?.o\n**/x/**/y\nspace \n[qz]\n";
    s.write("pack/.gitignore", filler + patterns).write("pack/skills/demo/inner/.gitignore", "!*.log\n/only\n");
    let names = "a.log keep.log top inner/top out/a inner/out Binary bin cabin #x a.o ab.o x/1/2/y x/z1 space q \
                 inner/b.log inner/only only cache77/a.tmp cache77/a.txt";
    names.split(' ').chain(["a b"]).for_each(|name| _ = s.write(&format!("pack/skills/demo/{name}"), ""));
    s.commit("pack");
    s.ok(INSTALL);
    assert_eq!(s.files(DEMO).join("\n"), s.git("pack/skills/demo", "ls-files"));
}
