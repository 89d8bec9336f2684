//! Archives, single files and `.well-known` indexes, from a server on loopback.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::sandbox::{DEMO, Ran, Sandbox, skill};
use crate::server::{Answer, Server};

const LOCK: &str = "project/skillpack.lock";
const INDEX: &str = "/.well-known/agent-skills/index.json";
const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const DEMO_FILES: [&str; 3] = ["SKILL.md", "references/a.md", "scripts/go.sh"];

fn install(address: &str) -> String {
    format!("install claude project --from {address}")
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// What a git host serves for a repository: one top folder, with the pack in it.
fn download_of_pack(s: &Sandbox, format: &str) -> Vec<u8> {
    s.commit("pack");
    s.git("pack", &format!("archive --format={format} --prefix=kit-main/ -o ../home/made HEAD"));
    std::fs::read(s.path("home/made")).unwrap()
}

fn tar_of(s: &Sandbox, folder: &str) -> Vec<u8> {
    s.program("tar").args(["-czf", "-", "-C", folder, "."]).output().unwrap().stdout
}

/// Serves `bytes` beside the index, and returns the index's row for them.
fn row(server: &Server, name: &str, kind: &str, bytes: &[u8]) -> Value {
    server.serve(&format!("/.well-known/agent-skills/{name}.bin"), bytes);
    let digest = format!("sha256:{}", sha256(bytes));
    json!({ "name": name, "type": kind, "description": "Does things.", "url": format!("{name}.bin"), "digest": digest })
}

fn publish(server: &Server, rows: &[Value]) {
    server.serve(INDEX, json!({ "$schema": SCHEMA, "skills": rows }).to_string());
}

#[test]
fn an_archive_is_downloaded_through_redirects_and_pinned_by_its_digest() {
    for format in ["zip", "tar.gz", "tar"] {
        let (s, server, elsewhere) = (Sandbox::with_demo(), Server::start(), Server::start());
        let (path, first) = (format!("/kit.{format}"), download_of_pack(&s, format));
        server.on(&path, Answer::Redirect("/moved".into())).on("/moved", Answer::Redirect(elsewhere.url("/file")));
        elsewhere.serve("/file", first.clone());
        s.ok(&install(&server.url(&path))).says("of kit");
        assert_eq!(s.files(DEMO), DEMO_FILES);
        assert!(s.is_executable(&format!("{DEMO}/scripts/go.sh")) && s.read(LOCK).contains(&sha256(&first)));

        s.write("pack/skills/demo/references/a.md", "two\n");
        elsewhere.serve("/file", download_of_pack(&s, format));
        server.take_requests();
        s.remove("project/.claude").ok("sync project");
        assert!(server.take_requests().is_empty(), "a cached pin needs no network");
        assert_eq!(s.read(&format!("{DEMO}/references/a.md")), "one\n");

        s.remove("project/.claude").remove("home/.cache");
        s.refuses("sync project", 2).says("has changed since it was locked").says("skillpack update");
        s.ok("update project");
        assert_eq!(s.read(&format!("{DEMO}/references/a.md")), "two\n");
    }
}

#[test]
fn a_damaged_copy_in_the_cache_is_downloaded_again() {
    let (s, server) = (Sandbox::with_demo(), Server::start());
    let archive = download_of_pack(&s, "zip");
    s.ok(&install(&server.serve("/kit.zip", archive.clone()).url("/kit.zip")));
    s.write(&format!("home/.cache/skillpack/web/{}", sha256(&archive)), "damaged");
    s.remove("project/.claude").ok("sync project");
    assert_eq!(s.files(DEMO), DEMO_FILES);
}

#[test]
fn a_digest_in_the_address_is_enforced() {
    let (s, server) = (Sandbox::with_demo(), Server::start());
    let archive = download_of_pack(&s, "zip");
    let address = server.serve("/get?id=7", archive.clone()).url("/get?id=7");
    s.refuses(&install(&format!("{address}#sha256={}", "0".repeat(64))), 2)
        .says("wrong digest")
        .says(&sha256(&archive));
    s.refuses(&install(&format!("{address}#sha256=abc")), 2).says("is not a digest");
    s.ok(&install(&format!("{address}#sha256={}", sha256(&archive).to_uppercase())));

    s.write("pack/skills/demo/references/a.md", "two\n");
    server.serve("/get?id=7", download_of_pack(&s, "zip"));
    s.remove("home/.cache").run("update project").says("wrong digest");
    assert_eq!(s.read(&format!("{DEMO}/references/a.md")), "one\n");
}

#[test]
fn a_failed_download_names_its_cause_and_writes_nothing() {
    let (s, server) = (Sandbox::with_demo(), Server::start());
    let whole = download_of_pack(&s, "tar.gz");
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    let cases = [
        (Answer::Status(404), "404 Not Found"),
        (Answer::Status(403), "give a login"),
        (Answer::Status(503), "try again later"),
        (Answer::Redirect("/kit.tar.gz".into()), "keeps redirecting"),
        (Answer::Redirect(s.url("home/made")), "not a web address"),
        (Answer::Raw("HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\nshort"), "closed the connection"),
        (Answer::Raw("HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\nx"), "2 GiB"),
        (Answer::Body("<!DOCTYPE html><title>Sign in</title>".into()), "web page"),
        (Answer::Body(whole[..whole.len() / 2].to_vec()), "not a whole tar archive"),
        (Answer::Body(flipped), "not a whole tar archive"),
    ];
    for (answer, cause) in cases {
        let address = server.on("/kit.tar.gz", answer).url("/kit.tar.gz");
        s.refuses(&install(&address), 2).says(cause).says(&address);
    }
}

#[test]
fn a_stall_ends_at_the_timeout() {
    let (s, server) = (Sandbox::new(), Server::start());
    let run = |path: &str, seconds: &str| {
        let mut command = s.command(&install(&server.url(path)));
        Ran::of(command.env("SKILLPACK_TIMEOUT", seconds).env("GIT_ALLOW_PROTOCOL", "http")).exits(2)
    };
    server.on("/silent.zip", Answer::Stall(""));
    server.on("/slow.zip", Answer::Stall("HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\nPK"));
    server.on("/kit.git/info/refs?service=git-upload-pack", Answer::Stall(""));
    run("/silent.zip", "1").says("sent nothing for 1s").says("SKILLPACK_TIMEOUT");
    run("/slow.zip", "1").says("sent nothing for 1s");
    run("/kit.git", "1").says("too slow");
    run("/silent.zip", "soon").says("set it to a number of seconds");
    assert!(!s.exists("project"));
}

#[test]
fn a_login_goes_to_its_own_server_and_is_never_stored_or_shown() {
    let (s, server, elsewhere) = (Sandbox::with_demo(), Server::start(), Server::start());
    let with_login = |path: &str| server.url(path).replace("://", "://me:hunter%402@");
    // `me:hunter@2` in Base64.
    server.on("/kit.zip", Answer::Guarded("Basic bWU6aHVudGVyQDI=", download_of_pack(&s, "zip")));
    s.ok(&install(&with_login("/kit.zip"))).never_says("hunter");
    assert!(!s.contents("project").values().any(|(bytes, _)| String::from_utf8_lossy(bytes).contains("hunter")));

    server.on("/latest.zip", Answer::Redirect("/kit.zip".into()));
    s.ok(&format!("list --from {}", with_login("/latest.zip")));
    server.on("/away.zip", Answer::Redirect(elsewhere.url("/file")));
    s.refuses(&install(&with_login("/away.zip")), 2).never_says("hunter");
    let requests = elsewhere.take_requests();
    assert!(requests.len() == 1 && !requests[0].contains("Basic"), "{requests:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn https_needs_a_trusted_certificate_and_never_falls_back_to_http() {
    let s = Sandbox::with_demo();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for name in ["home/server.pem", "home/other.pem"] {
        s.write(name, Ran::of(s.program("openssl").args(request.split(' '))).exits(0).stdout);
    }
    let (server, plain) = (Server::start_tls(&s.path("home/server.pem")), Server::start());
    server.serve("/kit.zip", download_of_pack(&s, "zip")).on("/down.zip", Answer::Redirect(plain.url("/kit.zip")));
    let run = |path, trusted| Ran::of(s.command(&install(&server.url(path))).env("SSL_CERT_FILE", s.path(trusted)));
    run("/kit.zip", "home/other.pem").exits(2).says("certificate");
    run("/down.zip", "home/server.pem").exits(2).says("from HTTPS to plain HTTP");
    assert!(plain.take_requests().is_empty() && !s.exists("project"));
    run("/kit.zip", "home/server.pem").exits(0);
    assert_eq!(s.files(DEMO), DEMO_FILES);
}

#[test]
fn one_skill_file_installs_from_its_address() {
    let (s, server) = (Sandbox::new(), Server::start());
    server.serve("/demo/SKILL.md", skill("demo", "Body.")).serve("/app/skill.md", "<!doctype html><p>Not found");
    s.refuses(&install(&server.url("/app/skill.md")), 2).says("web page");
    s.ok(&install(&server.url("/demo/SKILL.md")));
    s.remove("project/.claude").remove("home/.cache").ok("sync project");
    assert_eq!(s.read(&format!("{DEMO}/SKILL.md")), skill("demo", "Body."));
}

#[test]
fn a_site_is_installed_from_its_index() {
    let (s, server) = (Sandbox::with_demo(), Server::start());
    s.zip("home/zipped.zip", &[("SKILL.md", 0o644, skill("zipped", "Body.").as_bytes())]);
    let mut rows = vec![
        row(&server, "plain", "skill-md", skill("plain", "One.").as_bytes()),
        row(&server, "demo", "archive", &tar_of(&s, "pack/skills/demo")),
        row(&server, "zipped", "archive", &std::fs::read(s.path("home/zipped.zip")).unwrap()),
        row(&server, "future", "hologram", b"?"),
    ];
    publish(&server, &rows);
    for path in ["", "/", "/.well-known/agent-skills", INDEX] {
        let listed = s.ok(&format!("list --json --from {}", server.url(path))).says("`future` is left out").json();
        assert_eq!(listed["skills"].as_array().unwrap().len(), 3, "{path}");
    }
    s.refuses(&install(&server.url("/team/typo")), 2).says(&format!("to use that, name {}", server.url("/")));
    s.ok(&install(&server.url("")));
    assert_eq!(s.files(DEMO), DEMO_FILES);
    assert!(s.is_executable(&format!("{DEMO}/scripts/go.sh")));

    // The pin covers what the skills hold, and not how the index is written.
    rows.reverse();
    publish(&server, &rows);
    s.remove("project/.claude").remove("home/.cache").ok("sync project");

    rows[3] = row(&server, "plain", "skill-md", skill("plain", "Two.").as_bytes());
    publish(&server, &rows);
    server.take_requests();
    s.remove("project/.claude").ok("sync project");
    assert!(s.read("project/.claude/skills/plain/SKILL.md").contains("One.") && server.take_requests().is_empty());
    s.ok("update project");
    assert!(s.read("project/.claude/skills/plain/SKILL.md").contains("Two."));
    assert_eq!(server.take_requests().len(), 2, "only the index and the changed skill are downloaded");
}

#[test]
fn an_index_of_version_0_1_lists_files() {
    let (s, server) = (Sandbox::new(), Server::start());
    let rows = json!([
        { "name": "demo", "files": ["SKILL.md", "references/a b#1.md", "scripts/go.sh"] },
        { "name": "other", "files": ["SKILL.md"] },
    ]);
    let at = |path: &str| format!("/docs/.well-known/skills/{path}");
    server.serve(&format!("/docs{INDEX}"), "<!doctype html>");
    server.serve(&at("index.json"), format!("\u{feff}{}", json!({ "skills": rows })));
    server.serve(&at("demo/SKILL.md"), skill("demo", "Body.")).serve(&at("other/SKILL.md"), skill("other", "Body."));
    server.serve(&at("demo/scripts/go.sh"), "#!/bin/sh\n");
    s.refuses(&install(&server.url("/docs")), 2).says("404").says("a%20b%231.md");

    server.serve(&at("demo/references/a%20b%231.md"), "A");
    s.ok(&install(&server.url(&at("demo/"))));
    assert_eq!(s.files(DEMO), ["SKILL.md", "references/a b#1.md", "scripts/go.sh"]);
    assert!(s.is_executable(&format!("{DEMO}/scripts/go.sh")) && !s.exists("project/.claude/skills/other"));
    s.remove("project/.claude").remove("home/.cache").ok("sync project");
}

#[test]
fn an_index_that_strays_from_the_format_is_read_by_its_shape() {
    let (s, server) = (Sandbox::new(), Server::start());
    for name in ["a", "b", "c"] {
        server.serve(&format!("/.well-known/agent-skills/{name}/SKILL.md"), skill(name, "Body."));
    }
    let index = |digest: &str| {
        let rows = json!([
            { "name": "a", "type": "document", "url": "a/SKILL.md", "sha256": digest },
            { "name": "b", "files": ["b/SKILL.md", "a/SKILL.md"] },
            { "name": "c", "url": "/.well-known/agent-skills/c/SKILL.md", "sha256": "" },
            { "name": "c", "url": "a/SKILL.md" },
            { "name": "blog", "type": "content", "url": "/blog/" },
            "stray",
        ]);
        server.serve(INDEX, json!({ "$schema": "https://example.invalid/v0.2.0.json", "skills": rows }).to_string());
    };
    index(&"0".repeat(64));
    s.refuses(&install(&server.url("")), 2).says("wrong digest");
    index(&sha256(skill("a", "Body.").as_bytes()));
    let ran = s.ok(&install(&server.url(""))).says("Installed 3 skills");
    ran.says("`c` is in the index twice").says("`blog` is left out").says("number 6 is left out");
}

#[test]
fn a_teammate_can_sync_while_only_other_skills_of_a_site_change() {
    let (s, server) = (Sandbox::new(), Server::start());
    let site = |a: &str, b: &str| {
        publish(
            &server,
            &[("a", a), ("b", b)].map(|(name, body)| row(&server, name, "skill-md", skill(name, body).as_bytes())),
        );
    };
    site("One.", "One.");
    s.ok(&format!("{} --skill a", install(&server.url(""))));
    let lock = s.read(LOCK);
    site("One.", "Two.");
    s.remove("project/.claude").remove("home/.cache").ok("sync project");
    s.ok("check project");
    assert_eq!(s.read(LOCK), lock);
    site("Two.", "Two.");
    s.remove("project/.claude")
        .remove("home/.cache")
        .refuses("sync project", 2)
        .says("has changed since it was locked");
}

#[test]
fn a_download_whose_installed_command_changed_is_not_synced() {
    let (s, server) = (Sandbox::with_demo(), Server::start());
    let serve = |body: &str| {
        s.write("pack/commands/ship.md", format!("---\ndescription: Ships.\n---\n{body}\n"));
        server.serve("/kit.zip", download_of_pack(&s, "zip")).url("/kit.zip")
    };
    s.ok(&format!("{} --with commands", install(&serve("One."))));
    serve("Two.");
    s.remove("project/.claude")
        .remove("home/.cache")
        .refuses("sync project", 2)
        .says("has changed since it was locked");
}

#[test]
fn a_bad_index_is_refused_with_its_fault() {
    let (s, server) = (Sandbox::new(), Server::start());
    s.refuses(&install(&server.url("")), 2).says("nor a site with .well-known/agent-skills/index.json");
    let good = row(&server, "demo", "skill-md", skill("demo", "Body.").as_bytes());
    let with = |key: &str, value: Value| {
        let mut changed = good.clone();
        changed[key] = value;
        vec![changed]
    };
    s.write("home/empty/notes.md", "No skill here.");
    let cases = [
        (with("digest", format!("sha256:{}", "0".repeat(64)).into()), "wrong digest"),
        (Vec::new(), "lists no skills"),
        (with("digest", "sha256:../../x".into()), "is not a digest"),
        (with("name", "../demo".into()), "cannot be a folder's name"),
        (with("url", s.url("home/empty/notes.md").into()), "is not an HTTP address"),
        (with("url", "gone".into()), "404"),
        (vec![row(&server, "empty", "archive", &tar_of(&s, "home/empty"))], "no SKILL.md"),
        (vec![json!({ "name": "demo", "files": ["SKILL.md", "../../x"] })], "would leave the pack"),
    ];
    for (rows, fault) in cases {
        publish(&server, &rows);
        _ = std::fs::remove_dir_all(s.path("home/.cache"));
        s.refuses(&install(&server.url("")), 2).says(fault);
    }
    let newer = json!({ "$schema": SCHEMA.replace("0.2.0", "1.0.0"), "skills": [good] }).to_string();
    for (text, fault) in [(&*newer, "upgrade skillpack"), ("{\"skills\": [", "cannot use the index")] {
        s.refuses(&install(&server.serve(INDEX, text).url("")), 2).says(fault);
    }
}
