//! Two callers on one host, each of whom must learn nothing of the other's objects.

use std::fs;

use anyhow::{Context, Result};
use moorline_tests::{Api, Authority, Host, objects, paths};
use serde_json::{Value, json};

use super::fixture::fixture;
use super::{
    BACKENDS, COLLECTIONS, TABLE, assert_refused, each, found, pair_with, place, synced, url,
};

const ANN: &str = "token-of-ann-0123456789";
const FLEET: &str = "/apis/clusterpedia.io/v1beta1/resources";

/// Ann, by token, has most of `shop` in m1. Bob, by certificate and group, has all of m2.
struct Callers {
    host: Host,
    ann: Api,
    bob: Api,
}

fn callers(backend: &str) -> Result<Callers> {
    let authority = Authority::new("callers")?;
    let dir = paths::scratch("access")?;
    fs::write(dir.join("ca.pem"), authority.pem())?;
    fs::write(dir.join("ann.token"), format!("\u{feff}{ANN}\r\n"))?;
    let access = json!({
        "clientCaFile": dir.join("ca.pem"),
        "users": [{"name": "ann", "tokenFile": dir.join("ann.token")}],
        "rules": [
            {"users": ["ann"], "members": ["m1"], "namespaces": ["shop"], "resources": ["pods", "deployments.apps"]},
            {"users": ["ann"], "members": ["m1"], "namespaces": ["shop"], "resources": ["services"], "verbs": ["get"]},
            {"groups": ["operators"], "members": ["m2"], "resources": ["*"]},
        ],
    });
    let host = fixture()?.host(Host::builder().storage(backend).config("access", access))?;
    let bob = authority.client("bob", "operators")?;
    let ann = host.api().with_token(ANN);
    let bob = host.api().with_certificate(&bob.certificate, &bob.key)?;
    Ok(Callers { host, ann, bob })
}

#[test]
fn neither_of_two_callers_learns_of_the_others_objects() -> Result<()> {
    for backend in BACKENDS {
        let Callers { host, ann, bob } = callers(backend)?;
        for (caller, own, pods) in [(&ann, "m1/shop/", 6), (&bob, "m2/", 6)] {
            sees_only_its_own(caller, own, pods)?;
        }
        paths_do_not_tell_what_exists(&ann.at(FLEET), &bob.at(FLEET))?;
        owners_and_events_stay_within_the_rules(&host, &ann.at(FLEET), &bob.at(FLEET))?;

        let members = "/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters";
        assert_eq!(found(&bob, members)?, ["//m2"]);
        assert_refused(bob.raw(&format!("{members}/m1")), 404, "not found");
        assert_refused(ann.raw(members), 403, "ann");

        // A token that was issued to another caller carries a place, but none of that caller's rights.
        let first = host.fleet().get("/api/v1/pods?limit=1")?;
        let token = first["metadata"]["continue"].as_str().context("a token")?;
        assert_eq!(found(&ann.at(FLEET), &format!("/api/v1/pods?continue={token}"))?.len(), 6);

        host.process().wait_for_line(&["ann", "pediaclusters", "403"])?;
        host.process().wait_for_line(&["bob", "/api/v1/pods", "200"])?;
        assert!(!host.log().contains(ANN));
    }
    Ok(())
}

fn sees_only_its_own(caller: &Api, own: &str, pods: usize) -> Result<()> {
    let fleet = caller.at(FLEET);
    let check = |route: &str, places: Vec<String>| {
        assert!(
            !places.is_empty() && places.iter().all(|place| place.starts_with(own)),
            "{route}: {places:?}"
        );
        places.len()
    };
    for query in [
        "",
        "clusters=m1,m2&namespaces=shop,infra,blog",
        "labelSelector=app!=none&orderby=.status.phase",
    ] {
        assert_eq!(check(query, found(&fleet, &format!("/api/v1/pods?{query}"))?), pods);
    }
    let table = fleet.accepting(TABLE).get("/api/v1/pods")?;
    check("table", each(&table["rows"]).map(|row| place(&row["object"])).collect());

    let pages =
        fleet.pages("/api/v1/pods?withRemainingCount=true", 1).collect::<Result<Vec<_>>>()?;
    assert_eq!(check("pages", pages.iter().map(|page| place(&page["items"][0])).collect()), pods);
    assert_eq!(pages[0]["metadata"]["remainingItemCount"], pods - 1);
    assert!(found(&fleet, &format!("/api/v1/pods?continue={pods}"))?.is_empty());

    let mut watch =
        fleet.watch("/api/v1/pods?sendInitialEvents=true&resourceVersionMatch=NotOlderThan")?;
    let initial = watch.until(|event| event.kind == "BOOKMARK")?;
    check("watch", initial[..initial.len() - 1].iter().map(|event| place(&event.object)).collect());

    for collection in ["any?groups=*", "workloads?orderby=name", "kuberesources?injectEvents=true"]
    {
        let search = format!("{COLLECTIONS}/{collection}");
        let total = check(collection, found(caller, &search)?);
        let page = caller.get(&url(&format!("{search}&limit=1&withRemainingCount=true")))?;
        assert_eq!(page["remainingItemCount"], total - 1, "{collection}");
    }
    Ok(())
}

