//! Puts propagation's events into the history of storage, from which the sinks that ask for them are fed.
//!
//! An event is stored before the status that it tells of. So a crash may repeat one, but loses none.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::condition;
use moorline_core::object::Object;
use moorline_core::resource::timestamp;
use moorline_store::propagation_event;
use moorline_store::storage::Storage;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;

use crate::binding::{self, Binding};

/// While storage fails, this many wait in memory.
const MAX_WAITING: usize = 4096;
const MAX_BATCH: usize = 256;
/// Propagation must go on without storage.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

type Waiting = (Object, oneshot::Sender<()>);

pub struct EventLog {
    storage: Storage,
    sender: mpsc::Sender<Waiting>,
    receiver: Mutex<mpsc::Receiver<Waiting>>,
    is_slow: AtomicBool,
    dropped: AtomicU64,
}

impl EventLog {
    pub fn new(storage: Storage) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        Self {
            storage,
            sender,
            receiver: receiver.into(),
            is_slow: false.into(),
            dropped: 0.into(),
        }
    }

    /// Does nothing if no condition and no member differs. `after` is none for a binding that is going.
    pub async fn record(&self, before: &Binding, after: Option<&Binding>) {
        let Some(event) = describe(before, after).and_then(to_object) else { return };
        let (done, stored) = oneshot::channel();
        if self.sender.try_send((event, done)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        } else if !self.is_slow.load(Ordering::Relaxed)
            && timeout(STORE_TIMEOUT, stored).await.is_err()
        {
            self.is_slow.store(true, Ordering::Relaxed);
        }
    }

    /// Never returns.
    pub async fn run(&self) {
        let mut receiver = self.receiver.lock().await;
        let mut batch = Vec::new();
        while receiver.recv_many(&mut batch, MAX_BATCH).await > 0 {
            let (mut events, waiting): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            if let dropped @ 1.. = self.dropped.swap(0, Ordering::Relaxed) {
                let gap =
                    json!({"metadata": {"name": "gap"}, "changed": ["Gap"], "dropped": dropped});
                events.extend(to_object(gap));
            }
            let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
            while let Err(error) = self.storage.append(&propagation_event::info().id, &events).await
            {
                tracing::debug!("cannot store propagation's events yet: {error}");
                backoff.wait().await;
            }
            self.is_slow.store(false, Ordering::Relaxed);
            waiting.into_iter().for_each(|done| _ = done.send(()));
        }
    }
}

fn to_object(mut event: Value) -> Option<Object> {
    let info = propagation_event::info();
    event["apiVersion"] = info.id.api_version().into();
    event["kind"] = info.kind.clone().into();
    event["metadata"]["creationTimestamp"] = timestamp(jiff::Timestamp::now()).into();
    Object::parse(event.to_string().into()).ok()
}

fn describe(before: &Binding, after: Option<&Binding>) -> Option<Value> {
    let members = |binding: &Binding| -> Vec<_> {
        binding.status.aggregated_status.iter().map(|it| it.cluster_name.clone()).collect()
    };
    let conditions = after.map_or(&[][..], |after| &after.status.conditions);
    let differing = conditions.iter().filter(|now| {
        let was = condition::find(&before.status.conditions, &now.r#type);
        was.is_none_or(|was| (&was.status, &was.reason) != (&now.status, &now.reason))
    });
    let mut changed: Vec<_> = differing.map(|it| it.r#type.to_string()).collect();
    match after {
        Some(after) => {
            changed.extend((members(before) != members(after)).then(|| "Members".into()))
        }
        None => changed.push("Withdrawn".into()),
    }
    if changed.is_empty() {
        return None;
    }
    let binding = after.unwrap_or(before);
    let policy = binding::claim(&binding.metadata)
        .map(|(namespace, name)| crate::policies::title(namespace, name));
    let mut metadata = json!({"name": binding.metadata.name, "labels": binding.metadata.labels});
    if !binding.metadata.namespace.is_empty() {
        metadata["namespace"] = json!(binding.metadata.namespace);
    }
    Some(json!({
        "metadata": metadata,
        "template": binding.spec.resource,
        "policy": policy,
        "changed": changed,
        "conditions": conditions,
        "members": after.map(members).unwrap_or_default(),
    }))
}
