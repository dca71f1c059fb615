//! Looks after history: notes when members are in step, trims it, and puts it through new filters.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use moorline_core::data_dir;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text::printable;
use moorline_core::tuning::Tuning;
use moorline_sandbox::wit::Member;
use moorline_store::history::{self, DiskLimit, History, Stretch};
use moorline_store::plugins::names_kind;
use tokio::time::{sleep, timeout};

use crate::context::Services;

/// The work is done once in this many probes of the members.
const PROBES_PER_ROUND: u32 = 5;
/// A member counts as unhealthy after two failed probes, and may have failed just after the one before them.
const PROBES_TO_NOTICE: u32 = 3;

/// Notes for how long this host's members have been in step. Never returns.
pub async fn note_spans(services: Services, tuning: Tuning) {
    let unsure = (tuning.probe_interval + tuning.probe_timeout) * PROBES_TO_NOTICE;
    let mut complaint = None;
    loop {
        sleep(tuning.probe_interval * PROBES_PER_ROUND).await;
        let spans = spans(&services, history::now().saturating_sub(unsure.as_millis() as u64));
        if !spans.is_empty() {
            let noted = services.history.note_in_step(spans).await;
            report(
                noted.context("cannot note in history that members are in step"),
                &mut complaint,
            );
        }
    }
}

/// The types of a member that came in step in the same second share a span.
fn spans(services: &Services, until: u64) -> Vec<(String, Stretch, Vec<ResourceType>)> {
    let owned = services.owned_members.as_ref().map(|it| it.borrow().clone());
    let mut spans = BTreeMap::<_, Vec<_>>::new();
    for (name, member) in services.fleet.members().iter() {
        let is_own = owned.as_ref().is_none_or(|owned| owned.contains_key(name));
        for stream in member
            .streams
            .values()
            .filter(|it| is_own && services.history.limits_of(&it.info).is_ok())
        {
            if let Some(since) =
                stream.in_step_since().map(history::millis).filter(|since| *since <= until)
            {
                spans.entry((name.clone(), since)).or_default().push(stream.info.id.clone());
            }
        }
    }
    spans
        .into_iter()
        .map(|((member, since), types)| (member, Stretch { since, until }, types))
        .collect()
}

/// For the leader. `disk` is a folder on the disk that storage is on, if that is this machine's. Never returns.
pub async fn maintain(services: Services, tuning: Tuning, disk: Option<PathBuf>) {
    let period = tuning.probe_interval * PROBES_PER_ROUND;
    let within_disk = async {
        if let Some(folder) = disk {
            keep_within_disk(&services.history, &folder, tuning.probe_interval).await;
        }
    };
    tokio::join!(keep_trimmed(&services, period), keep_filtered(&services, period), within_disk);
}

async fn keep_within_disk(history: &History, folder: &Path, period: Duration) {
    let mut limit = DiskLimit::default();
    let mut complaint = None;
    loop {
        sleep(period).await;
        let fit = async {
            let free =
                data_dir::free_space(folder).context("cannot measure the free disk space")?;
            let is_short =
                history.fit_disk(&mut limit, free).await.context("cannot trim history")?;
            ensure!(
                !is_short,
                "the disk of {} is nearly full, so history gives way; free some space",
                folder.display()
            );
            Ok(())
        };
        if history.is_supported() {
            report(fit.await, &mut complaint);
        }
    }
}

async fn keep_trimmed(services: &Services, period: Duration) {
    let mut complaint = None;
    let mut unmatched = BTreeSet::new();
    loop {
        sleep(period).await;
        let mut known = services.fleet.resources(|_| true);
        let former = services.history.former().await.unwrap_or_default();
        known.extend(former.into_iter().map(|(_, info)| Arc::new(info)));
        let kinds = services.history.settings().kinds.keys();
        for name in kinds
            .filter(|name| !known.is_empty() && !known.iter().any(|info| names_kind(name, info)))
        {
            if unmatched.insert(name) {
                tracing::warn!(
                    "`history.kinds` has `{}`, which names no type that is mirrored",
                    printable(name)
                );
            }
        }
        let info_of = |id: &ResourceType| match known.iter().find(|info| info.id == *id) {
            Some(info) => ResourceInfo::clone(info),
            None => ResourceInfo::plain(id.clone(), "", true),
        };
        if services.history.is_supported() {
            report(
                services.history.trim(info_of).await.context("cannot trim history"),
                &mut complaint,
            );
        }
    }
}

async fn keep_filtered(services: &Services, period: Duration) {
    let mut chain = services.chain.clone();
    let mut complaint = None;
    let mut has_filtered = false;
    loop {
        // While the members are being listed again, more of their earlier versions come into history.
        let pause = if has_filtered { period / PROBES_PER_ROUND } else { period };
        if let Ok(Err(_)) = timeout(pause, chain.changed()).await {
            return std::future::pending().await;
        }
        if services.history.is_supported() {
            let filtered = refilter(services).await;
            has_filtered = *filtered.as_ref().unwrap_or(&false);
            report(filtered.map(drop), &mut complaint);
        }
    }
}

/// Returns whether there was anything to do. One part that fails does not hold up the others.
async fn refilter(services: &Services) -> Result<bool> {
    let mut outcome = Ok(false);
    let former = services.history.former().await.context("cannot read history")?;
    for part in services.history.parts().await.context("cannot read history")? {
        let mirrored = services.fleet.members().get(&part.member).and_then(|member| {
            let labels = member.labels.clone().into_iter().collect();
            let present = member.streams.get(&part.resource).map(|stream| stream.info.clone());
            let lost = || former.iter().find(|it| it.0 == part.member && it.1.id == part.resource);
            Some((present.or_else(|| Some(Arc::new(lost()?.1.clone())))?, labels))
        });
        // What is not known is not served either.
        let Some((info, labels)) = mirrored else { continue };
        let pipeline = services
            .chain
            .borrow()
            .inbound(&Arc::new(Member { name: part.member.clone(), labels }), &info);
        match services.lookups.untracked(services.history.refilter(&part, &pipeline)).await {
            Ok(has_filtered) => outcome = outcome.map(|earlier| earlier || has_filtered),
            Err(error) => {
                outcome = Err(error.context(format!(
                    "cannot filter the history of {} in {}",
                    part.resource, part.member
                )))
            }
        }
    }
    outcome
}

/// Logs a failure once.
fn report(outcome: Result<()>, complaint: &mut Option<String>) {
    let cause = outcome.err().map(|error| printable(&format!("{error:#}")));
    cause.iter().filter(|_| cause != *complaint).for_each(|cause| tracing::warn!("{cause}"));
    *complaint = cause;
}
