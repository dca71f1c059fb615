//! Selectors of templates and of members.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::{at, text};
use crate::member::Traits;
use crate::shape::{Faults, api_types, api_words, each};

api_types! {
    /// Selects templates of one kind.
    pub struct ResourceSelector {
        /// The templates' apiVersion, exactly as they have it.
        pub api_version: String,
        /// The templates' kind.
        pub kind: String,
        /// Only templates in this namespace.
        pub namespace: String,
        /// Only the template of this name. It makes labelSelector count for nothing.
        pub name: String,
        /// Only templates with these labels.
        pub label_selector: Option<LabelSelector>,
    }

    /// Conditions on labels, all of which must hold.
    pub struct LabelSelector {
        /// Labels that must have these values.
        pub match_labels: BTreeMap<String, String>,
        /// Further conditions.
        pub match_expressions: Vec<Expression>,
    }

    /// Conditions on a member's provider, region or zone, all of which must hold.
    pub struct FieldSelector {
        /// The conditions, with In or NotIn.
        pub match_expressions: Vec<Expression>,
    }

    /// One condition on a label or field.
    pub struct Expression {
        /// The label or field.
        pub key: String,
        /// How it is tested.
        pub operator: Option<Test>,
        /// The values for In and NotIn.
        pub values: Vec<String>,
    }

    /// Selects members. Every part that is given must hold.
    pub struct ClusterAffinity {
        /// Only members with these labels.
        pub label_selector: Option<LabelSelector>,
        /// Only members of this provider, region or zone.
        pub field_selector: Option<FieldSelector>,
        /// Only these members.
        pub cluster_names: Vec<String>,
        /// Never these members.
        pub exclude: Vec<String>,
    }
}

api_words! {
    pub enum Test { In, NotIn, Exists, DoesNotExist }
}

/// How closely a selector names a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Kind,
    Labels,
    Name,
}

/// The namespace of a policy, or nothing for a cluster policy.
pub(crate) fn scope(policy: &Value) -> String {
    match text(policy, "/metadata/namespace") {
        _ if text(policy, "/kind").starts_with("Cluster") => "",
        // A missing namespace must not turn a policy into a cluster policy.
        "" if policy.get("kind").is_some() => "default",
        namespace => namespace,
    }
    .into()
}

pub(crate) fn is_within(scope: &str, template: &Value) -> bool {
    scope.is_empty() || scope == text(template, "/metadata/namespace")
}

pub(crate) fn rank<'a>(
    selectors: impl IntoIterator<Item = &'a ResourceSelector>,
    template: &Value,
) -> Option<Rank> {
    selectors.into_iter().filter_map(|selector| selector.rank(template)).max()
}

pub(crate) fn check(selectors: &[ResourceSelector], scope: &str, faults: &mut Faults) {
    for (path, selector) in each("spec.resourceSelectors", selectors) {
        for (field, value) in [("apiVersion", &selector.api_version), ("kind", &selector.kind)] {
            let is_exact = !value.is_empty() && !value.contains('*');
            faults.require(
                is_exact,
                &format!("{path}.{field}"),
                "must be given, without wildcards",
            );
        }
        faults.require(
            scope.is_empty() || selector.namespace.is_empty() || selector.namespace == scope,
            &format!("{path}.namespace"),
            "is not the policy's own; remove it, or use a cluster policy",
        );
        if let Some(labels) = &selector.label_selector {
            labels.check(&path, faults);
        }
    }
}

impl ResourceSelector {
    pub fn selects(&self, template: &Value) -> bool {
        self.rank(template).is_some()
    }

    fn rank(&self, template: &Value) -> Option<Rank> {
        if template["kind"] != self.kind
            || template["apiVersion"] != self.api_version
            || !is_within(&self.namespace, template)
        {
            return None;
        }
        if !self.name.is_empty() {
            return (self.name == text(template, "/metadata/name")).then_some(Rank::Name);
        }
        let Some(selector) = &self.label_selector else { return Some(Rank::Kind) };
        let labels = at(template, "/metadata/labels");
        selector.matches(|key| labels[key].as_str()).then_some(Rank::Labels)
    }
}

impl LabelSelector {
    /// Each key that it tests, with the values that it names.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (&String, &[String])> {
        let equalities = self.match_labels.iter().map(|(key, it)| (key, std::slice::from_ref(it)));
        equalities.chain(self.match_expressions.iter().map(|test| (&test.key, &*test.values)))
    }

    pub(crate) fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|test| test.holds(label(&test.key).as_slice()))
    }

    fn check(&self, parent: &str, faults: &mut Faults) {
        for (path, test) in
            each(&format!("{parent}.labelSelector.matchExpressions"), &self.match_expressions)
        {
            test.check(&path, faults);
        }
    }
}

impl Expression {
    fn holds(&self, found: &[impl AsRef<str>]) -> bool {
        let is_listed =
            found.iter().any(|found| self.values.iter().any(|value| value == found.as_ref()));
        match self.operator {
            Some(Test::In) => is_listed,
            Some(Test::NotIn) => !is_listed,
            Some(Test::Exists) => !found.is_empty(),
            Some(Test::DoesNotExist) => found.is_empty(),
            // The policy is faulty, and holds all that it may have meant.
            None => true,
        }
    }

    fn takes_values(&self) -> bool {
        matches!(self.operator, Some(Test::In | Test::NotIn))
    }

    fn check(&self, path: &str, faults: &mut Faults) {
        faults.require(!self.key.is_empty(), &format!("{path}.key"), "must be given");
        faults.require(self.operator.is_some(), &format!("{path}.operator"), "must be given");
        faults.require(
            self.operator.is_none() || self.takes_values() != self.values.is_empty(),
            &format!("{path}.values"),
            "must be given for In and NotIn, and only for them",
        );
    }
}

impl ClusterAffinity {
    pub fn admits(&self, member: &Traits) -> bool {
        let label = |key: &str| member.labels.get(key).map(String::as_str);
        !self.exclude.contains(&member.name)
            && (self.cluster_names.is_empty() || self.cluster_names.contains(&member.name))
            && self.label_selector.as_ref().is_none_or(|selector| selector.matches(label))
            && self
                .field_tests()
                .iter()
                .all(|test| field(member, &test.key).is_some_and(|found| test.holds(found)))
    }

    /// Whether it asks nothing of a member.
    pub fn is_empty(&self) -> bool {
        self.cluster_names.is_empty()
            && self.exclude.is_empty()
            && self.field_tests().is_empty()
            && self.label_selector.iter().all(|selector| selector.terms().next().is_none())
    }

    fn field_tests(&self) -> &[Expression] {
        self.field_selector.as_ref().map_or(&[], |selector| &selector.match_expressions)
    }

    pub(crate) fn check(&self, path: &str, faults: &mut Faults) {
        if let Some(labels) = &self.label_selector {
            labels.check(path, faults);
        }
        for (path, test) in
            each(&format!("{path}.fieldSelector.matchExpressions"), self.field_tests())
        {
            let is_known = field(&Traits::default(), &test.key).is_some();
            faults.require(is_known, &format!("{path}.key"), "must be provider, region or zone");
            faults.require(test.takes_values(), &format!("{path}.operator"), "must be In or NotIn");
            faults.require(!test.values.is_empty(), &format!("{path}.values"), "must be given");
        }
    }
}

fn field<'a>(member: &'a Traits, key: &str) -> Option<&'a [String]> {
    match key {
        "provider" => Some(member.provider.as_slice()),
        "region" => Some(member.region.as_slice()),
        "zone" => Some(&member.zones),
        _ => None,
    }
}
