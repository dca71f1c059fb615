//! The kinds that propagation treats in their own way.

use moorline_core::id::Id;
use smol_str::SmolStr;

pub fn is_namespace(id: &Id) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}

pub fn is_crd(id: &Id) -> bool {
    id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition"
}

/// A volume or its claim.
pub fn is_volume(id: &Id) -> bool {
    id.group.is_empty() && id.kind.starts_with("PersistentVolume")
}

pub fn is_job(id: &Id) -> bool {
    id.group == "batch" && id.kind == "Job"
}

/// An API version and a kind.
pub type Type = (SmolStr, SmolStr);

pub fn priority_classes() -> Type {
    ("scheduling.k8s.io/v1".into(), "PriorityClass".into())
}

/// Whether two copies of it could get in each other's way. Any custom kind may make pods.
pub fn may_run(id: &Id) -> bool {
    !moorline_core::resource::is_built_in_group(&id.group)
        || ["apps", "batch"].contains(&&*id.group)
        || ["Pod", "ReplicationController"].contains(&&*id.kind)
}
