//! Writes each part in the form that one agent reads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};

use super::form::Form;
use super::passages::KEYS_THAT_RUN_CODE;
use super::references::SCRIPTS;
use super::selection::key;
use super::tailor::PROJECT_DIR;
use super::{Brought, NeededBy, Site, Slot, passages};
use crate::pack::parts::references::commands_run_on_load;
use crate::pack::parts::{Document, Kind, Part};
use crate::pack::text::{self, Edit, Encoding};
use crate::pack::yaml::{self, Value};
use crate::pack::{File, Pack, PackPath, SKILL_FILE};
use crate::render::template::Templates;
use crate::render::{Item, RenderedFiles, Target, check};

const WRITING_TOOLS: &[&str] = &["Write", "Edit", "MultiEdit", "NotebookEdit"];

/// The files for one of a target's folders, and the keys that each is for. A part that cannot be converted is left
/// out, with a warning.
pub fn render(
    pack: &Pack,
    brought: &Brought,
    target: &Target,
    slot: Slot,
    site: &Site,
) -> Result<(RenderedFiles, NeededBy)> {
    let Slot::Parts(kind) = slot else { return plugin_files(pack, brought, site) };
    let mut wanted = brought.items().filter(|(part, _)| part.kind == kind).peekable();
    let Some(form) = target.parts.of(kind).filter(|_| wanted.peek().is_some()) else {
        return Ok(Default::default());
    };
    let templates =
        Templates::new(&form.files).with_context(|| format!("the target `{}` has a bad template", target.name))?;
    let (files, needed_by, lost) = Default::default();
    let mut converter = Converter { target, form, templates, files, needed_by, lost };
    let is_written_as_skill = form.files.keys().any(|suffix| suffix.ends_with(SKILL_FILE));
    for (part, name) in wanted {
        if is_written_as_skill && brought.plugins.contains_key(name) {
            converter.lose("it is left out, since a skill has that name".to_owned(), name);
            continue;
        }
        let bytes = part.file.read()?;
        let resolved = passages::resolve(&text::decode(&bytes).text, &[target]);
        let mut edits = brought.path_edits(pack, part.plugin, &part.path, &resolved.text, site);
        edits.extend(brought.name_edits(Some(part.plugin), &resolved.text));
        if let Err(error) = converter.add(part, name, &text::apply(&resolved.text, edits), &resolved.fields) {
            let warning = format!("{}: {error:#}; it is left out for {}", part.path, target.title);
            converter.files.warnings.push(warning);
        }
    }
    let Converter { mut files, needed_by, lost, .. } = converter;
    for (what, names) in lost {
        let more = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        files.notes.push(format!("for {}, the {} `{}`{more}: {what}", target.title, kind.noun(), names[0]));
    }
    check::names(&files)?;
    Ok((files, needed_by))
}

fn plugin_files(pack: &Pack, brought: &Brought, site: &Site) -> Result<(RenderedFiles, NeededBy)> {
    let (mut files, mut needed_by) = (RenderedFiles::default(), NeededBy::new());
    for (key, (plugin, path)) in brought.files.iter().flat_map(|(key, used)| used.iter().map(move |one| (key, one))) {
        let copy = brought.copy_of(*plugin, path);
        needed_by.entry(copy.to_string()).or_default().insert(key.clone());
        if files.items.contains_key(&copy) {
            continue;
        }
        let file = &pack.tree.files[path];
        let mut item = Item::File { file: file.clone(), source: Some(path.clone()) };
        if path.is_markdown() || path.has_extension(SCRIPTS) {
            let bytes = file.read()?;
            let decoded = text::decode(&bytes);
            // A script may start a subagent as `plugin:name`. Any other word in it is left alone.
            let mut edits = brought.name_edits(path.is_markdown().then_some(*plugin), &decoded.text);
            if path.is_markdown() {
                // The copy keeps the plugin's layout, so only paths from the variable need a change.
                let paths = brought.path_edits(pack, *plugin, path, &decoded.text, site).into_iter();
                edits.extend(paths.filter(|edit| decoded.text[edit.span.clone()].starts_with('$')));
            }
            if !edits.is_empty() && decoded.encoding != Encoding::Legacy {
                let file =
                    File::in_memory(decoded.encoding.encode(&text::apply(&decoded.text, edits)), file.executable);
                item = Item::File { file, source: None };
            }
        }
        files.items.insert(copy, item);
    }
    check::names(&files)?;
    Ok((files, needed_by))
}

