//! The files of a new project in each language, with the copy of the SDK and the WIT that this binary carries.

use anyhow::{Result, bail};
use moorline_sandbox::World;

use super::PACKAGE_PREFIX;
use super::input::SAMPLE;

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
    "LICENSE", "src/audit.rs", "src/bindings.rs", "src/counters.rs", "src/export.rs", "src/grouping.rs",
    "src/history.rs", "src/http.rs",
    "src/interpreter.rs", "src/json.rs", "src/json/blocks.rs", "src/label_selector.rs", "src/lib.rs", "src/log.rs",
    "src/lookup.rs", "src/object.rs", "src/pattern.rs", "src/predicate.rs", "src/scorer.rs", "src/selector.rs",
    "src/settings.rs", "src/sharing.rs", "src/sink.rs", "src/sql.rs", "src/storage.rs", "src/storage/step.rs",
    "src/transform.rs",
);
const WIT: Files = carried!("../../../../wit/":
    "audit.wit", "extras.wit", "grouping.wit", "history.wit",
    "interpreter.wit", "lookup.wit", "plugin.wit", "predicate.wit", "scorer.wit",
    "sharing.wit", "sink.wit", "sql.wit", "storage.wit", "transform.wit",
);
const GO_SDK: Files = carried!("../../../../plugins/sdk/go/":
    "go.mod", "counters.go", "http.go", "log.go", "lookup.go", "moorline.go", "settings.go", "internal/abi/abi.go",
    "internal/abi/empty.s", "internal/abi/memory.go", "internal/host/host.go", "internal/host/host_other.go",
    "internal/host/host_wasm.go", "internal/lifecycle/exports.go", "internal/lifecycle/lifecycle.go", "internal/lift/lift.go",
    "interpreter/exports.go", "interpreter/interpreter.go", "predicate/exports.go", "predicate/predicate.go",
    "sink/exports.go", "sink/sink.go", "transform/exports.go", "transform/transform.go",
);
const DIRECTORY_STORE: Files = carried!("../../../../examples/directory-store/": "src/backend.rs", "src/lib.rs", "src/store.rs");
const TYPESCRIPT: Files = carried!("../../../../examples/typescript/": "package.json", "tsconfig.json", "biome.json", "src/registry-label.ts");
const PYTHON: Files = carried!("../../../../examples/python/": "drop_finished.py", "pyproject.toml", "requirements.txt");

/// The world in a Go project's WIT that `moorline plugin build` gives the component.
pub const GO_WORLD: &str = "go-plugin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Ts,
    Python,
}

/// The path and text of every file.
pub fn files(language: Language, world: World, name: &str) -> Result<Vec<(String, String)>> {
    let mut files = match (language, world) {
        (Language::Rust, _) => rust(world, name),
        (Language::Go, _) => go(world, name)?,
        (Language::Ts, World::Transform) => {
            from_example(TYPESCRIPT, "registry-label", name, "/node_modules")
        }
        (Language::Python, World::Transform) => {
            from_example(PYTHON, "drop-finished", name, "/.venv\n__pycache__")
        }
        _ => bail!("only a `transform` project can be made in that language; use Rust or Go"),
    };
    let wit = if language == Language::Rust { &format!("{SDK_FOLDER}/wit") } else { "wit" };
    files.extend(under(wit, WIT));
    files.extend(match world {
        World::Storage => None,
        World::Interpreter => {
            Some(("cache.yaml".into(), include_str!("templates/cache.yaml").into()))
        }
        _ => Some(("pod.yaml".into(), SAMPLE.into())),
    });
    Ok(files)
}

fn under(folder: &str, files: Files) -> impl Iterator<Item = (String, String)> {
    files.iter().map(move |(path, text)| (format!("{folder}/{path}"), (*text).into()))
}

