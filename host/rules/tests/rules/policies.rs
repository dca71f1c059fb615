//! Reading policies, and choosing among them.

use moorline_rules::kinds::Source;
use moorline_rules::policy::{Policy, choose, is_template};
use serde_json::Value;

use crate::{DEPLOYMENT, object, yaml};

fn template() -> Value {
    object(DEPLOYMENT, "metadata: {labels: {app: web}}")
}

/// A name that starts with `c` makes a cluster policy.
fn policy(name: &str, selector: &str, fields: &str) -> Policy {
    let kind = if name.starts_with('c') { "ClusterPropagationPolicy" } else { "PropagationPolicy" };
    let selectors =
        format!("resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment, {selector}}}]");
    Policy::parse(&object(
        &format!("policy.karmada.io/v1alpha1/{kind}"),
        &format!("metadata: {{name: {name}}}, spec: {{{selectors}, {fields}}}"),
    ))
}

const BY_NAME: &str = "name: web";
const BY_LABEL: &str = "labelSelector: {matchLabels: {app: web}}";

#[test]
fn a_selector_needs_the_exact_type_and_lets_a_name_outrank_labels() {
    for (selector, want) in [
        ("", true),
        (BY_LABEL, true),
        ("labelSelector: {matchLabels: {app: db}}", false),
        ("name: web, labelSelector: {matchLabels: {app: db}}", true),
        ("name: db", false),
        ("namespace: other", false),
    ] {
        assert_eq!(policy("c", selector, "").selects(&template()), want, "{selector}");
    }
    let elsewhere = object(DEPLOYMENT, "metadata: {namespace: other}");
    assert!(policy("c", "", "").selects(&elsewhere) && !policy("p", "", "").selects(&elsewhere));
    assert!(!policy("c", "", "").selects(&object("example.com/v1/Deployment", "")));
}

#[test]
fn a_template_goes_to_the_best_policy_and_stays_with_it() {
    let preempting = |name, priority: i32| {
        policy(name, BY_NAME, &format!("preemption: Always, priority: {priority}"))
    };
    let plain = |name| policy(name, "", "");
    for (case, is_claimed, first, second, want) in [
        ("namespaced first", false, policy("c", BY_NAME, "priority: 9"), plain("p"), "p"),
        ("then priority", false, policy("a", BY_NAME, ""), policy("b", "", "priority: 1"), "b"),
        ("then a name", false, policy("a", BY_LABEL, ""), policy("b", BY_NAME, ""), "b"),
        ("then labels", false, plain("a"), policy("b", BY_LABEL, ""), "b"),
        ("then the alphabet", false, plain("b"), plain("a"), "a"),
        ("a claim is sticky", true, plain("c"), policy("p", BY_NAME, "priority: 9"), "c"),
        ("until it stops selecting", true, policy("a", "name: db", ""), plain("b"), "b"),
        ("preempted by priority", true, plain("a"), preempting("b", 1), "b"),
        ("not by an equal", true, plain("a"), preempting("b", 0), "a"),
        ("a cluster policy by any namespaced one", true, plain("c"), preempting("p", -1), "p"),
        ("or by a higher one", true, plain("c1"), preempting("c2", 1), "c2"),
        ("never the other way", true, plain("p"), preempting("c", 9), "p"),
        (
            "a faulty one takes nothing",
            true,
            plain("a"),
            policy("b", BY_NAME, "preemption: Always, priority: 1, x: 1"),
            "a",
        ),
        (
            "and loses nothing",
            true,
            policy("a", "name: db", "priority: high"),
            preempting("b", 1),
            "a",
        ),
        (
            "and holds what it would win",
            false,
            policy("b", "", "priority: 1, x: 1"),
            plain("a"),
            "b",
        ),
    ] {
        let claim = is_claimed.then_some((first.namespace.as_str(), first.name.as_str()));
        let chosen = choose(&template(), claim, [&first, &second].into_iter());
        assert_eq!(chosen.map(|policy| policy.name.as_str()), Some(want), "{case}");
    }
    assert_eq!(
        choose(&template(), Some(("shop", "gone")), [policy("a", "name: db", "")].iter()),
        None
    );
}

