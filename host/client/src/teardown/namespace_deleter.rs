//! Takes one namespace from wherever it stands to its end, pass by pass.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::resource::ResourceType;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::deletion_round::{DeleteMode, DeletionRound};
use super::namespace::{CONTROLLER_TIMEOUT, Namespace};
use super::order::is_pod;
use super::remaining::Remaining;
use super::{Cluster, metrics};
use crate::error::RequestError;

/// Time for every API server to start refusing new content, and for the last that one let in to show.
const SETTLING: Duration = Duration::from_secs(3);
/// With the time to gather and make the next pass, it stays within 15 s.
const LOOK_AGAIN: Duration = Duration::from_secs(13);
/// However much the watches report.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// If more passes than these in a row find something to delete, it is coming back.
const MAX_PASSES_IN_A_ROW: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The cluster's namespace controller: it writes conditions, and is done once it has finalized.
    Controller,
    /// It empties and deletes a live namespace, gives a controller time to finish, and is done once that is gone.
    Client,
}

struct NamespaceDeleter<'a> {
    cluster: &'a Cluster,
    role: Role,
    passes_in_a_row: usize,
    /// The resources whose list got 404 or 405 in the last pass.
    refused: BTreeSet<ResourceType>,
    /// The pods of the first pass in a live namespace.
    first_pods: Option<HashSet<String>>,
}

enum Next {
    Done,
    Now,
    /// Until something goes, and no longer than this.
    Wait(Remaining, Duration),
    Retry(Remaining),
}

impl Cluster {
    /// Never gives up. `report` is told what the namespace waits for, whenever that changes.
    pub async fn tear_down(
        &self,
        name: &str,
        uid: &str,
        role: Role,
        mut report: impl FnMut(&[String]),
    ) {
        let mut deleter = NamespaceDeleter {
            cluster: self,
            role,
            passes_in_a_row: 0,
            refused: BTreeSet::new(),
            first_pods: None,
        };
        let mut backoff = Backoff::new(MIN_PAUSE, MAX_BACKOFF);
        let mut reported = Vec::new();
        loop {
            let (namespace, next) = match self.requests().namespace_with_uid(name, uid).await {
                Ok(None) => return,
                Ok(Some(namespace)) => {
                    let next = Box::pin(deleter.step(&namespace)).await;
                    (Some(namespace), next)
                }
                Err(error) => (None, Err(error.during("read the namespace"))),
            };
            let next = next.unwrap_or_else(|error| Next::Retry(Remaining::of_failure(&error)));
            metrics::teardown_passed(matches!(next, Next::Retry(_)));
            let (remaining, latest) = match next {
                Next::Done => return,
                Next::Now => continue,
                Next::Wait(remaining, longest) => {
                    backoff.reset();
                    (remaining, Instant::now() + longest)
                }
                Next::Retry(remaining) => {
                    (remaining, self.0.throttle.retry_at(backoff.next_delay()))
                }
            };
            let lines: Vec<_> = remaining
                .lines()
                .into_iter()
                .chain(namespace.iter().flat_map(Namespace::held_by_others))
                .collect();
            if lines != reported {
                report(&lines);
                reported = lines;
            }
            // A controller hears of its namespace's end from the watch that started it.
            let watched = namespace.as_ref().filter(|_| role == Role::Client);
            let earliest = Instant::now() + MIN_PAUSE;
            let _ = timeout_at(latest, self.until_progress(&remaining, watched)).await;
            sleep_until(earliest).await;
        }
    }
}

