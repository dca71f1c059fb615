//! Reads and writes paths such as `metadata.annotations['a.io/b']` and `spec.containers[].image`.

use std::fmt;
use std::str::FromStr;

use crate::error::{OptionError, quoted};
use crate::{Path, Segment, limits};

impl Path {
    /// The path through these object keys.
    pub fn of_keys<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self(keys.into_iter().map(|key| Segment::Key(key.to_owned())).collect())
    }

    /// Whether the path goes through exactly these object keys.
    pub(crate) fn is<'a>(&'a self, keys: impl IntoIterator<Item = &'a str>) -> bool {
        let own = self
            .0
            .iter()
            .map(|segment| if let Segment::Key(key) = segment { Some(key.as_str()) } else { None });
        own.eq(keys.into_iter().map(Some))
    }
}

impl FromStr for Path {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        parse_path(text).map_err(|problem| OptionError::new("path", problem))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if is_label_key(key) && !key.contains('.') => {
                    write!(out, "{}{key}", if position == 0 { "" } else { "." })?;
                }
                Segment::Key(key) if key.contains('\'') => write!(out, "[\"{key}\"]")?,
                Segment::Key(key) => write!(out, "['{key}']")?,
                Segment::Index(index) => write!(out, "[{index}]")?,
                Segment::Each => out.write_str("[]")?,
                Segment::Where(path, value) if is_label_value(value) => {
                    write!(out, "[{path}={value}]")?
                }
                Segment::Where(path, value) => write!(out, "[{path}={}]", in_quotes(value))?,
            }
        }
        Ok(())
    }
}

pub(crate) fn parse_path(text: &str) -> Result<Path, String> {
    segments(text).map(Path).map_err(|problem| format!("in the path {}, {problem}", quoted(text)))
}

fn segments(text: &str) -> Result<Vec<Segment>, String> {
    if outside_brackets(text).any(|(_, character)| is_delimiter(character)) {
        return Err("spaces and the characters = ! ( ) , < > are allowed only within [ ]".into());
    }
    let mut rest = text.strip_prefix('.').unwrap_or(text);
    let mut segments = Vec::new();
    loop {
        let (segment, after) = segment(rest)?;
        if segments.is_empty() && !matches!(segment, Segment::Key(_)) {
            return Err("an index must follow a name, as in spec.containers[0]".into());
        }
        if segments.len() == limits::PATH_SEGMENTS {
            return Err(format!("there are more than {} segments", limits::PATH_SEGMENTS));
        }
        segments.push(segment);
        rest = match after.chars().next() {
            None => return Ok(segments),
            Some('.') => &after[1..],
            Some('[') => after,
            Some(_) => return Err(format!("a dot is missing before {}", quoted(after))),
        };
    }
}

fn segment(text: &str) -> Result<(Segment, &str), String> {
    const UNCLOSED: &str = "a [ is not closed; add ]";
    if let Some(inner) = text.strip_prefix('[') {
        if inner.starts_with(['\'', '"']) {
            let (segment, after) = quoted_name(inner)?;
            return Ok((segment, after.strip_prefix(']').ok_or(UNCLOSED)?));
        }
        let (index, after) = inner.split_once(']').ok_or(UNCLOSED)?;
        if let Some((field, _)) = index.split_once('=') {
            let (value, after) = element_value(inner[field.len() + 1..].trim_start_matches('='))?;
            let field = Path::of_keys(field.trim().split('.'));
            if !field.0.iter().all(|it| matches!(it, Segment::Key(key) if is_label_key(key))) {
                return Err(format!(
                    "{} picks no element; write one like [type=Ready]",
                    quoted(index)
                ));
            }
            return Ok((
                Segment::Where(field, value),
                after.trim_start().strip_prefix(']').ok_or(UNCLOSED)?,
            ));
        }
        return match (index, index.parse()) {
            ("" | "*", _) => Ok((Segment::Each, after)),
            (_, Ok(index)) => Ok((Segment::Index(index), after)),
            _ => Err(format!(
                "{} is no index; write [0], [], [type=Ready] or ['name']",
                quoted(index)
            )),
        };
    }
    if text.starts_with(['\'', '"']) {
        return quoted_name(text);
    }
    let (name, after) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    match name {
        "" => Err("a name is missing".into()),
        _ if is_label_key(name) => Ok((Segment::Key(name.to_owned()), after)),
        _ => Err(format!(
            "{} is not a plain name; if the key is spelled so, write it as ['name']",
            quoted(name)
        )),
    }
}

