//! Objects as the host handles them: JSON text that is scanned and spliced, but never parsed into a tree.
//!
//! There is no schema and no second copy of any field, so unknown fields and 64-bit integers survive byte for byte.
//! An object has three forms: as the member sent it ([`Object`]), as it is stored ([`Stored`]), and as it is served.

pub mod body;
pub mod delta;

use std::borrow::Cow;

use bytes::Bytes;
use moorline_credentials::{HIDDEN, HIDDEN_BASE64};
use moorline_sdk::json::{Json, ObjectWriter};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use self::body::BodyError;
use crate::resource::ResourceInfo;

pub const MEMBER_ANNOTATION: &str = "shadow.clusterpedia.io/cluster-name";
pub const SOURCE_VERSION_ANNOTATION: &str = "moorline.io/source-resource-version";

/// Several times what etcd accepts by default.
pub const MAX_OBJECT_BYTES: usize = 16 << 20;

const METADATA_OPENING: &[u8] = br#""metadata":{"#;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    #[error("it is not valid JSON: {0}")]
    NotJson(String),
    #[error("it is not an object with a `metadata.name`")]
    Nameless,
    #[error("it has `{0}` twice")]
    Repeated(&'static str),
    #[error(
        "its `{0}` was changed; a filter must leave an object's type, namespace, name and UID as they are"
    )]
    IdentityChanged(&'static str),
    #[error("its `metadata.{0}` is not {1}")]
    InvalidMetadata(&'static str, &'static str),
}

/// What no filter may change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// An object with its type fields, on its way through the filters.
#[derive(Clone, Debug)]
pub struct Object {
    identity: Identity,
    source_version: String,
    json: Bytes,
    validated: bool,
}

/// An object ready for storage.
pub struct Stored {
    /// Without a `resourceVersion`, and with our two annotations.
    pub json: Vec<u8>,
    /// Leaves out the member's version unless values are redacted, so that an update which filters hide makes no revision.
    pub digest: Vec<u8>,
}

impl Object {
    /// Takes an object of a known type from a list or a watch. List items of built-in kinds lack their type fields.
    pub fn received(json: Bytes, info: &ResourceInfo) -> Result<Self, ObjectError> {
        let (mut identity, source_version) = identify(&json)?;
        if !identity.kind.is_empty() && !identity.api_version.is_empty() {
            return Ok(Self { identity, source_version, json, validated: false });
        }
        let mut typed = Vec::with_capacity(json.len() + 128);
        let mut writer = ObjectWriter::new(&mut typed);
        if identity.kind.is_empty() {
            identity.kind.clone_from(&info.kind);
            writer.string("kind", &identity.kind);
        }
        if identity.api_version.is_empty() {
            identity.api_version = info.id.api_version();
            writer.string("apiVersion", &identity.api_version);
        }
        typed.push(b',');
        typed.extend_from_slice(&json.trim_ascii_start()[1..]);
        Ok(Self { identity, source_version, json: typed.into(), validated: false })
    }

    /// Takes an object from anywhere else, such as a file.
    pub fn parse(json: Bytes) -> Result<Self, ObjectError> {
        validate(&json)?;
        let (identity, source_version) = identify(&json)?;
        Ok(Self { identity, source_version, json, validated: true })
    }

