//! The JSONPath dialect of kubectl and of CRD printer columns.
//!
//! It differs from RFC 9535 where real CRDs depend on it: names may hold `-` and `/`, and `\.` is a dot within a name.

use std::cmp::Ordering;

use serde_json::Value;

const MAX_STEPS: usize = 64;
/// Values visited for one cell. Repeated `..` would otherwise take exponential time.
const MAX_VISITS: usize = 100_000;

#[derive(Debug)]
pub struct JsonPath(Vec<Step>);

#[derive(Debug)]
enum Step {
    Key(String),
    /// Start and end; negative ones count from the end.
    Slice(Option<i64>, Option<i64>, usize),
    Children,
    /// The value itself and everything below it.
    Descendants,
    Union(Vec<Step>),
    /// The elements that have this path, and whose value there compares in one of these ways.
    Filter(JsonPath, Option<(&'static [Ordering], Operand)>),
}

#[derive(Debug)]
enum Operand {
    Literal(Value),
    Path(JsonPath),
}

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = text.trim();
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = step(rest).filter(|_| steps.len() < MAX_STEPS)?;
            steps.extend(step);
            rest = after.trim_start();
        }
        Some(Self(steps))
    }

    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        first(&self.0, root, &mut Walk { visits: MAX_VISITS, all: None })
    }

    /// It takes as long as it takes, so the path must be the user's own.
    pub fn all<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        let mut walk = Walk { visits: usize::MAX, all: Some(Vec::new()) };
        first(&self.0, root, &mut walk);
        walk.all.unwrap_or_default()
    }
}

struct Walk<'a> {
    /// How many more values may be visited.
    visits: usize,
    /// With this, what is found is put here, and the walk goes on.
    all: Option<Vec<&'a Value>>,
}

