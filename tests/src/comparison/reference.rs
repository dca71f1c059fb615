//! The cluster that gets each Bundle as an operator would deploy it by hand.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::served;
use crate::{Cluster, Kubectl, eventually, paths, stdout_of, tools};

pub struct Reference {
    cluster: Cluster,
    kubectl: Kubectl,
    /// What the last step has applied, and the next may have to delete.
    applied: BTreeMap<String, Value>,
    /// The hooks that run only at an install, as they were rendered then.
    install_hooks: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Bundle {
    metadata: Value,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    path: String,
    namespace: Option<String>,
    release_name: Option<String>,
    values_files: Vec<String>,
    values: Option<Value>,
}

impl Reference {
    pub fn start() -> Result<Self> {
        let cluster = Cluster::start("reference")?;
        let kubeconfig = paths::scratch("reference")?.join("kubeconfig");
        fs::copy(cluster.kubeconfig(), &kubeconfig)?;
        let kubectl = Kubectl::new(&kubeconfig, cluster.name())?;
        Ok(Self { cluster, kubectl, applied: BTreeMap::new(), install_hooks: BTreeMap::new() })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn apply(&mut self, tree: &Path) -> Result<()> {
        let text = fs::read_to_string(tree.join("bundles.yaml")).unwrap_or_default();
        let bundles: Vec<Bundle> = serde_saphyr::from_multiple(&text)?;
        // A Job cannot be changed.
        self.kubectl.run(&["delete", "jobs", "--all", "--all-namespaces"])?;
        let mut earlier = std::mem::take(&mut self.applied);
        // A chart may look for the kinds that another defines.
        for _ in 0..2 {
            earlier.append(&mut self.applied);
            bundles.iter().try_for_each(|bundle| self.apply_bundle(tree, bundle))?;
        }
        earlier.retain(|key, _| !self.applied.contains_key(key));
        if earlier.is_empty() {
            return Ok(());
        }
        let mut dropped: Vec<_> = earlier.into_values().collect();
        dropped.sort_by_key(|object| object["kind"] == "CustomResourceDefinition");
        let file = paths::scratch("dropped")?.join("list.json");
        fs::write(
            &file,
            json!({"apiVersion": "v1", "kind": "List", "items": dropped}).to_string(),
        )?;
        stdout_of(
            self.kubectl.command(&["delete", "--ignore-not-found", "--wait=false", "-f"]).arg(file),
        )?;
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        eventually("the CRDs have gone", || {
            let crds = self.cluster.api().items(crds)?;
            anyhow::ensure!(crds.iter().all(|crd| crd["metadata"]["deletionTimestamp"].is_null()));
            Ok(())
        })
    }

    fn apply_bundle(&mut self, tree: &Path, bundle: &Bundle) -> Result<()> {
        let namespace = bundle.spec.namespace.as_deref().unwrap_or("default");
        if self.cluster.api().raw(&format!("/api/v1/namespaces/{namespace}"))?.status == 404 {
            self.cluster.create_namespace(namespace)?;
        }
        self.kubectl.run(&[
            "config",
            "set-context",
            self.cluster.name(),
            "--namespace",
            namespace,
        ])?;
        let mut source = tree.join(&bundle.spec.path);
        let is_chart = source.join("Chart.yaml").exists();
        let mut flag =
            if source.join("kustomization.yaml").exists() { "--kustomize" } else { "--filename" };
        if is_chart {
            let rendered = self.render(tree, bundle, namespace)?;
            (source, flag) = (paths::scratch("rendered")?.join("all.yaml"), "--filename");
            fs::write(&source, self.with_first_install_hooks(&rendered))?;
        }
        let mut apply = self.kubectl.command(&["apply", "--server-side", "--output=json", flag]);
        apply.arg(source).args((flag == "--filename").then_some("--recursive"));
        // A custom object needs a second attempt, once its CRD is served.
        let answer: Value =
            serde_json::from_str(&eventually("kubectl applies it", || stdout_of(&mut apply))?)?;
        for object in answer["items"].as_array().cloned().unwrap_or_else(|| vec![answer]) {
            let Value::Object(metadata) = &object["metadata"] else { continue };
            let is_kept = object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
            let identity = json!({"apiVersion": object["apiVersion"], "kind": object["kind"],
                "metadata": {"name": metadata["name"], "namespace": metadata.get("namespace")}});
            if !(is_chart && is_kept) {
                self.applied.insert(identity.to_string(), identity);
            }
        }
        Ok(())
    }

    /// Helm does not run those again at an upgrade.
    fn with_first_install_hooks(&mut self, rendered: &str) -> String {
        let documents = rendered.split("\n---\n").map(|text| {
            let object: Value = serde_saphyr::from_str(text).unwrap_or_default();
            let metadata = &object["metadata"];
            let events = metadata["annotations"]["helm.sh/hook"].as_str().unwrap_or_default();
            let runs = object["kind"] == "Job" || object["kind"] == "Pod";
            if !runs || !events.contains("-install") || events.contains("-upgrade") {
                return text.to_owned();
            }
            let key = json!([object["kind"], metadata["namespace"], metadata["name"]]).to_string();
            self.install_hooks.entry(key).or_insert_with(|| text.into()).clone()
        });
        documents.collect::<Vec<_>>().join("\n---\n")
    }

    fn render(
        &self,
        tree: &Path,
        Bundle { metadata, spec }: &Bundle,
        namespace: &str,
    ) -> Result<String> {
        let home = paths::scratch("helm")?;
        let version = self.cluster.api().get("/version")?;
        let mut helm = Command::new(tools::program("helm", "kubernetes-helm")?);
        helm.env_clear().env("HOME", &home).current_dir(tree);
        helm.args(["template", "--include-crds", "--skip-tests", "--namespace", namespace]);
        helm.args(["--kube-version", version["gitVersion"].as_str().unwrap_or_default()]);
        for it in served(self.cluster.api())? {
            helm.arg(format!("--api-versions={0},{0}/{1}", it.api_version, it.kind));
        }
        fs::write(home.join("values.json"), spec.values.clone().unwrap_or(json!({})).to_string())?;
        for file in
            spec.values_files.iter().map(|file| tree.join(file)).chain([home.join("values.json")])
        {
            helm.arg("--values").arg(file);
        }
        helm.args(spec.release_name.as_deref().or(metadata["name"].as_str()));
        stdout_of(helm.arg(tree.join(&spec.path)))
    }
}
