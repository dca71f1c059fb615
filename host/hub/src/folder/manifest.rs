//! From the text of one file to the objects in it.

use super::{own_kinds, weight};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_core::id::Id;
use moorline_core::resource::is_built_in_group;
use moorline_core::{text, yaml};
use serde_json::Value;

const NO_OBJECT: &str =
    "it is not a Kubernetes object; fix it, or list the file in .moorlineignore";

/// What the hub keeps for itself, which an exported object carries along.
const NOT_THE_FILES_TO_SAY: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "managedFields",
];

/// The other fields of Kubernetes' `ObjectMeta`. Exports from before 1.25 may have `clusterName`.
const THE_FILES_TO_SAY: [&str; 10] = [
    "finalizers",
    "name",
    "namespace",
    "labels",
    "annotations",
    "ownerReferences",
    "generateName",
    "deletionGracePeriodSeconds",
    "selfLink",
    "clusterName",
];

/// In another case, one of these would be passed over in silence, and a Secret's values would be kept and shown.
const SPELT_EXACTLY: [&str; 11] = [
    "Bundle",
    "ClusterImportPolicy",
    "ClusterOverridePolicy",
    "ClusterPropagationPolicy",
    "ClusterSyncResources",
    "ClusterTaintPolicy",
    "OverridePolicy",
    "PediaCluster",
    "PropagationPolicy",
    "Secret",
    "WorkloadRebalancer",
];

/// Kubernetes' own kinds that have no namespace.
const CLUSTER_SCOPED: [&str; 30] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "CustomResourceDefinition",
    "DeviceClass",
    "DeviceTaintRule",
    "FlowSchema",
    "IPAddress",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ResourceSlice",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
    "VolumeAttributesClass",
];

pub fn version_of(object: &Value) -> &str {
    object["apiVersion"].as_str().unwrap_or_default().rsplit('/').next().unwrap_or_default()
}

/// Where the objects go that name no namespace.
#[derive(Clone, Copy)]
pub struct Namespaces<'a> {
    pub usual: &'a str,
    pub of_secrets: &'a str,
}

impl<'a> Namespaces<'a> {
    /// Outside a Bundle, a Secret is taken to be a member's credential.
    pub fn of_hub(own: &'a str) -> Self {
        Self { usual: "default", of_secrets: own }
    }

    /// An empty name stands for `default`.
    pub fn only(name: &'a str) -> Self {
        let name = if name.is_empty() { "default" } else { name };
        Self { usual: name, of_secrets: name }
    }
}

/// A file that is plainly something else, such as a chart's values, has no objects.
pub fn parse(text: &str, namespaces: Namespaces) -> Result<Vec<(Id, Value)>> {
    let documents = yaml::manifests(text)?;
    if documents.iter().all(is_other_data) {
        return Ok(Vec::new());
    }
    objects_of(documents, namespaces)
}

pub fn objects_of(documents: Vec<Value>, namespaces: Namespaces) -> Result<Vec<(Id, Value)>> {
    let mut objects = Vec::new();
    for (number, document) in (1..).zip(documents) {
        let before = objects.len();
        collect(document, namespaces, &mut objects)
            .with_context(|| format!("in document {number}"))?;
        for (id, object) in &objects[before..] {
            ensure!(
                weight::of(object) <= weight::MAX_OF_OBJECT,
                "{id} would take more than the limit of {} MiB of memory; split it",
                weight::MAX_OF_OBJECT >> 20
            );
        }
    }
    Ok(objects)
}

/// With two of these keys, it is rather a manifest that lacks the others.
fn is_other_data(document: &Value) -> bool {
    let marks =
        ["apiVersion", "kind", "metadata", "spec"].iter().filter(|it| document.get(it).is_some());
    match document {
        Value::Object(_) => marks.count() < 2,
        Value::Array(items) => items.iter().all(|item| !item.is_object() || is_other_data(item)),
        _ => document.is_null(),
    }
}

