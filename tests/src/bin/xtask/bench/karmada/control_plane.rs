//! Runs the four programs that Karmada needs to propagate, on loopback, with one replica each and no leader election.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::aggregation::aggregating_hub;
use moorline_tests::{Api, Authority, Cluster, Port, Process, Usage, eventually, paths, stdout_of};
use serde_json::json;

const PROGRAMS: [&str; 4] = ["aggregated-apiserver", "webhook", "controller-manager", "scheduler"];
/// Where its `make` leaves them.
const BUILT: &str = "_output/bin/linux";
const CRDS: &str = "charts/karmada/_crds/bases";
const WEBHOOKS: &str = "artifacts/deploy/webhook-configuration.yaml";
const WEBHOOK_HOST: &str = "karmada-webhook.karmada-system.svc:443";
const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";
const NO_LISTENERS: [&str; 2] = ["--metrics-bind-address=0", "--health-probe-bind-address=0"];
const LIFTED_FOR_THE_HUB: [&str; 2] = ["--kube-api-qps=10000", "--kube-api-burst=10000"];
const LIFTED_FOR_CONTROLLERS: [&str; 7] = [
    "--cluster-api-qps=10000",
    "--cluster-api-burst=10000",
    "--rate-limiter-qps=10000",
    "--rate-limiter-bucket-size=10000",
    "--concurrent-resource-template-syncs=32",
    "--concurrent-resourcebinding-syncs=32",
    "--concurrent-work-syncs=32",
];

pub struct Checkout {
    root: PathBuf,
    built: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limits {
    Default,
    Lifted,
}

pub struct ControlPlane {
    processes: Vec<Process>,
    dir: PathBuf,
    authority: Authority,
    ports: Vec<Port>,
}

impl Checkout {
    pub fn find(dir: &Path) -> Result<Self> {
        let root = path::absolute(dir)?;
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let checkout = Self { built: root.join(BUILT).join(architecture), root };
        let sources = [CRDS, WEBHOOKS].map(|path| checkout.root.join(path));
        for path in PROGRAMS.map(|name| checkout.program(name)).iter().chain(&sources) {
            ensure!(path.exists(), "--karmada names a folder that lacks {}", path.display());
        }
        Ok(checkout)
    }

    fn program(&self, name: &str) -> PathBuf {
        self.built.join(format!("karmada-{name}"))
    }

    fn command(&self, name: &str, hub: &Cluster, limits: Limits) -> Command {
        let mut command = Command::new(self.program(name));
        command.env_clear().arg("--kubeconfig").arg(hub.kubeconfig());
        command.args(LIFTED_FOR_THE_HUB.iter().filter(|_| limits == Limits::Lifted));
        command
    }
}

impl ControlPlane {
    /// Returns it with its hub, once it has found the members ready. Each of `flags` comes with its program's name.
    pub fn start(
        checkout: &Checkout,
        limits: Limits,
        flags: &[(&str, &str)],
        members: &[Cluster],
    ) -> Result<(Cluster, Self)> {
        let hub = aggregating_hub("hub")?;
        ["karmada-system", "karmada-cluster"]
            .into_iter()
            .try_for_each(|it| hub.create_namespace(it))?;
        for verb in [&["create"][..], &["wait", "--for=condition=Established"]] {
            stdout_of(hub.kubectl()?.command(verb).arg("-Rf").arg(checkout.root.join(CRDS)))?;
        }
        let dir = paths::scratch("karmada")?;
        let authority = Authority::new("peer")?;
        let identity = authority.loopback_server()?;
        fs::write(dir.join("tls.crt"), identity.certificate)?;
        fs::write(dir.join("tls.key"), identity.key)?;
        let mut own = Self { processes: Vec::new(), dir, authority, ports: Vec::new() };
        let [server, webhook, mut manager, mut scheduler] = PROGRAMS.map(|name| {
            let mut command = checkout.command(name, &hub, limits);
            command.args(flags.iter().filter(|it| it.0 == name).map(|it| it.1));
            command
        });
        own.serve_clusters(server, &hub)?;
        own.admit(webhook, checkout, &hub)?;

        manager.arg("--leader-elect=false").args(NO_LISTENERS);
        manager.args(LIFTED_FOR_CONTROLLERS.iter().filter(|_| limits == Limits::Lifted));
        own.spawn("controller-manager", manager)?;
        scheduler.arg("--leader-elect=false");
        for flag in ["--metrics-bind-address", "--health-probe-bind-address"] {
            scheduler.arg(format!("{flag}=127.0.0.1:{}", own.port()?));
        }
        own.spawn("scheduler", scheduler)?;
        members.iter().try_for_each(|member| join(&hub, member))?;
        Ok((hub, own))
    }

