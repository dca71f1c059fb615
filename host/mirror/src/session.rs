//! What a member's tasks share for as long as it is healthy.

use std::sync::Arc;
use std::time::Duration;

use moorline_client::discovery::Discovery;
use moorline_client::error::RequestError;
use moorline_core::resource::ResourceType;
use moorline_hub::member_state;
use moorline_hub::members::Plan;
use moorline_hub::members::selection::Selection;
use moorline_sandbox::wit;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::context::Context;

/// More would fill the connection's window when storage is slow, and burden the member.
const MAX_LISTS: usize = 4;

/// Streams that reconnect together share one reading of the cluster's UID.
const UID_FRESHNESS: Duration = Duration::from_secs(1);

type UidReading = (Instant, Result<Option<String>, RequestError>);

pub struct Session {
    pub context: Arc<Context>,
    pub member: Arc<wit::Member>,
    pub selection: Selection,
    pub client: kube::Client,
    pub discovery: Discovery,
    pub lists: Semaphore,
    uid: tokio::sync::Mutex<Option<UidReading>>,
}

impl Session {
    pub fn new(context: Arc<Context>, name: &str, plan: &Plan) -> Arc<Self> {
        let member = Arc::new(wit::Member {
            name: name.to_owned(),
            labels: plan.labels.clone().into_iter().collect(),
        });
        let client = plan.connection.client();
        let discovery = Discovery::new(client.clone(), context.tuning.discovery_poll);
        Arc::new(Self {
            context,
            member,
            selection: plan.selection.clone(),
            client,
            discovery,
            lists: Semaphore::new(MAX_LISTS),
            uid: Default::default(),
        })
    }

    pub async fn cluster_uid(&self) -> Result<Option<String>, RequestError> {
        let mut last = self.uid.lock().await;
        if let Some((_, uid)) = last.as_ref().filter(|(read, _)| read.elapsed() < UID_FRESHNESS) {
            return uid.clone();
        }
        let uid = self.discovery.cluster_uid().await;
        *last = Some((Instant::now(), uid.clone()));
        let fleet = &self.context.services.fleet;
        if let Ok(uid @ Some(_)) = &uid
            && fleet.members().get(&self.member.name).is_some_and(|it| it.cluster != *uid)
        {
            fleet.update(&self.member.name, |member| member.cluster.clone_from(uid));
        }
        uid
    }

    pub fn update_stream(
        &self,
        resource: &ResourceType,
        change: impl FnOnce(&mut member_state::Stream),
    ) {
        self.context.services.fleet.update_stream(&self.member.name, resource, change);
    }
}

#[cfg(test)]
mod tests;