fn collect(
    mut document: Value,
    namespace: Namespaces,
    objects: &mut Vec<(Id, Value)>,
) -> Result<()> {
    let kind = document["kind"].as_str().unwrap_or_default();
    let is_list = kind.ends_with("List") && document["metadata"]["name"].is_null();
    match document {
        Value::Null => {}
        _ if kind == "Kustomization" && document["metadata"]["name"].is_null() => {}
        Value::Object(mut list) if is_list => {
            let Some(Value::Array(items)) = list.remove("items") else {
                bail!("it is a list without `items`")
            };
            for (number, item) in (1..).zip(items) {
                collect(item, namespace, objects).with_context(|| format!("in item {number}"))?;
            }
        }
        Value::Object(_) => {
            let mut id = Id::of(&document).context(NO_OBJECT)?;
            check_case(&id)?;
            own_kinds::check(&id)?;
            check_metadata(&document)?;
            check_top_level(&id, &document)?;
            settle_namespace(&mut id, &mut document, namespace);
            if id.is_secret() {
                encode_string_data(&mut document)?;
            }
            document["metadata"].as_object_mut().into_iter().for_each(|metadata| {
                metadata.retain(|key, _| !NOT_THE_FILES_TO_SAY.contains(&key.as_str()))
            });
            objects.push((id, document));
        }
        _ => bail!(NO_OBJECT),
    }
    Ok(())
}

fn check_case(id: &Id) -> Result<()> {
    let is_known = is_built_in_group(&id.group)
        || [".clusterpedia.io", ".karmada.io", "moorline.io"]
            .iter()
            .any(|domain| id.group.ends_with(domain));
    let mut kinds = SPELT_EXACTLY.iter().chain(&CLUSTER_SCOPED);
    match kinds.find(|kind| is_known && kind.eq_ignore_ascii_case(&id.kind)) {
        Some(kind) if *kind != id.kind => bail!("there is no kind `{}`; write `{kind}`", id.kind),
        _ => Ok(()),
    }
}

/// A mistyped `namespace` or `labels` would move workloads, with no server to refuse it.
fn check_metadata(object: &Value) -> Result<()> {
    let known = || THE_FILES_TO_SAY.iter().chain(&NOT_THE_FILES_TO_SAY);
    let mut keys = object["metadata"].as_object().into_iter().flat_map(|metadata| metadata.keys());
    let Some(unknown) = keys.find(|key| !known().any(|field| field == key)) else { return Ok(()) };
    let fix = text::nearest(unknown, known())
        .map_or_else(|| "remove it, or check its indent".into(), |key| format!("write `{key}`"));
    bail!("there is no field `metadata.{}`; {fix}", text::printable(unknown))
}

