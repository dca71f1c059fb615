//! Finds the values that a command line or a configuration file gives to credentials, as in `--password=X`.
//!
//! The text is the content of one JSON string, with its escapes. No range begins or ends inside one.

use std::ops::Range;

use crate::Names;
use crate::literals::is_literal;

/// No name is longer, so a long word is not read again for each sign in it.
const MAX_NAME_LEN: usize = 100;

/// The values of `NAME=VALUE`, `NAME: VALUE` and `--NAME VALUE`.
pub fn values(text: &[u8], names: &Names) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for sign in memchr::memchr3_iter(b'=', b':', b' ', text) {
        if found.last().is_none_or(|last| last.end <= sign) {
            found.extend(value_after(text, sign, names));
        }
    }
    found
}

/// Whether the word is a flag whose value, the next word, is a credential.
pub fn is_credential_flag(word: &[u8], names: &Names) -> bool {
    word.starts_with(b"-") && word.iter().all(is_name_byte) && is_credential(word, names)
}

fn value_after(text: &[u8], sign: usize, names: &Names) -> Option<Range<usize>> {
    let name = name_before(text, sign)?;
    let start = text.len() - text[sign + 1..].trim_ascii_start().len();
    let is_flag = text[name.start] == b'-';
    let is_assignment = match text[sign] {
        b' ' => is_flag && name.end == sign && !matches!(text.get(start), Some(b'-' | b'=')),
        // `token:8080` is an address, and `PASSWORD= run` sets nothing.
        b':' => start > sign + 1 || name.end < sign,
        _ => start == sign + 1 || name.end < sign,
    };
    if !is_assignment || !is_credential(&text[name.clone()], names) {
        return None;
    }
    let before = text[..name.start].trim_ascii_end();
    let starts_line = before.is_empty() || before.ends_with(br"\n");
    let rest = &text[start..];
    let word = start..end_of(text, start, &[b" ", b";", br"\n", br"\r", br"\t", br#"\""#]);
    let value = match [br#"\""#.as_slice(), b"'"].into_iter().find(|it| rest.starts_with(it)) {
        Some(quote) => {
            let start = start + quote.len();
            start..end_of(text, start, &[quote, br"\n"])
        }
        None if starts_line && text[sign] != b' ' && is_value(&text[word.clone()]) => {
            start..end_of(text, start, &[br"\n", br"\r"])
        }
        None => word,
    };
    is_value(&text[value.clone()]).then_some(value)
}

fn name_before(text: &[u8], sign: usize) -> Option<Range<usize>> {
    let before = if text[sign] == b' ' { &text[..sign] } else { text[..sign].trim_ascii_end() };
    let before = before.strip_suffix(br#"\""#).unwrap_or(before);
    let length = before.iter().rev().take(MAX_NAME_LEN).take_while(|it| is_name_byte(it)).count();
    let mut start = before.len() - length;
    // The letter of an escape such as `\n` is no part of the name.
    start += usize::from(before[..start].ends_with(br"\"));
    (start < before.len()).then_some(start..before.len())
}

fn end_of(text: &[u8], start: usize, endings: &[&[u8]]) -> usize {
    let mut end = start;
    while end < text.len() && !endings.iter().any(|ending| text[end..].starts_with(ending)) {
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    end.min(text.len())
}

/// Not a shell's variable, a template's placeholder, or the start of a block.
fn is_value(value: &[u8]) -> bool {
    let is_variable = value.strip_prefix(b"$").is_some_and(|name| {
        name.iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_')
    });
    let is_structure = value.starts_with(b"{{") || matches!(value, b"{" | b"[" | b"|" | b"|-");
    // In JSON, a value with no quotes runs on into what follows it.
    let bare = value.split(|byte| b",}".contains(byte)).next().unwrap_or(value);
    let is_json = matches!(bare, b"true" | b"false" | b"null") || value.starts_with(b"{}");
    is_literal(value) && !is_variable && !is_structure && !is_json
}

pub fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

fn is_credential(name: &[u8], names: &Names) -> bool {
    str::from_utf8(name).is_ok_and(|name| names.is_credential(name.trim_start_matches('-')))
}
