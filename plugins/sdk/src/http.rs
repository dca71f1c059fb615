//! HTTP requests to the servers that the operator lists under `grants.http`.
//!
//! A URL's path or a header may be a credential, so no error quotes one.

use std::io::Read;

use serde::Deserialize;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::StreamError;

use crate::Result;

/// The most bytes that a response's body may have.
pub const MAX_BODY: u64 = 16 << 20;

/// An `https://` or `http://` URL. As a setting, it is checked when the plugin is loaded.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Url {
    is_plain: bool,
    authority: String,
    path: String,
}

/// A request. It works only in the sandbox, so keep what a test needs apart from [`Request::send`].
pub struct Request {
    method: String,
    url: Url,
    headers: Vec<(String, Vec<u8>)>,
    body: Option<Vec<u8>>,
}

/// A response, with any status. Redirects are not followed.
#[derive(Debug)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// At most [`MAX_BODY`] bytes.
    pub body: Vec<u8>,
    origin: String,
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (is_plain, rest) = match text.trim().split_once("://") {
            Some(("https", rest)) => (false, rest),
            Some(("http", rest)) => (true, rest),
            _ => return Err("a URL must start with https:// or http://"),
        };
        let rest = rest.split_once('#').map_or(rest, |(sent, _)| sent);
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("a URL must have no user or password; send them in a header");
        }
        if authority.is_empty() || !rest.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a URL must name a server, and have only ASCII characters and no spaces");
        }
        let slash = if path.starts_with('/') { "" } else { "/" };
        Ok(Self { is_plain, authority: authority.into(), path: format!("{slash}{path}") })
    }
}

impl Url {
    /// Adds to the path. `more` must be percent-encoded already, and this URL must have no query.
    pub fn join(&self, more: &str) -> Self {
        Self { path: format!("{}/{more}", self.path.trim_end_matches('/')), ..self.clone() }
    }

    /// The server, as a grant names it.
    pub fn origin(&self) -> String {
        format!("{}{}", if self.is_plain { "http://" } else { "" }, self.authority)
    }
}

impl Request {
    /// A request with a method such as `GET`, and no body.
    pub fn new(method: &str, url: &Url) -> Self {
        Self { method: method.into(), url: url.clone(), headers: Vec::new(), body: None }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(body.into()), ..self.header("content-type", content_type) }
    }

    /// Waits for the response, within the time limit of the present call.
    pub fn send(self) -> Result<Response> {
        let origin = self.url.origin();
        let explain = |code| explain(&origin, &code);
        let request = self.head()?;
        let body = request.body().map_err(|()| "the request has no body")?;
        let pending = outgoing_handler::handle(request, None).map_err(explain)?;
        // A server may answer before it has read everything, and the response says more than the failed write.
        if write(&body, self.body.as_deref().unwrap_or_default()).is_ok() {
            OutgoingBody::finish(body, None).ok();
        }
        pending.subscribe().block();
        let response = pending.get().and_then(Result::ok).ok_or("the response was lost")?;
        let response = response.map_err(explain)?;
        let incoming = response.consume().map_err(|()| "the response has no body")?;
        let stream = incoming.stream().map_err(|()| "the response has no body")?;
        let mut body = Vec::new();
        let read = stream.take(MAX_BODY + 1).read_to_end(&mut body);
        match read.map_err(|error| format!("the response of {origin} broke off: {error}"))? as u64 {
            ..=MAX_BODY => Ok(Response { status: response.status(), body, origin }),
            _ => {
                Err(format!("the response of {origin} is larger than {} MiB", MAX_BODY >> 20)
                    .into())
            }
        }
    }

    fn head(&self) -> Result<OutgoingRequest> {
        let headers = Fields::new();
        let length =
            self.body.as_ref().map(|it| ("content-length".into(), it.len().to_string().into()));
        for (name, value) in self.headers.iter().chain(&length) {
            let refuse =
                |_| format!("the header `{name}` is invalid, or is one that only the host may set");
            headers.append(name, value).map_err(refuse)?;
        }
        let request = OutgoingRequest::new(headers);
        let Url { is_plain, authority, path } = &self.url;
        request
            .set_method(&Method::Other(self.method.clone()))
            .and(request.set_scheme(Some(if *is_plain { &Scheme::Http } else { &Scheme::Https })))
            .and(request.set_authority(Some(authority)))
            .and(request.set_path_with_query(Some(path)))
            .map_err(|()| {
                format!("the method or URL of the request to {} is invalid", self.url.origin())
            })?;
        Ok(request)
    }
}

impl Response {
    /// An error unless the status is 2xx.
    pub fn error_for_status(self) -> Result<Self> {
        match self.status {
            200..300 => Ok(self),
            300..400 => Err(format!(
                "{} answered with a redirect; use the URL that it leads to",
                self.origin
            )
            .into()),
            status => Err(format!(
                "{} answered with status {status}; its own log may say why",
                self.origin
            )
            .into()),
        }
    }
}

fn write(body: &OutgoingBody, mut bytes: &[u8]) -> Result<(), StreamError> {
    let stream = body.write().map_err(|()| StreamError::Closed)?;
    let writable = stream.subscribe();
    while !bytes.is_empty() {
        writable.block();
        let room = usize::try_from(stream.check_write()?).unwrap_or(usize::MAX);
        let (now, later) = bytes.split_at(room.min(bytes.len()));
        stream.write(now)?;
        bytes = later;
    }
    Ok(())
}

fn explain(origin: &str, code: &ErrorCode) -> String {
    match code {
        ErrorCode::HttpRequestDenied => {
            format!("it may not reach {origin}; add that to `grants.http`")
        }
        ErrorCode::HttpResponseTimeout => {
            format!("{origin} did not answer in time; check that server")
        }
        ErrorCode::ConnectionRefused => {
            format!("{origin} refuses the connection; check that server, and the port")
        }
        _ => format!(
            "the request to {origin} failed; check that server, and see the host's log for the cause"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_or_refused_without_being_quoted() {
        for (text, want) in [
            ("https://a.test", Ok(("a.test", "/"))),
            ("http://a.test:81/x@y?z=1#part\n", Ok(("http://a.test:81", "/x@y?z=1"))),
            ("https://a.test?key=1", Ok(("a.test", "/?key=1"))),
            ("a.test/secret", Err("must start with")),
            ("https://me:secret@a.test/", Err("no user or password")),
            ("https:///secret", Err("name a server")),
            ("https://a.test/a secret", Err("no spaces")),
        ] {
            match (Url::try_from(text.to_owned()), want) {
                (Ok(url), Ok(want)) => assert_eq!((&*url.origin(), &*url.path), want),
                (Err(error), Err(want)) => assert!(error.contains(want), "{error}"),
                _ => panic!("{text} is judged wrongly"),
            }
        }
    }
}
