//! The objects that a manifest names and cannot work without.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{CONTAINER_LISTS, Interpreter};
use crate::json::{at, group_and_kind, items};

/// An object in the manifest's own namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

/// Kinds, and where their names stand. A `*` is every entry of a list.
type Places = &'static [(&'static str, &'static str)];

const IN_POD: Places = &[
    ("ServiceAccount", "/serviceAccountName"),
    ("ServiceAccount", "/serviceAccount"),
    ("PersistentVolumeClaim", "/volumes/*/persistentVolumeClaim/claimName"),
    ("ConfigMap", "/volumes/*/configMap/name"),
    ("ConfigMap", "/volumes/*/projected/sources/*/configMap/name"),
    ("Secret", "/imagePullSecrets/*/name"),
    ("Secret", "/volumes/*/secret/secretName"),
    ("Secret", "/volumes/*/projected/sources/*/secret/name"),
    ("Secret", "/volumes/*/azureFile/secretName"),
    ("Secret", "/volumes/*/csi/nodePublishSecretRef/name"),
    ("Secret", "/volumes/*/cephfs/secretRef/name"),
    ("Secret", "/volumes/*/cinder/secretRef/name"),
    ("Secret", "/volumes/*/flexVolume/secretRef/name"),
    ("Secret", "/volumes/*/iscsi/secretRef/name"),
    ("Secret", "/volumes/*/rbd/secretRef/name"),
    ("Secret", "/volumes/*/scaleIO/secretRef/name"),
    ("Secret", "/volumes/*/storageos/secretRef/name"),
];
const IN_CONTAINER: Places = &[
    ("ConfigMap", "/env/*/valueFrom/configMapKeyRef/name"),
    ("ConfigMap", "/envFrom/*/configMapRef/name"),
    ("Secret", "/env/*/valueFrom/secretKeyRef/name"),
    ("Secret", "/envFrom/*/secretRef/name"),
];
const IN_INGRESS: Places = &[("Secret", "/spec/tls/*/secretName")];

/// Every namespace of a member has its own.
const PROVIDED: [(&str, &str); 2] =
    [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")];

impl Interpreter {
    /// Sorted, and each once.
    pub fn dependencies(&self, manifest: &Value) -> Vec<Reference> {
        let mut sources = Vec::new();
        if let Some(spec) = self.pod_spec(manifest) {
            sources.push((spec, IN_POD));
            let containers = CONTAINER_LISTS.iter().flat_map(|list| items(spec, list));
            sources.extend(containers.map(|container| (container, IN_CONTAINER)));
        }
        if group_and_kind(manifest) == ("networking.k8s.io", "Ingress") {
            sources.push((manifest, IN_INGRESS));
        }
        let mut found = BTreeSet::new();
        for (source, places) in sources {
            for (kind, path) in places {
                found.extend(names(source, path).into_iter().map(|name| (*kind, name)));
            }
        }
        // A volume that a claim template also names stands for one claim per pod, which the member makes.
        for name in names(manifest, "/spec/volumeClaimTemplates/*/metadata/name") {
            found.remove(&("PersistentVolumeClaim", name));
        }
        let wanted = found.into_iter().filter(|reference| !PROVIDED.contains(reference));
        wanted
            .map(|(kind, name)| Reference {
                api_version: "v1".into(),
                kind: kind.into(),
                name: name.into(),
            })
            .collect()
    }
}

fn names<'a>(value: &'a Value, path: &str) -> Vec<&'a str> {
    match path.split_once("/*") {
        Some((list, rest)) => {
            items(value, list).iter().flat_map(|entry| names(entry, rest)).collect()
        }
        None => at(value, path).as_str().filter(|name| !name.is_empty()).into_iter().collect(),
    }
}
