//! The kinds of Kubernetes itself, so that a name for one can be read before any cluster has answered.

use std::sync::LazyLock;

use super::{ResourceInfo, ResourceType, usual_plural};

/// Each group's kinds. Short names follow a kind after colons.
const KINDS: [(&str, &str); 19] = [
    (
        "",
        "ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits Namespace:ns Node:no PersistentVolume:pv \
         PersistentVolumeClaim:pvc Pod:po PodTemplate ReplicationController:rc ResourceQuota:quota Secret \
         Service:svc ServiceAccount:sa",
    ),
    (
        "admissionregistration.k8s.io",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "CustomResourceDefinition:crd:crds"),
    ("apiregistration.k8s.io", "APIService"),
    ("apps", "ControllerRevision DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts"),
    ("autoscaling", "HorizontalPodAutoscaler:hpa"),
    ("batch", "CronJob:cj Job"),
    ("certificates.k8s.io", "CertificateSigningRequest:csr ClusterTrustBundle"),
    ("coordination.k8s.io", "Lease"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("events.k8s.io", "Event:ev"),
    ("flowcontrol.apiserver.k8s.io", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "IPAddress:ip Ingress:ing IngressClass NetworkPolicy:netpol ServiceCIDR"),
    ("node.k8s.io", "RuntimeClass"),
    ("policy", "PodDisruptionBudget:pdb"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("resource.k8s.io", "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"),
    ("scheduling.k8s.io", "PriorityClass:pc"),
    (
        "storage.k8s.io",
        "CSIDriver CSINode CSIStorageCapacity StorageClass:sc VolumeAttachment VolumeAttributesClass:vac",
    ),
];

/// With their names only: neither version nor scope is filled in.
pub fn built_in_types() -> &'static [ResourceInfo] {
    static TYPES: LazyLock<Vec<ResourceInfo>> = LazyLock::new(|| {
        let describe = |group, entry: &str| {
            let mut names = entry.split(':');
            let kind = names.next().unwrap_or_default();
            ResourceInfo {
                short_names: names.map(String::from).collect(),
                ..ResourceInfo::plain(ResourceType::new(group, "", &usual_plural(kind)), kind, true)
            }
        };
        let groups = KINDS.into_iter();
        groups
            .flat_map(|(group, kinds)| kinds.split(' ').map(move |it| describe(group, it)))
            .collect()
    });
    &TYPES
}
