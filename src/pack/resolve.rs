//! What a mention refers to.

use super::mention::{Kind, Mention};
use super::{Pack, PackPath, Skill};

#[derive(Debug, PartialEq, Eq)]
pub enum Resolution {
    /// A file or folder of the pack.
    Found(PackPath),
    /// The same, but the mention has its letter case or its slashes wrong.
    Misspelt(PackPath),
    LeavesPack,
    Missing,
}

impl Resolution {
    pub fn path(self) -> Option<PackPath> {
        if let Self::Found(path) | Self::Misspelt(path) = self { Some(path) } else { None }
    }
}

impl Pack {
    /// Tries the file's folder, then the skill's, then, for a path into a shared folder, the pack's root.
    pub fn resolve(&self, skill: &Skill, file: &PackPath, mention: &Mention) -> Resolution {
        if mention.path.is_empty() {
            return Resolution::Found(if mention.has_base { skill.folder.clone() } else { file.clone() });
        }
        let name = mention.path.rsplit(['/', '\\']).find(|name| !matches!(*name, "" | "." | ".."));
        let may_exist = name.is_none_or(|name| self.tree.has_name(name)) || mention.path.ends_with("..");
        let is_path = || mention.kind == Kind::Link || mention.path.contains('/');
        if may_exist {
            let mut candidates = self.candidates(skill, file, mention, &mention.path);
            if let Some(found) = candidates.find(|path| self.tree.exists(path)) {
                return Resolution::Found(found);
            }
        }
        // A word in code that matches some file only by ignoring case is a coincidence, and so is a folder such as `Assets/`.
        if may_exist && !mention.is_guess && is_path() {
            let slashed = mention.path.replace('\\', "/");
            let found = self.candidates(skill, file, mention, &slashed).find_map(|path| self.tree.find_folded(&path));
            if let Some(found) = found.filter(|found| mention.kind == Kind::Link || self.tree.get(found).is_some()) {
                return Resolution::Misspelt(found);
            }
        }
        let start = || if mention.has_base { skill.folder.clone() } else { file.parent() };
        let climbs = mention.path.as_bytes().windows(2).any(|pair| pair == b"..")
            && !mention.path.starts_with('/')
            && start().join(&mention.path.replace('\\', "/")).is_none();
        if climbs { Resolution::LeavesPack } else { Resolution::Missing }
    }

    /// The places where `written` is looked for, in order. One that starts with `/` is from some root above.
    pub fn candidates(
        &self,
        skill: &Skill,
        file: &PackPath,
        mention: &Mention,
        written: &str,
    ) -> impl Iterator<Item = PackPath> {
        let is_shared = |path: &PackPath| self.manifest.shared.iter().any(|shared| path.is_within(shared));
        (if mention.has_base { 2 } else { 0 }..4).filter_map(move |place| match place {
            0 if written.starts_with('/') => {
                let mut roots = [skill.folder.as_str()].into_iter().chain(skill.folder.ancestors().rev()).chain([""]);
                roots.find_map(|root| {
                    PackPath::root().child(root).join(&written[1..]).filter(|path| self.tree.exists(path))
                })
            }
            0 => file.parent().join(written),
            // A page seen through a symbolic link was written for the folder that it really is in.
            1 => self.tree.get(file)?.real.as_ref()?.parent().join(written),
            2 => skill.folder.join(written),
            _ => PackPath::root().join(written).filter(is_shared),
        })
    }
}
