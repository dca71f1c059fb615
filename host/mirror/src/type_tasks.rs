//! Follows a member's discovery, and keeps a task running for each of its types.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use moorline_client::discovery::Catalog;
use moorline_client::listwatch::Part;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_hub::member_state::{self, Phase, Reason};
use moorline_hub::members::selection::Choice;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::session::Session;
use crate::stream::Stream;
use crate::writer::SavedCheckpoint;
use crate::{refilter, retire};

impl Session {
    /// Returns after `stop`, once every task has ended.
    pub async fn run(
        self: &Arc<Self>,
        saved: &mut HashMap<ResourceType, SavedCheckpoint>,
        stop: &CancellationToken,
    ) {
        let mut catalogs = self.discovery.catalog();
        let mut failures = self.discovery.failure();
        let mut tasks = Tasks::new();
        let follow = async {
            loop {
                tokio::select! {
                    () = stop.cancelled() => return,
                    _ = catalogs.changed() => {}
                    _ = failures.changed() => {}
                }
                let catalog = catalogs.borrow_and_update().clone();
                let failure = failures.borrow_and_update().clone();
                let mut notices = match catalog {
                    Some(catalog) => self.reconcile(&catalog, saved, &mut tasks).await,
                    None => Vec::new(),
                };
                notices.extend(failure);
                self.notify(notices);
            }
        };
        tokio::select! {
            () = follow => {}
            () = self.discovery.run() => {}
        }
        tasks.values().for_each(|(_, task)| task.abort());
        for (_, task) in tasks.into_values() {
            task.await.ok();
        }
    }

    /// Returns what the operator should know.
    async fn reconcile(
        self: &Arc<Self>,
        catalog: &Arc<Catalog>,
        saved: &mut HashMap<ResourceType, SavedCheckpoint>,
        tasks: &mut Tasks,
    ) -> Vec<String> {
        let fleet = &self.context.services.fleet;
        let choice = self.selection.choose(&catalog.resources);
        let known: Vec<_> = fleet
            .members()
            .get(&self.member.name)
            .into_iter()
            .flat_map(|member| member.streams.keys().cloned())
            .collect();
        let jobs = plan(&choice, self.selection.keep_reason.as_deref(), catalog, known);
        for (_, (_, task)) in tasks
            .extract_if(|resource, (job, _)| jobs.get(resource) != Some(job))
            .collect::<Vec<_>>()
        {
            task.abort();
            task.await.ok();
        }
        saved.retain(|resource, _| jobs.contains_key(resource));
        let starting: Vec<_> =
            jobs.into_iter().filter(|(resource, _)| !tasks.contains_key(resource)).collect();
        fleet.update(&self.member.name, |member| {
            (member.discovered, member.version) = (true, Some(catalog.version.clone()));
            member.catalog = Some(catalog.clone());
            for (resource, job) in &starting {
                let Job::Mirror(info, _) = job else { continue };
                let stream = member
                    .streams
                    .entry(resource.clone())
                    .or_insert_with(|| member_state::Stream::new(info.clone(), false));
                stream.info = info.clone();
                stream.enter(Phase::Pending);
            }
        });
        for (resource, job) in starting {
            let task = self.start(
                resource.clone(),
                job.clone(),
                saved.entry(resource.clone()).or_default().clone(),
            );
            tasks.insert(resource, (job, AbortOnDropHandle::new(task)));
        }
        let failed = catalog
            .failed
            .iter()
            .map(|(group, cause)| format!("its API group `{group}` cannot be discovered: {cause}"));
        // Whether a group that cannot be read serves a resource is not known.
        let is_known = |(name, _): &(String, String)| {
            !catalog.failed.keys().any(|group| name.ends_with(&format!(".{group}")))
        };
        self.selection
            .keep_reason
            .iter()
            .cloned()
            .chain(choice.unmet.into_iter().filter(is_known).map(|(_, message)| message))
            .chain(failed)
            .collect()
    }

