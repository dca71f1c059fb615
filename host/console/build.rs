//! Lists the files in `web`, so that each is embedded as it is written.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=web");
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("web");
    let mut entries = Vec::new();
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.strip_prefix(&root).map_err(io::Error::other)?;
            if path.is_dir() {
                folders.push(path);
            } else if !name.to_string_lossy().ends_with(".d.ts") {
                entries.push(format!("({name:?}, include_bytes!({path:?})),"));
            }
        }
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("files.rs"), format!("&[{}]", entries.concat()))
}
