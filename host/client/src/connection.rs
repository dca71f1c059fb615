//! Members: how they are defined, named, reached and judged healthy.
//!
//! This module knows nothing of what is read from a member.
//!
//! # Guarantees
//!
//! - A broken file or context spoils only itself.
//! - No message holds a token, a key, a password or an exec plugin's output.
//! - A request that a member may have acted on is never sent again from here. Retrying is the caller's decision.
//! - After an answer with `Retry-After`, the next request for that path waits so long.

mod access;
mod client;
mod cluster_check;
mod credentials;
mod dial;
mod exec;
pub mod health;
mod in_cluster;
mod kubeconfig;
mod kubeconfig_section;
mod monitor;
mod name;
mod pool;
mod retry_after;
mod splice;
mod tunnel;
mod upgrade;

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use moorline_core::text::printable;

pub use self::access::{Access, Material};
pub use self::client::Connection;
pub(crate) use self::client::TakesGzip;
pub use self::exec::Exec;
pub use self::health::{Failure, ProbeError};
pub use self::in_cluster::{from_service_account, own_namespace};
pub use self::kubeconfig::Kubeconfig;
pub use self::monitor::Monitor;
pub use self::name::member_name;
pub use self::splice::splice;
pub use self::tunnel::{AGENT_PROBE, Stream, Target, Tunnel, Tunnels};

/// One member, as a kubeconfig context describes it.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    /// The API server's URL, or empty if the context has none that can be used.
    pub server: String,
    pub connection: Result<Connection, String>,
}

pub struct Contexts {
    pub definitions: Vec<Definition>,
    /// False if some file gave none, so that members may be missing.
    pub is_complete: bool,
}

/// Reads every context of these files, or of those that kubectl would use if there are none. It blocks.
///
/// A file that cannot be used is logged and passed over, unless no other has a context. So a member's absence from
/// the result does not show that it was removed.
pub fn load(paths: &[PathBuf]) -> Result<Contexts> {
    let from_environment = paths.is_empty();
    let paths = if from_environment { default_paths()? } else { paths.to_vec() };
    let mut files = Vec::new();
    let mut problems = Vec::new();
    for path in &paths {
        match Kubeconfig::read(path) {
            Ok(file) => files.push(file),
            Err(error) => problems.push(printable(&format!(
                "cannot use the kubeconfig {}: {error:#}",
                path.display()
            ))),
        }
    }
    if files.iter().all(|file| file.contexts().next().is_none()) {
        problems.extend(files.iter().map(|file| {
            format!(
                "the kubeconfig {} has no contexts; add one, or pass another --kubeconfig",
                file.origin()
            )
        }));
        bail!("{}", problems.join("\n"));
    }
    let is_complete =
        problems.is_empty() && files.iter().all(|file| file.contexts().next().is_some());
    for problem in problems {
        tracing::error!("{problem}");
    }
    // kubectl merges the files of $KUBECONFIG. Files given one by one never lend each other credentials.
    let definitions = define(&files, if from_environment { &files } else { &[] });
    Ok(Contexts { definitions, is_complete })
}

fn default_paths() -> Result<Vec<PathBuf>> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let paths: Vec<_> =
        env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if !paths.is_empty() {
        return Ok(paths);
    }
    let home = env::home_dir()
        .context("there is no home folder to find a kubeconfig in; pass --kubeconfig")?;
    Ok(vec![home.join(".kube/config")])
}

/// A context that wants a member's name.
struct Claim {
    described: String,
    context: String,
    access: Result<Access, String>,
}

fn define(files: &[Kubeconfig], shared: &[Kubeconfig]) -> Vec<Definition> {
    let mut claims = BTreeMap::<String, Vec<Claim>>::new();
    for file in files {
        for context in file.contexts() {
            let access = file.access(context, shared).map_err(|error| format!("{error:#}"));
            let rivals = claims.entry(member_name(context)).or_default();
            if !rivals.iter().any(|rival| rival.context == context && rival.access == access) {
                let described = format!("context `{context}` of {}", file.origin());
                rivals.push(Claim { described, context: context.to_owned(), access });
            }
        }
    }
    claims.into_iter().map(|(name, claims)| settle(name, claims)).collect()
}

/// Neither side of a clash gets the name: what is stored under it could be the other's.
fn settle(name: String, claims: Vec<Claim>) -> Definition {
    let (server, connection) = match <[Claim; 1]>::try_from(claims) {
        Ok([Claim { described, access, .. }]) => {
            let server = access.as_ref().ok().and_then(|access| access.url().ok());
            let connection = access
                .and_then(|access| Connection::new(access).map_err(|error| format!("{error:#}")));
            (server, connection.map_err(|cause| format!("cannot use {described}: {cause}")))
        }
        Err(claims) => {
            let all =
                claims.into_iter().map(|claim| claim.described).collect::<Vec<_>>().join(" and ");
            (
                None,
                Err(format!(
                    "{all} would share the member name `{name}`; rename one with `kubectl config rename-context`"
                )),
            )
        }
    };
    let server =
        server.map(|url| url.to_string().trim_end_matches('/').to_owned()).unwrap_or_default();
    Definition { name, server, connection: connection.map_err(|message| printable(&message)) }
}

#[cfg(test)]
mod tests;
