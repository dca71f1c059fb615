//! How many more replicas a member has room for, node by node.

mod node_claim;

use std::collections::BTreeMap;

use serde_json::Value;

use self::node_claim::NodeTraits;
use crate::json::{at, items, pick, set, text};
use crate::quantity::{self, ONE};
use crate::selector::LabelSelector;
use crate::shape::{api_types, free_form, is_default};

api_types! {
    /// What one replica needs.
    pub struct ReplicaRequirements {
        /// Its requests, by resource.
        pub resource_request: BTreeMap<String, String>,
        /// Its nodeSelector, tolerations and hardNodeAffinity, which say what nodes count.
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

/// Add the nodes first, and then the pods, each once.
#[derive(Clone, Debug, Default)]
pub struct Capacity {
    /// Those that take pods, by name, each with what it has left.
    nodes: BTreeMap<String, (NodeTraits, Amounts)>,
    /// What pods that have no node yet will take, once every other pod has been added.
    pending: Vec<Option<ReplicaRequirements>>,
    /// The namespace and labels of each pod that fits no node, and since when.
    unschedulable: Vec<(String, Value, String)>,
}

impl Capacity {
    pub fn add_node(&mut self, node: &Value) {
        let is_ready = crate::conditions::is_true(&node["status"], "Ready");
        if is_ready && at(node, "/spec/unschedulable") != true {
            let left = Amounts::read(at(node, "/status/allocatable"));
            self.nodes.insert(text(node, "/metadata/name").into(), (NodeTraits::of(node), left));
        }
    }

    pub fn add_pod(&mut self, pod: &Value) {
        if matches!(text(pod, "/status/phase"), "Succeeded" | "Failed") {
            return;
        }
        let is_refusal =
            |it: &&Value| it["type"] == "PodScheduled" && it["reason"] == "Unschedulable";
        match (
            text(pod, "/spec/nodeName"),
            items(pod, "/status/conditions").iter().find(is_refusal),
        ) {
            ("", Some(refusal)) => self.unschedulable.push((
                text(pod, "/metadata/namespace").into(),
                at(pod, "/metadata/labels").clone(),
                text(refusal, "/lastTransitionTime").into(),
            )),
            ("", None) => self.pending.push(ReplicaRequirements::of(&pod["spec"])),
            (node, _) => {
                let taken = requests(&pod["spec"]).with_slot();
                self.nodes.get_mut(node).into_iter().for_each(|(_, left)| left.add(&taken, -1));
            }
        }
    }

    /// To be called after the last pod.
    pub fn place_pending(&mut self) {
        for requirements in std::mem::take(&mut self.pending) {
            self.assume(requirements.as_ref(), 1);
        }
    }

    /// Counts replicas that were just scheduled, and whose pods do not exist yet.
    pub fn assume(&mut self, requirements: Option<&ReplicaRequirements>, mut replicas: u32) {
        let needs = Amounts::of_replica(requirements);
        for (_, left) in
            self.nodes.values_mut().filter(|(node, _)| node.admits(claim_of(requirements)))
        {
            let count = left.holds(&needs).min(replicas);
            left.add(&needs, -i128::from(count));
            replicas -= count;
            if replicas == 0 {
                return;
            }
        }
    }

    pub fn free(&self, requirements: Option<&ReplicaRequirements>) -> u32 {
        let needs = Amounts::of_replica(requirements);
        let suitable = self.nodes.values().filter(|(node, _)| node.admits(claim_of(requirements)));
        suitable
            .map(|(_, left)| left.holds(&needs))
            .fold(0, u32::saturating_add)
            .min(i32::MAX.unsigned_abs())
    }

    /// How many of a workload's pods have fitted no node since `time`, which is written as Kubernetes writes one.
    pub fn unschedulable(&self, namespace: &str, selector: &LabelSelector, time: &str) -> usize {
        let is_own = |(own, labels, since): &&(String, Value, String)| {
            own == namespace
                && since.as_str() <= time
                && selector.matches(|key| labels[key].as_str())
        };
        self.unschedulable.iter().filter(is_own).count()
    }
}

fn claim_of(requirements: Option<&ReplicaRequirements>) -> &Value {
    requirements.and_then(|it| it.node_claim.as_ref()).unwrap_or(&Value::Null)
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

    /// How many times `needs` fits.
    fn holds(&self, needs: &Self) -> u32 {
        let fitting = needs
            .0
            .iter()
            .filter_map(|(name, need)| self.0.get(name).unwrap_or(&0).checked_div(*need));
        fitting.min().unwrap_or(0).clamp(0, i32::MAX.into()) as u32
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
