//! The type under which propagation's events pass through the history of storage, on their way to sinks.

use std::sync::LazyLock;

use moorline_core::resource::ResourceInfo;

pub fn info() -> &'static ResourceInfo {
    static INFO: LazyLock<ResourceInfo> = LazyLock::new(|| ResourceInfo {
        namespaced: true,
        ..ResourceInfo::usual("moorline.io", "v1alpha1", "PropagationEvent")
    });
    &INFO
}
