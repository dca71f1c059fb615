use std::collections::HashMap;

use futures::channel::mpsc::UnboundedSender;
use serde_json::{Value, json};

use super::*;
use crate::listwatch::fake::{Reply, Requests, serve};

const POLL: Duration = Duration::from_secs(600);
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A server that forbids whatever it has no document for.
struct Server {
    documents: Arc<Mutex<HashMap<String, Value>>>,
    crd_watch: Arc<Mutex<Option<UnboundedSender<String>>>>,
    requests: Requests,
    discovery: Discovery,
}

impl Server {
    fn new() -> Self {
        let documents = Arc::new(Mutex::new(HashMap::<String, Value>::new()));
        let crd_watch = Arc::new(Mutex::new(None));
        let served = documents.clone();
        let watching = crd_watch.clone();
        let (client, requests) =
            serve(move |uri| match served.lock().get(uri.split('?').next().unwrap()) {
                None => Reply::new(403, ""),
                Some(_) if uri.contains("watch=true") => {
                    let (sender, reply) = Reply::live();
                    *watching.lock() = Some(sender);
                    reply
                }
                Some(document) => Reply::ok(document),
            });
        let server =
            Self { documents, crd_watch, requests, discovery: Discovery::new(client, POLL) };
        server.set("/api", json!({"kind": "APIGroupDiscoveryList", "items": null}));
        server.set_groups(&[]);
        server
    }

    fn set(&self, path: &str, document: Value) {
        self.documents.lock().insert(path.into(), document);
    }

    /// Each has widgets at these versions. One that ends in `!` is stale.
    fn set_groups(&self, groups: &[(&str, &[&str])]) {
        let widgets = json!({"resource": "widgets", "responseKind": {"kind": "Widget"}, "scope": "Namespaced"});
        let version = |name: &&str| match name.strip_suffix('!') {
            Some(name) => json!({"version": name, "freshness": "Stale"}),
            None => {
                json!({"version": name, "resources": [widgets, {"resource": "only-subresources"}]})
            }
        };
        let group = |(name, versions): &(&str, &[&str])| json!({"metadata": {"name": name}, "versions": versions.iter().map(version).collect::<Value>()});
        self.set("/apis", json!({"kind": "APIGroupDiscoveryList", "items": groups.iter().map(group).collect::<Value>()}));
    }

    fn start(&self) -> tokio::task::JoinHandle<()> {
        let discovery = self.discovery.clone();
        tokio::spawn(async move { discovery.run().await })
    }

    fn announce(&self, kind: &str) {
        let event = format!("{}\n", json!({"type": kind, "object": crd()}));
        self.crd_watch.lock().as_ref().unwrap().unbounded_send(event).unwrap();
    }

    /// The resources and the failed groups, after `seconds` on the paused clock.
    async fn after(&self, seconds: u64) -> (String, String) {
        sleep(Duration::from_secs(seconds)).await;
        let catalog = self.discovery.current().unwrap();
        let resources: Vec<_> = catalog.resources.iter().map(|info| info.id.to_string()).collect();
        (resources.join(" "), catalog.failed.keys().cloned().collect::<Vec<_>>().join(" "))
    }
}

fn crd() -> Value {
    let columns = json!([{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}]);
    json!({
        "metadata": {"name": "widgets.a", "resourceVersion": "2"},
        "spec": {"versions": [{"name": "v1", "served": true, "additionalPrinterColumns": columns}, {"name": "v0", "served": false}]},
        "status": {"conditions": [{"type": "Established", "status": "True"}]},
    })
}

fn state(resources: &str, failed: &str) -> (String, String) {
    (resources.into(), failed.into())
}

