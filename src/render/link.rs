//! Link mode: turns a layout's unchanged files into links to their source, as far as the agents follow links.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::target::{Follows, Links};
use super::{Chosen, Item, RenderedFiles, Target};
pub use crate::pack::path::relative;
use crate::pack::tree::below;
use crate::pack::{Pack, PackPath, SKILL_FILE};

/// Physical folders.
pub struct LinkRoots<'a> {
    pub source: &'a Path,
    pub skills: &'a Path,
    pub project: Option<&'a Path>,
    pub home: Option<&'a Path>,
}

pub fn link(rendered: &mut RenderedFiles, pack: &Pack, chosen: &[Chosen], targets: &[&Target], roots: &LinkRoots) {
    if cfg!(windows) && link_text(roots.source).starts_with(r"\\") {
        let note = "Windows cannot link to a network folder, so every file is copied; --watch keeps copies fresh";
        return rendered.notes.push(note.to_owned());
    }
    let refuser =
        |kind: fn(&Links) -> Follows| targets.iter().copied().find(|target| !roots.allows(kind(&target.links)));
    let link_to = |source: &PackPath, at: &PackPath| {
        let source = source.on_disk(roots.source);
        let target =
            if cfg!(windows) { link_text(&source) } else { relative(&source, &at.parent().on_disk(roots.skills)) };
        Item::Link { target }
    };
    if refuser(|links| links.folder).is_none() {
        for one in chosen {
            let folder = PackPath::root().child(&one.name);
            if is_self_contained(rendered, pack, one, &folder)
                && !roots.skills.starts_with(one.skill.folder.on_disk(roots.source))
            {
                let inside: Vec<_> = below(&rendered.items, &folder).map(|(path, _)| path.clone()).collect();
                inside.iter().for_each(|path| _ = rendered.items.remove(path));
                rendered.items.insert(folder.clone(), link_to(&one.skill.folder, &folder));
            }
        }
    }
    let mut copied: BTreeMap<String, Vec<&PackPath>> = BTreeMap::new();
    for (path, item) in &mut rendered.items {
        let Item::File { source, .. } = item else { continue };
        let is_entry = path.below(path.top()) == Some(SKILL_FILE);
        let refuser = if is_entry { refuser(|links| links.skill_file) } else { refuser(|links| links.other_files) };
        let reason = match (source, refuser) {
            (Some(_), _) if cfg!(windows) => {
                "Windows links only a whole skill that needs nothing outside its folder".to_owned()
            }
            (Some(source), None) => {
                *item = link_to(source, path);
                continue;
            }
            (None, _) => "they are rewritten or generated".to_owned(),
            (_, Some(target)) if is_entry => {
                format!("{} would not list a linked SKILL.md from this source", target.title)
            }
            (_, Some(target)) => format!("{} would not read them through links that leave the project", target.title),
        };
        copied.entry(reason).or_default().push(path);
    }
    for (reason, paths) in copied {
        let more = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
        rendered
            .notes
            .push(format!("copied, not linked: {}{more}, because {reason}; --watch keeps copies fresh", paths[0]));
    }
    if !roots.allows(Follows::Project) {
        rendered.notes.extend(targets.iter().filter_map(|target| target.links.note.clone()));
    }
}

/// A link's target as text. Windows may or may not start one path with `\\?\`, and may end a folder with a slash.
pub fn link_text(target: &Path) -> String {
    let plain = cfg!(windows).then(|| PathBuf::from_iter(dunce::simplified(target).components()));
    plain.as_deref().unwrap_or(target).to_string_lossy().into_owned()
}

impl LinkRoots<'_> {
    fn allows(&self, follows: Follows) -> bool {
        let is_in = |folder: Option<&Path>| folder.is_some_and(|folder| self.source.starts_with(folder));
        match follows {
            Follows::Always => true,
            Follows::ProjectOrHome => is_in(self.project) || is_in(self.home),
            Follows::Project => is_in(self.project),
            Follows::Never => false,
        }
    }
}

/// Whether the installed folder would be exactly the source folder.
fn is_self_contained(rendered: &RenderedFiles, pack: &Pack, one: &Chosen, folder: &PackPath) -> bool {
    let is_in_place = |(path, item): (&PackPath, &Item)| matches!(item, Item::File { source: Some(source), .. } if source.below(&one.skill.folder) == path.below(folder));
    let holds_others = one.skill.folder.is_root() && pack.skills.len() > 1;
    let is_listed = rendered.listed.contains_key(&one.name);
    is_listed && !one.reach.looks_outside && !holds_others && below(&rendered.items, folder).all(is_in_place)
}
