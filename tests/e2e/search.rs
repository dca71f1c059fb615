//! The read API, as its clients see it.

mod access;
mod clients;
mod command;
pub mod connecting;
mod counts;
mod fixture;
mod forwarding;
mod lists;
mod logs;
pub mod manual;
mod merged;
mod owners;
mod recorded;
mod refusals;
mod versions;
mod watches;

use anyhow::Result;
use moorline_tests::{Api, Cluster, Host, HostBuilder, escape, objects, shared_pair};
use serde_json::Value;

const BACKENDS: [&str; 3] = ["sqlite", "memory", "postgres"];
const COLLECTIONS: &str = "/apis/clusterpedia.io/v1beta1/collectionresources";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// Starts a host that mirrors `resources` of `members`, and waits until it has them.
fn synced(builder: HostBuilder, members: &[&Cluster], resources: &str) -> Result<Host> {
    let host = builder.members(members.iter().copied()).sync(resources).start()?;
    members.iter().try_for_each(|member| host.wait_synced(member.name(), resources))?;
    Ok(host)
}

/// The shared clusters, each with this new namespace.
fn pair_with(namespace: &str) -> Result<[&'static Cluster; 2]> {
    let pair = shared_pair()?;
    pair.iter().try_for_each(|cluster| cluster.create_namespace(namespace))?;
    Ok(pair)
}

/// Encodes the values in a path's query, so that tests can write them as people do.
fn url(text: &str) -> String {
    let Some((path, query)) = text.split_once('?') else { return text.to_owned() };
    let encode = |pair: &str| match pair.split_once('=') {
        Some((name, value)) => format!("{name}={}", escape(value)),
        None => pair.to_owned(),
    };
    format!("{path}?{}", query.split('&').map(encode).collect::<Vec<_>>().join("&"))
}

fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// `member/namespace/name`.
fn place(object: &Value) -> String {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    format!("{}/{namespace}/{}", objects::member(object), objects::name(object))
}

/// The places of the items that a search finds, in its order.
fn found(api: &Api, search: &str) -> Result<Vec<String>> {
    Ok(each(&api.get(&url(search))?["items"]).map(place).collect())
}

/// Checks that the answer is a `Status` with this code, whose message holds `named`.
#[track_caller]
fn assert_refused(answer: Result<moorline_tests::Response>, code: u16, named: &str) {
    let answer = answer.expect("the host answers");
    let status = answer.json().expect("an error is JSON");
    let is_named = status["message"].as_str().is_some_and(|message| message.contains(named));
    assert!(
        answer.status == code && status["kind"] == "Status" && status["code"] == code && is_named,
        "wanted {code} naming `{named}`, got {} {status}",
        answer.status
    );
}
