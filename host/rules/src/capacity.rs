//! How many more replicas a member has room for, from the totals of its nodes and pods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::json::{at, items, pick, set, text};
use crate::quantity::{self, ONE};
use crate::shape::{api_types, free_form, is_default};

api_types! {
    /// What one replica needs.
    pub struct ReplicaRequirements {
        /// Its requests, by resource.
        pub resource_request: BTreeMap<String, String>,
        /// Its nodeSelector, tolerations and hardNodeAffinity, for other schedulers to read.
        #[schemars(schema_with = "free_form")]
        pub node_claim: Option<Value>,
        /// The name of its priority class.
        pub priority_class_name: String,
    }
}

impl ReplicaRequirements {
    /// As an interpreter gives them. `None` for a pod that asks for nothing.
    pub fn parse(json: &[u8]) -> Result<Option<Self>, &'static str> {
        const FORM: &str =
            "requirements are a map with `resourceRequest`, `nodeClaim` and `priorityClassName`";
        let mut given = Value::Object(serde_json::from_slice(json).map_err(|_| FORM)?);
        let requests = given.get_mut("resourceRequest").and_then(Value::as_object_mut);
        for amount in requests.into_iter().flat_map(|it| it.values_mut()) {
            let read = quantity::read(amount).ok_or("a request is not a quantity, such as 500m")?;
            *amount = quantity::format(read).into();
        }
        crate::json::strip(&mut given, |_, value| value.is_null());
        let requirements: Self = serde_json::from_value(given).map_err(|_| FORM)?;
        Ok(Some(requirements).filter(|requirements| !is_default(requirements)))
    }

    /// `None` for a pod that asks for nothing.
    pub(crate) fn of(pod_spec: &Value) -> Option<Self> {
        let mut claim = pick(pod_spec, ["nodeSelector", "tolerations"]);
        let affinity =
            at(pod_spec, "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution");
        if !affinity.is_null() {
            set(&mut claim, "/hardNodeAffinity", affinity.clone());
        }
        let requested = requests(pod_spec).0.into_iter().filter(|(_, amount)| *amount > 0);
        let requirements = Self {
            resource_request: requested
                .map(|(name, amount)| (name, quantity::format(amount)))
                .collect(),
            node_claim: Some(claim)
                .filter(|claim| claim.as_object().is_some_and(|claim| !claim.is_empty())),
            priority_class_name: text(pod_spec, "/priorityClassName").into(),
        };
        Some(requirements).filter(|requirements| !is_default(requirements))
    }
}

/// Nodes and pods may be added in any order, each once.
#[derive(Clone, Debug, Default)]
pub struct Capacity {
    left: Amounts,
    nodes: BTreeSet<String>,
    /// What pods take of nodes that do not count, or not yet.
    elsewhere: BTreeMap<String, Amounts>,
}

impl Capacity {
    pub fn add_node(&mut self, node: &Value) {
        let name = text(node, "/metadata/name");
        let is_ready = crate::conditions::is_true(&node["status"], "Ready");
        if !is_ready || at(node, "/spec/unschedulable") == true {
            return;
        }
        self.nodes.insert(name.into());
        self.left.add(&Amounts::read(at(node, "/status/allocatable")), 1);
        self.left.add(&self.elsewhere.remove(name).unwrap_or_default(), -1);
    }

    pub fn add_pod(&mut self, pod: &Value) {
        if matches!(text(pod, "/status/phase"), "Succeeded" | "Failed") {
            return;
        }
        let taken = requests(&pod["spec"]).with_slot();
        match text(pod, "/spec/nodeName") {
            node if node.is_empty() || self.nodes.contains(node) => self.left.add(&taken, -1),
            node => self.elsewhere.entry(node.into()).or_default().add(&taken, 1),
        }
    }

    /// Counts replicas that were just scheduled, and whose pods do not exist yet.
    pub fn assume(&mut self, requirements: Option<&ReplicaRequirements>, replicas: u32) {
        self.left.add(&Amounts::of_replica(requirements), -i128::from(replicas));
    }

    pub fn free(&self, requirements: Option<&ReplicaRequirements>) -> u32 {
        let needs = Amounts::of_replica(requirements).0;
        let fitting = needs
            .iter()
            .filter_map(|(name, need)| self.left.0.get(name).unwrap_or(&0).checked_div(*need));
        fitting.min().unwrap_or(0).clamp(0, i32::MAX.into()) as u32
    }
}

/// Billionths, by resource.
#[derive(Clone, Debug, Default)]
struct Amounts(BTreeMap<String, i128>);

impl Amounts {
    fn read(list: &Value) -> Self {
        let entries = list.as_object().into_iter().flatten();
        Self(
            entries
                .filter_map(|(name, amount)| Some((name.clone(), quantity::read(amount)?)))
                .collect(),
        )
    }

    fn of_replica(requirements: Option<&ReplicaRequirements>) -> Self {
        let entries =
            requirements.into_iter().flat_map(|requirements| &requirements.resource_request);
        Self(
            entries
                .filter_map(|(name, amount)| Some((name.clone(), quantity::parse(amount)?)))
                .collect(),
        )
        .with_slot()
    }

    /// A limit stands in for a missing request, as it will once the pod is made.
    fn of_container(container: &Value) -> Self {
        let mut amounts = Self::read(at(container, "/resources/limits"));
        amounts.0.extend(Self::read(at(container, "/resources/requests")).0);
        amounts
    }

    fn with_slot(mut self) -> Self {
        self.0.insert("pods".into(), ONE);
        self
    }

    fn add(&mut self, other: &Self, times: i128) {
        self.merge(other, |own, other| own.saturating_add(other.saturating_mul(times)));
    }

    fn merge(&mut self, other: &Self, combine: impl Fn(i128, i128) -> i128) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = combine(*own, *amount);
        }
    }
}

/// The most that a pod asks for at any time of its life.
fn requests(spec: &Value) -> Amounts {
    let mut running = Amounts::default();
    let mut starting = Amounts::default();
    for container in items(spec, "/initContainers") {
        let mut amounts = Amounts::of_container(container);
        if container["restartPolicy"] == "Always" {
            running.add(&amounts, 1);
        } else {
            amounts.add(&running, 1);
            starting.merge(&amounts, i128::max);
        }
    }
    items(spec, "/containers")
        .iter()
        .for_each(|container| running.add(&Amounts::of_container(container), 1));
    running.merge(&starting, i128::max);
    running.0.extend(Amounts::read(at(spec, "/resources/requests")).0);
    running.add(&Amounts::read(&spec["overhead"]), 1);
    running
}
