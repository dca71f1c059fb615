//! What must hold for every condition and object.

use moorline_query::*;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const PATHS: [&str; 7] =
    ["spec.a", "spec.a.b", "spec.a[]", "spec.a[].b", "spec.b[1]", "spec['c.d']", "spec"];

fn text() -> impl Strategy<Value = String> {
    let long = "x".repeat(600);
    select(
        ["", "x", "1", "true", "a/b", "é,=\\", "(opaque)", "\0", &long].map(str::to_owned).to_vec(),
    )
}

/// JSON text, with repeated keys.
fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let entry = (select(&["a", "b", "c.d"][..]), value)
        .prop_map(|(key, value)| format!("\"{key}\": {value}"));
    vec(entry, 0..4).prop_map(|entries| format!("{{{}}}", entries.join(",")))
}

fn string() -> impl Strategy<Value = String> {
    text().prop_map(|text| serde_json::to_string(&text).unwrap())
}

fn value() -> impl Strategy<Value = String> {
    prop_oneof![string(), select(&["null", "1", "true"][..]).prop_map(str::to_owned)]
        .prop_recursive(2, 8, 3, |inner| {
            prop_oneof![
                object(inner.clone()),
                vec(inner, 0..3).prop_map(|items| format!("[{}]", items.join(",")))
            ]
        })
}

fn document() -> impl Strategy<Value = String> {
    (object(value()), string(), any::<bool>(), object(value())).prop_map(
        |(labels, uid, controls, spec)| {
            let owners = format!(r#"[{{"uid":{uid},"controller":{controls}}}]"#);
            format!(
                r#"{{"metadata":{{"labels":{labels},"ownerReferences":{owners}}},"spec":{spec}}}"#
            )
        },
    )
}

fn test() -> impl Strategy<Value = Test> {
    prop_oneof![
        Just(Test::Exists),
        Just(Test::Missing),
        btree_set(text(), 1..3).prop_map(Test::In),
        btree_set(text(), 1..3).prop_map(Test::NotIn),
        (-1..3i64).prop_map(Test::GreaterThan),
    ]
}

fn condition() -> impl Strategy<Value = Condition> {
    prop_oneof![
        1 => btree_set(text(), 0..3).prop_map(Condition::OwnedBy),
        2 => (select(&["a", "c.d"][..]), test()).prop_map(|(key, test)| Condition::Label(key.into(), test)),
        4 => (select(&PATHS[..]), test()).prop_map(|(path, test)| Condition::Field(path.parse().unwrap(), test)),
    ]
}

fn meets(condition: &Condition, json: &str) -> bool {
    let key = Key { member: "m".into(), namespace: "n".into(), name: "o".into() };
    Matcher::new(&Filter { conditions: vec![condition.clone()], ..Filter::everything() })
        .matches(&key, json.as_bytes())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_term_test_agrees_with_the_evaluator(condition in condition(), json in document()) {
        let indexed = PATHS.map(|path| path.parse().unwrap());
        let terms = terms(json.as_bytes(), &indexed);
        prop_assert!(terms.is_sorted_by(|left, right| left < right));
        if let Some(test) = condition.term_test(&indexed) {
            let has = |value| test.values.as_ref().is_none_or(|values| values.contains(value));
            let found = terms.iter().any(|(name, value)| *name == test.name && has(value));
            prop_assert_eq!(found != test.negated, meets(&condition, &json));
        }
    }

    #[test]
    fn how_json_spells_a_string_changes_no_answer(condition in condition(), json in document()) {
        for (plain, escaped) in [("x", "\\u0078"), ("/", "\\/"), ("é", "\\u00e9"), ("\"a\"", "\"\\u0061\"")] {
            prop_assert_eq!(meets(&condition, &json.replace(plain, escaped)), meets(&condition, &json));
        }
    }

    #[test]
    fn a_field_condition_reads_back_as_written(path in "\\PC{1,3}", test in test()) {
        if let Ok(path) = format!("a[\"{path}\"][]").parse() {
            let condition = Condition::Field(path, test);
            prop_assert_eq!(parse_field_selector(&condition.to_string()), Ok(vec![condition]));
        }
    }
}
