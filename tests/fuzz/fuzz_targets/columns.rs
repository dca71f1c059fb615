//! Whatever JSONPath a CRD declares, each column gets a cell.

#![no_main]

use moorline_tables::{CrdColumn, Printer};

libfuzzer_sys::fuzz_target!(|path: &str| {
    let object = serde_json::json!({"a": [{"a": "x", "b": 1}, {"a": [true, null], "b": 2.5}], "b": {"a": {}}});
    let column =
        CrdColumn { r#type: "string".into(), json_path: path.into(), ..CrdColumn::default() };
    let printer = Printer::new("example.com", "v1", "Thing", Some(&[column]));
    assert_eq!(printer.cells(&object, jiff::Timestamp::UNIX_EPOCH).len(), printer.columns().len());
});
