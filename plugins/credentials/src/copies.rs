//! Recognises a copy of an object, or a patch, that gives a value to a credential. Tools keep those in annotations.

use crate::Names;
use crate::assignments::is_name_byte;

/// A patch can reach into these by an index or a key, and so set a credential without naming one.
const PLACES: [&str; 5] = ["env", "args", "command", "data", "stringData"];

/// Whether the text, in JSON or YAML, has an entry with a `value`, and with a `name` or `path` that may be a credential's.
pub fn set_credential(text: &str, names: &Names) -> bool {
    text.split(['{', '}']).flat_map(|part| part.split("- ")).any(|entry| {
        let words =
            || entry.split(|letter| !u8::try_from(letter).is_ok_and(|it| is_name_byte(&it)));
        let has = |word| words().any(|it| it == word);
        let has_credential = || words().any(|word| names.is_credential(word));
        has("value")
            && if has("path") {
                PLACES.into_iter().any(has) || has_credential()
            } else {
                has("name") && has_credential()
            }
    })
}