#[tokio::test(start_paused = true)]
async fn a_crd_comes_and_goes_even_if_the_documents_lag_behind_its_events() {
    let server = Server::new();
    server.set(CRDS, json!({"metadata": {"resourceVersion": "1"}, "items": []}));
    server.start();
    assert_eq!(server.after(20).await, state("", ""));

    server.announce("ADDED");
    assert_eq!(server.after(2).await, state("", ""));
    server.set_groups(&[("a", &["v1"])]);
    assert_eq!(server.after(5).await, state("widgets.a/v1", ""));
    let catalog = server.discovery.current().unwrap();
    assert_eq!(
        catalog.by_kind("a/v1", "Widget").unwrap().columns.as_ref().unwrap()[0].json_path,
        ".spec.size"
    );

    server.announce("DELETED");
    server.after(2).await;
    server.set_groups(&[]);
    assert_eq!(server.after(5).await, state("", ""));
}

#[tokio::test(start_paused = true)]
async fn a_crd_that_the_documents_omit_is_not_taken_for_removed() {
    let server = Server::new();
    server.set(CRDS, json!({"metadata": {"resourceVersion": "1"}, "items": [crd()]}));
    server.start();
    assert_eq!(server.after(5).await, state("", "a"));
    server.set_groups(&[("a", &["v1"])]);
    assert_eq!(server.after(30).await, state("widgets.a/v1", ""));
    server.set_groups(&[]);
    server.discovery.refresh();
    assert_eq!(server.after(5).await, state("widgets.a/v1", "a"));
}

#[tokio::test(start_paused = true)]
async fn without_permission_to_watch_it_polls() {
    let server = Server::new();
    server.start();
    assert_eq!(server.after(1).await, state("", ""));
    server.set_groups(&[("a", &["v1"])]);
    assert_eq!(server.after(POLL.as_secs() * 2).await, state("widgets.a/v1", ""));
    let attempts = server.requests.lock().iter().filter(|uri| uri.starts_with(CRDS)).count();
    assert!(attempts < 20, "{attempts} attempts");
    assert_eq!(server.discovery.cluster_uid().await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_failed_group_keeps_its_resources_and_their_order() {
    let server = Server::new();
    server.set_groups(&[("a", &["v2", "v1"]), ("b", &["v1"])]);
    server.start();
    assert_eq!(server.after(1).await, state("widgets.a/v2 widgets.a/v1 widgets.b/v1", ""));
    server.set_groups(&[("a", &["v2!", "v1"]), ("c", &["v1"])]);
    server.discovery.refresh();
    assert_eq!(server.after(10).await, state("widgets.c/v1 widgets.a/v2 widgets.a/v1", "a"));

    server.set("/apis", json!({"a login page": true}));
    server.discovery.refresh();
    assert_eq!(server.after(10).await, state("widgets.c/v1 widgets.a/v2 widgets.a/v1", "a"));
    assert!(server.discovery.failure().borrow().as_ref().unwrap().contains("Kubernetes API"));
}

#[tokio::test(start_paused = true)]
async fn classic_documents_give_the_same_catalog() {
    let server = Server::new();
    let resource =
        |name: &str| json!({"name": name, "kind": "Widget", "namespaced": true, "verbs": null});
    let group = |name: &str| json!({"name": name, "versions": [{"version": "v1"}, {"version": "v2"}], "preferredVersion": {"version": "v2"}});
    server.set("/api", json!({"kind": "APIVersions", "versions": ["v1"]}));
    server.set("/apis", json!({"kind": "APIGroupList", "groups": [group("a"), group("dead")]}));
    for path in ["/api/v1", "/apis/a/v1", "/apis/a/v2"] {
        server.set(
            path,
            json!({"resources": (["widgets", "widgets/status", "..", "a?b"].map(resource))}),
        );
    }
    server.start();
    assert_eq!(server.after(1).await, state("widgets/v1 widgets.a/v2 widgets.a/v1", "dead"));
    let catalog = server.discovery.current().unwrap();
    assert_eq!(catalog.by_resource("a", "widgets").unwrap().id.version, "v2");
    assert_eq!(catalog.by_kind("a/v1", "Widget").unwrap().id.plural, "widgets");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_asked_once_the_future_is_dropped() {
    let server = Server::new();
    let running = server.start();
    server.after(1).await;
    running.abort();
    server.requests.lock().clear();
    server.after(POLL.as_secs() * 3).await;
    assert_eq!(*server.requests.lock(), [""; 0]);
}
