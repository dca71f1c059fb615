//! The names that `--sync` takes.

use anyhow::{Result, ensure};
use moorline_core::resource::ResourceInfo;
use moorline_core::resource::is_built_in_group;
use moorline_core::text;
use std::collections::BTreeSet;

/// Returns it in lower case.
pub fn check(name: &str) -> Result<String> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    ensure!(
        name == "*" || name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label),
        "--sync has `{}`, which is not a resource's name; write one like pods, deployments.apps, *.example.com or *",
        text::printable(name)
    );
    Ok(name.to_lowercase())
}

/// Reads a name as kubectl does: a plural, singular or short name, then perhaps a group, or a version and a group.
pub fn find<'a>(name: &str, served: &'a [ResourceInfo]) -> Vec<&'a ResourceInfo> {
    if let Some(suffix) = name.strip_prefix('*') {
        return served.iter().filter(|info| info.id.qualified_name().ends_with(suffix)).collect();
    }
    let (word, place) = name.split_once('.').unwrap_or((name, ""));
    let is_called = |info: &&ResourceInfo| {
        is_called(info, word) || info.short_names.iter().any(|short| short == word)
    };
    let is_placed = |info: &&ResourceInfo| {
        info.id.group == place || place.split_once('.') == Some((&info.id.version, &info.id.group))
    };
    let found: Vec<_> = served.iter().filter(is_called).filter(is_placed).collect();
    if found.is_empty() && place.is_empty() {
        served.iter().filter(is_called).collect()
    } else {
        found
    }
}

pub fn is_called(info: &ResourceInfo, word: &str) -> bool {
    [&info.id.plural, &info.singular, &info.kind].iter().any(|own| own.eq_ignore_ascii_case(word))
}

pub fn nearest(name: &str, served: &[ResourceInfo]) -> Option<String> {
    let spellings = served.iter().flat_map(|info| {
        [info.id.qualified_name(), info.id.plural.clone(), format!("*.{}", info.id.group)]
    });
    // In a long group, any two short names would pass for a typo of each other.
    let word = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    text::nearest(
        name,
        spellings.filter(|spelling| text::nearest(&word(name), [word(spelling)]).is_some()),
    )
}

/// Leaves out a built-in kind's alpha and beta versions if `found` has a stable one. They are deprecated then, and a
/// request for one shows in the member's metrics, for which some providers refuse to upgrade it.
pub fn without_prereleases(mut found: Vec<&ResourceInfo>) -> Vec<&ResourceInfo> {
    let is_built_in = |info: &ResourceInfo| is_built_in_group(&info.id.group);
    let is_stable =
        |info: &ResourceInfo| !["alpha", "beta"].iter().any(|it| info.id.version.contains(it));
    let stable = found.iter().filter(|info| is_built_in(info) && is_stable(info));
    let stable: BTreeSet<_> = stable.map(|info| &info.kind).collect();
    found.retain(|info| !is_built_in(info) || is_stable(info) || !stable.contains(&info.kind));
    found
}
