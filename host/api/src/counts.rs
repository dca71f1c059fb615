//! `GET /counts`: objects counted in groups, the largest first.

use std::cmp::Reverse;

use moorline_query::{Grouping, OptionError};
use moorline_rules::quantity;
use moorline_store::storage::{CountError, Counts};
use serde_json::{Value, json};

use crate::call::Call;
use crate::collection;
use crate::error::ApiError;
use crate::reply::Response;
use crate::selection::Selection;

pub async fn answer(call: &Call) -> Result<Response, ApiError> {
    let mut selection = Selection::of(call, &["by", "sum", "offset"]).await?;
    let [by, sum] = ["by", "sum"].map(|name| selection.text(name).unwrap_or_default());
    let grouping = Grouping::parse(by, sum)?;
    let offset = selection.offset()?;
    match selection.options.at {
        Some(at) => selection.go_back(call, at).await?,
        None => selection.warnings.extend(collection::warnings(
            call,
            &selection.parts,
            &selection.options.filter,
        )?),
    }
    let storage = &call.state.storage;
    let revision = Some(storage.latest().await?);
    let mut counts = Counts::default();
    for part in &selection.parts {
        storage.count_groups(part.query(revision), &grouping, &mut counts).await.map_err(
            |error| match error {
                CountError::Storage(error) => ApiError::from(error),
                too_many => OptionError::new("by", too_many.to_string()).into(),
            },
        )?;
    }
    selection.warnings.extend(doubts(&grouping, &counts));
    let mut groups = Vec::from_iter(&counts.groups);
    groups.sort_by_key(|(_, group)| Reverse(group.count));
    let items = groups.iter().skip(offset).take(selection.limit).map(|(values, group)| {
        json!({"values": values, "count": group.count, "sums": Value::from_iter(group.sums.iter().copied().map(amount))})
    });
    let body = json!({
        "by": Value::from_iter(grouping.keys.iter().map(|(name, _)| name.clone())),
        "sum": Value::from_iter(grouping.sums.iter().map(ToString::to_string)),
        "items": Value::from_iter(items),
        "groups": groups.len(),
        "total": counts.total,
    });
    Ok(selection.answer(body))
}

fn amount(sum: i128) -> String {
    if sum == 0 { "0".into() } else { quantity::format(sum) }
}

/// A misspelt path finds nothing, which would pass for an answer.
fn doubts(grouping: &Grouping, counts: &Counts) -> Vec<String> {
    let mut warnings = Vec::new();
    for (index, (name, _)) in grouping.keys.iter().enumerate().filter(|_| counts.total > 0) {
        if counts.groups.keys().all(|values| values[index].is_none()) {
            warnings.push(format!(
                "no object has `{name}`; check its spelling, and write a label as label:KEY"
            ));
        }
    }
    for (index, path) in grouping.sums.iter().enumerate().filter(|_| counts.total > 0) {
        if counts.groups.values().all(|group| group.sums[index] == 0) {
            warnings.push(format!(
                "no object has an amount at `{path}`; check its spelling, and write [] after a list"
            ));
        }
    }
    if counts.unsummed > 0 {
        warnings.push(format!(
            "{} values are no quantities, and are left out of the sums",
            counts.unsummed
        ));
    }
    warnings
}
