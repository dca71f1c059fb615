//! The ways in which Kubernetes writes durations, lists and selectors in a cell.

use crate::field::Field;

pub const NONE: &str = "<none>";
pub const UNKNOWN: &str = "<unknown>";
pub const UNSET: &str = "<unset>";

pub fn or(text: impl Into<String>, fallback: &str) -> String {
    Some(text.into()).filter(|text| !text.is_empty()).unwrap_or_else(|| fallback.to_owned())
}

pub fn join(items: impl IntoIterator<Item = impl Into<String>>, separator: &str) -> String {
    items.into_iter().map(Into::into).collect::<Vec<String>>().join(separator)
}

pub fn commas(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    join(items, ",")
}

/// The first three, and how many more there are.
pub fn abridged(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    let mut items = items.into_iter().fuse();
    let start = commas(items.by_ref().take(3));
    match items.count() {
        0 => start,
        more => format!("{start} + {more} more..."),
    }
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> std::collections::BTreeSet<T> {
    items.into_iter().collect()
}

/// `kind.group`, or the kind alone in the core group.
pub fn qualified(kind: &str, group: &str) -> String {
    if group.is_empty() { kind.to_owned() } else { format!("{kind}.{group}") }
}

pub fn labels(map: Field<'_>) -> String {
    or(commas(map.pairs("").into_iter().map(|(key, value)| format!("{key}={value}"))), NONE)
}

/// A `LabelSelector` in selector syntax; empty if it has no requirement.
pub fn selector(selector: Field<'_>) -> String {
    let exact = selector
        .pairs("matchLabels")
        .into_iter()
        .map(|(key, value)| (key, format!("{key}={value}")));
    let expressions = selector.items("matchExpressions").map(|expression| {
        let key = expression.str("key");
        let values = commas(sorted(expression.each("values", "")));
        let text = match expression.str("operator") {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "DoesNotExist" => format!("!{key}"),
            _ => key.to_owned(),
        };
        (key, text)
    });
    let mut requirements: Vec<_> = exact.chain(expressions).collect();
    requirements.sort_by_key(|(key, _)| *key);
    commas(requirements.into_iter().map(|(_, text)| text))
}

#[cfg(test)]
mod tests {
    use crate::elapsed::duration;

    #[test]
    fn durations_change_unit_at_each_bound() {
        let hour = 3600;
        let day = 86_400;
        for (seconds, want) in [
            (-2, "<invalid>"),
            (-1, "0s"),
            (119, "119s"),
            (120, "2m"),
            (599, "9m59s"),
            (601, "10m"),
            (3 * hour - 1, "179m"),
            (3 * hour + 60, "3h1m"),
            (8 * hour + 60, "8h"),
            (2 * day - 1, "47h"),
            (2 * day + hour, "2d1h"),
            (8 * day + hour, "8d"),
            (729 * day, "729d"),
            (731 * day, "2y1d"),
            (2921 * day, "8y"),
        ] {
            assert_eq!(duration(seconds), want);
        }
    }
}
