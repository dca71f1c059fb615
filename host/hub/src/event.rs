//! Events about the hub's objects.

use moorline_core::text;
use serde_json::{Value, json};

use crate::view::{name_of, uid_of};

pub fn about(object: &Value, is_warning: bool, reason: &str, message: &str) -> Value {
    let (namespace, name) = name_of(object);
    let now = moorline_core::resource::timestamp(jiff::Timestamp::now());
    // Kubernetes keeps the Events of cluster-scoped objects in `default`.
    let home = if namespace.is_empty() { "default" } else { &namespace };
    let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {"name": format!("{stem}.{:x}", rand::random::<u64>()), "namespace": home},
        "involvedObject": {"apiVersion": object["apiVersion"], "kind": object["kind"], "namespace": namespace, "name": name, "uid": uid_of(object)},
        "type": if is_warning { "Warning" } else { "Normal" }, "reason": reason, "message": text::printable(message),
        "source": {"component": "moorline"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    })
}
