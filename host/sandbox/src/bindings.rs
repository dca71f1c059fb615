//! Rust types for `wit/`.

wasmtime::component::bindgen!({
    path: "../../wit",
    // One world with every interface gives one set of types. Each export is looked up on its own.
    inline: "
        package moorline:host;
        world everything {
            include moorline:plugin/capabilities@1.2.0;
            import moorline:plugin/counters@1.2.0;
            import moorline:plugin/lookup@1.2.0;
            import moorline:plugin/question@1.2.0;
            import moorline:plugin/requests@1.2.0;
            export moorline:plugin/lifecycle@1.2.0;
            export moorline:plugin/declarations@1.2.0;
            export moorline:plugin/inspection@1.2.0;
            export moorline:plugin/interpretation@1.2.0;
            export moorline:plugin/scoring@1.2.0;
            export moorline:plugin/filter@1.2.0;
            export moorline:plugin/gate@1.2.0;
            export moorline:plugin/delivery@1.2.0;
            export moorline:plugin/store@1.2.0;
            export moorline:plugin/sharing@1.2.0;
            export moorline:plugin/history@1.2.0;
            export moorline:plugin/grouping@1.2.0;
        }
    ",
    world: "moorline:host/everything",
    imports: {
        "moorline:plugin/lookup.find": async,
        "moorline:plugin/requests.send": async,
        "moorline:plugin/sql.begin": async,
        "moorline:plugin/sql.scrub": async,
        "moorline:plugin/sql.[method]transaction.query": async,
        "moorline:plugin/sql.[method]transaction.batch": async,
        "moorline:plugin/sql.[method]transaction.by-columns": async,
        "moorline:plugin/sql.[static]transaction.commit": async,
    },
    exports: { default: async },
    additional_derives: [PartialEq],
    with: { "moorline:plugin/sql.transaction": Handle },
});

use moorline_core::resource::ResourceType;

pub use self::moorline::plugin as imports;

/// The plain data that crosses into and out of plugins.
pub mod wit {
    pub use super::exports::moorline::plugin::{
        declarations, delivery, filter, gate, grouping, history, inspection, interpretation,
        lifecycle, scoring, sharing, store,
    };
    pub use super::moorline::plugin::lookup;
    pub use super::moorline::plugin::types::{Header, Member};
}

/// A guest's handle on a transaction. It carries only a serial number, so one kept past its call is merely stale.
pub struct Handle;

/// Each optional interface of storage repeats the record.
macro_rules! convert_types {
    ($($interface:ident),*) => {$(
        impl From<&ResourceType> for wit::$interface::ResourceType {
            fn from(resource: &ResourceType) -> Self {
                let ResourceType { group, version, plural } = resource.clone();
                Self { group, version, plural }
            }
        }

        impl From<wit::$interface::ResourceType> for ResourceType {
            fn from(resource: wit::$interface::ResourceType) -> Self {
                Self { group: resource.group, version: resource.version, plural: resource.plural }
            }
        }
    )*};
}

convert_types!(store, sharing, history, grouping);
