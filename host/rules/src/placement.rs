//! The part of a policy that says where templates go and how their replicas are shared.

use std::collections::BTreeSet;

use crate::member::{EFFECTS, Taint, Traits};
use crate::selector::ClusterAffinity;
use crate::shape::{Faults, api_types, api_words, each};
use crate::typos::{self, Typo};

const MAX_AFFINITY_NAME_LENGTH: usize = 32;

api_types! {
    /// Where templates go. By default, a full copy goes to every member.
    pub struct Placement {
        /// The members that may be chosen.
        pub cluster_affinity: Option<ClusterAffinity>,
        /// In place of clusterAffinity: groups of members, of which the first that fits is used.
        pub cluster_affinities: Vec<AffinityTerm>,
        /// Taints that do not bar a member.
        pub cluster_tolerations: Vec<Toleration>,
        /// How many members, regions, zones or other groups to choose.
        pub spread_constraints: Vec<SpreadConstraint>,
        /// How replicas are shared. Without it, each member runs them all.
        pub replica_scheduling: Option<ReplicaScheduling>,
        /// Keeps templates together or apart, by their labels.
        pub workload_affinity: Option<WorkloadAffinity>,
    }

    /// A group is the templates of one namespace that have the same value of a label, and whose policies name its key.
    pub struct WorkloadAffinity {
        /// A template goes only to members that have the others of its group.
        pub affinity: Option<Grouping>,
        /// A template goes only to members that have no other of its group.
        pub anti_affinity: Option<Grouping>,
    }

    /// How templates are grouped.
    pub struct Grouping {
        /// The key of the label.
        pub group_by_label_key: String,
    }

    /// A named group of members, with those that take what it cannot hold.
    pub struct AffinityTerm {
        /// The name that a binding's status reports.
        pub affinity_name: String,
        #[serde(flatten)]
        pub affinity: ClusterAffinity,
        /// Further groups, filled in order and emptied in reverse.
        pub overflow_affinities: Vec<OverflowAffinity>,
    }

    /// A group of members for the replicas that earlier groups cannot hold.
    pub struct OverflowAffinity {
        /// The group's name.
        pub affinity_name: String,
        #[serde(flatten)]
        pub affinity: ClusterAffinity,
    }

    /// Lets templates onto members with a matching taint.
    pub struct Toleration {
        /// The taint's key. Leave it out to match every key.
        pub key: String,
        /// Equal (the default) compares the value; Exists takes any.
        pub operator: String,
        /// The taint's value.
        pub value: String,
        /// The taint's effect. Leave it out to match every effect.
        pub effect: String,
        /// With failover: how long a template stays after a NoExecute taint appears. Leave it out to stay for ever.
        pub toleration_seconds: Option<i64>,
    }

    /// Bounds the number of members, or of groups of them.
    pub struct SpreadConstraint {
        /// What is counted: cluster (the default), region, zone or provider.
        pub spread_by_field: SpreadField,
        /// In place of spreadByField: the members' label whose values are counted.
        pub spread_by_label: String,
        /// The fewest to choose; 1 by default.
        pub min_groups: i32,
        /// The most to choose; 0, the default, sets no limit.
        pub max_groups: i32,
    }

    /// How replicas are shared among the chosen members.
    pub struct ReplicaScheduling {
        /// Divided (the default) shares them out; Duplicated gives each member all.
        pub replica_scheduling_type: SchedulingType,
        /// Weighted (the default) uses every member; Aggregated uses as few as will do.
        pub replica_division_preference: DivisionPreference,
        /// The weights. Without it, all members weigh the same.
        pub weight_preference: Option<WeightPreference>,
    }

    /// The members' weights.
    pub struct WeightPreference {
        /// Fixed weights. A member has the largest that matches it.
        pub static_weight_list: Vec<StaticWeight>,
        /// Weighs members by their free capacity, in place of staticWeightList.
        pub dynamic_weight: Option<DynamicWeight>,
    }

    /// The weight of some members.
    pub struct StaticWeight {
        /// The members.
        pub target_cluster: ClusterAffinity,
        /// The weight of each, from 1.
        pub weight: i32,
    }
}