    /// Takes a stored object back, as clients see it.
    pub fn from_served(json: Bytes) -> Result<Self, ObjectError> {
        let version = Json::new(&json).at(&["metadata", "annotations", SOURCE_VERSION_ANNOTATION]);
        let source_version = version.and_then(Json::as_str).unwrap_or_default().into_owned();
        Ok(Self { source_version, ..Self::parse(json)? })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The member's `resourceVersion`, whatever a filter does to that field.
    pub fn source_version(&self) -> &str {
        &self.source_version
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// Its text, without a copy.
    pub fn shared_json(&self) -> Bytes {
        self.json.clone()
    }

    /// A copy that does not keep alive the buffer that it was read into.
    pub fn detached(&self) -> Self {
        Self { json: Bytes::copy_from_slice(&self.json), ..self.clone() }
    }

    /// Takes a filter's result in place of the object, if it is still the same object.
    pub fn replace(&mut self, json: Vec<u8>) -> Result<(), ObjectError> {
        let Self { identity: new, json, .. } = Self::parse(json.into())?;
        let old = &self.identity;
        for (field, before, after) in [
            ("apiVersion", &old.api_version, &new.api_version),
            ("kind", &old.kind, &new.kind),
            ("metadata.namespace", &old.namespace, &new.namespace),
            ("metadata.name", &old.name, &new.name),
            ("metadata.uid", &old.uid, &new.uid),
        ] {
            if before != after {
                return Err(ObjectError::IdentityChanged(field));
            }
        }
        // What was wrong before is not the filter's doing.
        check_metadata(&json)
            .or_else(|error| check_metadata(&self.json).err().map(drop).ok_or(error))?;
        self.json = json;
        self.validated = true;
        Ok(())
    }

    pub fn to_stored(&self, member: &str) -> Result<Stored, ObjectError> {
        if !self.validated {
            validate(&self.json)?;
        }
        let mut json = Vec::with_capacity(self.json.len() + 160);
        let mut root = ObjectWriter::new(&mut json);
        root.string("kind", &self.identity.kind);
        root.string("apiVersion", &self.identity.api_version);
        let entries: Vec<_> = Json::new(&self.json).entries().collect();
        let (_, metadata) =
            entries.iter().find(|(key, _)| key.is_str("metadata")).ok_or(ObjectError::Nameless)?;
        let content_start = self.write_metadata(root.key("metadata"), *metadata, member);
        for &(key, value) in
            entries.iter().filter(|(key, _)| !is_any(*key, &["kind", "apiVersion", "metadata"]))
        {
            root.copy(key, value);
        }
        root.end();
        // A watch sends one object a line. In valid JSON a line break can only be white space.
        if memchr::memchr2(b'\n', b'\r', &json).is_some() {
            json.retain(|byte| !b"\n\r".contains(byte));
        }
        // A new version that looks the same may have other values under the redaction.
        let start = if is_redacted(&json) { 0 } else { content_start };
        let digest = Sha256::digest(&json[start..])[..16].to_vec();
        Ok(Stored { json, digest })
    }

    /// Writes the source version first, and returns where it ends.
    fn write_metadata(&self, out: &mut Vec<u8>, metadata: Json<'_>, member: &str) -> usize {
        let entries: Vec<_> = metadata.entries().collect();
        let mut writer = ObjectWriter::new(out);
        let mut annotations = ObjectWriter::new(writer.key("annotations"));
        annotations.string(SOURCE_VERSION_ANNOTATION, &self.source_version);
        let value = annotations.key(MEMBER_ANNOTATION);
        let content_start = value.len();
        moorline_sdk::json::write_string(value, member);
        let existing = entries
            .iter()
            .filter(|(key, _)| key.is_str("annotations"))
            .flat_map(|(_, value)| value.entries());
        for (key, value) in existing
            .filter(|(key, _)| !is_any(*key, &[SOURCE_VERSION_ANNOTATION, MEMBER_ANNOTATION]))
        {
            annotations.copy(key, value);
        }
        annotations.end();
        for &(key, value) in
            entries.iter().filter(|(key, _)| !is_any(*key, &["annotations", "resourceVersion"]))
        {
            writer.copy(key, value);
        }
        writer.end();
        content_start
    }
}

pub fn is_redacted(json: &[u8]) -> bool {
    [HIDDEN, HIDDEN_BASE64].iter().any(|it| memchr::memmem::find(json, it.as_bytes()).is_some())
}

/// A stored body as clients see it, at this revision.
pub fn served(body: &[u8], revision: u64) -> Result<Vec<u8>, BodyError> {
    with_revision(body::unpack(body)?, revision)
}

/// The same, for one that has been unpacked.
pub fn with_revision(mut json: Vec<u8>, revision: u64) -> Result<Vec<u8>, BodyError> {
    // Only the two type fields come before it, and a quote inside either would be escaped.
    let opening =
        json.windows(METADATA_OPENING.len()).position(|window| window == METADATA_OPENING);
    let at = opening.ok_or(BodyError::Damaged)? + METADATA_OPENING.len();
    json.splice(at..at, format!(r#""resourceVersion":"{revision}","#).into_bytes());
    Ok(json)
}

/// An object's identity, with empty type fields if it has none, and its `resourceVersion`.
pub fn identify(json: &[u8]) -> Result<(Identity, String), ObjectError> {
    let [api_version, kind, metadata] = pick(Json::new(json), ["apiVersion", "kind", "metadata"])?;
    let metadata = metadata.ok_or(ObjectError::Nameless)?;
    let [namespace, name, uid, version] =
        pick(metadata, ["namespace", "name", "uid", "resourceVersion"])?;
    let text = |value: Option<Json<'_>>| {
        value.and_then(Json::as_str).map(Cow::into_owned).unwrap_or_default()
    };
    let identity = Identity {
        api_version: text(api_version),
        kind: text(kind),
        namespace: text(namespace),
        name: text(name),
        uid: text(uid),
    };
    if identity.name.is_empty() {
        Err(ObjectError::Nameless)
    } else {
        Ok((identity, text(version)))
    }
}

/// A repeated key is refused: we would read its first value and a client its last.
fn pick<'a, const N: usize>(
    object: Json<'a>,
    keys: [&'static str; N],
) -> Result<[Option<Json<'a>>; N], ObjectError> {
    let mut found = [None; N];
    for (key, value) in object.entries() {
        let key = key.as_str();
        if let Some(index) = keys.iter().position(|&wanted| key.as_deref() == Some(wanted))
            && found[index].replace(value).is_some()
        {
            return Err(ObjectError::Repeated(keys[index]));
        }
    }
    Ok(found)
}

/// A client that reads objects into types fails on a whole list if one has a number for a label.
fn check_metadata(json: &[u8]) -> Result<(), ObjectError> {
    fn is_text(value: Json<'_>) -> bool {
        value.bytes().starts_with(b"\"") || value.is_null()
    }
    fn is_text_map(value: Json<'_>) -> bool {
        value.is_object() && value.entries().all(|(_, value)| is_text(value))
    }
    type Test = fn(Json<'_>) -> bool;
    const FIELDS: [(&str, &str, Test); 7] = [
        ("labels", "a map of strings", is_text_map),
        ("annotations", "a map of strings", is_text_map),
        ("finalizers", "a list of strings", |it| it.is_array() && it.elements().all(is_text)),
        ("ownerReferences", "a list of maps", |it| {
            it.is_array() && it.elements().all(Json::is_object)
        }),
        ("generation", "a whole number", |it| it.bytes().iter().all(u8::is_ascii_digit)),
        ("creationTimestamp", "a string", is_text),
        ("deletionTimestamp", "a string", is_text),
    ];
    for (key, value) in Json::new(json).get("metadata").into_iter().flat_map(Json::entries) {
        let key = key.as_str();
        let field = FIELDS.iter().find(|(name, ..)| key.as_deref() == Some(*name));
        if let Some((name, shape, _)) = field.filter(|(.., fits)| !value.is_null() && !fits(value))
        {
            return Err(ObjectError::InvalidMetadata(name, shape));
        }
    }
    Ok(())
}

fn is_any(key: Json<'_>, names: &[&str]) -> bool {
    key.as_str().is_some_and(|key| names.contains(&key.as_ref()))
}

fn validate(json: &[u8]) -> Result<(), ObjectError> {
    serde_json::from_slice::<&RawValue>(json)
        .map(drop)
        .map_err(|error| ObjectError::NotJson(error.to_string()))
}

#[cfg(test)]
mod tests;
