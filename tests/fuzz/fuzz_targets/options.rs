//! Any query string is refused or understood, and the selectors in it read back as they are written.

#![no_main]

use moorline_query::{Condition, Matcher, Options, parse_field_selector, parse_label_selector};

libfuzzer_sys::fuzz_target!(|query: &str| {
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let pairs: Vec<_> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let Ok(options) = Options::parse(&pairs) else { return };
    for condition in &options.filter.conditions {
        let parse = match condition {
            Condition::Label(..) => parse_label_selector,
            Condition::Field(..) => parse_field_selector,
            _ => continue,
        };
        assert_eq!(parse(&condition.to_string()), Ok(vec![condition.clone()]));
    }
    Matcher::new(&options.filter.for_kind("", "Event"));
});