/// The description, the configuration and the Rust source of a world's sample plugin.
fn template(world: World) -> (&'static str, &'static str, Files) {
    macro_rules! template {
        ($name:literal, $description:literal) => {
            (
                $description,
                include_str!(concat!("templates/", $name, ".yaml")),
                &[("src/lib.rs", include_str!(concat!("templates/", $name, ".rs")))],
            )
        };
    }
    match world {
        World::Transform => template!("transform", "Labels every object with a greeting"),
        World::Predicate => {
            template!("predicate", "Keeps bindings away from members that have a label")
        }
        World::Sink => template!("sink", "Logs each change"),
        World::Interpreter => template!("interpreter", "Teaches the host the kind Cache"),
        World::Scorer => template!("scorer", "Prefers the members with the lowest cost"),
        World::Audit => template!("audit", "Finds objects that lack a label"),
        World::Storage => (
            "Keeps a small mirror in one file",
            include_str!("../../../../examples/directory-store/directory-store.yaml"),
            DIRECTORY_STORE,
        ),
    }
}

fn rust(world: World, name: &str) -> Vec<(String, String)> {
    let (description, config, sources) = template(world);
    let dependency = match world {
        World::Storage => {
            r#"postcard = { version = "1", default-features = false, features = ["use-std"] }"#
        }
        _ => r#"serde_json = "1""#,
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
    files.extend(under(SDK_FOLDER, SDK));
    files
}

fn go(world: World, name: &str) -> Result<Vec<(String, String)>> {
    let sources: Files = match world {
        World::Transform => {
            carried!("../../../../plugins/sdk/go/templates/transform/": "main.go", "main_test.go")
        }
        World::Predicate => {
            carried!("../../../../plugins/sdk/go/templates/predicate/": "main.go", "main_test.go")
        }
        World::Interpreter => {
            carried!("../../../../plugins/sdk/go/templates/interpreter/": "main.go", "main_test.go")
        }
        World::Sink => {
            carried!("../../../../plugins/sdk/go/templates/sink/": "main.go", "main_test.go")
        }
        _ => bail!(
            "the Go SDK has the worlds transform, predicate, interpreter and sink; write this one in Rust"
        ),
    };
    let module = format!(
        "module {name}\n\ngo 1.26\n\nrequire moorline.io/sdk v0.0.0\n\nreplace moorline.io/sdk => ./sdk\n"
    );
    let package = WIT[0].1.lines().find(|line| line.starts_with("package ")).unwrap_or_default();
    let imports =
        ["counters", "lookup", "question", "requests"].map(|it| format!("    import {it};\n"));
    let own_world = format!(
        "{package}\n\n/// The component has only those imports that its code calls.\n\
         world {GO_WORLD} {{\n    include {world};\n{}    export declarations;\n}}\n",
        imports.concat()
    );
    let mut files = vec![
        ("go.mod".into(), module),
        (".gitignore".into(), "/*.wasm\n".into()),
        (format!("{name}.yaml"), template(world).1.into()),
        (format!("wit/{GO_WORLD}.wit"), own_world),
    ];
    files.extend(
        sources.iter().map(|&(path, text)| (path.into(), text.replace("plugin-name", name))),
    );
    files.extend(under("sdk", GO_SDK));
    Ok(files)
}

fn from_example(
    example: Files,
    own_name: &str,
    name: &str,
    ignored: &str,
) -> Vec<(String, String)> {
    let adapt = |text: &str| {
        let text = text.replace("../../wit", "wit").replace("drop_finished", "plugin");
        text.replace(own_name, name)
    };
    let mut files: Vec<_> = example.iter().map(|(path, text)| (adapt(path), adapt(text))).collect();
    files.push((".gitignore".into(), format!("{ignored}\n/generated\n/*.wasm\n")));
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
    use std::fs;
    use std::path::Path;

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
    fn every_file_of_the_sdks_and_the_wit_is_carried() {
        let sdk = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins/sdk");
        let carried = under(".", SDK).chain(under("./wit", WIT)).chain(under("./go", GO_SDK));
        let carried: Vec<_> = carried.map(|(path, _)| path).collect();
        for path in ["./src", "./wit", "./go"].iter().flat_map(|folder| files_in(&sdk, folder)) {
            let is_ours_only = path.ends_with("_test.go")
                || ["./go/templates", "./go/examples"].iter().any(|it| path.starts_with(it));
            assert!(is_ours_only || carried.contains(&path), "carry {path}");
        }
    }
}
