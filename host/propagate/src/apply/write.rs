//! Writes one object, guarded so that server-side apply never adopts one that is not ours.

use moorline_client::error::RequestError;
use moorline_core::condition::Fault;
use moorline_core::resource::ResourceInfo;
use moorline_core::text;
use moorline_hub::records::HUB_LABEL;
use moorline_hub::{is_deleting, uid_of};
use moorline_rules::annotations::GENERATED;
use moorline_rules::fields::{cede, drift};
use moorline_rules::kinds::{Interpreter, retain};
use serde_json::Value;

use super::Applier;
use super::repairs::Repair;
use super::request::Objects;
use crate::annotations::{CREATED, DIGEST, REVISION, revision_of};
use crate::concealment::concealed;
use crate::interpretation::Interpretation;
use crate::kinds::{is_crd, is_job, is_namespace};
use crate::ownership::{is_ours, with_updates_as_applied, without_co_owners};
use crate::task::Task;
use crate::work::{CONFLICT, OnConflict, Work, WorkExt};

const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
/// A write is guarded by the version that was read, which the object's controller may overtake.
const MAX_ATTEMPTS: usize = 5;

pub enum Prepared {
    /// The body of the request.
    Apply(Value),
    /// The member's own will do.
    Accept,
}

pub(super) struct Written {
    pub answer: String,
    /// What it has undone, supposing that the member had this version before. It may name no field.
    pub repair: Repair,
}

impl Applier {
    /// Returns none if the member's own object is accepted in place of ours.
    pub(super) async fn write(
        &self,
        work: &Work,
        info: &ResourceInfo,
        manifest: Value,
        is_there: bool,
        interpretation: &Interpretation,
    ) -> Result<Option<Written>, Fault> {
        let id = work.id();
        let objects = Objects { client: &self.client, info };
        let failed = |refusal: RequestError| {
            Fault::new("AppliedFailed", concealed(&refusal.to_string(), work, &manifest, None))
        };
        // Most first attempts find nothing there, and the guard makes it safe not to look.
        let mut must_look = is_there || is_namespace(&id) || !work.status.conditions.is_empty();
        for _ in 0..MAX_ATTEMPTS {
            let mut live = if must_look { objects.get(&id).await.map_err(failed)? } else { None };
            let ours = live.as_ref().filter(|live| is_ours(live, work, &self.shared.binder.hub_id));
            self.check_inventory(work, ours.map_or(0, revision_of))
                .map_err(|why| Fault::new("Undecided", why))?;
            let overwrites = work.spec.on_conflict == OnConflict::Overwrite;
            let patch = ours.and_then(with_updates_as_applied);
            if let Some(patch) = patch.or_else(|| without_co_owners(ours.filter(|_| overwrites)?)) {
                live = match objects.merge(&id, &patch).await {
                    Err(RequestError::Conflict(_)) => continue,
                    answer => Some(answer.map_err(failed)?),
                };
            }
            let Prepared::Apply(body) =
                prepare_retained(work, &manifest, live.as_ref(), interpretation).await?
            else {
                return Ok(None);
            };
            match (objects.write(&id, &body, live.as_ref(), false).await, &live) {
                (Err(RequestError::Conflict(_)), _) => must_look = true,
                (Err(refusal), Some(live)) => {
                    objects.check_replacement(work, &manifest, live, &refusal).await?;
                    match objects.delete(&id, live).await {
                        Err(RequestError::NotFound { .. } | RequestError::Conflict(_)) => continue,
                        deleted => deleted.map_err(failed)?,
                    }
                    let id = text::printable(&id.to_string());
                    tracing::info!(member = %self.member, "deleted {id}, to create its new version");
                }
                (Err(refusal), None) => {
                    // A namespace that is not ours is not watched, so this is how its deletion shows.
                    if refusal.code() == Some(404) {
                        self.queue.extend(work.needs().map(|need| Task::apply(need.id())));
                    }
                    return Err(failed(refusal));
                }
                (Ok(answer), _) => {
                    crate::metrics::member_written();
                    tracing::debug!(member = %self.member, "applied {}", text::printable(&id.to_string()));
                    let repair =
                        live.map_or(Repair::Deleted, |it| Repair::Changed(drift(&body, &it)));
                    return Ok(Some(Written { answer, repair }));
                }
            }
        }
        Err(Fault::new(
            "AppliedFailed",
            "it keeps changing in the member while it is being written",
        ))
    }
}

