//! Finds the credentials that stand as plain text in an object of any kind: in `env` entries, in a ConfigMap's keys, and
//! in URLs.
//!
//! Every mirrored object comes through here, so the text is searched for a few marks, and not walked.

use std::ops::Range;

use memchr::memmem::Finder;
use moorline_sdk::json::{Json, value_len};

use crate::credentials::{HIDDEN, HIDDEN_BASE64};
use crate::names::Names;

/// Text within a JSON string, and what is to stand there.
pub type Edit = (Range<usize>, &'static str);

pub struct Literals {
    names: Names,
    env: Finder<'static>,
    /// None if the passwords in URLs are to stay.
    url: Option<Finder<'static>>,
}

impl Literals {
    pub fn new(names: Names, hides_url_passwords: bool) -> Self {
        let url = hides_url_passwords.then(|| Finder::new("://"));
        Self { names, env: Finder::new(r#""env""#), url }
    }

    /// Those of the `env` entries and URLs, at any depth.
    pub fn anywhere(&self, text: &[u8]) -> Vec<Edit> {
        let mut edits = Vec::new();
        for at in self.env.find_iter(text) {
            let after_key = text[at + self.env.needle().len()..].trim_ascii_start();
            let Some(value) = after_key.strip_prefix(b":").map(<[u8]>::trim_ascii_start) else {
                continue;
            };
            let env = Json::new(&value[..value_len(value).unwrap_or_default()]);
            let listed =
                env.elements().filter_map(|entry| Some((entry.get("name")?, entry.get("value")?)));
            // Custom kinds often have a map in place of the list.
            edits.extend(self.named(text, listed.chain(env.entries()), HIDDEN));
        }
        for at in self.url.iter().flat_map(|url| url.find_iter(text)) {
            edits.extend(url_password(text, at + "://".len()).map(|range| (range, HIDDEN)));
        }
        edits
    }

    pub fn of_config_map(&self, config_map: Json<'_>) -> Vec<Edit> {
        let parts = [("data", HIDDEN), ("binaryData", HIDDEN_BASE64)];
        let parts = parts.into_iter().filter_map(|(key, it)| Some((config_map.get(key)?, it)));
        parts.flat_map(|(part, it)| self.named(config_map.bytes(), part.entries(), it)).collect()
    }

    /// The values are slices of `text`.
    fn named<'a>(
        &self,
        text: &[u8],
        entries: impl Iterator<Item = (Json<'a>, Json<'a>)>,
        replacement: &'static str,
    ) -> impl Iterator<Item = Edit> {
        entries.filter_map(move |(name, value)| {
            let content = value.bytes().strip_prefix(b"\"")?.strip_suffix(b"\"")?;
            let is_hidden = is_literal(content) && self.names.is_credential(&name.as_str()?);
            let start = content.as_ptr().addr() - text.as_ptr().addr();
            is_hidden.then_some((start..start + content.len(), replacement))
        })
    }
}

/// Not a switch, and not a reference to another variable.
fn is_literal(value: &[u8]) -> bool {
    let is_variable =
        |name: &[u8]| name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte));
    let inside = |open: &[u8], close: &[u8]| value.strip_prefix(open)?.strip_suffix(close);
    let is_reference = inside(b"$(", b")").or(inside(b"${", b"}")).is_some_and(is_variable);
    !is_reference && !matches!(value, b"" | b"true" | b"false")
}

/// What stands between the first `:` and the last `@` of the authority that begins at `start`.
fn url_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    let mut end = start;
    loop {
        match text[end..] {
            // Go writes `&`, `<` and `>` this way.
            [b'\\', b'u', ..] => end += 2,
            [] | [b'"' | b'\\' | b'/' | b' ', ..] => break,
            _ => end += 1,
        }
    }
    let authority = &text[start..end];
    let at = memchr::memrchr(b'@', authority)?;
    let colon = memchr::memchr(b':', &authority[..at])?;
    is_literal(&authority[colon + 1..at]).then_some(start + colon + 1..start + at)
}

/// `text` with the edits made. Of two that overlap, the one that starts first counts.
pub fn splice(text: &[u8], mut edits: Vec<Edit>, out: &mut Vec<u8>) {
    edits.sort_by_key(|(range, _)| range.start);
    let mut copied = 0;
    for (range, replacement) in edits {
        if range.start >= copied {
            out.extend_from_slice(&text[copied..range.start]);
            out.extend_from_slice(replacement.as_bytes());
            copied = range.end;
        }
    }
    out.extend_from_slice(&text[copied..]);
}
