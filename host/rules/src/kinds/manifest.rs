//! Makes a template into a manifest that a member accepts, and that its controllers do not fight.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::is_built_in_group;
use crate::annotations;
use crate::fields::FieldSet;
use crate::json::{at, group_and_kind, items, map_mut, pick, remove, set, strip, text};

const LABELS: &str = "/metadata/labels";
const ANNOTATIONS: &str = "/metadata/annotations";

/// On a ServiceAccount: the pull secrets that were added in the member.
const ADDED_PULL_SECRETS: &str = "moorline.io/added-pull-secrets";

/// The kind of hub that a template is from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Cluster,
    /// All that it has is the author's.
    Folder,
}

/// The starts of the labels and annotations by which tools claim and track an object.
const TRACKING: [&str; 14] = [
    annotations::OWNER,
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
pub fn prune(template: &Value, source: Source) -> Value {
    let mut manifest = template.clone();
    remove(&mut manifest, "", &["status", annotations::VARIANTS]);
    let finalizers = (source == Source::Folder).then_some("finalizers");
    let kept = ["name", "namespace", "labels", "annotations"].into_iter().chain(finalizers);
    set(&mut manifest, "/metadata", pick(&template["metadata"], kept));
    strip_nulls(&mut manifest);
    let is_service = group_and_kind(template) == ("", "Service");
    if is_service && source == Source::Cluster && at(template, "/spec/clusterIP") != "None" {
        remove(&mut manifest, "/spec", &["clusterIP", "clusterIPs"]);
    }
    for pointer in [LABELS, ANNOTATIONS] {
        if let Some(map) = map_mut(&mut manifest, pointer) {
            map.retain(|key, _| !TRACKING.iter().any(|start| key.starts_with(start)));
        }
    }
    prune_kind(&mut manifest, template);
    remove_empty(&mut manifest, "/metadata", &["labels", "annotations"]);
    manifest
}

/// Only in a custom object, or in a CRD's schema, can a null mean something else than that the field is left out.
fn strip_nulls(manifest: &mut Value) {
    let is_null = |_: &str, value: &Value| value.is_null();
    if is_built_in_group(group_and_kind(manifest).0) {
        let schemas =
            manifest.pointer_mut("/spec/versions").map(|it| std::mem::replace(it, json!([])));
        strip(manifest, is_null);
        schemas.into_iter().for_each(|schemas| set(manifest, "/spec/versions", schemas));
    } else if let Some(metadata) = manifest.get_mut("metadata") {
        strip(metadata, is_null);
    }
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
    let decided: &[&str] = match group_and_kind(live) {
        ("", "ServiceAccount") => return retain_pull_secrets(manifest, live),
        ("", "Pod") => {
            // None can be taken from a Pod.
            extend(manifest, "/spec/tolerations", items(live, "/spec/tolerations"));
            &["/spec/nodeName", "/spec/serviceAccountName", "/spec/serviceAccount"]
        }
        ("", "Service") => &["/spec/healthCheckNodePort"],
        ("", "PersistentVolumeClaim") => {
            let ours = FieldSet::ours(live).key("spec");
            // Leaving these out would remove them, which a claim does not allow.
            for key in ["storageClassName", "volumeName"].iter().filter(|it| ours.key(it).is_leaf())
            {
                if manifest["spec"].get(key).is_none() {
                    set(manifest, &format!("/spec/{key}"), live["spec"][key].clone());
                }
            }
            &["/spec/volumeName"]
        }
        _ => &[],
    };
    for pointer in decided {
        if let (Some(wanted), Some(present)) =
            (manifest.pointer_mut(pointer), live.pointer(pointer))
        {
            wanted.clone_from(present);
        }
    }
}

/// The list has one owner as a whole, so an annotation tells the member's entries from those that we have sent before.
fn retain_pull_secrets(manifest: &mut Value, live: &Value) {
    let key = "imagePullSecrets";
    let pointer = "/imagePullSecrets";
    let noted = live["metadata"]["annotations"][ADDED_PULL_SECRETS].as_str();
    let is_added = |entry: &&Value| match noted.filter(|_| FieldSet::ours(live).key(key).is_leaf())
    {
        _ if items(manifest, pointer).contains(entry) => false,
        Some(names) => names.split(',').any(|name| entry["name"] == name),
        None => !FieldSet::others(live).key(key).is_empty(),
    };
    let added: Vec<_> = items(live, pointer).iter().filter(is_added).collect();
    if added.is_empty() || !manifest[key].is_array() {
        return;
    }
    let names: Vec<_> = added.iter().map(|entry| text(entry, "/name")).collect();
    let is_staying =
        |entry: &&Value| added.contains(entry) || items(manifest, pointer).contains(entry);
    let staying: Vec<_> = items(live, pointer).iter().filter(is_staying).cloned().collect();
    extend(manifest, pointer, &staying);
    let annotation = format!("{ANNOTATIONS}/{}", ADDED_PULL_SECRETS.replace('/', "~1"));
    set(manifest, &annotation, names.join(",").into());
}

/// The order of `present` is kept, so that a list with all that is wanted is not written at all.
fn extend(manifest: &mut Value, pointer: &str, present: &[Value]) {
    if let Some(Value::Array(wanted)) = manifest.pointer_mut(pointer) {
        wanted.retain(|entry| !present.contains(entry));
        wanted.extend_from_slice(present);
    }
}
