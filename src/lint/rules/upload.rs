//! What Anthropic's skill upload refuses beyond the specification.

use super::{Check, Finding, Group, Level, Located, Result, Rule, Shipped, Skill, Subject};
use crate::pack::frontmatter::Frontmatter;
use crate::pack::{SKILL_FILE, upload};

pub(super) static GROUP: Group =
    Group { rules: &[&UPLOAD_REJECTED], checks: &[Check::Fields(check_fields), Check::Shipped(check_size)] };

pub static UPLOAD_REJECTED: Rule = Rule {
    name: "upload-rejected",
    level: Level::Off,
    finds: "`claude` or `anthropic` in a name, angle brackets in a description, a second `SKILL.md`, or over 200 files or 30 MB",
    why: "The upload to claude.ai refuses such a skill. It is an error in the `upload` profile, and off in the others.",
    example: "description: Fills in <form> elements",
    help: "reword it, or make the skill smaller",
};

fn check_fields(_: &Subject, _: &Skill, block: &Frontmatter, found: &mut Vec<Finding>) {
    for field in &block.fields {
        let fault = block.text_of(&field.key).and_then(|value| upload::field_fault(&field.key, value));
        found.extend(fault.map(|fault| UPLOAD_REJECTED.at(field.value_span.clone(), fault)));
    }
}

fn check_size(shipped: &mut Shipped, found: &mut Located) -> Result<()> {
    let Shipped { pack, skill, reach, .. } = *shipped;
    let files: Vec<_> = shipped.own.iter().copied().chain(&reach.shared).collect();
    let bytes = files.iter().map(|path| pack.tree.files[*path].size).sum();
    found.extend(
        upload::size_fault(upload::file_count(files.iter().copied()), bytes)
            .map(|fault| (skill.entry.clone(), UPLOAD_REJECTED.on_file(fault))),
    );
    for &path in files.iter().filter(|path| path.file_name() == SKILL_FILE && ***path != skill.entry) {
        let finding = UPLOAD_REJECTED.on_file("an upload may hold only one SKILL.md");
        found.push((path.clone(), finding.help("rename it; `skillpack build --format zip` does so in its output")));
    }
    Ok(())
}
