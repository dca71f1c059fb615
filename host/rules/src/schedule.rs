//! Chooses a template's members and shares its replicas among them.
//!
//! # Guarantees
//!
//! - A result that is fed back as `previous` comes out again, whatever is free by then, and whatever the scores.
//! - A member that has the template does not lose it to a taint, a bar or another total.
//! - Of several names for one cluster, at most one is chosen.
//! - The time taken grows with the number of members, not with the replicas.

mod assign;
mod spread;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::member::Traits;
pub use crate::placement::Placement;
use crate::placement::{AffinityTerm, StaticWeight, Strategy};
use crate::shape::api_types;

api_types! {
    /// A member that gets the template.
    #[derive(Eq)]
    pub struct Target {
        /// The member's name.
        pub name: String,
        /// Its replicas, if the kind has any.
        #[schemars(with = "Option<i32>", range(min = 0))]
        pub replicas: Option<u32>,
    }
}

#[derive(Clone, Debug)]
pub struct Candidate<'a> {
    pub traits: &'a Traits,
    /// What tells its cluster from all others, if that is known. Two members may be names for one cluster.
    pub cluster: Option<&'a str>,
    /// Why nothing new may be placed here.
    pub bar: Option<String>,
    /// If it is in use, it gains replicas only if no other can.
    pub is_avoided: bool,
    /// Why the template may not be here, even if it is already.
    pub eviction: Option<String>,
    /// How many more replicas fit.
    pub free: u32,
    /// Of two members that are otherwise alike, the one with the higher score is chosen.
    pub score: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub placement: &'a Placement,
    /// `None` for a kind that has no replicas.
    pub replicas: Option<u32>,
    pub uid: &'a str,
    pub previous: &'a [Target],
    /// The entry of `clusterAffinities` that was last used.
    pub affinity_name: Option<&'a str>,
    /// A reschedule was asked for: start again from the first affinity, and share all replicas anew.
    pub is_fresh: bool,
    pub is_placement_changed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub result: Result<Scheduled, Failure>,
    /// Why each member got nothing.
    pub ruled_out: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scheduled {
    /// In order of name.
    pub targets: Vec<Target>,
    pub affinity_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// `NoClusterFit` for too few members, `Unschedulable` for too little capacity.
    pub reason: &'static str,
    pub message: String,
}

impl Failure {
    fn no_fit(message: String) -> Self {
        Self { reason: "NoClusterFit", message }
    }
}

/// The tier of a member in use that the placement no longer admits, or that is avoided. It gains replicas only if no other can.
const NOT_ADMITTED: usize = usize::MAX;

/// The candidates, and the targets of the request, each by name.
struct Fleet<'a> {
    candidates: &'a [Candidate<'a>],
    by_name: HashMap<&'a str, &'a Candidate<'a>>,
    previous: HashMap<&'a str, &'a Target>,
}

/// A member that may be chosen.
#[derive(Clone, Copy)]
struct Fit<'a> {
    name: &'a str,
    cluster: Option<&'a str>,
    traits: &'a Traits,
    tier: usize,
    is_placed: bool,
    /// The replicas that it has.
    kept: u32,
    free: u32,
    weight: u32,
    score: i64,
}

impl<'a> Fit<'a> {
    fn new(request: &Request, fleet: &Fleet, candidate: &Candidate<'a>, tier: usize) -> Self {
        let traits = candidate.traits;
        let previous = fleet.previous.get(traits.name.as_str());
        let is_divided = !matches!(request.strategy(), Strategy::Duplicated);
        let is_avoided =
            candidate.is_avoided && previous.is_some() && is_divided && request.continues();
        let tier = if is_avoided { NOT_ADMITTED } else { tier };
        let knows_capacity = request.placement.needs_capacity(request.replicas.is_some());
        Self {
            name: &traits.name,
            cluster: candidate.cluster,
            traits,
            tier,
            score: candidate.score,
            is_placed: previous.is_some(),
            kept: previous.and_then(|target| target.replicas).unwrap_or(0),
            free: if knows_capacity { candidate.free } else { 0 },
            weight: match request.strategy() {
                Strategy::Static(rules) if tier != NOT_ADMITTED => weight(rules, traits),
                _ => 0,
            },
        }
    }

