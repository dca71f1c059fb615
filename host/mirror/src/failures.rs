//! The objects of one stream that a filter failed on. Each is kept as the member last sent it, and tried again with
//! growing backoff, beside the stream and one at a time, so that none can hold the others up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::filtering::Outcome;
use moorline_core::backoff::Backoff;
use moorline_core::object::Object;
use moorline_core::text;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

/// Beyond these only the fact is kept, and the whole type is listed again.
const MAX_OBJECTS: usize = 100;
const MAX_BYTES: usize = 4 << 20;

const MAX_NAMED: usize = 3;

type Name = (String, String);

pub struct Failures {
    held: BTreeMap<Name, FailedObject>,
    /// The cause for the first object that there was no room for.
    overflow: Option<String>,
    retries: JoinSet<Outcome>,
    list_permit: Arc<Semaphore>,
}

struct FailedObject {
    cause: String,
    bytes: usize,
    retry: AbortHandle,
}

impl Default for Failures {
    fn default() -> Self {
        Self {
            held: BTreeMap::new(),
            overflow: None,
            retries: JoinSet::new(),
            list_permit: Arc::new(Semaphore::new(1)),
        }
    }
}

impl Failures {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.overflow.is_none()
    }

    pub fn has_overflowed(&self) -> bool {
        self.overflow.is_some()
    }

    /// Calls `retry` on the object until it gives a write.
    pub fn hold<F>(
        &mut self,
        object: &Object,
        cause: String,
        retry: impl Fn(Object) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<Outcome, String>> + Send,
    {
        let name = (object.identity().namespace.clone(), object.identity().name.clone());
        let bytes = object.json().len();
        if self.held.len() >= MAX_OBJECTS
            || self.held.values().map(|held| held.bytes).sum::<usize>() + bytes > MAX_BYTES
        {
            self.overflow.get_or_insert_with(|| describe(&name, &cause));
            return;
        }
        // Aborted retries stay in the set until they are joined, which during a list nobody does.
        if self.held.is_empty() {
            self.retries = JoinSet::new();
        }
        let object = object.detached();
        let list_permit = self.list_permit.clone();
        let retry = self.retries.spawn(async move {
            let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
            loop {
                backoff.wait().await;
                let _permit = list_permit.acquire().await;
                if let Ok(write) = retry(object.clone()).await {
                    return write;
                }
            }
        });
        self.held.insert(name, FailedObject { cause, bytes, retry });
    }

    /// A newer version or a deletion has come.
    pub fn forget(&mut self, namespace: &str, name: &str) {
        if !self.held.is_empty()
            && let Some(held) = self.held.remove(&(namespace.to_owned(), name.to_owned()))
        {
            held.retry.abort();
        }
    }

    /// The write of the next object that gets through after all. Cancel-safe.
    pub async fn recovered(&mut self) -> Outcome {
        while let Some(outcome) = self.retries.join_next_with_id().await {
            let Ok((id, write)) = outcome else { continue };
            let name = (write.write.namespace.clone(), write.write.name.clone());
            // One that finished just as it was overtaken is stale.
            if self.held.get(&name).is_some_and(|held| held.retry.id() == id) {
                self.held.remove(&name);
                return write;
            }
        }
        std::future::pending().await
    }

    /// Names the first few objects, each with its cause.
    pub fn summary(&self) -> Option<String> {
        let named = self
            .held
            .iter()
            .map(|(name, held)| describe(name, &held.cause))
            .chain(self.overflow.clone());
        let named: Vec<_> = named.take(MAX_NAMED).collect();
        let count = match (self.held.len(), self.has_overflowed()) {
            (0, false) => return None,
            (0, true) => "some objects are".into(),
            (1, false) => "1 object is".into(),
            (count, false) => format!("{count} objects are"),
            (count, true) => format!("more than {count} objects are"),
        };
        Some(format!("{count} held back and will be tried again; {}", named.join("; ")))
    }
}

fn describe((namespace, name): &Name, cause: &str) -> String {
    text::printable(&if namespace.is_empty() {
        format!("{name}: {cause}")
    } else {
        format!("{namespace}/{name}: {cause}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use moorline_store::storage::{Action, Write};

    fn object(name: &str, version: &str) -> Object {
        Object::parse(
            serde_json::json!({"metadata": {"name": name, "resourceVersion": version}})
                .to_string()
                .into(),
        )
        .unwrap()
    }

    async fn pass(object: Object) -> Result<Outcome, String> {
        let name = object.identity().name.clone();
        let stamp = Some(object.source_version().to_owned());
        Ok(Write { namespace: String::new(), name, action: Action::Keep, stamp }.into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_retry_that_was_overtaken_is_never_written() {
        let mut failures = Failures::default();
        failures.hold(&object("stuck", "1"), "trapped".into(), async |_| Err(String::new()));
        failures.hold(&object("a", "1"), "trapped".into(), pass);
        tokio::time::sleep(Duration::from_secs(10)).await;
        failures.forget("", "a");
        failures.hold(&object("a", "2"), "trapped".into(), pass);
        assert_eq!(failures.recovered().await.write.stamp.as_deref(), Some("2"));
        assert_eq!(
            failures.summary().unwrap(),
            "1 object is held back and will be tried again; stuck: trapped"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn only_so_many_objects_are_kept() {
        let mut failures = Failures::default();
        (0..MAX_OBJECTS * 2).for_each(|name| {
            failures.hold(&object(&name.to_string(), "1"), "trapped".into(), pass)
        });
        assert_eq!((failures.held.len(), failures.has_overflowed()), (MAX_OBJECTS, true));
    }
}
