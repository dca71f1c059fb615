//! Stands in for a folder hub's missing records, with a Work for each object that a member has from this hub.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use serde_json::Value;

use super::rehearsal::Rehearsal;
use super::report::Plan;
use crate::config::{Config, ListMode};
use crate::hub::records::HUB_LABEL;
use crate::listwatch::{Part, Source, SourceError};
use crate::propagate::apply::our_entry;
use crate::propagate::binding::{self, Template};
use crate::propagate::members::Standing;
use crate::propagate::work::{self, Work, WorkSpec, Workload};
use crate::propagate::{DIGEST, names, some_of};
use crate::resource::ResourceInfo;

const CONCURRENT_LISTS: usize = 8;

pub async fn make_up_for_records(
    rehearsal: &Rehearsal,
    clients: &BTreeMap<String, kube::Client>,
    config: &Config,
    plan: &mut Plan,
) {
    let missing = format!("{} has no records of this hub", config.data_dir.display());
    if config.propagation.hub_id.is_none() {
        return plan.notes.push(format!(
            "{missing}, so this is the plan of a first run; if a host propagates this folder \
             already, pass its --data-dir, or set `propagation.hubId` to the id that it has"
        ));
    }
    plan.notes.push(format!(
        "{missing}, so its objects were found by their label in the members; it is not known which \
         are healthy, nor which of those shown as deleted a former policy would keep"
    ));
    let surveys = clients.iter().map(|(name, client)| survey(rehearsal, name, client));
    plan.notes.extend(futures::future::join_all(surveys).await.into_iter().flatten());
}

/// Returns what could not be listed, if anything.
async fn survey(rehearsal: &Rehearsal, member: &str, client: &kube::Client) -> Option<String> {
    let Standing::Up(link) = &rehearsal.snapshot.members.get(member)?.standing else { return None };
    let mut seen = BTreeSet::new();
    let types = link.catalog.resources.iter().filter(|info| {
        info.supports("list") && info.supports("patch") && seen.insert(info.id.qualified_name())
    });
    let lists = types.map(async |info| {
        adopt_all(rehearsal, member, client, info).await.err().map(|_| info.id.qualified_name())
    });
    let outcomes: Vec<_> = futures::stream::iter(lists).buffered(CONCURRENT_LISTS).collect().await;
    let unread: Vec<_> = outcomes.iter().flatten().chain(link.catalog.failed.keys()).collect();
    (!unread.is_empty()).then(|| {
        format!(
            "{member} would not list these, so none is shown as deleted: {}",
            some_of(unread.iter(), 5)
        )
    })
}

async fn adopt_all(
    Rehearsal { binder, snapshot, .. }: &Rehearsal,
    member: &str,
    client: &kube::Client,
    info: &ResourceInfo,
) -> Result<(), SourceError> {
    let part = Part { labels: format!("{HUB_LABEL}={}", binder.hub_id), ..Part::default() };
    let source = Source::new(client.clone(), &info.id).within(&part);
    let mut listing = source.list(ListMode::Paged).await?;
    while let Some(json) = listing.next().await? {
        let mut live = Value::Object(serde_json::from_slice(&json).unwrap_or_default());
        (live["apiVersion"], live["kind"]) =
            (info.id.api_version().into(), info.kind.clone().into());
        let template = Template { uid: String::new(), ..Template::of(&live) };
        // A controller may have copied the label, as from a Service to its Endpoints.
        let digest = our_entry(&live).and(live["metadata"]["annotations"][DIGEST].as_str());
        let (id, Some(digest)) = (template.id(), digest) else { continue };
        let spec = WorkSpec {
            member: member.into(),
            template,
            workload: Workload { digest: digest.into(), ..Workload::default() },
            replicas: snapshot.interpreter(&id).replicas(&live).map(|(replicas, _)| replicas),
            origin: binder.origin.clone(),
            ..WorkSpec::default()
        };
        let mut work = Work::new(&work::info(), &names::of_space(member), spec);
        // Scheduling starts from the Works that some policy has placed, so that nothing moves.
        binding::set_claim(&mut work.metadata, Some(("", "")));
        let made = binder.books.works.create(work, names::of_work(&id)).await;
        made.map_err(|error| SourceError::Other(error.to_string()))?;
    }
    Ok(())
}
