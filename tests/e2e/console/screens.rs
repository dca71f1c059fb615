//! Each screen, as the administrator and as a caller who may see one namespace.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{Authority, Browser, Port, Process, controllers, eventually, keys, objects};
use serde_json::json;

use super::scene::{MARKUP, Scene, deployment};
use super::{TOKEN, address, node_server, sign_in_with_token};

const PODS: &str = "/api/v1/namespaces/shop/pods";
const POD: &str = "object?member=east&apiVersion=v1&kind=Pod&namespace=shop&name=web-0";
const FORMULA: &str = "=1+1";

#[test]
fn every_screen_shows_each_caller_what_is_theirs() -> Result<()> {
    let mut scene = Scene::start()?;
    let _kubelet = add_objects(&scene)?;
    let browser = scene.administrator()?;
    search(&scene, &browser)?;
    object(&browser)?;
    deliveries(&scene, &browser)?;
    plugins(&scene, &browser)?;
    one_namespace(&scene)?;
    scene.members[1].stop();
    overview(&browser)?;
    timeline(&browser)?;

    browser.open_screen("search?q=pods+ns:shop")?;
    browser.wait_for(&["Live", "web-0"])?;
    scene.host.freeze()?;
    let text = browser.wait_for(&["Disconnected", "What you see is from", "web-0"])?;
    assert!(!text.contains("Live"), "{text}");
    browser.inspect("disconnected")?;
    scene.host.thaw()?;
    browser.wait_until_gone("Disconnected")
}

