//! A hub of either kind, two members, and a namespace that no other test touches.
//!
//! An object is named by its kind and name, such as `Deployment web`. In manifests, `$NS` stands for the namespace.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use moorline_tests::{
    Api, AuditEvent, Cluster, Host, HostBuilder, Member, eventually, guest, objects, paths,
    stdout_of, tools,
};
use serde_json::{Value, json};

/// Hubs whose last test has ended. Starting one costs more than most tests.
static IDLE_HUBS: Mutex<Vec<Cluster>> = Mutex::new(Vec::new());

const POLICIES: [&str; 4] =
    ["PropagationPolicy", "ClusterPropagationPolicy", "OverridePolicy", "ClusterOverridePolicy"];

const CUSTOMIZATION: &str = "ResourceInterpreterCustomization";

pub struct Rig {
    pub east: &'static Cluster,
    pub west: &'static Cluster,
    pub namespace: String,
    /// None for a hub that is a folder.
    pub cluster: Option<Cluster>,
    pub folder: PathBuf,
    pub plugins: PathBuf,
    host: Option<Host>,
}

impl Rig {
    pub fn on_folder() -> Result<Self> {
        static PAIR: OnceLock<Result<[Cluster; 2]>> = OnceLock::new();
        static RIGS: AtomicUsize = AtomicUsize::new(0);
        // Not the lab's shared pair, whose tests do not expect CRDs, nodes and namespaces to come and go.
        let pair = PAIR.get_or_init(|| Ok([Cluster::start("east")?, Cluster::start("west")?]));
        let [east, west] =
            pair.as_ref().map_err(|error| anyhow!("starting the members: {error:#}"))?;
        let namespace = format!("rig{}x", RIGS.fetch_add(1, Ordering::Relaxed));
        let folder = paths::scratch("manifests")?;
        let plugins = paths::scratch("plugins")?;
        Ok(Self { east, west, namespace, cluster: None, folder, plugins, host: None })
    }

    pub fn on_cluster() -> Result<Self> {
        let idle = IDLE_HUBS.lock().unwrap().pop();
        Self::on(idle.map_or_else(new_hub, Ok)?)
    }

    pub fn on(hub: Cluster) -> Result<Self> {
        let mut rig = Self::on_folder()?;
        hub.create_namespace(&rig.namespace)?;
        rig.cluster = Some(hub);
        Ok(rig)
    }

    /// A host with no members yet.
    pub fn builder(&self) -> HostBuilder {
        let builder = Host::builder()
            .arg("--propagate")
            .sync("csidrivers.storage.k8s.io")
            .plugins(&self.plugins);
        let members = json!({"east": {"labels": {"stage": "canary"}, "region": "eu"}, "west": {"labels": {"stage": "main"}, "region": "us"}});
        let builder = builder
            .config("propagation", json!({"hubId": self.namespace}))
            .config("members", members);
        match &self.cluster {
            Some(hub) => builder.flag("--hub", hub.kubeconfig()),
            None => builder.flag("--manifests", &self.folder),
        }
    }

    pub fn members(&self) -> [Member; 2] {
        [self.east.member(), self.west.member()]
    }

    pub fn start(&mut self) -> Result<()> {
        self.start_with(self.builder().members(self.members()))
    }

    pub fn start_with(&mut self, builder: HostBuilder) -> Result<()> {
        self.host = None;
        self.host = Some(builder.start()?);
        Ok(())
    }

    pub fn host(&self) -> &Host {
        self.host.as_ref().expect("the host has been started")
    }

    pub fn host_mut(&mut self) -> &mut Host {
        self.host.as_mut().expect("the host has been started")
    }

    /// Where policies, bindings and Works are read.
    pub fn hub(&self) -> &Api {
        self.cluster.as_ref().map_or_else(|| self.host().api(), Cluster::api)
    }

    /// Puts each document on the hub, in order.
    pub fn apply(&self, yaml: &str) -> Result<()> {
        serde_saphyr::from_multiple::<Value>(&yaml.replace("$NS", &self.namespace))?
            .into_iter()
            .try_for_each(|object| self.apply_object(object))
    }

