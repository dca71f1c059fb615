//! A scheduling request that is short to write. Members are named A, B, C and so on.

use moorline_rules::member::Traits;
use moorline_rules::policy::{Placement, Policy};
use moorline_rules::schedule::{Candidate, Outcome, Request, Target, schedule};

use crate::yaml;

pub const EVEN: &str = "replicaScheduling: {}";
pub const DYNAMIC: &str =
    "replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas}}";
pub const AGGREGATED: &str = "replicaScheduling: {replicaDivisionPreference: Aggregated}";

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    pub placement: Placement,
    pub members: Vec<Traits>,
    pub free: Vec<u32>,
    pub barred: &'static str,
    pub evicted: &'static str,
    pub uid: &'static str,
    pub previous: Vec<Target>,
    pub affinity_name: Option<String>,
    pub is_fresh: bool,
    pub is_placement_changed: bool,
}

pub fn placement(fields: &str) -> Placement {
    let spec = format!(
        "{{spec: {{resourceSelectors: [{{apiVersion: v1, kind: Pod}}], placement: {{{fields}}}}}}}"
    );
    let policy = Policy::parse(&yaml(&spec));
    assert_eq!(policy.fault, None);
    policy.spec.placement
}

pub fn weighted(rules: impl IntoIterator<Item = (char, u32)>) -> String {
    let rules: Vec<_> = rules
        .into_iter()
        .map(|(name, weight)| {
            format!("{{targetCluster: {{clusterNames: [{name}]}}, weight: {weight}}}")
        })
        .collect();
    format!("replicaScheduling: {{weightPreference: {{staticWeightList: [{}]}}}}", rules.join(", "))
}

/// Reads `A2 B0`.
pub fn targets(text: &str) -> Vec<Target> {
    text.split_whitespace()
        .map(|word| Target { name: word[..1].into(), replicas: word[1..].parse().ok() })
        .collect()
}

impl Fleet {
    pub fn new(fields: &str, free: &[u32]) -> Self {
        let members =
            ('A'..).take(free.len()).map(|name| Traits { name: name.into(), ..Traits::default() });
        Self {
            placement: placement(fields),
            members: members.collect(),
            free: free.into(),
            ..Self::default()
        }
    }

    pub fn having(self, previous: &str) -> Self {
        Self { previous: targets(previous), ..self }
    }

    /// A letter for each member's region, or a dash for none.
    pub fn in_regions(mut self, regions: &str) -> Self {
        for (member, region) in self.members.iter_mut().zip(regions.chars()) {
            member.region = (region != '-').then(|| region.into());
        }
        self
    }

    pub fn outcome(&self, replicas: Option<u32>) -> Outcome {
        let candidates = self.members.iter().zip(&self.free).map(|(traits, &free)| Candidate {
            score: 0,
            is_avoided: false,
            cluster: traits.labels.get("cluster").map(String::as_str),
            traits,
            bar: self.barred.contains(&traits.name).then(|| "barred".into()),
            eviction: self.evicted.contains(&traits.name).then(|| "evicted".into()),
            free,
        });
        let request = Request {
            placement: &self.placement,
            replicas,
            uid: self.uid,
            previous: &self.previous,
            affinity_name: self.affinity_name.as_deref(),
            is_fresh: self.is_fresh,
            is_placement_changed: self.is_placement_changed,
        };
        schedule(&request, &candidates.collect::<Vec<_>>())
    }

    /// Schedules and keeps the result, as the controller does. Gives `A2 B0`, or the failure's reason.
    pub fn run(&mut self, replicas: impl Into<Option<u32>>) -> String {
        let scheduled = match self.outcome(replicas.into()).result {
            Ok(scheduled) => scheduled,
            Err(failure) => return failure.reason.into(),
        };
        (self.previous, self.affinity_name) = (scheduled.targets, scheduled.affinity_name);
        (self.is_fresh, self.is_placement_changed) = (false, false);
        let show = |target: &Target| {
            target.replicas.map_or(target.name.clone(), |count| format!("{}{count}", target.name))
        };
        self.previous.iter().map(show).collect::<Vec<_>>().join(" ")
    }
}