/// Returns the stand-in for the kubelet of `web-0`.
fn add_objects(scene: &Scene) -> Result<(Process, Port)> {
    let [east, west] = scene.members.each_ref().map(|member| member.api());
    let port = Port::reserve()?;
    let identity = Authority::new("kubelet")?.loopback_server()?;
    let kubelet = node_server(
        "kubelet.js",
        &port,
        &[&identity.certificate, &identity.key, &format!("served {MARKUP}")],
    )?;
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port.number}},
    });
    east.create("/api/v1/nodes", &json!({"metadata": {"name": "node"}, "status": status}))?;

    let owner = |object: serde_json::Value| {
        let metadata = &object["metadata"];
        json!([{"apiVersion": "apps/v1", "kind": object["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
    };
    let mut set = deployment("web", "1.4");
    set["kind"] = "ReplicaSet".into();
    set["metadata"] = json!({"name": "web-7d4", "ownerReferences": owner(east.get("/apis/apps/v1/namespaces/shop/deployments/web")?)});
    let set = east.create("/apis/apps/v1/namespaces/shop/replicasets", &set)?;
    let mut pod = objects::labelled(objects::pod("web-0"), json!({"app": "web"}));
    west.create(PODS, &pod)?;
    pod["metadata"]["annotations"] = json!({"note": MARKUP});
    pod["metadata"]["ownerReferences"] = owner(set);
    pod["spec"]["nodeName"] = "node".into();
    let pod = east.create(PODS, &pod)?;
    controllers::run_pod(east, &format!("{PODS}/web-0"))?;
    east.patch(
        &format!("{PODS}/web-0"),
        &json!({"metadata": {"annotations": {"note": format!("now {MARKUP}")}}}),
    )?;
    let subject =
        json!({"kind": "Pod", "namespace": "shop", "name": "web-0", "uid": pod["metadata"]["uid"]});
    for (name, message) in [("pulled", MARKUP), ("formula", FORMULA)] {
        let event = json!({"metadata": {"name": name}, "involvedObject": subject, "type": "Warning", "reason": "Odd", "message": message});
        east.create("/api/v1/namespaces/shop/events", &event)?;
    }
    scene.members[0].create_namespace("payroll")?;
    for number in 0..52 {
        east.create(
            "/api/v1/namespaces/payroll/pods",
            &objects::pod(&format!("salary-{number:02}")),
        )?;
    }
    Ok((kubelet, port))
}

fn search(scene: &Scene, browser: &Browser) -> Result<()> {
    browser.click("Search")?;
    browser.wait_for(&["Kinds", "deployments"])?;
    browser.inspect("search-start")?;
    for (typed, offered) in [
        ("po", "pods kind"),
        ("member:ea", "member:east"),
        ("ns:sh", "ns:shop"),
        ("label:ap", "label:app="),
        ("", "label:app=web"),
    ] {
        browser.press(typed)?;
        eventually("the completion is the first", || {
            let first = browser.run(
                "return document.querySelector('[role=option]')?.innerText.replace(/\\s+/g, ' ')",
            )?;
            ensure!(first.as_str().is_some_and(|it| it.starts_with(offered)), "{first}");
            Ok(())
        })?;
        browser.press(&[keys::DOWN, keys::ENTER].concat())?;
    }
    browser.press(keys::ENTER)?;
    browser.wait_for(&[
        "1 object",
        "Member ↕ Namespace ↕ Name ↕ Ready Status",
        "east shop web-0 1/1 ✓ Running",
    ])?;
    assert_eq!(browser.run("return query.value")?, "pods member:east ns:shop label:app=web");

    let late = objects::labelled(objects::pod("web-late"), json!({"app": "web"}));
    scene.members[0].api().create(PODS, &late)?;
    browser.wait_for(&["web-late"])?;
    scene.members[0]
        .api()
        .patch(&format!("{PODS}/web-late"), &json!({"metadata": {"labels": null}}))?;
    browser.wait_until_gone("web-late")?;

    browser.fill("#query", &format!("pods{}", keys::ENTER))?;
    browser.wait_for(&["55 pods", "Objects 1–50", "salary-00"])?;
    browser.click("Next")?;
    browser.wait_for(&["Objects 51–55", "salary-51", "west shop web-0"])?;
    browser.inspect("search")?;
    browser.reload()?;
    browser.wait_for(&["Objects 51–55"])?;
    browser.back()?;
    browser.wait_for(&["Objects 1–50"])?;
    browser.click("Name ↕")?;
    browser.click("Name ↑")?;
    browser.wait_for(&["Age ↕ east shop web-late"])?;

    browser.click("Counts")?;
    browser.fill("#filter-by", &format!("namespace{}", keys::ENTER))?;
    browser.wait_for(&["payroll 52 94.5%", "shop 3 5.5%"])?;
    browser.inspect("counts")?;
    browser.click("shop")?;
    browser.wait_for(&["3 pods"])?;

    browser.open_screen("search?q=events+ns:shop")?;
    browser.wait_for(&[MARKUP])?;
    browser.click("Export CSV")?;
    let csv = browser.download("events.csv")?;
    assert!(
        csv.contains(&format!("\"'{FORMULA}\""))
            && csv.contains(MARKUP)
            && csv.lines().count() == 3,
        "{csv}"
    );

    for (query, said) in [
        ("pdos", "is no kind that you may read"),
        ("pods nz:shop", "There is no filter nz:"),
        ("pods field:a>b", "integer"),
        ("pods image:a image:b", "one image at a time"),
        ("pods deploy", "one kind at a time"),
        ("pods member:esat", r#"did you mean "east""#),
        ("pods label:app in (a,b)", "Cannot read (a,b)"),
        ("pods WEB", "upper and lower case"),
    ] {
        browser.fill("#query", &format!("{query}{}", keys::ENTER))?;
        browser.wait_for(&[said])?;
    }
    browser.open_screen("search?q=pods&offset=100")?;
    browser.wait_for(&["The list ends before this page"])?;
    browser.click("First page")?;
    browser.click("Age ↕")?;
    browser.wait_for(&["Age ↑ east shop web-late"])?;

    scene.members[0].api().create(PODS, &objects::pod("gone"))?;
    browser.wait_for(&["east shop gone"])?;
    browser.click("gone")?;
    scene.members[0].api().delete(&format!("{PODS}/gone"))?;
    browser.click("See it as it was")?;
    browser.wait_for(&["You are looking at the past", "Terminating"])?;
    browser.click("Back to now")?;
    browser.wait_for(&["It was deleted at"]).map(drop)
}

fn object(browser: &Browser) -> Result<()> {
    browser.open_screen(POD)?;
    for (tab, phrases) in [
        ("Summary", &["Running", "app=web", MARKUP, "registry.example.com/app:1"][..]),
        ("YAML", &["nodeName: node", MARKUP]),
        ("Events", &["Warning Odd", MARKUP]),
        ("Versions", &["metadata.annotations.note", &format!("now {MARKUP}"), "created"]),
        ("Other members", &["Differs in 1 member", "spec.nodeName", "west shop web-0"]),
        ("Logs", &[&format!("served {MARKUP}")]),
        ("Owners and children", &["ReplicaSet web-7d4", "Nothing matches"]),
    ] {
        browser.click(tab)?;
        browser.wait_for(phrases)?;
        browser.inspect(&format!("object-{}", tab.to_lowercase().replace(' ', "-")))?;
    }
    browser.click("ReplicaSet web-7d4")?;
    browser.wait_for(&["Deployment web", "east Pod shop web-0"]).map(drop)
}

fn deliveries(scene: &Scene, browser: &Browser) -> Result<()> {
    browser.click("Deliveries")?;
    browser.wait_for(&[
        "storefront Bundle · healthy in 2 of 2",
        "shop/payments Deployment · healthy in 1 of 1",
    ])?;
    fs::write(scene.hub.join("web.json"), deployment("web", "1.5").to_string())?;
    browser.wait_for(&["Not yet healthy present version", "Held behind · 2× · after wave 1"])?;
    browser.inspect("deliveries")?;

    browser.click("Deployment shop/web in west")?;
    browser.wait_for(&[
        "waiting for wave 1",
        "image: shop.example/web:1.4",
        "image: shop.example/web:1.5",
        "Gates: ",
    ])?;
    browser.inspect("delivery")?;
    browser.reload()?;
    browser.wait_for(&["Update Deployment shop/web"])?;
    browser.press(keys::ESCAPE)?;
    browser.wait_until_gone("Still to come")?;
    let live = scene.members[1].api().get("/apis/apps/v1/namespaces/shop/deployments/web")?;
    assert_eq!(live["metadata"]["generation"], 1, "the preview has released what was held");

    browser.run("document.querySelector('.cell:not([tabindex])').focus()")?;
    browser.press(&[keys::RIGHT, keys::ENTER].concat())?;
    browser.wait_for(&["Bundle storefront in west", "Nothing is left to change"])?;
    browser.press(keys::ESCAPE)?;

    browser.click("Rehearse the loss of a member")?;
    browser.fill("#lost", &format!("east{}", keys::ENTER))?;
    browser.wait_for(&[
        "shop/ledger ! Has no failover",
        "shop/payments ◔ Moves From east (2) to west (2)",
    ])?;
    browser.inspect("rehearsal")?;
    browser.click("Close")?;
    browser.click("storefront")?;
    browser.wait_for(&["The objects of the Bundle storefront", "shop/banner ConfigMap"]).map(drop)
}

fn plugins(scene: &Scene, browser: &Browser) -> Result<()> {
    let finding = json!({"rule": "odd", "when": "object.metadata.name in ['web-0', 'salary-00']", "severity": "high", "message": MARKUP});
    for (name, spec) in [
        (
            "pod-rules",
            json!({"builtIn": "cel", "match": {"kinds": ["Pod"]}, "settings": {"findings": [finding]}}),
        ),
        (
            "trial",
            json!({"builtIn": "cel", "mode": "shadow", "match": {"kinds": ["Pod"]}, "settings": {"drop": "object.metadata.name == 'web-late'"}}),
        ),
        ("webhook", json!({"settings": {"url": 1}})),
    ] {
        fs::write(scene.plugins.join(format!("{name}.yaml")), spec.to_string())?;
    }
    browser.click("Plugins")?;
    let phrases = [
        "Blocking",
        "staged-rollout",
        "hold=",
        "Mean latency",
        "What trial would have done",
        "web-late",
        "High east Pod shop/web-0",
        MARKUP,
    ];
    browser.wait_for(&phrases)?;
    browser.inspect("plugins")
}

fn one_namespace(scene: &Scene) -> Result<()> {
    let browser = Browser::start()?;
    browser.open(&format!("{}search?q=pods", address(&scene.host)))?;
    browser.wait_for(&["Your token"])?;
    browser.inspect("sign-in")?;
    sign_in_with_token(&browser, TOKEN)?;
    browser.wait_for(&["shop-team", "3 pods"])?;
    let foreign = POD.replace("shop", "payroll").replace("web-0", "absent");
    let forbidden = "You may not see this";
    for (name, screen, phrases) in [
        ("overview", "", &["Pod shop/web-0 in east", "east ✓ Ready"][..]),
        ("search", "search?q=member:east", &["east Pod shop web-0"]),
        ("counts", "search?q=pods&view=counts&by=namespace", &["shop 3 100.0%"]),
        ("object", POD, &[MARKUP]),
        ("logs", &format!("{POD}&tab=logs"), &[forbidden]),
        ("foreign", &foreign, &[forbidden]),
        ("deliveries", "deliveries", &["shop/web", "shop/banner", "Held"]),
        ("timeline", "timeline", &["Pod shop/web-late created"]),
        ("plugins", "plugins", &[forbidden, "Pod shop/web-0"]),
        ("command", "?dialog=drain&target=east", &[forbidden]),
    ] {
        browser.open_screen(screen)?;
        let text = browser.wait_for(phrases)?;
        for hidden in ["salary", "Cordon", "Rehearse", "storefront Bundle", "region=", "webhook"] {
            assert!(!text.contains(hidden), "{name} shows {hidden}: {text}");
        }
        if ["overview", "plugins"].contains(&name) {
            browser.inspect(&format!("one-namespace-{name}"))?;
        }
    }
    Ok(())
}

fn overview(browser: &Browser) -> Result<()> {
    browser.click("Overview")?;
    let problems = [
        "things need attention",
        "Member west",
        "Connection refused",
        "Delivery Deployment shop/web",
        "Plugin webhook",
        MARKUP,
    ];
    browser.wait_for(&problems)?;
    browser.wait_for(&["east ✓ Ready v1.", "5 of 5", "stage=canary", "west ✕ Unreachable"])?;
    browser.inspect("overview")
}

fn timeline(browser: &Browser) -> Result<()> {
    browser.click("Timeline")?;
    browser.wait_for(&[
        "Deployment shop/web changed in east by moorline snapshot",
        "Snapshots west",
    ])?;
    browser.inspect("timeline")?;
    browser.fill("#query", &format!("pods web-late{}", keys::ENTER))?;
    browser.wait_until_gone("Deployment")?;
    browser.click("Go to just before")?;
    let past = "You are looking at the past";
    browser.wait_for(&[past, "Changes up to the chosen moment"])?;
    for (screen, phrase) in [
        ("Overview", "The last changes before then"),
        ("Deliveries", "was in force"),
        ("Plugins", "have no history"),
    ] {
        browser.click(screen)?;
        browser.wait_for(&[past, phrase])?;
    }
    browser.click("Search")?;
    browser.fill("#query", &format!("pods label:app=web member:east{}", keys::ENTER))?;
    browser.wait_for(&[past, "2 pods", "web-late"])?;
    browser.inspect("past")?;
    browser.click("Back to now")?;
    browser.wait_until_gone("web-late")
}