    pub fn apply_object(&self, mut object: Value) -> Result<()> {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default().to_owned());
        let name = objects::name(&object).to_owned();
        if !is_cluster_scoped(&kind) {
            object["metadata"]["namespace"] = self.namespace.clone().into();
        }
        let Some(hub) = &self.cluster else {
            return Ok(fs::write(self.file(&api_version, &kind, &name), object.to_string())?);
        };
        let api = hub.api().with_header("content-type", "application/apply-patch+yaml");
        let path = format!(
            "{}/{name}?fieldManager=test&force=true",
            self.collection_at(&api_version, &kind)
        );
        // A CRD that was applied just before may not be served yet.
        let answer = eventually("the hub serves the kind", || {
            Some(api.send("PATCH", &path, &ascii_json(&object))?)
                .filter(|answer| answer.status != 404)
                .context("it answers 404")
        })?;
        ensure!(answer.status / 100 == 2, "{}", answer.text());
        Ok(())
    }

    pub fn delete(&self, object: &str) -> Result<()> {
        let (api_version, kind, name) = self.parse(object);
        match &self.cluster {
            Some(hub) => hub.api().delete(&self.path(object)).map(drop),
            None => Ok(fs::remove_file(self.file(&api_version, kind, &name))?),
        }
    }

    /// Saves a file in the hub's folder.
    pub fn save(&self, path: &str, text: &str) -> Result<()> {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        Ok(fs::write(path, text.replace("$NS", &self.namespace))?)
    }

    /// With kustomize and Helm at hand.
    pub fn start_rendering(&mut self) -> Result<()> {
        self.start_with(
            self.builder().members(self.members()).env("PATH", tools::rendering_path()?),
        )
    }

    pub fn plugin(&self, file: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.plugins.join(file), content)?)
    }

    /// Drops in the plugin that is built from a folder of the checkout, with the configuration there if it has one.
    pub fn install(&self, folder: &str) -> Result<()> {
        let name = folder.rsplit('/').next().unwrap_or_default();
        if let Ok(config) = fs::read(paths::workspace().join(format!("{folder}/{name}.yaml"))) {
            self.plugin(&format!("{name}.yaml"), config)?;
        }
        self.plugin(&format!("{name}.wasm"), fs::read(guest::build(folder)?)?)
    }

    pub fn path(&self, object: &str) -> String {
        let (api_version, kind, name) = self.parse(object);
        format!("{}/{name}", self.collection_at(&api_version, kind))
    }

    pub fn collection(&self, kind: &str) -> String {
        self.path(&format!("{kind} ")).trim_end_matches('/').into()
    }

    /// Waits until an object has this value at this JSON pointer, and returns the object.
    pub fn wait(
        &self,
        api: &Api,
        object: &str,
        pointer: &str,
        want: impl Into<Value>,
    ) -> Result<Value> {
        let want = want.into();
        self.until(&format!("{pointer} of {object} is {want}"), || {
            let found = api.get(&self.path(object))?;
            ensure!(*found.pointer(pointer).unwrap_or(&Value::Null) == want, "it is {found}");
            Ok(found)
        })
    }

    pub fn wait_in_both(
        &self,
        object: &str,
        pointer: &str,
        want: impl Into<Value> + Clone,
    ) -> Result<[Value; 2]> {
        Ok([
            self.wait(self.east.api(), object, pointer, want.clone())?,
            self.wait(self.west.api(), object, pointer, want)?,
        ])
    }

    pub fn has(&self, api: &Api, object: &str) -> Result<bool> {
        let answer = api.raw(&self.path(object))?;
        ensure!([200, 404].contains(&answer.status), "{}", answer.text());
        Ok(answer.status == 200)
    }

    pub fn wait_gone(&self, api: &Api, object: &str) -> Result<()> {
        self.until(&format!("{object} has gone"), || {
            (!self.has(api, object)?).then_some(()).context("it is there")
        })
    }

    /// Waits until an object on the hub has a condition such as `Synced=False` with these words, and returns the object.
    pub fn wait_condition(&self, object: &str, condition: &str, words: &[&str]) -> Result<Value> {
        let (kind, status) = condition.split_once('=').context("a condition has a status")?;
        self.until(&format!("{object} has {condition} with {words:?}"), || {
            let found = self.hub().get(&self.path(object))?;
            let mut conditions = found["status"]["conditions"].as_array().into_iter().flatten();
            let is_it = |held: &Value| {
                held["type"] == kind
                    && held["status"] == status
                    && has_all(held["message"].as_str().unwrap_or_default(), words)
            };
            ensure!(conditions.any(is_it), "it is {found}");
            Ok(found)
        })
    }

    /// Waits until one line of `moorline status` has all these words.
    pub fn wait_status(&self, words: &[&str]) -> Result<()> {
        self.status_line(words).map(drop)
    }

    /// Waits for a group that has all these words, and returns its id.
    pub fn wait_group(&self, words: &[&str]) -> Result<String> {
        let line = self.status_line(&[words, &["waiting for `moorline confirm`"]].concat())?;
        let (_, id) = line.rsplit_once("(id ").context("a group has an id")?;
        Ok(id.trim_end_matches(')').into())
    }

    pub fn confirm(&self, words: &[&str]) -> Result<()> {
        self.command(&["confirm", &self.wait_group(words)?]).map(drop)
    }

    fn status_line(&self, words: &[&str]) -> Result<String> {
        self.until(&format!("status says {words:?}"), || {
            self.command(&["status"])?
                .lines()
                .find(|line| has_all(line, words))
                .map(String::from)
                .context("it does not")
        })
    }

    /// Waits until this many templates are in all their members and none waits.
    pub fn wait_settled(&self, templates: usize) -> Result<()> {
        self.wait_status(&[&format!(
            " {templates} of {templates} templates are fully applied, and 0 wait"
        )])
    }

    pub fn command(&self, args: &[&str]) -> Result<String> {
        stdout_of(&mut self.host().command(args))
    }

    /// This rig's Works for one member.
    pub fn works(&self, member: &str) -> Result<Vec<Value>> {
        self.hub().items(&format!("/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-{member}/works?labelSelector=moorline.io/hub={}", self.namespace))
    }

    /// What the host has sent to a cluster to change anything of this rig's, each as `VERB PLURAL/NAME`.
    pub fn writes(&self, cluster: &Cluster) -> Result<Vec<String>> {
        let is_write = |event: &AuditEvent| {
            !["get", "list", "watch"].contains(&event.verb.as_str())
                && event.uri.contains(&self.namespace)
        };
        let describe = |event: AuditEvent| {
            let name = event
                .uri
                .split('?')
                .next()
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or_default();
            format!("{} {}/{name}", event.verb, event.resource)
        };
        Ok(cluster.audit_log()?.into_iter().filter(is_write).map(describe).collect())
    }

    pub fn deletes(&self) -> Result<Vec<String>> {
        Ok([self.writes(self.east)?, self.writes(self.west)?]
            .concat()
            .into_iter()
            .filter(|write| write.starts_with("delete"))
            .collect())
    }

    /// [`eventually`], with the host's own account of things if it waits in vain.
    pub fn until<T>(&self, what: &str, check: impl FnMut() -> Result<T>) -> Result<T> {
        eventually(what, check).with_context(|| self.command(&["status"]).unwrap_or_default())
    }

    fn parse<'a>(&self, object: &'a str) -> (String, &'a str, String) {
        let object_name = object.split_once(' ').unwrap_or((object, ""));
        let (kind, group) = object_name.0.split_once('.').unwrap_or((object_name.0, ""));
        let api_version = match kind {
            _ if !group.is_empty() => format!("{group}.{}.test/v1", self.namespace),
            _ if POLICIES.contains(&kind) => "policy.karmada.io/v1alpha1".into(),
            "ResourceBinding" | "ClusterResourceBinding" => "work.karmada.io/v1alpha2".into(),
            "ClusterTaintPolicy" => "policy.karmada.io/v1alpha1".into(),
            "WorkloadRebalancer" => "apps.karmada.io/v1alpha1".into(),
            "Deployment" => "apps/v1".into(),
            "Job" => "batch/v1".into(),
            "Cache" => "example.com/v1".into(),
            CUSTOMIZATION => "config.karmada.io/v1alpha1".into(),
            "Bundle" => "moorline.io/v1alpha1".into(),
            "NetworkPolicy" => "networking.k8s.io/v1".into(),
            "ClusterRole" => "rbac.authorization.k8s.io/v1".into(),
            "CustomResourceDefinition" => "apiextensions.k8s.io/v1".into(),
            "PediaCluster" => "cluster.clusterpedia.io/v1alpha2".into(),
            _ => "v1".into(),
        };
        (api_version, kind, object_name.1.replace("$NS", &self.namespace))
    }

    fn collection_at(&self, api_version: &str, kind: &str) -> String {
        let plural = kind.to_lowercase().replace("policy", "policie") + "s";
        let root = if api_version == "v1" { "api" } else { "apis" };
        let within = if is_cluster_scoped(kind) {
            String::new()
        } else {
            format!("/namespaces/{}", self.namespace)
        };
        format!("/{root}/{api_version}{within}/{plural}")
    }

    fn file(&self, api_version: &str, kind: &str, name: &str) -> PathBuf {
        self.folder.join(format!("{}-{kind}-{name}.json", api_version.replace('/', "-")))
    }
}

