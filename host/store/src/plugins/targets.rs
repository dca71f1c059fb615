//! The members and kinds that a plugin's configuration can name.

use moorline_core::resource::ResourceInfo;
use moorline_sdk::Member;

pub trait Targets: Send + Sync {
    /// Whether the hub has yet to say which members it has.
    fn is_pending(&self) -> bool;

    fn members(&self) -> KnownMembers;

    /// Whether Kubernetes itself, the hub or any member has such a type.
    fn has_type(&self, is_wanted: &dyn Fn(&ResourceInfo) -> bool) -> bool;

    /// Whether propagation has a ResourceInterpreterCustomization to run.
    fn has_customizations(&self) -> bool {
        false
    }
}

pub struct KnownMembers {
    pub members: Vec<Member>,
    /// False while some member, or its labels, may be missing.
    pub is_complete: bool,
}
