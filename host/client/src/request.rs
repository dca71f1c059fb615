//! One request to an API server, with a deadline and an answer of bounded size.
//!
//! kube's own calls read without a limit, log a refusal whole, and pass any error page off as a `Status`.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use moorline_core::object::MAX_OBJECT_BYTES;
use moorline_sdk::json::Json;

use crate::error::RequestError;
use crate::listwatch::JSON;

pub const MERGE_PATCH: &str = "application/merge-patch+json";

pub struct Server<'a> {
    pub client: &'a kube::Client,
    /// What messages call it, such as `the hub`.
    pub title: &'static str,
    pub time_limit: Duration,
}

pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: String,
}

impl<'a> Call<'a> {
    /// With JSON both ways. An empty body is none.
    pub fn new(method: Method, path: &'a str, body: String) -> Self {
        Self { method, path, accept: JSON, content_type: JSON, body }
    }
}

impl Server<'_> {
    /// The answer is cut at the size of the largest object; only that of a collection can be longer.
    pub async fn send(&self, call: Call<'_>) -> Result<Response<Vec<u8>>, RequestError> {
        let Self { title, time_limit, .. } = self;
        let answer = match tokio::time::timeout(*time_limit, Box::pin(self.exchange(call))).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => {
                return Err(error.into());
            }
            Err(_) => {
                return Err(RequestError::Failed(format!(
                    "{title} did not answer within {time_limit:?}"
                )));
            }
        };
        if answer.status().is_success() {
            return Ok(answer);
        }
        Err(RequestError::from_status(title, answer.status().as_u16(), Json::new(answer.body())))
    }

    pub async fn text(&self, call: Call<'_>) -> Result<String, RequestError> {
        String::from_utf8(self.send(call).await?.into_body())
            .map_err(|_| RequestError::Failed(format!("the answer of {} is not text", self.title)))
    }

    async fn exchange(&self, call: Call<'_>) -> kube::Result<Response<Vec<u8>>> {
        let request = Request::builder().method(call.method).uri(call.path);
        let request = request.header(ACCEPT, call.accept).header(CONTENT_TYPE, call.content_type);
        let request =
            request.body(call.body.into_bytes().into()).map_err(kube::Error::HttpError)?;
        let (head, mut body) = self.client.send(request).await?.into_parts();
        let mut bytes = Vec::new();
        while bytes.len() < MAX_OBJECT_BYTES
            && let Some(frame) = body.frame().await
        {
            bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        Ok(Response::from_parts(head, bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::listwatch::fake::{Reply, serve};

    #[tokio::test(start_paused = true)]
    async fn only_a_status_is_quoted_or_taken_to_say_that_an_object_is_absent() {
        let absent = r#"{"kind":"Status","message":"no a","details":{"name":"a"}}"#;
        for (code, body, message, is_absent) in [
            (404, absent, "the hub answered 404: no a", true),
            (403, absent, "the hub answered 403: no a", false),
            (404, r#"{"kind":"Status","details":{}}"#, "the hub answered 404", false),
            (404, "404 page not found", "the hub answered 404", false),
            (502, "<pre>Authorization: Bearer abc</pre>", "the hub answered 502", false),
            (200, "{", "the hub did not answer within 5s", false),
        ] {
            let (client, _) = serve(move |_| match Reply::new(code, body) {
                reply if code == 200 => reply.then_hang(),
                reply => reply,
            });
            let server =
                Server { client: &client, title: "the hub", time_limit: Duration::from_secs(5) };
            let refusal =
                server.send(Call::new(Method::GET, "/a", String::new())).await.unwrap_err();
            assert_eq!(refusal.to_string(), message);
            assert_eq!(
                matches!(refusal, RequestError::NotFound { is_object: true, .. }),
                is_absent
            );
        }
    }
}