impl<'a> Walk<'a> {
    fn operand(&mut self, path: &JsonPath, element: &'a Value) -> Option<&'a Value> {
        let all = self.all.take();
        let found = first(&path.0, element, self);
        self.all = all;
        found
    }
}

fn step(text: &str) -> Option<(Option<Step>, &str)> {
    if let Some(after) = text.strip_prefix("..") {
        return Some((
            Some(Step::Descendants),
            if after.starts_with('[') { after } else { &text[1..] },
        ));
    }
    if let Some(inner) = text.strip_prefix("[?(") {
        let (test, after) = inner.split_once(")]")?;
        return Some((Some(filter(test)?), after));
    }
    if let Some(inner) = text.strip_prefix('[') {
        let (choices, after) = inner.split_once(']')?;
        let choices =
            choices.split(',').map(|choice| subscript(choice.trim())).collect::<Option<_>>()?;
        return Some((Some(Step::Union(choices)), after));
    }
    let mut characters = text.strip_prefix('.')?.chars();
    let mut name = String::new();
    while !characters.as_str().starts_with(['.', '[', ']', ',', ' ', '$', '@', '{', '}']) {
        match characters.next() {
            Some('\\') => name.extend(characters.next()),
            Some(character) => name.push(character),
            None => break,
        }
    }
    let step =
        (!name.is_empty()).then(|| if name == "*" { Step::Children } else { Step::Key(name) });
    Some((step, characters.as_str()))
}

fn subscript(text: &str) -> Option<Step> {
    if let Some(name) = unquoted(text) {
        return Some(Step::Key(name.replace("\\.", ".")));
    }
    let bound = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    Some(match text.split(':').collect::<Vec<_>>()[..] {
        ["*"] => Step::Slice(None, None, 1),
        [index] => {
            let index = bound(index)?.unwrap_or(0i64);
            Step::Slice(Some(index), index.checked_add(1).filter(|&end| end != 0), 1)
        }
        [start, end] | [start, end, ""] => Step::Slice(bound(start)?, bound(end)?, 1),
        [start, end, stride] => {
            Step::Slice(bound(start)?, bound(end)?, stride.parse().ok().filter(|&by| by > 0)?)
        }
        _ => return None,
    })
}

fn filter(text: &str) -> Option<Step> {
    use Ordering::{Equal, Greater, Less};
    const OPERATORS: [(&str, &[Ordering]); 6] = [
        ("==", &[Equal]),
        ("!=", &[Less, Greater]),
        ("<=", &[Less, Equal]),
        (">=", &[Greater, Equal]),
        ("<", &[Less]),
        (">", &[Greater]),
    ];
    let relative = |text: &str| JsonPath::parse(text.trim().strip_prefix('@')?);
    let Some(at) = text.find(['=', '!', '<', '>']) else {
        return Some(Step::Filter(relative(text)?, None));
    };
    let (right, accepted) = OPERATORS.into_iter().find_map(|(operator, accepted)| {
        Some((text[at..].strip_prefix(operator)?.trim(), accepted))
    })?;
    let literal = serde_json::from_str(right).ok().or_else(|| unquoted(right).map(Value::from));
    let operand = literal.map(Operand::Literal).or_else(|| relative(right).map(Operand::Path))?;
    Some(Step::Filter(relative(&text[..at])?, Some((accepted, operand))))
}

fn unquoted(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn first<'a>(steps: &[Step], value: &'a Value, walk: &mut Walk<'a>) -> Option<&'a Value> {
    match steps.split_first() {
        None if let Some(all) = &mut walk.all => {
            all.push(value);
            None
        }
        None => Some(value),
        Some((step, rest)) => follow(step, rest, value, walk),
    }
}

fn follow<'a>(
    step: &Step,
    rest: &[Step],
    value: &'a Value,
    walk: &mut Walk<'a>,
) -> Option<&'a Value> {
    walk.visits = walk.visits.checked_sub(1)?;
    let elements = value.as_array().map_or(&[][..], Vec::as_slice);
    let mut children =
        elements.iter().chain(value.as_object().into_iter().flat_map(|map| map.values()));
    match step {
        Step::Key(key) => first(rest, value.get(key)?, walk),
        Step::Slice(start, end, stride) => {
            let mut chosen = slice(elements, *start, *end)?.iter().step_by(*stride);
            chosen.find_map(|element| first(rest, element, walk))
        }
        Step::Children => children.find_map(|child| first(rest, child, walk)),
        Step::Descendants => first(rest, value, walk)
            .or_else(|| children.find_map(|child| follow(step, rest, child, walk))),
        Step::Union(choices) => {
            walk.visits = walk.visits.checked_sub(choices.len())?;
            // One index out of bounds fails them all.
            if choices.iter().any(|it| matches!(*it, Step::Slice(start, end, _) if slice(elements, start, end).is_none())) {
                return None;
            }
            choices.iter().find_map(|choice| follow(choice, rest, value, walk))
        }
        Step::Filter(path, comparison) => elements.iter().find_map(|element| {
            let left = walk.operand(path, element)?;
            if let Some((accepted, operand)) = comparison {
                let right = match operand {
                    Operand::Literal(value) => value,
                    Operand::Path(path) => walk.operand(path, element)?,
                };
                compare(left, right).filter(|ordering| accepted.contains(ordering))?;
            }
            first(rest, element, walk)
        }),
    }
}

fn slice(elements: &[Value], start: Option<i64>, end: Option<i64>) -> Option<&[Value]> {
    let place = |bound: i64| {
        usize::try_from(if bound < 0 { bound + elements.len() as i64 } else { bound }).ok()
    };
    elements.get(start.map_or(Some(0), place)?..end.map_or(Some(elements.len()), place)?)
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_would_take_for_ever_finds_nothing() {
        let deep = (0..100).fold(Value::Null, |inner, _| serde_json::json!({"a": inner}));
        let path = JsonPath::parse(&format!("{}..b", "..a".repeat(20))).unwrap();
        assert_eq!(path.first(&deep), None);
    }
}
