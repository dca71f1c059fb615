//! Refuses a mistyped policy, Bundle or member. No server would, and the other files would go out without it.

use anyhow::{Result, bail};
use moorline_core::id::Id;
use moorline_core::text::{edit_distance, printable};
use moorline_rules::policy::{OWN_KINDS, is_own_group};

const MAX_EDIT_DISTANCE: usize = 2;

pub fn check(id: &Id) -> Result<()> {
    let is_near = |typed: &str, meant: &str| {
        typed.len().abs_diff(meant.len()) <= MAX_EDIT_DISTANCE
            && edit_distance(typed, meant) <= MAX_EDIT_DISTANCE
    };
    let is_meant = |(group, kind): &&(&str, &str)| {
        is_near(&id.kind, kind) && (is_own_group(&id.group) || is_near(&id.group, group))
    };
    match OWN_KINDS.iter().find(is_meant) {
        Some((_, kind)) if *kind != id.kind => {
            bail!("there is no kind `{}`; write `{kind}`", printable(&id.kind))
        }
        Some((group, kind)) if *group != id.group => {
            bail!(
                "the group `{}` has no {kind}; write `{group}` in its `apiVersion`",
                printable(&id.group)
            )
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_nearly_one_of_our_kinds_is_refused() {
        let problem = |group: &str, kind: &str| {
            let id = Id { group: group.into(), kind: kind.into(), ..Id::of_bundle("a") };
            check(&id).err().map(|error| error.to_string()).unwrap_or_default()
        };
        for (group, kind, fix) in [
            ("policy.karmada.io", "OveridePolicy", "write `OverridePolicy`"),
            ("moorline.io", "Bundel", "write `Bundle`"),
            ("policy.karamda.io", "OverridePolicy", "write `policy.karmada.io`"),
            ("policy.karmada.io", "Bundle", "write `moorline.io`"),
        ] {
            assert!(problem(group, kind).contains(fix), "{group} {kind}");
        }
        for (group, kind) in OWN_KINDS.into_iter().chain([("trust.cert-manager.io", "Bundle")]) {
            assert_eq!(problem(group, kind), "");
        }
    }
}
