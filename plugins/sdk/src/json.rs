//! Finds values in JSON text without building a tree or copying anything.
//!
//! Parsing a pod into a `serde_json::Value` costs more than everything else that happens to it in the host. This
//! reader only looks for where values start and end, so numbers and unknown fields stay exactly as they were written.
//! It never panics, but it does not validate: on text that is not JSON it ends early or returns pieces that are not
//! JSON either. A filter sees a member's object as the member sent it; the host validates it only before storing it.

mod blocks;

use std::borrow::Cow;

/// Without them, as in a plugin that is built with no `simd128`, going byte by byte is the quicker way.
const HAS_VECTORS: bool =
    cfg!(any(target_feature = "sse2", target_feature = "neon", target_feature = "simd128"));

/// The text of one JSON value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Json<'a>(&'a [u8]);

impl<'a> Json<'a> {
    /// Wraps the text of one value.
    pub fn new(text: &'a [u8]) -> Self {
        Self(text.trim_ascii())
    }

    /// The value's text, as it was written.
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// Whether this is an object.
    pub fn is_object(self) -> bool {
        self.0.first() == Some(&b'{')
    }

    /// Whether this is an array.
    pub fn is_array(self) -> bool {
        self.0.first() == Some(&b'[')
    }

    /// Whether this is `null`.
    pub fn is_null(self) -> bool {
        self.0 == b"null"
    }

    /// The content of a string, with escapes resolved.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if inner.contains(&b'\\') {
            return serde_json::from_slice::<String>(self.0).ok().map(Cow::Owned);
        }
        std::str::from_utf8(inner).ok().map(Cow::Borrowed)
    }

    /// Whether this is a string with exactly this content.
    pub fn is_str(self, text: &str) -> bool {
        // Escapes only ever lengthen the text, so a shorter one cannot match.
        self.0.len() >= text.len() + 2 && self.as_str().is_some_and(|own| own == text)
    }

    /// The keys, still quoted, and values of an object. Anything else has none.
    pub fn entries(self) -> Entries<'a> {
        Entries { rest: self.0.strip_prefix(b"{").unwrap_or_default() }
    }

    /// The elements of an array. Anything else has none.
    pub fn elements(self) -> Elements<'a> {
        Elements { rest: self.0.strip_prefix(b"[").unwrap_or_default() }
    }

    /// The first value under this key.
    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().find(|(name, _)| name.is_str(key)).map(|(_, value)| value)
    }

    /// The value at the end of a path of keys.
    pub fn at(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    /// The string under this key.
    pub fn str(self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.as_str()
    }
}

impl std::fmt::Debug for Json<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(self.0))
    }
}

/// The entries of an object; see [`Json::entries`].
#[derive(Clone)]
pub struct Entries<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for Entries<'a> {
    type Item = (Json<'a>, Json<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        Some((take(&mut self.rest, b',')?, take(&mut self.rest, b':')?))
    }
}

/// The elements of an array; see [`Json::elements`].
#[derive(Clone)]
pub struct Elements<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for Elements<'a> {
    type Item = Json<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        take(&mut self.rest, b',')
    }
}

/// Writes an object entry by entry, from pieces that are already JSON.
pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> ObjectWriter<'a> {
    /// Opens an object at the end of `out`.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, empty: true }
    }

    /// Adds an entry as [`Json::entries`] returned it.
    pub fn copy(&mut self, key: Json<'_>, value: Json<'_>) {
        self.raw_key(key).extend_from_slice(value.0);
    }

    /// Adds an entry whose value is a string.
    pub fn string(&mut self, key: &str, value: &str) {
        write_string(self.key(key), value);
    }

    /// Starts an entry. The caller writes exactly one value to the buffer that is returned.
    pub fn key(&mut self, key: &str) -> &mut Vec<u8> {
        self.separate();
        write_string(self.out, key);
        self.out.push(b':');
        self.out
    }

    /// Like [`Self::key`], for a key as [`Json::entries`] returned it.
    pub fn raw_key(&mut self, key: Json<'_>) -> &mut Vec<u8> {
        self.separate();
        self.out.extend_from_slice(key.0);
        self.out.push(b':');
        self.out
    }

    /// Closes the object.
    pub fn end(self) {
        self.out.push(b'}');
    }

    fn separate(&mut self) {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
    }
}

/// Appends `text` as a JSON string.
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("writing a string to memory cannot fail");
}

/// The length of the value that `text` starts with, or `None` if there is none or `text` ends inside it.
///
/// A number or literal that runs to the end of `text` counts as cut off, since more of it may follow.
pub fn value_len(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'"' => string_end(text, 1),
        b'{' | b'[' if HAS_VECTORS => blocks::container_end(text),
        b'{' | b'[' => container_end(text),
        _ => {
            text.iter().position(|byte| b",:]} \t\r\n".contains(byte)).filter(|&length| length > 0)
        }
    }
}

fn take<'a>(rest: &mut &'a [u8], separator: u8) -> Option<Json<'a>> {
    let text = rest.trim_ascii_start();
    let text = text.strip_prefix(&[separator]).unwrap_or(text).trim_ascii_start();
    let (value, after) = text.split_at(value_len(text)?);
    *rest = after;
    Some(Json(value))
}

fn container_end(text: &[u8]) -> Option<usize> {
    let mut depth = 0usize;
    let mut at = 0;
    loop {
        let byte = *text.get(at)?;
        at += 1;
        match byte {
            b'"' => at = string_end(text, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
}

/// Most strings are short, so this tests eight bytes at a time in line instead of calling `memchr`.
#[inline(always)]
fn string_end(text: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let equal = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    loop {
        while let Some(chunk) = text.get(at..)?.first_chunk() {
            let word = u64::from_le_bytes(*chunk);
            let found = equal(word, b'"') | equal(word, b'\\');
            if found != 0 {
                at += found.trailing_zeros() as usize / 8;
                break;
            }
            at += 8;
        }
        match text.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}
