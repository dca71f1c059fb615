//! From a template to what a member gets.

use moorline_rules::kinds::{Interpreter, Source, prune, retain};
use serde_json::{Value, json};

use crate::fleet::targets;
use crate::{DEPLOYMENT, JOB, object, yaml};

#[test]
fn pruning_removes_what_the_hub_added() {
    let annotated = |key: &str| format!("metadata: {{annotations: {{{key}: a}}}}");
    let generated = "controller-uid: a, batch.kubernetes.io/controller-uid: a";
    let job = format!(
        "selector: {{matchLabels: {{{generated}}}}}, template: {{metadata: {{labels: {{app: a, job-name: a, {generated}}}}}}}"
    );
    let manual = format!("spec: {{manualSelector: true, {job}}}");
    for (kind, before, after) in [
        (
            DEPLOYMENT,
            "status: {replicas: 1}, metadata: {uid: a, generation: 1, finalizers: [a], ownerReferences: [{}], managedFields: []}",
            "",
        ),
        (DEPLOYMENT, &annotated("deployment.kubernetes.io/revision"), ""),
        (DEPLOYMENT, &annotated("kubectl.kubernetes.io/last-applied-configuration"), ""),
        (DEPLOYMENT, &annotated("propagationpolicy.karmada.io/name"), ""),
        (
            DEPLOYMENT,
            "metadata: {labels: {karmada.io/managed: a, resourcetemplate.karmada.io/retain-replicas: a}}",
            "metadata: {labels: {resourcetemplate.karmada.io/retain-replicas: a}}",
        ),
        (DEPLOYMENT, "spec: {list: [{a: null, b: {}}]}", "spec: {list: [{b: {}}]}"),
        (
            JOB,
            &format!("spec: {{ttlSecondsAfterFinished: 1, {job}}}"),
            "spec: {ttlSecondsAfterFinished: 1, template: {metadata: {labels: {app: a}}}}",
        ),
        (JOB, &manual, &manual),
        (
            "v1/Service",
            "spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], type: a}",
            "spec: {type: a}",
        ),
        ("v1/Service", "spec: {clusterIP: None}", "spec: {clusterIP: None}"),
        ("x.io/v1/Service", "spec: {clusterIP: a}", "spec: {clusterIP: a}"),
        (
            "v1/ServiceAccount",
            "secrets: [{name: web-token-a}, {name: own}]",
            "secrets: [{name: own}]",
        ),
        (
            "v1/Secret",
            &format!(
                "type: kubernetes.io/service-account-token, data: {{token: YQ==}}, {}",
                annotated("kubernetes.io/service-account.uid")
            ),
            "type: kubernetes.io/service-account-token",
        ),
        ("v1/Secret", "data: {a: YQ==, b: YQ==}, stringData: {b: é}", "data: {a: YQ==, b: w6k=}"),
        ("v1/Secret", "stringData: {port: 1}", "stringData: {port: 1}"),
        ("v1/PersistentVolumeClaim", &annotated("volume.kubernetes.io/selected-node"), ""),
        ("v1/PersistentVolumeClaim", &annotated("pv.kubernetes.io/bind-completed"), ""),
        (
            "v1/PersistentVolume",
            "spec: {claimRef: {name: a, uid: a, resourceVersion: a}}",
            "spec: {claimRef: {name: a}}",
        ),
        (
            "v1/Namespace",
            "spec: {finalizers: [kubernetes]}, metadata: {labels: {kubernetes.io/metadata.name: web}}",
            "",
        ),
        (
            "rbac.authorization.k8s.io/v1/ClusterRole",
            "aggregationRule: {}, rules: [{}]",
            "aggregationRule: {}",
        ),
        ("rbac.authorization.k8s.io/v1/ClusterRole", "rules: [{}]", "rules: [{}]"),
    ] {
        assert_eq!(prune(&object(kind, before), Source::Cluster), object(kind, after), "{before}");
    }
}

#[test]
fn from_a_folder_all_that_the_author_wrote_is_kept() {
    for text in [
        "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: 10.96.0.10}}",
        "{apiVersion: a.io/v1, kind: A, metadata: {name: a, finalizers: [a.io/b]}, spec: {values: {a: null}}}",
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {versions: [{default: null}]}}",
    ] {
        assert_eq!(prune(&yaml(text), Source::Folder), yaml(text));
    }
}

#[test]
fn a_pull_secret_that_the_member_added_stays_and_one_that_we_dropped_goes() {
    let entries =
        |names: &str| Value::from_iter(names.split(' ').map(|name| json!({"name": name})));
    let note = "moorline.io/added-pull-secrets";
    for (wanted, present, owners, noted, want, want_noted) in [
        ("a", "a b", &["moorline"][..], None, "a", None),
        ("a", "theirs a", &["injector"], None, "theirs a", Some("theirs")),
        (
            "new",
            "a theirs",
            &["moorline", "injector"],
            Some("theirs"),
            "new theirs",
            Some("theirs"),
        ),
    ] {
        let owners =
            owners.iter().map(|it| json!({"manager": it, "fieldsV1": {"f:imagePullSecrets": {}}}));
        let metadata =
            json!({"managedFields": Value::from_iter(owners), "annotations": {note: noted}});
        let live = json!({"kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": entries(present)});
        let mut manifest = json!({"imagePullSecrets": entries(wanted)});
        retain(&mut manifest, &live);
        assert_eq!(manifest["imagePullSecrets"], entries(want));
        assert_eq!(manifest["metadata"]["annotations"][note].as_str(), want_noted);
    }
}

