//! Sends TokenReviews and SubjectAccessReviews to the hub, and remembers the answers for a moment.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_core::text;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::error::ApiError;

/// A revoked token or role works for at most this long.
const FRESH: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 4096;

/// Anyone can have a token reviewed, so strangers must not be able to swamp the hub through us.
const MAX_AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(10);

type Answers = HashMap<[u8; 32], (Instant, Arc<Value>)>;

pub struct Reviews {
    client: kube::Client,
    /// By the digest of the question, so that no token is kept.
    answers: Mutex<Answers>,
    turns: Semaphore,
}

impl Reviews {
    pub fn new(client: kube::Client) -> Self {
        Self { client, answers: Mutex::default(), turns: Semaphore::new(MAX_AT_ONCE) }
    }

    /// The review's status.
    pub async fn ask(&self, group: &str, kind: &str, spec: Value) -> Result<Arc<Value>, ApiError> {
        let review =
            json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind, "spec": spec})
                .to_string();
        let key: [u8; 32] = Sha256::digest(&review).into();
        if let Some((_, status)) =
            self.answers.lock().get(&key).filter(|(at, _)| at.elapsed() < FRESH)
        {
            return Ok(status.clone());
        }
        let request =
            http::Request::post(format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase()));
        let request = request
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(review.into_bytes())
            .expect("the path is our own");
        let asking = async {
            let _turn = self.turns.acquire().await;
            self.client.request::<Value>(request).await
        };
        let cause = match tokio::time::timeout(TIMEOUT, asking).await {
            Ok(Ok(mut review)) => {
                return Ok(self
                    .remember(key, review.get_mut("status").map(Value::take).unwrap_or_default()));
            }
            Ok(Err(kube::Error::Api(status))) => format!("it answered {}", status.code),
            Ok(Err(error)) => {
                tracing::debug!("a {kind} failed: {}", text::explain(&error));
                "it cannot be reached".into()
            }
            Err(_) => "it did not answer in time".into(),
        };
        Err(ApiError::unavailable(format!("the hub did not take our {kind}: {cause}")))
    }

    fn remember(&self, key: [u8; 32], status: Value) -> Arc<Value> {
        let mut answers = self.answers.lock();
        let status = Arc::new(status);
        if answers.len() >= MAX_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, (Instant::now(), status.clone()));
        status
    }
}
