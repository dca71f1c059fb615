//! What authors of plugins use: the guide, `moorline plugin`, the SDK and the examples.

mod commands;
mod examples;
mod frozen;
mod guide;
mod predicates;
mod registry;
mod verify;

use std::fs;

use anyhow::{Context, Result};
use moorline_tests::{Author, Cluster, Host, HostBuilder, objects, paths, shared_pair};
use serde_json::Value;

/// The fenced blocks of one language in one `##` section of a page.
fn code_blocks(page: &str, heading: &str, language: &str) -> Result<Vec<String>> {
    let text = fs::read_to_string(paths::workspace().join(page))?;
    let section = text.split("\n## ").find(|section| section.starts_with(heading));
    let fenced = section
        .with_context(|| format!("{page} has no section {heading}"))?
        .split("```")
        .skip(1)
        .step_by(2);
    Ok(fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(str::to_owned)
        .collect())
}

/// A namespace of its own in a shared member.
struct Pods {
    member: &'static Cluster,
    path: String,
}

impl Pods {
    fn in_namespace(namespace: &str) -> Result<Self> {
        let [member, _] = shared_pair()?;
        member.create_namespace(namespace)?;
        Ok(Self { member, path: format!("/api/v1/namespaces/{namespace}/pods") })
    }

    fn create(&self, pod: &Value) -> Result<()> {
        self.member.api().create(&self.path, pod).map(drop)
    }

    /// A host that mirrors pods with the plugins in the author's folder.
    fn host(&self, author: &Author) -> HostBuilder {
        Host::builder().member(self.member).sync("pods").plugins(author.home())
    }

    fn synced(&self, host: HostBuilder) -> Result<Host> {
        let host = host.start()?;
        host.wait_synced(self.member.name(), "pods")?;
        Ok(host)
    }

    fn get(&self, host: &Host, name: &str) -> Result<Value> {
        host.cluster(self.member.name()).get(&format!("{}/{name}", self.path))
    }

    fn names(&self, host: &Host, query: &str) -> Result<Vec<String>> {
        let pods = host.fleet().items(&format!("{}?{query}", self.path))?;
        Ok(pods.iter().map(|pod| objects::name(pod).to_owned()).collect())
    }
}
