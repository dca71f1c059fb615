//! Gets a valid change into a member without deleting anything, also where server-side apply refuses it.

use moorline_client::error::RequestError;
use moorline_core::id::Id;
use moorline_rules::fields::updated;
use serde_json::Value;

use super::request::Objects;
use crate::ownership::with_updates_as_applied;

/// The server has no code for this: it cannot merge a list in which a key repeats, though it stores one.
const REPEATED_KEY: &str = "duplicate entries for key";

impl Objects<'_> {
    /// Applies `body`, or else merges it here and sends the result. `live` is the version that `body` is guarded by.
    pub async fn write(
        &self,
        id: &Id,
        body: &Value,
        live: Option<&Value>,
        is_dry_run: bool,
    ) -> Result<String, RequestError> {
        let refusal = match self.apply(id, body, is_dry_run).await {
            Err(refusal) => refusal,
            applied => return applied,
        };
        let is_unmergeable = refusal.to_string().contains(REPEATED_KEY);
        let answer = match live {
            Some(live) if is_unmergeable || refusal.is_invalid() => {
                let mut updated = updated(live, body, refusal.invalid_fields());
                if is_dry_run {
                    updated["metadata"].as_object_mut().map(|it| it.remove("resourceVersion"));
                }
                self.update(id, live, &updated, is_dry_run).await
            }
            None if is_unmergeable => self.create(id, body, is_dry_run).await,
            _ => return Err(refusal),
        };
        match answer {
            Ok(answer) if is_dry_run => Ok(answer),
            Ok(answer) => Ok(self.settle_ownership(id, body, &answer).await.unwrap_or(answer)),
            Err(second) if is_unmergeable || !second.is_invalid() => Err(second),
            Err(_) => Err(refusal),
        }
    }

    /// Leaves the fields owned as if `body` had been applied. Where a controller's write comes between, the next write does.
    async fn settle_ownership(&self, id: &Id, body: &Value, answer: &str) -> Option<String> {
        let patch = with_updates_as_applied(&serde_json::from_str(answer).ok()?)?;
        let live = self.merge(id, &patch).await.ok()?;
        let mut body = body.clone();
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        Some(self.apply(id, &body, false).await.unwrap_or_else(|_| live.to_string()))
    }
}