impl NamespaceDeleter<'_> {
    async fn step(&mut self, namespace: &Namespace) -> Result<Next, RequestError> {
        match (namespace.terminating_for, self.role) {
            (None, Role::Client) => self.empty_live(namespace).await,
            (Some(_), Role::Client) if !namespace.awaits_emptying() => {
                Ok(Next::Wait(Remaining::default(), LOOK_AGAIN))
            }
            (Some(time), Role::Client) if time < CONTROLLER_TIMEOUT => {
                let held = self.cluster.shared_inventory(&namespace.object.name).await?.1.held();
                Ok(Next::Wait(Remaining::of(held), CONTROLLER_TIMEOUT - time))
            }
            (Some(time), _) if namespace.awaits_emptying() => self.finish(namespace, time).await,
            _ => Ok(Next::Done),
        }
    }

    /// The namespace is deleted only when no guard is at stake, since its own controller may take those first.
    async fn empty_live(&mut self, namespace: &Namespace) -> Result<Next, RequestError> {
        let Some(DeletionRound { remaining, has_deleted }) = self.delete_round(namespace).await?
        else {
            return Ok(Next::Done);
        };
        let pods = remaining.inventory.objects().filter(|(info, _)| is_pod(info));
        let pods: HashSet<_> = pods.map(|(_, pod)| pod.uid.clone()).collect();
        // Pods that came later have a maker outside the namespace, and only its deletion stops that.
        let first_remain = !self.first_pods.get_or_insert_with(|| pods.clone()).is_disjoint(&pods);
        let has_unlisted_guards = remaining
            .inventory
            .unlisted
            .iter()
            .any(|(info, _)| self.cluster.0.order.is_guard(info));
        let is_guarded = has_unlisted_guards || !remaining.waiting_guards.is_empty();
        if is_guarded && (first_remain || remaining.has_failed()) {
            return Ok(self.after(remaining, has_deleted));
        }
        self.cluster
            .requests()
            .delete_namespace(namespace)
            .await
            .map_err(|error| error.during("delete the namespace"))?;
        self.passes_in_a_row = 0;
        Ok(Next::Now)
    }

    async fn finish(
        &mut self,
        namespace: &Namespace,
        terminating_for: Duration,
    ) -> Result<Next, RequestError> {
        let Some(DeletionRound { mut remaining, has_deleted }) =
            self.delete_round(namespace).await?
        else {
            return Ok(Next::Done);
        };
        self.refused = remaining.inventory.pass_over_unsupported(&self.refused);
        if !remaining.is_empty() {
            let next = self.after(remaining, has_deleted);
            if let Next::Wait(remaining, _) | Next::Retry(remaining) = &next {
                self.publish(namespace, remaining).await?;
            }
            return Ok(next);
        }
        if terminating_for < SETTLING {
            return Ok(Next::Wait(remaining, SETTLING - terminating_for));
        }
        let published = self.publish(namespace, &remaining).await?;
        let finalized =
            self.cluster.requests().finalize(published.as_ref().unwrap_or(namespace)).await;
        let held = finalized.map_err(|error| error.during("finalize the namespace"))?;
        Ok(if held.is_some() { Next::Now } else { Next::Done })
    }

    async fn delete_round(
        &self,
        namespace: &Namespace,
    ) -> Result<Option<DeletionRound>, RequestError> {
        match self.cluster.shared_inventory(&namespace.object.name).await {
            Ok((served, inventory)) => Ok(self
                .cluster
                .delete_round(namespace, &served, inventory, DeleteMode::Wholesale)
                .await),
            Err(error) if namespace.object.is_deleting() => {
                let mut remaining = Remaining::default();
                remaining.inventory.undiscovered.push(error.to_string());
                Ok(Some(DeletionRound { remaining, has_deleted: false }))
            }
            Err(error) => Err(error),
        }
    }

    fn after(&mut self, remaining: Remaining, has_deleted: bool) -> Next {
        self.passes_in_a_row = if has_deleted { self.passes_in_a_row + 1 } else { 0 };
        match self.passes_in_a_row {
            0 if !remaining.has_failed() => Next::Wait(remaining, LOOK_AGAIN),
            1..=MAX_PASSES_IN_A_ROW => Next::Now,
            _ => Next::Retry(remaining),
        }
    }

    /// Returns the namespace if it was written.
    async fn publish(
        &self,
        namespace: &Namespace,
        remaining: &Remaining,
    ) -> Result<Option<Namespace>, RequestError> {
        if self.role == Role::Client {
            return Ok(None);
        }
        let written = self.cluster.requests().set_conditions(namespace, remaining).await;
        written.map_err(|error| error.during("write the namespace's conditions"))
    }
}
