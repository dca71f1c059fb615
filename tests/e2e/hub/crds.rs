//! `moorline crds`, and what a real API server makes of its output.

use std::fs;
use std::process::Command;

use anyhow::Result;
use moorline_tests::{Cluster, objects, paths, stdout_of};
use serde_json::{Value, json};

use super::{API_VERSION, prepare};

#[test]
fn the_files_in_deploy_are_what_the_command_prints() -> Result<()> {
    let fresh = paths::scratch("crds")?;
    let kept = paths::workspace().join("deploy/crds");
    stdout_of(Command::new(paths::moorline()?).args(["crds", "--output-dir"]).arg(&fresh))?;
    let printed = stdout_of(Command::new(paths::moorline()?).arg("crds"))?;
    let files = paths::files_under(&fresh)?;
    assert!(!files.is_empty());
    assert_eq!(files.len(), paths::files_under(&kept)?.len());
    for file in files {
        let name = file.strip_prefix(&fresh)?;
        let text = fs::read_to_string(&file)?;
        assert!(printed.contains(&text));
        assert!(
            fs::read_to_string(kept.join(name))? == text,
            "{} is out of date; run `cargo run -- crds --output-dir deploy/crds`",
            name.display()
        );
    }
    Ok(())
}

#[test]
fn installing_as_the_manual_says_leaves_another_systems_crds_alone() -> Result<()> {
    let hub = Cluster::start("hub")?;
    let theirs = objects::crd("work.karmada.io", "Work");
    hub.install_crd(&theirs)?;
    let manual = fs::read_to_string(paths::workspace().join("docs/hub.md"))?;
    let command = manual.lines().find_map(|line| line.strip_prefix("moorline crds | kubectl "));
    let folder = paths::workspace().join("deploy/crds").display().to_string();
    let args = command.unwrap().split(' ').map(|word| if word == "-" { &folder } else { word });
    assert!(hub.kubectl()?.run(&args.collect::<Vec<_>>()).is_err());
    let read = |name| {
        hub.api().get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"))
    };
    assert_eq!(read("works.work.karmada.io")?["metadata"]["generation"], 1);
    read("pediaclusters.cluster.clusterpedia.io").map(drop)
}

#[test]
fn every_field_that_clusterpedia_has_is_kept_and_a_misspelt_one_is_refused() -> Result<()> {
    let hub = Cluster::start("hub")?;
    prepare(&hub)?;
    let entries = json!([{"group": "", "resources": ["pods"], "versions": ["v1"], "eventsInvolvedResources": ["*"]}]);
    let key = json!({"name": "secret", "key": "key"});
    let member = json!({
        "kubeconfig": "", "apiserver": "https://member.invalid", "tokenData": "YQ==", "caData": "YQ==", "certData": "YQ==", "keyData": "YQ==",
        "authenticationFrom": {"kubeconfig": key, "ca": key, "cert": key, "key": key, "token": key},
        "syncResources": entries, "syncAllCustomResources": true, "syncResourcesRefName": "", "shardingName": "",
    });
    let policy = json!({
        "source": {"group": "a.io", "resource": "clusters", "versions": [], "selectorTemplate": ""},
        "references": [{"key": "k", "group": "", "resource": "secrets", "versions": [], "nameTemplate": "n", "namespaceTemplate": "s"}],
        "nameTemplate": "n", "template": "t", "creationCondition": "c",
    });
    let lifecycle = json!({
        "source": {"group": "a.io", "version": "v1", "resource": "clusters", "namespace": "s", "name": "n"},
        "references": [{"key": "k", "group": "", "resource": "secrets", "version": "v1", "nameTemplate": "n", "namespaceTemplate": "s"}],
        "template": "t", "creationCondition": "c",
    });
    let policies = "policy.clusterpedia.io/v1alpha1";
    let list = json!({"syncResources": entries});
    for (api_version, kind, plural, spec, columns) in [
        (API_VERSION, "PediaCluster", "pediaclusters", member, "NAME READY VERSION APISERVER"),
        (API_VERSION, "ClusterSyncResources", "clustersyncresources", list, "NAME AGE"),
        (
            policies,
            "ClusterImportPolicy",
            "clusterimportpolicies",
            policy,
            "NAME VALIDATED RECONCILING",
        ),
        (
            policies,
            "PediaClusterLifecycle",
            "pediaclusterlifecycles",
            lifecycle,
            "NAME CREATED UPDATING",
        ),
    ] {
        let create = |name: &str, spec: &Value| {
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
            hub.api()
                .create(&format!("/apis/{api_version}/{plural}?fieldValidation=Strict"), &object)
        };
        assert_eq!(create("whole", &spec)?["spec"], spec);
        let table = hub.kubectl()?.run(&["get", plural])?;
        let header: Vec<_> = table.lines().take(1).flat_map(str::split_whitespace).collect();
        assert_eq!(header.join(" "), columns);
        let mut misspelt = spec;
        misspelt["tmplate"] = "t".into();
        assert!(format!("{:#}", create("misspelt", &misspelt).unwrap_err()).contains("tmplate"));
    }
    Ok(())
}
