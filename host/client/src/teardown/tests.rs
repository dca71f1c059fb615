//! The engine against a scripted server, for answers that a real one will not give on request.

use std::collections::HashMap;
use std::time::Duration;

use moorline_core::resource::{ResourceInfo, ResourceType, api_version, usual_plural};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::inventory::Found;
use super::object::Owner;
use super::*;
use crate::listwatch::fake::{Reply, Requests, serve};

const POLICY: &str = "NetworkPolicy.networking.k8s.io";
const KINDS: [&str; 7] =
    ["Pod", "ConfigMap", "Deployment.apps", "ReplicaSet.apps", POLICY, "App.x.io", "Note.x.io"];

/// A kind is written with its group, as `Deployment.apps`.
fn info(kind: &str) -> ResourceInfo {
    let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
    let id = ResourceType::new(group, "v1", &usual_plural(kind));
    ResourceInfo::plain(id, kind, !["Node", "Namespace"].contains(&kind))
}

/// Its name is its UID too. Each owner is a kind and a name.
pub fn object(name: &str, owners: &[(&str, &str)]) -> Object {
    let owner = |(kind, name): &(&str, &str)| {
        let Item { api_version, kind, name, uid, .. } = item(kind, name);
        Owner { api_version, kind, name, uid, ..Owner::default() }
    };
    Object {
        name: name.into(),
        uid: name.into(),
        owners: owners.iter().map(owner).collect(),
        ..Object::default()
    }
}

pub fn found(kind: &str, objects: impl Into<Vec<Object>>) -> Found {
    Found { info: info(kind).into(), objects: objects.into(), version: Some("1".into()) }
}

fn item(kind: &str, name: &str) -> Item {
    let ResourceInfo { id, kind, .. } = info(kind);
    Item {
        in_foreground: false,
        api_version: api_version(&id.group, "v1"),
        kind,
        name: name.into(),
        uid: name.into(),
        version: String::new(),
    }
}

fn list(objects: &[Object]) -> Value {
    let metadata = |object: &Object| json!({"metadata": {"name": object.name, "uid": object.uid, "ownerReferences": object.owners}});
    json!({"metadata": {"resourceVersion": "1"}, "items": objects.iter().map(metadata).collect::<Value>()})
}

type Answers = Vec<(u16, Value)>;

/// Lists are empty and deletions succeed, unless it is told otherwise.
struct Server {
    /// By the end of the path. Each answer is given once, but the last for ever.
    answers: Arc<Mutex<HashMap<String, Answers>>>,
    requests: Requests,
    cluster: Cluster,
}

impl Server {
    fn new() -> Self {
        let answers = Arc::new(Mutex::new(HashMap::<String, Answers>::new()));
        let scripted = answers.clone();
        let (client, requests) = serve(move |uri| {
            let path = uri.split('?').next().unwrap();
            let mut answers = scripted.lock();
            let (status, body) = match answers.iter_mut().find(|(end, _)| path.ends_with(*end)) {
                Some((_, answers)) if answers.len() > 1 => answers.remove(0),
                Some((_, answers)) => answers[0].clone(),
                None if uri.contains("limit=") => (200, list(&[])),
                None => (200, json!({"kind": "Status", "metadata": {}})),
            };
            Reply::new(status, body)
        });
        let discovery = Discovery::new(client.clone(), Duration::from_secs(600));
        let server =
            Self { answers, requests, cluster: Cluster::new(client, discovery, Order::default()) };
        server.answer("/api", [(200, json!({"kind": "APIGroupDiscoveryList"}))]);
        server.serve_kinds(&KINDS);
        server
    }

    fn answer(&self, end: &str, answers: impl Into<Answers>) {
        self.answers.lock().insert(end.into(), answers.into());
    }

    fn serve_kinds(&self, kinds: &[&str]) {
        let group = |kind: &&str| {
            let ResourceInfo { id, kind, .. } = info(kind);
            let verbs = ["list", "delete", "deletecollection"];
            let resource = json!({"resource": id.plural, "responseKind": {"kind": kind}, "scope": "Namespaced", "verbs": verbs});
            json!({"metadata": {"name": id.group}, "versions": [{"version": "v1", "resources": [resource]}]})
        };
        let groups: Value = kinds.iter().map(group).collect();
        self.answer("/apis", [(200, json!({"kind": "APIGroupDiscoveryList", "items": groups}))]);
    }

    /// What was asked in the namespace `shop` since the last call, with a `?` after each list.
    fn asked(&self) -> Vec<String> {
        let short =
            |uri: String| Some(uri.split_once("/shop/")?.1.split_inclusive('?').next()?.to_owned());
        std::mem::take(&mut *self.requests.lock()).into_iter().filter_map(short).collect()
    }

