//! The one evaluator of filters: for what a backend leaves undone, for watches, and to judge backends by.

use memchr::memmem::Finder;
use moorline_sdk::json::Json;

use crate::filter::KeyPart;
use crate::rank::created_at;
use crate::values::{Number, any_at, controllers, first_at, text};
use crate::{Condition, Filter, Key, Path, Scope, Segment, Test};

/// With more alternatives than this, searching the bytes for each costs more than walking the object.
const MAX_NEEDLES: usize = 8;

/// A [`Filter`] prepared for testing many objects.
#[derive(Clone, Debug)]
pub struct Matcher {
    scopes: Vec<Scope>,
    on_key: Vec<Condition>,
    on_body: Vec<Condition>,
    /// A match holds at least one needle of each group, unless it spells one with `\u` escapes.
    needles: Vec<Vec<Finder<'static>>>,
    unicode_escape: Finder<'static>,
}

impl Matcher {
    pub fn new(filter: &Filter) -> Self {
        let (on_key, on_body): (Vec<_>, Vec<_>) =
            filter.conditions.iter().cloned().partition(is_on_key);
        let needles = on_body.iter().flat_map(needles).collect();
        Self {
            scopes: filter.scopes.clone(),
            on_key,
            on_body,
            needles,
            unicode_escape: Finder::new(b"\\u"),
        }
    }

    /// Whether the key is in scope and meets every condition that needs no body.
    pub fn admits_key(&self, key: &Key) -> bool {
        self.scopes.iter().any(|scope| scope.contains(key))
            && self.on_key.iter().all(|condition| holds(condition, key, Json::new(b"")))
    }

    /// Whether [`Self::admits_key`] is not the whole answer.
    pub fn needs_body(&self) -> bool {
        !self.on_body.is_empty()
    }

    /// Whether the object passes the whole filter.
    pub fn matches(&self, key: &Key, json: &[u8]) -> bool {
        self.admits_key(key)
            && self.may_match(json)
            && self.on_body.iter().all(|condition| holds(condition, key, Json::new(json)))
    }

    fn may_match(&self, json: &[u8]) -> bool {
        self.needles.iter().all(|group| group.iter().any(|needle| needle.find(json).is_some()))
            || self.unicode_escape.find(json).is_some()
    }
}

fn is_on_key(condition: &Condition) -> bool {
    match condition {
        Condition::NameIn(_) | Condition::NameContains(_) => true,
        Condition::Field(path, _) => KeyPart::at(path).is_some(),
        _ => false,
    }
}

fn holds(condition: &Condition, key: &Key, object: Json<'_>) -> bool {
    let created = || object.get("metadata").map_or(0, created_at);
    match condition {
        Condition::NameIn(names) => names.contains(&key.name),
        Condition::NameContains(part) => key.name.contains(part.as_str()),
        Condition::CreatedSince(time) => created() >= *time,
        Condition::CreatedBefore(time) => created() < *time,
        Condition::OwnedBy(uids) => object
            .at(&["metadata", "ownerReferences"])
            .is_some_and(|references| controllers(references).any(|uid| uids.contains(&*uid))),
        Condition::Image(image) => image.is_in(object),
        Condition::Label(name, test) => {
            let value = object.at(&["metadata", "labels", name]).filter(|value| !value.is_null());
            // Kubernetes compares labels as integers only.
            let number = |text: &str| text.parse::<i64>().ok().map(Number::from);
            value.is_some_and(|value| accepts(test, text(value).as_deref(), number))
                != is_negative(test)
        }
        Condition::Field(path, test) => match KeyPart::at(path) {
            Some(part) => passes_as_text(test, part.of(key)),
            None => {
                let found = any_at(object, &path.0, &mut |value| {
                    accepts(test, text(value).as_deref(), Number::parse)
                });
                found != is_negative(test)
            }
        },
        Condition::FirstField(paths, test) => {
            let first = paths
                .iter()
                .filter_map(|path| text(first_at(object, &path.0)?))
                .find(|text| !text.is_empty());
            passes_as_text(test, &first.unwrap_or_default())
        }
    }
}

/// Tests a field for which being absent and being empty are the same.
fn passes_as_text(test: &Test, text: &str) -> bool {
    match test {
        Test::Exists | Test::Missing => text.is_empty() == is_negative(test),
        _ => accepts(test, Some(text), Number::parse) != is_negative(test),
    }
}

/// Whether one value is what the test looks for. A negative test passes when no value is.
fn accepts(test: &Test, text: Option<&str>, number: impl Fn(&str) -> Option<Number>) -> bool {
    match test {
        Test::Exists | Test::Missing => true,
        Test::In(values) | Test::NotIn(values) => text.is_some_and(|text| values.contains(text)),
        Test::Matches(pattern) | Test::MatchesNot(pattern) => {
            text.is_some_and(|text| pattern.fits(text))
        }
        Test::GreaterThan(bound) => {
            text.and_then(number).is_some_and(|number| number > Number::from(*bound))
        }
        Test::LessThan(bound) => {
            text.and_then(number).is_some_and(|number| number < Number::from(*bound))
        }
    }
}

fn is_negative(test: &Test) -> bool {
    matches!(test, Test::Missing | Test::NotIn(_) | Test::MatchesNot(_))
}

fn needles(condition: &Condition) -> Vec<Vec<Finder<'static>>> {
    let (key, values) = match condition {
        Condition::OwnedBy(uids) => (None, Some(uids)),
        Condition::Label(_, test) | Condition::Field(_, test) if is_negative(test) => (None, None),
        Condition::Label(key, Test::In(values)) => (Some(key), Some(values)),
        Condition::Label(key, _) => (Some(key), None),
        Condition::Field(path, Test::In(values)) => (last_key(path), Some(values)),
        Condition::Field(path, _) => (last_key(path), None),
        _ => (None, None),
    };
    let values = values.filter(|values| values.len() <= MAX_NEEDLES);
    let values = values.map(|values| values.iter().map(|value| needle(value)).collect());
    values.into_iter().chain(key.map(|key| vec![needle(key)])).collect()
}

fn last_key(path: &Path) -> Option<&String> {
    path.0
        .iter()
        .rev()
        .find_map(|segment| if let Segment::Key(key) = segment { Some(key) } else { None })
}

/// The longest part of `text` for which JSON has no short escape.
fn needle(text: &str) -> Finder<'static> {
    let parts = text.split(|character: char| character.is_control() || "\"\\/".contains(character));
    Finder::new(parts.max_by_key(|part| part.len()).unwrap_or_default()).into_owned()
}
