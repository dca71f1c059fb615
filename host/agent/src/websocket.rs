//! A stream of bytes in the binary messages of a WebSocket.

use std::io;

use bytes::Bytes;
use futures::future::{ok, ready};
use futures::{SinkExt, TryStreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use moorline_client::connection::Stream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

/// Where a host takes tunnels.
pub const PATH: &str = "/agent";

/// Every tunnel has one, however idle it is.
const READ_BUFFER_BYTES: usize = 4 << 10;
/// A message holds a TLS record or a few.
const MAX_MESSAGE_BYTES: usize = 256 << 10;

pub async fn bytes(upgraded: Upgraded, role: Role) -> Box<dyn Stream> {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(0)
        .max_frame_size(Some(MAX_MESSAGE_BYTES))
        .max_message_size(Some(MAX_MESSAGE_BYTES));
    let messages = WebSocketStream::from_raw_socket(TokioIo::new(upgraded), role, Some(config))
        .await
        .sink_map_err(explain)
        .with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))))
        .try_filter_map(|it| ok(it.is_binary().then(|| it.into_data())))
        .map_err(explain);
    Box::new(SinkWriter::new(StreamReader::new(CopyToBytes::new(messages))))
}

fn explain(error: Error) -> io::Error {
    let is_closed = match &error {
        Error::Io(cause) => cause.kind() == io::ErrorKind::UnexpectedEof,
        other => matches!(other, Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)),
    };
    if is_closed {
        io::Error::other("the other end, or a proxy, has closed the tunnel")
    } else {
        io::Error::other(error)
    }
}
