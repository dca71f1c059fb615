//! The generated bindings. Each exported interface is bound apart, so that all worlds share one set of types.

#![allow(missing_docs, unsafe_code, clippy::all)]

pub mod imports {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-imports;
            world imports {
                import moorline:plugin/types@1.2.0;
                include moorline:plugin/capabilities@1.2.0;
            }",
        additional_derives: [PartialEq],
        generate_all,
        generate_unused_types: true,
    });
}

pub mod lifecycle {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-lifecycle; world only-lifecycle { export moorline:plugin/lifecycle@1.2.0; }",
        additional_derives: [PartialEq],
        export_macro_name: "export_lifecycle_interface",
        pub_export_macro: true,
    });
}

pub mod filter {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-filter; world only-filter { export moorline:plugin/filter@1.2.0; }",
        with: { "moorline:plugin/types@1.2.0": crate::bindings::imports::moorline::plugin::types },
        additional_derives: [PartialEq],
        export_macro_name: "export_filter_interface",
        pub_export_macro: true,
    });
}

pub mod gate {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-gate; world only-gate { export moorline:plugin/gate@1.2.0; }",
        with: { "moorline:plugin/types@1.2.0": crate::bindings::imports::moorline::plugin::types },
        additional_derives: [PartialEq],
        export_macro_name: "export_gate_interface",
        pub_export_macro: true,
    });
}

pub mod delivery {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-delivery; world only-delivery { export moorline:plugin/delivery@1.2.0; }",
        with: { "moorline:plugin/types@1.2.0": crate::bindings::imports::moorline::plugin::types },
        additional_derives: [PartialEq],
        export_macro_name: "export_delivery_interface",
        pub_export_macro: true,
    });
}

pub mod store {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-store; world only-store { export moorline:plugin/store@1.2.0; }",
        additional_derives: [PartialEq, Eq, PartialOrd, Ord, Hash],
        export_macro_name: "export_store_interface",
        pub_export_macro: true,
    });
}

pub mod sharing {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-sharing; world only-sharing { export moorline:plugin/sharing@1.2.0; }",
        additional_derives: [PartialEq],
        export_macro_name: "export_sharing_interface",
        pub_export_macro: true,
    });
}
