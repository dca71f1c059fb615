//! Asks one member what would become of each object, with reads and dry runs.

use std::collections::HashSet;

use futures::StreamExt;
use moorline_client::discovery::Catalog;
use moorline_hub::is_deleting;
use serde_json::Value;

use super::diff;
use super::dry_run::Intent;
use super::report::{Action, Change};
use crate::apply::{Live, Objects, Prepared, prepare_retained, why_disowned, why_kept};
use crate::bind::{Binder, SUSPENDED};
use crate::concealment::{concealed, hidden_values, is_filtered};
use crate::kinds::{is_crd, is_namespace};
use crate::members::Reachability;
use crate::ownership::is_ours;
use crate::secrets::{HIDDEN, replace_scalars, scalars};
use crate::snapshot::Snapshot;
use crate::work::{Work, WorkExt};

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
    let Reachability::Up(link) = &snapshot.members[name].reachability else { return Vec::new() };
    let comparer = Comparer { client, catalog: &link.catalog, binder, snapshot };
    let own = intents.iter().filter(|intent| intent.work.spec.member == name);
    let comparisons = own.map(async |intent @ Intent { work, is_leaving, held, .. }| {
        let found = if *is_leaving {
            comparer.withdraw(intent).await
        } else {
            comparer.apply(intent).await
        };
        let held = held.clone().or(work.spec.suspend_dispatching.then(|| SUSPENDED.into()));
        let found = found.map_err(|why| format!("{} in {name}: {why}", work.id())).transpose()?;
        Some(found.map(|change| Change { held, ..change }))
    });
    let found = futures::stream::iter(comparisons).buffered(CONCURRENT_OBJECTS);
    found.filter_map(std::future::ready).collect().await
}

impl Comparer<'_> {
    async fn apply(&self, intent: &Intent) -> Result<Option<Change>, String> {
        let work = &*intent.work;
        let id = work.id();
        let template = &work.spec.template;
        let Some(manifest) = work.manifest(&self.binder.sealer) else { return Ok(None) };
        let creation =
            |remark| Ok(Some(self.change(intent, Action::Create, None, Some(&manifest), remark)));
        let Some(info) = self.catalog.by_kind(&template.api_version, &template.kind) else {
            let crd = self.snapshot.crd_of(&id);
            if self.binder.store.index().work(&crd, &work.spec.member).is_some() {
                return creation(Some("the member cannot check it until it has the CRD"));
            }
            return Err(format!("the member does not serve this kind at {}", template.api_version));
        };
        if info.namespaced == id.namespace.is_empty() {
            return Err("its kind has another scope in the member; fix `metadata.namespace`".into());
        }
        let objects = Objects { client: self.client, info };
        let live = objects.get(&id).await.map_err(|refusal| refusal.to_string())?;
        if live.is_none() && work.job_end().is_some() {
            return Ok(None);
        }
        let interpretation = self.snapshot.interpretation(template).await;
        if let (Some(live), Some(last)) = (&live, &work.status.last_applied)
            && Live::of(live, &interpretation.rules).is_in_line(work, last)
        {
            return Ok(None);
        }
        let prepared = prepare_retained(work, &manifest, live.as_ref(), &interpretation).await;
        let Prepared::Apply(mut body) = prepared.map_err(|fault| fault.message)? else {
            return Ok(None);
        };
        if live.is_some() {
            // A dry run needs no guard against a controller's writes, and would fail on them.
            body["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        }
        match (objects.write(&id, &body, live.as_ref(), true).await, &live) {
            (Ok(_), None) => creation(None),
            (Err(refusal), None) if refusal.code() == Some(404) => {
                creation(Some("the member cannot check it until what it needs is there"))
            }
            (Ok(answer), Some(live)) => {
                let after =
                    serde_json::from_str(&answer).map_err(|_| "the member's answer is not JSON")?;
                let update = self.change(intent, Action::Update, Some(live), Some(&after), None);
                Ok(Some(update).filter(|update| !update.diff.is_empty()))
            }
            (Err(refusal), None) => Err(concealed(&refusal.to_string(), work, &manifest, None)),
            (Err(refusal), Some(live)) => {
                let checked = objects.check_replacement(work, &manifest, live, &refusal).await;
                checked.map_err(|fault| fault.message)?;
                let remark = Some("it is deleted and created again");
                Ok(Some(self.change(intent, Action::Replace, None, Some(&manifest), remark)))
            }
        }
    }

    async fn withdraw(&self, intent: &Intent) -> Result<Option<Change>, String> {
        let work = &*intent.work;
        let id = work.id();
        let info = self.catalog.by_kind_at_any_version(&work.spec.template.api_version, &id.kind);
        let Some(info) = info.filter(|info| info.namespaced != id.namespace.is_empty()) else {
            return self.catalog.failed.get(id.group.as_str()).cloned().map_or(Ok(None), Err);
        };
        let live = Objects { client: self.client, info }.get(&id).await;
        let is_ours = |live: &Value| is_ours(live, work, &self.binder.hub_id);
        let live = live.map_err(|refusal| refusal.to_string())?;
        let Some(live) = live.filter(|live| is_ours(live) && !is_deleting(live)) else {
            return Ok(None);
        };
        Ok(Some(match (why_disowned(work, &live), why_kept(work)) {
            (why @ Some(_), _) => self.change(intent, Action::Disown, None, None, why),
            (None, why @ Some(_)) => self.change(intent, Action::Keep, None, None, why),
            (None, None) => {
                let remark = (is_namespace(&id) || is_crd(&id))
                    .then_some("it is deleted only once it contains no objects from others");
                self.change(intent, Action::Delete, Some(&live), None, remark)
            }
        }))
    }

    fn change(
        &self,
        intent: &Intent,
        action: Action,
        before: Option<&Value>,
        after: Option<&Value>,
        remark: Option<&'static str>,
    ) -> Change {
        let object = intent.work.id();
        let [before, after] = self.without_filtered_values(intent, before, after);
        let diff = diff::between(before.as_ref(), after.as_ref(), object.is_secret());
        Change {
            member: intent.work.spec.member.to_string(),
            action,
            object,
            held: None,
            remark,
            diff,
        }
    }

    /// Both versions, without what outbound filters have put into either.
    fn without_filtered_values(
        &self,
        Intent { work, earlier, .. }: &Intent,
        before: Option<&Value>,
        after: Option<&Value>,
    ) -> [Option<Value>; 2] {
        let [mut shown_before, mut shown_after] = [before.cloned(), after.cloned()];
        let sealed_before = earlier.as_deref().filter(|earlier| is_filtered(earlier));
        if work.id().is_secret() || !(is_filtered(work) || sealed_before.is_some()) {
            return [shown_before, shown_after];
        }
        let manifest = work.manifest(&self.binder.sealer).unwrap_or_default();
        let hidden = hidden_values(work, &manifest);
        let staying = after.map(scalars).unwrap_or_default();
        let earlier = sealed_before.map(Work::shown).unwrap_or_default();
        // The member may hold values that no Work here can open, so only those that are known to be harmless show.
        let harmless: HashSet<_> = &(&staying - &hidden) | &scalars(&earlier);
        if let Some(object) = &mut shown_before {
            replace_scalars(object, &|value| match staying.contains(value) {
                _ if harmless.contains(value) && !hidden.contains(value) => None,
                true => Some(HIDDEN),
                false => Some("(hidden, before)"),
            });
        }
        if let Some(object) = &mut shown_after {
            replace_scalars(object, &|value| hidden.contains(value).then_some(HIDDEN));
        }
        [shown_before, shown_after]
    }
}
