//! How much room one member has. Its nodes and pods are read only when a decision depends on them.

use std::time::Duration;

use moorline_client::error::RequestError;
use moorline_client::listwatch::{Part, Source};
use moorline_core::id::Id;
use moorline_core::resource::ResourceType;
use moorline_core::tuning::ListMode;
use moorline_rules::capacity::{Capacity, ReplicaRequirements};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// A reading serves for this long, and is told meanwhile of what is scheduled.
const FRESH: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
/// The pods of what was scheduled this shortly before a reading may not be in it.
const PODS_APPEAR: Duration = Duration::from_secs(5);

/// Replicas of one template that are to start.
#[derive(Clone)]
pub struct Demand {
    pub template: Id,
    pub requirements: Option<ReplicaRequirements>,
    pub replicas: u32,
}

pub struct CapacityReader {
    client: kube::Client,
    state: Mutex<ReaderState>,
}

#[derive(Default)]
struct ReaderState {
    reading: Option<(Instant, Result<Capacity, String>)>,
    /// What has been scheduled lately: when, what each replica needs, and how many.
    assumed: Vec<(Instant, Option<ReplicaRequirements>, u32)>,
    /// What Bundles that have just moved count on, until each workload has been scheduled.
    reserved: Vec<(Instant, Demand)>,
    /// For a rehearsal, whose reading never ends: what [`CapacityReader::rewind`] goes back to, once it has been read.
    kept: Option<Option<Capacity>>,
}

impl CapacityReader {
    pub fn new(client: kube::Client) -> Self {
        Self { client, state: Mutex::default() }
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// How many more such replicas fit.
    pub async fn free(&self, requirements: Option<&ReplicaRequirements>) -> Result<u32, String> {
        self.ask(|capacity| capacity.free(requirements)).await
    }

    pub async fn ask<T>(&self, question: impl FnOnce(&Capacity) -> T) -> Result<T, String> {
        let state = &mut *self.state.lock().await;
        let is_fresh = |(taken, _): &(Instant, _)| state.kept.is_some() || taken.elapsed() < FRESH;
        let fresh = match state.reading.take().filter(is_fresh) {
            Some(fresh) => fresh,
            None => {
                state.assumed.retain(|(time, ..)| time.elapsed() < PODS_APPEAR);
                let late =
                    |_| Err(RequestError::Failed(format!("it took longer than {TIMEOUT:?}")));
                let mut read =
                    tokio::time::timeout(TIMEOUT, self.read()).await.unwrap_or_else(late);
                if let Ok(capacity) = &mut read {
                    state
                        .assumed
                        .iter()
                        .for_each(|(_, needs, count)| capacity.assume(needs.as_ref(), *count));
                    state.kept.iter_mut().for_each(|kept| *kept = Some(capacity.clone()));
                }
                (
                    Instant::now(),
                    read.map_err(|error| format!("cannot read its nodes and pods: {error}")),
                )
            }
        };
        state.reading.insert(fresh).1.as_ref().map(question).map_err(String::clone)
    }

    pub async fn assume(&self, requirements: Option<&ReplicaRequirements>, replicas: u32) {
        let state = &mut *self.state.lock().await;
        if let Some((_, Ok(capacity))) = &mut state.reading {
            capacity.assume(requirements, replicas);
            state.assumed.push((Instant::now(), requirements.cloned(), replicas));
        }
    }

    /// How many replicas of each fit, beside the others and what is reserved.
    pub async fn fit(&self, demands: &[Demand]) -> Result<Vec<u32>, String> {
        let mut capacity = self.ask(Capacity::clone).await?;
        let mut take = |Demand { requirements, replicas, .. }: &Demand| {
            let fitting = capacity.free(requirements.as_ref()).min(*replicas);
            capacity.assume(requirements.as_ref(), fitting);
            fitting
        };
        let state = &mut *self.state.lock().await;
        state.reserved.retain(|(time, _)| time.elapsed() < FRESH);
        state.reserved.iter().for_each(|(_, demand)| _ = take(demand));
        Ok(demands.iter().map(take).collect())
    }

    pub async fn reserve(&self, demand: Demand) {
        self.state.lock().await.reserved.push((Instant::now(), demand));
    }

    pub async fn end_reservation(&self, template: &Id) {
        self.state.lock().await.reserved.retain(|(_, demand)| demand.template != *template);
    }

    /// Forgets what has been assumed since the first call. From then on, the member is read at most once.
    pub async fn rewind(&self) {
        let state = &mut *self.state.lock().await;
        state.reserved.clear();
        let present = state.reading.as_mut().and_then(|(_, reading)| reading.as_mut().ok());
        match (&state.kept, present) {
            (Some(Some(kept)), Some(present)) => present.clone_from(kept),
            (_, present) => state.kept = Some(present.cloned()),
        }
    }

    async fn read(&self) -> Result<Capacity, RequestError> {
        let mut capacity = Capacity::default();
        self.each("nodes", "", |node| capacity.add_node(node)).await?;
        self.each("pods", "status.phase!=Succeeded,status.phase!=Failed", |pod| {
            capacity.add_pod(pod)
        })
        .await?;
        capacity.place_pending();
        Ok(capacity)
    }

    async fn each(
        &self,
        plural: &str,
        fields: &str,
        mut add: impl FnMut(&Value),
    ) -> Result<(), RequestError> {
        let part = Part { fields: fields.into(), ..Part::default() };
        let source =
            Source::new(self.client.clone(), &ResourceType::new("", "v1", plural)).within(&part);
        let mut listing = source.list(ListMode::Paged).await?;
        while let Some(json) = listing.next().await? {
            add(&serde_json::from_slice(&json).unwrap_or_default());
        }
        Ok(())
    }
}