    fn capacity(&self) -> u64 {
        u64::from(self.free) + u64::from(self.kept)
    }

    /// Lower is better. Members in use come first, so that nothing moves without need.
    fn precedence(&self, request: &Request) -> (bool, usize, Reverse<i64>, bool) {
        (request.is_fresh || !self.is_placed, self.tier, Reverse(self.score), !self.is_placed)
    }
}

impl Request<'_> {
    fn strategy(&self) -> Strategy<'_> {
        self.replicas.map_or(Strategy::Duplicated, |_| self.placement.strategy())
    }

    fn continues(&self) -> bool {
        !self.is_fresh && !self.is_placement_changed
    }
}

pub fn schedule(request: &Request, candidates: &[Candidate]) -> Outcome {
    let by_name = candidates.iter().map(|it| (it.traits.name.as_str(), it)).collect();
    let previous = once_for_each_cluster(request.previous, &by_name);
    let request = &Request { previous: &previous, ..*request };
    // Of two targets with one name, the first counts.
    let previous = previous.iter().rev().map(|target| (target.name.as_str(), target)).collect();
    let fleet = &Fleet { candidates, by_name, previous };
    let terms = request.placement.terms();
    let current =
        terms.iter().position(|term| Some(term.affinity_name.as_str()) == request.affinity_name);
    let start = current.filter(|_| !request.is_fresh).unwrap_or(0);
    let first = run(request, &terms[start], fleet);
    if first.result.is_ok() || pinned(request, &terms[start], fleet).is_some() {
        return first;
    }
    let mut fallbacks = terms[start + 1..].iter().map(|term| run(request, term, fleet));
    fallbacks.find(|outcome| outcome.result.is_ok()).unwrap_or(first)
}

fn once_for_each_cluster(
    targets: &[Target],
    candidates: &HashMap<&str, &Candidate>,
) -> Vec<Target> {
    let mut seen = BTreeSet::new();
    let is_first = |target: &&Target| {
        let candidate = candidates.get(target.name.as_str());
        candidate.and_then(|member| member.cluster).is_none_or(|cluster| seen.insert(cluster))
    };
    targets.iter().filter(is_first).cloned().collect()
}

/// The members in use, if the replicas are divided and at most their total has changed. They all keep the template
/// then, even if other members have become better.
fn pinned<'a>(request: &Request, term: &AffinityTerm, fleet: &Fleet<'a>) -> Option<Vec<Fit<'a>>> {
    let is_divided = !matches!(request.strategy(), Strategy::Duplicated);
    if !request.continues() || !is_divided || request.previous.is_empty() {
        return None;
    }
    let in_use = request.previous.iter().map(|target| {
        target.replicas?;
        let candidate = fleet.by_name.get(target.name.as_str())?;
        let tier = term.tier(candidate.traits).unwrap_or(NOT_ADMITTED);
        candidate.eviction.is_none().then(|| Fit::new(request, fleet, candidate, tier))
    });
    in_use.collect()
}