fn element_value(text: &str) -> Result<(String, &str), String> {
    let (bare, after) = text.split_at(text.find(']').unwrap_or(text.len()));
    if text.trim_start().starts_with(QUOTES) {
        unquote(text.trim_start())
    } else if bare.trim().contains(is_delimiter) {
        Err(format!(
            "an element is picked by one field, and a value such as {} needs quotes",
            quoted(bare)
        ))
    } else {
        Ok((bare.trim().into(), after))
    }
}

pub(crate) const QUOTES: [char; 2] = ['\'', '"'];

/// Reads a value that starts with a quote. A backslash before that quote or another backslash makes it plain text.
pub(crate) fn unquote(text: &str) -> Result<(String, &str), String> {
    let mut characters = text.chars();
    let quote = characters.next().unwrap_or('"');
    let mut value = String::new();
    loop {
        match characters.next().ok_or_else(|| format!("a {quote} is not closed"))? {
            '\\' if characters.as_str().starts_with([quote, '\\']) => {
                value.extend(characters.next())
            }
            character if character == quote => return Ok((value, characters.as_str())),
            character => value.push(character),
        }
    }
}

pub(crate) fn in_quotes(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
}

/// The characters that are not within `[ ]`, each with its place.
pub(crate) fn outside_brackets(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut is_within = false;
    let mut quote = None;
    let mut is_value = false;
    let mut is_escaped = false;
    text.char_indices().filter(move |&(_, character)| {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' if quote.is_some() && is_value => is_escaped = true,
            _ if quote.is_some() => quote = quote.filter(|it| *it != character),
            '\'' | '"' if is_within => quote = Some(character),
            '=' if is_within => is_value = true,
            '[' => (is_within, is_value) = (true, false),
            ']' => is_within = false,
            _ => return !is_within,
        }
        false
    })
}

/// The items of a list of paths with commas.
pub(crate) fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let commas = outside_brackets(text).filter(|(_, character)| *character == ',');
    let ends = commas.map(|(place, _)| place).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

fn quoted_name(text: &str) -> Result<(Segment, &str), String> {
    let (quote, inner) = text.split_at(1);
    match inner.split_once(quote) {
        None => Err(format!("a {quote} is not closed")),
        Some(("", _)) => Err("a quoted name is empty".into()),
        Some((name, after)) => Ok((Segment::Key(name.to_owned()), after)),
    }
}

/// Kubernetes' qualified name: an optional DNS subdomain and a slash, then a name.
pub(crate) fn is_label_key(key: &str) -> bool {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let is_dns_label =
        |part: &str| is_word(part, |byte| byte == b'-') && !part.contains(char::is_uppercase);
    !name.is_empty()
        && is_label_value(name)
        && prefix.is_none_or(|prefix| prefix.len() <= 253 && prefix.split('.').all(is_dns_label))
}

pub(crate) fn is_label_value(value: &str) -> bool {
    value.is_empty() || value.len() <= 63 && is_word(value, |byte| b"-_.".contains(&byte))
}

fn is_word(text: &str, allowed_inside: impl Fn(u8) -> bool) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|&byte| byte.is_ascii_alphanumeric() || allowed_inside(byte))
}

pub(crate) fn is_delimiter(character: char) -> bool {
    character.is_ascii_whitespace() || "=!(),<>".contains(character)
}
