//! Reading a Bundle, and the order of its objects.

use moorline_rules::bundle::{Bundle, Role};
use moorline_rules::kinds::Source;
use serde_json::Value;

use crate::{DEPLOYMENT, JOB, object, yaml};

fn hook(kind: &str, events: &str, weight: i8) -> Value {
    let annotations = format!("helm.sh/hook: '{events}', helm.sh/hook-weight: '{weight}'");
    object(kind, &format!("metadata: {{annotations: {{{annotations}}}}}"))
}

#[test]
fn objects_come_after_what_they_need_and_hooks_keep_their_order() {
    let in_order = [
        object("apiextensions.k8s.io/v1/CustomResourceDefinition", ""),
        hook(JOB, "pre-install", -5),
        hook("v1/ServiceAccount", "pre-install, post-install", 0),
        hook(JOB, "pre-install", 0),
        object("rbac.authorization.k8s.io/v1/Role", ""),
        object(DEPLOYMENT, ""),
        object("apiregistration.k8s.io/v1/APIService", ""),
        object("example.com/v1/Widget", ""),
        hook(JOB, "pre-upgrade,post-install", -9),
    ];
    let steps = in_order.map(|object| match Role::of(&object, true) {
        Role::Delivered(step) => step,
        other => panic!("{object} is {other:?}"),
    });
    assert!(steps.is_sorted_by(|earlier, later| earlier < later), "{steps:?}");
}

#[test]
fn a_hook_runs_only_on_its_own_occasion() {
    assert_eq!(Role::of(&hook(JOB, "pre-install", 0), false), Role::Spent);
    for (events, is_install) in [("pre-upgrade", true), ("test", true), ("pre-delete", false)] {
        assert_eq!(Role::of(&hook(JOB, events, 0), is_install), Role::Skipped, "{events}");
    }
}

#[test]
fn a_bundle_that_cannot_be_meant_names_its_field() {
    let selectors = "resourceSelectors: [{apiVersion: v1, kind: Service}]";
    for (spec, source, named) in [
        ("path: web, values: {name: '', a: null}", Source::Folder, None),
        (selectors, Source::Cluster, None),
        ("path: web", Source::Cluster, Some("spec.path needs a folder hub")),
        ("namespace: shop", Source::Folder, Some("spec.path must be given")),
        (&format!("path: web, {selectors}"), Source::Folder, Some("spec.path excludes")),
        ("path: web, valuse: {}", Source::Folder, Some("spec.valuse is not a known field")),
        ("path: web, namespace: null", Source::Folder, Some("spec.namespace is empty")),
        ("path: web, values: [a]", Source::Folder, Some("spec.values must be a map")),
        ("path: web, releaseName: --post-renderer", Source::Folder, Some("spec.releaseName")),
        (
            "path: web, placement: {clusterAffinity: {clusterNames: []}}",
            Source::Folder,
            Some("spec.placement"),
        ),
    ] {
        let bundle = yaml(&format!("{{metadata: {{name: web}}, spec: {{{spec}}}}}"));
        match (Bundle::parse(&bundle, source).fault, named) {
            (None, None) => {}
            (Some(fault), Some(named)) if fault.starts_with(named) => {}
            (fault, _) => panic!("{spec}: {fault:?}"),
        }
    }
}