#[test]
fn a_policy_as_karmada_stores_it_is_accepted_and_survives_a_round_trip() {
    let read = policy(
        "p",
        "namespace: shop",
        "association: true, priority: 0, preemption: Never, conflictResolution: Abort, schedulerName: default-scheduler,
         preserveResourcesOnDeletion: false, activationPreference: Lazy, suspension: {dispatchingOnClusters: {clusterNames: [A]}},
         placement: {
           clusterAffinities: [{affinityName: main, clusterNames: [A]}],
           clusterTolerations: [{key: cluster.karmada.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}],
           spreadConstraints: [{spreadByField: cluster, minGroups: 1, maxGroups: 2}],
           replicaScheduling: {replicaSchedulingType: Duplicated, replicaDivisionPreference: Weighted}}",
    );
    assert_eq!(read.fault, None);
    let suspension = read.spec.suspension.as_ref().unwrap();
    assert!(
        read.spec.propagate_deps
            && read.spec.is_lazy()
            && suspension.covers("A")
            && !suspension.covers("B")
    );
    let written = serde_json::to_value(&read.spec).unwrap();
    assert_eq!(
        written["placement"]["clusterAffinities"],
        yaml("[{affinityName: main, clusterNames: [A]}]")
    );
    assert_eq!(Policy::parse(&serde_json::json!({"spec": written})).spec, read.spec);
}

#[test]
fn a_fault_names_its_field_and_the_policy_still_selects() {
    let placement = [
        ("workloadAffinity: {affinity: {}}", "workloadAffinity.affinity.groupByLabelKey must be"),
        ("spreadConstraints: [{}, {}]", "spreadConstraints[1].spreadByField repeats"),
        ("spreadConstraints: [{minGroups: -1}]", "spreadConstraints[0].minGroups must not"),
        (
            "spreadConstraints: [{minGroups: 3, maxGroups: 2}]",
            "spreadConstraints[0].maxGroups must be at least",
        ),
        ("clusterAffinity: {clusterName: [A]}", "clusterAffinity.clusterName is not a known field"),
        ("clusterAffinity: {clusterNames: A}", "clusterAffinity.clusterNames must be a list"),
        (
            "clusterAffinity: {labelSelector: {matchLabels: {gpu: true}}}",
            "clusterAffinity.labelSelector.matchLabels.gpu must be a string",
        ),
        (
            "clusterAffinity: {labelSelector: {matchExpressions: [{key: a, operator: In}]}}",
            "clusterAffinity.labelSelector.matchExpressions[0].values",
        ),
        (
            "clusterAffinity: {fieldSelector: {matchExpressions: [{key: rack}]}}",
            "clusterAffinity.fieldSelector.matchExpressions[0].key",
        ),
        ("clusterAffinity: {}, clusterAffinities: [{affinityName: a}]", "clusterAffinity excludes"),
        (
            "clusterAffinities: [{affinityName: a}, {affinityName: a}]",
            "clusterAffinities[1].affinityName",
        ),
        (
            "clusterAffinities: [{affinityName: a, names: []}]",
            "clusterAffinities[0].names is not a known field",
        ),
        (
            "clusterAffinities: [{affinityName: a, overflowAffinities: [{}]}]",
            "clusterAffinities[0].overflowAffinities needs",
        ),
        ("clusterTolerations: [{key: a, operator: Gt}]", "clusterTolerations[0].operator"),
        (
            "replicaScheduling: {weightPreference: {staticWeightList: [{weight: 0}]}}",
            "replicaScheduling.weightPreference.staticWeightList[0].weight",
        ),
    ]
    .map(|(fields, want)| (format!("placement: {{{fields}}}"), format!("placement.{want}")));
    let others = [
        ("failover: {cluster: {purgeMode: Never}}", "failover.cluster.purgeMode must be"),
        (
            "failover: {cluster: {purgeMode: Graciously}}",
            "failover.cluster.purgeMode must be one of",
        ),
        (
            "failover: {}, placement: {clusterTolerations: [{key: cluster.karmada.io/unreachble}]}",
            "placement.clusterTolerations[0].key matches no",
        ),
        (
            "failover: {}, placement: {clusterTolerations: [{key: node.kubernetes.io/not-ready}]}",
            "placement.clusterTolerations[0].key matches no",
        ),
        (
            "failover: {}, placement: {clusterTolerations: [{key: cluster.karmada.io/not-ready, effect: NoSchedule, tolerationSeconds: 5}]}",
            "placement.clusterTolerations[0].effect",
        ),
        ("failover: {clusters: {}}", "failover.clusters is not a known field"),
        (
            "failover: {cluster: {purgeMode: Directly}}, preserveResourcesOnDeletion: true",
            "failover.cluster.purgeMode cannot be",
        ),
        (
            "failover: {application: {purgeMode: Never, gracePeriodSeconds: 5}}",
            "failover.application.gracePeriodSeconds",
        ),
        (
            "failover: {application: {decisionConditions: {tolerationSeconds: -1}}}",
            "failover.application.decisionConditions.tolerationSeconds",
        ),
        (
            "failover: {cluster: {statePreservation: {rules: [{aliasLabelName: a, jsonPath: .id}]}}}",
            "failover.cluster.statePreservation.rules[0].jsonPath",
        ),
        (
            "schedulePriority: {priorityClassSource: KubePriorityClass}",
            "schedulePriority.priorityClassName",
        ),
        ("propagateDependencies: true", "propagateDependencies is not a known field"),
        ("propagateDeps: 'true'", "propagateDeps must be true or false"),
        ("priority: 3000000000", "priority must be a whole number"),
        ("conflictResolution: overwrite", "conflictResolution must be one of Abort, Overwrite"),
        ("preemption: Always", "resourceSelectors[0].name must be given"),
        ("suspension: {scheduling: true}", "suspension.scheduling belongs"),
        (
            "suspension: {dispatching: true, dispatchingOnClusters: {clusterNames: [A]}}",
            "suspension.dispatching excludes",
        ),
    ];
    for (fields, want) in
        placement.iter().map(|(fields, want)| (fields.as_str(), want.as_str())).chain(others)
    {
        let policy = policy("p", "", fields);
        assert!(policy.selects(&template()), "{fields}");
        assert!(
            policy.fault.as_ref().is_some_and(|fault| fault.starts_with(&format!("spec.{want}"))),
            "{:?}",
            policy.fault
        );
    }
    assert!(
        policy("p", "namespace: other", "")
            .fault
            .unwrap()
            .starts_with("spec.resourceSelectors[0].namespace")
    );
    assert!(
        Policy::parse(&yaml("{spec: {}}"))
            .fault
            .unwrap()
            .starts_with("spec.resourceSelectors is empty")
    );
    assert!(
        policy("p", "", "x: 1, suspension: {dispatching: true}")
            .spec
            .suspension
            .unwrap()
            .covers("A")
    );
}

