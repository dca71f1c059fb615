//! Opaque continue tokens: a snapshot and a place in it, signed so that only those we issued come back.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use moorline_core::resource::ResourceType;
use moorline_query::{OptionError, Options, Rank};
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::call::Call;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub revision: u64,
    /// How many objects the earlier pages held.
    pub seen: u64,
    /// The type and rank of the last of them.
    pub resource: ResourceType,
    pub rank: Rank,
}

/// What a token is good for: its place means nothing at another path or under another order.
pub fn subject(call: &Call, options: &Options) -> String {
    let at = options.at.map(|at| format!(" {at}")).unwrap_or_default();
    format!("{} {:?}{at}", call.head.uri.path(), options.order)
}

impl Cursor {
    pub fn seal(&self, key: &hmac::Key, subject: &str) -> String {
        let text = BASE64.encode(serde_json::to_vec(self).expect("plain data serializes"));
        let tag = hmac::sign(key, format!("{text} {subject}").as_bytes());
        format!("{text}.{}", BASE64.encode(tag))
    }

    pub fn open(token: &str, key: &hmac::Key, subject: &str) -> Result<Self, OptionError> {
        let opened = token.split_once('.').and_then(|(text, tag)| {
            hmac::verify(key, format!("{text} {subject}").as_bytes(), &BASE64.decode(tag).ok()?)
                .ok()?;
            serde_json::from_slice(&BASE64.decode(text).ok()?).ok()
        });
        opened.ok_or_else(|| {
            OptionError::new(
                "continue",
                "this host did not issue that token for this path and order; list again without it",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use moorline_query::Key;

    use super::*;

    #[test]
    fn a_token_opens_only_unchanged_and_where_it_was_issued() {
        let key = |secret: &[u8]| hmac::Key::new(hmac::HMAC_SHA256, secret);
        let name = Key { member: "m".into(), namespace: "n".into(), name: "o".into() };
        let resource = ResourceType::new("", "v1", "pods");
        let rank = Rank::of(&[], &name, 3, b"");
        let cursor = Cursor { revision: 7, seen: 2, resource, rank };
        let token = cursor.seal(&key(b"a"), "pods");
        assert_eq!(Cursor::open(&token, &key(b"a"), "pods"), Ok(cursor));
        assert!(Cursor::open(&token, &key(b"b"), "pods").is_err());
        assert!(Cursor::open(&token, &key(b"a"), "nodes").is_err());
        for at in 0..token.len() {
            let mut changed = token.clone();
            changed.replace_range(at..=at, if token[at..].starts_with('A') { "B" } else { "A" });
            assert!(Cursor::open(&changed, &key(b"a"), "pods").is_err(), "{changed}");
        }
    }
}
