//! Plugins as an operator meets them: files in a folder, beside a real member.

mod audits;
mod configuration;
mod containment;
mod full_disk;
mod lookups;
mod predicates;
mod refusals;
mod reload;
mod shadow;
mod sinks;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use moorline_tests::{
    Cluster, Host, HostBuilder, Watch, eventually, guest, objects, paths, shared_pair,
};
use serde_json::{Value, json};

/// A plugin folder, and a type of object that no other test touches.
struct Rig {
    member: &'static Cluster,
    folder: PathBuf,
    group: String,
}

impl Rig {
    fn new(name: &str) -> Result<Self> {
        let [member, _] = shared_pair()?;
        let group = format!("{name}.plugins.test");
        member.install_crd(&objects::crd(&group, "Thing"))?;
        Ok(Self { member, folder: paths::scratch("plugins")?, group })
    }

    fn resource(&self) -> String {
        format!("things.{}", self.group)
    }

    fn builder(&self) -> HostBuilder {
        Host::builder().member(self.member).sync(&self.resource()).plugins(&self.folder)
    }

    fn start(&self) -> Result<Host> {
        let host = self.builder().start()?;
        host.wait_synced("east", &self.resource())?;
        Ok(host)
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.folder.join(file), content)?)
    }

    fn remove(&self, file: &str) -> Result<()> {
        Ok(fs::remove_file(self.folder.join(file))?)
    }

    /// Installs the unruly filter under `name`.
    fn install(&self, name: &str, yaml: &str) -> Result<()> {
        self.write(&format!("{name}.yaml"), yaml)?;
        self.write(&format!("{name}.wasm"), unruly()?)
    }

    /// Installs the plugin that is built from a folder of the checkout, under that folder's name.
    fn install_from(&self, folder: &str, config: &Value) -> Result<()> {
        let name = folder.rsplit('/').next().unwrap_or_default();
        self.write(&format!("{name}.yaml"), config.to_string())?;
        self.write(&format!("{name}.wasm"), fs::read(guest::build(folder)?)?)
    }

    fn path(&self, namespace: &str) -> String {
        format!("/apis/{}/v1/namespaces/{namespace}/things", self.group)
    }

    fn things(&self) -> String {
        self.path("default")
    }

    /// Creates a thing in the member, with `fields` at its top level and the filter's orders in a label.
    fn create(&self, name: &str, orders: &str, fields: Value) -> Result<()> {
        let mut thing =
            objects::labelled(objects::custom(&self.group, "Thing", name), json!({"do": orders}));
        thing
            .as_object_mut()
            .into_iter()
            .for_each(|thing| thing.extend(fields.as_object().cloned().unwrap_or_default()));
        self.member.api().create(&self.things(), &thing).map(drop)
    }

    fn patch(&self, name: &str, patch: Value) -> Result<()> {
        self.member.api().patch(&format!("{}/{name}", self.things()), &patch).map(drop)
    }

    /// Waits until the mirrored thing has this value in a top-level field.
    fn wait_field(
        &self,
        host: &Host,
        name: &str,
        field: &str,
        want: impl Into<Value>,
    ) -> Result<()> {
        let want = want.into();
        eventually(&format!("{field} of {name} is {want}"), || {
            let thing = host.cluster("east").get(&format!("{}/{name}", self.things()))?;
            ensure!(thing[field] == want, "it is {thing}");
            Ok(())
        })
    }

    /// Shows that the resource still syncs, and with that, that all earlier events have been dealt with.
    fn still_syncs(&self, host: &Host, name: &str) -> Result<()> {
        self.create(name, "", json!({"n": 1}))?;
        self.wait_field(host, name, "n", 1)
    }

    fn names(&self, host: &Host) -> Result<Vec<String>> {
        Ok(host
            .fleet()
            .items(&self.things())?
            .iter()
            .map(|thing| objects::name(thing).to_owned())
            .collect())
    }

    fn watch_from_now(&self, host: &Host) -> Result<Watch> {
        let revision = objects::revision(&host.fleet().get(&self.things())?)?;
        host.fleet().watch(&format!("{}?resourceVersion={revision}", self.things()))
    }

    /// Waits until the resource's state has this reason and all these words, and returns its message.
    fn wait_reason(&self, host: &Host, reason: &str, words: &[&str]) -> Result<String> {
        eventually(&format!("the reason is {reason:?}, with {words:?}"), || {
            let state = host.sync_conditions("east", &self.resource())?.remove(0);
            let message = state["message"].as_str().unwrap_or_default();
            ensure!(
                state["reason"].as_str().unwrap_or_default() == reason
                    && words.iter().all(|word| message.contains(word)),
                "it is {state}"
            );
            Ok(message.to_owned())
        })
    }
}

fn unruly() -> Result<Vec<u8>> {
    Ok(fs::read(guest::build("tests/guests/unruly")?)?)
}

/// Waits until a plugin is in this state with all these words in its last error, and returns its status.
pub fn wait_plugin(host: &Host, name: &str, state: &str, words: &[&str]) -> Result<Value> {
    eventually(&format!("{name} is {state}, with {words:?}"), || {
        let status =
            host.api().get(&format!("/apis/moorline.io/v1alpha1/plugins/{name}"))?["status"].take();
        let error = status["lastError"].as_str().unwrap_or_default();
        ensure!(
            status["state"] == state && words.iter().all(|word| error.contains(word)),
            "it is {status}"
        );
        Ok(status)
    })
}