#[test]
fn what_a_member_added_to_our_fields_is_retained() {
    for (kind, manifest, live, want) in [
        (
            "v1/Pod",
            "spec: {tolerations: [{key: a}]}",
            "spec: {nodeName: a, tolerations: [{key: a}, {key: b}]}",
            "spec: {tolerations: [{key: a}, {key: b}]}",
        ),
        (
            "v1/Service",
            "spec: {healthCheckNodePort: 1}",
            "spec: {healthCheckNodePort: 2, clusterIP: a}",
            "spec: {healthCheckNodePort: 2}",
        ),
        (
            "v1/PersistentVolumeClaim",
            "spec: {volumeName: ''}",
            "spec: {volumeName: a}",
            "spec: {volumeName: a}",
        ),
    ] {
        let mut manifest = object(kind, manifest);
        retain(&mut manifest, &object(kind, live));
        assert_eq!(manifest, object(kind, want), "{kind}");
    }
}

#[test]
fn built_in_workloads_have_replicas() {
    for (kind, spec, want) in [
        (DEPLOYMENT, "replicas: 0", Some(0)),
        (DEPLOYMENT, "", Some(1)),
        (DEPLOYMENT, "replicas: -1", None),
        (DEPLOYMENT, "replicas: many", None),
        ("apps/v1/StatefulSet", "replicas: 3", Some(3)),
        ("apps/v1/ReplicaSet", "replicas: 3", Some(3)),
        (JOB, "parallelism: 5", Some(5)),
        (JOB, "parallelism: 5, completions: 2", Some(2)),
        ("v1/Pod", "", Some(1)),
        ("apps/v1/DaemonSet", "", None),
        ("x.io/v1/Deployment", "replicas: 3", None),
    ] {
        let replicas = Interpreter::default().replicas(&object(kind, &format!("spec: {{{spec}}}")));
        assert_eq!(replicas, want.map(|count| (count, None)), "{kind} {spec}");
    }
}

#[test]
fn a_member_gets_its_share_of_replicas_and_completions() {
    for (kind, spec, shares, divides, want) in [
        (DEPLOYMENT, "{}", "A2 B1", true, "{replicas: 1}"),
        (DEPLOYMENT, "{}", "A1 B1", false, "{}"),
        (DEPLOYMENT, "{replicas: 3}", "A3", true, "{replicas: 3}"),
        (
            JOB,
            "{parallelism: 3, completions: 9}",
            "A2 B1",
            true,
            "{parallelism: 1, completions: 3}",
        ),
        (
            JOB,
            "{parallelism: 0, completions: 8}",
            "A0 B0",
            true,
            "{parallelism: 0, completions: 4}",
        ),
        (JOB, "{parallelism: 3}", "A2 B1", true, "{parallelism: 1}"),
    ] {
        let mut manifest = object(kind, &format!("spec: {spec}"));
        Interpreter::default().revise(&mut manifest, "B", &targets(shares), divides, "");
        assert_eq!(manifest["spec"], yaml(want));
    }
}

#[test]
fn dependencies_are_what_a_pod_or_an_ingress_names() {
    let pod = "serviceAccountName: runner, imagePullSecrets: [{name: pull}],
        volumes: [{configMap: {name: files}}, {secret: {secretName: tls}}, {persistentVolumeClaim: {claimName: disk}},
          {projected: {sources: [{configMap: {name: kube-root-ca.crt}}, {secret: {name: tls}}]}}],
        initContainers: [{envFrom: [{configMapRef: {name: env}}]}],
        containers: [{env: [{valueFrom: {secretKeyRef: {name: key}}}]}]";
    for (kind, spec, want) in [
        (
            "batch/v1/CronJob",
            format!("jobTemplate: {{spec: {{template: {{spec: {{{pod}}}}}}}}}").as_str(),
            "ConfigMap/env ConfigMap/files PersistentVolumeClaim/disk Secret/key Secret/pull Secret/tls ServiceAccount/runner",
        ),
        ("v1/Pod", "serviceAccountName: default", ""),
        (
            "apps/v1/StatefulSet",
            "volumeClaimTemplates: [{metadata: {name: a}}], template: {spec: {volumes: [{persistentVolumeClaim: {claimName: a}}]}}",
            "",
        ),
        ("networking.k8s.io/v1/Ingress", "tls: [{secretName: tls}, {}]", "Secret/tls"),
    ] {
        let found =
            Interpreter::default().dependencies(&object(kind, &format!("spec: {{{spec}}}")));
        assert_eq!(
            found
                .iter()
                .map(|found| format!("{}/{}", found.kind, found.name))
                .collect::<Vec<_>>()
                .join(" "),
            want
        );
    }
}
