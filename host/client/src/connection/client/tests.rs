use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use futures::stream::{self, StreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::connection::{Exec, Material};

const TIMEOUT: Duration = Duration::from_secs(60);

/// It answers 401 to the token `stale`. Otherwise `/flood` never ends, `/hang` never speaks, and the rest echo.
struct Server {
    access: Access,
    accepted: Arc<AtomicUsize>,
}

impl Server {
    /// With no limit on streams, it speaks HTTP/1.1.
    async fn start(most_streams: Option<u32>) -> Self {
        Self::start_draining(most_streams, 0).await
    }

    /// The first `draining` connections answer a request with GOAWAY.
    async fn start_draining(most_streams: Option<u32>, draining: usize) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let builder =
            rustls::ServerConfig::builder_with_provider(moorline_core::crypto::provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut tls = builder.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        tls.alpn_protocols.extend(most_streams.map(|_| b"h2".to_vec()));
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let access = Access {
            server: format!("https://{}/base/", listener.local_addr().unwrap()),
            authority: Some(Material::Inline(identity.cert.pem().into())),
            ..Access::default()
        };
        let server = Self { access, accepted: Arc::default() };
        let accepted = server.accepted.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let is_draining = accepted.fetch_add(1, Ordering::Relaxed) < draining;
                let handshake = acceptor.accept(socket);
                tokio::spawn(async move {
                    if is_draining {
                        return Ok(go_away(handshake.await?).await?);
                    }
                    let mut builder = auto::Builder::new(TokioExecutor::new());
                    builder.http2().max_concurrent_streams(most_streams);
                    builder
                        .serve_connection(
                            TokioIo::new(handshake.await?),
                            hyper::service::service_fn(answer),
                        )
                        .await
                });
            }
        });
        server
    }

    fn connect(&self, change: impl FnOnce(&mut Access)) -> Connection {
        let mut access = self.access.clone();
        change(&mut access);
        Connection::new(access).unwrap()
    }

    fn accepted(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}

/// In frames of its own, since hyper's server takes every request that has reached it.
async fn go_away(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    const PREFACE_BYTES: usize = 24;
    const HEADERS: u8 = 1;
    const SETTINGS_FOR_100_STREAMS: [u8; 15] = [0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 100];
    const GOAWAY_AFTER_NO_STREAM: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    stream.read_exact(&mut [0; PREFACE_BYTES]).await?;
    stream.write_all(&SETTINGS_FOR_100_STREAMS).await?;
    loop {
        let mut head = [0; 9];
        stream.read_exact(&mut head).await?;
        stream.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).await?;
        if head[3] == HEADERS {
            stream.write_all(&GOAWAY_AFTER_NO_STREAM).await?;
        }
    }
}

type Streamed = StreamBody<stream::BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

async fn answer(request: Request<Incoming>) -> http::Result<Response<Streamed>> {
    let authorization =
        request.headers().get(AUTHORIZATION).map_or("", |value| value.to_str().unwrap());
    let chunks = match request.uri().path() {
        "/base/flood" => stream::repeat(Bytes::from_static(&[0; 16 << 10])).boxed(),
        "/base/hang" => stream::pending().boxed(),
        path => stream::iter([format!("{path} {authorization}").into()]).boxed(),
    };
    let status = if authorization == "Bearer stale" { 401 } else { 200 };
    Response::builder()
        .status(status)
        .body(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).boxed()))
}

async fn open(connection: &Connection, path: &str) -> kube::Result<Body> {
    let request = Request::get(path).body(Body::empty()).unwrap();
    let response = tokio::time::timeout(TIMEOUT, connection.client().send(request))
        .await
        .expect("it is not queued");
    Ok(response?.into_body())
}

async fn echo(connection: &Connection) -> String {
    let body =
        tokio::time::timeout(TIMEOUT, open(connection, "/echo").await.unwrap().collect_bytes())
            .await;
    String::from_utf8(body.expect("it is not starved").unwrap().into()).unwrap()
}

async fn until_echo(connection: &Connection, wanted: &str) {
    let poll = async {
        while !echo(connection).await.ends_with(wanted) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, poll).await.expect(wanted);
}

#[tokio::test]
async fn streams_fill_as_few_connections_as_the_server_allows() {
    for (most_streams, watches, connections) in
        [(Some(100), 300, 4), (Some(1000), 81, 2), (Some(10), 24, 3), (None, 5, 5)]
    {
        let server = Server::start(most_streams).await;
        let connection = server.connect(|_| {});
        let _watches =
            try_join_all((0..watches).map(|_| open(&connection, "/hang"))).await.unwrap();
        assert_eq!(server.accepted(), connections, "{most_streams:?}");
    }
}

#[tokio::test]
async fn a_connection_is_used_again_and_an_abandoned_answer_harms_no_later_one() {
    for most_streams in [Some(100), None] {
        let server = Server::start(most_streams).await;
        let connection =
            server.connect(|access| access.token = Some(Material::Inline("secret\n".into())));
        for _ in 0..20 {
            assert_eq!(echo(&connection).await, "/base/echo Bearer secret");
        }
        assert_eq!(server.accepted(), 1);
        drop(open(&connection, "/hang").await.unwrap());
        assert_eq!(echo(&connection).await, "/base/echo Bearer secret");
    }
}

