//! `skillpack targets`.

use anyhow::Result;
use serde_json::json;

use super::{Env, Outcome};
use crate::render::Target;
use crate::render::target::Verified;
use crate::report::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, env: &Env) -> Result<Outcome> {
    let targets = env.targets()?;
    let global = |target: &Target| env.global_folder(target).ok();
    if args.json {
        let rows = targets.all().map(|target| {
            let global = global(target).map(|path| path.display().to_string());
            json!({
                "name": target.name,
                "title": target.title,
                "aliases": target.aliases,
                "project": target.project,
                "global": global,
                "verified": target.verified,
                "also_reads": target.also_reads,
                "also_reads_global": target.also_reads_global,
                "detect": target.detect,
                "precedence": target.precedence,
            })
        });
        terminal::json(&json!({ "targets": rows.collect::<Vec<_>>() }))?;
        return Ok(Outcome::Done);
    }
    let mut rows =
        vec![["TARGET", "AGENT", "IN A PROJECT", "WITH --global", "VERIFIED", "ALSO CALLED"].map(String::from)];
    rows.extend(targets.all().map(|target| {
        let global = global(target).map(|path| {
            match env.home().and_then(|home| Some(path.strip_prefix(home).ok()?.to_owned())) {
                Some(in_home) => format!("~/{}", in_home.display()),
                None => path.display().to_string(),
            }
        });
        let project = target.project.as_ref().map_or("DIR itself".to_owned(), ToString::to_string);
        [
            target.name.clone(),
            target.title.clone(),
            project,
            global.unwrap_or("-".to_owned()),
            match target.verified {
                Some(Verified::Run) => "run",
                Some(Verified::Read) => "read",
                None => "-",
            }
            .to_owned(),
            target.aliases.join(", "),
        ]
    }));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 2;
    let lines = rows.iter().map(|row| {
        let cells: String = row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}", width(column))).collect();
        format!("{}\n", cells.trim_end())
    });
    terminal::data(&lines.collect::<String>())?;
    Ok(Outcome::Done)
}