/// A `placement` that has lost its indent would mean all members.
fn check_top_level(id: &Id, object: &Value) -> Result<()> {
    let is_checked =
        id.is_bundle() || ["policy.karmada.io", "cluster.clusterpedia.io"].contains(&&*id.group);
    // Such keys are how people keep anchors.
    let is_known = |key: &&String| {
        ["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str())
            || key.starts_with("x-")
    };
    let mut keys = object.as_object().into_iter().flat_map(|object| object.keys());
    match keys.find(|key| is_checked && !is_known(key)) {
        Some(key) => bail!(
            "{id} has no field `{}` at its top; indent it, or remove it",
            text::printable(key)
        ),
        None => Ok(()),
    }
}

/// As kubectl would, for the kinds whose scope is known without asking a server.
fn settle_namespace(id: &mut Id, object: &mut Value, namespaces: Namespaces) {
    let is_namespaced = match id.group.as_str() {
        "policy.karmada.io" => !id.kind.starts_with("Cluster"),
        _ if id.is_bundle() => false,
        group if is_built_in_group(group) => !CLUSTER_SCOPED.contains(&id.kind.as_str()),
        _ => return,
    };
    let default = if id.is_secret() { namespaces.of_secrets } else { namespaces.usual };
    set_scope(id, object, is_namespaced.then_some(default));
}

/// `default` is none for a kind that has no namespaces.
pub fn set_scope(id: &mut Id, object: &mut Value, default: Option<&str>) {
    if default.is_none() {
        id.namespace = Default::default();
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
    } else if id.namespace.is_empty() {
        id.namespace = default.unwrap_or_default().into();
        object["metadata"]["namespace"] = id.namespace.as_str().into();
    }
}

/// As an API server does, so that readers need to know only `data`.
fn encode_string_data(secret: &mut Value) -> Result<()> {
    ensure!(secret["data"].is_null() || secret["data"].is_object(), "its `data` must be a map");
    let Some(plain) = secret
        .as_object_mut()
        .and_then(|secret| secret.remove("stringData"))
        .filter(|plain| !plain.is_null())
    else {
        return Ok(());
    };
    for (key, value) in plain.as_object().context("its `stringData` must be a map")? {
        let value = value.as_str().with_context(|| {
            format!("`stringData.{}` must be a string; put it in quotes", text::printable(key))
        })?;
        secret["data"][key] = BASE64_STANDARD.encode(value).into();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_lists_anchors_and_exports_all_read_as_plain_objects() {
        let text = "# members\n---\n---\napiVersion: v1\nkind: List\nitems:\n- &base {apiVersion: a.io/v1, kind: Thing, metadata: {name: one, uid: x}}\n\
                    - {<<: *base, metadata: {name: two}}\n---\nkind: Kustomization\n---\n\
                    {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {token: abc}}\n";
        let objects = parse(text, Namespaces::of_hub("home")).unwrap();
        assert_eq!(
            objects.iter().map(|(id, _)| id.to_string()).collect::<Vec<_>>(),
            ["Thing one", "Thing two", "Secret home/s"]
        );
        assert_eq!(objects[0].1["metadata"], serde_json::json!({"name": "one"}));
        assert_eq!(
            (&objects[2].1["data"]["token"], objects[2].1.get("stringData")),
            (&"YWJj".into(), None)
        );
    }

    #[test]
    fn a_built_in_kind_gets_the_namespace_that_kubectl_would_give_it() {
        for (api_version, kind, given, want) in [
            ("apps/v1", "Deployment", "null", "default"),
            ("apps/v1", "Deployment", "shop", "shop"),
            ("policy.karmada.io/v1alpha1", "PropagationPolicy", "null", "default"),
            ("policy.karmada.io/v1alpha1", "ClusterOverridePolicy", "shop", ""),
            ("rbac.authorization.k8s.io/v1", "ClusterRole", "shop", ""),
            ("example.com/v1", "Widget", "null", ""),
        ] {
            let text = format!(
                "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a, namespace: {given}}}}}"
            );
            let (id, object) = parse(&text, Namespaces::of_hub("home")).unwrap().remove(0);
            assert_eq!(
                (id.namespace.as_str(), crate::view::name_of(&object).0.as_str()),
                (want, want),
                "{kind}"
            );
        }
    }

    #[test]
    fn a_file_that_is_plainly_no_manifest_has_no_objects() {
        for text in
            [r#"{"extends": ["a"]}"#, "kind: Deployment\nreplicas: 2", "- {op: add, path: /a}"]
        {
            assert_eq!(parse(text, Namespaces::of_hub("home")).unwrap(), [], "{text}");
        }
    }

    #[test]
    fn what_is_not_a_manifest_is_refused_with_its_place() {
        let bomb = (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, level| {
            format!("{text}a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)
        });
        let open = "[".repeat(80);
        let close = "]".repeat(80);
        let deep_by_alias = format!("a: &a {open}x{close}\nb: {open}*a{close}\n");
        for (text, named) in [
            ("a: b\n  c: [", "line 2"),
            ("---\n{apiVersion: v1, kind: A, metadata: {name: a}}\n---\nreplicas: 3", "document 2"),
            ("{apiVersion: v1, kind: A, metadata: 7}", "metadata.name"),
            ("{apiVersion: v1, kind: A, metadata: {name: ../a}}", "not a valid name"),
            (
                "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: [], stringData: {a: b}}",
                "`data`",
            ),
            ("{apiVersion: v1, kind: Pod., metadata: {name: a}}", "not a valid kind"),
            ("{apiVersion: v1, kind: secret, metadata: {name: a}}", "write `Secret`"),
            (
                "{apiVersion: cluster.clusterpedia.io/v1alpha2, kind: Pediacluster, metadata: {name: a}}",
                "write `PediaCluster`",
            ),
            ("{apiVersion: v1, kind: A, metadata: {name: a, namespce: b}}", "write `namespace`"),
            ("{apiVersion: v1, kind: A, metadata: {name: a, spec: {}}}", "`metadata.spec`; remove"),
            (
                "kind: A\nmetadata: {}\nkind: B",
                "line 3 repeats the key `kind`; remove one, or put `---`",
            ),
            (
                "{apiVersion: moorline.io/v1alpha1, kind: Bundle, metadata: {name: a}, placement: {}}",
                "`placement` at its top",
            ),
            ("just text", "not a Kubernetes object"),
            (&deep_by_alias, "depth"),
            (&bomb, "line"),
        ] {
            let error = format!("{:#}", parse(text, Namespaces::of_hub("home")).unwrap_err());
            assert!(error.contains(named), "{text}: {error}");
        }
    }
}
