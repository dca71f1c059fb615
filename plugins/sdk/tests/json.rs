//! The JSON reader agrees with serde_json, and survives anything else.

use moorline_sdk::json::{Json, ObjectWriter, value_len};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn value() -> impl Strategy<Value = Value> {
    let text = || r#"[a-c"\\{}\[\],: \né😀\x00]{0,20}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|number| Value::from(f64::from(number) / 4.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 48, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

fn rebuild(json: Json<'_>) -> Value {
    if json.is_object() {
        json.entries().map(|(key, value)| (key.as_str().unwrap(), rebuild(value))).collect()
    } else if json.is_array() {
        json.elements().map(rebuild).collect()
    } else {
        json.as_str().map_or_else(|| serde_json::from_slice(json.bytes()).unwrap(), Value::from)
    }
}

fn visit(json: Json<'_>) -> usize {
    let _ = json.as_str();
    json.entries().map(|(_, value)| value).chain(json.elements()).map(visit).sum::<usize>() + 1
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn reading_agrees_with_serde_json(value in value()) {
        for text in [format!("{value}"), format!(" {value:#}\r\n")] {
            let json = Json::new(text.as_bytes());
            prop_assert_eq!(&rebuild(json), &value);
            for (key, inner) in value.as_object().into_iter().flatten() {
                prop_assert_eq!(&rebuild(json.get(key).unwrap()), inner);
            }
        }
    }

    #[test]
    fn a_value_that_is_cut_off_has_no_length(value in value()) {
        let text = format!("{value},").into_bytes();
        prop_assert_eq!(value_len(&text), Some(text.len() - 1));
        for end in 0..text.len() - 1 {
            prop_assert_eq!(value_len(&text[..end]), None);
        }
    }

    #[test]
    fn copying_every_entry_gives_the_same_object(value in value().prop_filter("objects", Value::is_object)) {
        let text = format!("{value:#}");
let mut out = Vec::new();
        let mut writer = ObjectWriter::new(&mut out);
        Json::new(text.as_bytes()).entries().for_each(|(key, value)| writer.copy(key, value));
        writer.end();
        prop_assert_eq!(serde_json::from_slice::<Value>(&out).unwrap(), value);
    }

    #[test]
    fn text_that_is_not_json_yields_no_more_values_than_it_has_bytes(text in r#"[{\[][a1"\\{}\[\],: ]{0,40}"#) {
        prop_assert!(visit(Json::new(text.as_bytes())) <= text.len());
    }
}
