//! The types of Clusterpedia's that several parts of the host must recognise.

use super::ResourceType;

/// The API group of import policies and lifecycles.
pub const IMPORT_GROUP: &str = "policy.clusterpedia.io";

pub fn pediaclusters() -> ResourceType {
    ResourceType::new("cluster.clusterpedia.io", "v1alpha2", "pediaclusters")
}
