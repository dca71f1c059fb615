//! A plan shows what a host then does, and no more once that is done.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Cluster, Host, eventually, kubeconfig, objects, paths, stdout_of};
use serde_json::{Value, json};

use super::{Site, account};

const PASSWORDS: [&str; 3] = ["first-password", "second-password", "steady-password"];

fn deployment(site: &Site, replicas: u32) -> Value {
    let mut pod = objects::pod("web");
    pod["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "login"}}]);
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    site.object("apps/v1", "Deployment", "web", json!({"spec": spec}))
}

fn secret(site: &Site, password: &str) -> Value {
    let data = json!({"password": password, "other": PASSWORDS[2]});
    let annotations = json!({"example.com/copy": data.to_string()});
    site.object(
        "v1",
        "Secret",
        "login",
        json!({"metadata": {"annotations": annotations}, "stringData": data}),
    )
}

/// A Deployment at 2:1 with its Secret and an override, and a policy for ConfigMaps.
fn application(site: &Site) -> Vec<Value> {
    let weights = [("east", 2), ("west", 1)]
        .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}));
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let placement =
        json!({"replicaScheduling": {"weightPreference": {"staticWeightList": weights}}});
    let registry = json!({"component": "Registry", "operator": "replace", "value": "west.example"});
    let rule = json!({"targetCluster": {"clusterNames": ["west"]}, "overriders": {"imageOverrider": [registry]}});
    let policy = |kind, spec: Value| {
        site.object("policy.karmada.io/v1alpha1", kind, "web", json!({"spec": spec}))
    };
    vec![
        deployment(site, 6),
        secret(site, PASSWORDS[0]),
        policy(
            "PropagationPolicy",
            json!({"resourceSelectors": selectors, "propagateDeps": true, "placement": placement}),
        ),
        policy("OverridePolicy", json!({"resourceSelectors": selectors, "overrideRules": [rule]})),
        site.policy("maps", "ConfigMap", json!({})),
    ]
}

fn contents(dir: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    paths::files_under(dir)?.into_iter().map(|file| Ok((file.clone(), fs::read(file)?))).collect()
}

/// With no `hub`, it is the site's folder.
fn foresees_a_life(site: &Site, hub: Option<&Cluster>) -> Result<()> {
    let name = site.name;
    let app = site.write("manifests/app.json", &application(site))?;
    let extra = site.write("manifests/extra.json", &[site.map("extra", "1")])?;
    let kubectl = |verb, file: &Path| {
        let run = |hub: &Cluster| stdout_of(hub.kubectl()?.command(&[verb, "-f"]).arg(file));
        hub.map(run).transpose().map(drop)
    };
    let builder = Host::builder().members(site.members).sync("namespaces").arg("--propagate");
    let (builder, flags) = match hub {
        None => (builder.flag("--manifests", site.dir.join("manifests")), "--manifests manifests"),
        Some(hub) => {
            hub.install_hub_crds(&paths::moorline()?)?;
            hub.create_namespace(name)?;
            fs::write(
                site.dir.join("hub.yaml"),
                kubeconfig(&[account(hub, name, "get,list,watch")?]),
            )?;
            (builder.flag("--hub", hub.kubeconfig()), "--hub hub.yaml")
        }
    };
    let encoded = PASSWORDS.map(|password| BASE64_STANDARD.encode(password));
    let hidden: Vec<_> = encoded.iter().map(String::as_str).chain(PASSWORDS).collect();
    let plan = |more: &str| {
        let printed =
            site.plan(&format!("{flags} --kubeconfig members.yaml --data-dir data {more}"))?;
        printed.lacks(&hidden);
        anyhow::Ok(printed)
    };
    let [web, login, map] = ["Deployment ?/web", "Secret ?/login", "ConfigMap ?/extra"]
        .map(|object| object.replace('?', name));
    let of = |verb: &str, object: &str| format!("{verb} {object}");

    let space = format!("Namespace {name}");
    plan(if hub.is_some() { "-f manifests" } else { "" })?
        .is(
            2,
            &[
                &of("create", &web),
                &of("create", &login),
                &of("create", &map),
                &of("create", &space),
            ],
        )
        .says(&[
            "east: create Deployment",
            "+  replicas: 4",
            "registry.example.com/app",
            "cannot check",
        ])
        .says(&["west: create Deployment", "+  replicas: 2", "west.example/app"])
        .says(&["west: create Secret", "+  password: (hidden)"])
        .says(&["Predicates:", &format!("{web}, sync: `scheduled` says proceed")])
        .lacks(&["# held"]);
    assert!(!site.dir.join("data").exists());

    kubectl("apply", &site.dir.join("manifests"))?;
    let mut host = builder.data_dir(&site.dir.join("data")).start()?;
    let deployed = format!("/apis/apps/v1/namespaces/{name}/deployments/web");
    site.wait_in_both(&deployed)?;
    site.wait_in_both(&site.path("configmaps", "extra"))?;
    plan("")?.is(0, &[]).says(&["Nothing to do."]);

    site.write("edit.json", &[deployment(site, 9), secret(site, PASSWORDS[1])])?;
    plan("-f edit.json")?
        .is(2, &[&of("update", &web), &of("update", &login)])
        .says(&["east: update Deployment", "-  replicas: 4\n+  replicas: 6\n"])
        .says(&["west: update Secret", "   other: (hidden)\n", "+  password: (hidden, after)"]);
    let printed = plan("-f edit.json -o json")?;
    let json: Value = serde_json::from_str(&printed.text)?;
    let first = &json["changes"][0];
    assert_eq!(
        json!([
            printed.code,
            first["member"],
            first["action"],
            first["object"]["name"],
            first["held"]
        ]),
        json!([2, "east", "update", "login", null])
    );

    assert!(host.terminate()?.success());
    let [east, west] = site.members;
    west.api().patch(&deployed, &json!({"spec": {"replicas": 7}}))?;
    kubectl("delete", &extra)?;
    fs::remove_file(extra)?;
    let data = contents(host.data_dir())?;
    plan("")?
        .is(2, &[&of("delete", &map), &of("west: update", &web)])
        .says(&["west: update", "-  replicas: 7\n+  replicas: 2\n"])
        .says(&["east: delete", "-  value: \"1\""]);
    assert!(data == contents(host.data_dir())?, "the data folder has changed");

    host.restart()?;
    eventually("the host has done just that", || {
        ensure!(east.api().raw(&site.path("configmaps", "extra"))?.status == 404);
        let printed = plan("")?;
        ensure!(printed.code == 0, "{}", printed.text);
        Ok(())
    })?;

    host.kill();
    kubectl("delete", &app)?;
    fs::remove_file(app)?;
    let last = plan("")?;
    last.is(2, &[&of("delete", &web), &of("delete", &login), &of("delete", &space)]);
    last.says(&["east: delete Namespace", "only once it contains no objects"]);
    match hub {
        Some(_) => last.lacks(&["# held"]),
        None => last.says(&[
            "east: delete Deployment",
            "# held",
            "no object at all",
            "`moorline confirm`",
        ]),
    };
    site.check_only_read(hub)
}

