//! Finds the skills in a tree.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::repair::{self, Loaded, Unreadable};
use super::{Pack, PackPath, RECEIPT_FILE, Result, SKILL_FILE, Tree, name, text};

pub struct Skill {
    pub folder: PackPath,
    /// Its `SKILL.md`, in whatever letter case.
    pub entry: PackPath,
    /// The name that it is installed under.
    pub name: String,
    pub loaded: std::result::Result<Loaded, Unreadable>,
    /// Other folders with the same files.
    pub copies: Vec<PackPath>,
}

impl Skill {
    pub(super) fn read(tree: &Tree, entry: PackPath) -> Result<Self> {
        let folder = entry.parent();
        let folder_name = if folder.is_root() { &tree.name } else { folder.file_name() };
        let loaded = repair::load(&tree.files[&entry].read()?, folder_name);
        let name = loaded.as_ref().map_or_else(|_| name::slug(folder_name), |loaded| loaded.name.clone());
        Ok(Self { folder, entry, name, loaded, copies: Vec::new() })
    }

    pub fn description(&self) -> &str {
        self.loaded.as_ref().map_or("", |loaded| loaded.description.trim())
    }
}

/// The `SKILL.md` of every skill, and the folders set aside as skillpack's own output.
pub(super) fn entries(tree: &Tree) -> Result<(Vec<PackPath>, Vec<PackPath>)> {
    let mut by_folder = BTreeMap::new();
    for path in tree.files.keys().filter(|path| path.file_name().eq_ignore_ascii_case(SKILL_FILE)) {
        // `SKILL.md` sorts before its other spellings.
        by_folder.entry(path.parent()).or_insert(path);
    }
    // `references/skill.md` beside a real skill is a page about skills.
    let has_root_skill = by_folder.contains_key("");
    let mut outer = Vec::new();
    for (folder, &entry) in &by_folder {
        let is_payload = folder.ancestors().any(|above| by_folder.contains_key(above));
        let is_page = entry.file_name() != SKILL_FILE
            && (has_root_skill || matches!(folder.top(), "docs" | "references" | "templates"))
            && !folder.is_root()
            && !text::decode(&tree.files[entry].read()?).text.contains("\ndescription:");
        if !is_payload && !is_page {
            outer.push(entry.clone());
        }
    }
    let installed = installed_folders(tree)?;
    let is_installed = |entry: &PackPath| {
        entry.ancestors().any(|above| installed.binary_search_by(|folder| folder.as_str().cmp(above)).is_ok())
    };
    if outer.iter().all(is_installed) && !outer.is_empty() {
        return Ok((outer, Vec::new()));
    }
    outer.retain(|entry| !is_installed(entry));
    Ok((outer, installed))
}

/// Keeps one of each set of identical skills: a real folder before a link, a visible one before a dot folder.
pub(super) fn collapse_copies(tree: &Tree, mut skills: Vec<Skill>) -> Result<Vec<Skill>> {
    skills.sort_by_key(|skill| (tree.files[&skill.entry].real.is_some(), skill.folder.starts_with('.')));
    let mut kept: Vec<Skill> = Vec::with_capacity(skills.len());
    let mut names = HashMap::new();
    skills.iter().for_each(|skill| *names.entry(skill.name.clone()).or_insert(0) += 1);
    let mut candidates: HashMap<_, Vec<usize>> = HashMap::new();
    'skills: for skill in skills {
        let hash = (names[&skill.name] > 1).then(|| tree.files[&skill.entry].hash()).transpose()?;
        let namesakes = candidates.entry((skill.name.clone(), hash)).or_default();
        for &index in namesakes.iter() {
            if same_files(tree, &kept[index], &skill)? {
                kept[index].copies.push(skill.folder);
                continue 'skills;
            }
        }
        namesakes.push(kept.len());
        kept.push(skill);
    }
    kept.sort_by(|a, b| a.folder.cmp(&b.folder));
    Ok(kept)
}

fn same_files(tree: &Tree, a: &Skill, b: &Skill) -> Result<bool> {
    let (small, large) = if a.folder.is_root() { (b, a) } else { (a, b) };
    // A root skill also holds the rest of the repository, so it need only contain the other's files.
    if !large.folder.is_root() && tree.under(&small.folder).count() != tree.under(&large.folder).count() {
        return Ok(false);
    }
    for (path, file) in tree.under(&small.folder) {
        let twin = tree.get(&large.folder.child(path.below(&small.folder).unwrap_or_default()));
        match twin {
            Some(twin) if twin.size == file.size && twin.read()? == file.read()? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// The folders that a receipt in the tree lists, sorted.
fn installed_folders(tree: &Tree) -> Result<Vec<PackPath>> {
    #[derive(Deserialize)]
    struct Receipt {
        packs: BTreeMap<String, Record>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Record {
        files: BTreeMap<PackPath, IgnoredAny>,
        pending: BTreeMap<PackPath, IgnoredAny>,
    }
    let mut folders = Vec::new();
    for (path, file) in tree.files.iter().filter(|(path, _)| path.file_name() == RECEIPT_FILE) {
        let Ok(receipt) = serde_json::from_str::<Receipt>(&text::decode(&file.read()?).text) else { continue };
        let files = receipt.packs.values().flat_map(|record| record.files.keys().chain(record.pending.keys()));
        folders.extend(files.map(|file| path.parent().child(file.top())));
    }
    folders.sort();
    folders.dedup();
    Ok(folders)
}

impl Pack {
    /// Files that were surely meant as a `SKILL.md`, in folders beside real skills.
    pub fn misnamed_skills(&self) -> Vec<&PackPath> {
        let is_near = |name: &str| {
            ["skill.md.txt", "skill.md.md", "skills.md", "skill.txt", "skill.markdown"]
                .iter()
                .any(|near| name.eq_ignore_ascii_case(near))
        };
        self.tree.files.keys().filter(|path| is_near(path.file_name()) && self.is_beside_skills(path)).collect()
    }

    /// Skills that a `.gitignore` hides, beside others that it does not.
    pub fn ignored_skills(&self) -> Vec<&PackPath> {
        self.tree.ignored.iter().filter(|path| path.file_name() == SKILL_FILE && self.is_beside_skills(path)).collect()
    }

    fn is_beside_skills(&self, file: &PackPath) -> bool {
        let above = file.parent().parent();
        file.contains('/')
            && self.skill_containing(file).is_none()
            && self.skills.iter().any(|skill| !skill.folder.is_root() && skill.folder.parent() == above)
    }
}
