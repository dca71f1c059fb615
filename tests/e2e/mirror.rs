//! Mirroring: members go in, and whatever happens to them or to the host, the same objects come out.

mod bad_input;
mod basics;
mod credentials;
mod discovery;
mod filters;
mod health;
mod history;
mod restarts;
mod scale;
mod status;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use moorline_tests::{Api, AuditEvent, Cluster, Host, HostBuilder, Member, eventually, objects};
use serde_json::{Value, json};

const BACKENDS: [&str; 2] = ["sqlite", "memory"];
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A host for each backend. They run side by side, so that one fault of a member tests both.
fn on_both_backends(host: HostBuilder) -> Result<[Host; 2]> {
    let [sqlite, memory] = BACKENDS.map(|backend| host.clone().storage(backend).start());
    Ok([sqlite?, memory?])
}

/// A resource that one test has to itself.
struct Widgets {
    group: String,
    /// For `--sync`.
    resource: String,
    /// Their collection, in the namespace `default`.
    path: String,
}

impl Widgets {
    fn named(test: &str) -> Self {
        let group = format!("{test}.mirror.test");
        Self {
            resource: format!("widgets.{group}"),
            path: format!("/apis/{group}/v1/namespaces/default/widgets"),
            group,
        }
    }

    fn install(test: &str, cluster: &Cluster) -> Result<Self> {
        let widgets = Self::named(test);
        cluster.install_crd(&objects::crd(&widgets.group, "Widget"))?;
        Ok(widgets)
    }

    fn create(&self, cluster: &Cluster, name: &str, spec: Value) -> Result<()> {
        let mut widget = objects::custom(&self.group, "Widget", name);
        widget["spec"] = spec;
        cluster.api().create(&self.path, &widget).map(drop)
    }

    fn create_all(&self, cluster: &Cluster, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.create(cluster, name, json!({})))
    }

    fn change(&self, cluster: &Cluster, name: &str, spec: Value) -> Result<()> {
        cluster.api().patch(&format!("{}/{name}", self.path), &json!({"spec": spec})).map(drop)
    }

    fn delete(&self, cluster: &Cluster, name: &str) -> Result<()> {
        cluster.api().delete(&format!("{}/{name}", self.path)).map(drop)
    }
}

/// Waits until the host has the member's objects at `path`, field for field, and no others.
fn wait_equal(host: &Host, cluster: &Cluster, path: &str) -> Result<()> {
    eventually(&format!("the mirror of {path} equals {}", cluster.name()), || {
        let mirrored = contents(&host.cluster(cluster.name()), path)?;
        let real = contents(cluster.api(), path)?;
        let mut names = mirrored.keys().chain(real.keys());
        match names.find(|name| mirrored.get(*name) != real.get(*name)) {
            Some(name) => anyhow::bail!(
                "{name} is {:.500}, not {:.500}",
                shown(mirrored.get(name)),
                shown(real.get(name))
            ),
            None => Ok(()),
        }
    })
}

fn shown(object: Option<&Value>) -> String {
    object.map_or("absent".into(), Value::to_string)
}

fn contents(api: &Api, path: &str) -> Result<BTreeMap<String, Value>> {
    api.items(path).map(objects::comparable)
}

fn names(api: &Api, path: &str) -> Result<Vec<String>> {
    Ok(api.items(path)?.iter().map(|item| objects::name(item).to_owned()).collect())
}

/// A watch that starts now.
fn watch_from_now(api: &Api, path: &str) -> Result<moorline_tests::Watch> {
    api.watch(&format!("{path}?resourceVersion={}", objects::revision(&api.get(path)?)?))
}

fn read_rule(group: &str, resource: &str) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]})
}

/// The cluster as a service account that may read everything, so that its requests can be told from others'.
fn as_reader(cluster: &Cluster, account: &str) -> Result<Member> {
    let token = cluster.token_with_rules(account, json!([read_rule("*", "*")]))?;
    eventually("the role is in force", || {
        cluster.api().with_token(&token).get("/api/v1/namespaces/default")
    })?;
    Ok(cluster.member().with_token(&token))
}

/// The requests so far of a service account or a user.
fn requests_of(cluster: &Cluster, account: &str) -> Result<Vec<AuditEvent>> {
    let mut requests = cluster.audit_log()?;
    requests.retain(|request| request.user.rsplit(':').next() == Some(account));
    Ok(requests)
}

fn relists(cluster: &Cluster, account: &str, plural: &str) -> Result<usize> {
    Ok(requests_of(cluster, account)?
        .iter()
        .filter(|request| request.resource == plural && request.is_relist())
        .count())
}

fn lines_with(host: &Host, words: &str) -> usize {
    host.log().lines().filter(|line| line.contains(words)).count()
}

fn mentions(text: &str, words: &[&str]) -> Result<()> {
    ensure!(words.iter().all(|word| text.contains(word)), "not all of {words:?} are in: {text}");
    Ok(())
}