#[test]
fn a_plan_foresees_what_a_host_does_with_a_folder() -> Result<()> {
    foresees_a_life(&Site::new("plan-folder")?, None)
}

#[test]
fn a_plan_foresees_what_a_host_does_with_a_cluster_hub() -> Result<()> {
    foresees_a_life(&Site::new("plan-cluster")?, Some(&Cluster::start("hub")?))
}

#[test]
fn withdrawals_are_foreseen_for_another_checkout_and_with_only_the_hubs_id() -> Result<()> {
    let site = Site::new("plan-ci")?;
    let settings = json!({"hubId": "plan-ci", "confirmAboveCount": 3});
    let request =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = site.object("v1", "PersistentVolumeClaim", "data", json!({"spec": request}));
    let account = site.object("v1", "ServiceAccount", "kept", json!({}));
    let lasting = [
        site.policy("maps", "ConfigMap", json!({})),
        site.policy("claims", "PersistentVolumeClaim", json!({})),
        site.policy("accounts", "ServiceAccount", json!({"preserveResourcesOnDeletion": true})),
        site.map("stays", "1"),
    ];
    let maps = ["a", "b", "c", "d"].map(|name| site.map(name, "1"));
    site.write("manifests/all.json", &[&lasting[..], &maps, &[claim, account]].concat())?;
    let builder = Host::builder().members(site.members).sync("namespaces").arg("--propagate");
    let builder = builder.config("propagation", settings.clone());
    let host = builder.flag("--manifests", site.dir.join("manifests")).start()?;
    for name in ["stays", "a", "b", "c", "d"] {
        site.wait_in_both(&site.path("configmaps", name))?;
    }
    site.wait_in_both(&site.path("persistentvolumeclaims", "data"))?;
    site.wait_in_both(&site.path("serviceaccounts", "kept"))?;
    let copier = objects::labelled(site.map("copy", "1"), json!({"moorline.io/hub": "plan-ci"}));
    site.members[0].api().apply(&site.path("configmaps", "copy"), &copier)?;

    let config = json!({"propagation": settings, "kubeconfig": "members.yaml"});
    fs::write(site.dir.join("config.yaml"), config.to_string())?;
    fs::create_dir(site.dir.join("checkout"))?;
    site.write("checkout/all.json", &[&lasting[..], &maps[1..]].concat())?;
    let bare = "--config config.yaml --manifests checkout";
    let data = host.data_dir().display();
    let [map, claim] = ["delete ConfigMap plan-ci/a", "keep PersistentVolumeClaim plan-ci/data"];
    site.plan("--config config.yaml --manifests manifests")?.is(0, &[]);
    site.plan(&format!("{bare} --data-dir {data}"))?
        .is(2, &[map, claim, "disown ServiceAccount plan-ci/kept"])
        .says(&["east: keep", "moorline.io/delete-volumes"])
        .says(&["Notes:", "plan-ci/claims places no template"])
        .lacks(&["# held", "no records"]);
    site.plan(bare)?.is(2, &[map, claim, "delete ServiceAccount plan-ci/kept"]).says(&[
        "Notes:",
        "no records",
        "a former policy would keep",
    ]);

    site.write("checkout/all.json", &lasting)?;
    site.plan(bare)?.says(&[
        "west: delete ConfigMap plan-ci/d",
        "6 of its 8",
        "`moorline confirm`",
    ]);
    site.plan("--kubeconfig members.yaml --manifests checkout")?
        .is(1, &[])
        .says(&["Notes:", "a first run", "propagation.hubId"])
        .says(&["Errors:", "ConfigMap plan-ci/stays in east", "of the hub `plan-ci`"]);
    site.check_only_read(None)
}
