//! `skillpack audit`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Env, Outcome};
use crate::audit::{self, Audit};
use crate::render::Selection;
use crate::report::{count, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, an archive, a web address, a git URL, owner/repo or built-in
    #[arg(value_name = "SOURCE", default_value = ".")]
    source: PathBuf,
    /// Audit only these skills, and what they bring
    #[arg(short, long = "skill", value_name = "NAME", value_delimiter = ',')]
    skills: Vec<String>,
    /// Exit with 0 despite the findings of this rule
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    allow: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    audit::check_rules(&args.allow)?;
    let (source, words) = env.find_source(&args.source, &args.skills)?;
    let opened = env.open(&source, None)?;
    let pack = &opened.pack;
    let (audit, skills) = if words.is_empty() {
        (Audit::of_pack(pack)?, pack.skills.len())
    } else {
        let chosen = Selection::typed(pack, &words)?.choose(pack)?;
        (Audit::of(pack, &chosen, &Default::default())?, chosen.len())
    };
    let is_blocked = audit.blocking(&args.allow).next().is_some();
    if args.json {
        terminal::json(&json!({
            "pack": pack.name(),
            "commit": opened.commit,
            "skills": skills,
            "blocked": is_blocked,
            "findings": audit.findings,
        }))?;
        return Ok(Outcome::failing_if(is_blocked));
    }
    terminal::data(&listing(&audit))?;
    let found = audit.summary().unwrap_or("nothing to review".to_owned());
    terminal::say(format!("Audited {} of {}, and found {found}.", count(skills, "skill"), pack.name()));
    if is_blocked {
        terminal::error("hidden characters stop an install; to accept them, pass `--allow hidden-character`");
    }
    Ok(Outcome::failing_if(is_blocked))
}

fn listing(audit: &Audit) -> String {
    let sections = audit.by_rule().map(|(rule, findings)| {
        let lines: String = findings.iter().map(|finding| format!("  {}\n", finding.describe())).collect();
        format!("{}: {}\n{lines}\n", rule.name(), rule.meaning())
    });
    sections.collect()
}