#[test]
fn a_namespaced_policy_without_a_namespace_is_not_a_cluster_policy() {
    assert_eq!(Policy::parse(&yaml("{kind: PropagationPolicy}")).namespace, "default");
}

#[test]
fn machinery_is_never_a_template() {
    for (group, kind, namespace, name, want) in [
        ("apps", "Deployment", "default", "web", true),
        ("", "Namespace", "", "default", true),
        ("notkarmada.io", "Event", "shop", "web", true),
        ("policy.karmada.io", "PropagationPolicy", "shop", "web", false),
        ("cluster.clusterpedia.io", "PediaCluster", "", "east", false),
        ("moorline.io", "Plugin", "", "cel", false),
        ("", "Event", "shop", "web", false),
        ("events.k8s.io", "Event", "shop", "web", false),
        ("coordination.k8s.io", "Lease", "shop", "web", false),
        ("", "Secret", "kube-system", "web", true),
        ("", "Namespace", "", "kube-system", false),
        ("", "Secret", "karmada-cluster", "web", false),
        ("", "Namespace", "", "karmada-es-east", false),
        ("", "ConfigMap", "shop", "kube-root-ca.crt", false),
    ] {
        assert_eq!(
            is_template(group, kind, namespace, name),
            want,
            "{group} {kind} {namespace}/{name}"
        );
    }
}

#[test]
fn on_a_cluster_only_a_selector_that_names_a_system_namespace_reaches_it() {
    let template =
        yaml("{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: kube-system}}");
    for (source, namespace, want) in [
        (Source::Cluster, "null", false),
        (Source::Cluster, "kube-system", true),
        (Source::Folder, "null", true),
    ] {
        let selector = format!("{{apiVersion: v1, kind: Secret, namespace: {namespace}}}");
        let policy = yaml(&format!(
            "{{kind: ClusterPropagationPolicy, spec: {{resourceSelectors: [{selector}]}}}}"
        ));
        assert_eq!(Policy { source, ..Policy::parse(&policy) }.selects(&template), want);
    }
}

#[test]
fn a_failback_that_would_have_no_effect_is_a_fault() {
    for (metadata, is_valid) in [
        ("annotations: {moorline.io/failback: 10m}", true),
        ("annotations: {moorline.io/failback: '10'}", false),
        ("annotations: {moorline.io/fallback: 10m}", false),
        ("annotations: {moorline.com/failback: 10m}", false),
        ("labels: {moorline.io/failback: 10m}", false),
    ] {
        let spec = "spec: {resourceSelectors: [{apiVersion: v1, kind: Pod}]}";
        let policy = Policy::parse(&yaml(&format!("{{metadata: {{{metadata}}}, {spec}}}")));
        assert_eq!(policy.fault.is_none(), is_valid, "{metadata}");
    }
}