    fn start(
        self: &Arc<Self>,
        resource: ResourceType,
        job: Job,
        saved: SavedCheckpoint,
    ) -> tokio::task::JoinHandle<()> {
        let session = self.clone();
        match job {
            Job::Mirror(info, parts) => {
                tokio::spawn(Stream::new(session, info, parts, saved).run())
            }
            Job::Remove => tokio::spawn(retire::remove(session, resource, saved)),
            Job::RemoveIfGone => tokio::spawn(retire::vanished(session, resource, saved)),
            Job::Hold(message) => tokio::spawn(async move {
                session.update_stream(&resource, |stream| {
                    stream.enter(Phase::Stopped { reason: Reason::Pause, message })
                });
                refilter::follow(&session.context.services, &session.member.name, vec![saved]).await
            }),
        }
    }

    fn notify(&self, notices: Vec<String>) {
        self.context.services.fleet.update(&self.member.name, |member| {
            for notice in notices.iter().filter(|notice| !member.notices.contains(notice)) {
                tracing::warn!(member = %self.member.name, "{notice}");
            }
            member.notices = notices;
        });
    }
}

/// What is to happen to one type.
#[derive(Clone, Debug, PartialEq)]
enum Job {
    Mirror(Arc<ResourceInfo>, Vec<Part>),
    /// Keep what is stored as it is, for this reason.
    Hold(String),
    Remove,
    RemoveIfGone,
}

type Tasks = HashMap<ResourceType, (Job, AbortOnDropHandle<()>)>;

/// Decides on each type that is chosen or `known` from before. In doubt, nothing is removed.
fn plan(
    choice: &Choice<'_>,
    keep_reason: Option<&str>,
    catalog: &Catalog,
    known: Vec<ResourceType>,
) -> BTreeMap<ResourceType, Job> {
    let mut jobs: BTreeMap<_, _> = choice
        .resources
        .values()
        .map(|(info, parts)| {
            (info.id.clone(), Job::Mirror(Arc::new((*info).clone()), parts.clone()))
        })
        .collect();
    for resource in known {
        let is_served = || catalog.resources.iter().any(|info| info.id == resource);
        let job = match catalog.failed.get(&resource.group) {
            _ if jobs.contains_key(&resource) => continue,
            Some(cause) => Job::Hold(format!("its API group cannot be discovered: {cause}")),
            None if !is_served() => Job::RemoveIfGone,
            None if keep_reason.is_some() => Job::Hold(
                "it is no longer selected, but is kept because the selection may be incomplete"
                    .into(),
            ),
            None if choice.meant.iter().any(|info| info.id == resource) => Job::Hold(
                "it is no longer selected, but is kept while a name may be a typo for it".into(),
            ),
            None => Job::Remove,
        };
        jobs.insert(resource, job);
    }
    jobs
}

#[cfg(test)]
mod tests {
    use super::*;
    use moorline_client::discovery::Catalog;
    use moorline_core::resource::ResourceInfo;
    use moorline_hub::members::Selection;

    #[test]
    fn a_stored_type_is_removed_only_on_the_members_or_the_operators_word() {
        let info = |group, plural| {
            ResourceInfo::plain(ResourceType::new(group, "v1", plural), "Kind", true)
        };
        let catalog = Catalog {
            version: serde_json::Value::Null,
            resources: vec![info("", "pods"), info("", "nodes")],
            failed: [("dead.io".into(), "503".into())].into(),
        };
        for (sync, stored, want) in [
            ("pods", info("", "pods"), "Mirror"),
            ("nodes", info("", "pods"), "Remove"),
            ("nodes,pdos", info("", "pods"), "Hold"),
            ("nodes,widgets.example.com", info("", "pods"), "Remove"),
            ("*", info("dead.io", "things"), "Hold"),
            ("*", info("gone.io", "things"), "RemoveIfGone"),
        ] {
            let choice = Selection::parse(&[sync.into()]).unwrap().choose(&catalog.resources);
            let job =
                format!("{:?}", plan(&choice, None, &catalog, vec![stored.id.clone()])[&stored.id]);
            assert_eq!(job.split('(').next(), Some(want), "{} with --sync {sync}", stored.id);
        }
    }
}
