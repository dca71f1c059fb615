//! Container images: how a reference reads, and which ones an object has.

use std::fmt;

use moorline_sdk::json::Json;

use crate::error::quoted;

const DOCKER_HUB: &str = "docker.io";
const CONTAINERS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
const STATUSES: [&str; 3] =
    ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"];
/// Below an object's top, a pod's spec is looked for this far down.
const MAX_DEPTH: usize = 10;

/// A reference. In a search, a part that is left out stands for any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    /// With its registry, such as `docker.io/library/nginx`.
    pub repository: Option<String>,
    tag: Option<String>,
    digest: Option<String>,
}

impl Image {
    /// Reads what is searched for: `REPOSITORY[:TAG][@DIGEST]`, or a digest alone.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let image = Self::read(text.trim());
        let is_plain = |part: &str, more: &str| {
            !part.is_empty()
                && part.chars().all(|it| it.is_ascii_alphanumeric() || more.contains(it))
        };
        let is_digest = |digest: &str| {
            digest.split_once(':').is_some_and(|(_, hex)| {
                hex.len() >= 32 && hex.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
            })
        };
        let is_valid =
            image.repository.iter().flat_map(|it| it.split('/')).all(|it| is_plain(it, "._-:[]"))
                && image.tag.iter().all(|tag| is_plain(tag, "._-"))
                && image.digest.iter().all(|digest| is_digest(digest));
        is_valid.then_some(image).ok_or_else(|| {
            format!(
                "{} is not an image; write one like nginx, ghcr.io/org/app:1.2, or sha256: and a whole digest",
                quoted(text)
            )
        })
    }

    fn read(text: &str) -> Self {
        let (named, digest) = match text.split_once('@') {
            Some((named, digest)) => (named, Some(digest)),
            None if text.starts_with("sha256:") => ("", Some(text)),
            None => (text, None),
        };
        let (name, tag) = match named.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (named, None),
        };
        let is_registry = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (registry, path) = match name.split_once('/') {
            Some(("index.docker.io" | "registry-1.docker.io", path)) => (DOCKER_HUB, path),
            Some((registry, path)) if is_registry(registry) => (registry, path),
            _ => (DOCKER_HUB, name),
        };
        let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        let repository = || format!("{registry}/{library}{path}").to_ascii_lowercase();
        Self {
            repository: (!named.is_empty() || digest.is_none()).then(repository),
            tag: tag.map(String::from),
            digest: digest.map(String::from),
        }
    }

    /// Whether the repository is all that it asks for.
    pub(crate) fn is_any_version(&self) -> bool {
        self.tag.is_none() && self.digest.is_none()
    }

    pub(crate) fn is_in(&self, object: Json<'_>) -> bool {
        let mut is_found = false;
        each_container(object, MAX_DEPTH, &mut |container, image| {
            let is_running =
                || self.digest.is_some() && running_digest(object, container) == self.digest;
            // With a digest, the runtime ignores the tag. With neither, it takes `latest`.
            let tag = image.tag.as_deref().or(image.digest.is_none().then_some("latest"));
            is_found |= (self.repository.is_none() || self.repository == image.repository)
                && match &self.digest {
                    Some(_) => self.digest == image.digest || is_running(),
                    None => self.tag.is_none() || self.tag.as_deref() == tag,
                };
        });
        is_found
    }
}

pub(crate) fn repositories(object: Json<'_>) -> Vec<String> {
    let mut all = Vec::new();
    if memchr::memmem::find(object.bytes(), b"ontainers\"").is_some() {
        each_container(object, MAX_DEPTH, &mut |_, image| all.extend(image.repository));
    }
    all
}

/// Finds the pod specs of any kind, by their lists of containers.
fn each_container<'a>(json: Json<'a>, depth: usize, visit: &mut impl FnMut(Json<'a>, Image)) {
    let Some(deeper) = depth.checked_sub(1) else { return };
    for (key, value) in json.entries() {
        let key = key.as_str().unwrap_or_default();
        if CONTAINERS.contains(&&*key) {
            for container in value.elements() {
                container
                    .str("image")
                    .into_iter()
                    .for_each(|it| visit(container, Image::read(&it)));
            }
        } else if !matches!(&*key, "metadata" | "status" | "volumes" | "tolerations") {
            each_container(value, deeper, visit);
        }
    }
    json.elements().for_each(|element| each_container(element, deeper, visit));
}

/// What a pod's status says that the container runs.
fn running_digest(pod: Json<'_>, container: Json<'_>) -> Option<String> {
    let lists = STATUSES.into_iter().filter_map(|list| pod.at(&["status", list]));
    let status =
        lists.flat_map(Json::elements).find(|it| it.str("name") == container.str("name"))?;
    Image::read(&status.str("imageID")?).digest
}

impl fmt::Display for Image {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        [("", &self.repository), (":", &self.tag), ("@", &self.digest)].into_iter().try_for_each(
            |(mark, part)| part.iter().try_for_each(|part| write!(out, "{mark}{part}")),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_image_is_found_by_repository_tag_or_digest() {
        let [a, b] = ["a", "b"].map(|it| format!("sha256:{}", it.repeat(64)));
        for (wanted, has, is_found) in [
            ("nginx", "docker.io/library/nginx:1.27", true),
            ("docker.io/nginx", &format!("nginx@{a}"), true),
            ("nginx:1.27", &format!("index.docker.io/library/nginx:1.27@{a}"), true),
            ("nginx:latest", "nginx", true),
            ("nginx:latest", &format!("nginx@{a}"), false),
            ("nginx:1.2", "nginx:1.27", false),
            ("nginx", "ghcr.io/nginx", false),
            ("nginx", "bitnami/nginx", false),
            ("localhost:5000/app", "localhost:5000/app:2", true),
            (&a, &format!("ghcr.io/app@{a}"), true),
            (&format!("redis@{a}"), &format!("nginx@{a}"), false),
            (&b, "nginx:1.27", true),
            (&a, "nginx:1.27", false),
        ] {
            let status = json!({"initContainerStatuses": [{"name": "c", "imageID": format!("docker-pullable://nginx@{b}")}]});
            let spec = json!({"jobs": [{"template": {"spec": {"initContainers": [{"name": "c", "image": has}]}}}]});
            let object = json!({"spec": spec, "status": status}).to_string();
            let image = Image::parse(wanted).unwrap();
            assert_eq!(image.is_in(Json::new(object.as_bytes())), is_found, "{wanted} in {has}");
        }
    }

    #[test]
    fn what_is_no_reference_is_refused() {
        for text in
            ["", "nginx:", "ngin*", "sha256:abc", "https://ghcr.io/app", "a b", "nginx@1.27"]
        {
            assert!(Image::parse(text).is_err(), "{text}");
        }
    }
}
