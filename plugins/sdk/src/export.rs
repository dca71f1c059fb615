//! What the export macros expand to: the glue between the generated traits and the SDK's own.

use std::any::Any;
use std::cell::RefCell;

use serde::de::DeserializeOwned;

pub use crate::bindings::declarations::exports::moorline::plugin::declarations::{
    Directions, Guest as Declarations,
};
use crate::bindings::filter::exports::moorline::plugin::filter::Direction;
pub use crate::bindings::lifecycle::exports::moorline::plugin::lifecycle::{
    Guest as Lifecycle, Manifest,
};
use crate::{Error, GroupKind, Result};

thread_local! {
    static PLUGIN: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Implements the generated trait of whichever world `T` is for.
pub struct Exported<T>(T);

pub fn manifest(
    package: &str,
    version: &str,
    description: &str,
    matches: Vec<GroupKind>,
) -> Manifest {
    let name = package.strip_prefix("moorline-plugin-").unwrap_or(package);
    Manifest {
        name: name.into(),
        version: version.into(),
        description: description.into(),
        matches,
    }
}

pub fn directions(list: &[Direction]) -> Directions {
    let flag = |direction: &Direction| match direction {
        Direction::Inbound => Directions::INBOUND,
        Direction::Outbound => Directions::OUTBOUND,
    };
    list.iter().map(flag).collect()
}

pub fn configure<S: DeserializeOwned, T: 'static>(
    settings: &str,
    new: fn(S) -> Result<T>,
) -> Result<(), String> {
    let plugin = crate::parse_settings(settings).and_then(new).map_err(explain)?;
    PLUGIN.set(Some(Box::new(plugin)));
    Ok(())
}

pub(crate) fn with_plugin<T: 'static, R>(call: impl FnOnce(&mut T) -> R) -> R {
    PLUGIN.with_borrow_mut(|plugin| {
        call(
            plugin
                .as_mut()
                .and_then(|plugin| plugin.downcast_mut())
                .expect("the host calls `configure` first"),
        )
    })
}

/// An error and its causes, on one line.
pub(crate) fn explain(error: Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export_world {
    ($plugin:ty, $world:path, $interface:ident, $export:ident, $matches:expr) => {
        $crate::__export_world!($plugin, $world, $interface, $export, $matches, []);
    };
    ($plugin:ty, $world:path, $interface:ident, $export:ident, $matches:expr, $directions:expr) => {
        const _: () = {
            struct Lifecycle;

            impl $crate::export::Lifecycle for Lifecycle {
                fn describe() -> $crate::export::Manifest {
                    let name = env!("CARGO_PKG_NAME");
                    let version = env!("CARGO_PKG_VERSION");
                    $crate::export::manifest(name, version, env!("CARGO_PKG_DESCRIPTION"), $matches)
                }

                fn configure(
                    settings: ::std::string::String,
                ) -> ::std::result::Result<(), ::std::string::String> {
                    $crate::export::configure(&settings, <$plugin as $world>::new)
                }
            }

            impl $crate::export::Declarations for Lifecycle {
                fn supported_directions() -> $crate::export::Directions {
                    $crate::export::directions(&$directions)
                }

                fn settings_schema() -> ::std::option::Option<::std::string::String> {
                    <$plugin as $world>::settings_schema().map(::std::convert::Into::into)
                }
            }

            // Keeps the plugin from looking like dead code where nothing is exported.
            const _: fn() -> $crate::export::Manifest =
                <Lifecycle as $crate::export::Lifecycle>::describe;

            #[cfg(target_arch = "wasm32")]
            #[allow(unsafe_code)]
            const _: () = {
                $crate::bindings::lifecycle::export_lifecycle_interface!(
                    Lifecycle with_types_in $crate::bindings::lifecycle
                );
                $crate::bindings::declarations::export_declarations_interface!(
                    Lifecycle with_types_in $crate::bindings::declarations
                );
            };
        };
        $crate::__export_interface!($plugin, $interface, $export);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export_interface {
    ($plugin:ty, $interface:ident, $export:ident) => {
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            type World = $crate::export::Exported<$plugin>;
            $crate::bindings::$interface::$export!(World with_types_in $crate::bindings::$interface);
        };
    };
}
