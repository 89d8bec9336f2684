//! Lints the pack, then stages it in `$OUT_DIR/pack` for `include_dir!`.

// The validator is the program's own code, of which a build uses only part.
#[allow(dead_code, unused_imports)]
#[path = "src/lint/mod.rs"]
mod lint;
#[allow(dead_code, unused_imports)]
#[path = "src/pack/mod.rs"]
mod pack;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, io};

use pack::manifest::Level;
use pack::{MANIFEST_FILE, Pack, PackPath};

fn main() {
    println!("cargo::rerun-if-env-changed=SKILLPACK_PACK");
    if let Err(error) = embed(&pack_folder()) {
        println!("cargo::error={}", error.to_string().escape_debug());
    }
}

fn pack_folder() -> PathBuf {
    let Some(named) = env::var_os("SKILLPACK_PACK").filter(|named| !named.is_empty()) else { return ".".into() };
    // Cargo runs this script in the crate's folder, and a relative path was typed in the shell's.
    let typed = env::var_os("PWD").map(|shell| Path::new(&shell).join(&named));
    typed.filter(|path| path.exists()).unwrap_or(named.into())
}

fn embed(folder: &Path) -> Result<(), Box<dyn Error>> {
    let pack = Pack::new(pack::walk::read_folder(folder)?)?;
    let watched = match &pack.manifest.include[..] {
        [] => vec!["."],
        included => included.iter().map(String::as_str).chain([MANIFEST_FILE]).collect(),
    };
    for name in watched {
        println!("cargo::rerun-if-changed={}", folder.join(name).display());
    }
    let profile = pack.manifest.lint.profile.as_deref().and_then(lint::Profile::general).unwrap_or_default();
    for found in lint::check(&pack, &profile.with_settings(&pack.manifest)?, &[PackPath::root()])?.diagnostics {
        let path = found.path.on_disk(folder);
        let path = path.strip_prefix(".").unwrap_or(&path).display();
        let text =
            format!("{path}:{}:{}: {} [{}]; {}", found.line, found.column, found.message, found.rule.name, found.help);
        if found.level >= Level::Warning {
            println!("cargo::{}={}", found.level.label(), text.replace(char::is_control, " "));
        }
    }
    Ok(stage(&pack, Path::new(&env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?))?)
}

fn stage(pack: &Pack, out: &Path) -> io::Result<()> {
    let staged = out.join("pack");
    if staged.exists() {
        fs_err::remove_dir_all(&staged)?;
    }
    fs_err::create_dir_all(&staged)?;
    let mut executables = String::new();
    for (path, file) in &pack.tree.files {
        fs_err::create_dir_all(path.parent().on_disk(&staged))?;
        fs_err::write(path.on_disk(&staged), file.read()?)?;
        if file.executable {
            executables += &format!("{path}\n");
        }
    }
    fs_err::write(out.join("name.txt"), &pack.tree.name)?;
    fs_err::write(out.join("executables.txt"), executables)
}