/// The next test finds no policy and no member, and so takes no notice of the rest.
impl Drop for Rig {
    fn drop(&mut self) {
        self.host = None;
        let collections = POLICIES
            .iter()
            .chain(&[
                "PediaCluster",
                "Bundle",
                CUSTOMIZATION,
                "ClusterTaintPolicy",
                "WorkloadRebalancer",
            ])
            .map(|kind| self.collection(kind))
            .collect::<Vec<_>>();
        let is_clean = |hub: &Cluster| {
            collections.iter().all(|path| {
                hub.api().delete(path).is_ok()
                    && hub.api().items(path).is_ok_and(|left| left.is_empty())
            })
        };
        IDLE_HUBS.lock().unwrap().extend(self.cluster.take().filter(is_clean));
    }
}

pub fn new_hub() -> Result<Cluster> {
    let hub = Cluster::start("hub")?;
    crate::hub::prepare(&hub)?;
    Ok(hub)
}

fn is_cluster_scoped(kind: &str) -> bool {
    kind.starts_with("Cluster")
        || [
            "Namespace",
            "Node",
            "WorkloadRebalancer",
            "PriorityClass",
            "CustomResourceDefinition",
            "PediaCluster",
            "Bundle",
            CUSTOMIZATION,
        ]
        .contains(&kind)
}

fn has_all(text: &str, words: &[&str]) -> bool {
    words.iter().all(|word| text.contains(word))
}

/// The server reads it as YAML, which does not take every character as it is.
fn ascii_json(object: &Value) -> Vec<u8> {
    let escape = |letter: char| {
        if letter < '\u{7f}' { letter.into() } else { format!("\\U{:08x}", u32::from(letter)) }
    };
    object.to_string().chars().map(escape).collect::<String>().into_bytes()
}
