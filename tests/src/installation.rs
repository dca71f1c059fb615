//! A hub and a database for several hosts.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Cluster, Host, HostBuilder, Member, eventually, objects};

const MEMBERS: &str = "/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters";

pub struct Installation {
    pub hub: Cluster,
    /// Describes one more host.
    pub host: HostBuilder,
}

impl Installation {
    pub const NAMESPACE: &str = "clusterpedia-system";

    pub fn new(program: &Path, database_url: &str) -> Result<Self> {
        let hub = Cluster::start("hub")?;
        hub.install_hub_crds(program)?;
        hub.create_namespace(Self::NAMESPACE)?;
        let host = Host::builder()
            .program(program)
            .database(database_url)
            .env("MOORLINE_HUB", hub.kubeconfig());
        Ok(Self { hub, host })
    }

    /// Declares a member whose ConfigMaps in one namespace are mirrored.
    pub fn declare(&self, name: &str, member: &Member, namespace: &str) -> Result<()> {
        let spec = json!({
            "apiserver": member.cluster["server"],
            "caData": member.cluster["certificate-authority-data"],
            "tokenData": BASE64_STANDARD.encode(member.user["token"].as_str().context("it has no token")?),
            "namespaces": [namespace],
            "syncResources": [{"group": "", "resources": ["configmaps"]}],
        });
        let object = json!({
            "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": {"name": name}, "spec": spec,
        });
        self.hub.api().create(MEMBERS, &object).map(drop)
    }

    pub fn member_path(name: &str) -> String {
        format!("{MEMBERS}/{name}")
    }

    /// Waits until these hosts, and no others, have even shares of `count` members that all sync, and each says so.
    /// Returns each member's host.
    pub fn wait_spread(hosts: &[&Host], count: usize) -> Result<BTreeMap<String, String>> {
        let names = hosts.iter().map(|host| host.name()).collect::<Result<Vec<_>>>()?;
        eventually("the members are spread evenly", || {
            let owners = hosts[0].owners()?;
            let shares: Vec<_> = names
                .iter()
                .map(|name| owners.values().filter(|owner| *owner == name).count())
                .collect();
            let is_even = shares
                .iter()
                .all(|share| (count / hosts.len()..=count.div_ceil(hosts.len())).contains(share));
            ensure!(is_even && shares.iter().sum::<usize>() == count, "they are at {owners:?}");
            for host in hosts {
                ensure!(host.owners()? == owners, "the hosts disagree");
                owners.keys().try_for_each(|member| host.check_synced(member, "configmaps"))?;
            }
            Ok(owners)
        })
    }
}

impl Host {
    /// The status of each host that this one knows to be alive.
    pub fn peers(&self) -> Result<BTreeMap<String, Value>> {
        let hosts = self.api().items("/apis/moorline.io/v1alpha1/hosts")?;
        Ok(hosts.iter().map(|host| (objects::name(host).into(), host["status"].clone())).collect())
    }

    /// Its name among several hosts.
    pub fn name(&self) -> Result<String> {
        eventually("the host names itself", || {
            Ok(self
                .peers()?
                .into_iter()
                .find(|(_, status)| status["local"] == true)
                .context("it does not")?
                .0)
        })
    }

    /// Each member's host, as this one sees it; empty for none.
    pub fn owners(&self) -> Result<BTreeMap<String, String>> {
        let owner = |member: &Value| {
            (
                objects::name(member).into(),
                member["status"]["host"].as_str().unwrap_or_default().into(),
            )
        };
        Ok(self.api().items(MEMBERS)?.iter().map(owner).collect())
    }
}
