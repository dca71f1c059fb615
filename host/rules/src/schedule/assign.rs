//! Shares the replicas among the chosen members.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Failure, Fit, Request, Target};
use crate::placement::Strategy;
use crate::webster::{Party, divide};

pub(super) fn assign(request: &Request, chosen: &[Fit]) -> Result<Vec<Target>, Failure> {
    let target = |fit: &Fit, replicas| Target { name: fit.name.into(), replicas };
    let total = request.replicas.unwrap_or(0);
    let shares = match request.strategy() {
        Strategy::Duplicated => {
            return Ok(chosen.iter().map(|fit| target(fit, request.replicas)).collect());
        }
        Strategy::Static(_) => by_weight(request, total, chosen),
        Strategy::Dynamic | Strategy::Aggregated => by_capacity(request, total, chosen)?,
    };
    let is_first_and_empty = total == 0 && !chosen.iter().any(|fit| fit.is_placed);
    let wanted = chosen
        .iter()
        .zip(shares)
        .filter(|(fit, share)| *share > 0 || fit.is_placed || is_first_and_empty);
    Ok(wanted.map(|(fit, share)| target(fit, Some(share))).collect())
}

fn kept(chosen: &[Fit]) -> u64 {
    chosen.iter().map(|fit| u64::from(fit.kept)).sum()
}

fn by_weight(request: &Request, total: u32, chosen: &[Fit]) -> Vec<u32> {
    let grows = kept(chosen) <= total.into();
    // A member in use that has no weight keeps its replicas, and gains more only if no other can.
    let lightest = u32::from(!grows || chosen.iter().all(|fit| fit.weight == 0));
    // Members may have joined since the last division. Scaling still moves every share one way only.
    let parties = chosen.iter().map(|fit| match Party::new(fit.name, fit.weight.max(lightest)) {
        party if !request.continues() => party,
        party if grows => Party { least: fit.kept, ..party },
        party => Party { most: fit.kept, ..party },
    });
    divide(total, &parties.collect::<Vec<_>>(), request.uid)
}

fn by_capacity(request: &Request, total: u32, chosen: &[Fit]) -> Result<Vec<u32>, Failure> {
    let adds = !request.is_fresh && kept(chosen) <= total.into();
    let room = |fit: &Fit| match adds {
        true => fit.free,
        false if request.is_fresh => fit.free.saturating_add(fit.kept),
        false => fit.kept,
    };
    let mut shares: Vec<u32> = chosen.iter().map(|fit| if adds { fit.kept } else { 0 }).collect();
    let mut left = total - shares.iter().sum::<u32>();
    let aggregates = matches!(request.strategy(), Strategy::Aggregated);

    for tier in chosen.iter().map(|fit| fit.tier).collect::<BTreeSet<_>>() {
        let mut members: Vec<_> =
            chosen.iter().zip(&mut shares).filter(|(fit, _)| fit.tier == tier).collect();
        members.sort_by_key(|(fit, _)| {
            (Reverse((adds && fit.kept > 0, fit.score, room(fit))), fit.name)
        });
        let mut parties = Vec::new();
        let mut tier_room = 0u32;
        for (fit, _) in &members {
            if aggregates && tier_room >= left {
                break;
            }
            tier_room = tier_room.saturating_add(room(fit));
            parties.push(Party::new(fit.name, room(fit)));
        }
        let amount = left.min(tier_room);
        for ((_, share), seats) in members.into_iter().zip(divide(amount, &parties, request.uid)) {
            *share += seats;
        }
        left -= amount;
    }
    if left > 0 {
        let message = format!(
            "the members have room for {} of the {total} replicas; add capacity, or lower the replicas or their requests",
            total - left
        );
        return Err(Failure { reason: "Unschedulable", message });
    }
    Ok(shares)
}
