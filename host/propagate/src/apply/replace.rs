//! Decides whether an object whose change is refused may be deleted and created anew.
//!
//! A change that is invalid for the object that is there, but valid for a new one, touches an immutable field.

use moorline_client::error::RequestError;
use moorline_core::condition::Fault;
use moorline_core::id::Id;
use moorline_rules::kinds::{Interpreter, JobEnd};
use serde_json::Value;

use super::request::Objects;
use super::write::{Prepared, prepare};
use crate::annotations::{PROTECTED, is_protected};
use crate::concealment::concealed;
use crate::kinds::{is_crd, is_job, is_namespace, is_volume};
use crate::work::{Work, WorkExt};

const REPLACE: &str = "moorline.io/replace";

impl Objects<'_> {
    /// The error is what the Work's status is to say. Nothing is written.
    pub async fn check_replacement(
        &self,
        work: &Work,
        manifest: &Value,
        live: &Value,
        refusal: &RequestError,
    ) -> Result<(), Fault> {
        let id = work.id();
        let failed = |reason, message: &str| {
            Err(Fault::new(reason, concealed(message, work, manifest, Some(live))))
        };
        let new = prepare(work, manifest.clone(), None, &Interpreter::default())?;
        let (Prepared::Apply(new), true) = (new, refusal.is_invalid()) else {
            return failed("AppliedFailed", &refusal.to_string());
        };
        // A name is found to be taken only after the object has passed validation and admission.
        let objection = self.create(&id, &new, true).await.err().filter(|it| !it.is_conflict());
        match (objection, obstacle(&id, manifest, live)) {
            (None, None) => Ok(()),
            (None, Some(fix)) => {
                let mut fields = refusal.invalid_fields().to_vec();
                fields.dedup();
                let fields = if fields.is_empty() { "a field".into() } else { fields.join(", ") };
                failed("Immutable", &format!("{fields} is immutable; {fix}; {refusal}"))
            }
            (Some(objection), None) => {
                let why =
                    format!("it is not replaced, since a new one is refused too: {objection}");
                failed("AppliedFailed", &why)
            }
            (Some(_), Some(_)) => failed("AppliedFailed", &refusal.to_string()),
        }
    }
}

/// What keeps the object from being replaced, with the way forward.
fn obstacle(id: &Id, manifest: &Value, live: &Value) -> Option<String> {
    let takes_claims_along =
        live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    let annotate = format!("annotate it with `{REPLACE}: \"true\"`");
    if is_volume(id) || is_namespace(id) || is_crd(id) || takes_claims_along {
        Some("replacing it would lose data, so undo the change, or use a new name".into())
    } else if is_protected(manifest) || is_protected(live) {
        Some(format!("it is not replaced while it has the label `{PROTECTED}`"))
    } else if manifest["metadata"]["annotations"][REPLACE]
        .as_str()
        .is_some_and(|it| it.eq_ignore_ascii_case("true"))
    {
        None
    } else if is_job(id) {
        let waits = format!("it is replaced once it has finished, or at once if you {annotate}");
        JobEnd::of(&live["status"]).is_none().then_some(waits)
    } else {
        Some(format!("to have it deleted and created again, {annotate}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_that_holds_data_or_is_protected_is_replaced() {
        let asked = json!({"metadata": {"annotations": {REPLACE: "true"}}});
        let retention = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
        let protected = json!({"metadata": {"labels": {PROTECTED: "Always"}}});
        let finished = json!({"status": JobEnd::Failed.status()});
        for (group, kind, manifest, live, is_replaced) in [
            ("apps", "Deployment", &asked, json!({}), true),
            ("apps", "Deployment", &json!({}), json!({}), false),
            ("apps", "Deployment", &asked, protected, false),
            ("apps", "StatefulSet", &asked, json!({"spec": retention}), false),
            ("", "PersistentVolumeClaim", &asked, json!({}), false),
            ("", "PersistentVolume", &asked, json!({}), false),
            ("", "Namespace", &asked, json!({}), false),
            ("apiextensions.k8s.io", "CustomResourceDefinition", &asked, json!({}), false),
            ("batch", "Job", &json!({}), json!({}), false),
            ("batch", "Job", &json!({}), finished, true),
        ] {
            let id = Id { group: group.into(), kind: kind.into(), ..Id::default() };
            assert_eq!(obstacle(&id, manifest, &live).is_none(), is_replaced, "{kind} {live}");
        }
    }
}