    fn written(&self) -> Vec<String> {
        self.asked().into_iter().filter(|asked| !asked.ends_with('?')).collect()
    }
}

#[tokio::test]
async fn a_few_config_maps_cost_a_request_each() {
    let server = Server::new();
    let withdrawal =
        server.cluster.withdraw("shop", &[item("ConfigMap", "a"), item("ConfigMap", "b")]).await;
    assert_eq!(
        withdrawal,
        Withdrawal { gone: ["a".into(), "b".into()].into(), ..Withdrawal::default() }
    );
    assert_eq!(server.asked(), ["configmaps/a", "configmaps/b"]);
}

#[tokio::test]
async fn items_go_in_order_and_a_guard_waits_for_the_pods_that_they_made() {
    let server = Server::new();
    let foreign = [object("lone", &[]), object("theirs", &[("Deployment.apps", "other")])];
    let made = [&foreign[..], &[object("made", &[("App.x.io", "app")])]].concat();
    server.answer("/pods", [(200, list(&made)), (200, list(&made)), (200, list(&foreign))]);
    server.answer("/deployments", [(200, list(&[object("other", &[])]))]);
    let items = [
        item(POLICY, "wall"),
        item("Pod", "pod"),
        item("Note.x.io", "note"),
        item("App.x.io", "app"),
    ];

    let withdrawal = server.cluster.withdraw("shop", &items).await;
    assert_eq!(server.written(), ["apps/app", "notes/note", "pods/pod"]);
    assert_eq!(withdrawal.waiting, [("wall".into(), "waits for Pod made to go".into())].into());
    assert!(!withdrawal.failed);

    assert_eq!(server.cluster.withdraw("shop", &items[..1]).await.gone, ["wall".into()].into());
}

#[tokio::test]
async fn a_controller_that_cannot_be_deleted_keeps_pods_and_guards() {
    let server = Server::new();
    server.answer("/deployments/web", [(403, json!({"message": "no"}))]);
    let items = [item(POLICY, "wall"), item("Pod", "pod"), item("Deployment.apps", "web")];
    let withdrawal = server.cluster.withdraw("shop", &items).await;
    assert_eq!(server.asked(), ["deployments/web"]);
    assert_eq!(withdrawal.waiting["web"], "the server answered 403: no");
    assert_eq!((withdrawal.waiting.len(), withdrawal.failed), (3, true));
}

#[tokio::test]
async fn an_item_is_gone_only_if_the_server_says_so() {
    let with = |metadata| (200, json!({"metadata": metadata}));
    let held = json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["x.io/hold"]});
    for (case, answers, is_gone, has_failed) in [
        ("absent", vec![(404, json!({"details": {"name": "a"}}))], true, false),
        ("a 404 for the whole resource", vec![(404, json!({}))], false, true),
        ("made anew", vec![(409, json!({})), with(json!({"uid": "new"}))], true, false),
        ("a webhook's 409", vec![(409, json!({})), with(json!({"uid": "a"}))], false, true),
        ("held", vec![with(held)], false, false),
    ] {
        let server = Server::new();
        server.answer("/notes/a", answers);
        let withdrawal = server.cluster.withdraw("shop", &[item("Note.x.io", "a")]).await;
        assert_eq!(
            (withdrawal.gone.contains("a"), withdrawal.failed),
            (is_gone, has_failed),
            "{case}"
        );
    }
}

#[tokio::test]
async fn an_item_of_a_missing_kind_is_gone_unless_its_group_has_failed() {
    let server = Server::new();
    let items = [item("Note.x.io", "a")];
    server.serve_kinds(&["Pod"]);
    assert_eq!(server.cluster.withdraw("shop", &items).await.gone.len(), 1);

    let stale = json!({"metadata": {"name": "x.io"}, "versions": [{"version": "v1", "freshness": "Stale"}]});
    server.answer("/apis", [(200, json!({"kind": "APIGroupDiscoveryList", "items": [stale]}))]);
    server.answer("/x.io/v1", [(503, json!({}))]);
    let withdrawal = server.cluster.withdraw("shop", &items).await;
    assert!(
        withdrawal.failed && withdrawal.waiting["a"].contains("x.io/v1 is unavailable"),
        "{withdrawal:?}"
    );
}

#[tokio::test]
async fn a_namespace_whose_content_cannot_all_be_listed_is_not_deleted() {
    let server = Server::new();
    server.answer("/namespaces/shop", [(200, json!({"metadata": {"name": "shop", "uid": "1"}}))]);
    server.answer("/notes", [(500, json!({"message": "no webhook"}))]);
    let error = server.cluster.delete_namespace_if_unused("shop", "1", "us").await.unwrap_err();
    assert_eq!(error.to_string(), "cannot list notes.x.io: the server answered 500: no webhook");
    assert_eq!(server.requests.lock().iter().filter(|uri| uri.ends_with("/shop")).count(), 1);
}

