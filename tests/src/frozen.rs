//! Stored data as a release wrote it, with the answers that every later release must give from it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::{
    Cluster, Host, HostBuilder, Member, Postgres, eventually, objects, paths, pods, stdout_of,
};

/// The data folder of a host on SQLite that was killed.
pub const FOLDER: &str = "folder.tar.gz";
/// What `moorline backup` made of that host.
pub const BACKUP: &str = "backup.tar.gz";
pub const FOLDER_ANSWERS: &str = "folder.json";
pub const DATABASE: &str = "postgres.dump";
pub const DATABASE_ANSWERS: &str = "postgres.json";

const SYNC: &str = "pods,configmaps,secrets,widgets.example.com";

/// Each kind of body and of index.
const SEARCHES: [&str; 7] = [
    "/api/v1/pods?fieldSelector=status.phase%3DPending",
    "/api/v1/namespaces/shop/pods?labelSelector=app%3Dweb",
    "/api/v1/namespaces/shop/pods?clusters=east&ownerUID=the-owner",
    "/api/v1/namespaces/shop/configmaps",
    "/api/v1/namespaces/shop/configmaps?orderby=created_at&limit=1",
    "/api/v1/namespaces/shop/secrets",
    "/apis/example.com/v1/widgets",
];

const HUB_LISTS: [&str; 4] = [
    "/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters",
    "/apis/policy.karmada.io/v1alpha1/propagationpolicies",
    "/apis/work.karmada.io/v1alpha2/resourcebindings",
    "/apis/work.karmada.io/v1alpha1/works",
];

/// For each path, the items that it lists.
pub type Answers = BTreeMap<String, Vec<Value>>;

/// One folder for each release that changed a format.
pub fn releases() -> Result<Vec<PathBuf>> {
    fs::read_dir(root())?.map(|entry| Ok(entry?.path())).collect()
}

fn root() -> PathBuf {
    paths::workspace().join("tests/frozen/data")
}

/// A host that is configured as the frozen ones were.
pub fn host(east: Member) -> HostBuilder {
    Host::builder().member(east.named("east")).sync(SYNC)
}

pub fn answer(host: &Host, path: &str) -> Result<Vec<Value>> {
    if !HUB_LISTS.contains(&path) {
        return host.fleet().items(path);
    }
    // A status, a member's address and a Work's origin tell of the present. A kubeconfig's members are not stored.
    let lasting = |item: &Value| {
        let metadata = &item["metadata"];
        let mut spec = item["spec"].clone();
        spec.as_object_mut()
            .into_iter()
            .for_each(|spec| spec.retain(|key, _| key != "apiserver" && key != "origin"));
        json!({"name": metadata["name"], "uid": metadata["uid"], "spec": spec})
    };
    Ok(host
        .api()
        .items(path)?
        .iter()
        .filter(|item| objects::name(item) != "east")
        .map(lasting)
        .collect())
}

/// Writes a new folder of frozen data, and returns it.
pub fn freeze(program: &Path, name: &str) -> Result<PathBuf> {
    let target = root().join(name);
    ensure!(!target.exists(), "{} exists, and frozen data is never made again", target.display());
    let east = Cluster::start("east")?;
    let west = Cluster::start("west")?;
    fill(&east)?;
    let out = paths::scratch("frozen")?;
    let builder = host(east.member()).program(program);
    freeze_folder(builder.clone(), &west, &out)?;
    freeze_database(builder, &out)?;
    paths::copy_files(&out, &target).map(|()| target)
}

fn fill(east: &Cluster) -> Result<()> {
    east.create_namespace("shop")?;
    east.install_crd(&objects::crd("example.com", "Widget"))?;
    pods::create(east.api(), 0..3)?;
    let mut web = objects::labelled(objects::pod("web"), json!({"app": "web"}));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "the-owner", "controller": true});
    web["metadata"]["ownerReferences"] = json!([owner]);
    let odd = objects::config_map("odd", json!({"text": "a\0b \u{1f980} 'ü'"}));
    let secret = json!({"metadata": {"name": "key"}, "stringData": {"key": "redacted"}});
    for (plural, object) in [("pods", web), ("configmaps", odd), ("secrets", secret)] {
        east.api().create(&format!("/api/v1/namespaces/shop/{plural}"), &object)?;
    }
    let widget = objects::custom("example.com", "Widget", "small");
    east.api().create("/apis/example.com/v1/namespaces/shop/widgets", &widget).map(drop)
}

fn freeze_folder(builder: HostBuilder, west: &Cluster, out: &Path) -> Result<()> {
    let manifests = paths::scratch("manifests")?;
    let write_west = |mut spec: Value| {
        spec["syncResources"] = json!([{"group": "", "resources": ["configmaps"]}]);
        let object = json!({"apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": {"name": "west"}, "spec": spec});
        fs::write(manifests.join("west.json"), object.to_string())
    };
    write_west(json!({
        "apiserver": west.api().url(),
        "caData": west.member().cluster["certificate-authority-data"],
        "tokenData": BASE64_STANDARD.encode(west.token()),
    }))?;
    fs::write(manifests.join("shop.yaml"), SHOP)?;
    let mut host = builder.arg("--propagate").flag("--manifests", &manifests).start()?;
    host.wait_synced("east", SYNC)?;
    eventually("the template is mirrored from both members", || {
        let copies = host.fleet().items("/api/v1/configmaps?names=placed")?;
        (copies.len() == 2).then_some(()).context("it is not")
    })?;
    // No later test must dial the port that it has today.
    write_west(json!({"authenticationFrom": {"kubeconfig": {"name": "absent", "key": "none"}}}))?;
    host.wait_condition("west", "Validated", "False")?;

    record(&host, SEARCHES.into_iter().chain(HUB_LISTS), &out.join(FOLDER_ANSWERS))?;
    stdout_of(host.command(&["backup"]).arg(out.join(BACKUP)))?;
    host.kill();
    fs::remove_dir_all(host.data_dir().join("cache"))?;
    let mut archive =
        tar::Builder::new(GzEncoder::new(File::create(out.join(FOLDER))?, Compression::best()));
    archive.append_dir_all(".", host.data_dir())?;
    archive.into_inner()?.finish()?;
    Ok(())
}

fn freeze_database(builder: HostBuilder, out: &Path) -> Result<()> {
    let server = Postgres::start()?;
    let database = server.database()?;
    let host = builder.database(&database.url()).start()?;
    host.wait_synced("east", SYNC)?;
    record(&host, SEARCHES, &out.join(DATABASE_ANSWERS))?;
    fs::copy(server.dump(&database)?, out.join(DATABASE))?;
    Ok(())
}

fn record(host: &Host, paths: impl IntoIterator<Item = &'static str>, file: &Path) -> Result<()> {
    let mut answers = Answers::new();
    for path in paths {
        let items = answer(host, path)?;
        ensure!(!items.is_empty(), "{path} lists nothing, and so would prove nothing");
        answers.insert(path.into(), items);
    }
    Ok(fs::write(file, serde_json::to_string(&answers)? + "\n")?)
}

const SHOP: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: placed, namespace: shop}
data: {colour: blue}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: everywhere, namespace: shop}
spec:
  resourceSelectors: [{apiVersion: v1, kind: ConfigMap}]
  placement: {}
";