#[tokio::test]
async fn answers_that_nobody_reads_starve_neither_requests_nor_probes() {
    let server = Server::start(Some(100)).await;
    let connection = server.connect(|_| {});
    let _stalled = try_join_all((0..16).map(|_| open(&connection, "/flood"))).await.unwrap();
    // By the time this much has come, the others have filled their windows.
    let mut flood = open(&connection, "/flood").await.unwrap();
    let mut read = 0;
    while read < 4 << 20 {
        let frame = tokio::time::timeout(TIMEOUT, flood.frame()).await.expect("it is not starved");
        read += frame.unwrap().unwrap().into_data().unwrap().len();
    }
    assert_eq!(server.accepted(), 1);
    assert_eq!(connection.probe(TIMEOUT).await, Ok(()));
    assert_eq!(server.accepted(), 2);
}

#[tokio::test]
async fn a_disconnect_fails_open_streams_and_the_next_request_dials_anew() {
    for most_streams in [Some(100), None] {
        let server = Server::start(most_streams).await;
        let connection = server.connect(|_| {});
        let watch = open(&connection, "/hang").await.unwrap();
        connection.disconnect();
        assert!(tokio::time::timeout(TIMEOUT, watch.collect_bytes()).await.unwrap().is_err());
        assert_eq!(echo(&connection).await, "/base/echo ");
        assert_eq!(server.accepted(), 2);
    }
}

#[tokio::test]
async fn an_untrusted_server_is_dialled_once_for_many_requests() {
    let server = Server::start(Some(100)).await;
    let stranger = Server::start(None).await;
    let connection = server.connect(|access| access.authority = stranger.access.authority);
    for outcome in join_all((0..50).map(|_| open(&connection, "/echo"))).await {
        assert!(outcome.unwrap_err().to_string().contains("check `certificate-authority`"));
    }
    assert_eq!(server.accepted(), 1);
    let trusting =
        server.connect(|access| (access.authority, access.skip_tls_verify) = (None, true));
    assert_eq!(trusting.probe(TIMEOUT).await, Ok(()));
}

#[tokio::test]
async fn a_rejected_token_file_is_read_again() {
    let server = Server::start(Some(100)).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "stale").unwrap();
    let connection =
        server.connect(|access| access.token = Some(Material::File(file.path().into())));
    let refusal = connection.probe(TIMEOUT).await.unwrap_err();
    assert!(refusal.message.contains("401") && refusal.failure == Failure::Credentials);
    std::fs::write(&file, "\u{feff}fresh\r\n").unwrap();
    until_echo(&connection, "Bearer fresh").await;
}

#[tokio::test]
async fn a_plugin_runs_once_for_many_requests_and_again_when_its_token_ends() {
    let server = Server::start(Some(100)).await;
    let runs = tempfile::NamedTempFile::new().unwrap();
    let script = r#"printf x >> "$0"; printf '{"status": {"token": "%s", "expirationTimestamp": "%s"}}' "$(cat "$0")" "$1""#;
    let plugin = |end: &str| Exec {
        command: "sh".into(),
        args: ["-c", script, runs.path().to_str().unwrap(), end].map(String::from).into(),
        env: Vec::new(),
        api_version: "client.authentication.k8s.io/v1".into(),
        install_hint: None,
        cluster: None,
    };
    let lasting = server.connect(|access| access.exec = Some(plugin("9999-01-01T00:00:00Z")));
    assert_eq!(join_all((0..20).map(|_| echo(&lasting))).await, ["/base/echo Bearer x"; 20]);
    let ended = server.connect(|access| access.exec = Some(plugin("2001-01-01T00:00:00Z")));
    until_echo(&ended, "Bearer xxx").await;
    assert_eq!(echo(&lasting).await, "/base/echo Bearer x");
}

#[test]
fn a_failed_readiness_check_is_named() {
    let message =
        judge(StatusCode::INTERNAL_SERVER_ERROR, "[+]ping ok\n[-]etcd failed: reason withheld\n")
            .unwrap_err();
    assert!(message.ends_with("these checks fail: etcd"), "{message}");
    assert_eq!(judge(StatusCode::FORBIDDEN, ""), Ok(()));
}

#[tokio::test]
async fn a_request_that_a_goaway_refuses_is_sent_again() {
    let server = Server::start_draining(Some(100), 1).await;
    assert_eq!(echo(&server.connect(|_| {})).await, "/base/echo ");
    assert_eq!(server.accepted(), 2);
}

#[tokio::test]
async fn only_a_failed_probe_is_followed_by_a_new_connection() {
    for (token, connections) in [("sound", 1), ("stale", 3)] {
        let server = Server::start(Some(100)).await;
        let connection =
            server.connect(|access| access.token = Some(Material::Inline(token.into())));
        for _ in 0..3 {
            assert_eq!(connection.probe(TIMEOUT).await.is_ok(), token == "sound");
        }
        assert_eq!(server.accepted(), connections);
    }
}
