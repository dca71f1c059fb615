//! A real control plane on loopback: etcd and kube-apiserver, with no nodes and no controllers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::etcd::{Etcd, GO_SETTINGS};
use crate::pki::Authority;
use crate::port::Port;
use crate::{
    Api, AuditEvent, Kubectl, Member, Process, Snapshot, Usage, audit, eventually, kubeconfig,
    objects, paths, stdout_of, tools,
};

/// Two clusters, `east` and `west`, for all tests that do a cluster no harm. Each test keeps to a namespace and API
/// groups of its own, and to at most a few hundred objects.
pub fn shared_pair() -> Result<[&'static Cluster; 2]> {
    static PAIR: OnceLock<Result<[Cluster; 2]>> = OnceLock::new();
    let pair = PAIR.get_or_init(|| Ok([Cluster::start("east")?, Cluster::start("west")?]));
    pair.as_ref()
        .map(<[_; 2]>::each_ref)
        .map_err(|error| anyhow!("starting the shared clusters: {error:#}"))
}

pub struct ClusterBuilder {
    name: String,
    version: Option<String>,
    flags: Vec<String>,
    reports_progress: bool,
}

impl ClusterBuilder {
    /// Another Kubernetes release, such as `1.31.4`.
    pub fn version(self, version: &str) -> Self {
        Self { version: Some(version.to_owned()), ..self }
    }

    /// One more flag for kube-apiserver, as `--name=value`.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    /// Has etcd tell quiet watches its revision every second, which moves their bookmarks on.
    pub fn reporting_progress(self) -> Self {
        Self { reports_progress: true, ..self }
    }

    pub fn start(self) -> Result<Cluster> {
        let programs =
            self.version.as_deref().map_or_else(tools::kubernetes, tools::kubernetes_at)?;
        let dir = paths::scratch(&self.name)?;
        let etcd = Etcd::start(&programs.etcd, &dir, self.reports_progress)?;
        let port = Port::reserve()?;
        let authority = Authority::new(&format!("{} authority", self.name))?;
        let serving = authority.loopback_server()?;
        let accounts = rcgen::KeyPair::generate()?;
        let token = hex::encode(rand::random::<[u8; 16]>());

        let mut command = Command::new(&programs.apiserver);
        command.envs(GO_SETTINGS);
        for (flag, content) in [
            ("tls-cert-file", serving.certificate),
            ("tls-private-key-file", serving.key),
            ("client-ca-file", authority.pem()),
            ("token-auth-file", format!("{token},admin,admin,system:masters\n")),
            ("service-account-key-file", accounts.public_key_pem()),
            ("service-account-signing-key-file", accounts.serialize_pem()),
        ] {
            fs::write(dir.join(flag), content)?;
            command.arg(format!("--{flag}={}", dir.join(flag).display()));
        }
        command.args([
            format!("--etcd-servers={}", etcd.url),
            format!("--secure-port={}", port.number),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            // No controller makes the service accounts that it would demand.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        command.args(audit::enable(&dir)?).args(self.flags);

        let api = Api::new(&format!("https://127.0.0.1:{}", port.number), &authority.pem())?
            .with_token(&token);
        let mut cluster = Cluster {
            name: self.name,
            apiserver: None,
            etcd,
            command,
            port,
            dir,
            authority,
            token,
            api,
        };
        fs::write(cluster.kubeconfig(), kubeconfig(&[cluster.member()]))?;
        cluster.restart()?;
        Ok(cluster)
    }
}

/// Stopped when dropped.
pub struct Cluster {
    name: String,
    apiserver: Option<Process>,
    etcd: Etcd,
    command: Command,
    port: Port,
    dir: PathBuf,
    authority: Authority,
    token: String,
    api: Api,
}

impl Cluster {
    pub fn builder(name: &str) -> ClusterBuilder {
        ClusterBuilder {
            name: name.to_owned(),
            version: None,
            flags: Vec::new(),
            reports_progress: false,
        }
    }

    pub fn start(name: &str) -> Result<Self> {
        Self::builder(name).start()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    pub fn etcd_url(&self) -> &str {
        &self.etcd.url
    }

    /// A client with the administrator's token.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The administrator's bearer token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// The administrator's context, named as the cluster is.
    pub fn member(&self) -> Member {
        let authority = BASE64_STANDARD.encode(self.authority.pem());
        Member {
            name: self.name.clone(),
            cluster: json!({"server": self.api.url(), "certificate-authority-data": authority}),
            user: json!({"token": self.token}),
        }
    }

    /// A file that holds [`Self::member`].
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    pub fn kubectl(&self) -> Result<Kubectl> {
        Kubectl::new(&self.kubeconfig(), &self.name)
    }

    /// Fails if it exists, which shows two tests using one name.
    pub fn create_namespace(&self, name: &str) -> Result<()> {
        self.api.create("/api/v1/namespaces", &json!({"metadata": {"name": name}})).map(drop)
    }

    /// Creates a CRD and waits until it is served.
    pub fn install_crd(&self, crd: &Value) -> Result<()> {
        self.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)?;
        let (plural, group) =
            objects::name(crd).split_once('.').context("a CRD's name is PLURAL.GROUP")?;
        let version = crd["spec"]["versions"][0]["name"].as_str().context("a CRD has a version")?;
        eventually("the CRD is served", || {
            self.api.get(&format!("/apis/{group}/{version}/{plural}")).map(drop)
        })
    }

    /// Installs what `moorline crds` of this program prints, and waits until it is served.
    pub fn install_hub_crds(&self, program: &Path) -> Result<()> {
        let file = self.dir.join("crds.yaml");
        let kubectl = self.kubectl()?;
        fs::write(&file, stdout_of(Command::new(program).arg("crds"))?)?;
        stdout_of(kubectl.command(&["create", "-f"]).arg(&file))?;
        stdout_of(kubectl.command(&["wait", "--for=condition=Established", "-f"]).arg(&file))
            .map(drop)
    }

    /// A token for the new service account `kube-system/NAME`, bound to a ClusterRole `NAME` with these RBAC `rules`.
    pub fn token_with_rules(&self, name: &str, rules: Value) -> Result<String> {
        let accounts = "/api/v1/namespaces/kube-system/serviceaccounts";
        let rbac = "/apis/rbac.authorization.k8s.io/v1";
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": name}],
        });
        self.api.create(
            &format!("{rbac}/clusterroles"),
            &json!({"metadata": {"name": name}, "rules": rules}),
        )?;
        self.api.create(&format!("{rbac}/clusterrolebindings"), &binding)?;
        self.api.create(accounts, &json!({"metadata": {"name": name}}))?;
        let issued = self.api.create(&format!("{accounts}/{name}/token"), &json!({"spec": {}}))?;
        Ok(issued["status"]["token"].as_str().context("no token was issued")?.to_owned())
    }

