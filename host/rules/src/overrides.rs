//! Override policies: how a manifest is changed for one member.

mod edit;
mod image;
mod spec;
mod variables;

use std::sync::LazyLock;

use serde_json::Value;
pub use spec::*;

use crate::json::{at, text};
use crate::member::Traits;
use crate::selector::{self, ClusterAffinity, Rank};
use crate::shape::{self, Faults};
use crate::typos::{self, Typo};

const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];

/// An OverridePolicy or ClusterOverridePolicy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Override {
    /// Empty for a cluster policy.
    pub namespace: String,
    pub name: String,
    pub spec: OverrideSpec,
    /// Why the policy cannot be followed. What it selects must then not be sent.
    pub fault: Option<String>,
    pub allows_unmatched: bool,
}

/// The policy that could not be applied, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub namespace: String,
    pub name: String,
    pub message: String,
}

impl Override {
    /// Reads as much as can be read. If that leaves its selectors in doubt, it selects all in its scope.
    pub fn parse(object: &Value) -> Override {
        static SCHEMA: LazyLock<Value> = LazyLock::new(shape::schema::<OverrideSpec>);
        let namespace = selector::scope(object);
        let mut faults = Faults::default();
        let mut spec: OverrideSpec = shape::read(object, &SCHEMA, &mut faults);
        // What was left out as unreadable would be reported again as missing.
        if !faults.concern("spec") {
            spec.check(&mut faults);
        }
        selector::check(&spec.resource_selectors, &namespace, &mut faults);
        crate::empty_lists::check(object, &mut faults);
        if faults.concern("spec.resourceSelectors") {
            spec.resource_selectors.clear();
        }
        Override {
            namespace,
            name: text(object, "/metadata/name").into(),
            spec,
            fault: faults.message(),
            allows_unmatched: typos::allows_unmatched(object),
        }
    }

    pub fn selects(&self, template: &Value) -> bool {
        self.rank(template).is_some()
    }

    /// The typo without which one of its rules would, or would not, be for the member.
    pub fn typo_for(&self, member: &Traits, fleet: &[&Traits]) -> Option<Typo> {
        self.spec.rules().filter_map(|(_, target, _)| target).find_map(|target| {
            typos::about_member([target].into_iter(), member, fleet, |it| target.admits(it))
        })
    }

    /// The path of a rule that is for none of these members, or of the rules if there are none.
    pub fn unmatched_rule(&self, fleet: &[&Traits]) -> Option<String> {
        if self.spec.rules().next().is_none() {
            return Some("spec.overrideRules".into());
        }
        let is_unmatched = |target: &ClusterAffinity| !fleet.iter().any(|it| target.admits(it));
        self.spec.rules().find_map(|(path, target, _)| is_unmatched(target?).then_some(path))
    }

    fn rank(&self, template: &Value) -> Option<Rank> {
        match self.spec.resource_selectors.as_slice() {
            _ if !selector::is_within(&self.namespace, template) => None,
            [] => Some(Rank::Kind),
            selectors => selector::rank(selectors, template),
        }
    }

    /// Says whether any rule is for this member.
    fn edit(&self, manifest: &mut Value, member: &Traits) -> Result<bool, String> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let identity = IDENTITY.map(|pointer| at(manifest, pointer).clone());
        let mut is_applied = false;
        for (path, target, overriders) in self.spec.rules() {
            if target.is_none_or(|target| target.admits(member)) {
                variables::expanded(overriders, member)
                    .and_then(|overriders| edit::run(manifest, &overriders))
                    .map_err(|problem| format!("{path}.overriders.{problem}"))?;
                is_applied = true;
            }
        }
        match IDENTITY
            .iter()
            .zip(&identity)
            .find(|(pointer, before)| at(manifest, pointer) != *before)
        {
            Some((pointer, _)) => Err(format!(
                "it changes {pointer}, which identifies the object; remove that override"
            )),
            None => Ok(is_applied),
        }
    }
}

/// Applies cluster policies, then namespaced ones, and returns those that had a rule for the member.
/// After a fault the manifest is half changed, and must not be sent.
pub fn apply<'a>(
    manifest: &mut Value,
    member: &Traits,
    policies: impl Iterator<Item = &'a Override> + Clone,
) -> Result<Vec<&'a Override>, Fault> {
    let mut applied = Vec::new();
    for is_cluster_wide in [true, false] {
        let of_kind =
            policies.clone().filter(|policy| policy.namespace.is_empty() == is_cluster_wide);
        let mut selecting: Vec<_> =
            of_kind.filter_map(|policy| Some((policy.rank(manifest)?, policy))).collect();
        selecting.sort_by_key(|&(rank, policy)| (rank, &policy.name));
        for (_, policy) in selecting {
            let fault = |message| Fault {
                namespace: policy.namespace.clone(),
                name: policy.name.clone(),
                message,
            };
            if policy.edit(manifest, member).map_err(fault)? {
                applied.push(policy);
            }
        }
    }
    Ok(applied)
}
