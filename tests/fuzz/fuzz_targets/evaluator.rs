//! A field selector, a line break, then any bytes. Nothing panics, and on JSON the index agrees with the evaluator.

#![no_main]

use moorline_query::{
    Condition, Filter, Key, Matcher, Rank, Sort, SortKey, parse_field_selector, terms,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return };
    let selector = String::from_utf8_lossy(&input[..end]);
    let json = &input[end + 1..];
    let key = Key { member: "m".into(), namespace: "n".into(), name: "o".into() };
    for condition in parse_field_selector(&selector).unwrap_or_default() {
        let Condition::Field(path, _) = &condition else {
            unreachable!("a field selector holds only fields")
        };
        Rank::of(&[Sort { key: SortKey::Field(path.clone()), descending: false }], &key, 1, json);
        let indexed = [path.clone()];
        let terms = terms(json, &indexed);
        let test = condition.term_test(&indexed);
        let matches = Matcher::new(&Filter { conditions: vec![condition], ..Filter::everything() })
            .matches(&key, json);
        if let Some(test) = test
            && serde_json::from_slice::<serde_json::Value>(json).is_ok()
        {
            let has = |value| test.values.as_ref().is_none_or(|values| values.contains(value));
            assert_eq!(
                terms.iter().any(|(name, value)| *name == test.name && has(value)) != test.negated,
                matches
            );
        }
    }
});