    pub fn usage(&self) -> Result<Usage> {
        self.processes.iter().map(Process::usage).sum()
    }

    fn serve_clusters(&mut self, mut server: Command, hub: &Cluster) -> Result<()> {
        let port = self.port()?;
        server.args(["--bind-address=127.0.0.1", &format!("--secure-port={port}")]);
        server.args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"]);
        server.args(["--etcd-servers", hub.etcd_url()]);
        for flag in ["--authentication-kubeconfig", "--authorization-kubeconfig"] {
            server.arg(flag).arg(hub.kubeconfig());
        }
        let service = json!({
            "metadata": {"name": "clusters"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        hub.api().create("/api/v1/namespaces/karmada-system/services", &service)?;
        let registration = json!({
            "metadata": {"name": "v1alpha1.cluster.karmada.io"},
            "spec": {
                "group": "cluster.karmada.io", "version": "v1alpha1", "insecureSkipTLSVerify": true,
                "groupPriorityMinimum": 2000, "versionPriority": 10,
                "service": {"namespace": "karmada-system", "name": "clusters", "port": port},
            },
        });
        let direct = self.client(port)?.with_token(hub.token());
        self.spawn("aggregated-apiserver", server)?
            .wait_until("it serves", || direct.get(CLUSTERS))?;
        hub.api().create("/apis/apiregistration.k8s.io/v1/apiservices", &registration)?;
        eventually("the hub serves Clusters", || hub.api().get(CLUSTERS)).map(drop)
    }

    fn admit(&mut self, mut webhook: Command, checkout: &Checkout, hub: &Cluster) -> Result<()> {
        let port = self.port()?;
        webhook.args([
            "--bind-address=127.0.0.1",
            &format!("--secure-port={port}"),
            "--cert-dir=.",
        ]);
        webhook.args(NO_LISTENERS);
        let direct = self.client(port)?;
        self.spawn("webhook", webhook)?.wait_until("it serves", || direct.raw("/readyz"))?;
        let configuration = fs::read_to_string(checkout.root.join(WEBHOOKS))?
            .replace(WEBHOOK_HOST, &format!("127.0.0.1:{port}"))
            .replace("{{caBundle}}", &BASE64_STANDARD.encode(self.authority.pem()));
        ensure!(
            configuration.matches("https://").count()
                == configuration.matches("https://127.0.0.1:").count(),
            "{WEBHOOKS} names another host than {WEBHOOK_HOST}"
        );
        let file = self.dir.join("webhooks.yaml");
        fs::write(&file, configuration)?;
        stdout_of(hub.kubectl()?.command(&["create", "-f"]).arg(file)).map(drop)
    }

    fn spawn(&mut self, name: &str, mut command: Command) -> Result<&mut Process> {
        let log = self.dir.join(format!("{name}.log"));
        Ok(self.processes.push_mut(Process::spawn(command.current_dir(&self.dir), &log)?))
    }

    fn port(&mut self) -> Result<u16> {
        Ok(self.ports.push_mut(Port::reserve()?).number)
    }

    fn client(&self, port: u16) -> Result<Api> {
        Api::new(&format!("https://127.0.0.1:{port}"), &self.authority.pem())
    }
}

/// In push mode, with the member's administrator's token.
fn join(hub: &Cluster, member: &Cluster) -> Result<()> {
    let name = member.name();
    let access = member.member().cluster;
    let data = json!({
        "token": BASE64_STANDARD.encode(member.token()),
        "caBundle": access["certificate-authority-data"],
    });
    let secret = json!({"metadata": {"name": name}, "data": data});
    hub.api().create("/api/v1/namespaces/karmada-cluster/secrets", &secret)?;
    let cluster = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name},
        "spec": {
            "id": name, "syncMode": "Push", "apiEndpoint": access["server"],
            "secretRef": {"namespace": "karmada-cluster", "name": name},
        },
    });
    hub.api().create(CLUSTERS, &cluster)?;
    eventually("Karmada finds the member ready", || {
        let status = hub.api().get(&format!("{CLUSTERS}/{name}"))?["status"].take();
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
        ensure!(is_ready && status["apiEnablements"].is_array(), "{}", status["conditions"]);
        Ok(())
    })
}
