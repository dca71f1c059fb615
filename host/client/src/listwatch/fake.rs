//! A scripted API server, for the faults that a real one will not show on request.

use http::header::CONTENT_ENCODING;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::{self, BoxStream, StreamExt};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use kube::client::Body;
use parking_lot::Mutex;

pub struct Reply {
    status: u16,
    encoding: &'static str,
    chunks: BoxStream<'static, Bytes>,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            encoding: "identity",
            chunks: stream::iter([body.to_string().into()]).boxed(),
        }
    }

    pub fn ok(body: impl ToString) -> Self {
        Self::new(200, body)
    }

    pub fn in_chunks(body: &[u8], size: usize) -> Self {
        let chunks: Vec<_> = body.chunks(size).map(Bytes::copy_from_slice).collect();
        Self { status: 200, encoding: "identity", chunks: stream::iter(chunks).boxed() }
    }

    /// A body that is whatever is sent, until the sender is dropped.
    pub fn live() -> (mpsc::UnboundedSender<String>, Self) {
        let (sender, chunks) = mpsc::unbounded::<String>();
        (
            sender,
            Self { status: 200, encoding: "identity", chunks: chunks.map(Bytes::from).boxed() },
        )
    }

    /// Says that its body is compressed.
    pub fn gzipped(self) -> Self {
        Self { encoding: "gzip", ..self }
    }

    pub fn then_hang(self) -> Self {
        Self { chunks: self.chunks.chain(stream::pending()).boxed(), ..self }
    }
}

/// The path and query of each request so far.
pub type Requests = Arc<Mutex<Vec<String>>>;

pub fn serve(mut answer: impl FnMut(&str) -> Reply + Send + 'static) -> (kube::Client, Requests) {
    let requests = Requests::default();
    let log = requests.clone();
    let service = tower::service_fn(move |request: Request<Body>| {
        let uri = request.uri().to_string();
        let Reply { status, encoding, chunks } = answer(&uri);
        log.lock().push(uri);
        let body = StreamBody::new(chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk))));
        std::future::ready(
            Response::builder().status(status).header(CONTENT_ENCODING, encoding).body(body),
        )
    });
    (kube::Client::new(service, "default"), requests)
}
