//! A request's query string, and its body if that is a short piece of JSON.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use moorline_core::text::printable;

use crate::error::ApiError;

pub const MAX_BODY_BYTES: usize = 4 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A decoded query string.
pub struct Parameters(pub Vec<(String, String)>);

impl Parameters {
    pub fn parse(query: Option<&str>) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.values(name).any(is_true)
    }

    pub fn text(&self, name: &str) -> &str {
        self.values(name).next().unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Result<Option<usize>, ApiError> {
        let parsed = self.values(name).next().map(str::parse).transpose();
        parsed.map_err(|_| ApiError::bad_request(format!("`{name}` must be a whole number")))
    }

    pub fn refuse_others(&self, known: &[&str]) -> Result<(), ApiError> {
        // kubectl adds `timeout`.
        let is_known = |key: &str| known.contains(&key) || key == "timeout";
        let Some((key, _)) = self.0.iter().find(|(key, _)| !is_known(key)) else { return Ok(()) };
        Err(ApiError::bad_request(format!(
            "there is no parameter `{}`; use {}",
            printable(key),
            known.join(", ")
        )))
    }
}

pub async fn read_json<T: serde::de::DeserializeOwned>(body: Incoming) -> Option<T> {
    let body = tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect());
    serde_json::from_slice(&body.await.ok()?.ok()?.to_bytes()).ok()
}

/// As in Kubernetes, everything but `0` and `false` is true.
pub fn is_true(text: &str) -> bool {
    text != "0" && !text.eq_ignore_ascii_case("false")
}
