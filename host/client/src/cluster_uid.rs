//! The UID of the namespace `kube-system`, which tells one cluster from another.

use moorline_sdk::json::Json;

pub const PATH: &str = "/api/v1/namespaces/kube-system";

/// `namespace` is the answer to a GET of [`PATH`].
pub fn read(namespace: &[u8]) -> Option<String> {
    Json::new(namespace).at(&["metadata", "uid"]).and_then(Json::as_str).map(String::from)
}
