//! Generated files. Only built-in templates and the user's own are rendered; a pack's text is always data.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use tera::{Context, Kwargs, State, Tera};

use super::Target;
use super::target::Per;
use crate::pack::{PackPath, Skill, yaml};

pub fn render(template: &str, context: &Value) -> Result<String> {
    Ok(engine().render_str(template, &Context::from_serialize(context)?, false)?)
}

/// The files that some targets' rows generate for each skill, or for the folder.
pub struct Generator {
    tera: Option<Tera>,
    paths: BTreeMap<PackPath, String>,
}

impl Generator {
    pub fn new(targets: &[&Target], per: Per) -> Result<Self> {
        let mut generator = Self { tera: None, paths: BTreeMap::new() };
        for target in targets {
            for row in target.generate.iter().filter(|row| row.per == per) {
                // Tera escapes HTML by a template's extension, so the name must end in none.
                let name = format!("{} of the target {} (template)", row.path, target.name);
                let added = generator.tera.get_or_insert_with(engine).add_raw_template(&name, &row.template);
                added.with_context(|| {
                    format!("the template for {} of the target `{}` is not valid", row.path, target.name)
                })?;
                generator.paths.insert(row.path.clone(), name);
            }
        }
        Ok(generator)
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn for_skill(&self, skill: &Skill) -> Result<Vec<(PackPath, String)>> {
        let manual_only = skill.loaded.as_ref().is_ok_and(|loaded| loaded.is_manual_only);
        self.run(|| json!({ "skill": { "name": skill.name, "description": skill.description(), "manual_only": manual_only } }))
    }

    pub fn for_folder(&self, listed: &BTreeMap<&String, &String>) -> Result<Vec<(PackPath, String)>> {
        let rows = listed.iter().map(|(name, description)| json!({ "name": name, "description": description }));
        self.run(|| json!({ "skills": rows.collect::<Vec<_>>() }))
    }

    /// A template that yields only white space makes no file.
    fn run(&self, context: impl FnOnce() -> Value) -> Result<Vec<(PackPath, String)>> {
        let Some(tera) = &self.tera else { return Ok(Vec::new()) };
        let context = Context::from_serialize(&context())?;
        let mut files = Vec::new();
        for (path, name) in &self.paths {
            let text = tera.render(name, &context).with_context(|| format!("cannot generate {path}"))?;
            files.extend((!text.trim().is_empty()).then(|| (path.clone(), text)));
        }
        Ok(files)
    }
}

/// Templates by name, compiled once.
pub struct Templates<'a> {
    tera: Tera,
    names: Vec<&'a str>,
}

impl<'a> Templates<'a> {
    pub fn new(templates: &'a BTreeMap<String, String>) -> Result<Self> {
        let mut tera = engine();
        for (name, template) in templates {
            tera.add_raw_template(&format!("{name} (template)"), template)?;
        }
        Ok(Self { tera, names: templates.keys().map(String::as_str).collect() })
    }

    /// Each template's name with its output.
    pub fn render(&self, context: &Value) -> Result<Vec<(&'a str, String)>> {
        let context = Context::from_serialize(context)?;
        self.names.iter().map(|name| Ok((*name, self.tera.render(&format!("{name} (template)"), &context)?))).collect()
    }
}

fn engine() -> Tera {
    let mut tera = Tera::default();
    tera.register_filter("yaml", |text: &str, _: Kwargs, _: &State| yaml::scalar(text));
    tera.register_filter("json", |text: &str, _: Kwargs, _: &State| Value::from(text).to_string());
    tera.register_filter("toml", |text: &str, _: Kwargs, _: &State| toml::Value::from(text).to_string());
    tera.register_filter("markdown", |text: &str, _: Kwargs, _: &State| markdown(text));
    tera
}

/// One line in which nothing is markup.
fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.split_whitespace().collect::<Vec<_>>().join(" ").chars().filter(|c| !c.is_control()) {
        if "\\`*_[]<>|&~".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
