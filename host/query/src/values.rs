//! What a path finds in an object, and how that reads as text or as a number.

use std::borrow::Cow;

use moorline_sdk::json::Json;
use serde::{Deserialize, Serialize};

use crate::Segment;

/// Whether `accept` holds for some value at `path`. `null` counts as absent.
pub(crate) fn any_at<'a>(
    json: Json<'a>,
    path: &[Segment],
    accept: &mut impl FnMut(Json<'a>) -> bool,
) -> bool {
    match path.split_first() {
        None => !json.is_null() && accept(json),
        Some((Segment::Key(key), rest)) => {
            json.get(key).is_some_and(|value| any_at(value, rest, accept))
        }
        Some((Segment::Index(at), rest)) => {
            json.elements().nth(*at).is_some_and(|value| any_at(value, rest, accept))
        }
        Some((Segment::Each, rest)) => json.elements().any(|value| any_at(value, rest, accept)),
        Some((Segment::Where(field, wanted), rest)) => json
            .elements()
            .any(|value| has_text(value, &field.0, wanted) && any_at(value, rest, accept)),
    }
}

fn has_text(json: Json<'_>, path: &[Segment], wanted: &str) -> bool {
    first_at(json, path).and_then(text).is_some_and(|found| found == wanted)
}

pub(crate) fn first_at<'a>(json: Json<'a>, path: &[Segment]) -> Option<Json<'a>> {
    let mut first = None;
    any_at(json, path, &mut |value| {
        first = Some(value);
        true
    });
    first
}

/// A string's content, or a number or boolean as it is written. Objects and arrays have no text.
pub(crate) fn text(value: Json<'_>) -> Option<Cow<'_, str>> {
    match value.bytes().first()? {
        b'"' => value.as_str(),
        b'{' | b'[' => None,
        _ => std::str::from_utf8(value.bytes()).ok().map(Cow::Borrowed),
    }
}

/// The UIDs of the owner references marked as controller. Kubernetes allows one.
pub(crate) fn controllers(references: Json<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    references
        .elements()
        .filter(|owner| owner.get("controller").is_some_and(|flag| flag.bytes() == b"true"))
        .filter_map(|owner| owner.str("uid"))
}

/// A totally ordered number that keeps 64-bit integers exact: the nearest float, then what rounding lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Number(i64, i64);

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(integer) = text.parse::<i64>() {
            return Some(integer.into());
        }
        if let Ok(integer) = text.parse::<u64>() {
            return Some(integer.into());
        }
        text.parse()
            .ok()
            .filter(|float: &f64| float.is_finite())
            .map(|float| Self(ordered_bits(float), 0))
    }
}

impl<T: Into<i128>> From<T> for Number {
    fn from(integer: T) -> Self {
        let integer = integer.into();
        let nearest = integer as f64;
        Self(ordered_bits(nearest), (integer - nearest as i128) as i64)
    }
}

fn ordered_bits(float: f64) -> i64 {
    let magnitude = float.abs().to_bits() as i64;
    if float < 0.0 { -magnitude } else { magnitude }
}
