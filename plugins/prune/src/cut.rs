//! Cuts paths out of JSON text in one pass.
//!
//! Every object goes through here, so no byte is read twice, and what follows the last top-level key that a path
//! names is copied unread.

use std::ops::Range;

use moorline_sdk::json::{Json, value_len};

use crate::path::Segment;

/// The object without the values at `paths`, or `None` if it has none of them.
pub fn without(object: &[u8], paths: &[Vec<Segment>]) -> Result<Option<Vec<u8>>, &'static str> {
    let mut cutter = Cutter { text: object, at: 0, cuts: Vec::new() };
    let paths: Vec<_> = paths.iter().map(Vec::as_slice).collect();
    cutter.value(&paths, Place::Top).ok_or("the object is not JSON")?;
    if cutter.cuts.is_empty() {
        return Ok(None);
    }
    let mut kept = Vec::with_capacity(object.len());
    let mut from = 0;
    for cut in cutter.cuts {
        kept.extend_from_slice(&object[from..cut.start]);
        from = cut.end;
    }
    kept.extend_from_slice(&object[from..]);
    Ok(Some(kept))
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    Metadata,
    Elsewhere,
}

struct Cutter<'a> {
    text: &'a [u8],
    at: usize,
    /// In order, and never overlapping.
    cuts: Vec<Range<usize>>,
}

impl<'a> Cutter<'a> {
    /// Moves past one value, noting the cuts inside it. Returns whether they leave it empty.
    fn value(&mut self, paths: &[&[Segment]], place: Place) -> Option<bool> {
        let close = match self.peek()? {
            b'{' if !paths.is_empty() => b'}',
            b'[' if !paths.is_empty() => b']',
            _ => return self.token().map(|_| false),
        };
        self.at += 1;
        let mut index = 0;
        let mut kept = 0;
        let mut unmet = paths.len();
        loop {
            let start = self.at;
            if self.peek()? == close {
                self.at += 1;
                return Some(index > 0 && kept == 0);
            }
            if index > 0 {
                self.expect(b',')?;
            }
            let after_comma = self.at;
            let earlier_cuts = self.cuts.len();
            if index > 0 && kept == 0 {
                // Everything before is gone, so this comma goes even if the item stays.
                self.cuts.push(start..after_comma);
            }
            let key = if close == b'}' { Some(self.key()?) } else { None };
            let inner: Vec<_> = paths.iter().filter_map(|path| follow(path, key, index)).collect();
            if self.item(key, &inner, place)? {
                kept += 1;
            } else {
                self.cuts.truncate(earlier_cuts);
                self.cuts.push(start..self.at);
            }
            index += 1;
            unmet = unmet.saturating_sub(inner.len());
            if place == Place::Top && key.is_some() && unmet == 0 && kept > 0 {
                return Some(false);
            }
        }
    }

    /// Moves past the value of an entry or element, and returns whether it stays.
    fn item(&mut self, key: Option<Json<'_>>, paths: &[&[Segment]], within: Place) -> Option<bool> {
        if paths.is_empty() || paths.iter().any(|path| path.is_empty()) {
            return self.token().map(|_| paths.is_empty());
        }
        let is = |name| key.is_some_and(|key| key.is_str(name));
        let place =
            if within == Place::Top && is("metadata") { Place::Metadata } else { Place::Elsewhere };
        let emptied = self.value(paths, place)?;
        // An API server leaves these out when they are empty.
        Some(!(emptied && within == Place::Metadata && (is("annotations") || is("labels"))))
    }

    fn key(&mut self) -> Option<Json<'a>> {
        let key = self.token()?;
        self.expect(b':').map(|()| key)
    }

    fn token(&mut self) -> Option<Json<'a>> {
        self.peek()?;
        let rest = &self.text[self.at..];
        let length = value_len(rest)?;
        self.at += length;
        Some(Json::new(&rest[..length]))
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    fn peek(&mut self) -> Option<u8> {
        while self.text.get(self.at)?.is_ascii_whitespace() {
            self.at += 1;
        }
        Some(self.text[self.at])
    }
}

/// What remains of a path inside the entry with this key, or the element with this index.
fn follow<'p>(path: &'p [Segment], key: Option<Json<'_>>, index: usize) -> Option<&'p [Segment]> {
    let (first, rest) = path.split_first()?;
    let leads_here = match (first, key) {
        (Segment::Key(name), Some(key)) => key.is_str(name),
        (Segment::Index(wanted), None) => *wanted == index,
        (Segment::Each, None) => true,
        _ => false,
    };
    leads_here.then_some(rest)
}
