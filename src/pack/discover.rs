//! Finds the skills in a tree.

use std::collections::{BTreeMap, HashMap, HashSet};

use gray_matter::{Matter, Pod};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::frontmatter::Head;
use super::repair::{self, Loaded, Unreadable};
use super::{File, Pack, PackPath, RECEIPT_FILE, Result, SKILL_FILE, Tree, limits, name, text, yaml};

/// Folders whose skills are the inputs of tests.
const FIXTURE_FOLDERS: &[&str] =
    &["fixtures", "__fixtures__", "test-fixtures", "test_fixtures", "testdata", "__tests__"];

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
        let file = &tree.files[&entry];
        let loaded = match limits::SKILL_FILE_BYTES.check("it", file.size) {
            Ok(()) => repair::load(&file.read()?, folder_name),
            Err(error) => Err(Unreadable { line: 1, reason: error.to_string() }),
        };
        let name = loaded.as_ref().map_or_else(|_| name::slug(folder_name), |loaded| loaded.name.clone());
        Ok(Self { folder, entry, name, loaded, copies: Vec::new() })
    }

    /// The frontmatter, already parsed, of a `SKILL.md` that needs no repair.
    pub fn head(&self) -> Option<&Head> {
        self.loaded.as_ref().ok()?.head.as_ref()
    }

    pub fn description(&self) -> &str {
        self.loaded.as_ref().map_or("", |loaded| loaded.description.trim())
    }

    /// Whether it is installed only when it is asked for by name: it says that it is internal, or it is a fixture.
    pub fn is_internal(&self) -> bool {
        self.loaded.as_ref().is_ok_and(|loaded| loaded.is_internal) || self.is_fixture()
    }

    /// Whether it is there for the repository's tests. Deeper down, a folder called `test` may be a category of skills.
    pub fn is_fixture(&self) -> bool {
        self.copies.iter().chain([&self.folder]).all(|folder| {
            let mut above = folder.split('/').rev().skip(1);
            folder.starts_with("test/")
                || folder.starts_with("tests/")
                || above.any(|name| FIXTURE_FOLDERS.contains(&name))
        })
    }
}

/// The `SKILL.md` of every skill, and the folders set aside as skillpack's own output.
pub(super) fn entries(tree: &Tree) -> Result<(Vec<PackPath>, HashSet<PackPath>)> {
    let mut by_folder = BTreeMap::new();
    for path in tree.files.keys().filter(|path| path.file_name().eq_ignore_ascii_case(SKILL_FILE)) {
        // `SKILL.md` sorts before its other spellings.
        by_folder.entry(path.parent()).or_insert(path);
    }
    // `references/skill.md` beside a real skill is a page about skills.
    let has_root_skill = by_folder.contains_key("");
    let is_too_large = |entry: &PackPath| tree.files[entry].size > limits::FILE_BYTES.most;
    let mut outer = Vec::new();
    for (folder, &entry) in &by_folder {
        let is_payload = folder.ancestors().any(|above| by_folder.contains_key(above));
        let is_page = entry.file_name() != SKILL_FILE
            && (has_root_skill || matches!(folder.top(), "docs" | "references" | "templates"))
            && !folder.is_root()
            && (is_too_large(entry) || !text::decode(&tree.files[entry].read()?).text.contains("\ndescription:"));
        // `commands/skill.md` is the command `/skill`.
        let is_part = entry.file_name() != SKILL_FILE && matches!(folder.file_name(), "agents" | "commands" | "rules");
        if !is_payload && !is_page && !is_part {
            outer.push(entry.clone());
        }
    }
    let installed = installed_folders(tree)?;
    let is_installed = |entry: &PackPath| entry.ancestors().any(|above| installed.contains(above));
    if outer.iter().all(is_installed) && !outer.is_empty() {
        return Ok((outer, HashSet::new()));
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
        let hash = (names[&skill.name] > 1 && tree.files[&skill.entry].size <= limits::FILE_BYTES.most)
            .then(|| tree.files[&skill.entry].hash())
            .transpose()?;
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
            Some(twin)
                if twin.size == file.size
                    && (file.size > limits::FILE_BYTES.most || twin.read()? == file.read()?) => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// The folders that a receipt in the tree lists.
fn installed_folders(tree: &Tree) -> Result<HashSet<PackPath>> {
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
    let mut folders = HashSet::new();
    for (path, file) in tree.files.iter().filter(|(path, _)| path.file_name() == RECEIPT_FILE) {
        let bytes = file.read()?;
        let Some(receipt) = text::utf8(&bytes).ok().and_then(|text| serde_json::from_str::<Receipt>(text).ok()) else {
            continue;
        };
        let files = receipt.packs.values().flat_map(|record| record.files.keys().chain(record.pending.keys()));
        folders.extend(files.map(|file| path.parent().child(file.top())));
    }
    Ok(folders)
}

impl Pack {
    /// Files that were surely meant as a `SKILL.md`, in folders beside real skills.
    pub fn misnamed_skills(&self) -> Vec<&PackPath> {
        let is_one_of = |found: &str, names: &[&str]| names.iter().any(|name| found.eq_ignore_ascii_case(name));
        let is_near = |(path, file): &(&PackPath, &File)| {
            let name = path.file_name();
            is_one_of(name, &["skill.md.txt", "skill.md.md", "skill.txt", "skill.markdown"])
                // `docs/skills.md` is usually a page about skills.
                || (is_one_of(name, &["skills.md"]) && has_skill_frontmatter(file))
        };
        self.tree
            .files
            .iter()
            .filter(is_near)
            .map(|(path, _)| path)
            .filter(|path| self.is_beside_skills(path))
            .collect()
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

/// Whether a file that is not known to be a skill starts as one does, with a name and a description.
fn has_skill_frontmatter(file: &File) -> bool {
    let Some(bytes) = (file.size <= limits::SKILL_FILE_BYTES.most).then(|| file.read().ok()).flatten() else {
        return false;
    };
    let page = Matter::<yaml::Engine>::new().parse::<Pod>(&text::decode(&bytes).text);
    let fields = page.ok().and_then(|page| page.data?.as_hashmap().ok()).unwrap_or_default();
    fields.contains_key("name") && fields.contains_key("description")
}
