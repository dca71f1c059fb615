//! From the bytes of a file to a component that is known to fit one of our worlds.

use moorline_core::crypto::digest;
use moorline_core::text;
use wasmtime::component::{Component, InstancePre};

use crate::cache;
use crate::engine::Sandbox;
use crate::error::{LoadError, MAX_COMPONENT_BYTES, WIT_VERSION, mismatch};
use crate::setup::Grants;
use crate::state::State;
use crate::world::World;

const PACKAGE: &str = "moorline:plugin/";

/// A component that has been compiled and linked, but not yet run.
#[derive(Clone)]
pub struct Compiled {
    pub(super) sandbox: Sandbox,
    pub(super) pre: InstancePre<State>,
    pub(crate) world: World,
    digest: String,
    imports: Vec<String>,
    exports: Vec<String>,
}

impl Sandbox {
    pub async fn compile(
        &self,
        wasm: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Compiled, LoadError> {
        self.compile_as(wasm, None).await
    }

    /// Also takes a component that exports several worlds, if `chosen` is one of them.
    pub async fn compile_as(
        &self,
        wasm: impl AsRef<[u8]> + Send + 'static,
        chosen: Option<World>,
    ) -> Result<Compiled, LoadError> {
        let sandbox = self.clone();
        let compiled =
            tokio::task::spawn_blocking(move || sandbox.compile_here(wasm.as_ref(), chosen)).await;
        compiled.unwrap_or_else(|panic| Err(LoadError::Damaged(panic.to_string())))
    }

    fn compile_here(self, wasm: &[u8], chosen: Option<World>) -> Result<Compiled, LoadError> {
        match wasm {
            _ if wasm.len() > MAX_COMPONENT_BYTES => return Err(LoadError::TooLarge),
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => return Err(LoadError::NotAComponent),
            [0, b'a', b's', b'm', ..] => {}
            _ => return Err(LoadError::NotWasm),
        }
        let digest = digest(wasm);
        let component = cache::compile(&self.0.engine, self.0.cache.as_deref(), wasm, &digest)
            .map_err(|error| {
                LoadError::Damaged(text::printable(&error.root_cause().to_string()))
            })?;
        let (imports, exports) = names(&component);
        if let Some(name) = imports.iter().chain(&exports).find(|name| !is_supported_version(name))
        {
            return Err(LoadError::OtherWitVersion(text::printable(name)));
        }
        let world = world_of(&exports, chosen)?;
        let pre = self.0.linker.instantiate_pre(&component).map_err(mismatch)?;
        Ok(Compiled { sandbox: self, pre, world, digest, imports, exports })
    }
}

impl Compiled {
    pub fn world(&self) -> World {
        self.world
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The interfaces that it imports, with their versions.
    pub fn imports(&self) -> &[String] {
        &self.imports
    }

    pub fn exports(&self) -> &[String] {
        &self.exports
    }

    /// Each import that is refused without a grant, with the name of that grant.
    ///
    /// Files are not among them: standard libraries import `wasi:filesystem` unasked, and without a grant it is empty.
    pub fn grants_needed(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.imports.iter().filter_map(|import| match unversioned(import) {
            "moorline:plugin/sql" => Some((import.as_str(), "sql")),
            "moorline:plugin/lookup" => Some((import.as_str(), "lookups")),
            "wasi:http/outgoing-handler" | "moorline:plugin/requests" => {
                Some((import.as_str(), "http"))
            }
            _ => None,
        })
    }

    pub(super) fn check(&self, wanted: World, grants: &Grants) -> Result<(), LoadError> {
        if self.world != wanted {
            return Err(LoadError::WrongWorld { found: self.world, wanted });
        }
        let lacking = |grant| match grant {
            "sql" => grants.sql.is_empty(),
            "lookups" => grants.lookups.is_empty(),
            _ => grants.http.is_empty(),
        };
        match self.grants_needed().find(|&(_, grant)| lacking(grant)) {
            Some((interface, grant)) => {
                Err(LoadError::NotGranted { interface: text::printable(interface), grant })
            }
            None => Ok(()),
        }
    }
}

fn names(component: &Component) -> (Vec<String>, Vec<String>) {
    let shape = component.component_type();
    let engine = component.engine();
    let imports = shape.imports(engine).map(|(name, _)| name.to_owned()).collect();
    (imports, shape.exports(engine).map(|(name, _)| name.to_owned()).collect())
}

fn unversioned(name: &str) -> &str {
    name.split_once('@').map_or(name, |(interface, _)| interface)
}

fn is_supported_version(name: &str) -> bool {
    let Some((_, version)) = name.strip_prefix(PACKAGE).and_then(|name| name.split_once('@'))
    else {
        return true;
    };
    let mut numbers = version.split('.').map(|number| number.parse::<u64>().ok());
    numbers.next() == Some(Some(WIT_VERSION.0))
        && numbers.next().flatten().is_some_and(|minor| (0..=WIT_VERSION.1).contains(&minor))
}

fn world_of(exports: &[String], chosen: Option<World>) -> Result<World, LoadError> {
    let worlds = exports.iter().filter_map(|export| {
        let interface = unversioned(export).strip_prefix(PACKAGE)?;
        World::ALL.into_iter().find(|world| world.interface() == interface)
    });
    let worlds: Vec<_> = worlds.collect();
    match worlds[..] {
        [world] => Ok(world),
        _ => chosen.filter(|world| worlds.contains(world)).ok_or(LoadError::UnknownWorld),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_component_of_two_worlds_runs_only_as_one_that_is_chosen() {
        let exports =
            ["moorline:plugin/filter@1.0.0", "moorline:plugin/gate@1.0.0"].map(String::from);
        assert_eq!(world_of(&exports, Some(World::Predicate)).unwrap(), World::Predicate);
        assert!(
            world_of(&exports, Some(World::Storage)).is_err() && world_of(&exports, None).is_err()
        );
    }

    #[test]
    fn only_this_wit_version_and_earlier_minor_ones_are_supported() {
        for (name, supported) in [
            ("moorline:plugin/filter@1.0.0", true),
            ("moorline:plugin/filter@1.0.7", true),
            ("moorline:plugin/filter@1.1.0", true),
            ("moorline:plugin/filter@1.2.0", true),
            ("moorline:plugin/filter@1.3.0", false),
            ("moorline:plugin/filter@2.0.0", false),
            ("wasi:io/streams@0.2.6", true),
        ] {
            assert_eq!(is_supported_version(name), supported, "{name}");
        }
    }
}
