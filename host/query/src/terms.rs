//! The facts by which storage can find an object without opening it, and the conditions that they can answer.

use std::collections::BTreeSet;

use moorline_sdk::json::Json;

use crate::filter::KeyPart;
use crate::path::is_label_key;
use crate::values::{any_at, controllers, text};
use crate::{Condition, Path, Segment, Test, image};

const OWNER: &str = "owner";
const IMAGE: &str = "image";
/// Stands for a value that an index cannot hold: an object, an array, long text or text with a NUL.
const OPAQUE: &str = "(opaque)";
const VALUE_BYTES: usize = 512;

/// A test of an object's terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TermTest {
    pub name: String,
    /// The object has a term of that name with one of these values; `None` for any value.
    pub values: Option<Vec<String>>,
    /// Match exactly the objects that would otherwise not match.
    pub negated: bool,
}

/// An object's terms as sorted, distinct pairs of name and value: `label:KEY`, `field:PATH`, `image` and `owner`.
pub fn terms(json: &[u8], indexed: &[Path]) -> Vec<(String, String)> {
    let mut terms = Vec::new();
    let mut wanted: Vec<&Path> = indexed.iter().collect();
    let mut metadata_seen = false;
    for (key, value) in Json::new(json).entries() {
        if !metadata_seen && key.is_str("metadata") {
            metadata_seen = true;
            metadata_terms(value, &mut terms);
        }
        entry_terms(key, value, 0, &mut wanted, &mut terms);
        if metadata_seen && wanted.is_empty() {
            break;
        }
    }
    let repositories = image::repositories(Json::new(json)).into_iter();
    terms.extend(repositories.map(|it| (IMAGE.to_owned(), term_value(Some(&it)))));
    terms.sort_unstable();
    terms.dedup();
    terms
}

fn metadata_terms(metadata: Json<'_>, terms: &mut Vec<(String, String)>) {
    let mut labels = None;
    let mut owners = None;
    for (key, value) in metadata.entries() {
        if key.is_str("labels") {
            labels.get_or_insert(value);
        } else if key.is_str("ownerReferences") {
            owners.get_or_insert(value);
        }
    }
    let mut labels: Vec<_> = labels
        .iter()
        .flat_map(|labels| labels.entries())
        .filter_map(|(key, value)| Some((key.as_str()?, value)))
        .collect();
    // Of a repeated key the evaluator sees the first.
    labels.sort_by(|left, right| left.0.cmp(&right.0));
    labels.dedup_by(|later, earlier| later.0 == earlier.0);
    for (key, value) in labels.iter().filter(|(key, value)| is_label_key(key) && !value.is_null()) {
        terms.push((["label:", key].concat(), term_value(text(*value).as_deref())));
    }
    terms.extend(
        owners
            .into_iter()
            .flat_map(controllers)
            .map(|uid| (OWNER.to_owned(), term_value(Some(&uid)))),
    );
}

/// Takes the paths that continue through this entry out of `wanted`, and follows them together.
fn entry_terms(
    key: Json<'_>,
    value: Json<'_>,
    depth: usize,
    wanted: &mut Vec<&Path>,
    terms: &mut Vec<(String, String)>,
) {
    let mut deeper = Vec::new();
    wanted.retain(|&path| {
        if !matches!(path.0.get(depth), Some(Segment::Key(name)) if key.is_str(name)) {
            return true;
        }
        match &path.0[depth + 1..] {
            [Segment::Key(_), ..] => deeper.push(path),
            rest => {
                any_at(value, rest, &mut |found| {
                    terms.push((format!("field:{path}"), term_value(text(found).as_deref())));
                    false
                });
            }
        }
        false
    });
    let mut entries = value.entries();
    while !deeper.is_empty()
        && let Some((key, value)) = entries.next()
    {
        entry_terms(key, value, depth + 1, &mut deeper, terms);
    }
}

impl TermTest {
    /// Whether a term's value is the object's own, and does not stand for one that an index cannot hold.
    pub fn is_exact_value(value: &str) -> bool {
        value != OPAQUE
    }
}

fn is_indexable(value: &str) -> bool {
    value.len() <= VALUE_BYTES && value != OPAQUE && !value.contains('\0')
}

fn term_value(text: Option<&str>) -> String {
    text.filter(|text| is_indexable(text)).unwrap_or(OPAQUE).to_owned()
}

impl Condition {
    /// The test of [`terms`] that matches exactly the objects that meet this condition, if there is one.
    pub fn term_test(&self, indexed: &[Path]) -> Option<TermTest> {
        let among = |name, values: &BTreeSet<String>, negated| {
            let exact = values.iter().all(|value| is_indexable(value));
            exact.then(|| TermTest {
                name,
                values: Some(values.iter().cloned().collect()),
                negated,
            })
        };
        let (name, test) = match self {
            Self::OwnedBy(uids) => return among(OWNER.to_owned(), uids, false),
            Self::Image(image) if image.is_any_version() => return self.wider_term_test(),
            Self::Label(key, test) if is_label_key(key) => (format!("label:{key}"), test),
            Self::Field(path, test) if indexed.contains(path) && KeyPart::at(path).is_none() => {
                (format!("field:{path}"), test)
            }
            _ => return None,
        };
        match test {
            Test::Exists => Some(TermTest { name, values: None, negated: false }),
            Test::Missing => Some(TermTest { name, values: None, negated: true }),
            Test::In(values) => among(name, values, false),
            Test::NotIn(values) => among(name, values, true),
            Test::GreaterThan(_) | Test::LessThan(_) | Test::Matches(_) | Test::MatchesNot(_) => {
                None
            }
        }
    }

    /// A test that at least the objects that meet this condition pass.
    pub fn wider_term_test(&self) -> Option<TermTest> {
        let Self::Image(image) = self else { return None };
        let repository = image.repository.clone().filter(|it| is_indexable(it))?;
        Some(TermTest { name: IMAGE.into(), values: Some(vec![repository]), negated: false })
    }
}
