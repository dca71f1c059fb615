//! Filters objects again when what their filters have looked up changes.
//!
//! Storage has only what the filters left of them, so they are fetched from the member, at the very version that the
//! watch has reached. Watchers then never see an object go back.

use std::collections::BTreeSet;
use std::time::Duration;

use moorline_core::object::Object;
use tokio::time::{Instant, sleep_until};

use crate::filtering::Filters;
use crate::stream::{Run, RunError};

const REASON: &str = "what its filters have looked up has changed";
/// For more, one list of the whole type costs less.
const MAX_NAMESPACES: usize = 20;
/// Lookups that keep changing take at most this part of a stream's time.
const PAUSE_FACTOR: u32 = 10;
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(300);

/// The namespaces whose objects must be filtered again. Cancel-safe.
pub async fn outdated(filters: &Filters, not_before: Instant) -> BTreeSet<String> {
    let Some(reads) = &filters.reads else { return std::future::pending().await };
    sleep_until(not_before).await;
    reads.outdated().await
}

impl Run<'_> {
    /// To be called before the whole type is listed.
    pub async fn prepare_lookups(&self) {
        let Filters { pipeline, reads: Some(reads), .. } = &self.filters else { return };
        // Otherwise two types might wait for each other.
        if !pipeline.may_look_up(&self.stream.info) {
            let lookups = &self.stream.session.context.services.lookups;
            lookups.until_listed(pipeline.member(), |info| pipeline.may_look_up(info)).await;
        }
        reads.forget_all();
    }

    pub async fn refresh(&mut self, namespaces: BTreeSet<String>) -> Result<(), RunError> {
        // Whatever ends this run from here on, the next one must make up for it.
        self.stream.untrusted_reason = Some(REASON);
        if namespaces.len() > MAX_NAMESPACES || namespaces.contains("") {
            return Err(RunError::Relist(REASON));
        }
        let session = self.stream.session.clone();
        let _permit = session.lists.acquire().await;
        let began = Instant::now();
        for namespace in &namespaces {
            self.filters.reads.iter().for_each(|reads| reads.forget(namespace));
            self.refresh_namespace(namespace).await.map_err(|cause| match cause {
                RunError::Source(_) => RunError::Relist(REASON),
                cause => cause,
            })?;
        }
        self.writer.flush().await?;
        self.stream.untrusted_reason = None;
        self.pause_refreshes(began);
        Ok(())
    }

    async fn refresh_namespace(&mut self, namespace: &str) -> Result<(), RunError> {
        let sources = self.stream.sources.clone();
        let versions = self.writer.checkpoint().version.clone().unwrap_or_default();
        for (source, version) in sources.at(&versions) {
            let Some(source) = source.in_namespace(namespace) else { continue };
            let mut listing = source.list_at(version).await?;
            while let Some(json) = listing.next().await? {
                self.put(Object::received(json, &self.stream.info)?).await;
                self.writer.make_room().await?;
            }
            if listing.version() != version {
                return Err(RunError::Relist(REASON));
            }
        }
        Ok(())
    }

    pub fn pause_refreshes(&mut self, began: Instant) {
        let pause = (began.elapsed() * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
        self.stream.next_refresh = Instant::now() + pause;
    }
}
