//! The limits of Anthropic's skill upload, which the linter and `build --format zip` both apply.

use std::collections::BTreeMap;

use super::PackPath;

pub const MAX_FILES: usize = 200;
const MAX_BYTES: u64 = 30_000_000;

pub fn field_fault(key: &str, value: &str) -> Option<String> {
    match key {
        "name" => {
            let word = ["claude", "anthropic"].into_iter().find(|word| value.to_lowercase().contains(word))?;
            Some(format!("an uploaded skill's name may not hold `{word}`"))
        }
        "description" if value.contains(['<', '>']) => {
            Some("an uploaded skill's description may not hold `<` or `>`".to_owned())
        }
        _ => None,
    }
}

pub fn size_fault(files: usize, bytes: u64) -> Option<String> {
    if files > MAX_FILES {
        return Some(format!("the skill has {files} files, and an upload may have {MAX_FILES}"));
    }
    (bytes > MAX_BYTES).then(|| format!("the skill has {bytes} bytes, and an upload may have 30 MB"))
}

/// The outermost Python packages in a `scripts` folder, each with its number of files, largest first.
pub fn python_packages<'a>(paths: &[&'a PackPath]) -> Vec<(&'a str, usize)> {
    let mut counts = BTreeMap::new();
    // Most skills have no package, and this is the quick way to find that out.
    let has_package = paths.iter().any(|path| path.file_name() == "__init__.py");
    for path in paths.iter().filter(|_| has_package) {
        let Some(package) = path.ancestors().skip_while(|folder| folder.rsplit('/').next() != Some("scripts")).nth(1)
        else {
            continue;
        };
        let (count, has_init) = counts.entry(package).or_insert((0, false));
        *count += 1;
        *has_init |= path.below(package) == Some("__init__.py");
    }
    let mut packages: Vec<_> =
        counts.into_iter().filter(|(_, (_, has_init))| *has_init).map(|(folder, (count, _))| (folder, count)).collect();
    packages.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    packages
}

/// The fewest files that a zip of these can have: `build` packs a Python package into two files when it must.
pub fn file_count<'a>(paths: impl IntoIterator<Item = &'a PackPath>) -> usize {
    let paths: Vec<_> = paths.into_iter().collect();
    paths.len() - python_packages(&paths).iter().map(|(_, count)| count.saturating_sub(2)).sum::<usize>()
}
