//! The rules of `docs/architecture.md` that the compiler does not enforce. Cargo already refuses a cycle between crates.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use moorline_tests::paths;
use syn::visit::{self, Visit};

type Module = Vec<String>;
/// For each module, the modules beside it that it or its children use.
type Graph = BTreeMap<Module, BTreeSet<Module>>;

#[test]
fn no_two_modules_of_a_crate_use_each_other() -> Result<()> {
    for source in crates()? {
        let mut files = Vec::new();
        for file in rust_files(&source)? {
            let path = file.strip_prefix(&source)?.with_extension("");
            let module = path.iter().map(|part| part.to_string_lossy().into_owned());
            files.push((module.filter(|part| part != "lib").collect(), fs::read_to_string(&file)?));
        }
        assert_eq!(in_cycles(&files)?, [""; 0], "in {}", source.display());
    }
    Ok(())
}

#[test]
fn a_cycle_is_found_however_its_paths_are_written() -> Result<()> {
    let files = [
        ("a", "use crate::{b::B, d};"),
        ("b", ""),
        ("b/inner", "fn f() { super::super::c::g() }"),
        ("c", "use super::a as first;"),
        ("d", "#[cfg(test)] mod tests { use crate::a; }"),
    ];
    let files =
        files.map(|(path, text)| (path.split('/').map(String::from).collect(), text.into()));
    assert_eq!(in_cycles(&files)?, ["a", "b", "c"]);
    Ok(())
}

#[test]
fn no_crate_has_more_than_a_quarter_of_the_hosts_lines() -> Result<()> {
    let mut sizes = BTreeMap::new();
    for source in crates()? {
        for file in rust_files(&source)? {
            *sizes.entry(source.clone()).or_insert(0) += fs::read_to_string(file)?.lines().count();
        }
    }
    let largest = sizes.values().max().copied().unwrap_or_default();
    assert!(sizes.len() > 4 && largest * 4 <= sizes.values().sum(), "{sizes:#?}");
    Ok(())
}

/// The source folder of each library under `host`.
fn crates() -> Result<Vec<PathBuf>> {
    let folders = fs::read_dir(paths::workspace().join("host"))?.flatten();
    Ok(folders.map(|it| it.path().join("src")).filter(|it| it.join("lib.rs").is_file()).collect())
}

fn rust_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_rust = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "rs");
    Ok(paths::files_under(folder)?.into_iter().filter(is_rust).collect())
}

fn in_cycles(files: &[(Module, String)]) -> Result<Vec<String>> {
    let is_test =
        |module: &Module| module.iter().any(|part| part == "tests" || part == "simulation");
    let mut graph = Graph::new();
    for (module, text) in files.iter().filter(|(module, _)| !is_test(module)) {
        let mut used = UsedPaths { module, paths: Vec::new() };
        used.visit_file(&syn::parse_file(text)?);
        for path in used.paths {
            let common = module.iter().zip(&path).take_while(|(ours, its)| ours == its).count();
            if let (Some(from), Some(to)) = (module.get(..=common), path.get(..=common)) {
                graph.entry(from.to_vec()).or_default().insert(to.to_vec());
            }
        }
    }
    let cyclic = graph.keys().filter(|module| reached_from(&graph, module).contains(module));
    Ok(cyclic.map(|module| module.join("::")).collect())
}

fn reached_from<'a>(graph: &'a Graph, start: &'a Module) -> BTreeSet<&'a Module> {
    let mut reached = BTreeSet::new();
    let mut open = vec![start];
    while let Some(module) = open.pop() {
        open.extend(graph.get(module).into_iter().flatten().filter(|next| reached.insert(*next)));
    }
    reached
}

/// The paths of one file that begin with `crate` or `super`, each from the crate's root. Inline modules are tests.
struct UsedPaths<'a> {
    module: &'a Module,
    paths: Vec<Module>,
}

impl UsedPaths<'_> {
    fn add(&mut self, path: &[String]) {
        let ups = path.iter().take_while(|part| *part == "super").count();
        if path[0] == "crate" {
            self.paths.push(path[1..].to_vec());
        } else if ups > 0 {
            self.paths.push([&self.module[..self.module.len() - ups], &path[ups..]].concat());
        }
    }

    fn add_tree(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let extended = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.add_tree(&extended(&path.ident), &path.tree),
            syn::UseTree::Name(name) => self.add(&extended(&name.ident)),
            syn::UseTree::Rename(rename) => self.add(&extended(&rename.ident)),
            syn::UseTree::Glob(_) => self.add(prefix),
            syn::UseTree::Group(group) => {
                group.items.iter().for_each(|it| self.add_tree(prefix, it))
            }
        }
    }
}

impl Visit<'_> for UsedPaths<'_> {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&path.segments.iter().map(|it| it.ident.to_string()).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }
}
