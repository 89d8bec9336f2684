//! `skillpack list`.

use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::{Env, Outcome};
use crate::pack::text::estimate_tokens;
use crate::pack::{Pack, Skill};
use crate::render::{Selection, find, select};
use crate::report::{count, terminal};

const DESCRIPTION_WIDTH: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, an archive, a repository or a web address [default: the built-in pack]
    #[arg(long, value_name = "SOURCE")]
    from: Option<PathBuf>,
    /// Show only the skills that have every one of these words in their name or description
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    description: &'a str,
    path: String,
    /// With the shared files that it reaches.
    files: usize,
    bytes: u64,
    /// In every conversation: the name and description.
    listing_tokens: usize,
    /// When the skill is used: its `SKILL.md`.
    body_tokens: usize,
    needs: Vec<&'a str>,
    /// Whether it is installed only when `--skill` names it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    internal: bool,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let (opened, picked) = env.open_typed(args.from.as_deref())?;
    let pack = &opened.pack;
    select::require_skills(pack)?;
    let words: Vec<_> = args.words.iter().flat_map(|typed| typed.split_whitespace()).map(str::to_lowercase).collect();
    let has_words = |skill: &&Skill| {
        let text = format!("{} {}", skill.name, skill.description()).to_lowercase();
        words.iter().all(|word| text.contains(word))
    };
    let picked = (!picked.is_empty()).then(|| Selection::typed(pack, &picked)?.choose(pack)).transpose()?;
    let is_picked = |skill: &&Skill| {
        picked
            .as_ref()
            .is_none_or(|all| all.iter().any(|one| one.brought_by.is_none() && one.skill.folder == skill.folder))
    };
    let skills: Vec<_> = pack.skills.iter().filter(is_picked).filter(has_words).collect();
    for skill in &skills {
        if let Err(fault) = &skill.loaded {
            terminal::warn(format!("{}:{}: {}", skill.entry, fault.line, fault.reason));
        }
    }
    let mut rows = skills.par_iter().map(|skill| row(pack, skill)).collect::<Result<Vec<_>>>()?;
    // A match in the name comes before one in the description.
    rows.sort_by_key(|row| (words.iter().filter(|word| !row.name.contains(*word)).count(), row.name));
    if args.json {
        terminal::json(&json!({ "pack": pack.name(), "version": pack.manifest.version, "skills": rows }))?;
        return Ok(Outcome::Done);
    }
    if rows.is_empty() {
        let near = find::nearest(pack, &words.join(" "));
        let hint = if near.is_empty() { String::new() } else { format!(" The nearest are: {}", near.join(", ")) };
        terminal::say(format!(
            "No skill of {} has `{}` in its name or description.{hint}",
            pack.name(),
            words.join(" ")
        ));
        return Ok(Outcome::Done);
    }
    let width = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0).max("SKILL".len());
    let mut table = format!("{:<width$}  FILES     KB  TOKENS  DESCRIPTION\n", "SKILL");
    for row in &rows {
        let mark = row.internal.then_some("(internal)");
        let words = mark.into_iter().chain(row.description.split_whitespace()).collect::<Vec<_>>().join(" ");
        let cut =
            words.char_indices().nth(DESCRIPTION_WIDTH).map_or(words.clone(), |(at, _)| format!("{}...", &words[..at]));
        table += &format!(
            "{:<width$}  {:>5}  {:>5}  {:>6}  {cut}\n",
            row.name,
            row.files,
            row.bytes.div_ceil(1000),
            row.body_tokens
        );
    }
    terminal::data(&table)?;
    let matching = if words.is_empty() { String::new() } else { format!(" with `{}`", words.join(" ")) };
    let listing: usize = rows.iter().map(|row| row.listing_tokens).sum();
    terminal::say(format!(
        "{} has {}{matching}. Listing them costs about {listing} tokens in every conversation; TOKENS estimates each SKILL.md, read on use.",
        pack.name(),
        count(rows.len(), "skill")
    ));
    Ok(Outcome::Done)
}

fn row<'a>(pack: &'a Pack, skill: &'a Skill) -> Result<Row<'a>> {
    let reach = pack.reach(skill)?;
    let shared = reach.shared.iter().map(|path| &pack.tree.files[path]);
    let sizes: Vec<_> = pack.own_files(skill).map(|(_, file)| file).chain(shared).map(|file| file.size).collect();
    Ok(Row {
        name: &skill.name,
        description: skill.description(),
        path: skill.folder.to_string(),
        files: sizes.len(),
        bytes: sizes.iter().sum(),
        listing_tokens: estimate_tokens(skill.name.len() + skill.description().len()),
        body_tokens: estimate_tokens(pack.tree.files[&skill.entry].size as usize),
        internal: skill.is_internal(),
        needs: reach.skills.iter().map(|&index| pack.skills[index].name.as_str()).collect(),
    })
}
