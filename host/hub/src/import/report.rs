//! Tells how a policy or a lifecycle is doing: in its status, and when that changes, in Events and the log.

use moorline_client::error::RequestError;
use moorline_core::condition::{Condition, condition};
pub use moorline_core::condition::{ConditionResult, Fault, fault};
use moorline_core::text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::handle::Hub;
use crate::view::name_of;

pub fn title(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    text::printable(&format!("{kind} {}", name_of(object).1))
}

/// `status` puts the conditions in their place.
pub async fn report<S: Serialize>(
    hub: &Hub,
    object: &Value,
    verdicts: Vec<(&'static str, ConditionResult)>,
    status: impl FnOnce(Vec<Condition>) -> S,
) -> Result<(), RequestError> {
    let earlier =
        Vec::<Condition>::deserialize(&object["status"]["conditions"]).unwrap_or_default();
    let mut conditions = Vec::new();
    let mut news = Vec::new();
    for (kind, verdict) in verdicts {
        let was = earlier.iter().find(|was| was.r#type == kind);
        let now = condition(kind, verdict, was);
        if was.is_none_or(|was| (&was.reason, &was.message) != (&now.reason, &now.message)) {
            news.push(now.clone());
        }
        conditions.push(now);
    }
    let status = json!(status(conditions));
    hub.set_status(object, status).await?;
    for Condition { r#type: kind, status, reason, message, .. } in news {
        if reason.starts_with("Wait") {
            continue;
        }
        if status == "True" {
            hub.event(object, false, &reason, &format!("{kind} is True")).await;
        } else {
            tracing::warn!("{}: {message}", title(object));
            hub.event(object, true, &reason, &message).await;
        }
    }
    Ok(())
}