struct Converter<'a> {
    target: &'a Target,
    form: &'a Form,
    templates: Templates<'a>,
    files: RenderedFiles,
    needed_by: NeededBy,
    /// What the agent does not get, each with the parts that it concerns.
    lost: BTreeMap<String, Vec<String>>,
}

impl Converter<'_> {
    /// `own_fields` are the author's YAML for this agent alone.
    fn add(&mut self, part: &Part, name: &str, text: &str, own_fields: &[String]) -> Result<()> {
        let document = Document::parse(text, part.suffix).map_err(|fault| anyhow::anyhow!(fault.reason))?;
        let users = BTreeSet::from([key(part.kind, name)]);
        let name = if self.form.nested { name.to_owned() } else { name.replace('/', "-") };
        for key in KEYS_THAT_RUN_CODE.iter().filter(|key| document.get(key).is_some()) {
            self.lose(format!("`{key}` is left out, because it can run code unasked"), &name);
        }
        let outputs = match self.form.native.as_deref() == Some(part.suffix) {
            true => vec![(part.suffix, native(part, &name, text, &document))],
            false => {
                let context = self.context(part, &name, &document, own_fields);
                self.templates.render(&context)?
            }
        };
        for (index, (suffix, text)) in outputs.into_iter().enumerate() {
            let own = own_fields.iter().filter(|_| index == 0);
            let text = match suffix.ends_with(".toml") {
                true => own.into_iter().try_fold(text, |text, yaml| set_toml_fields(&text, yaml))?,
                false => own.fold(text, |text, yaml| passages::set_fields(&text, yaml)),
            };
            let path = PackPath::new(&format!("{name}{suffix}")).filter(|path| path.windows_fault().is_none());
            let path = path.context("its name cannot be a file's on every system")?;
            self.needed_by.insert(path.to_string(), users.clone());
            let item = match *part.file.read()? == *text.as_bytes() {
                true => Item::File { file: part.file.clone(), source: Some(part.path.clone()) },
                false => Item::generated(text),
            };
            self.files.items.insert(path, item);
        }
        Ok(())
    }

    fn context(&mut self, part: &Part, name: &str, document: &Document, own_fields: &[String]) -> Json {
        let is_replaced =
            |key: &str| own_fields.iter().flat_map(|yaml| yaml.lines()).any(|line| line.split(':').next() == Some(key));
        let is_read = |key: &str| self.form.reads.iter().any(|known| known == key);
        let has_model = document.text_of("model").is_some_and(|model| model != "inherit");
        let mut lost = Vec::new();
        if has_model && !is_replaced("model") {
            lost.push("`model` is left out, so the session's model is used".to_owned());
        }
        let tools = document.tools("tools").filter(|_| part.kind == Kind::Agents);
        let denied = document.tools("disallowedTools").unwrap_or_default();
        let may_use = |names: &[&str]| {
            let is_listed = |name: &&str| tools.as_ref().is_none_or(|tools| tools.contains(name));
            names.iter().any(is_listed) && !denied.contains(&names[0])
        };
        let names = &self.target.parts.tools;
        let allowed =
            tools.clone().or_else(|| (!denied.is_empty()).then(|| names.keys().map(String::as_str).collect()));
        let mapped = allowed.map(|allowed| {
            allowed
                .into_iter()
                .filter(|tool| !denied.contains(tool))
                .filter_map(|tool| names.get(tool))
                .collect::<BTreeSet<_>>()
        });
        if tools.is_some() && !is_read("tools") && !is_replaced("tools") {
            lost.push(
                "its list of tools is not enforced, beyond being read-only where it names none that writes".to_owned(),
            );
        } else if !names.is_empty() && tools.iter().flatten().any(|tool| !names.contains_key(*tool)) {
            lost.push("tools that have no counterpart there are left out".to_owned());
        }
        let globs = document.globs();
        let is_on_request =
            globs.is_empty() && part.suffix == ".mdc" && document.get("alwaysApply") != Some(&Value::Bool(true));
        if is_on_request {
            lost.push("it always applies, though it was written to be chosen by its description".to_owned());
        }
        lost.into_iter().for_each(|what| self.lose(what, name));
        json!({
            "name": name,
            "description": description(document, name),
            "body": self.body(document),
            "argument_hint": document.text_of("argument-hint"),
            "has_tools": mapped.is_some(),
            "tools": mapped.unwrap_or_default(),
            "may_write": may_use(WRITING_TOOLS),
            "may_run": may_use(&["Bash"]),
            "may_fetch": may_use(&["WebFetch"]),
            "globs": globs,
        })
    }

    fn body(&self, document: &Document) -> String {
        let (mut body, mut edits) = (document.body().replace("\r\n", "\n"), Vec::new());
        if !self.target.expands.iter().any(|known| known == PROJECT_DIR) {
            body = body.replace(&format!("{PROJECT_DIR}/"), "./");
        }
        if let Some(run) = &self.form.run {
            for span in commands_run_on_load(&body).into_iter().filter(|span| body[..span.start].ends_with("!`")) {
                edits.push(Edit::new(span.start - 2..span.end + 1, run.replace("COMMAND", &body[span])));
            }
            body = text::apply(&body, edits);
        }
        self.form.arguments.as_ref().map_or(body.clone(), |word| body.replace("$ARGUMENTS", word))
    }

    fn lose(&mut self, what: String, name: &str) {
        self.lost.entry(what).or_default().push(name.to_owned());
    }
}