fn paths_do_not_tell_what_exists(ann: &Api, bob: &Api) -> Result<()> {
    for (caller, path, real, unreal, code) in [
        (ann, "/clusters/X/api/v1/pods", "m2", "m9", 400),
        (bob, "/clusters/X/apis", "m1", "m9", 404),
        (ann, "/clusters/m1/api/v1/namespaces/X/pods", "blog", "void", 403),
        (ann, "/clusters/m1/api/v1/namespaces/infra/pods/X", "logs-1", "logs-9", 403),
        (ann, "/apis/example.com/v1/X", "widgets", "gadgets", 403),
        (ann, "/apis/X/v1", "example.com", "example.org", 404),
        (ann, "/openapi/v3/apis/X/v1", "example.com", "example.org", 404),
        (ann, "/api/v1/pods?clusters=X", "m2", "m9", 200),
    ] {
        let ask = |name| {
            let answer = caller.raw(&path.replace('X', name))?;
            anyhow::Ok((
                answer.status,
                answer.header("warning").is_some(),
                answer.text().replace(name, "X"),
            ))
        };
        assert_eq!(ask(real)?, ask(unreal)?, "{path}");
        assert_eq!(ask(real)?.0, code, "{path}");
    }
    let verbs = |resource: &Value| json!([resource["name"], resource["verbs"]]);
    let core: Value = each(&ann.get("/api/v1")?["resources"]).map(verbs).collect();
    assert_eq!(core, json!([["pods", ["get", "list", "watch"]], ["services", ["get"]]]));
    assert_eq!(place(&ann.get("/clusters/m1/api/v1/namespaces/shop/services/db")?), "m1/shop/db");
    assert_refused(ann.raw("/api/v1/services"), 403, "cannot list");
    assert_refused(ann.raw("/api/v1/services?watch=true"), 403, "cannot watch");
    assert_refused(ann.raw("/openapi/v2"), 404, "could not find");
    Ok(())
}

fn owners_and_events_stay_within_the_rules(host: &Host, ann: &Api, bob: &Api) -> Result<()> {
    // Ann may list these pods and their Deployment, but not the ReplicaSets between.
    let uid = &fixture()?.uids["m1/Deployment/shop/web"];
    for root in [
        "ownerName=web&ownerSeniority=1",
        &format!("ownerUID={uid}&ownerSeniority=1"),
        "ownerName=web-old",
    ] {
        let search = format!("/api/v1/pods?clusters=m1&namespaces=shop&{root}");
        assert!(!found(&host.fleet(), &search)?.is_empty(), "{root}");
        assert!(found(ann, &search)?.is_empty() && found(bob, &search)?.is_empty(), "{root}");
    }
    assert_eq!(found(bob, "/api/v1/pods?clusters=m2&ownerName=web&ownerSeniority=1")?.len(), 3);

    let [all, ann, bob] =
        [&host.fleet(), ann, bob].map(|api| api.raw("/api/v1/pods?injectEvents=true"));
    let mentions =
        |text: String| ["m1", "m2"].map(|member| text.contains(&format!("pulled in {member}")));
    assert_eq!(
        [all?.text(), ann?.text(), bob?.text()].map(mentions),
        [[true, true], [false, false], [false, true]]
    );
    Ok(())
}

#[test]
fn a_running_watch_stays_within_the_rules() -> Result<()> {
    let [east, west] = pair_with("watch-granted")?;
    let _ = pair_with("watch-denied")?;
    let rule = json!({"groups": ["team"], "members": ["east"], "namespaces": ["watch-granted"], "resources": ["*"]});
    let access =
        json!({"users": [{"name": "ann", "token": ANN, "groups": ["team"]}], "rules": [rule]});
    let host = synced(Host::builder().config("access", access), &[east, west], "configmaps")?;
    let everything = "/api/v1/configmaps?names=noticed";
    let mut all = host.fleet().watch(everything)?;
    let mut ann = host.fleet().with_token(ANN).watch(everything)?;
    for (member, namespace) in
        [(east, "watch-denied"), (west, "watch-granted"), (east, "watch-granted")]
    {
        let map = objects::config_map("noticed", json!({}));
        member.api().create(&format!("/api/v1/namespaces/{namespace}/configmaps"), &map)?;
        all.event()?;
    }
    assert_eq!(place(&ann.event()?.object), "east/watch-granted/noticed");
    Ok(())
}

#[test]
fn kubectl_is_told_who_it_is_and_what_it_may_do() -> Result<()> {
    let Callers { host, ann, .. } = callers("sqlite")?;
    let kubectl = host.kubectl("fleet")?;
    for (question, allowed) in [
        ("list pods -n shop", true),
        ("watch deploy -A", true),
        ("get services -n shop", true),
        ("list services -n shop", false),
        ("list pods -n blog", false),
        ("delete pods -n shop", false),
        ("get pods --subresource log -n shop", false),
        ("list nodes", false),
        ("* *", false),
    ] {
        let output = kubectl
            .command(&["--token", ANN, "auth", "can-i"])
            .args(question.split(' '))
            .output()?;
        let said = String::from_utf8(output.stdout)?;
        assert_eq!(said, if allowed { "yes\n" } else { "no\n" }, "{question}");
    }
    assert!(kubectl.run(&["--token", ANN, "auth", "whoami"])?.contains("ann"));
    let listed = kubectl.run(&["--token", ANN, "auth", "can-i", "--list", "-n", "shop"])?;
    assert!(listed.contains("deployments.apps") && !listed.contains("nodes"), "{listed}");

    // A review of `list pods` in `shop`, as client-go encodes it.
    let attributes = b"\x0a\x04shop\x12\x04list\x1a\x00\x22\x00\x2a\x04pods";
    let review = [b"k8s\0\x12\x1a\x12\x18\x0a\x16", &attributes[..]].concat();
    let protobuf = ann.at(FLEET).with_header("content-type", "application/vnd.kubernetes.protobuf");
    let answer =
        protobuf.send("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)?;
    assert_eq!((answer.status, &answer.json()?["status"]["allowed"]), (201, &json!(true)));

    let stranger = Authority::new("callers")?.client("bob", "operators")?;
    assert!(
        host.api().with_certificate(&stranger.certificate, &stranger.key)?.get("/version").is_err()
    );
    Ok(())
}
