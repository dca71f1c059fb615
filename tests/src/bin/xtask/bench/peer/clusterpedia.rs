//! Runs Clusterpedia's two programs on loopback, on SQLite in WAL mode, with a hub of their own that is not counted.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{
    Api, Authority, Cluster, Port, Process, Usage, eventually, kubeconfig, objects, paths,
};
use nix::sys::signal::Signal;
use serde_json::json;

use super::contender::{Contender, MIRRORED};

const GROUP: &str = "cluster.clusterpedia.io";
const VERSION: &str = "v1alpha2";
const PAGED: &str = "--feature-gates=StreamHandlePaginatedListForResourceSync=true,\
                     ForcePaginatedListForResourceSync=true";

pub struct Programs {
    manager: PathBuf,
    server: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    Default,
    /// With both of its gates for paginated lists.
    Paged,
}

pub struct Clusterpedia<'a> {
    member: &'a Cluster,
    processes: Vec<Process>,
    manager: Command,
    server: Command,
    api: Api,
    dir: PathBuf,
    hub: Cluster,
    _ports: [Port; 2],
}

impl Programs {
    pub fn find(dir: &Path) -> Result<Self> {
        let find = |name| {
            let path = path::absolute(dir.join(name))?;
            ensure!(
                path.is_file(),
                "--clusterpedia names {}, which has no `{name}`",
                dir.display()
            );
            Ok(path)
        };
        Ok(Self { manager: find("clustersynchro-manager")?, server: find("apiserver")? })
    }
}

impl<'a> Clusterpedia<'a> {
    /// It starts here, so its start does not count towards the first sync.
    pub fn new(programs: &Programs, listing: Listing, member: &'a Cluster) -> Result<Self> {
        let hub = start_hub()?;
        let dir = paths::scratch("clusterpedia")?;
        let authority = Authority::new("peer")?;
        let ports = [Port::reserve()?, Port::reserve()?];
        let identity = authority.loopback_server()?;
        fs::create_dir(dir.join("sql"))?;
        let dsn = format!("file:{}/sql/peer.db?_journal_mode=WAL", dir.display());
        fs::write(dir.join("storage.json"), json!({"type": "sqlite", "dsn": dsn}).to_string())?;
        fs::write(dir.join("tls.crt"), identity.certificate)?;
        fs::write(dir.join("tls.key"), identity.key)?;

        let [mut manager, mut server] = [&programs.manager, &programs.server].map(|program| {
            let mut command = Command::new(program);
            command.env_clear().current_dir(&dir).arg("--storage-config=storage.json");
            command.arg("--kubeconfig").arg(hub.kubeconfig());
            command
        });
        // With an election, a restart would also wait for the old lease to run out.
        manager.args(["--leader-elect=false", "--metrics-host=127.0.0.1"]);
        manager.arg(format!("--metrics-port={}", ports[0].number));
        manager.args((listing == Listing::Paged).then_some(PAGED));
        server.args(["--bind-address=127.0.0.1", "--authentication-skip-lookup"]);
        server.args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"]);
        server.arg(format!("--secure-port={}", ports[1].number));
        for flag in ["--authentication-kubeconfig", "--authorization-kubeconfig"] {
            server.arg(flag).arg(hub.kubeconfig());
        }
        let api = Api::new(&format!("https://127.0.0.1:{}", ports[1].number), &authority.pem())?;
        let api = api.with_token(hub.token());
        let mut peer =
            Self { member, processes: Vec::new(), manager, server, api, dir, hub, _ports: ports };
        // One after the other, since each creates the table if it is missing.
        peer.start_server()?;
        peer.start_manager()?;
        Ok(peer)
    }

    fn start_manager(&mut self) -> Result<()> {
        self.processes.push(Process::spawn(&mut self.manager, &self.dir.join("manager.log"))?);
        Ok(())
    }

    fn start_server(&mut self) -> Result<()> {
        let mut server = Process::spawn(&mut self.server, &self.dir.join("apiserver.log"))?;
        server
            .wait_until("Clusterpedia serves", || self.api.get("/apis/clusterpedia.io/v1beta1"))?;
        self.processes.push(server);
        Ok(())
    }
}

impl Contender for Clusterpedia<'_> {
    fn join(&mut self) -> Result<()> {
        let resources =
            MIRRORED.map(|(group, plural)| json!({"group": group, "resources": [plural]}));
        let access = BASE64_STANDARD.encode(kubeconfig(&[self.member.member()]));
        let cluster = json!({
            "apiVersion": format!("{GROUP}/{VERSION}"), "kind": "PediaCluster",
            "metadata": {"name": self.member.name()},
            "spec": {"kubeconfig": access, "syncResources": resources},
        });
        self.hub.api().create(&format!("/apis/{GROUP}/{VERSION}/pediaclusters"), &cluster).map(drop)
    }

    fn fleet(&self) -> Result<Api> {
        Ok(self.api.at("/apis/clusterpedia.io/v1beta1/resources"))
    }

    fn usage(&self) -> Result<Usage> {
        self.processes.iter().map(Process::usage).sum()
    }

    /// Without its log, which keeps the size that it reached in the first sync.
    fn disk_bytes(&self) -> Result<u64> {
        Ok(fs::metadata(self.dir.join("sql/peer.db"))?.len())
    }

    fn stop(&mut self) -> Result<()> {
        self.processes.drain(..).try_for_each(|mut process| {
            process.signal(Signal::SIGTERM)?;
            process.wait().map(drop)
        })
    }

    fn start_again(&mut self) -> Result<()> {
        self.start_manager()?;
        self.start_server()
    }
}

/// With definitions that keep any field, so that they suit any release of the peer.
fn start_hub() -> Result<Cluster> {
    let hub = Cluster::start("peer-hub")?;
    for (kind, plural) in
        [("PediaCluster", "pediaclusters"), ("ClusterSyncResources", "clustersyncresources")]
    {
        let mut crd = objects::crd(GROUP, kind);
        crd["metadata"]["name"] = format!("{plural}.{GROUP}").into();
        let spec = &mut crd["spec"];
        (spec["scope"], spec["names"]["plural"]) = ("Cluster".into(), plural.into());
        spec["versions"][0]["name"] = VERSION.into();
        spec["versions"][0]["subresources"] = json!({"status": {}});
        hub.install_crd(&crd)?;
    }
    eventually("the hub lists the group", || hub.api().get(&format!("/apis/{GROUP}/{VERSION}")))?;
    Ok(hub)
}
