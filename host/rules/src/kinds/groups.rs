//! The API groups of Kubernetes itself.

/// The groups of kube-apiserver itself that end in `.k8s.io`, less that ending.
const KUBERNETES_GROUPS: [&str; 19] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "imagepolicy",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];
const SHORT_GROUPS: [&str; 6] = ["", "apps", "autoscaling", "batch", "extensions", "policy"];

pub fn built_in_groups() -> impl Iterator<Item = String> {
    let long = KUBERNETES_GROUPS.iter().map(|name| format!("{name}.k8s.io"));
    SHORT_GROUPS.into_iter().map(String::from).chain(long)
}

pub fn is_built_in_group(group: &str) -> bool {
    SHORT_GROUPS.contains(&group)
        || group.strip_suffix(".k8s.io").is_some_and(|name| KUBERNETES_GROUPS.contains(&name))
}
