//! What a teardown would do, found by reading alone.

use super::namespace::Namespace;
use super::remaining::{Remaining, some_of};
use super::{Cluster, Stage};
use crate::error::RequestError;

pub struct Preview {
    pub namespace: Namespace,
    /// In the order of deletion: a kind, and its objects' names.
    pub content: Vec<(Stage, String)>,
    /// What holds it, or would.
    pub obstacles: Vec<String>,
}

impl Cluster {
    /// `None` if there is no such namespace.
    pub async fn preview(&self, name: &str) -> Result<Option<Preview>, RequestError> {
        let Some(namespace) = self.requests().namespace(name).await? else { return Ok(None) };
        let (_, inventory) = self.shared_inventory(name).await?;
        let stages = self.0.order.stages(&inventory.found);
        let mut content = Vec::new();
        for found in &inventory.found {
            let names: Vec<_> = found.objects.iter().map(|object| object.name.clone()).collect();
            content
                .push((stages.of(&found.info), format!("{} {}", found.info.kind, some_of(&names))));
        }
        content.sort();
        let mut remaining = Remaining::of(inventory.held());
        remaining.failures.extend(namespace.trouble_with_controller());
        let obstacles = remaining.lines().into_iter().chain(namespace.held_by_others()).collect();
        Ok(Some(Preview { namespace, content, obstacles }))
    }
}
