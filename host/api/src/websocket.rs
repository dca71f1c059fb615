//! Sends a watch over a WebSocket, one event a message, as browsers ask for it.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::{SinkExt, StreamExt};
use http::header::{
    AUTHORIZATION, CONNECTION, ORIGIN, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, UPGRADE, WARNING,
};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tracing::Instrument;

use crate::error::ApiError;
use crate::parameters::Parameters;
use crate::reply::{self, Response};

/// A browser cannot set a header, so it offers its token as a subprotocol.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";
/// A watcher has nothing to say.
const MAX_INCOMING_BYTES: usize = 4096;

pub struct Upgrade {
    upgraded: OnUpgrade,
    key: HeaderValue,
    protocol: Option<HeaderValue>,
}

/// Makes a token among the subprotocols the `Authorization`, and takes it out of them, since they may reach a member.
pub fn take_token(headers: &mut HeaderMap) {
    let (tokens, others): (Vec<_>, Vec<_>) =
        protocols(headers).partition(|protocol| protocol.starts_with(TOKEN_PROTOCOL));
    let Some(token) = tokens.first().and_then(|it| it.strip_prefix(TOKEN_PROTOCOL)) else { return };
    let token = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
    let others = HeaderValue::try_from(others.join(", ")).ok().filter(|it| !it.is_empty());
    headers.remove(SEC_WEBSOCKET_PROTOCOL);
    headers.extend(others.map(|others| (SEC_WEBSOCKET_PROTOCOL, others)));
    if let Ok(bearer) = HeaderValue::try_from([b"Bearer ", &*token].concat()) {
        headers.entry(AUTHORIZATION).or_insert(bearer);
    }
}

fn protocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().flat_map(HeaderValue::to_str);
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

/// Any page can have a browser open a WebSocket, and the browser shows its certificate unasked.
pub fn check_origin(headers: &HeaderMap) -> Result<(), ApiError> {
    match headers.contains_key(ORIGIN) && !headers.contains_key(AUTHORIZATION) {
        true => Err(ApiError::forbidden("a WebSocket with an Origin needs a token; send one")),
        false => Ok(()),
    }
}

/// The `Sec-WebSocket-Key` of a request that asks for a WebSocket.
pub fn key_of(headers: &HeaderMap) -> Option<&HeaderValue> {
    let is_upgrade = headers.get(UPGRADE)?.as_bytes().eq_ignore_ascii_case(b"websocket");
    headers.get(SEC_WEBSOCKET_KEY).filter(|_| is_upgrade)
}

/// The answer that opens a WebSocket, to a request with this `Sec-WebSocket-Key`.
pub fn switching_protocols(key: &HeaderValue) -> Response {
    let mut response = reply::whole("application/json", "");
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    headers
        .extend(derive_accept_key(key.as_bytes()).parse().map(|key| (SEC_WEBSOCKET_ACCEPT, key)));
    response
}

impl Upgrade {
    /// None unless it asks for a watch over a WebSocket.
    pub fn take(request: &mut Request<Incoming>) -> Option<Self> {
        let headers = request.headers();
        let key = key_of(headers)
            .filter(|_| Parameters::parse(request.uri().query()).is_on("watch"))?
            .clone();
        let protocol = protocols(headers).next().and_then(|protocol| protocol.parse().ok());
        Some(Self { upgraded: hyper::upgrade::on(request), key, protocol })
    }

    /// Sends the lines of `watch`. A watcher that takes none for `time_limit` is dropped.
    pub fn accept(self, watch: Response, time_limit: Duration) -> Response {
        if !watch.status().is_success() {
            return watch;
        }
        let mut response = switching_protocols(&self.key);
        let headers = response.headers_mut();
        headers.extend(self.protocol.map(|protocol| (SEC_WEBSOCKET_PROTOCOL, protocol)));
        headers.extend(watch.headers().get_all(WARNING).iter().map(|it| (WARNING, it.clone())));
        let relayed = async move {
            if let Err(error) = relay(self.upgraded, watch, time_limit).await {
                tracing::debug!("a WebSocket ended: {error:#}");
            }
        };
        tokio::spawn(relayed.in_current_span());
        response
    }
}

async fn relay(upgraded: OnUpgrade, watch: Response, time_limit: Duration) -> anyhow::Result<()> {
    let config = WebSocketConfig::default()
        .read_buffer_size(MAX_INCOMING_BYTES)
        .max_frame_size(Some(MAX_INCOMING_BYTES))
        .max_message_size(Some(MAX_INCOMING_BYTES));
    let stream = TokioIo::new(upgraded.await?);
    let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await;
    let mut chunks = watch.into_body().into_data_stream();
    let mut unsent = Vec::new();
    loop {
        tokio::select! {
            chunk = chunks.next() => match chunk {
                Some(chunk) => unsent.extend_from_slice(&chunk?),
                None => return Ok(timeout(time_limit, socket.close(None)).await??),
            },
            // Reading answers pings, and notices the end.
            incoming = socket.next() => if incoming.transpose()?.is_none() {
                return Ok(());
            },
        }
        let Some(end) = unsent.iter().rposition(|byte| *byte == b'\n') else { continue };
        let rest = unsent.split_off(end + 1);
        for line in String::from_utf8(std::mem::replace(&mut unsent, rest))?.split_inclusive('\n') {
            timeout(time_limit, socket.feed(Message::text(line))).await??;
        }
        timeout(time_limit, socket.flush()).await??;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_the_subprotocols() {
        let offered = format!("a, {TOKEN_PROTOCOL}{}, b", BASE64_URL_SAFE_NO_PAD.encode("secret"));
        let mut headers =
            HeaderMap::from_iter([(SEC_WEBSOCKET_PROTOCOL, offered.parse().unwrap())]);
        take_token(&mut headers);
        assert_eq!(headers[AUTHORIZATION], "Bearer secret");
        assert_eq!(Vec::from_iter(protocols(&headers)), ["a", "b"]);
    }
}
