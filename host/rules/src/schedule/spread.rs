//! Chooses among the members that fit, by the spread constraints.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Failure, Fit, Request};
use crate::placement::SpreadField;

#[derive(Clone, Copy)]
struct Bounds {
    least: usize,
    most: usize,
}

/// `fits` come best first.
pub(super) fn select<'a>(request: &Request, fits: &[Fit<'a>]) -> Result<Vec<Fit<'a>>, Failure> {
    if fits.is_empty() {
        return Err(Failure::no_fit("no member fits the placement".into()));
    }
    let bounds = |field| {
        let positive = |groups: i32| usize::try_from(groups).ok().filter(|groups| *groups > 0);
        request.placement.spread(field).map(|constraint| Bounds {
            least: positive(constraint.min_groups).unwrap_or(1),
            most: positive(constraint.max_groups).unwrap_or(usize::MAX),
        })
    };
    let members = bounds(SpreadField::Cluster).unwrap_or(Bounds { least: 1, most: usize::MAX });
    let need =
        request.replicas.filter(|_| request.strategy().follows_capacity()).map_or(0, u64::from);
    let (mut pool, least_regions) = match bounds(SpreadField::Region) {
        Some(regions) => (in_best_regions(request, fits, regions, members, need)?, regions.least),
        None => (fits.to_vec(), 0),
    };
    let count = pool.len().min(members.most);
    if count < members.least {
        return Err(too_few("members", members.least, count));
    }
    trade_up(&mut pool, count, need, Fit::capacity, |chosen| {
        chosen.iter().map(|fit| fit.region).collect::<BTreeSet<_>>().len() >= least_regions
    });
    pool.truncate(count);
    Ok(pool)
}

/// The members of the fewest, best regions that will do. Each region's best member comes first.
fn in_best_regions<'a>(
    request: &Request,
    fits: &[Fit<'a>],
    bounds: Bounds,
    members: Bounds,
    need: u64,
) -> Result<Vec<Fit<'a>>, Failure> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    fits.iter().for_each(|fit| by_name.entry(fit.region).or_default().push(*fit));
    let mut regions: Vec<_> = by_name.into_values().collect();
    let most = regions.len().min(bounds.most).min(members.most);
    if most < bounds.least {
        return Err(too_few("regions", bounds.least, most));
    }

    let size = |region: &Vec<Fit>| region.len() as u64;
    let capacity =
        |region: &Vec<Fit>| region.iter().take(members.most).map(Fit::capacity).sum::<u64>();
    let score = |region: &Vec<Fit>| match request.replicas {
        _ if need > 0 => capacity(region).min(need.div_ceil(bounds.least as u64)),
        Some(replicas) => {
            region.iter().filter(|fit| fit.capacity() >= replicas.into()).count() as u64
        }
        None => 0,
    };
    regions.sort_by_cached_key(|region| {
        (region[0].precedence(request), Reverse((region[0].weight, score(region), region.len())))
    });

    let has_members =
        |chosen: &[Vec<Fit>]| chosen.iter().map(Vec::len).sum::<usize>() >= members.least;
    let is_enough = |count: &usize| {
        let (chosen, rest) = regions.split_at(*count);
        has_members(chosen)
            && chosen.iter().map(capacity).sum::<u64>() >= need
            && (request.is_fresh || !rest.iter().any(|region| region[0].is_placed))
    };
    let count = (bounds.least..most).find(is_enough).unwrap_or(most);
    trade_up(&mut regions, count, members.least as u64, size, |_| true);
    trade_up(&mut regions, count, need, capacity, has_members);

    let leaders: BTreeMap<_, _> =
        regions[..count].iter().map(|region| (region[0].region, region[0].name)).collect();
    let mut pool: Vec<_> =
        fits.iter().filter(|fit| leaders.contains_key(fit.region)).copied().collect();
    pool.sort_by_key(|fit| leaders.get(fit.region) != Some(&fit.name));
    Ok(pool)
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