api_words! {
    #[derive(Default)]
    #[serde(rename_all = "lowercase")]
    pub enum SpreadField { #[default] Cluster, Region, Zone, Provider }

    #[derive(Default)]
    pub enum SchedulingType { Duplicated, #[default] Divided }

    #[derive(Default)]
    pub enum DivisionPreference { Aggregated, #[default] Weighted }

    pub enum DynamicWeight { AvailableReplicas }
}

#[derive(Clone, Copy)]
pub(crate) enum Strategy<'a> {
    Duplicated,
    Static(&'a [StaticWeight]),
    Dynamic,
    Aggregated,
}

impl Strategy<'_> {
    pub fn follows_capacity(self) -> bool {
        matches!(self, Self::Dynamic | Self::Aggregated)
    }
}

impl Placement {
    pub fn divides(&self) -> bool {
        !matches!(self.strategy(), Strategy::Duplicated)
    }

    /// Whether the members' free capacity can change the outcome.
    pub fn needs_capacity(&self, has_replicas: bool) -> bool {
        has_replicas
            && (self.strategy().follows_capacity()
                || !self.divides() && !self.spread_constraints.is_empty())
    }

    /// Whether some affinity admits the member.
    pub fn may_choose(&self, traits: &Traits) -> bool {
        match &self.cluster_affinities[..] {
            [] => self.cluster_affinity.as_ref().is_none_or(|affinity| affinity.admits(traits)),
            terms => terms.iter().any(|term| term.tier(traits).is_some()),
        }
    }

    /// The name of the first affinity that admits all these members. A lone affinity's is empty.
    pub fn affinity_for(&self, members: &[&Traits]) -> Option<String> {
        let admits_all =
            |term: &&AffinityTerm| members.iter().all(|traits| term.tier(traits).is_some());
        self.terms().iter().find(admits_all).map(|term| term.affinity_name.clone())
    }

    /// Whether an affinity before the one of this name admits the member.
    pub fn comes_before(&self, member: &Traits, affinity_name: Option<&str>) -> bool {
        let place = self
            .cluster_affinities
            .iter()
            .position(|it| Some(it.affinity_name.as_str()) == affinity_name);
        self.cluster_affinities[..place.unwrap_or(0)].iter().any(|term| term.tier(member).is_some())
    }

    /// Whether replicas are divided by the members' room.
    pub fn follows_capacity(&self) -> bool {
        self.strategy().follows_capacity()
    }

    /// The names that it admits, those that it excludes, and those that it weighs.
    pub fn member_names(&self) -> [Vec<&String>; 3] {
        let affinities = self.affinities();
        let weights = if let Strategy::Static(weights) = self.strategy() { weights } else { &[] };
        [
            affinities.clone().flat_map(|affinity| &affinity.cluster_names).collect(),
            affinities.flat_map(|affinity| &affinity.exclude).collect(),
            weights.iter().flat_map(|weight| &weight.target_cluster.cluster_names).collect(),
        ]
    }

    /// The typo without which [`Self::may_choose`] would answer otherwise.
    pub fn typo_for(&self, member: &Traits, fleet: &[&Traits]) -> Option<Typo> {
        typos::about_member(self.affinities(), member, fleet, |member| self.may_choose(member))
    }

    /// Whether `clusterAffinity` is still written, but has lost all that `earlier` narrowed the choice by.
    pub fn is_emptied(&self, earlier: &Self) -> bool {
        self.cluster_affinity.as_ref().is_some_and(ClusterAffinity::is_empty)
            && earlier.affinities().next().is_some()
            && !earlier.affinities().any(ClusterAffinity::is_empty)
    }

    fn affinities(&self) -> impl Iterator<Item = &ClusterAffinity> + Clone {
        let terms = self.cluster_affinities.iter().flat_map(|term| {
            term.overflow_affinities.iter().map(|more| &more.affinity).chain([&term.affinity])
        });
        terms.chain(&self.cluster_affinity)
    }

    /// The groups to try, in order. A lone affinity is a group without a name.
    pub(crate) fn terms(&self) -> std::borrow::Cow<'_, [AffinityTerm]> {
        if !self.cluster_affinities.is_empty() {
            return self.cluster_affinities.as_slice().into();
        }
        let affinity = self.cluster_affinity.clone().unwrap_or_default();
        vec![AffinityTerm { affinity, ..AffinityTerm::default() }].into()
    }

    pub(crate) fn strategy(&self) -> Strategy<'_> {
        let Some(scheduling) = &self.replica_scheduling else { return Strategy::Duplicated };
        match &scheduling.weight_preference {
            _ if scheduling.replica_scheduling_type == SchedulingType::Duplicated => {
                Strategy::Duplicated
            }
            _ if scheduling.replica_division_preference == DivisionPreference::Aggregated => {
                Strategy::Aggregated
            }
            Some(weights) if weights.dynamic_weight.is_some() => Strategy::Dynamic,
            Some(weights) => Strategy::Static(&weights.static_weight_list),
            None => Strategy::Static(&[]),
        }
    }

    pub(crate) fn spread_by_member(&self) -> Option<&SpreadConstraint> {
        self.spread_constraints.iter().find(|it| it.counts_members())
    }

    pub(crate) fn spread_by_groups(&self) -> impl Iterator<Item = &SpreadConstraint> {
        self.spread_constraints.iter().filter(|it| !it.counts_members())
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.cluster_tolerations.iter().any(|toleration| toleration.matches(taint))
    }

    /// None if no toleration matches. Within that, the shortest time that one names.
    pub(crate) fn toleration_seconds(&self, taint: &Taint) -> Option<Option<u64>> {
        let matching = self.cluster_tolerations.iter().filter(|it| it.matches(taint));
        let seconds = matching.filter_map(|it| Some(it.toleration_seconds?.max(0).unsigned_abs()));
        self.tolerates(taint).then(|| seconds.min())
    }

    pub(crate) fn check(&self, faults: &mut Faults) {
        self.workload_affinity.iter().for_each(|it| it.check(faults));
        self.check_affinities(faults);
        self.check_spread(faults);
        for (path, toleration) in
            each("spec.placement.clusterTolerations", &self.cluster_tolerations)
        {
            toleration.check(&path, faults);
        }
        if let Strategy::Static(weights) = self.strategy() {
            for (path, rule) in
                each("spec.placement.replicaScheduling.weightPreference.staticWeightList", weights)
            {
                faults.require(rule.weight >= 1, &format!("{path}.weight"), "must be at least 1");
                rule.target_cluster.check(&format!("{path}.targetCluster"), faults);
            }
        }
    }

    fn check_affinities(&self, faults: &mut Faults) {
        if let Some(affinity) = &self.cluster_affinity {
            let path = "spec.placement.clusterAffinity";
            faults.require(
                self.cluster_affinities.is_empty(),
                path,
                "excludes clusterAffinities; keep one of them",
            );
            affinity.check(path, faults);
        }
        let mut names = BTreeSet::new();
        for (path, term) in each("spec.placement.clusterAffinities", &self.cluster_affinities) {
            faults.require(
                (1..=MAX_AFFINITY_NAME_LENGTH).contains(&term.affinity_name.len()) && names.insert(&term.affinity_name),
                &format!("{path}.affinityName"),
                &format!("must be a name of 1 to {MAX_AFFINITY_NAME_LENGTH} characters that no other entry has"),
            );
            term.affinity.check(&path, faults);
            let path = format!("{path}.overflowAffinities");
            faults.require(
                term.overflow_affinities.is_empty() || self.strategy().follows_capacity(),
                &path,
                "needs replicas divided by capacity; set dynamicWeight or Aggregated in replicaScheduling",
            );
            each(&path, &term.overflow_affinities)
                .for_each(|(path, tier)| tier.affinity.check(&path, faults));
        }
    }

    fn check_spread(&self, faults: &mut Faults) {
        let mut seen = Vec::new();
        for (path, constraint) in each("spec.placement.spreadConstraints", &self.spread_constraints)
        {
            let field = (constraint.spread_by_field, &constraint.spread_by_label);
            let (name, problem) = match field {
                _ if !constraint.spread_by_label.is_empty() && field.0 != SpreadField::Cluster => {
                    ("spreadByLabel", "excludes spreadByField; keep one of them")
                }
                _ if seen.contains(&field) => {
                    ("spreadByField", "repeats an earlier entry; merge them")
                }
                _ if constraint.min_groups < 0 => ("minGroups", "must not be negative"),
                _ if constraint.max_groups != 0
                    && constraint.max_groups < constraint.min_groups =>
                {
                    ("maxGroups", "must be at least minGroups, or left out")
                }
                _ => {
                    seen.push(field);
                    continue;
                }
            };
            faults.add(&format!("{path}.{name}"), problem);
        }
    }
}

