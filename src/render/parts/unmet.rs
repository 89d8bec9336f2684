//! What installed text still expects of the plugin that it came from.

use std::collections::BTreeSet;

use anyhow::Result;
use memchr::memmem;

use super::Brought;
use crate::pack::parts::references::qualified;
use crate::pack::text;
use crate::render::RenderedFiles;
use crate::render::notes::some;

/// Notes on the root variable where it could not be rewritten, and on calls to skills that are not installed.
pub fn unmet(files: &RenderedFiles, brought: &Brought) -> Result<Vec<String>> {
    if !brought.parts.plugins.iter().any(|plugin| plugin.is_declared) {
        return Ok(Vec::new());
    }
    let (mut rooted, mut called) = (Vec::new(), BTreeSet::new());
    for (path, item) in files.items.iter().filter(|(path, _)| path.is_markdown() && path.file_name() != "README.md") {
        let Some(bytes) = item.file().map(|file| file.read()).transpose()? else { continue };
        rooted.extend(memmem::find(&bytes, b"CLAUDE_PLUGIN_ROOT").map(|_| path.as_str()));
        if !brought.absent.is_empty() {
            let text = text::decode(&bytes).text;
            called.extend(qualified(&text).filter_map(|reference| brought.absent.get(&text[reference.span])));
        }
    }
    let mut notes = Vec::new();
    if !rooted.is_empty() {
        notes.push(format!(
            "CLAUDE_PLUGIN_ROOT is set only inside a plugin, and is still in {}. If that is more than an example, add \
             the pack with your agent's own plugin command",
            some(rooted)
        ));
    }
    if !called.is_empty() {
        notes.push(format!("the text refers to skills that are not installed: {}; --skill adds any", some(called)));
    }
    Ok(notes)
}
