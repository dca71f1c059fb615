//! Tells how a policy or a lifecycle is doing: in its status, and when that changes, in Events and the log.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fleet::status::Condition;
use crate::hub::{Hub, WriteError, name_of};
use crate::text;

/// Why a condition is False.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

/// The reason why a condition is True, or why it is not.
pub type Verdict = Result<&'static str, Fault>;

/// For `map_err`.
pub fn fault(reason: &'static str) -> impl Fn(String) -> Fault {
    move |message| Fault { reason, message }
}

pub fn title(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    text::printable(&format!("{kind} {}", name_of(object).1))
}

/// `status` puts the conditions in their place.
pub async fn report<S: Serialize>(
    hub: &Hub,
    object: &Value,
    verdicts: Vec<(&'static str, Verdict)>,
    status: impl FnOnce(Vec<Condition>) -> S,
) -> Result<(), WriteError> {
    let earlier =
        Vec::<Condition>::deserialize(&object["status"]["conditions"]).unwrap_or_default();
    let (mut conditions, mut news) = (Vec::new(), Vec::new());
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

/// It keeps its time while its status stays the same.
fn condition(kind: &str, verdict: Verdict, was: Option<&Condition>) -> Condition {
    let (status, reason, message) = match verdict {
        Ok(reason) => ("True", reason, String::new()),
        Err(Fault { reason, message }) => ("False", reason, text::printable(&message)),
    };
    let last_transition_time = match was.filter(|was| was.status == status) {
        Some(was) => was.last_transition_time.clone(),
        None => crate::resource::timestamp(jiff::Timestamp::now()),
    };
    Condition {
        r#type: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        last_transition_time,
    }
}
