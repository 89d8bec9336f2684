//! The manual says what the program does.

use clap::{CommandFactory, Parser};
use skillpack::for_tests::Cli;
use skillpack::for_tests::markdown::Page;

use crate::sandbox::{BINARY, REPOSITORY, Ran, Sandbox, words};

fn pages(s: &Sandbox, folders: &[&str]) -> Vec<(String, String)> {
    let paths = folders.iter().flat_map(|folder| {
        s.files(&format!("{REPOSITORY}/{folder}")).into_iter().map(move |path| format!("{folder}/{path}"))
    });
    let paths = paths.chain(["README.md".to_owned()]).filter(|path| path.ends_with(".md"));
    paths.map(|path| (s.read(&format!("{REPOSITORY}/{path}")), path)).collect()
}

#[test]
fn the_rules_page_is_the_rules_own_text() {
    let s = Sandbox::new();
    assert!(
        s.ok("lint --explain all").stdout == s.read(&format!("{REPOSITORY}/docs/rules.md")),
        "run: skillpack lint --explain all > docs/rules.md"
    );
}

#[test]
fn every_written_command_parses() {
    let mut checked = 0;
    for (text, path) in pages(&Sandbox::new(), &["docs", "skills", "references", "templates"]) {
        let code = Page::parse(&text).code.into_iter().flat_map(|span| text[span].lines());
        for line in code
            .map(|line| line.trim_matches(['`', ' ']).trim_start_matches("$ "))
            .filter(|line| line.starts_with("skillpack "))
        {
            let command = line.split(['#', '>', '|', '&']).next().unwrap();
            if let Some(error) = Cli::try_parse_from(words(command))
                .err()
                .filter(|_| !command.contains('[') && !command.contains("SHELL"))
            {
                use clap::error::ErrorKind::*;
                let is_partial = matches!(
                    error.kind(),
                    MissingRequiredArgument | DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand
                );
                assert!(is_partial, "{path}: {line}\n{error}");
            }
            checked += 1;
        }
    }
    assert!(checked > 40);
}

/// A `console` block is run, page by page, in an empty folder. `...` stands for any text.
#[test]
fn every_transcript_is_real() {
    let mut run = 0;
    for (text, path) in pages(&Sandbox::new(), &["docs"]).into_iter().filter(|(_, path)| !path.starts_with("docs/amd/"))
    {
        let s = Sandbox::new();
        s.link("home/bin/skillpack", BINARY);
        let blocks = text.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
        for step in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            let ran = Ran::of(s.program("sh").arg("-c").arg(format!("exec 2>&1; PATH=$HOME/bin:$PATH; {command}")));
            let mut rest = ran.stdout.trim();
            for (index, part) in expected.trim().split("...").enumerate() {
                let at = rest.find(part).filter(|&at| index > 0 || at == 0);
                rest =
                    &rest[at.unwrap_or_else(|| panic!("{path}: `{command}` printed:\n{}", ran.stdout)) + part.len()..];
            }
            assert!(
                rest.is_empty() || expected.trim().ends_with("..."),
                "{path}: `{command}` printed:\n{}",
                ran.stdout
            );
            run += 1;
        }
    }
    assert!(run > 8);
}

#[test]
fn every_option_is_in_the_commands_page_the_man_page_and_the_completions() {
    let s = Sandbox::new();
    let texts = [
        s.read(&format!("{REPOSITORY}/docs/commands.md")),
        s.ok("man").stdout.replace("\\-", "-"),
        s.ok("completions bash").stdout,
    ];
    for verb in Cli::command().get_subcommands() {
        let options =
            verb.get_arguments().filter(|option| !option.is_hide_set()).filter_map(|option| option.get_long());
        for word in options.map(|long| format!("--{long}")).chain([verb.get_name().to_owned()]) {
            assert!(texts.iter().all(|text| text.contains(&word)), "{word} is missing");
        }
    }
    s.ok("completions zsh").says("windsurf");
}

#[test]
fn every_link_in_the_manual_resolves() {
    for (text, path) in pages(&Sandbox::new(), &["docs"]) {
        let folder = std::path::Path::new(REPOSITORY).join(&path).with_file_name("");
        for link in Page::parse(&text)
            .mentions
            .iter()
            .filter(|mention| mention.kind == skillpack::for_tests::mention::Kind::Link)
        {
            assert!(folder.join(&link.path).exists(), "{path} links to {}", link.path);
        }
    }
}

#[test]
fn imports_run_one_way() {
    let s = Sandbox::new();
    let allowed = [
        ("pack", ""),
        ("lint", "pack"),
        ("source", "pack"),
        ("audit", "pack lint render"),
        ("render", "pack"),
        ("install", "pack render source"),
        ("project", "pack lint audit source render install"),
        ("report", "pack lint audit render install project"),
    ];
    for (module, may_use) in allowed {
        for (path, (bytes, _)) in s.contents(&format!("{REPOSITORY}/src/{module}")) {
            for used in String::from_utf8_lossy(&bytes)
                .split("crate::")
                .skip(1)
                .map(|rest| rest.split([':', ';', ')']).next().unwrap())
            {
                assert!(used == module || may_use.split(' ').any(|name| name == used), "{module}/{path} uses {used}");
            }
        }
    }
}
