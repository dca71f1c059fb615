//! Sends a request that asks to change protocols, on an HTTP/1.1 connection that carries nothing else.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::time::timeout;

use super::dial::Dialler;
use super::pool::{DIAL_TIMEOUT, to_origin_form};

/// Unless the answer is an upgrade, the connection closes with it.
pub async fn send(
    dialler: &Dialler,
    mut request: Request<Bytes>,
    tls: &ClientConfig,
) -> Result<Response<Incoming>> {
    // HTTP/2 has no upgrades.
    let mut tls = tls.clone();
    tls.alpn_protocols.clear();
    let dialled = timeout(DIAL_TIMEOUT, dialler.dial(&Arc::new(tls))).await;
    let stream = dialled.with_context(|| format!("no answer within {DIAL_TIMEOUT:?}"))??.stream;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    to_origin_form(&mut request);
    Ok(sender.send_request(request.map(Full::new)).await?)
}
