//! Makes a template into a manifest that a member accepts, and that its controllers do not fight.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::json::{at, group_and_kind, items, map_mut, pick, remove, set, strip, text};

const LABELS: &str = "/metadata/labels";
const ANNOTATIONS: &str = "/metadata/annotations";

/// The starts of the labels and annotations by which tools claim and track an object.
const TRACKING: [&str; 13] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "karmada.io/managed",
    "propagationpolicy.karmada.io/",
    "clusterpropagationpolicy.karmada.io/",
    "resourcebinding.karmada.io/",
    "clusterresourcebinding.karmada.io/",
    "work.karmada.io/permanent-id",
    "work.karmada.io/name",
    "work.karmada.io/namespace",
    "resourcetemplate.karmada.io/uid",
    "resourcetemplate.karmada.io/generation",
    "resourcetemplate.karmada.io/managed-labels",
    "resourcetemplate.karmada.io/managed-annotations",
];
const JOB_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];
const BINDING_ANNOTATIONS: [&str; 5] = [
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
];

/// The template without what its hub added, or what each member decides for itself.
pub fn prune(template: &Value) -> Value {
    let mut manifest = template.clone();
    remove(&mut manifest, "", &["status"]);
    set(
        &mut manifest,
        "/metadata",
        pick(&template["metadata"], ["name", "namespace", "labels", "annotations"]),
    );
    strip(&mut manifest, |_, value| value.is_null());
    for pointer in [LABELS, ANNOTATIONS] {
        if let Some(map) = map_mut(&mut manifest, pointer) {
            map.retain(|key, _| !TRACKING.iter().any(|start| key.starts_with(start)));
        }
    }
    prune_kind(&mut manifest, template);
    remove_empty(&mut manifest, "/metadata", &["labels", "annotations"]);
    manifest
}

fn prune_kind(manifest: &mut Value, template: &Value) {
    match group_and_kind(template) {
        ("apps", "Deployment") => {
            remove(
                manifest,
                ANNOTATIONS,
                &["deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"],
            );
        }
        ("apps", "DaemonSet") => {
            remove(manifest, ANNOTATIONS, &["deprecated.daemonset.template.generation"])
        }
        ("batch", "Job") => prune_job(manifest),
        ("", "Service") if at(template, "/spec/clusterIP") != "None" => {
            remove(manifest, "/spec", &["clusterIP", "clusterIPs"])
        }
        ("", "ServiceAccount") => {
            let token = format!("{}-token-", text(template, "/metadata/name"));
            if let Some(Value::Array(secrets)) = manifest.get_mut("secrets") {
                secrets.retain(|secret| !text(secret, "/name").starts_with(&token));
            }
            remove_empty(manifest, "", &["secrets"]);
        }
        ("", "Secret") if template["type"] == "kubernetes.io/service-account-token" => {
            remove(manifest, "", &["data", "stringData"]);
            remove(manifest, ANNOTATIONS, &["kubernetes.io/service-account.uid"]);
        }
        ("", "Secret") => fold_string_data(manifest),
        ("", "PersistentVolumeClaim") => remove(manifest, ANNOTATIONS, &BINDING_ANNOTATIONS),
        ("", "PersistentVolume") => {
            remove(manifest, "/spec/claimRef", &["uid", "resourceVersion"]);
            remove(manifest, ANNOTATIONS, &BINDING_ANNOTATIONS);
        }
        ("", "Namespace") => {
            remove(manifest, "/spec", &["finalizers"]);
            remove(manifest, LABELS, &["kubernetes.io/metadata.name"]);
            remove_empty(manifest, "", &["spec"]);
        }
        ("rbac.authorization.k8s.io", "ClusterRole") if template["aggregationRule"].is_object() => {
            remove(manifest, "", &["rules"]);
        }
        _ => {}
    }
}

fn prune_job(job: &mut Value) {
    // A Job that removed itself from a member would be sent again, and run again.
    remove(job, "/spec", &["ttlSecondsAfterFinished"]);
    if at(job, "/spec/manualSelector") == true {
        return;
    }
    for pointer in [LABELS, "/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
        remove(job, pointer, &JOB_LABELS);
    }
    remove_empty(job, "/spec/selector", &["matchLabels"]);
    remove_empty(job, "/spec", &["selector"]);
    remove_empty(job, "/spec/template/metadata", &["labels"]);
}

/// The API server never returns `stringData`, so a manifest that had it would never match the live object.
fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.get_mut("stringData") else { return };
    // What is not a string stays, for the member to refuse.
    let (strings, others): (Vec<_>, Vec<_>) =
        std::mem::take(plain).into_iter().partition(|(_, value)| value.is_string());
    plain.extend(others);
    for (key, value) in strings {
        let key = key.replace('~', "~0").replace('/', "~1");
        set(secret, &format!("/data/{key}"), STANDARD.encode(text(&value, "")).into());
    }
    remove_empty(secret, "", &["stringData"]);
}

fn remove_empty(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(map) = map_mut(value, pointer) {
        map.retain(|key, value| {
            !keys.contains(&key.as_str()) || *value != json!({}) && *value != json!([])
        });
    }
}

/// Takes over what the member has put into fields that the manifest also sets. Server-side apply
/// leaves all other fields alone by itself.
pub fn retain(manifest: &mut Value, live: &Value) {
    let (atomic_lists, decided): (&[&str], &[&str]) = match group_and_kind(live) {
        ("", "ServiceAccount") => (&["/imagePullSecrets"], &[]),
        ("", "Pod") => (
            &["/spec/tolerations"],
            &["/spec/nodeName", "/spec/serviceAccountName", "/spec/serviceAccount"],
        ),
        ("", "Service") => (&[], &["/spec/healthCheckNodePort"]),
        ("", "PersistentVolumeClaim") => (&[], &["/spec/volumeName"]),
        _ => (&[], &[]),
    };
    for pointer in atomic_lists {
        let Some(Value::Array(wanted)) = manifest.pointer_mut(pointer) else { continue };
        // The live order is kept, so that a list with all that is wanted is not written at all.
        let present = items(live, pointer);
        wanted.retain(|entry| !present.contains(entry));
        wanted.extend_from_slice(present);
    }
    for pointer in decided {
        if let (Some(wanted), Some(present)) =
            (manifest.pointer_mut(pointer), live.pointer(pointer))
        {
            wanted.clone_from(present);
        }
    }
}
