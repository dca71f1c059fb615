//! Finds the credentials that stand as plain text in an object of any kind: in `env` entries, in a ConfigMap's keys, and
//! in URLs.
//!
//! Every mirrored object comes through here, so the text is searched for a few marks, and not walked.

use std::ops::Range;

use memchr::memmem::Finder;
use moorline_sdk::json::{Json, value_len};

use crate::{HIDDEN, HIDDEN_BASE64, Names};

/// Text within a JSON string, and what is to stand there.
pub type Edit = (Range<usize>, &'static str);

pub struct Literals {
    names: Names,
    env: Finder<'static>,
    /// The end of the first line of a key in PEM.
    private_key: Finder<'static>,
    /// None if the passwords in URLs are to stay.
    url: Option<Finder<'static>>,
}

impl Literals {
    pub fn new(names: Names, hides_url_passwords: bool) -> Self {
        let url = hides_url_passwords.then(|| Finder::new("://"));
        Self {
            names,
            env: Finder::new(r#""env""#),
            private_key: Finder::new("PRIVATE KEY-----"),
            url,
        }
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
            let start = at + "://".len();
            let url = &text[start..start + url_len(&text[start..])];
            let ranges = url_password(url).into_iter().chain(self.url_parameters(url));
            edits.extend(ranges.map(|range| (start + range.start..start + range.end, HIDDEN)));
        }
        edits
    }

    /// The values of parameters such as `?password=`.
    fn url_parameters(&self, url: &[u8]) -> Vec<Range<usize>> {
        let Some(query) = memchr::memchr2(b'?', b';', url) else { return Vec::new() };
        let Ok(query) = std::str::from_utf8(&url[query..]) else { return Vec::new() };
        let parameters = query.split(['?', ';', '&']).flat_map(|part| part.split(r"\u0026"));
        let credentials = parameters
            .filter_map(|parameter| parameter.split_once('='))
            .filter(|(name, value)| is_literal(value.as_bytes()) && self.names.is_credential(name));
        let ranges = credentials.map(|(_, value)| {
            let start = value.as_ptr().addr() - url.as_ptr().addr();
            start..start + value.len()
        });
        ranges.collect()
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
            let is_hidden = is_literal(content)
                && (self.names.is_credential(&name.as_str()?)
                    || self.private_key.find(content).is_some());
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

/// A URL that stands in a JSON string ends at a space, at most escapes, or where another begins.
fn url_len(text: &[u8]) -> usize {
    let mut end = 0;
    loop {
        match text[end..] {
            // Go writes `&`, `<` and `>` this way.
            [b'\\', b'u', ..] => end += 2,
            [] | [b'"' | b'\\' | b' ', ..] | [b':', b'/', b'/', ..] => return end,
            _ => end += 1,
        }
    }
}

/// What stands between the first `:` and the last `@` of the authority.
fn url_password(url: &[u8]) -> Option<Range<usize>> {
    let authority = &url[..memchr::memchr(b'/', url).unwrap_or(url.len())];
    let colon = memchr::memchr(b':', authority)?;
    // What cannot be a port is a password with a `/` in it.
    let has_slash = || {
        let port = &authority[colon + 1..];
        !port.iter().all(u8::is_ascii_digit) && !port.iter().any(|byte| b"$]{,".contains(byte))
    };
    let at = memchr::memrchr(b'@', authority)
        .or_else(|| memchr::memchr(b'@', url).filter(|_| has_slash()))?;
    is_literal(url.get(colon + 1..at)?).then_some(colon + 1..at)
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
