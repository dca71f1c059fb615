//! Plays a member's controllers and kubelets: a Deployment's replicas become available a little after it asks for them.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::intent::OPERATED;
use super::invariants::Invariants;
use crate::faults::kinds::Kind;
use crate::faults::locked;
use crate::{Api, objects};

/// Long enough for a host that does not wait for the pods to be caught.
const POD_START: Duration = Duration::from_millis(200);

/// Writes each status that is due. One that fails is due again the next time.
pub fn report(member: &str, api: &Api, invariants: &Mutex<Invariants>) -> Result<()> {
    let due = locked(invariants).start_pods(member, Instant::now() - POD_START);
    for (name, copy) in due {
        let status = objects::rolled_out(copy.generation, copy.replicas);
        let path = format!("{}/status", Kind::Deployment.path(OPERATED, &name));
        api.patch(&path, &json!({"metadata": {"uid": copy.uid}, "status": status}))?;
    }
    Ok(())
}