fn run<'a>(request: &Request, term: &AffinityTerm, fleet: &Fleet<'a>) -> Outcome {
    let pinned = pinned(request, term, fleet).unwrap_or_default();
    let in_use: HashMap<_, _> = pinned.iter().map(|fit| (fit.name, fit)).collect();
    let mut fits = Vec::new();
    let mut ruled_out = BTreeMap::<_, Cow<str>>::new();
    for candidate in fleet.candidates {
        let in_use = in_use.get(candidate.traits.name.as_str());
        match in_use.map_or_else(|| filter(request, term, fleet, candidate), |fit| Ok(**fit)) {
            Ok(fit) => fits.push(fit),
            Err(reason) => drop(ruled_out.insert(candidate.traits.name.as_str(), reason.into())),
        }
    }
    let mut rule_out = |fits: &[Fit<'a>], reason: Cow<'static, str>| {
        for fit in fits {
            ruled_out.entry(fit.name).or_insert_with(|| reason.clone());
        }
    };
    if fits.iter().all(|fit| fit.weight == 0) {
        fits.iter_mut().filter(|fit| fit.tier != NOT_ADMITTED).for_each(|fit| fit.weight = 1);
    }
    let is_weightless = |fit: &mut Fit| fit.weight == 0 && !(fit.is_placed && request.continues());
    let weightless: Vec<_> = fits.extract_if(.., is_weightless).collect();
    rule_out(&weightless, "no entry of staticWeightList matches it".into());
    if request.replicas.is_none() {
        let first = fits.iter().map(|fit| fit.tier).min();
        let spare: Vec<_> =
            fits.extract_if(.., |fit| Some(fit.tier) != first && !fit.is_placed).collect();
        rule_out(&spare, "it only takes replicas that overflow".into());
    }
    fits.sort_by_key(|fit| {
        (fit.precedence(request), Reverse((fit.weight, fit.capacity())), fit.name)
    });
    let mut first_names = BTreeMap::new();
    fits.retain(|fit| {
        let Some(cluster) = fit.cluster else { return true };
        let first = *first_names.entry(cluster).or_insert(fit.name);
        if first != fit.name {
            rule_out(&[*fit], format!("it is the same cluster as {first}").into());
        }
        first == fit.name
    });

    let assigned: u64 = pinned.iter().map(|fit| u64::from(fit.kept)).sum();
    let targets = if !pinned.is_empty() && Some(assigned) >= request.replicas.map(u64::from) {
        rule_out(&fits, "the replicas are placed already, and move only on a reschedule".into());
        assign::assign(request, &pinned)
    } else {
        spread::select(request, &fits).and_then(|chosen| {
            require_all(&pinned, &chosen)?;
            let targets = assign::assign(request, &chosen)?;
            rule_out(&chosen, "its share of the replicas is 0".into());
            rule_out(&fits, "the spread constraints are met by other members".into());
            Ok(targets)
        })
    };
    let result = targets.map(|mut targets| {
        targets.sort_by(|a, b| a.name.cmp(&b.name));
        targets.iter().for_each(|target| drop(ruled_out.remove(target.name.as_str())));
        Scheduled {
            targets,
            affinity_name: Some(term.affinity_name.clone()).filter(|name| !name.is_empty()),
        }
    });
    let ruled_out = ruled_out.into_iter().map(|(name, why)| (name.into(), why.into()));
    Outcome { result, ruled_out: ruled_out.collect() }
}

fn require_all(pinned: &[Fit], chosen: &[Fit]) -> Result<(), Failure> {
    let chosen: BTreeSet<_> = chosen.iter().map(|fit| fit.name).collect();
    let is_dropped = |fit: &&Fit| !chosen.contains(fit.name);
    let Some(Fit { name, .. }) = pinned.iter().find(is_dropped) else { return Ok(()) };
    let message = format!(
        "the replicas would fit only if they left {name}, and a change of scale moves nothing; add capacity, or change the placement"
    );
    Err(Failure { reason: "Unschedulable", message })
}

fn filter<'a>(
    request: &Request,
    term: &AffinityTerm,
    fleet: &Fleet,
    candidate: &Candidate<'a>,
) -> Result<Fit<'a>, String> {
    let placement = request.placement;
    let traits = candidate.traits;
    let tier = term.tier(traits).ok_or_else(|| match term.affinity_name.as_str() {
        "" => "it does not match the cluster affinity".to_owned(),
        name => format!("it does not match the cluster affinity {name:?}"),
    })?;
    let fit = Fit::new(request, fleet, candidate, tier);
    if let Some(reason) =
        candidate.eviction.as_ref().or(candidate.bar.as_ref().filter(|_| !fit.is_placed))
    {
        return Err(reason.clone());
    }
    let untolerated =
        traits.taints.iter().find(|taint| taint.bars() && !placement.tolerates(taint));
    if let Some(taint) = untolerated.filter(|_| !fit.is_placed) {
        return Err(format!("its taint {taint} is not tolerated"));
    }
    if let Some(spread) = placement.spread_by_groups().find(|it| it.group_of(traits).is_none()) {
        return Err(format!("it has no {}, which a spread constraint needs", spread.noun()));
    }
    Ok(fit)
}

fn weight(rules: &[StaticWeight], member: &Traits) -> u32 {
    let matching = rules.iter().filter(|rule| rule.target_cluster.admits(member));
    matching.filter_map(|rule| u32::try_from(rule.weight).ok()).max().unwrap_or(0)
}
