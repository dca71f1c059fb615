//! The host's side of `requests`, which sends through the same checks as `wasi:http`.

use http_body_util::{BodyExt, Full, Limited};
use wasmtime_wasi_http::{Error, WasiHttpHooks};

use crate::bindings::imports::requests::{Host, Request, Response};
use crate::state::State;

/// The client sets these itself. Another `host` would reach a site that shares its address with a granted one.
const OWN_HEADERS: [&str; 5] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade"];

impl Host for State {
    async fn send(&mut self, request: Request) -> Result<Response, String> {
        let Request { method, url, headers, body } = request;
        let mut builder = http::Request::builder().method(method.as_str()).uri(url);
        for (name, value) in headers {
            if let Some(own) = OWN_HEADERS.iter().find(|own| own.eq_ignore_ascii_case(&name)) {
                return Err(format!("only the host may set the header `{own}`; leave it out"));
            }
            builder = builder.header(name, value);
        }
        let body = Full::new(body.into()).map_err(|never| match never {}).boxed_unsync();
        let request =
            builder.body(body).map_err(|error| format!("the request is invalid: {error}"))?;
        let server = request.uri().host().unwrap_or("its server").to_owned();
        let sent = self.egress.send_request(request, None, Box::new(async { Ok(()) }));
        let (response, _) = Box::into_pin(sent).await.map_err(|error| match error {
            Error::HttpRequestDenied => {
                format!("it may not reach {server}; add that to `grants.http`")
            }
            _ => {
                format!("the request to {server} failed; check that server, and see the host's log")
            }
        })?;
        let (head, body) = response.into_parts();
        let limit = self.context.setup.limits.result;
        let body = Limited::new(body, limit.0).collect().await.map_err(|_| {
            format!("the response of {server} broke off, or is larger than {limit}")
        })?;
        let headers = head.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Ok(Response {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: body.to_bytes().into(),
        })
    }
}
