//! Decides which annotations may repeat a credential.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;
use moorline_sdk::json::{Json, write_string};

/// A shorter value, such as `1`, turns up in any text by chance, so it counts only as a whole annotation.
const MIN_SEARCHED_LENGTH: usize = 4;

/// Parts of the keys under which tools keep a copy of the object, which may be compressed or hold earlier values.
const COPY_KEYS: [&str; 4] = [
    "last-applied",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "openshift.io/token-secret.value",
];

/// Text that gives away a copy under any other key.
const COPY_MARKS: [&str; 5] =
    [r#""data""#, "stringData", r#""kubeconfig""#, r#""tokenData""#, r#""keyData""#];

/// The values that were hidden, in each form that an annotation might hold them.
#[derive(Default)]
pub struct Values(BTreeSet<Vec<u8>>);

impl Values {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, value: &str) {
        self.add_text(value);
        self.0.insert(STANDARD.encode(value).into());
        if let Some(decoded) =
            STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok())
        {
            self.add_text(&decoded);
        }
    }

    fn add_text(&mut self, text: &str) {
        let mut quoted = Vec::new();
        write_string(&mut quoted, text.trim());
        self.0.extend([text.trim().into(), quoted[1..quoted.len() - 1].into()]);
    }

    pub fn may_be_in(&self, key: Json<'_>, annotation: Json<'_>) -> bool {
        let (Some(key), Some(text)) = (key.as_str(), annotation.as_str()) else {
            return !annotation.is_null();
        };
        let repeats = |value: &Vec<u8>| match value.len() {
            0 => false,
            1..MIN_SEARCHED_LENGTH => text.trim().as_bytes() == value,
            _ => memmem::find(text.as_bytes(), value).is_some(),
        };
        COPY_KEYS.iter().any(|part| key.contains(part))
            || COPY_MARKS.iter().any(|mark| text.contains(mark))
            || self.0.iter().any(repeats)
    }
}