#[tokio::test]
async fn an_owner_of_a_kind_that_is_not_served_does_not_count_as_gone() {
    let server = Server::new();
    server.answer("/namespaces/shop", [(200, json!({"metadata": {"name": "shop", "uid": "1"}}))]);
    let notes = [object("kept", &[("Unknown.y.io", "a")]), object("garbage", &[("App.x.io", "b")])];
    server.answer("/notes", [(200, list(&notes))]);
    let outcome = server.cluster.delete_namespace_if_unused("shop", "1", "us").await;
    assert_eq!(outcome, Ok(DeleteOutcome::Occupied("Note kept".into())));
}

#[tokio::test]
async fn a_namespace_or_crd_with_another_uid_counts_as_gone() {
    let server = Server::new();
    server.answer("/shop", [(200, json!({"metadata": {"uid": "new"}}))]);
    let cluster = server.cluster.clone();
    let gone = Ok(DeleteOutcome::Gone);
    let both = tokio::spawn(async move {
        cluster.withdraw("shop", &[]).await;
        let namespace = cluster.delete_namespace_if_unused("shop", "old", "us").await;
        [namespace, cluster.remove_crd_if_unused("shop", "old", "us").await]
    });
    assert_eq!(both.await.unwrap(), [gone.clone(), gone]);
    assert_eq!(server.requests.lock().len(), 2);
}

fn terminating(name: &str) -> (u16, Value) {
    let metadata = json!({"name": name, "uid": name, "deletionTimestamp": "2020-01-01T00:00:00Z"});
    (200, json!({"metadata": metadata, "spec": {"finalizers": ["kubernetes"]}}))
}

/// Runs the namespace `shop` for a while, and returns what was asked in it.
async fn asked_within(server: &Server, seconds: u64) -> Vec<String> {
    server.answer("/shop", [terminating("shop")]);
    let deleter = server.cluster.tear_down("shop", "shop", Role::Client, |_| {});
    let _ = timeout(Duration::from_secs(seconds), deleter).await;
    server.asked()
}

#[tokio::test(start_paused = true)]
async fn no_trouble_makes_a_hot_loop_and_a_held_object_is_looked_at_every_15_seconds() {
    let held = json!({"name": "a", "deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": ["x.io/hold"]});
    for (case, answer, passes) in [
        ("a list that fails", (500, json!({})), 10..=25),
        ("an object that comes back", (200, list(&[object("a", &[])])), 10..=28),
        ("a finalizer", (200, json!({"metadata": {}, "items": [{"metadata": held}]})), 40..=50),
    ] {
        let server = Server::new();
        server.answer("/notes", [answer]);
        let asked = asked_within(&server, 600).await;
        let count = asked.iter().filter(|asked| *asked == "pods?").count();
        assert!(passes.contains(&count), "{case}: {count} passes in ten minutes");
        assert!(!asked.contains(&"finalize".into()), "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_counts_as_unsupported_only_when_it_says_so_twice() {
    let server = Server::new();
    server.answer("/notes", [(404, json!({}))]);
    let asked = asked_within(&server, 10).await;
    let about_notes =
        asked.iter().filter(|asked| asked.starts_with("notes") || *asked == "finalize");
    assert_eq!(about_notes.collect::<Vec<_>>(), ["notes?", "notes", "notes?", "notes", "finalize"]);
}

#[tokio::test(start_paused = true)]
async fn no_collection_is_deleted_once_the_namespace_has_been_made_anew() {
    let server = Server::new();
    let anew = (200, json!({"metadata": {"name": "shop", "uid": "new"}}));
    server.answer("/shop", [terminating("shop"), terminating("shop"), anew]);
    for resource in ["/deployments", "/notes", "/pods"] {
        server.answer(resource, [(200, list(&[object("a", &[])]))]);
    }
    server.cluster.tear_down("shop", "shop", Role::Client, |_| {}).await;
    assert_eq!(server.written(), ["deployments"]);
}

#[tokio::test(start_paused = true)]
async fn many_namespaces_share_each_list_that_succeeds() {
    let server = Server::new();
    server.answer("/v1/notes", [(403, json!({}))]);
    server.answer(
        "/v1/pods",
        [(
            200,
            json!({"metadata": {}, "items": [{"metadata": {"namespace": "shop", "name": "a"}}]}),
        )],
    );
    let names = ["shop", "b", "c", "d", "e"];
    let inventories =
        futures::future::join_all(names.map(|name| server.cluster.shared_inventory(name))).await;
    let counts = inventories
        .into_iter()
        .map(|inventory| inventory.unwrap().1.whole().unwrap().objects().count());
    assert_eq!(counts.collect::<Vec<_>>(), [1, 0, 0, 0, 0]);
    assert_eq!(server.asked(), ["notes?"]);
}
