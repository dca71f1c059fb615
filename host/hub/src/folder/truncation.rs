//! Tells a file whose writer stopped part of the way, although what it left still parses. It does no I/O.
//!
//! A file that ends after a whole line looks the same as one whose last lines were deleted on purpose, so it counts as whole.

use moorline_core::id::Id;
use moorline_core::json_text::JsonText;
use serde_json::Value;

pub const CUT_OFF: &str = "it looks cut off in the middle of a line; write it again, or end it with a line break if it is whole";

/// For a file that has lost its last line break: whether it has only lost its end, from within an object.
pub fn is_cut_off(objects: &[(Id, JsonText)], earlier: &[(Id, JsonText)]) -> bool {
    let Some((last, others)) = objects.split_last() else { return false };
    let Some((_, whole)) = earlier.get(others.len()) else { return false };
    let [last, whole] = [&last.1, whole].map(JsonText::parse);
    others.iter().zip(earlier).all(|(one, other)| one.0 == other.0)
        && last != whole
        && is_part(&last, &whole)
}

fn is_part(part: &Value, whole: &Value) -> bool {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    match (part, whole) {
        (Value::Null, _) => true,
        (Value::Object(map), _) => {
            map.iter().all(|(key, it)| whole.get(key).is_some_and(|whole| is_part(it, whole)))
        }
        (Value::Array(items), Value::Array(all)) => {
            items.len() <= all.len() && items.iter().zip(all).all(|(it, whole)| is_part(it, whole))
        }
        // The start of a key reads as text.
        (Value::String(start), Value::Object(map)) => map.keys().any(|key| key.starts_with(start)),
        _ => text(whole).starts_with(&text(part)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::folder::manifest::{Namespaces, parse};
    use crate::folder::tree::as_text;

    #[test]
    fn only_a_file_that_ends_within_an_object_is_cut_off() {
        let map = |name| {
            format!(
                "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  host: db.internal\n  port: 5432\n"
            )
        };
        let whole = map("first") + &map("second");
        let read = |text: &str| as_text(parse(text, Namespaces::only("")).unwrap());
        let up_to = |end: &str| whole[..whole.find(end).unwrap() + end.len()].to_owned();
        for (case, text, want) in [
            ("in a value", up_to("db.int"), true),
            ("in a number", up_to("54"), true),
            ("in a key", up_to("  ho"), true),
            ("in the last name", up_to("sec"), true),
            ("after an object", up_to("5432"), false),
            ("edited", whole.replace("db.", "other."), false),
            ("unchanged", whole.clone(), false),
        ] {
            assert_eq!(is_cut_off(&read(text.trim_end()), &read(&whole)), want, "{case}");
        }
    }
}
