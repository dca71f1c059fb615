//! The annotations and labels that propagation writes and reads on objects.

/// On each object that we write: a hash of the manifest that it was written from.
pub const DIGEST: &str = "moorline.io/digest";
/// On a Work and on its object: rises with each version, so that a member shows when the records are behind it.
pub const REVISION: &str = "moorline.io/revision";
/// On a namespace or CRD that we created, and so may delete.
pub const CREATED: &str = "moorline.io/created";
pub const PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";

pub fn revision_of(object: &serde_json::Value) -> u64 {
    let revision = object["metadata"]["annotations"][REVISION].as_str();
    revision.and_then(|revision| revision.parse().ok()).unwrap_or_default()
}

/// A misspelt `Always` must not lift it.
pub fn is_protection(label: &str) -> bool {
    !["", "never", "false"].contains(&&*label.to_lowercase())
}

pub fn is_protected(object: &serde_json::Value) -> bool {
    object["metadata"]["labels"][PROTECTED].as_str().is_some_and(is_protection)
}
