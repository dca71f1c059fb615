//! Chooses among the members that fit, by the spread constraints.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Failure, Fit, Request};
use crate::placement::SpreadConstraint;

#[derive(Clone, Copy)]
struct Bounds {
    least: usize,
    most: usize,
}

impl Bounds {
    fn of(spread: &SpreadConstraint) -> Self {
        let positive = |groups: i32| usize::try_from(groups).ok().filter(|groups| *groups > 0);
        Self {
            least: positive(spread.min_groups).unwrap_or(1),
            most: positive(spread.max_groups).unwrap_or(usize::MAX),
        }
    }
}

fn groups<'a>(spread: &SpreadConstraint, fits: &[Fit<'a>]) -> BTreeSet<Option<&'a str>> {
    fits.iter().map(|fit| spread.group_of(fit.traits)).collect()
}

/// `fits` come best first.
pub(super) fn select<'a>(request: &Request, fits: &[Fit<'a>]) -> Result<Vec<Fit<'a>>, Failure> {
    if fits.is_empty() {
        return Err(Failure::no_fit("no member fits the placement".into()));
    }
    let members = request
        .placement
        .spread_by_member()
        .map_or(Bounds { least: 1, most: usize::MAX }, Bounds::of);
    let need =
        request.replicas.filter(|_| request.strategy().follows_capacity()).map_or(0, u64::from);
    let spreads: Vec<_> = request.placement.spread_by_groups().collect();
    let mut pool = match spreads[..] {
        [] => fits.to_vec(),
        [spread] => in_best_groups(request, fits, spread, members, need)?,
        _ => across_all(request, fits, &spreads, members)?,
    };
    let count = pool.len().min(members.most);
    if count < members.least {
        return Err(too_few("members", members.least, count));
    }
    trade_up(&mut pool, count, need, Fit::capacity, |chosen| {
        spreads.iter().all(|spread| groups(spread, chosen).len() >= Bounds::of(spread).least)
    });
    pool.truncate(count);
    Ok(pool)
}

/// The members of the fewest, best groups that will do. Each group's best member comes first.
fn in_best_groups<'a>(
    request: &Request,
    fits: &[Fit<'a>],
    spread: &SpreadConstraint,
    members: Bounds,
    need: u64,
) -> Result<Vec<Fit<'a>>, Failure> {
    let bounds = Bounds::of(spread);
    let key = |fit: &Fit<'a>| spread.group_of(fit.traits);
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    fits.iter().for_each(|fit| by_name.entry(key(fit)).or_default().push(*fit));
    let mut groups: Vec<_> = by_name.into_values().collect();
    let most = groups.len().min(bounds.most).min(members.most);
    if most < bounds.least {
        return Err(too_few(&(spread.noun() + "s"), bounds.least, most));
    }

    let size = |group: &Vec<Fit>| group.len() as u64;
    let capacity =
        |group: &Vec<Fit>| group.iter().take(members.most).map(Fit::capacity).sum::<u64>();
    let score = |group: &Vec<Fit>| match request.replicas {
        _ if need > 0 => capacity(group).min(need.div_ceil(bounds.least as u64)),
        Some(replicas) => {
            group.iter().filter(|fit| fit.capacity() >= replicas.into()).count() as u64
        }
        None => 0,
    };
    groups.sort_by_cached_key(|group| {
        (group[0].precedence(request), Reverse((group[0].weight, score(group), group.len())))
    });

    let has_members =
        |chosen: &[Vec<Fit>]| chosen.iter().map(Vec::len).sum::<usize>() >= members.least;
    let is_enough = |count: &usize| {
        let (chosen, rest) = groups.split_at(*count);
        has_members(chosen)
            && chosen.iter().map(capacity).sum::<u64>() >= need
            && (request.is_fresh || !rest.iter().any(|group| group[0].is_placed))
    };
    let count = (bounds.least..most).find(is_enough).unwrap_or(most);
    trade_up(&mut groups, count, members.least as u64, size, |_| true);
    trade_up(&mut groups, count, need, capacity, has_members);

    let leaders: BTreeMap<_, _> =
        groups[..count].iter().map(|group| (key(&group[0]), group[0].name)).collect();
    let mut pool: Vec<_> =
        fits.iter().filter(|fit| leaders.contains_key(&key(fit))).copied().collect();
    pool.sort_by_key(|fit| leaders.get(&key(fit)) != Some(&fit.name));
    Ok(pool)
}

/// For several kinds of group. It starts from the members in use, or failing that from each other member in turn.
fn across_all<'a>(
    request: &Request,
    fits: &[Fit<'a>],
    spreads: &[&SpreadConstraint],
    members: Bounds,
) -> Result<Vec<Fit<'a>>, Failure> {
    const MAX_STARTS: usize = 32;
    let counts = |chosen: &[Fit]| {
        Vec::from_iter(spreads.iter().map(|it| (groups(it, chosen).len(), Bounds::of(it))))
    };
    let is_within = |chosen: &[Fit]| {
        chosen.len() <= members.most && counts(chosen).iter().all(|(count, it)| *count <= it.most)
    };
    let lacking = |chosen: &[Fit]| {
        counts(chosen).iter().map(|(count, it)| it.least.saturating_sub(*count)).sum::<usize>()
    };
    let complete = |mut chosen: Vec<Fit<'a>>| {
        let with = |chosen: &[Fit<'a>], fit: &Fit<'a>| {
            let is_new = chosen.iter().all(|it| it.name != fit.name);
            is_new.then(|| [chosen, &[*fit]].concat()).filter(|more| is_within(more))
        };
        while let before @ 1.. = lacking(&chosen) {
            let options = fits.iter().filter_map(|fit| with(&chosen, fit));
            chosen = options.min_by_key(|it| lacking(it)).filter(|it| lacking(it) < before)?;
        }
        let chosen = fits.iter().fold(chosen, |chosen, fit| with(&chosen, fit).unwrap_or(chosen));
        (is_within(&chosen) && chosen.len() >= members.least).then_some(chosen)
    };
    let in_use = fits.iter().filter(|fit| fit.is_placed && !request.is_fresh).copied().collect();
    let mut starts = [in_use].into_iter().chain(fits.iter().take(MAX_STARTS).map(|fit| vec![*fit]));
    starts.find_map(complete).ok_or_else(|| {
        Failure::no_fit("no members were found that meet all spreadConstraints together; add members or loosen the constraints".into())
    })
}

/// While the first `count` are together smaller than `need`, swaps them, last first, for the largest of the rest.
fn trade_up<T>(
    all: &mut [T],
    count: usize,
    need: u64,
    size: impl Fn(&T) -> u64,
    is_allowed: impl Fn(&[T]) -> bool,
) {
    for place in (0..count).rev() {
        if all[..count].iter().map(&size).sum::<u64>() >= need {
            return;
        }
        let Some(largest) = (count..all.len()).min_by_key(|other| Reverse(size(&all[*other])))
        else {
            return;
        };
        if size(&all[largest]) > size(&all[place]) {
            all.swap(place, largest);
            if !is_allowed(&all[..count]) {
                all.swap(place, largest);
            }
        }
    }
}

fn too_few(what: &str, wanted: usize, found: usize) -> Failure {
    Failure::no_fit(format!(
        "spreadConstraints ask for {wanted} {what}, but only {found} can be chosen; add members or loosen the constraints"
    ))
}
