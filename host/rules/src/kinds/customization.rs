//! Karmada's `ResourceInterpreterCustomization`. The host only hands it to interpreter plugins.

use crate::shape::api_types;

/// Its API version and kind.
pub const CUSTOMIZATION: (&str, &str) =
    ("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization");

api_types! {
    /// Lua scripts that say what the fields of one kind mean.
    pub struct CustomizationSpec {
        /// The templates that the scripts are for.
        pub target: CustomizationTarget,
        /// The scripts. Each is optional.
        pub customizations: Scripts,
    }

    /// One kind at one version.
    pub struct CustomizationTarget {
        /// Such as argoproj.io/v1alpha1.
        pub api_version: String,
        /// Such as Rollout.
        pub kind: String,
    }

    /// A script for each question about an object.
    pub struct Scripts {
        /// Defines GetReplicas(object), which returns a count and what one replica needs.
        pub replica_resource: Option<Script>,
        /// Defines GetComponents(object), which returns the parts of a workload.
        pub component_resource: Option<Script>,
        /// Defines ReviseReplica(object, count), which returns the object with that count.
        pub replica_revision: Option<Script>,
        /// Defines Retain(desired, observed), which returns the object to write.
        pub retention: Option<Script>,
        /// Defines ReflectStatus(observed), which returns the status to keep on the hub.
        pub status_reflection: Option<Script>,
        /// Defines AggregateStatus(object, items), which returns the object with its status.
        pub status_aggregation: Option<Script>,
        /// Defines InterpretHealth(observed), which returns true or false.
        pub health_interpretation: Option<Script>,
        /// Defines GetDependencies(object), which returns the objects that it needs.
        pub dependency_interpretation: Option<Script>,
    }

    /// One script.
    pub struct Script {
        /// Its source, in Lua 5.1.
        pub lua_script: String,
    }
}

/// False for the kinds on whose reading the host's own guarantees rest.
pub fn is_interpretable(group: &str, kind: &str) -> bool {
    !matches!(
        (group, kind),
        ("", "Secret" | "Namespace")
            | ("batch", "Job")
            | ("apiextensions.k8s.io", "CustomResourceDefinition")
            | ("moorline.io", _)
    )
}
