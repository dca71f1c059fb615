//! Asks one member what would become of each object, with reads and dry runs.

use futures::StreamExt;
use serde_json::{Value, json};

use super::diff;
use super::rehearsal::Intent;
use super::report::{Action, Change};
use crate::discovery::Catalog;
use crate::hub::is_deleting;
use crate::propagate::apply::{
    Objects, Prepared, conceal, fields_digest, is_ours, prepare, why_disowned, why_kept,
};
use crate::propagate::bind::{Binder, SUSPENDED};
use crate::propagate::members::Standing;
use crate::propagate::snapshot::Snapshot;
use crate::propagate::work::Work;
use crate::propagate::{DIGEST, is_crd, is_namespace};

const CONCURRENT_OBJECTS: usize = 16;

struct Comparer<'a> {
    client: &'a kube::Client,
    catalog: &'a Catalog,
    binder: &'a Binder,
    snapshot: &'a Snapshot,
}

/// The changes, and the reasons why others could not be made.
pub async fn member(
    name: &str,
    client: &kube::Client,
    intents: &[Intent],
    binder: &Binder,
    snapshot: &Snapshot,
) -> Vec<Result<Change, String>> {
    let Standing::Up(link) = &snapshot.members[name].standing else { return Vec::new() };
    let comparer = Comparer { client, catalog: &link.catalog, binder, snapshot };
    let own = intents.iter().filter(|intent| intent.work.spec.member == name);
    let comparisons = own.map(async |Intent { work, is_leaving, held }| {
        let found =
            if *is_leaving { comparer.withdraw(work).await } else { comparer.apply(work).await };
        let held = held.clone().or(work.spec.suspend_dispatching.then(|| SUSPENDED.into()));
        let found = found.map_err(|why| format!("{} in {name}: {why}", work.id())).transpose()?;
        Some(found.map(|change| Change { held, ..change }))
    });
    let found = futures::stream::iter(comparisons).buffered(CONCURRENT_OBJECTS);
    found.filter_map(std::future::ready).collect().await
}

impl Comparer<'_> {
    async fn apply(&self, work: &Work) -> Result<Option<Change>, String> {
        let (id, template) = (work.id(), &work.spec.template);
        let Some(manifest) = work.manifest(&self.binder.vault) else { return Ok(None) };
        let creation =
            |remark| Ok(Some(change(work, Action::Create, None, Some(&manifest), remark)));
        let Some(info) = self.catalog.by_kind(&template.api_version, &template.kind) else {
            let crd = self.snapshot.crd_of(&id);
            if self.binder.books.index().work(&crd, &work.spec.member).is_some() {
                return creation(Some("the member cannot check it until it has the CRD"));
            }
            return Err(format!("the member does not serve this kind at {}", template.api_version));
        };
        if info.namespaced == id.namespace.is_empty() {
            return Err("its kind has another scope in the member; fix `metadata.namespace`".into());
        }
        let objects = Objects { client: self.client, info };
        let live = objects.get(&id).await.map_err(|refusal| refusal.message)?;
        if live.as_ref().is_some_and(|live| is_as_applied(work, live)) {
            return Ok(None);
        }
        let interpreter = self.snapshot.interpreter(&id);
        let prepared = prepare(work, manifest.clone(), live.as_ref(), &interpreter);
        let Prepared::Apply(mut body) = prepared.map_err(|fault| fault.message)? else {
            return Ok(None);
        };
        if live.is_some() {
            // A dry run needs no guard against a controller's writes, and would fail on them.
            body["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        }
        match (objects.apply(&id, &body, true).await, &live) {
            (Ok(_), None) => creation(None),
            (Err(refusal), None) if refusal.code == Some(404) => {
                creation(Some("the member cannot check it until what it needs is there"))
            }
            (Ok(answer), Some(live)) => {
                let after =
                    serde_json::from_str(&answer).map_err(|_| "the member's answer is not JSON")?;
                let update = change(work, Action::Update, Some(live), Some(&after), None);
                Ok(Some(update).filter(|update| !update.diff.is_empty()))
            }
            (Err(refusal), _) => {
                let both = json!({"data": secret_values([Some(&manifest), live.as_ref()])});
                Err(conceal(&refusal.message, work, &both))
            }
        }
    }

    async fn withdraw(&self, work: &Work) -> Result<Option<Change>, String> {
        let id = work.id();
        let info = self.catalog.by_kind_at_any_version(&work.spec.template.api_version, &id.kind);
        let Some(info) = info.filter(|info| info.namespaced != id.namespace.is_empty()) else {
            return self.catalog.failed.get(&id.group).cloned().map_or(Ok(None), Err);
        };
        let live = Objects { client: self.client, info }.get(&id).await;
        let is_ours = |live: &Value| is_ours(live, work, &self.binder.hub_id);
        let live = live.map_err(|refusal| refusal.message)?;
        let Some(live) = live.filter(|live| is_ours(live) && !is_deleting(live)) else {
            return Ok(None);
        };
        Ok(Some(match (why_disowned(work, &live), why_kept(work)) {
            (why @ Some(_), _) => change(work, Action::Disown, None, None, why),
            (None, why @ Some(_)) => change(work, Action::Keep, None, None, why),
            (None, None) => {
                let remark = (is_namespace(&id) || is_crd(&id))
                    .then_some("it goes only once it holds nothing of anyone else's");
                change(work, Action::Delete, Some(&live), None, remark)
            }
        }))
    }
}

/// The applier sends nothing for such an object.
fn is_as_applied(work: &Work, live: &Value) -> bool {
    let digest = &work.spec.workload.digest;
    live["metadata"]["annotations"][DIGEST] == *digest
        && work
            .status
            .last_applied
            .as_ref()
            .is_some_and(|last| last.digest == *digest && last.fields == fields_digest(live))
}

/// The values of several versions in one map, whatever their keys.
fn secret_values(versions: [Option<&Value>; 2]) -> Value {
    let parts = versions.into_iter().flatten().flat_map(|one| [&one["data"], &one["stringData"]]);
    let values = parts.filter_map(Value::as_object).flat_map(|part| part.values());
    values.enumerate().map(|(index, value)| (index.to_string(), value.clone())).collect()
}

fn change(
    work: &Work,
    action: Action,
    before: Option<&Value>,
    after: Option<&Value>,
    remark: Option<&'static str>,
) -> Change {
    let object = work.id();
    let diff = diff::between(before, after, object.is_secret());
    Change { member: work.spec.member.clone(), action, object, held: None, remark, diff }
}
