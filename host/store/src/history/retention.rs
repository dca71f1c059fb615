//! Keeps history within its limits, and gives it up when storage is full or a member is purged.

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_sandbox::wit::history::{Budget, Usage};

use super::{History, now};
use crate::storage::StorageError;

/// Small enough that commits get their turn in between.
const STEP: Budget = Budget { items: 1000, bytes: 1 << 20 };
/// For want of room, one type loses at most this part of its time before the others are looked at.
const SLICES: u64 = 32;

/// SQLite's log alone can take half of this. Once a disk is full, not even a removal can be written.
const DISK_RESERVE: u64 = 256 << 20;

/// Bounds history by what is left of the disk. The room that history gives up stays in the database, for the mirror.
#[derive(Default)]
pub struct DiskLimit {
    /// The bytes of history and the free bytes when the disk fell below its reserve.
    shortage: Option<(u64, u64)>,
}

impl DiskLimit {
    /// Below the reserve, history stops growing, and shrinks to nothing as half of the remaining space goes.
    fn max_bytes(&mut self, used: u64, free: u64) -> u64 {
        if free >= DISK_RESERVE {
            self.shortage = None;
            return u64::MAX;
        }
        let (used_then, free_then) = *self.shortage.get_or_insert((used, free));
        let left = (2 * free).saturating_sub(free_then).min(free_then);
        (u128::from(used_then) * u128::from(left) / u128::from(free_then.max(1))) as u64
    }
}

impl History {
    /// `free` is what is left of the disk that storage is on. Returns whether that is short.
    pub async fn fit_disk(&self, limit: &mut DiskLimit, free: u64) -> Result<bool, StorageError> {
        if free >= DISK_RESERVE && limit.shortage.is_none() {
            return Ok(false);
        }
        let used = self.usages().await?.iter().map(|it| it.bytes).sum();
        self.shrink(None, limit.max_bytes(used, free)).await?;
        Ok(limit.shortage.is_some())
    }

    pub async fn usages(&self) -> Result<Vec<Usage>, StorageError> {
        self.storage.backend().usages().await.map_err(|error| self.explain(error))
    }

    /// `info_of` knows what a type is called.
    pub async fn trim(
        &self,
        info_of: impl Fn(&ResourceType) -> ResourceInfo,
    ) -> Result<(), StorageError> {
        for Usage { resource_type, earliest, bytes, .. } in self.usages().await? {
            let resource = ResourceType::from(resource_type);
            let limits = self.settings.limits_of(&info_of(&resource));
            let through = limits.map_or(u64::MAX, |limits| now().saturating_sub(limits.age));
            while earliest.is_some_and(|it| it <= through)
                && self.trim_step(&resource, through).await?
            {}
            if let Some(limits) = limits.filter(|limits| bytes > limits.bytes) {
                self.shrink(Some(&resource), limits.bytes).await?;
            }
        }
        self.shrink(None, self.settings.max_size.0 as u64).await.map(drop)
    }

    /// Frees a quarter of the room that history takes. Returns whether it has freed any.
    pub(super) async fn give_way(&self) -> bool {
        let bytes: u64 = self.usages().await.unwrap_or_default().iter().map(|it| it.bytes).sum();
        let has_freed = self.shrink(None, bytes / 4 * 3).await == Ok(true);
        if has_freed {
            tracing::warn!("storage is full, so the earliest part of history is given up");
        }
        has_freed
    }

    /// Removes the earliest entries, of one type or of all, until the rest fit. Returns whether it has removed any.
    async fn shrink(
        &self,
        only: Option<&ResourceType>,
        max_bytes: u64,
    ) -> Result<bool, StorageError> {
        let mut has_removed = false;
        loop {
            let mut usages = self.usages().await?;
            usages.retain(|it| only.is_none_or(|only| it.resource_type == only.into()));
            let excess = usages.iter().map(|it| it.bytes).sum::<u64>().saturating_sub(max_bytes);
            let oldest = usages.into_iter().filter_map(|it| Some((it.earliest?, it.resource_type)));
            let Some((earliest, resource)) =
                oldest.min_by_key(|(earliest, _)| *earliest).filter(|_| excess > 0)
            else {
                return Ok(has_removed);
            };
            self.trim_step(&resource.into(), earliest + now().saturating_sub(earliest) / SLICES)
                .await?;
            has_removed = true;
        }
    }

    async fn trim_step(&self, resource: &ResourceType, through: u64) -> Result<bool, StorageError> {
        self.storage
            .backend()
            .trim(resource.into(), through, STEP)
            .await
            .map_err(|error| self.explain(error))
    }

    pub async fn forget(&self, member: &str) -> Result<(), StorageError> {
        let backend = self.storage.backend();
        while backend.has_history()
            && backend.forget(member.into(), STEP).await.map_err(|error| self.explain(error))?
        {
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_gives_way_while_half_of_the_reserve_is_still_free() {
        let mut limit = DiskLimit::default();
        for (used, free, want) in [
            (900, DISK_RESERVE, u64::MAX),
            (1000, 200 << 20, 1000),
            (1100, 210 << 20, 1000),
            (1100, 150 << 20, 500),
            (600, 100 << 20, 0),
            (0, 0, 0),
            (0, DISK_RESERVE, u64::MAX),
            (50, 1 << 20, 50),
        ] {
            assert_eq!(limit.max_bytes(used, free), want, "{used} {free}");
        }
    }
}
