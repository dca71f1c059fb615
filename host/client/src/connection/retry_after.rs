//! Keeps requests from coming sooner than the server has asked.

use std::collections::HashMap;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// An API server asks for 32 s at most.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_PATHS: usize = 4096;

/// By path, since a server that is filling the cache of one type answers the others.
#[derive(Default)]
pub struct Pauses(Mutex<HashMap<String, Instant>>);

impl Pauses {
    pub async fn wait(&self, path: &str) {
        let until = self.0.lock().get(path).copied();
        if let Some(until) = until.filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }

    pub fn note(&self, path: String, status: StatusCode, headers: &HeaderMap) {
        let is_busy = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        let asked = headers.get(RETRY_AFTER).filter(|_| is_busy);
        let Some(seconds) = asked.and_then(|value| value.to_str().ok()?.parse().ok()) else {
            return;
        };
        let now = Instant::now();
        let mut pauses = self.0.lock();
        pauses.retain(|_, until| *until > now);
        if pauses.len() < MAX_PATHS {
            pauses.insert(path, now + Duration::from_secs(seconds).min(MAX_PAUSE));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_path_that_was_refused_waits() {
        for (code, asked, path, want) in [
            (429, "8", "/pods", 8),
            (503, "2", "/pods", 2),
            (429, "8", "/nodes", 0),
            (429, "86400", "/pods", 60),
            (429, "soon", "/pods", 0),
            (200, "8", "/pods", 0),
        ] {
            let pauses = Pauses::default();
            let headers = HeaderMap::from_iter([(RETRY_AFTER, asked.parse().unwrap())]);
            pauses.note("/pods".into(), StatusCode::from_u16(code).unwrap(), &headers);
            let start = Instant::now();
            pauses.wait(path).await;
            assert_eq!(start.elapsed().as_secs(), want, "{code} {asked} {path}");
        }
    }
}