    /// A client certificate and its key, as PEM. The group `system:masters` may do anything.
    pub fn client_certificate(&self, user: &str, group: &str) -> Result<(String, String)> {
        self.authority.client(user, group).map(|identity| (identity.certificate, identity.key))
    }

    /// Runs kube-controller-manager as the administrator until the result is dropped: all its default controllers,
    /// unless `flags` say otherwise.
    pub fn controller_manager(&self, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(tools::controller_manager()?);
        command.arg("--kubeconfig").arg(self.kubeconfig());
        command.arg("--flex-volume-plugin-dir").arg(self.dir.join("volume-plugins"));
        command.args(["--leader-elect=false", "--secure-port=0"]).args(flags);
        Process::spawn(&mut command, &self.dir.join("controller-manager.log"))
    }

    /// Every request so far, in order, less those made through [`Self::api`].
    pub fn audit_log(&self) -> Result<Vec<AuditEvent>> {
        Ok(self.audit_log_after(0)?.0)
    }

    /// The requests after a place in the log, and the place where they end.
    pub fn audit_log_after(&self, place: u64) -> Result<(Vec<AuditEvent>, u64)> {
        audit::read(&self.dir, place)
    }

    /// What the API server has consumed since its last start.
    pub fn usage(&self) -> Result<Usage> {
        self.running()?.usage()
    }

    /// Kills the API server. Its port and data stay.
    pub fn stop(&mut self) {
        self.apiserver = None;
    }

    /// Starts the API server anew and waits until it is ready.
    pub fn restart(&mut self) -> Result<()> {
        self.stop();
        let mut apiserver = Process::spawn(&mut self.command, &self.dir.join("apiserver.log"))?;
        apiserver.wait_until("kube-apiserver is ready", || {
            let answer = self.api.raw("/readyz")?;
            ensure!(answer.status == 200, "{}", answer.text());
            self.api.get("/api/v1/namespaces/default")
        })?;
        self.apiserver = Some(apiserver);
        Ok(())
    }

    /// Makes the API server hang with its sockets open.
    pub fn freeze(&self) -> Result<()> {
        self.running()?.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&self) -> Result<()> {
        self.running()?.signal(Signal::SIGCONT)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.etcd.snapshot()
    }

    /// Goes back to `snapshot`, resource versions included.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.stop();
        self.etcd.reset(Some(snapshot))?;
        self.restart()
    }

    /// Puts a new, empty cluster at the same address, with the same credentials.
    pub fn replace(&mut self) -> Result<()> {
        self.stop();
        self.etcd.reset(None)?;
        self.restart()
    }

    /// Drops etcd's history, so that older versions get 410. The watch cache has a history of its own: start the
    /// cluster with `--watch-cache=false`, or restart it.
    pub fn compact(&self) -> Result<()> {
        self.etcd.compact()
    }

    fn running(&self) -> Result<&Process> {
        self.apiserver.as_ref().with_context(|| format!("cluster {} is stopped", self.name))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // etcd's log alone takes 128 MB, which a long run should not keep for each cluster.
        let _ = fs::remove_dir_all(self.dir.join("etcd"));
    }
}