impl AffinityTerm {
    /// 0 for the group itself, then 1 and up for its overflow groups.
    pub(crate) fn tier(&self, member: &Traits) -> Option<usize> {
        let overflow = self.overflow_affinities.iter().map(|tier| &tier.affinity);
        [&self.affinity].into_iter().chain(overflow).position(|affinity| affinity.admits(member))
    }
}

impl WorkloadAffinity {
    fn check(&self, faults: &mut Faults) {
        let path = |part| format!("spec.placement.workloadAffinity.{part}.groupByLabelKey");
        for (part, grouping) in
            [("affinity", &self.affinity), ("antiAffinity", &self.anti_affinity)]
        {
            faults.require(
                grouping.iter().all(|it| !it.group_by_label_key.is_empty()),
                &path(part),
                "must be given",
            );
        }
        let is_same = self.affinity.is_some() && self.affinity == self.anti_affinity;
        faults.require(!is_same, &path("antiAffinity"), "must differ from that of affinity");
    }
}

impl SpreadConstraint {
    fn counts_members(&self) -> bool {
        self.spread_by_field == SpreadField::Cluster && self.spread_by_label.is_empty()
    }

    /// A member in several zones counts for its first.
    pub(crate) fn group_of<'a>(&self, member: &'a Traits) -> Option<&'a str> {
        let group = match self.spread_by_field {
            _ if !self.spread_by_label.is_empty() => member.labels.get(&self.spread_by_label),
            SpreadField::Cluster => Some(&member.name),
            SpreadField::Region => member.region.as_ref(),
            SpreadField::Zone => member.zones.first(),
            SpreadField::Provider => member.provider.as_ref(),
        };
        group.map(String::as_str).filter(|it| !it.is_empty())
    }

    /// What it counts, in the singular.
    pub(crate) fn noun(&self) -> String {
        match self.spread_by_field {
            _ if !self.spread_by_label.is_empty() => format!("`{}` label", self.spread_by_label),
            SpreadField::Cluster => "member".into(),
            field => format!("{field:?}").to_lowercase(),
        }
    }
}

impl Toleration {
    fn matches(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }

    fn check(&self, path: &str, faults: &mut Faults) {
        let (field, problem) = match self.operator.as_str() {
            _ if !self.effect.is_empty() && !EFFECTS.contains(&self.effect.as_str()) => {
                ("effect", "must be NoSchedule, PreferNoSchedule or NoExecute")
            }
            "Exists" if !self.value.is_empty() => ("value", "must be left out with Exists"),
            "" | "Equal" | "Exists" => return,
            _ => ("operator", "must be Equal or Exists"),
        };
        faults.add(&format!("{path}.{field}"), problem);
    }
}