/// The author's own text, with only the changes that it needs to load and to be safe.
fn native(part: &Part, name: &str, written: &str, document: &Document) -> String {
    // Cursor splits `globs` at commas, so a YAML list would match no file.
    if part.suffix == ".mdc" && matches!(document.get("globs"), Some(Value::List(globs)) if !globs.is_empty()) {
        return passages::set_fields(
            written,
            &format!("globs: {}\n", document.list("globs").unwrap_or_default().join(",").replace(char::is_control, "")),
        );
    }
    // Neither is read as YAML, so there is nothing else to repair.
    if matches!(part.suffix, ".mdc" | ".toml") {
        return written.to_owned();
    }
    let unsafe_fields = document.fields().iter().filter(|field| KEYS_THAT_RUN_CODE.contains(&field.key.as_str()));
    let mut text = text::apply(&document.text, unsafe_fields.map(|field| Edit::new(field.lines.clone(), "")).collect());
    if part.kind == Kind::Agents && document.text_of("name") != Some(name) {
        text = passages::set_fields(&text, &format!("name: {}\n", yaml::scalar(name)));
    }
    if part.kind == Kind::Agents && document.text_of("description").is_none() {
        text = passages::set_fields(&text, &format!("description: {}\n", yaml::quote(&description(document, name))));
    }
    text
}

/// On one line, since Cursor reads no more. Without one in the frontmatter, the first line of the text stands in.
fn description(document: &Document, name: &str) -> String {
    let first_line = || document.body().lines().map(|line| line.trim_matches(['#', ' '])).find(|line| !line.is_empty());
    document.text_of("description").or_else(first_line).unwrap_or(name).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn set_toml_fields(text: &str, yaml: &str) -> Result<String> {
    let mut table: toml::Table = text.parse()?;
    for field in crate::pack::frontmatter::split_fields(yaml, 0..yaml.len()) {
        // Numbers, booleans and quoted lists are written alike in both languages.
        let value = match crate::pack::frontmatter::parse_field(yaml, field.lines.clone()) {
            Ok(Value::Text(text)) => toml::Value::String(text),
            _ => yaml[field.value_span].parse().with_context(|| format!("`{}` has no TOML form", field.key))?,
        };
        table.insert(field.key, value);
    }
    Ok(table.to_string())
}
