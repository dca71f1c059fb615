//! The `wasi:http` capability: outgoing requests, to listed hosts only.
//!
//! The host follows no redirect. A guest that follows one makes a new request, which is checked like any other.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use moorline_core::text;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::context::Context;

const MAX_MARGIN: Duration = Duration::from_millis(200);

pub struct Egress(Arc<Context>);

impl Egress {
    pub fn new(context: Arc<Context>) -> Self {
        Self(context)
    }
}

type Completion = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Egress {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Completion,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Completion), Error>> + Send>
    {
        let context = self.0.clone();
        Box::new(async move {
            let uri = request.uri();
            let target = format!(
                "{}://{}",
                uri.scheme_str().unwrap_or_default(),
                uri.host().unwrap_or_default()
            );
            let target = uri.port().map_or(target.clone(), |port| format!("{target}:{port}"));
            let Some(client) = context.setup.http_clients.client_for(uri) else {
                context.warn(&format!("its request to {target} was denied; list that host under `grants.http` to allow it"));
                return Err(Error::HttpRequestDenied);
            };
            // It ends just before the call would, so that the error can name the server.
            let call_limit = context.setup.limits.time;
            let time_limit = options
                .and_then(|options| options.first_byte_timeout)
                .unwrap_or(call_limit - (call_limit / 10).min(MAX_MARGIN));
            let answer = tokio::time::timeout(time_limit, client.request(request))
                .await
                .map_err(|_| Error::HttpResponseTimeout)?;
            let response = answer.map_err(|error| {
                context.warn(&format!("its request to {target} failed: {}", text::explain(&error)));
                if error.is_connect() { Error::ConnectionRefused } else { Error::HttpProtocolError }
            })?;
            let done: Completion = Box::new(async { Ok(()) });
            Ok((response.map(|body| body.map_err(Error::Hyper).boxed_unsync()), done))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host_pattern::HostPattern;
    use crate::http_clients::HttpClients;

    #[test]
    fn a_grant_covers_its_host_scheme_and_port_and_nothing_like_them() {
        for (pattern, uri, allowed) in [
            ("api.example.com", "https://API.example.com:443/x", true),
            ("api.example.com", "http://api.example.com/", false),
            ("api.example.com", "https://api.example.com:8443/", false),
            ("api.example.com", "https://api.example.com:99999/", false),
            ("api.example.com", "https://xapi.example.com/", false),
            ("api.example.com", "https://api.example.com.other.test/", false),
            ("api.example.com", "https://api.example.com@other.test/", false),
            ("*.example.com", "https://a.b.example.com/", true),
            ("*.example.com", "https://example.com/", false),
            ("*.example.com", "https://badexample.com/", false),
            ("http://127.0.0.1:8080", "http://127.0.0.1:8080/", true),
            ("http://127.0.0.1:8080", "http://127.0.0.1:8081/", false),
        ] {
            assert_eq!(
                pattern.parse::<HostPattern>().unwrap().allows(&uri.parse().unwrap()),
                allowed,
                "{pattern} {uri}"
            );
        }
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed_and_its_target_needs_a_grant_of_its_own() {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};

        let bind = || {
            std::net::TcpListener::bind("127.0.0.1:0")
                .inspect(|port| port.set_nonblocking(true).unwrap())
                .unwrap()
        };
        let granted = bind();
        let other = bind();
        let [granted_url, other_url] =
            [&granted, &other].map(|port| format!("http://{}", port.local_addr().unwrap()));
        let answer =
            format!("HTTP/1.1 302 Found\r\nlocation: {other_url}\r\ncontent-length: 0\r\n\r\n");
        tokio::spawn(async move {
            let (mut socket, _) =
                tokio::net::TcpListener::from_std(granted).unwrap().accept().await.unwrap();
            assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
            socket.write_all(answer.as_bytes()).await.unwrap();
        });
        let mut setup = crate::setup::Setup::bare("a", crate::world::World::Storage);
        let grant = serde_json::Value::from(&*granted_url).try_into().unwrap();
        setup.http_clients = HttpClients::new(&[grant], "".as_ref()).unwrap();
        let mut egress = Egress::new(setup.into());
        let mut get = |url: &str| {
            let body = http_body_util::Empty::new().map_err(|never| match never {}).boxed_unsync();
            let request = http::Request::get(url).body(body).unwrap();
            Box::into_pin(egress.send_request(request, None, Box::new(async { Ok(()) })))
        };
        assert_eq!(
            get(&granted_url).await.map(|(response, _)| response.status().as_u16()).ok(),
            Some(302)
        );
        assert!(matches!(get(&other_url).await, Err(Error::HttpRequestDenied)));
        assert_eq!(other.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }

    #[test]
    fn a_grant_that_would_not_mean_what_it_says_is_refused() {
        for pattern in [
            "*",
            "",
            "example.com/path",
            "ftp://example.com",
            "user@example.com",
            "a.*.example.com",
        ] {
            assert!(pattern.parse::<HostPattern>().is_err(), "{pattern}");
        }
    }
}
