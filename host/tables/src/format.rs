//! The ways in which Kubernetes writes durations, lists and selectors in a cell.

use jiff::Timestamp;

use crate::field::Field;

pub const NONE: &str = "<none>";
pub const UNKNOWN: &str = "<unknown>";
pub const UNSET: &str = "<unset>";

/// The time from `then` to `now` in two or three significant digits, such as `5m30s` or `12d`.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    duration(now.duration_since(then).as_secs())
}

pub fn duration(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    /// Below each bound: the unit, and the smaller one that follows it.
    type Unit = (i64, char);
    const STEPS: [(i64, Unit, Option<Unit>); 8] = [
        (2 * MINUTE, (1, 's'), None),
        (10 * MINUTE, (MINUTE, 'm'), Some((1, 's'))),
        (3 * HOUR, (MINUTE, 'm'), None),
        (8 * HOUR, (HOUR, 'h'), Some((MINUTE, 'm'))),
        (2 * DAY, (HOUR, 'h'), None),
        (8 * DAY, (DAY, 'd'), Some((HOUR, 'h'))),
        (2 * YEAR, (DAY, 'd'), None),
        (8 * YEAR, (YEAR, 'y'), Some((DAY, 'd'))),
    ];
    // A second of clock skew still reads as now.
    if seconds < -1 {
        return "<invalid>".to_owned();
    }
    let seconds = seconds.max(0);
    let (_, (size, unit), smaller) =
        STEPS.into_iter().find(|step| seconds < step.0).unwrap_or((0, (YEAR, 'y'), None));
    match smaller.map(|(smaller, unit)| (seconds % size / smaller, unit)) {
        Some((rest, smaller)) if rest > 0 => format!("{}{unit}{rest}{smaller}", seconds / size),
        _ => format!("{}{unit}", seconds / size),
    }
}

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
        let (key, values) = (expression.str("key"), commas(sorted(expression.each("values", ""))));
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
    use super::duration;

    #[test]
    fn durations_change_unit_at_each_bound() {
        let (hour, day) = (3600, 86_400);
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
