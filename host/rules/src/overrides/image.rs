//! Changes one part of `registry/repository:tag@digest`.

use super::{Component, ImageOverrider, Operator};

const MAX_TAG_LENGTH: usize = 128;

pub fn edit(image: &str, overrider: &ImageOverrider) -> Result<String, &'static str> {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let is_registry = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let (registry, rest) =
        name.split_once('/').filter(|(first, _)| is_registry(first)).unwrap_or(("", name));
    let (repository, tag) = rest.split_once(':').unwrap_or((rest, ""));
    let [mut registry, mut repository, mut tag, mut digest] =
        [registry, repository, tag, digest].map(String::from);

    let changed = |part: &str| match overrider.operator {
        Some(Operator::Add) => format!("{part}{}", overrider.value),
        Some(Operator::Replace) => overrider.value.clone(),
        Some(Operator::Remove) | None => String::new(),
    };
    match overrider.component {
        Some(Component::Registry) => registry = changed(&registry),
        Some(Component::Repository) => repository = changed(&repository),
        _ if overrider.operator == Some(Operator::Add) => tag = changed(&tag),
        // The old digest goes with the old tag: a runtime would pull by it, whatever the new tag said.
        _ => (tag, digest) = split_version(&changed("")),
    }
    if repository.is_empty() {
        return Err("leaves an image without a repository; use replace");
    }
    if overrider.component == Some(Component::Tag) && !is_version(&tag, &digest) {
        return Err(
            "gives an image something that is neither a tag nor a digest; correct its value",
        );
    }
    let mut image =
        if registry.is_empty() { repository } else { format!("{registry}/{repository}") };
    for (separator, part) in
        [(":", &tag), ("@", &digest)].into_iter().filter(|(_, part)| !part.is_empty())
    {
        image.extend([separator, part]);
    }
    Ok(image)
}

fn split_version(version: &str) -> (String, String) {
    let alone = if version.contains(':') { ("", version) } else { (version, "") };
    let (tag, digest) = version.split_once('@').unwrap_or(alone);
    (tag.into(), digest.into())
}

fn is_version(tag: &str, digest: &str) -> bool {
    let is_hash = |(_, hash): (&str, &str)| {
        hash.len() >= 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    tag.len() <= MAX_TAG_LENGTH
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        && (digest.is_empty() || digest.split_once(':').is_some_and(is_hash))
}
