//! One watch request, read an event at a time.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use moorline_sdk::json::Json;
use tokio::time::{Instant, timeout_at};

use super::request::Reader;
use crate::error::RequestError;

/// How long past its time a watch may stay silent before its connection counts as dead.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// An object was added or changed.
    Put(Bytes),
    /// An object's last state, with the version of its deletion.
    Delete(Bytes),
    /// Nothing else has happened up to this version.
    Bookmark(String),
}

/// An event as the protocol has it.
pub(super) enum Notice {
    Added(Bytes),
    Modified(Bytes),
    Deleted(Bytes),
    Bookmark(Bytes),
}

pub struct Watch {
    reader: Reader,
    /// How much of the buffer is known to hold no line break.
    searched: usize,
    deadline: Instant,
}

impl Watch {
    pub(super) fn new(reader: Reader, life: Duration) -> Self {
        Self { reader, searched: 0, deadline: Instant::now() + life + GRACE }
    }

    /// The next event, or `None` when the server ends the watch, as it does every few minutes. It is cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Event>, RequestError> {
        Ok(match self.notice().await? {
            Some(Notice::Added(object) | Notice::Modified(object)) => Some(Event::Put(object)),
            Some(Notice::Deleted(object)) => Some(Event::Delete(object)),
            Some(Notice::Bookmark(object)) => Some(Event::Bookmark(bookmarked_version(&object)?)),
            None => None,
        })
    }

    pub(super) async fn notice(&mut self) -> Result<Option<Notice>, RequestError> {
        while let Some(line) = self.line().await? {
            if !line.trim_ascii().is_empty() {
                return parse(&line).map(Some);
            }
        }
        Ok(None)
    }

    async fn line(&mut self) -> Result<Option<Bytes>, RequestError> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', &self.reader.buffer[self.searched..]) {
                return Ok(Some(self.take(self.searched + at + 1)));
            }
            self.searched = self.reader.buffer.len();
            let silent =
                |_| RequestError::Failed("the watch fell silent and outlived its timeout".into());
            if !timeout_at(self.deadline, self.reader.read()).await.map_err(silent)?? {
                return Ok(Some(self.take(self.searched)).filter(|rest| !rest.is_empty()));
            }
        }
    }

    fn take(&mut self, length: usize) -> Bytes {
        let line = self.reader.buffer.split_to(length).freeze();
        if self.reader.buffer.is_empty() {
            // A quiet watch should not hold on to the room that its largest event needed.
            self.reader.buffer = BytesMut::new();
        }
        self.searched = 0;
        // A slow reader may still be catching up after the server has finished.
        self.deadline = self.deadline.max(Instant::now() + GRACE);
        line
    }
}

fn parse(line: &Bytes) -> Result<Notice, RequestError> {
    let mut kind = None;
    let mut object = None;
    for (key, value) in Json::new(line).entries() {
        if key.is_str("type") {
            kind = value.as_str();
        } else if key.is_str("object") && value.is_object() {
            object = Some(value);
        }
    }
    let not_an_event = || RequestError::malformed("is cut off, or is not a watch event");
    let (kind, object) = kind.zip(object).ok_or_else(not_an_event)?;
    let bytes = line.slice_ref(object.bytes());
    match kind.as_ref() {
        "ADDED" => Ok(Notice::Added(bytes)),
        "MODIFIED" => Ok(Notice::Modified(bytes)),
        "DELETED" => Ok(Notice::Deleted(bytes)),
        "BOOKMARK" => Ok(Notice::Bookmark(bytes)),
        "ERROR" => {
            let code =
                object.get("code").and_then(|code| serde_json::from_slice(code.bytes()).ok());
            Err(RequestError::from_read_status(code.unwrap_or(500), object))
        }
        _ => Err(not_an_event()),
    }
}

pub(super) fn bookmarked_version(bookmark: &[u8]) -> Result<String, RequestError> {
    let version = Json::new(bookmark).at(&["metadata", "resourceVersion"]).and_then(Json::as_str);
    let version = version.filter(|version| !version.is_empty()).map(String::from);
    version.ok_or_else(|| RequestError::malformed("has a bookmark without a version"))
}
