//! What is under inspection.

use std::borrow::Cow;

use super::profile::Profile;
use crate::pack::markdown::Page;
use crate::pack::parts::{Part, Parts, Plugin};
use crate::pack::reach::Reach;
use crate::pack::text::{self, Encoding};
use crate::pack::{File, Pack, PackPath, Result, Skill};

/// A pack with what each of its skills reaches.
pub struct Context<'a> {
    pub pack: &'a Pack,
    pub profile: &'a Profile,
    /// The skills being checked.
    pub skills: Vec<(&'a Skill, Reach)>,
    pub parts: &'a Parts,
    /// The subagents, commands, rules, manifests and settings being checked.
    pub plugin_files: Vec<(&'a PackPath, Role<'a>)>,
    pub is_whole_pack: bool,
}

/// One file.
pub struct Subject<'a> {
    pub context: &'a Context<'a>,
    pub path: &'a PackPath,
    /// The skills that ship this file.
    pub skills: &'a [&'a Skill],
    /// What the file is to a plugin.
    pub role: Option<Role<'a>>,
    /// Empty for a binary file.
    pub text: Cow<'a, str>,
    pub encoding: Encoding,
    /// The file, when it is Markdown.
    pub markdown: Option<&'a File>,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Part(&'a Part),
    Marketplace,
    Manifest(&'a Plugin),
    Hooks(&'a Plugin),
    Servers(&'a Plugin),
}

impl<'a> Subject<'a> {
    pub fn new(
        context: &'a Context,
        path: &'a PackPath,
        skills: &'a [&'a Skill],
        role: Option<Role<'a>>,
        bytes: &'a [u8],
    ) -> Result<Self> {
        let file = context.pack.tree.get(path).filter(|_| path.is_markdown());
        let is_binary = file.is_none() && bytes[..bytes.len().min(8000)].contains(&0);
        let decoded = text::decode(if is_binary { &[] } else { bytes });
        // A skill's page is always needed, so an error in reading it is reported here.
        file.filter(|_| !skills.is_empty()).map(File::page).transpose()?;
        Ok(Self { context, path, skills, role, text: decoded.text, encoding: decoded.encoding, markdown: file })
    }

    /// Parses the Markdown on first use. Most subagents, commands and rules never need that.
    pub fn page(&self) -> Option<&'a Page> {
        self.markdown?.page().ok()
    }

    /// The skill that this file is the `SKILL.md` of.
    pub fn as_skill(&self) -> Option<&'a Skill> {
        self.skills.iter().copied().find(|skill| skill.entry == *self.path)
    }

    pub fn is_in_code(&self, offset: usize) -> bool {
        self.page().is_some_and(|page| page.is_in_code(offset))
    }

    /// A page that is copied into the user's project or shown as a sample, where its paths mean something else.
    pub fn is_template(&self) -> bool {
        let inside = self
            .context
            .pack
            .skill_containing(self.path)
            .map_or(self.path.as_str(), |(_, inside)| inside)
            .to_lowercase();
        self.as_skill().is_none() && ["template", "example", "assets/"].iter().any(|word| inside.contains(word))
    }
}
