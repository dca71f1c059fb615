//! What `/changes` and `/activity` share: the types and the time that are asked about, and what history has of them.

use jiff::Timestamp;
use moorline_query::{Difference, OptionError, Path, differences, parse_moment};
use moorline_store::history::{self, Change, Place, Stretch, Timeline, time_of};
use moorline_store::storage::Past;

use crate::call::Call;
use crate::error::ApiError;
use crate::past::{self, Coverage, LateHistories, describe_beginning};
use crate::selection::Selection;

/// In milliseconds.
const SETTLING: u64 = 10_000;

pub struct Sources {
    pub asked: Stretch,
    /// History has nothing earlier of any type.
    pub beginning: u64,
    pub covered: Vec<Coverage>,
    /// The parts that have changes, each by its index.
    pasts: Vec<(usize, Past)>,
}

impl Sources {
    /// `own` are the endpoint's parameters beside the search options.
    pub async fn of(call: &Call, own: &[&str]) -> Result<(Selection, Self), ApiError> {
        call.include_former_types(true).await?;
        let mut selection = Selection::of(call, own).await?;
        if selection.options.at.is_some() {
            return Err(OptionError::new("at", "changes take `from` and `to` instead").into());
        }
        selection.leave_out(&["events", "events.events.k8s.io"]);
        let asked = range(&selection)?;
        let usages = past::usages(call).await?;
        let mut pasts = Vec::new();
        let mut covered = Vec::new();
        let mut lacking = Vec::new();
        for (index, part) in selection.parts.iter().enumerate() {
            let coverage = match Coverage::of(call, part, &usages).await? {
                Ok(coverage) => coverage,
                Err(why) => {
                    lacking.push(why);
                    continue;
                }
            };
            if usages
                .iter()
                .any(|it| it.resource_type == (&part.info.id).into() && it.earliest.is_some())
            {
                let since = asked.since.max(coverage.horizon);
                pasts.push((index, call.state.history.past(&part.info, coverage.members(), since)));
            }
            covered.push(coverage);
        }
        let beginning = note_limits(&mut selection, &covered, lacking, asked)?;
        Ok((selection, Self { asked, beginning, covered, pasts }))
    }

    pub async fn open(
        &self,
        call: &Call,
        selection: &Selection,
        before: Place,
    ) -> Result<Timeline, ApiError> {
        let mut timeline = Timeline::new(call.state.history.clone());
        for (index, past) in &self.pasts {
            let part = &selection.parts[*index];
            for is_status in [false].into_iter().chain(selection.is_on("status").then_some(true)) {
                timeline.add(*index, &part.info.id, &part.filter, past, before, is_status).await?;
            }
        }
        Ok(timeline)
    }
}

fn range(selection: &Selection) -> Result<Stretch, OptionError> {
    let now = Timestamp::now();
    let time = |name| {
        let parsed = selection.text(name).map(|text| parse_moment(text, now).map(history::millis));
        parsed.transpose().map_err(|problem| OptionError::new(name, problem))
    };
    let (from, to) = (time("from")?, time("to")?);
    let asked = Stretch { since: from.unwrap_or(0), until: to.unwrap_or(history::millis(now)) };
    if asked.since > asked.until {
        return Err(OptionError::new("from", "the start is later than the end; swap them"));
    }
    Ok(asked)
}

/// Warns of what history lacks, and returns when it begins.
fn note_limits(
    selection: &mut Selection,
    covered: &[Coverage],
    mut lacking: Vec<String>,
    asked: Stretch,
) -> Result<u64, ApiError> {
    let Some(beginning) = covered.iter().map(Coverage::beginning).min() else {
        return Err(ApiError::bad_request(
            lacking.pop().unwrap_or_else(|| "no such type is mirrored".into()),
        ));
    };
    let begins = describe_beginning("what is asked about", beginning);
    if selection.text("to").is_some() && asked.until < beginning {
        return Err(ApiError::bad_request(format!(
            "cannot answer for {}: {begins}",
            time_of(asked.until)
        )));
    }
    let since = asked.since.max(beginning);
    selection.warnings.extend(lacking);
    selection
        .warnings
        .extend((asked.since < beginning && selection.text("from").is_some()).then_some(begins));
    // Types come in step a moment after each other.
    let settled = asked.since.max(beginning.saturating_add(SETTLING));
    let mut late = LateHistories::default();
    for coverage in covered {
        selection.warnings.extend(coverage.gaps(Stretch { since, ..asked }));
        match coverage.beginning() {
            own if own > settled => late.add(&coverage.what, None, own),
            _ => coverage
                .late_members(settled)
                .for_each(|(member, own)| late.add(&coverage.what, Some(member), own)),
        }
    }
    selection.warnings.extend(late.warnings());
    Ok(beginning)
}

/// Empty for a creation, a deletion, or a hidden change. None if nothing that is asked about has changed, as after a
/// new filter has removed the field.
pub fn changed_fields<'a>(
    change: &'a Change,
    selection: &Selection,
) -> Option<Vec<Difference<'a>>> {
    let (Some(before), Some(after)) = (&change.before, &change.after) else {
        return Some(Vec::new());
    };
    let generation = Path::of_keys(["metadata", "generation"]);
    let mut changed = differences(before, after);
    changed.retain(|it| it.path != generation);
    let is_hidden = change.hidden(&changed).is_some();
    changed.retain(|it| selection.is_on("status") || !it.is_status());
    changed.sort_by_key(Difference::is_status);
    (is_hidden || !changed.is_empty()).then_some(changed)
}
