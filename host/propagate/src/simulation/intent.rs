//! What the operator means, and the files that say so.

use moorline_rules::failover::{FAILBACK, PurgeMode};
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

pub const MEMBERS: [&str; 3] = ["a", "b", "c"];
/// ConfigMaps for the first member. More than two at once are a mass removal.
pub const SPARES: [&str; 3] = ["spare-0", "spare-1", "spare-2"];
pub const OVERRIDE_FILE: &str = "override.yaml";

#[derive(Clone, Debug, Default)]
pub struct Intent {
    /// The Deployment `web` and its override both have it, so a copy shows whether they came from one snapshot.
    pub version: u64,
    pub replicas: u64,
    pub is_divided: bool,
    pub named: [bool; 3],
    /// The policy selects by this label too.
    pub labelled: [bool; 3],
    pub suspended: [bool; 3],
    pub frozen: [bool; 3],
    pub spares: [bool; 3],
    /// The policy of `web` has been deleted, which asks for no change.
    pub lacks_policy: bool,
    /// Unless it is divided, `web` then runs in one member, and prefers them in their order.
    pub failover: Option<PurgeMode>,
    pub fails_back: bool,
}

impl Intent {
    pub fn first(random: &mut StdRng) -> Self {
        Self {
            version: 1,
            replicas: random.random_range(1..12),
            is_divided: random.random_bool(0.75),
            named: some_members(random),
            labelled: [true; 3],
            // Most schedules do without them, which is quicker.
            spares: [random.random_bool(0.2); 3],
            ..Self::default()
        }
    }

    pub fn add_failover(&mut self, random: &mut StdRng) {
        let is_exclusive = random.random_bool(0.4);
        self.failover =
            Some(if is_exclusive { PurgeMode::Directly } else { PurgeMode::Gracefully });
        self.is_divided = !is_exclusive && random.random_bool(0.5);
        self.fails_back = random.random_bool(0.5);
        self.named = [true, true, random.random_bool(0.7)];
    }

    pub fn holds(&self, member: usize) -> bool {
        self.suspended[member] || self.frozen[member]
    }

    /// Each path with its objects, or with none if there is no such file. The override comes last.
    pub fn files(&self) -> Vec<(String, Option<Vec<Value>>)> {
        let spares = SPARES.iter().zip(self.spares).map(|(name, is_there)| {
            (
                format!("{name}.yaml"),
                is_there.then(|| vec![object("v1", "ConfigMap", name, json!({}))]),
            )
        });
        let others = [
            ("web.yaml", self.web()),
            ("members.yaml", self.members()),
            ("policies.yaml", self.policies()),
            (OVERRIDE_FILE, self.overrides()),
        ];
        spares.chain(others.map(|(path, objects)| (path.into(), Some(objects)))).collect()
    }

    fn web(&self) -> Vec<Value> {
        let mut web = object("apps/v1", "Deployment", "web", json!({"replicas": self.replicas}));
        web["metadata"]["labels"] = json!({"version": self.version.to_string()});
        vec![web]
    }

    fn members(&self) -> Vec<Value> {
        let declare = |(index, name)| {
            let labels = [("prod", self.labelled[index]), ("frozen", self.frozen[index])];
            let labels = labels.into_iter().filter(|(_, has)| *has).map(|(key, _)| (key, "yes"));
            let metadata = json!({"name": name, "labels": Value::from_iter(labels)});
            json!({"apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": metadata})
        };
        MEMBERS.into_iter().enumerate().map(declare).collect()
    }

    fn policies(&self) -> Vec<Value> {
        let selector = json!({"matchLabels": {"prod": "yes"}});
        let affinity = json!({"clusterNames": names(self.named), "labelSelector": selector});
        let mut web = json!({
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "placement": {"clusterAffinity": affinity},
        });
        if self.is_divided {
            // These weights never tie, so that no share depends on a random UID.
            let weights = MEMBERS.iter().zip([1, 2, 4]).map(
                |(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}),
            );
            let weights = json!({"staticWeightList": Value::from_iter(weights)});
            web["placement"]["replicaScheduling"] = json!({"weightPreference": weights});
        }
        if self.suspended.contains(&true) {
            web["suspension"] =
                json!({"dispatchingOnClusters": {"clusterNames": names(self.suspended)}});
        }
        if let Some(mode) = self.failover {
            web["failover"] = json!({"cluster": {"purgeMode": mode}});
            if !self.is_divided {
                let terms = names(self.named)
                    .into_iter()
                    .map(|it| json!({"affinityName": it, "clusterNames": [it]}));
                web["placement"] = json!({"clusterAffinities": Value::from_iter(terms)});
            }
            web["placement"]["clusterTolerations"] =
                json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]);
        }
        let spares = json!({
            "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}],
            "placement": {"clusterAffinity": {"clusterNames": [MEMBERS[0]]}},
        });
        let mut web = policy("PropagationPolicy", "web", web);
        if self.fails_back {
            web["metadata"]["annotations"] = json!({FAILBACK: "2s"});
        }
        let web = (!self.lacks_policy).then_some(web);
        web.into_iter().chain([policy("PropagationPolicy", "spares", spares)]).collect()
    }

    fn overrides(&self) -> Vec<Value> {
        let label = json!({"operator": "add", "value": {"override": self.version.to_string()}});
        let spec = json!({
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "overrideRules": [{"overriders": {"labelsOverrider": [label]}}],
        });
        vec![policy("OverridePolicy", "web", spec)]
    }
}

/// At least one.
pub fn some_members(random: &mut StdRng) -> [bool; 3] {
    let bits = random.random_range(1..8);
    [1, 2, 4].map(|bit| bits & bit != 0)
}

fn names(chosen: [bool; 3]) -> Vec<&'static str> {
    MEMBERS.into_iter().zip(chosen).filter(|(_, is_chosen)| *is_chosen).map(|it| it.0).collect()
}

fn policy(kind: &str, name: &str, spec: Value) -> Value {
    object("policy.karmada.io/v1alpha1", kind, name, spec)
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}
