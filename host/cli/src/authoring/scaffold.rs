//! `moorline plugin new`: a working project, with the copy of the SDK and the WIT that this binary carries.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use moorline_core::text;
use moorline_sandbox::World;
use moorline_store::plugins;

use super::PACKAGE_PREFIX;

/// Pairs each path with the text of that file in a folder.
macro_rules! carried {
    ($folder:literal: $($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!($folder, $path)))),+]
    };
}

type Files = &'static [(&'static str, &'static str)];

const SDK_FOLDER: &str = "vendor/moorline-sdk";
const SDK_MANIFEST: &str = include_str!("../../../../plugins/sdk/Cargo.toml");
const SDK: Files = carried!("../../../../plugins/sdk/":
    "LICENSE",
    "src/bindings.rs", "src/export.rs", "src/http.rs", "src/json.rs", "src/json/blocks.rs", "src/lib.rs", "src/log.rs",
    "src/object.rs", "src/pattern.rs", "src/predicate.rs", "src/selector.rs", "src/settings.rs", "src/sharing.rs",
    "src/sink.rs", "src/sql.rs", "src/storage.rs", "src/storage/step.rs", "src/transform.rs",
    "wit/plugin.wit", "wit/predicate.wit", "wit/sharing.wit", "wit/sink.wit", "wit/sql.wit",
    "wit/storage.wit", "wit/transform.wit",
);
const DIRECTORY_STORE: Files = carried!("../../../../examples/directory-store/": "src/backend.rs", "src/lib.rs", "src/store.rs");

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What the plugin does: change or drop objects, hold back bindings, store the mirror, or take its changes
    #[arg(value_parser = PossibleValuesParser::new(World::ALL.map(World::name)).map(world_named))]
    world: World,
    /// The plugin's name, and that of the new folder
    name: String,
}

pub fn run(Args { world, name }: Args) -> Result<()> {
    ensure!(
        is_name(&name),
        "`{}` cannot name a plugin; use up to 63 lower-case letters, digits and hyphens, as in `mask-env`",
        text::printable(&name)
    );
    match fs::create_dir(&name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("`{name}` exists already; choose another name, or run this in another folder")
        }
        made => made.with_context(|| format!("cannot make the folder `{name}`"))?,
    }
    for (path, content) in project(world, &name) {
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

/// The path and text of every file.
fn project(world: World, name: &str) -> Vec<(String, String)> {
    const JSON: &str = r#"serde_json = "1""#;
    const POSTCARD: &str =
        r#"postcard = { version = "1", default-features = false, features = ["use-std"] }"#;
    const POD: (&str, &str) = ("pod.yaml", super::input::SAMPLE);
    let (description, dependency, config, sources): (_, _, _, Files) = match world {
        World::Transform => (
            "Labels every object with a greeting",
            JSON,
            include_str!("templates/transform.yaml"),
            &[("src/lib.rs", include_str!("templates/transform.rs")), POD],
        ),
        World::Predicate => (
            "Keeps bindings away from members that have a label",
            JSON,
            include_str!("templates/predicate.yaml"),
            &[("src/lib.rs", include_str!("templates/predicate.rs")), POD],
        ),
        World::Sink => (
            "Logs each change",
            JSON,
            include_str!("templates/sink.yaml"),
            &[("src/lib.rs", include_str!("templates/sink.rs")), POD],
        ),
        World::Storage => (
            "Keeps a small mirror in one file",
            POSTCARD,
            include_str!("../../../../examples/directory-store/directory-store.yaml"),
            DIRECTORY_STORE,
        ),
    };
    let manifest = format!(
        include_str!("templates/manifest.toml"),
        package = format_args!("{PACKAGE_PREFIX}{name}"),
        description = description,
        sdk = SDK_FOLDER,
        dependency = dependency,
    );
    let mut files = vec![
        ("Cargo.toml".into(), manifest),
        (".gitignore".into(), "/target\n/*.wasm\n".into()),
        (format!("{name}.yaml"), config.into()),
        (format!("{SDK_FOLDER}/Cargo.toml"), standalone_sdk_manifest()),
    ];
    files.extend(sources.iter().map(|&(path, text)| (path.into(), text.into())));
    files.extend(SDK.iter().map(|&(path, text)| (format!("{SDK_FOLDER}/{path}"), text.into())));
    files
}

/// The SDK's own manifest inherits from our workspace, which the copy is not in.
fn standalone_sdk_manifest() -> String {
    let dependencies =
        SDK_MANIFEST.split("\n\n").find(|section| section.starts_with("[dependencies]"));
    format!(
        "[package]\nname = \"moorline-sdk\"\nversion = {:?}\nedition = \"2024\"\nrust-version = {:?}\nlicense = {:?}\n\n{}\n",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_RUST_VERSION"),
        env!("CARGO_PKG_LICENSE"),
        dependencies.unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files_in(root: &Path, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(root.join(folder)).unwrap();
        let paths =
            entries.map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display()));
        paths
            .flat_map(
                |path| if root.join(&path).is_dir() { files_in(root, &path) } else { vec![path] },
            )
            .collect()
    }

    #[test]
    fn every_file_of_the_sdk_and_the_wit_is_carried() {
        let sdk = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins/sdk");
        for path in ["src", "wit"].iter().flat_map(|folder| files_in(&sdk, folder)) {
            assert!(SDK.iter().any(|(carried, _)| *carried == path), "add {path} to `SDK`");
        }
    }

    #[test]
    fn a_name_cannot_be_a_path_or_break_a_manifest() {
        assert!(is_name("mask-env2"));
        for name in ["", "..", "a/b", "Demo", "a\"b", "a_b", "a-", "é", &"a".repeat(64)] {
            assert!(!is_name(name), "{name}");
        }
    }
}
