//! Checks that storage has the same keys and versions as the member, without holding either side in memory.
//!
//! It catches what no watch reports: events that were lost, and a member that was restored from a backup and has since
//! counted past our checkpoint.

use std::hash::{BuildHasher, RandomState};

use moorline_client::error::RequestError;
use moorline_core::object::{self, Identity};
use moorline_core::resource::ResourceType;
use moorline_store::storage::{Storage, StorageError};

use crate::filtered::untagged;
use crate::sources::Sources;

/// The same for the same set of stamps, in any order.
#[derive(Clone, Default)]
pub struct Fingerprint {
    hasher: RandomState,
    sum: u64,
}

/// What is kept of the last version seen at a key. A restored member uses versions again, but not UIDs.
pub fn stamp(identity: &Identity, source_version: &str) -> String {
    format!("{source_version} {}", identity.uid.get(..8).unwrap_or(&identity.uid))
}

impl Fingerprint {
    /// Nothing may be writing this type of this member.
    pub async fn of_stored(
        storage: &Storage,
        member: &str,
        resource: &ResourceType,
    ) -> Result<Self, StorageError> {
        let mut fingerprint = Self::default();
        let mut cursor = None;
        loop {
            let page = storage.stamps(member, resource, cursor).await?;
            for found in &page.stamps {
                fingerprint.add(&found.namespace, &found.name, untagged(&found.stamp));
            }
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(fingerprint);
            }
        }
    }

    /// Whether the member had the same at `version`; none if it does not answer for that very version.
    pub async fn agrees_with(
        &self,
        sources: &Sources,
        version: &str,
    ) -> Result<Option<bool>, RequestError> {
        let mut listed = Self { hasher: self.hasher.clone(), sum: 0 };
        for (source, version) in sources.at(version) {
            let mut listing = source.clone().metadata_only().list_at(version).await?;
            while let Some(json) = listing.next().await? {
                let Ok((identity, source_version)) = object::identify(&json) else {
                    return Ok(None);
                };
                listed.add(&identity.namespace, &identity.name, &stamp(&identity, &source_version));
            }
            if listing.version() != version {
                return Ok(None);
            }
        }
        Ok(Some(listed.sum == self.sum))
    }

    fn add(&mut self, namespace: &str, name: &str, stamp: &str) {
        self.sum = self.sum.wrapping_add(self.hasher.hash_one((namespace, name, stamp)));
    }
}
