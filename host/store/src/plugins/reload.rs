//! Decides when the running plugins are loaded again: once their files have changed and settled, once the fleet has what
//! they name or has lost it, and once the operator lets a missing one go.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use moorline_core::files::{SETTLE, Stamp, Writers};
use moorline_core::text;
use moorline_sandbox::World;
use tokio::time::{Instant, sleep};

use super::Plugins;
use super::directory::DirectoryStamp;
use super::slot::{Slot, State};
use crate::deletion_guard::{Approvals, GuardDecision, Scope};

/// How often the counts of calls are published.
const PUBLISH: Duration = Duration::from_secs(1);
const REVIEW: Duration = Duration::from_millis(250);
/// Files that keep changing are loaded after this long all the same, unless one has gone.
const MAX_SETTLE: Duration = Duration::from_secs(1);
/// How long the folder must be still before a file counts as gone. It may be about to be copied back.
const LOSS_SETTLE: Duration = Duration::from_secs(5);

/// Each name, with the stamps of its own files.
type Listing = Vec<(String, Vec<Option<Stamp>>)>;

impl Plugins {
    /// Follows the plugin folder. Never returns.
    pub async fn run(mut self, approvals: Approvals) {
        let table = self.table.clone();
        let guard = self.guard.clone();
        let mut changes = self.changes.take().expect("it runs only once");
        let publish = async {
            loop {
                sleep(PUBLISH).await;
                table.publish();
            }
        };
        let follow = async {
            let mut last_complaint = None;
            loop {
                tokio::select! {
                    () = changes.next() => {}
                    () = self.until_review_is_due() => {}
                }
                self.last_good.catch_up();
                let refreshed = self.refresh(&changes.writers()).await;
                let complaint = refreshed.err().map(|error| format!("{error:#}"));
                if let Some(complaint) = complaint.as_ref().filter(|_| complaint != last_complaint)
                {
                    tracing::warn!("{complaint}; the plugins stay as they are");
                }
                last_complaint = complaint;
            }
        };
        tokio::join!(publish, follow, guard.run(&approvals, |_| 0, drop));
    }

    async fn until_review_is_due(&self) {
        loop {
            sleep(REVIEW).await;
            let is_confirmed = |(_, verdict)| matches!(verdict, GuardDecision::Approved(_));
            if self.guard.state().verdicts(&Scope::Plugins).any(is_confirmed) {
                return;
            }
            let slots = self.table.slots.lock();
            let is_due =
                |it: &Slot| it.links().work() != it.works || it.is_outdated(&*self.targets);
            if slots.values().any(is_due) {
                return;
            }
        }
    }

    async fn refresh(&mut self, writers: &Writers) -> Result<()> {
        self.judge_versions();
        let listing = self.settled(writers).await?;
        self.judge_versions();
        let confirmed = self.review_missing();
        let (mut changed, gone) = self.differences(&listing);
        changed.extend(confirmed.difference(&gone).cloned());
        changed.retain(|name| !self.sources.is_being_written(name, writers));
        if !changed.is_empty() || !gone.is_empty() {
            self.apply(changed, gone).await;
        }
        Ok(())
    }

    /// Tells the last good versions how the running ones have done.
    fn judge_versions(&mut self) {
        for (name, slot) in self.table.slots.lock().iter_mut() {
            let works = slot.links().work();
            if std::mem::replace(&mut slot.works, works) != works
                && let (Some(works), State::Loaded(loaded)) = (works, &slot.state)
                && let Err(error) = self.last_good.judge(name, &loaded.version, works)
            {
                tracing::warn!(plugin = %text::printable(name), "{error:#}");
            }
        }
    }

    fn list(&self) -> Result<Listing> {
        let names = self.sources.names()?.into_iter();
        Ok(names.map(|name| (name.clone(), self.sources.stamps(&name, &[]))).collect())
    }

    /// The folder, once it has come to rest.
    async fn settled(&self, writers: &Writers) -> Result<Listing> {
        let mut listing = self.list()?;
        let began = Instant::now();
        let mut still_since = began;
        while self.differences(&listing) != Default::default() {
            sleep(SETTLE).await;
            if std::mem::replace(&mut listing, self.list()?) != listing {
                still_since = Instant::now();
            }
            let operation = self.sources.operation(writers);
            let mut names = listing.iter().map(|(name, _)| name);
            let open = names.find(|name| self.sources.is_being_written(name, writers));
            let open =
                open.map(|name| format!("a file of the plugin `{name}` is open for writing"));
            let is_at_rest = match self.has_lost_files(&listing) {
                _ if operation.is_some() => false,
                true => open.is_none() && still_since.elapsed() >= LOSS_SETTLE,
                // An open file keeps only its own plugin waiting.
                false => still_since.elapsed() >= SETTLE || began.elapsed() >= MAX_SETTLE,
            };
            *self.table.activity.lock() = operation.or(open);
            if is_at_rest {
                break;
            }
        }
        Ok(listing)
    }

    /// Whether a filter or predicate has fewer files than it was loaded from.
    fn has_lost_files(&self, listing: &Listing) -> bool {
        let slots = self.table.slots.lock();
        let mut guards = slots.iter().filter(|(_, slot)| {
            matches!(slot.state, State::Loaded(_) | State::Blocking(_))
                && slot.world != Some(World::Storage)
        });
        guards.any(|(name, slot)| {
            let now = listing.iter().find(|(own, _)| own == name);
            now.map_or(!self.missing.contains(name), |(_, now)| {
                slot.stamps.iter().zip(now).any(|(was, now)| was.is_some() && now.is_none())
            })
        })
    }

    /// The names to load again, and those to remove.
    fn differences(&self, listing: &Listing) -> (BTreeSet<String>, BTreeSet<String>) {
        let listed = listing.iter().map(|(name, _)| name);
        let names: BTreeSet<_> = listed.chain(&self.missing).chain([&self.storage_name]).collect();
        let slots = self.table.slots.lock();
        let is_current = |name: &String| {
            slots.get(name).is_some_and(|slot| {
                slot.stamps == self.sources.stamps(name, &slot.settings_files)
                    && slot.directory.as_ref().is_none_or(DirectoryStamp::is_current)
                    && !slot.is_outdated(&*self.targets)
            })
        };
        let changed = names.iter().filter(|name| !is_current(name)).map(|&name| name.clone());
        (changed.collect(), slots.keys().filter(|name| !names.contains(name)).cloned().collect())
    }
}
