//! Parses paths such as `spec.containers[].env` and `metadata.annotations['example.com/note']`.

/// Bounds the recursion of the cutter.
const MAX_SEGMENTS: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Segment {
    Key(String),
    Index(usize),
    Each,
}

pub fn parse(text: &str) -> Result<Vec<Segment>, &'static str> {
    let mut rest = text.strip_prefix('.').unwrap_or(text);
    let mut path = Vec::new();
    while path.is_empty() || !rest.is_empty() {
        let segment;
        (segment, rest) = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
            (Some(inside), _) => bracket(inside)?,
            _ if path.is_empty() => key(rest)?,
            (_, Some(after_dot)) => key(after_dot)?,
            _ => return Err("expected `.` or `[` after `]`"),
        };
        path.push(segment);
    }
    if path.len() > MAX_SEGMENTS { Err("it has more than 64 parts") } else { Ok(path) }
}

fn key(text: &str) -> Result<(Segment, &str), &'static str> {
    match text.split_at(text.find(['.', '[']).unwrap_or(text.len())) {
        ("", _) => Err("a key is empty; write a path like `spec.containers[].env`"),
        (key, rest) => Ok((Segment::Key(key.into()), rest)),
    }
}

fn bracket(text: &str) -> Result<(Segment, &str), &'static str> {
    for (open, close) in [('\'', "']"), ('"', "\"]")] {
        if let Some(quoted) = text.strip_prefix(open) {
            let (key, rest) = quoted.split_once(close).ok_or("a quoted key is not closed")?;
            return Ok((Segment::Key(key.into()), rest));
        }
    }
    match text.split_once(']').ok_or("a `[` is not closed")? {
        ("" | "*", rest) => Ok((Segment::Each, rest)),
        (index, rest) => {
            let index = index.parse().map_err(
                |_| "brackets hold a number, a quoted key, or nothing for every element",
            )?;
            Ok((Segment::Index(index), rest))
        }
    }
}
