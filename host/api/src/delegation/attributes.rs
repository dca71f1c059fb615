//! Reads a path as kube-apiserver does, so that one RBAC rule holds through the hub and straight to the host.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// The key and value for a SubjectAccessReview's spec. Everything here is a read, whatever its method.
pub fn of(path: &str, is_watch: bool) -> (&'static str, Value) {
    let decoded: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
        .collect();
    let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
    let (group, version, rest) = match segments[..] {
        ["api", version, ref rest @ ..] if !rest.is_empty() => ("", version, rest),
        ["apis", group, version, ref rest @ ..] if !rest.is_empty() => (group, version, rest),
        _ => {
            return (
                "nonResourceAttributes",
                json!({"verb": "get", "path": format!("/{}", segments.join("/"))}),
            );
        }
    };
    let (is_old_watch, rest) = match rest {
        ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
        _ => (false, rest),
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        _ => ("", rest),
    };
    let [resource, name, subresource] =
        [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
    let verb = match name {
        _ if is_old_watch => "watch",
        "" if is_watch => "watch",
        "" => "list",
        _ => "get",
    };
    let attributes = json!({
        "verb": verb, "group": group, "version": version, "namespace": namespace, "resource": resource, "name": name, "subresource": subresource,
    });
    ("resourceAttributes", attributes)
}

pub fn describe(attributes: &Value) -> String {
    let text = |key| attributes[key].as_str().unwrap_or_default();
    match (text("resource"), text("subresource")) {
        ("", _) => format!("get the path {:?}", text("path")),
        (resource, "") => {
            format!("{} {resource:?} in the API group {:?}", text("verb"), text("group"))
        }
        (resource, part) => {
            format!("{} \"{resource}/{part}\" in the API group {:?}", text("verb"), text("group"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_the_attributes_that_the_hub_gives_it() {
        for (path, is_watch, want) in [
            ("/apis/clusterpedia.io/v1beta1", false, "get /apis/clusterpedia.io/v1beta1"),
            ("/apis/clusterpedia.io/v1beta1/resources/api/v1/pods", true, "get resources api v1"),
            (
                "/apis/clusterpedia.io/v1beta1//resources/clusters/%65ast/api/v1/pods",
                false,
                "get resources clusters east",
            ),
            (
                "/apis/clusterpedia.io/v1beta1/collectionresources",
                false,
                "list collectionresources",
            ),
            ("/apis/moorline.io/v1alpha1/plugins", true, "watch plugins"),
            ("/api/v1/namespaces/shop/configmaps/a", false, "get shop configmaps a"),
            ("/metrics", false, "get /metrics"),
        ] {
            let (_, attributes) = of(path, is_watch);
            let words = ["verb", "path", "namespace", "resource", "name", "subresource"]
                .map(|key| attributes[key].as_str().unwrap_or_default());
            assert_eq!(words.join(" ").split_whitespace().collect::<Vec<_>>().join(" "), want);
        }
    }
}
