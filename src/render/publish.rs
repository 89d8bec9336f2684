//! What `skillpack build` makes of a layout. The same pack always gives the same bytes.

use std::io::{Cursor, Write};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use zip::write::SimpleFileOptions;

use super::{Item, RenderedFiles};
use crate::pack::frontmatter::{Head, SPEC_KEYS};
use crate::pack::text::{self, Edit};
use crate::pack::tree::below;
use crate::pack::{PackPath, SKILL_FILE, upload};

/// One `NAME.zip` for each listed skill, fit to upload.
pub fn zips(layout: RenderedFiles) -> Result<RenderedFiles> {
    let zipped = layout.listed.par_iter().map(|(name, _)| {
        let mut warnings = Vec::new();
        let bytes = zip_skill(&layout, name, &mut warnings).with_context(|| format!("`{name}` cannot be uploaded"))?;
        Ok(((PackPath::root().child(&format!("{name}.zip")), Item::generated(bytes)), warnings))
    });
    let (items, warnings): (_, Vec<_>) = zipped.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    Ok(RenderedFiles { items, warnings: layout.warnings.into_iter().chain(warnings.concat()).collect(), ..layout })
}

fn zip_skill(layout: &RenderedFiles, name: &str, warnings: &mut Vec<String>) -> Result<Vec<u8>> {
    let files: Vec<_> = below(&layout.items, name).filter_map(|(path, item)| Some((path, item.file()?))).collect();
    if let Some(fault) = upload::size_fault(files.len(), files.iter().map(|(_, file)| file.size).sum()) {
        bail!("{fault}; make it smaller, or choose other skills with --skill");
    }
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, file) in files {
        let options = SimpleFileOptions::default()
            .system(zip::System::Unix)
            .last_modified_time(zip::DateTime::default())
            .unix_permissions(if file.executable { 0o755 } else { 0o644 });
        archive.start_file(path.as_str(), options)?;
        match path.below(name) {
            Some(SKILL_FILE) => {
                archive.write_all(for_upload(&text::decode(&file.read()?).text, name, warnings)?.as_bytes())?
            }
            _ => archive.write_all(&file.read()?)?,
        }
    }
    Ok(archive.finish()?.into_inner())
}

/// The text without the keys that an upload refuses.
fn for_upload(text: &str, name: &str, warnings: &mut Vec<String>) -> Result<String> {
    let head = Head::parse(text);
    let block = head.block().context("it has no frontmatter")?;
    let mut edits = Vec::new();
    for field in &block.fields {
        if let Some(fault) = block.text_of(&field.key).and_then(|value| upload::field_fault(&field.key, value)) {
            bail!("{fault}; reword it, or choose other skills with --skill");
        }
        if !SPEC_KEYS.contains(&field.key.as_str()) {
            warnings.push(format!("{name}.zip leaves out `{}`, which an upload refuses", field.key));
            edits.push(Edit::new(field.lines.clone(), ""));
        }
    }
    Ok(text::apply(text, edits))
}
