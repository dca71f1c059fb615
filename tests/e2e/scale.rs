//! PostgreSQL as storage, and several hosts on it.

mod bad_input;
mod faults;
mod hosts;
mod leader_election;
mod lookups;
mod sinks;
mod storage;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use moorline_tests::{
    Api, Cluster, Database, Host, HostBuilder, Installation, Postgres, eventually, objects, paths,
    stdout_of,
};
use serde_json::{Value, json};

/// The ConfigMaps of a namespace that one test has to itself.
#[derive(Clone)]
struct Maps {
    namespace: &'static str,
    path: String,
}

/// The data of each ConfigMap, by member and name.
type Contents = BTreeMap<(String, String), Value>;

impl Maps {
    fn new(namespace: &'static str, clusters: &[&Cluster]) -> Result<Self> {
        clusters.iter().try_for_each(|cluster| cluster.create_namespace(namespace))?;
        Ok(Self { namespace, path: format!("/api/v1/namespaces/{namespace}/configmaps") })
    }

    fn create(&self, cluster: &Cluster, name: &str) -> Result<()> {
        cluster
            .api()
            .create(&self.path, &objects::config_map(name, json!({"value": name})))
            .map(drop)
    }

    fn delete(&self, cluster: &Cluster, name: &str) -> Result<()> {
        cluster.api().delete(&format!("{}/{name}", self.path)).map(drop)
    }

    fn revision(&self, host: &Host) -> Result<u64> {
        objects::revision(&host.fleet().get(&self.path)?)
    }

    fn watch_from(&self, api: &Api, revision: u64) -> Result<moorline_tests::Watch> {
        api.watch(&format!("{}?resourceVersion={revision}", self.path))
    }

    fn in_members(&self, members: &[(&str, &Cluster)]) -> Result<Contents> {
        let mut all = Contents::new();
        for (member, cluster) in members {
            let items = cluster.api().items(&self.path)?;
            all.extend(items.iter().map(|item| {
                (((*member).into(), objects::name(item).into()), item["data"].clone())
            }));
        }
        Ok(all)
    }

    /// Waits until the host serves just what the members have.
    fn wait_equal(&self, host: &Host, members: &[(&str, &Cluster)]) -> Result<()> {
        eventually("storage equals the members", || {
            let stored = contents(&host.fleet().items(&self.path)?);
            let real = self.in_members(members)?;
            ensure!(stored == real, "it has {stored:?}, not {real:?}");
            Ok(())
        })
    }

    fn assert_expired(&self, host: &Host, revision: u64) -> Result<()> {
        let event = self.watch_from(&host.fleet(), revision)?.event()?;
        ensure!(
            event.kind == "ERROR" && event.object["code"] == 410,
            "revision {revision} gave {event:?}"
        );
        Ok(())
    }
}

fn key_of(object: &Value) -> (String, String) {
    (objects::member(object).into(), objects::name(object).into())
}

fn contents(items: &[Value]) -> Contents {
    items.iter().map(|item| (key_of(item), item["data"].clone())).collect()
}

fn installation() -> Result<(Installation, Database)> {
    let database = Postgres::shared()?.database()?;
    Ok((Installation::new(&paths::moorline()?, &database.url())?, database))
}

fn wait_status(host: &Host, words: &[&str]) -> Result<()> {
    eventually(&format!("status says {words:?}"), || {
        let status = stdout_of(&mut host.command(&["status"]))?;
        ensure!(
            status.lines().any(|line| words.iter().all(|word| line.contains(word))),
            "it says {status}"
        );
        Ok(())
    })
}

fn declare_all(
    installation: &Installation,
    members: &[(&str, &Cluster)],
    maps: &Maps,
) -> Result<()> {
    members.iter().try_for_each(|(name, cluster)| {
        installation.declare(name, &cluster.member(), maps.namespace)
    })
}

fn start_together<const N: usize>(host: &HostBuilder) -> Result<[Host; N]> {
    let started = std::thread::scope(|scope| {
        let starting = [(); N].map(|()| scope.spawn(|| host.start()));
        starting
            .into_iter()
            .map(|thread| thread.join().expect("it does not panic"))
            .collect::<Result<Vec<_>>>()
    });
    started?.try_into().map_err(|_| anyhow!("a host is missing"))
}

/// Waits until exactly one of the hosts leads, by its own log and by all their statuses. Returns its index.
fn wait_leader(hosts: &[&Host]) -> Result<usize> {
    eventually("one host leads", || {
        let leads = |index: &usize| {
            let log = hosts[*index].log();
            log.rfind("this host leads") > log.rfind("this host no longer leads")
        };
        let leaders: Vec<_> = (0..hosts.len()).filter(leads).collect();
        ensure!(leaders.len() == 1, "the leaders are {leaders:?}");
        let name = hosts[leaders[0]].name()?;
        for host in hosts {
            ensure!(host.peers()?.get(&name).is_some_and(|status| status["leads"] == true));
        }
        Ok(leaders[0])
    })
}

/// Waits until the leader has written each member's host to the hub.
fn wait_reported(installation: &Installation, owners: &BTreeMap<String, String>) -> Result<()> {
    eventually("the hub's status names each member's host", || {
        for (member, owner) in owners {
            let status = &installation.hub.api().get(&Installation::member_path(member))?["status"];
            ensure!(status["host"] == *owner, "{member} has {status}");
        }
        Ok(())
    })
}
