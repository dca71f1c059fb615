//! Dials a host, and says hello.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{Request, StatusCode};
use moorline_client::connection::{Access, Connection, Stream};
use moorline_core::text::{printable, shortened};
use rustls::ClientConfig;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::protocol::{self, Answer, Hello, Refusal, Welcome};
use crate::websocket::{self, PATH};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("the host refuses: {0}")]
    Refused(Refusal),
    #[error(
        "the host there has another CA than the invitation names, so the invitation is for another host; \
         correct the address, or run `moorline invite` on that host"
    )]
    OtherAuthority,
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

pub struct Host<'a> {
    pub url: &'a str,
    /// Whether the environment's proxies are not for it.
    pub is_direct: bool,
    pub tls: Arc<ClientConfig>,
}

impl Host<'_> {
    pub async fn dial(&self, hello: &Hello) -> Result<(Box<dyn Stream>, Welcome), DialError> {
        let greeted = timeout(TIMEOUT, Box::pin(self.greet(hello))).await;
        greeted.map_err(|_| anyhow!("no answer within {TIMEOUT:?}"))?
    }

    async fn greet(&self, hello: &Hello) -> Result<(Box<dyn Stream>, Welcome), DialError> {
        let name = "moorline".try_into().expect("it is a host name");
        let secured = TlsConnector::from(self.tls.clone()).connect(name, self.websocket().await?);
        let mut stream = match secured.into_fallible().await {
            Ok(stream) => stream,
            Err((error, mut stream)) => {
                // The alert tells the host what is wrong.
                stream.flush().await.ok();
                return Err(match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(_)) => DialError::OtherAuthority,
                    _ => anyhow!("the handshake in the WebSocket failed: {error}").into(),
                });
            }
        };
        protocol::send(&mut stream, hello).await?;
        let answer = protocol::receive::<Answer>(&mut stream).await;
        match answer.context("the host has not answered")? {
            Ok(welcome) => Ok((Box::new(stream), welcome)),
            Err(Refusal { message, is_final }) => {
                let message = printable(&message);
                Err(DialError::Refused(Refusal { message, is_final }))
            }
        }
    }

    async fn websocket(&self) -> anyhow::Result<Box<dyn Stream>> {
        // An ingress may have any certificate. Nothing is sent until the TLS inside has shown who is there.
        let access = Access {
            server: self.url.into(),
            skip_tls_verify: true,
            ignores_proxies: self.is_direct,
            ..Access::default()
        };
        let request = Request::get(PATH)
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, generate_key())
            .body(())?;
        let answer = Connection::new(access)?.upgrade(request).await;
        let answer = answer.map_err(|it| anyhow!(shortened(moorline_core::text::explain(&*it))))?;
        match answer.status() {
            StatusCode::SWITCHING_PROTOCOLS => {}
            status if status.is_server_error() => {
                bail!("it answers {status}, so the host behind it may be down")
            }
            status => bail!(
                "it answers {status} in place of opening a WebSocket; check that the address is that of a host \
                 with a hub, in a release that has agents, and that each proxy on the way passes WebSockets on"
            ),
        }
        Ok(websocket::bytes(hyper::upgrade::on(answer).await?, Role::Client).await)
    }
}
