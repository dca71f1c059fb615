//! `moorline plugin new`: a working project, with the copy of the SDK and the WIT that this binary carries.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use moorline_core::text;
use moorline_sandbox::World;
use moorline_store::plugins;

use super::project::{self, Language};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What kind of plugin it is
    #[arg(value_parser = PossibleValuesParser::new(World::ALL.map(World::name)).map(world_named))]
    world: World,
    /// The plugin's name, and that of the new folder
    name: String,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    lang: Language,
}

pub fn run(Args { world, name, lang }: Args) -> Result<()> {
    ensure!(
        is_name(&name),
        "`{}` cannot name a plugin; use up to 63 lower-case letters, digits and hyphens, as in `mask-env`",
        text::printable(&name)
    );
    let files = project::files(lang, world, &name)?;
    match fs::create_dir(&name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("`{name}` exists already; choose another name, or run this in another folder")
        }
        made => made.with_context(|| format!("cannot make the folder `{name}`"))?,
    }
    for (path, content) in files {
        let path = Path::new(&name).join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    if plugins::built_in(&name).is_some() {
        eprintln!(
            "note: in a host's plugin folder, {name}.wasm will replace the built-in plugin of that name"
        );
    }
    let trial = match world {
        World::Storage => format!("verify {name}.wasm"),
        World::Interpreter => format!("run {name}.wasm cache.yaml"),
        _ => format!("run {name}.wasm pod.yaml"),
    };
    say!(
        "Made the {world} plugin {name}. Next:\n\n  cd {name}\n  moorline plugin build\n  moorline plugin {trial}"
    )
}

fn world_named(name: String) -> World {
    World::ALL.into_iter().find(|world| world.name() == name).expect("clap has checked it")
}

/// Whether it suits both a Kubernetes object and a crate.
fn is_name(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    name.len() <= 63 && name.split('-').all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_be_a_path_or_break_a_manifest() {
        assert!(is_name("mask-env2"));
        for name in ["", "..", "a/b", "Demo", "a\"b", "a_b", "a-", "é", &"a".repeat(64)] {
            assert!(!is_name(name), "{name}");
        }
    }
}