/// [`prepare`], once a plugin has said which fields are the member's.
pub async fn prepare_retained(
    work: &Work,
    manifest: &Value,
    live: Option<&Value>,
    interpretation: &Interpretation,
) -> Result<Prepared, Fault> {
    let mut retained = manifest.clone();
    if let Some(live) = live {
        let failed = |why: String| {
            Fault::new("InterpreterFailed", concealed(&why, work, manifest, Some(live)))
        };
        interpretation.retain(&mut retained, live).await.map_err(failed)?;
    }
    prepare(work, retained, live, &interpretation.rules)
}

/// Decides what to send, given what the member has under that name. It does no I/O.
pub fn prepare(
    work: &Work,
    mut manifest: Value,
    live: Option<&Value>,
    interpreter: &Interpreter,
) -> Result<Prepared, Fault> {
    let id = work.id();
    let metadata = &manifest["metadata"];
    let can_be_marked = metadata["labels"][HUB_LABEL].is_string()
        && (metadata["annotations"].is_object() || metadata["annotations"].is_null());
    if !can_be_marked {
        return Err(Fault::new(
            "Unreadable",
            "its Work has been edited; delete the Work to have it created again",
        ));
    }
    let hub_label = metadata["labels"][HUB_LABEL].clone();
    let is_ours =
        live.is_none_or(|live| is_ours(live, work, hub_label.as_str().unwrap_or_default()));
    // Kubernetes gives a Job with no labels those of its pods, which our label would prevent.
    if is_job(&id) && metadata["labels"].as_object().is_some_and(|labels| labels.len() == 1) {
        let of_pods = manifest["spec"]["template"]["metadata"]["labels"].as_object().cloned();
        manifest["metadata"]["labels"] = of_pods.unwrap_or_default().into();
    }
    let annotations = manifest["metadata"].get_mut("annotations").and_then(Value::as_object_mut);
    let generated = annotations.and_then(|annotations| annotations.remove(GENERATED));
    if let Some(live) = live {
        let keeps_replicas = manifest["metadata"]["labels"][RETAIN_REPLICAS] == "true";
        let replicas = interpreter.replicas_pointer(&manifest).filter(|_| keeps_replicas);
        let replicas = replicas.filter(|pointer| live.pointer(pointer).is_some());
        cede(&mut manifest, live, replicas);
        retain(&mut manifest, live);
    }
    // Our own marks are never ceded.
    manifest["metadata"]["labels"][HUB_LABEL] = hub_label;
    manifest["metadata"]["annotations"][DIGEST] = work.spec.workload.digest.as_str().into();
    if work.revision() > 0 {
        manifest["metadata"]["annotations"][REVISION] = work.revision().to_string().into();
    }
    if (is_namespace(&id) || is_crd(&id))
        && is_ours
        && live.is_none_or(|live| live["metadata"]["annotations"][CREATED] == "true")
    {
        manifest["metadata"]["annotations"][CREATED] = "true".into();
    }
    let Some(live) = live else {
        if work.metadata.annotations.contains_key(crate::work::EXCLUSIVE) {
            return Err(Fault::new(
                "Replaced",
                "it is not created again, since another member has taken it over",
            ));
        }
        // No object has this version, so it creates or answers 409.
        manifest["metadata"]["resourceVersion"] = "1".into();
        return Ok(Prepared::Apply(manifest));
    };
    match work.spec.on_conflict {
        _ if is_deleting(live) => {
            return Err(Fault::new(
                "Terminating",
                "it is being deleted in the member, and is created again after that",
            ));
        }
        _ if is_ours => {}
        OnConflict::Accept => return Ok(Prepared::Accept),
        _ if uid_of(live) == work.spec.template.uid => {
            return Err(Fault::new(
                CONFLICT,
                "this member is the hub, and the object there is the template itself; exclude the member",
            ));
        }
        OnConflict::Overwrite => {}
        OnConflict::Abort => return Err(Fault::new(CONFLICT, conflict(live))),
    }
    // A plan supposes that a Work is applied, but with no digest.
    if work.status.last_applied.as_ref().is_none_or(|last| last.digest.is_empty()) {
        generated.iter().try_for_each(|keys| check_generated(keys, &manifest, live))?;
    }
    // So a write that arrives late, as a former leader's may, fails.
    manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    manifest["metadata"]["uid"] = uid_of(live).into();
    Ok(Prepared::Apply(manifest))
}

