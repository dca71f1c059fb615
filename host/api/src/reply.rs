//! Response bodies: whole ones, and streams whose producer stops when the caller hangs up.

use std::io::{self, Write};
use std::mem;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::StreamExt;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, VARY, WARNING};
use http::{HeaderValue, StatusCode};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use moorline_core::text::printable;
use serde_json::Value;
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::error::ApiError;
use crate::media::{Media, Syntax};
use crate::yaml::to_yaml;

pub type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

const CHUNK: usize = 128 << 10;
/// Less than this fits a packet or two as it is.
const WORTH_COMPRESSING: usize = 2 << 10;
const MAX_WARNINGS: usize = 20;

pub fn whole(content_type: &str, body: impl Into<Bytes>) -> Response {
    let body = Full::new(body.into()).map_err(|never| match never {});
    typed(Response::new(body.boxed_unsync()), content_type)
}

pub fn failure(error: &ApiError) -> Response {
    let mut response = whole("application/json", format!("{}\n", error.status()));
    *response.status_mut() = error.code;
    if let Some(seconds) = error.retry_after() {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

pub fn document(media: Media, value: &Value) -> Response {
    json(media, value.to_string().into_bytes())
}

/// One JSON text, in the syntax and encoding that the caller chose.
pub fn json(media: Media, mut text: Vec<u8>) -> Response {
    text.push(b'\n');
    if media.syntax == Syntax::Yaml {
        text = to_yaml(&text);
    }
    encoded(media, text)
}

/// Text that is already in the caller's syntax.
pub fn encoded(media: Media, text: Vec<u8>) -> Response {
    let mut encoder = Encoder::choose(media, text.len());
    negotiated(whole(&media.content_type(), encoder.encode(text, true)), encoder.0.is_some())
}

pub fn created(mut response: Response) -> Response {
    *response.status_mut() = StatusCode::CREATED;
    response
}

pub fn warned(mut response: Response, warnings: &[String]) -> Response {
    let more = warnings.len().checked_sub(MAX_WARNINGS).filter(|&more| more > 0);
    let more = more.map(|more| format!("there are {more} more warnings; see `moorline status`"));
    for warning in warnings.iter().take(MAX_WARNINGS).chain(&more) {
        let quoted = printable(warning).replace('\\', "\\\\").replace('"', "\\\"");
        if let Ok(value) = HeaderValue::try_from(format!("299 - \"{quoted}\"").into_bytes()) {
            response.headers_mut().append(WARNING, value);
        }
    }
    response
}

fn typed(mut response: Response, content_type: &str) -> Response {
    if let Ok(value) = content_type.parse() {
        response.headers_mut().insert(CONTENT_TYPE, value);
    }
    response
}

fn negotiated(mut response: Response, is_compressed: bool) -> Response {
    let headers = response.headers_mut();
    headers.insert(VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
    if is_compressed {
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}

struct Encoder(Option<GzEncoder<Vec<u8>>>);

impl Encoder {
    fn choose(media: Media, first_length: usize) -> Self {
        let compress = media.gzip && first_length >= WORTH_COMPRESSING;
        Self(compress.then(|| GzEncoder::new(Vec::new(), Compression::fast())))
    }

    fn encode(&mut self, plain: Vec<u8>, is_last: bool) -> Bytes {
        let Some(gzip) = &mut self.0 else { return plain.into() };
        let written =
            gzip.write_all(&plain).and_then(|()| if is_last { gzip.try_finish() } else { Ok(()) });
        written.expect("writing to memory cannot fail");
        mem::take(gzip.get_mut()).into()
    }
}

enum Piece {
    More(Vec<u8>),
    Last(Vec<u8>),
    Failed(ApiError),
}

/// The writing end of a [`stream`]. It holds the producer back while the caller is not reading.
pub struct Sink {
    pub buffer: Vec<u8>,
    pieces: mpsc::Sender<Piece>,
}

impl Sink {
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= CHUNK
    }

    /// Sends what is buffered. The first flush sends the headers, after which an error can only cut the answer short.
    pub async fn flush(&mut self) {
        let capacity = if self.is_full() { self.buffer.len().min(4 * CHUNK) } else { 0 };
        let full = mem::replace(&mut self.buffer, Vec::with_capacity(capacity));
        // If the caller is gone, the producer is dropped at its next wait.
        let _ = self.pieces.send(Piece::More(full)).await;
    }
}

/// Answers with what `produce` writes. An error before its first flush is returned. A later one breaks the stream, so
/// that no client takes a part for the whole.
pub async fn stream<F>(media: Media, produce: impl FnOnce(Sink) -> F) -> Result<Response, ApiError>
where
    F: Future<Output = Result<Sink, ApiError>> + Send + 'static,
{
    let (pieces, mut receiver) = mpsc::channel(1);
    let production = produce(Sink { buffer: Vec::new(), pieces: pieces.clone() });
    // A task of its own, since a body that the caller does not read is not polled, and its time limits must still fire.
    let task = async move {
        let last = tokio::select! {
            biased;
            () = pieces.closed() => return tracing::debug!("the caller hung up"),
            outcome = production => outcome,
        };
        let last = last.map(|sink| sink.buffer);
        if let Err(error) = &last {
            tracing::info!(status = error.code.as_u16(), "an answer was given up: {error}");
        }
        let _ = pieces.send(last.map_or_else(Piece::Failed, Piece::Last)).await;
    };
    tokio::spawn(task.in_current_span());

    let lost = || ApiError::internal("the request failed unexpectedly; see the host's log");
    let first = match receiver.recv().await.ok_or_else(lost)? {
        Piece::Failed(error) => return Err(error),
        Piece::More(first) => first,
        Piece::Last(all) => return Ok(encoded(media, all)),
    };
    let mut encoder = Encoder::choose(media, first.len());
    let is_compressed = encoder.0.is_some();
    let rest = futures::stream::unfold(Some(receiver), move |receiver| async move {
        let mut receiver = receiver?;
        let piece = receiver.recv().await.unwrap_or_else(|| Piece::Failed(lost()));
        let has_more = matches!(piece, Piece::More(_));
        Some((piece, has_more.then_some(receiver)))
    });
    let frames =
        futures::stream::iter([Piece::More(first)]).chain(rest).map(move |piece| match piece {
            Piece::More(plain) => Ok(Frame::data(encoder.encode(plain, false))),
            Piece::Last(plain) => Ok(Frame::data(encoder.encode(plain, true))),
            Piece::Failed(error) => Err(io::Error::other(error)),
        });
    let response = Response::new(StreamBody::new(frames).boxed_unsync());
    Ok(negotiated(typed(response, &media.content_type()), is_compressed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::media::Shape;

    const PLAIN: Media = Media { syntax: Syntax::Json, shape: Shape::Plain, gzip: false };

    #[tokio::test]
    async fn a_caller_who_hangs_up_stops_the_producer() {
        let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
        let response = stream(PLAIN, |mut sink| async move {
            let _alive = alive;
            sink.flush().await;
            std::future::pending().await
        });
        drop(response.await.unwrap());
        assert!(dropped.await.is_err());
    }

    #[tokio::test]
    async fn a_late_failure_breaks_the_body() {
        let response = stream(PLAIN, |mut sink| async move {
            sink.buffer.push(b'[');
            sink.flush().await;
            Err(ApiError::expired("gone"))
        });
        assert!(response.await.unwrap().into_body().collect().await.is_err());
    }

    #[test]
    fn a_warning_stays_one_quoted_header() {
        let response = warned(whole("text/plain", ""), &["a \"b\"\r\nX: é".into()]);
        assert_eq!(response.headers()[WARNING].as_bytes(), r#"299 - "a \"b\"  X: é""#.as_bytes());
    }
}
