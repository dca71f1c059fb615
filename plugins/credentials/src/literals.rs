//! Finds the credentials that stand as plain text in an object of any kind: in `env` entries, command lines,
//! annotations, ConfigMaps and URLs.
//!
//! Every mirrored object comes through here, so the text is searched for a few marks, and not walked.

use std::ops::Range;

use memchr::memmem::{self, Finder};
use moorline_sdk::json::{Json, value_len};

use crate::{HIDDEN, HIDDEN_BASE64, HIDDEN_NUMBER, Names, assignments, copies};

/// How a compressed copy of an object starts. It cannot be searched.
const GZIP_IN_BASE64: &[u8] = b"H4sI";

/// Text within a JSON string, and what is to stand there.
pub type Edit = (Range<usize>, &'static str);

pub struct Literals {
    names: Names,
    env: Finder<'static>,
    command_lines: [Finder<'static>; 2],
    annotations: Finder<'static>,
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
            command_lines: [r#""args""#, r#""command""#].map(Finder::new),
            annotations: Finder::new(r#""annotations""#),
            private_key: Finder::new("PRIVATE KEY-----"),
            url,
        }
    }

    /// Those of the `env` entries, command lines, annotations and URLs, at any depth.
    pub fn anywhere(&self, text: &[u8]) -> Vec<Edit> {
        let mut edits = Vec::new();
        // Custom kinds and mistaken manifests have a map or a text in place of a list, or of its entries.
        for env in values_under(&self.env, text) {
            env.elements()
                .chain([env])
                .for_each(|entry| edits.extend(self.of_variable(text, entry)));
        }
        for at in self.url.iter().flat_map(|url| url.find_iter(text)) {
            let start = at + "://".len();
            let url = &text[start..start + url_len(&text[start..])];
            let ranges = url_password(url).into_iter().chain(self.url_parameters(url));
            edits.extend(ranges.map(|range| (start + range.start..start + range.end, HIDDEN)));
        }
        // Go writes the address of a MySQL server as `USER:PASSWORD@tcp(HOST)`.
        for at in self.url.iter().flat_map(|_| memchr::memchr_iter(b'(', text)) {
            let password = text[..at].strip_suffix(b"@tcp").and_then(mysql_password);
            edits.extend(password.map(|range| (range, HIDDEN)));
        }
        for words in self.command_lines.iter().flat_map(|key| values_under(key, text)) {
            let mut previous: &[u8] = b"";
            for word in words.elements().chain([words]).filter_map(content_of) {
                let is_value = assignments::is_credential_flag(previous, &self.names)
                    && is_literal(word)
                    && !word.starts_with(b"-");
                edits.extend(self.within(text, word, is_value.then_some(HIDDEN)));
                previous = word;
            }
        }
        for (_, annotation) in values_under(&self.annotations, text).flat_map(Json::entries) {
            edits.extend(self.of_annotation(text, annotation));
        }
        edits
    }

    /// It is judged by its own text, since it may outlast the value that it has recorded. Its key says little: `auth-secret`
    /// names a Secret.
    fn of_annotation(&self, text: &[u8], annotation: Json<'_>) -> Vec<Edit> {
        let Some(content) = content_of(annotation) else { return Vec::new() };
        let is_copy = memmem::find(content, b"value").is_some()
            && annotation.as_str().is_some_and(|it| copies::set_credential(&it, &self.names));
        let is_hidden = is_copy
            || content.starts_with(GZIP_IN_BASE64)
            || self.private_key.find(content).is_some();
        self.within(text, content, is_hidden.then_some(HIDDEN))
    }

    fn of_variable(&self, text: &[u8], entry: Json<'_>) -> Vec<Edit> {
        match (content_of(entry), entry.get("name").zip(entry.get("value"))) {
            (Some(assignment), _) => self.within(text, assignment, None),
            (_, Some(variable)) => self.named(text, [variable].into_iter(), HIDDEN).collect(),
            _ => self.named(text, entry.entries(), HIDDEN).collect(),
        }
    }

    /// Replaces the whole of `content`, a slice of `text`, or else the values that it assigns to credentials.
    fn within(&self, text: &[u8], content: &[u8], whole: Option<&'static str>) -> Vec<Edit> {
        let start = content.as_ptr().addr() - text.as_ptr().addr();
        if let Some(replacement) = whole {
            return vec![(start..start + content.len(), replacement)];
        }
        let values = assignments::values(content, &self.names).into_iter();
        values.map(|range| (start + range.start..start + range.end, HIDDEN)).collect()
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
        let edits = entries.filter_map(move |(name, value)| {
            let Some(content) = content_of(value) else {
                let start = value.bytes().as_ptr().addr() - text.as_ptr().addr();
                let is_hidden = value.bytes().first()?.is_ascii_digit()
                    && self.names.is_credential(&name.as_str()?);
                return is_hidden
                    .then(|| vec![(start..start + value.bytes().len(), HIDDEN_NUMBER)]);
            };
            let is_hidden = is_literal(content)
                && (self.names.is_credential(&name.as_str()?)
                    || self.private_key.find(content).is_some());
            let is_text = replacement == HIDDEN;
            (is_hidden || is_text)
                .then(|| self.within(text, content, is_hidden.then_some(replacement)))
        });
        edits.flatten()
    }
}

fn values_under<'a>(key: &'a Finder, text: &'a [u8]) -> impl Iterator<Item = Json<'a>> {
    key.find_iter(text).filter_map(|at| {
        let after_key = text[at + key.needle().len()..].trim_ascii_start();
        let value = after_key.strip_prefix(b":")?.trim_ascii_start();
        Some(Json::new(&value[..value_len(value)?]))
    })
}

fn content_of(string: Json<'_>) -> Option<&[u8]> {
    string.bytes().strip_prefix(b"\"")?.strip_suffix(b"\"")
}

/// `before` ends with `USER:PASSWORD`.
fn mysql_password(before: &[u8]) -> Option<Range<usize>> {
    let word = before.iter().rposition(|byte| b"\" (".contains(byte))?;
    let start = word + memchr::memchr(b':', &before[word..])? + 1;
    let password = &before[start..];
    (is_literal(password) && !password.starts_with(b"//")).then_some(start..before.len())
}

/// Not a switch, and not a reference to another variable.
pub(crate) fn is_literal(value: &[u8]) -> bool {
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
