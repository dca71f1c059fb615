//! Cuts the items out of one list response while it arrives.

use bytes::{Buf, Bytes};
use moorline_core::object::MAX_OBJECT_BYTES;
use moorline_sdk::json::{Json, value_len};
use tokio::time::Instant;

use super::request::Reader;
use crate::error::RequestError;

/// A value that the buffer cuts off is scanned again, so the buffer is filled with many at a time.
const READ_AHEAD: usize = 96 << 10;

pub struct Page {
    reader: Reader,
    pub asked: Instant,
    place: Place,
    has_items: bool,
    metadata: Metadata,
}

#[derive(Default)]
pub struct Metadata {
    pub resource_version: String,
    /// Empty on the last page.
    pub next: String,
    /// How many items the later pages have, if the server says.
    pub remaining: Option<u64>,
}

#[derive(Clone, Copy)]
enum Place {
    Start,
    Keys,
    Items,
    End,
}

impl Page {
    pub fn new(reader: Reader, asked: Instant) -> Self {
        Self { reader, asked, place: Place::Start, has_items: false, metadata: Metadata::default() }
    }

    /// The next item, or `None` once the closing brace has been read.
    pub async fn next(&mut self) -> Result<Option<Bytes>, RequestError> {
        match self.reach_item().await? {
            true => self.value().await.map(Some),
            false => Ok(None),
        }
    }

    /// As much as comes before the items.
    pub async fn leading_metadata(&mut self) -> Result<&Metadata, RequestError> {
        self.reach_item().await?;
        Ok(&self.metadata)
    }

    /// Returns whether there is another.
    async fn reach_item(&mut self) -> Result<bool, RequestError> {
        loop {
            if let Place::End = self.place {
                return Ok(false);
            }
            self.place = match (self.place, self.peek().await?) {
                (Place::Items, b'{') => return Ok(true),
                (Place::Keys, b'"') => self.entry().await?,
                (Place::Start, b'{') | (Place::Items, b']') => self.skip(Place::Keys),
                (Place::Keys | Place::Items, b',') => self.skip(self.place),
                (Place::Keys, b'}') if self.has_items => {
                    // An HTTP/1.1 connection is used again only if its body was read to the end.
                    self.reader.fill(READ_AHEAD).await?;
                    Place::End
                }
                _ => return Err(not_a_list()),
            };
        }
    }

    /// Complete only at the end: custom resources have their `metadata` after their `items`.
    pub fn into_metadata(self) -> Metadata {
        self.metadata
    }

    async fn entry(&mut self) -> Result<Place, RequestError> {
        let key = self.value().await?;
        if self.peek().await? != b':' {
            return Err(not_a_list());
        }
        self.reader.buffer.advance(1);
        let key = Json::new(&key);
        let opening = self.peek().await?;
        if key.is_str("items") && opening == b'[' {
            self.has_items = true;
            return Ok(self.skip(Place::Items));
        }
        let value = self.value().await?;
        let value = Json::new(&value);
        self.has_items |= key.is_str("items") && value.is_null();
        if key.is_str("metadata") {
            let text = |key| value.str(key).unwrap_or_default().into_owned();
            let count = value.get("remainingItemCount");
            self.metadata = Metadata {
                resource_version: text("resourceVersion"),
                next: text("continue"),
                remaining: count.and_then(|count| serde_json::from_slice(count.bytes()).ok()),
            };
        }
        Ok(Place::Keys)
    }

    fn skip(&mut self, then: Place) -> Place {
        self.reader.buffer.advance(1);
        then
    }

    /// The next byte that is not white space, which stays in the buffer.
    async fn peek(&mut self) -> Result<u8, RequestError> {
        loop {
            let buffer = &mut self.reader.buffer;
            buffer.advance(buffer.len() - buffer.trim_ascii_start().len());
            match buffer.first() {
                Some(&byte) => return Ok(byte),
                None => self.read_more().await?,
            }
        }
    }

    async fn value(&mut self) -> Result<Bytes, RequestError> {
        loop {
            match value_len(&self.reader.buffer) {
                Some(length) => return Ok(self.reader.buffer.split_to(length).freeze()),
                None => self.read_more().await?,
            }
        }
    }

    async fn read_more(&mut self) -> Result<(), RequestError> {
        let held = self.reader.buffer.len();
        // Doubling keeps the scans of a large object linear.
        let wanted = (held * 2).clamp(READ_AHEAD, MAX_OBJECT_BYTES).max(held + 1);
        if self.reader.fill(wanted).await? {
            Ok(())
        } else {
            Err(RequestError::malformed("ended in the middle of a list"))
        }
    }
}

fn not_a_list() -> RequestError {
    RequestError::malformed("is not a JSON list of objects")
}
