//! Unified diffs.

use std::time::Duration;

use similar::TextDiff;

use crate::lint::rules::secrets;
use crate::pack::text;
use crate::project::changes::FileDiff;

pub fn of_file(file: &FileDiff) -> String {
    unified(&file.old_name, &file.old, &file.new_name, &file.new)
}

/// Line ends are left out of the comparison, and secrets out of the result.
pub fn unified(old_name: &str, old: &[u8], new_name: &str, new: &[u8]) -> String {
    let (old, new) = (text::decode(old), text::decode(new));
    if old.text.contains('\0') || new.text.contains('\0') {
        return format!("Binary files {old_name} and {new_name} differ\n");
    }
    let [old_text, new_text] = [&old, &new].map(|side| secrets::redact(&side.text).replace("\r\n", "\n"));
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old_text, &new_text);
    let mut out = diff.unified_diff().header(old_name, new_name).to_string();
    if old.encoding != new.encoding {
        out += &format!("{new_name}: from {} to {}\n", old.encoding.label(), new.encoding.label());
    }
    if old.text.contains("\r\n") && !new.text.contains("\r\n") && !new.text.is_empty() {
        out += &format!("{new_name}: from CRLF to LF line ends\n");
    }
    out
}
