//! Makes storage equal to a complete list: puts all that is listed, then sweeps what was not.
//!
//! Every object is put, whatever its version, since a restored member gives old versions to new content. Storage makes
//! no revision for one that has not changed.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use moorline_client::discovery::release;
use moorline_client::error::RequestError;
use moorline_client::listwatch::Listing;
use moorline_core::object::Object;
use moorline_core::tuning::ListMode;
use moorline_hub::member_state::Phase;
use tokio::time::Instant;

use crate::list_limiter::ListPermit;
use crate::session::Session;
use crate::sources;
use crate::stream::{Run, RunError};

const PROGRESS_EVERY: u64 = 1000;
/// An earlier API server builds the whole of a response in memory.
const STREAMS_RESPONSES: &[u64] = &[1, 33];

impl Run<'_> {
    pub async fn relist(&mut self) -> Result<(), RunError> {
        let session = self.stream.session.clone();
        let info = self.stream.info.clone();
        self.prepare_lookups().await;
        let member_permit = session.lists.acquire().await;
        let mut list_permit = session.context.list_limiter.take().await;
        let began = Instant::now();
        let held = self.stream.storage().stamps(&session.member.name, &info.id, None).await?;
        let must_sweep = !held.stamps.is_empty() || held.cursor.is_some();
        drop(held);
        if must_sweep {
            self.writer.find_outdated().await?;
        }

        // Two keys with one hash could only leave a deleted object in place, until the next audit.
        let hasher = RandomState::new();
        let mut seen = HashSet::new();
        let mut received = 0;
        let mut versions = Vec::new();
        for source in self.stream.sources.0.clone() {
            let mut listing =
                list_permit.wait_for_member(source.list(session.context.tuning.list)).await?;
            prefer_cache(&session, &mut listing, &mut list_permit).await?;
            self.stream.enter(Phase::Listing);
            while let Some(json) = list_permit.wait_for_member(listing.next()).await? {
                let object = Object::received(json, &info)?;
                let key = (&object.identity().namespace, &object.identity().name);
                if must_sweep {
                    seen.insert(hasher.hash_one(key));
                }
                self.put(object).await;
                self.writer.make_room().await?;
                received += 1;
                if received % PROGRESS_EVERY == 0 {
                    session.update_stream(&info.id, |stream| stream.received = received);
                }
            }
            versions.push(listing.version().to_owned());
        }
        if must_sweep {
            self.writer
                .sweep(|stored| !seen.contains(&hasher.hash_one((&stored.namespace, &stored.name))))
                .await?;
        }
        if self.writer.checkpoint().listed {
            session
                .context
                .services
                .fleet
                .update(&session.member.name, |member| member.relists += 1);
        }
        let checkpoint = self.writer.checkpoint_mut();
        (checkpoint.version, checkpoint.listed) = (Some(sources::joined(&versions)), true);
        self.writer.flush().await?;
        drop((list_permit, member_permit));
        self.pause_refreshes(began);
        let phase = self.failures.summary().map_or(Phase::Syncing, Phase::Filtering);
        session
            .context
            .services
            .fleet
            .update(&session.member.name, |member| member.note_listed(&info.id));
        session.update_stream(&info.id, |stream| {
            stream.received = received;
            stream.enter(phase);
        });
        Ok(())
    }
}

/// Pages from etcd cost a member far more than one response from its cache.
async fn prefer_cache(
    session: &Session,
    listing: &mut Listing,
    permit: &mut ListPermit<'_>,
) -> Result<(), RequestError> {
    let catalog = session.discovery.current();
    let is_from_cache = session.context.tuning.list == ListMode::Auto
        && *release(catalog.as_ref().map(|catalog| &catalog.version)) >= *STREAMS_RESPONSES
        && permit.wait_for_member(listing.is_long()).await?
        && permit.widen()
        && permit.wait_for_member(listing.prefer_cache()).await?;
    if !is_from_cache {
        permit.narrow();
    }
    Ok(())
}
