//! GET requests, and their bodies as a buffer that is filled on demand.

use crate::connection::TakesGzip;
use bytes::Buf;
use flate2::write::GzDecoder;
use http::header::CONTENT_ENCODING;
use std::io::{self, Write};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::Request;
use http::header::ACCEPT;
use http_body_util::BodyExt;
use kube::client::Body;
use moorline_core::object::MAX_OBJECT_BYTES;
use moorline_sdk::json::Json;
use tokio::time::timeout;

use crate::error::RequestError;

pub const JSON: &str = "application/json";

/// An API server gives up on a request after a minute, and its answer then says more than ours would.
const READ_TIMEOUT: Duration = Duration::from_secs(70);
const MAX_STATUS_BYTES: usize = 64 << 10;

pub struct Reader {
    /// `None` once it has ended, which frees its stream.
    body: Option<Body>,
    /// Boxed, since a watch has none.
    gzip: Option<Box<Gzip>>,
    pub buffer: BytesMut,
}

struct Gzip {
    decoder: GzDecoder<Vec<u8>>,
    /// What has arrived, and has yet to be unpacked.
    packed: Bytes,
}

/// The whole body of a successful GET.
pub async fn fetch(
    client: &kube::Client,
    path: &str,
    accept: &'static str,
    limit: Duration,
) -> Result<Bytes, RequestError> {
    within(limit, async {
        let mut reader = open(client, path, accept).await?;
        while reader.read().await? {}
        Ok(reader.buffer.freeze())
    })
    .await
}

pub async fn open(
    client: &kube::Client,
    path: &str,
    accept: &'static str,
) -> Result<Reader, RequestError> {
    let request = Request::get(path)
        .header(ACCEPT, accept)
        .extension(TakesGzip)
        .body(Body::empty())
        .map_err(kube::Error::HttpError)?;
    // Boxed, so that a caller's future does not stay this large for as long as it watches.
    let response =
        Box::pin(within(READ_TIMEOUT, async { Ok(client.send(request).await?) })).await?;
    let status = response.status();
    let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|it| it == "gzip");
    let gzip = is_packed
        .then(|| Box::new(Gzip { decoder: GzDecoder::new(Vec::new()), packed: Bytes::new() }));
    let mut reader = Reader { body: Some(response.into_body()), gzip, buffer: BytesMut::new() };
    if status.is_success() {
        return Ok(reader);
    }
    // The code is enough if the rest does not arrive.
    let _ = reader.fill(MAX_STATUS_BYTES).await;
    Err(RequestError::from_read_status(status.as_u16(), Json::new(&reader.buffer)))
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, RequestError>>,
) -> Result<T, RequestError> {
    timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(RequestError::Failed(format!("no answer within {limit:?}"))))
}

impl Reader {
    /// Adds to the buffer, or returns false at the body's end. It is cancel-safe and has no deadline.
    pub async fn read(&mut self) -> Result<bool, RequestError> {
        if self.buffer.len() > MAX_OBJECT_BYTES {
            return Err(RequestError::malformed(&format!(
                "has a part above the limit of {} MiB",
                MAX_OBJECT_BYTES >> 20
            )));
        }
        loop {
            if let Some(gzip) = &mut self.gzip
                && gzip.unpack_into(&mut self.buffer)?
            {
                return Ok(true);
            }
            let Some(body) = &mut self.body else { return Ok(false) };
            match (body.frame().await.transpose()?.map(|frame| frame.into_data()), &mut self.gzip) {
                (Some(Ok(data)), Some(gzip)) => gzip.packed = data,
                (Some(Ok(data)), None) => {
                    self.buffer.extend_from_slice(&data);
                    return Ok(true);
                }
                (Some(Err(_trailers)), _) => {}
                (None, gzip) => {
                    self.body = None;
                    // It checks the sum, and so that nothing was cut off.
                    gzip.iter_mut().try_for_each(|it| it.decoder.try_finish()).map_err(damaged)?;
                }
            }
        }
    }

    /// Reads until the buffer holds `wanted` bytes or the body ends, and returns whether it grew.
    pub async fn fill(&mut self, wanted: usize) -> Result<bool, RequestError> {
        let before = self.buffer.len();
        within(READ_TIMEOUT, async {
            while self.buffer.len() < wanted && self.read().await? {}
            Ok(self.buffer.len() > before)
        })
        .await
    }
}

impl Gzip {
    /// Returns whether there was anything. It takes small steps, since a little can unpack to very much.
    fn unpack_into(&mut self, buffer: &mut BytesMut) -> Result<bool, RequestError> {
        while self.decoder.get_ref().is_empty() && !self.packed.is_empty() {
            match self.decoder.write(&self.packed).map_err(damaged)? {
                0 => return Err(damaged(io::ErrorKind::InvalidData.into())),
                taken => self.packed.advance(taken),
            }
            self.decoder.flush().map_err(damaged)?;
        }
        let unpacked = self.decoder.get_mut();
        buffer.extend_from_slice(unpacked);
        Ok(unpacked.drain(..).len() > 0)
    }
}

fn damaged(_: io::Error) -> RequestError {
    RequestError::malformed("is not whole gzip data")
}
