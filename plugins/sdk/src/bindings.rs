//! The generated bindings. Each exported interface is bound apart, so that all worlds share one set of types.

#![allow(missing_docs, unsafe_code, clippy::all)]

pub mod imports {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-imports;
            world imports {
                import moorline:plugin/types@1.2.0;
                import moorline:plugin/counters@1.2.0;
                import moorline:plugin/lookup@1.2.0;
                import moorline:plugin/question@1.2.0;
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

pub mod history {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-history; world only-history { export moorline:plugin/history@1.2.0; }",
        additional_derives: [PartialEq, Eq, PartialOrd, Ord],
        export_macro_name: "export_history_interface",
        pub_export_macro: true,
    });
}

pub mod grouping {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-grouping; world only-grouping { export moorline:plugin/grouping@1.2.0; }",
        additional_derives: [PartialEq, Eq, PartialOrd, Ord],
        export_macro_name: "export_grouping_interface",
        pub_export_macro: true,
    });
}

pub mod declarations {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-declarations; world only-declarations { export moorline:plugin/declarations@1.2.0; }",
        additional_derives: [PartialEq],
        export_macro_name: "export_declarations_interface",
        pub_export_macro: true,
    });
}

pub mod interpretation {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-interpretation; world only-interpretation { export moorline:plugin/interpretation@1.2.0; }",
        additional_derives: [PartialEq],
        export_macro_name: "export_interpretation_interface",
        pub_export_macro: true,
    });
}

pub mod scoring {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-scoring; world only-scoring { export moorline:plugin/scoring@1.2.0; }",
        with: { "moorline:plugin/types@1.2.0": crate::bindings::imports::moorline::plugin::types },
        additional_derives: [PartialEq],
        export_macro_name: "export_scoring_interface",
        pub_export_macro: true,
    });
}

pub mod inspection {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package moorline:sdk-inspection; world only-inspection { export moorline:plugin/inspection@1.2.0; }",
        with: { "moorline:plugin/types@1.2.0": crate::bindings::imports::moorline::plugin::types },
        additional_derives: [PartialEq],
        export_macro_name: "export_inspection_interface",
        pub_export_macro: true,
    });
}