/// A password that we did not generate, or have no record of, may be the only key to a database.
fn check_generated(keys: &Value, secret: &Value, live: &Value) -> Result<(), Fault> {
    let differs = |key: &&str| live["data"].get(key).is_some_and(|it| *it != secret["data"][key]);
    let differing: Vec<_> = keys.as_str().unwrap_or_default().split(',').filter(differs).collect();
    if differing.is_empty() {
        return Ok(());
    }
    Err(Fault::new(
        "PasswordInUse",
        format!(
            "the member has another value for `{}` than the one that the chart has generated; \
             set the member's in the chart's values, or delete the Secret there",
            differing.join("`, `")
        ),
    ))
}

fn conflict(live: &Value) -> String {
    let labels = &live["metadata"]["labels"];
    let (whose, fix) = match labels[HUB_LABEL].as_str() {
        Some(hub) => (
            format!("with the label of the hub `{hub}`"),
            "if that was this hub, give its id as `propagation.hubId`",
        ),
        None if labels["karmada.io/managed"] == "true" => ("of Karmada's".into(), "delete that"),
        None => ("of its own".into(), "delete that"),
    };
    format!(
        "the member has an object {whose} under this name; {fix}, or set `conflictResolution: Overwrite`"
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::binding::Template;
    use crate::work::{self, WorkSpec};

    fn prepared(
        manifest: &Value,
        on_conflict: OnConflict,
        live: Option<Value>,
    ) -> Result<Value, &'static str> {
        let template = Template { uid: "template".into(), ..Template::of(manifest) };
        let work = Work::new(
            &work::info(),
            "",
            WorkSpec { template: template.into(), on_conflict, ..WorkSpec::default() },
        );
        match prepare(&work, manifest.clone(), live.as_ref(), &Interpreter::default()) {
            Ok(Prepared::Apply(body)) => Ok(body),
            Ok(Prepared::Accept) => Err("accepted"),
            Err(fault) => Err(fault.reason),
        }
    }

    #[test]
    fn every_write_is_guarded_and_only_what_we_made_is_marked_as_that() {
        let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a", "labels": {HUB_LABEL: "us"}}});
        let live = |hub: &str, uid: &str| {
            Some(
                json!({"metadata": {"uid": uid, "resourceVersion": "7", "labels": {HUB_LABEL: hub}, "annotations": {CREATED: "true"}}}),
            )
        };
        for (case, on_conflict, live, want) in [
            ("absent", OnConflict::Abort, None, Ok(json!(["1", null, "true"]))),
            ("ours", OnConflict::Abort, live("us", "u"), Ok(json!(["7", "u", "true"]))),
            ("another hub's", OnConflict::Abort, live("them", "u"), Err(CONFLICT)),
            ("accepted", OnConflict::Accept, live("them", "u"), Err("accepted")),
            ("taken over", OnConflict::Overwrite, live("them", "u"), Ok(json!(["7", "u", null]))),
            ("the template itself", OnConflict::Overwrite, live("them", "template"), Err(CONFLICT)),
        ] {
            let guards = |body: Value| {
                json!([
                    body["metadata"]["resourceVersion"],
                    body["metadata"]["uid"],
                    body["metadata"]["annotations"][CREATED]
                ])
            };
            assert_eq!(prepared(&manifest, on_conflict, live).map(guards), want, "{case}");
        }
    }

    #[test]
    fn retained_replicas_are_sent_only_while_they_are_ours() {
        let labels = json!({HUB_LABEL: "us", RETAIN_REPLICAS: "true"});
        let manifest = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a", "labels": labels}, "spec": {"replicas": 2}});
        for (manager, want) in [("moorline", json!(5)), ("autoscaler", Value::Null)] {
            let entry = json!({"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}});
            let entries = json!([entry, {"manager": "moorline", "operation": "Apply"}]);
            let live = json!({"metadata": {"uid": "u", "labels": labels, "managedFields": entries}, "spec": {"replicas": 5}});
            assert_eq!(
                prepared(&manifest, OnConflict::Abort, Some(live)).unwrap()["spec"]["replicas"],
                want
            );
        }
    }
}
