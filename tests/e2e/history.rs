//! The past of the mirror: time travel, changes, and what history keeps.

mod changes;
mod incident;
mod limits;
mod moments;
mod redacted;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use moorline_tests::{Cluster, Host, HostBuilder, Member, Postgres, Response, eventually, objects};
use serde_json::{Value, json};

/// The ConfigMaps of a namespace that one test has to itself.
struct Maps {
    namespace: String,
    path: String,
}

impl Maps {
    fn new(namespace: &str, members: &[&Cluster]) -> Result<Self> {
        members.iter().try_for_each(|member| member.create_namespace(namespace))?;
        Ok(Self {
            namespace: namespace.into(),
            path: format!("/api/v1/namespaces/{namespace}/configmaps"),
        })
    }

    fn set(&self, member: &Cluster, name: &str, data: Value) -> Result<()> {
        member
            .api()
            .apply(&format!("{}/{name}", self.path), &objects::config_map(name, data))
            .map(drop)
    }

    fn delete(&self, member: &Cluster, name: &str) -> Result<()> {
        member.api().delete(&format!("{}/{name}", self.path)).map(drop)
    }

    /// Waits until the mirror of the member is equal to it, and returns a moment at which that is so.
    fn wait_equal(&self, host: &Host, member: &Cluster) -> Result<Timestamp> {
        eventually("the mirror equals the member", || {
            let mirrored = contents(&host.cluster(member.name()).items(&self.path)?);
            ensure!(mirrored == contents(&member.api().items(&self.path)?), "it has {mirrored}");
            Ok(())
        })?;
        Ok(moment())
    }

    fn at(&self, host: &Host, time: Timestamp) -> Result<Response> {
        host.fleet().raw(&format!("{}?at={time}", self.path))
    }

    /// Waits until history has begun for every member, also in what is stored.
    fn wait_begun(&self, host: &Host) -> Result<()> {
        wait_begun(host, &self.path)
    }

    fn changes(&self, host: &Host, more: &str) -> Result<Vec<Value>> {
        host.api().items(&format!("/changes?namespaces={}&{more}", self.namespace))
    }
}

/// Now, which no later change shares a millisecond with.
fn moment() -> Timestamp {
    let now = Timestamp::now();
    while Timestamp::now().as_millisecond() == now.as_millisecond() {}
    now
}

fn wait_begun(host: &Host, path: &str) -> Result<()> {
    eventually("history has begun", || {
        let answer = host.fleet().raw(&format!("{path}?at={}", Timestamp::now()))?;
        ensure!(
            answer.status == 200 && answer.header("warning").is_none(),
            "{:?} {}",
            answer.header("warning"),
            answer.text()
        );
        Ok(())
    })
}

/// Each object's data, by name.
fn contents(items: &[Value]) -> Value {
    items.iter().map(|item| (objects::name(item), item["data"].clone())).collect()
}

/// It notices an outage, and notes what is in step, within a few seconds.
fn builder(members: impl IntoIterator<Item = Member>) -> HostBuilder {
    Host::builder()
        .members(members)
        .sync("configmaps")
        .tuning("probeInterval", "200ms")
        .tuning("probeTimeout", "1500ms")
}

fn on_postgres(builder: HostBuilder) -> Result<HostBuilder> {
    Ok(builder.database(&Postgres::shared()?.database()?.url()))
}

fn value(text: impl ToString) -> Value {
    json!({"value": text.to_string()})
}
