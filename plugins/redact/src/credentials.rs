//! Knows where each kind keeps credentials, and rewrites an object without them.

use moorline_credentials::{Edit, HIDDEN, HIDDEN_BASE64, Literals, splice};
use moorline_sdk::json::{Json, ObjectWriter, write_string};
use moorline_sdk::{Header, Result};

use crate::annotations::Values;

const MAX_EMBEDDING_DEPTH: usize = 8;

/// What to do with a value.
pub enum Rule {
    Keep,
    /// Replace it with this text.
    Hide(&'static str),
    /// Replace each of its values with this text.
    HideEach(&'static str),
    /// Follow these rules for the keys that they name.
    Inside(Fields),
    /// It is a list of whole objects.
    Embedded,
}

type Fields = &'static [(&'static str, Rule)];

const SECRET: Fields =
    &[("data", Rule::HideEach(HIDDEN_BASE64)), ("stringData", Rule::HideEach(HIDDEN))];
const WORK: Fields =
    &[("spec", Rule::Inside(&[("workload", Rule::Inside(&[("manifests", Rule::Embedded)]))]))];
const LIST: Fields = &[("items", Rule::Embedded)];
const PEDIA_CLUSTER: Fields = &[(
    "spec",
    Rule::Inside(&[
        ("kubeconfig", Rule::Hide(HIDDEN_BASE64)),
        ("tokenData", Rule::Hide(HIDDEN_BASE64)),
        ("certData", Rule::Hide(HIDDEN_BASE64)),
        ("keyData", Rule::Hide(HIDDEN_BASE64)),
    ]),
)];

/// The groups and kinds that have fields for credentials.
const KINDS: [(&str, &str, Fields); 3] = [
    ("", "Secret", SECRET),
    ("work.karmada.io", "Work", WORK),
    ("cluster.clusterpedia.io", "PediaCluster", PEDIA_CLUSTER),
];

/// None if there is nothing to hide.
pub fn redact(header: &Header, object: Json<'_>, literals: &Literals) -> Result<Option<Vec<u8>>> {
    let edits = literals.anywhere(object.bytes());
    if edits.is_empty() && fields_of(header).is_none() && !is_config_map(header) {
        return Ok(None);
    }
    let mut redactor = Redactor { literals, hidden: Values::default(), depth: 0 };
    redactor.note(object, &edits);
    // The literals go last: an annotation that repeats a value must still be whole to be recognised.
    let mut by_fields = Vec::with_capacity(object.bytes().len());
    redactor.object(header, object, &mut by_fields)?;
    let mut out = Vec::with_capacity(by_fields.len());
    splice(&by_fields, literals.anywhere(&by_fields), &mut out);
    Ok(Some(out).filter(|out| out != object.bytes()))
}

fn fields_of(header: &Header) -> Option<Fields> {
    let known =
        KINDS.iter().find(|(group, kind, _)| header.group == *group && header.kind == *kind);
    known.map(|(.., fields)| *fields).or((header.kind == "List").then_some(LIST))
}

fn is_config_map(header: &Header) -> bool {
    header.group.is_empty() && header.kind == "ConfigMap"
}

struct Redactor<'a> {
    literals: &'a Literals,
    hidden: Values,
    depth: usize,
}

impl Redactor<'_> {
    fn object(&mut self, header: &Header, object: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        // Annotations may come before the values that they repeat, so they take a second pass.
        let mut first_pass = Vec::new();
        let fields = fields_of(header);
        match fields {
            Some(fields) => self.value(&Rule::Inside(fields), object, &mut first_pass)?,
            None if is_config_map(header) => {
                let edits = self.literals.of_config_map(object);
                self.note(object, &edits);
                splice(object.bytes(), edits, &mut first_pass);
            }
            None => first_pass.extend_from_slice(object.bytes()),
        }
        if fields.is_none() && self.hidden.is_empty() {
            out.append(&mut first_pass);
        } else {
            self.annotations(&["metadata", "annotations"], Json::new(&first_pass), out);
        }
        Ok(())
    }

    fn note(&mut self, object: Json<'_>, edits: &[Edit]) {
        for (range, _) in edits {
            let quoted = [b"\"", &object.bytes()[range.clone()], b"\""].concat();
            self.hidden.add(&Json::new(&quoted).as_str().unwrap_or_default());
        }
    }

    fn value(&mut self, rule: &Rule, value: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        match rule {
            Rule::Inside(fields) if value.is_object() => {
                let mut writer = ObjectWriter::new(out);
                for (key, value) in value.entries() {
                    let rule = fields
                        .iter()
                        .find(|(name, _)| key.is_str(name))
                        .map_or(&Rule::Keep, |(_, rule)| rule);
                    self.value(rule, value, writer.raw_key(key))?;
                }
                writer.end();
            }
            Rule::HideEach(text) if value.is_object() => {
                let mut writer = ObjectWriter::new(out);
                for (key, value) in value.entries() {
                    self.value(&Rule::Hide(text), value, writer.raw_key(key))?;
                }
                writer.end();
            }
            Rule::Hide(text) | Rule::HideEach(text) if !value.is_null() => {
                self.hidden
                    .add(&value.as_str().unwrap_or_else(|| String::from_utf8_lossy(value.bytes())));
                write_string(out, text);
            }
            Rule::Embedded if value.is_array() => self.embedded(value, out)?,
            _ => out.extend_from_slice(value.bytes()),
        }
        Ok(())
    }

    fn embedded(&mut self, list: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        if self.depth == MAX_EMBEDDING_DEPTH {
            return Err(
                format!("its manifests are nested more than {MAX_EMBEDDING_DEPTH} deep").into()
            );
        }
        self.depth += 1;
        out.push(b'[');
        for (index, object) in list.elements().enumerate() {
            out.extend((index > 0).then_some(b','));
            self.object(&Header::of(object), object, out)?;
        }
        out.push(b']');
        self.depth -= 1;
        Ok(())
    }

    fn annotations(&self, path: &[&str], object: Json<'_>, out: &mut Vec<u8>) {
        if !object.is_object() {
            return out.extend_from_slice(object.bytes());
        }
        let mut writer = ObjectWriter::new(out);
        for (key, value) in object.entries() {
            match path.split_first() {
                Some((next, rest)) if key.is_str(next) => {
                    self.annotations(rest, value, writer.raw_key(key))
                }
                None if self.hidden.may_be_in(key, value) => {
                    write_string(writer.raw_key(key), HIDDEN)
                }
                _ => writer.copy(key, value),
            }
        }
        writer.end();
    }
}
