//! `GET /activity`: how many changes there were in each part of a time, with the outages and snapshots in it.

use std::collections::BTreeMap;

use moorline_store::history::{Place, Stretch, time_of};
use serde_json::{Value, json};

use crate::access::{self, Verb};
use crate::call::Call;
use crate::error::ApiError;
use crate::past;
use crate::reply::Response;
use crate::selection::Selection;
use crate::timeline::{Sources, changed_fields};

const BUCKETS: u64 = 48;
/// Counting a change means reading it, so a busy bucket is counted only up to here.
const MAX_COUNT: u64 = 100;
const MAX_MARKS: usize = 200;

pub async fn answer(call: &Call) -> Result<Response, ApiError> {
    let (selection, sources) = Sources::of(call, &["from", "to", "status"]).await?;
    let until = sources.asked.until;
    let time = Stretch { since: sources.asked.since.max(sources.beginning).min(until), until };
    let counts = count(call, &selection, &sources, time).await?;
    let may_see_snapshots =
        call.grants.allows_all(Verb::Get, "moorline.io", "propagations", access::Place::default());
    let snapshots = match may_see_snapshots {
        true => call.state.history.snapshots(time, MAX_MARKS as u32).await?,
        false => Vec::new(),
    };
    let snapshots = snapshots.into_iter().map(|(since, it)| {
        json!({"time": time_of(since).to_string(), "number": it.number, "commit": it.commit})
    });
    let mut outages = outages(&sources, time);
    let more = outages.drain(outages.len().min(MAX_MARKS)..).len();
    Ok(selection.answer(json!({
        "from": time_of(time.since).to_string(),
        "to": time_of(time.until).to_string(),
        "counts": counts,
        "maxCount": MAX_COUNT,
        "outages": outages,
        "moreOutages": more,
        "snapshots": Value::from_iter(snapshots),
    })))
}

async fn count(
    call: &Call,
    selection: &Selection,
    sources: &Sources,
    time: Stretch,
) -> Result<Vec<u64>, ApiError> {
    let length = time.until - time.since + 1;
    let mut counts = vec![0; BUCKETS as usize];
    let mut timeline =
        sources.open(call, selection, Place { time: time.until, revision: u64::MAX }).await?;
    while let Some((_, change)) = timeline.next().await? {
        let Some(offset) = change.place.time.min(time.until).checked_sub(time.since) else { break };
        let bucket = offset * BUCKETS / length;
        counts[bucket as usize] += u64::from(changed_fields(&change, selection).is_some());
        if counts[bucket as usize] == MAX_COUNT {
            let start = time.since + (bucket * length).div_ceil(BUCKETS);
            timeline = sources.open(call, selection, Place { time: start, revision: 0 }).await?;
        }
    }
    Ok(counts)
}

/// The times in which any type of a member was out of step, the latest first.
fn outages(sources: &Sources, time: Stretch) -> Vec<Value> {
    let mut by_member = BTreeMap::<_, Vec<_>>::new();
    for coverage in &sources.covered {
        let gaps = coverage.outages(time).filter(|(member, _)| !coverage.is_lost_by(member));
        gaps.for_each(|(member, gap)| by_member.entry(member).or_default().push(gap));
    }
    let joined = |(member, gaps)| past::joined(gaps).into_iter().map(move |gap| (gap, member));
    let mut all = Vec::from_iter(by_member.into_iter().flat_map(joined));
    all.sort_unstable();
    let describe = |(gap, member): (Stretch, _)| {
        let until = (gap.until != u64::MAX).then(|| time_of(gap.until).to_string());
        json!({"member": member, "from": time_of(gap.since).to_string(), "to": until})
    };
    all.into_iter().rev().map(describe).collect()
}
