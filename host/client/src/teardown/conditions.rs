//! The five conditions that Kubernetes defines for a terminating namespace. `True` means trouble.

use std::collections::BTreeMap;

use moorline_core::text::printable;
use serde_json::{Value, json};

use super::remaining::Remaining;

pub const CONTENT_FAILURE: &str = "NamespaceDeletionContentFailure";

/// `previous` with these five brought up to date. The same remains give the same conditions.
pub fn updated(previous: &Value, remaining: &Remaining, now: &str) -> Value {
    let mut resources = BTreeMap::new();
    let mut finalizers = BTreeMap::new();
    for (info, object) in remaining.inventory.objects() {
        *resources.entry(info.id.qualified_name()).or_insert(0) += 1;
        for finalizer in &object.finalizers {
            *finalizers.entry(finalizer.clone()).or_insert(0) += 1;
        }
    }
    let counts = |counts: BTreeMap<String, usize>| -> Vec<_> {
        counts.into_iter().map(|(name, count)| format!("{name} ({count})")).collect()
    };
    let failures = remaining.content_failures();
    let failed = format!("Requests that failed ({})", failures.len());
    let mut conditions = previous.as_array().cloned().unwrap_or_default();
    for (kind, [trouble, relief], heading, causes) in [
        (
            "NamespaceDeletionDiscoveryFailure",
            ["DiscoveryFailed", "ResourcesDiscovered"],
            "APIs that cannot be discovered",
            remaining.inventory.undiscovered.clone(),
        ),
        // Discovery gives group and version apart, so there is nothing to misread.
        (
            "NamespaceDeletionGroupVersionParsingFailure",
            ["GroupVersionParsingFailed", "ParsedGroupVersions"],
            "Group versions that cannot be read",
            Vec::new(),
        ),
        (CONTENT_FAILURE, ["ContentDeletionFailed", "ContentDeleted"], failed.as_str(), failures),
        (
            "NamespaceContentRemaining",
            ["SomeResourcesRemain", "ContentRemoved"],
            "Content that remains",
            [counts(resources), remaining.objects()].concat(),
        ),
        (
            "NamespaceFinalizersRemaining",
            ["SomeFinalizersRemain", "ContentHasNoFinalizers"],
            "Finalizers on that content",
            counts(finalizers),
        ),
    ] {
        let (status, reason, message) = match &causes[..] {
            [] => ("False", relief, "Nothing of this kind holds the namespace".to_owned()),
            _ => ("True", trouble, printable(&format!("{heading}: {}", causes.join("; ")))),
        };
        let mut condition = json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now});
        match conditions.iter_mut().find(|old| old["type"] == kind) {
            Some(old) => {
                if old["status"] == status {
                    condition["lastTransitionTime"] = old["lastTransitionTime"].take();
                }
                *old = condition;
            }
            None => conditions.push(condition),
        }
    }
    conditions.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::teardown::tests::{found, object};

    #[test]
    fn a_condition_moves_only_with_its_status_and_others_are_kept() {
        let mut remaining = Remaining::default();
        remaining.inventory.found.push(found("Pod", [object("a", &[]), object("b", &[])]));
        let first = updated(&json!([{"type": "Theirs"}]), &remaining, "then");
        assert_eq!(first[4]["message"], "Content that remains: pods (2); Pod a, b: still there");
        assert_eq!(updated(&first, &remaining, "now"), first);

        let emptied = updated(&first, &Remaining::default(), "now");
        let times: Vec<_> = emptied
            .as_array()
            .unwrap()
            .iter()
            .map(|each| each["lastTransitionTime"].as_str())
            .collect();
        assert_eq!(
            times,
            [None, Some("then"), Some("then"), Some("then"), Some("now"), Some("then")]
        );
    }
}
