//! `ClusterTaintPolicy`: taints that come and go with a member's readiness.

use std::sync::LazyLock;

use serde_json::Value;

use crate::json::text;
use crate::member::{Readiness, Taint, Traits};
use crate::selector::ClusterAffinity;
use crate::shape::{self, Faults, api_types, api_words, each};

pub const API_VERSION: &str = "policy.karmada.io/v1alpha1";
pub const KIND: &str = "ClusterTaintPolicy";

api_types! {
    /// Which members get which taints, and when.
    pub struct TaintPolicySpec {
        /// The members. By default, all.
        pub target_clusters: Option<ClusterAffinity>,
        /// The taints are added when all of these hold.
        pub add_on_conditions: Vec<ConditionTest>,
        /// They are removed when all of these hold.
        pub remove_on_conditions: Vec<ConditionTest>,
        /// The taints.
        pub taints: Vec<Taint>,
    }

    /// A test of one of a member's conditions.
    pub struct ConditionTest {
        /// Ready, which is the only one.
        pub condition_type: String,
        /// In (the default) or NotIn.
        pub operator: Membership,
        /// Any of True, False and Unknown.
        pub status_values: Vec<String>,
    }
}

api_words! {
    #[derive(Default)]
    pub enum Membership { #[default] In, NotIn }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaintPolicy {
    pub name: String,
    pub spec: TaintPolicySpec,
    /// While it has one, it adds and removes nothing.
    pub fault: Option<String>,
}

impl TaintPolicy {
    pub fn parse(object: &Value) -> Self {
        static SCHEMA: LazyLock<Value> = LazyLock::new(shape::schema::<TaintPolicySpec>);
        let mut faults = Faults::default();
        let spec: TaintPolicySpec = shape::read(object, &SCHEMA, &mut faults);
        spec.target_clusters.iter().for_each(|it| it.check("spec.targetClusters", &mut faults));
        faults.require(!spec.taints.is_empty(), "spec.taints", "is empty; add a taint");
        for (path, taint) in each("spec.taints", &spec.taints) {
            taint.check().unwrap_or_else(|why| faults.add(&path, &format!("is invalid: {why}")));
        }
        let tests = each("spec.addOnConditions", &spec.add_on_conditions);
        for (path, test) in tests.chain(each("spec.removeOnConditions", &spec.remove_on_conditions))
        {
            faults.require(
                test.condition_type == "Ready",
                &format!("{path}.conditionType"),
                "must be Ready, since members have no other",
            );
            let is_status = |it: &String| ["True", "False", "Unknown"].contains(&it.as_str());
            faults.require(
                !test.status_values.is_empty() && test.status_values.iter().all(is_status),
                &format!("{path}.statusValues"),
                "must list some of \"True\", \"False\" and \"Unknown\"",
            );
        }
        crate::empty_lists::check(object, &mut faults);
        Self { name: text(object, "/metadata/name").into(), spec, fault: faults.message() }
    }
}

/// The taints that the policies give a member now. `held` are those that it has had.
pub(crate) fn taints(
    policies: &[TaintPolicy],
    member: &Traits,
    readiness: Readiness,
    held: &[Taint],
) -> Vec<Taint> {
    // Karmada's users write either word for a member that does not answer.
    let statuses: &[_] = match readiness {
        Readiness::Unknown => &[],
        Readiness::Ready => &["True"],
        Readiness::NotReady => &["False"],
        Readiness::Unreachable => &["False", "Unknown"],
    };
    let holds = |test: &ConditionTest| {
        let is_listed = test.status_values.iter().any(|it| statuses.contains(&it.as_str()));
        !statuses.is_empty() && is_listed == (test.operator == Membership::In)
    };
    let all_hold = |tests: &[ConditionTest]| !tests.is_empty() && tests.iter().all(holds);
    let mut taints = Vec::new();
    for TaintPolicy { spec, fault, .. } in policies {
        let is_valid = fault.is_none();
        let is_target = spec.target_clusters.as_ref().is_none_or(|it| it.admits(member));
        if is_valid && (!is_target || all_hold(&spec.remove_on_conditions)) {
            continue;
        }
        let adds = is_valid && all_hold(&spec.add_on_conditions);
        taints.extend(
            spec.taints
                .iter()
                .filter(|taint| adds || held.iter().any(|it| it.is_same(taint)))
                .cloned(),
        );
    }
    taints
}
