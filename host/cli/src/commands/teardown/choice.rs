//! Checks which namespaces and clusters were asked for, before any is touched.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use moorline_client::connection::{self, Definition, Kubeconfig, member_name};
use moorline_core::text::{nearest, printable};

pub fn namespace(name: &str) -> Result<String, &'static str> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if !(1..=63).contains(&name.len()) || !name.bytes().all(is_plain) {
        return Err(
            "a namespace's name has up to 63 small letters, digits and dashes; put a space between several",
        );
    }
    if name == "default" || name.starts_with("kube-") {
        return Err(
            "`default` and the system's `kube-*` namespaces are never torn down; leave it out",
        );
    }
    Ok(name.to_owned())
}

/// The contexts that are `chosen`, by their own names or as members, or else all. It blocks.
pub fn clusters(kubeconfigs: &[PathBuf], chosen: Option<&[String]>) -> Result<Vec<Definition>> {
    ensure!(!kubeconfigs.is_empty(), "name the clusters' kubeconfig with --kubeconfig");
    // The host would pass over such a file, and with it over clusters that were meant.
    for path in kubeconfigs {
        Kubeconfig::read(path)
            .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?;
    }
    let mut members = connection::load(kubeconfigs)?.definitions;
    let Some(chosen) = chosen else { return Ok(members) };
    let known: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
    if let Some(unknown) = chosen.iter().find(|name| !known.contains(&member_name(name))) {
        let hint = match nearest(unknown, &known) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("it has {}", known.join(", ")),
        };
        bail!(
            "the kubeconfig has no cluster `{}`, so nothing was deleted; {hint}",
            printable(unknown)
        );
    }
    members.retain(|member| chosen.iter().any(|name| member_name(name) == member.name));
    Ok(members)
}
