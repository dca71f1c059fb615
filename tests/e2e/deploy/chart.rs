//! The chart, with real Helm.

use std::fs;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Authority, Cluster, aggregation, content, stdout_of};
use serde_json::{Value, json};

use super::{NAMESPACE, RELEASE, each, helm, helm_on, install, pod, shipped, text};

const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.clusterpedia.io";

fn pinned(name: &str) -> String {
    format!("registry.example.com/{name}@sha256:{}", "ab".repeat(32))
}

/// A value other than the default wherever a template has a branch.
fn unusual_values() -> Result<Value> {
    Ok(json!({
        "image": {"repository": "registry.example.com/moorline", "digest": format!("sha256:{}", "ab".repeat(32)), "pullSecrets": [{"name": "pull"}]},
        "config": {"limits": {"connections": 1_000_000}, "pluginConfig": {"mask": {"order": 5}}},
        "plugins": {"volume": {"persistentVolumeClaim": {"claimName": "plugins"}}, "oci": {"mask": pinned("mask")}, "registrySecret": "pull"},
        "persistence": {"enabled": false},
        "agents": {"ingress": {"host": "agents.example.com", "className": "nginx", "tlsSecret": "agents"}},
        "apiService": {"annotations": {"example.com/note": "1"}},
        "tls": {"existingSecret": "serving", "caBundle": Authority::new("own")?.pem()},
        "rbac": {
            "readers": [{"kind": "Group", "name": "platform"}],
            "importFrom": {"karmada": ["default", NAMESPACE], "cluster-profile": ["default"]},
            "templates": [{"apiGroups": ["*"], "resources": ["*"]}],
            "extraRules": [{"apiGroups": ["example.com"], "resources": ["fleets"], "verbs": ["list"]}],
        },
        "propagate": true,
        "port": 8443,
        "podAnnotations": {"example.com/note": "1"},
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-cluster-critical",
        "extraEnv": [{"name": "MOORLINE_LOG", "value": "debug"}],
        "extraVolumes": [{"name": "tokens", "secret": {"secretName": "tokens"}}],
        "extraVolumeMounts": [{"name": "tokens", "mountPath": "/run/tokens"}],
    }))
}

#[test]
fn the_chart_passes_lint_and_has_the_hosts_version_and_documented_values() -> Result<()> {
    for values in [
        json!({}),
        unusual_values()?,
        json!({"replicas": 3, "postgres": {"urlSecret": "db", "caSecret": "db"}}),
    ] {
        helm(&["lint", "--strict"], &shipped("chart"), &values, None)?;
    }
    let read = |file| anyhow::Ok(serde_saphyr::from_str(&fs::read_to_string(shipped(file))?)?);
    let chart: Value = read("chart/Chart.yaml")?;
    let values: Value = read("chart/values.yaml")?;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);

    let manual = fs::read_to_string(shipped("../docs/operations.md"))?;
    let is_documented = |name: &str| manual.contains(&format!("`{name}`"));
    for (key, value) in values.as_object().context("no values")? {
        let mut inner = value.as_object().into_iter().flatten().peekable();
        let has_each = inner.peek().is_some()
            && inner.all(|(name, _)| is_documented(&format!("{key}.{name}")));
        assert!(has_each || is_documented(key), "docs/operations.md lacks some of {key}");
    }
    Ok(())
}

#[test]
fn wrong_values_are_refused_by_name() {
    for (values, words) in [
        (json!({"replicas": 2}), "replicas is 2, but with sqlite each pod would have a mirror"),
        (
            json!({"postgres": {"urlSecret": "db"}, "config": {"storage": "memory"}}),
            "config.storage is memory",
        ),
        (json!({"persistence": {"size": "lots"}}), "size"),
        (json!({"port": 443}), "port"),
        (json!({"gitSync": {"repo": "a"}, "bareHub": true}), "excludes bareHub"),
        (json!({"rbac": {"templates": [{"resources": ["pods"]}]}}), "apiGroups"),
        (json!({"plugins": {"oci": {"mask": "registry.example.com/mask:latest"}}}), "mask"),
        (json!({"plugins": {"configMap": "a", "volume": {"emptyDir": {}}}}), "keep one"),
        (json!({"config": {"listen": "127.0.0.1:1"}}), "config.listen"),
        (json!({"tls": {"existingSecret": "serving"}}), "tls.caBundle"),
        (json!({"rbac": {"importFrom": {"karmda": []}}}), "karmda"),
    ] {
        let outcome = helm(&["template", RELEASE], &shipped("chart"), &values, None);
        let error = outcome.expect_err("it is refused").to_string();
        let printed = error.split_once("Error: ").unwrap_or_default().1;
        assert!(printed.contains(words), "{values}: {error}");
    }
}

#[test]
fn with_bare_hub_the_pods_account_can_finish_a_namespace() -> Result<()> {
    let hub = aggregation::aggregating_hub("bare-chart")?;
    install(&hub, &json!({"bareHub": true, "apiService": {"enabled": false}}))?;
    let _host = pod::Pod::installed_on(&hub)?.start(&hub)?;
    content::fill(&hub, "shop")?;
    hub.api().delete("/api/v1/namespaces/shop")?;
    content::wait_gone(&hub, "/api/v1/namespaces/shop")
}

/// Has the API server judge the pod itself, under the strictest Pod Security Standard.
pub fn admitted_pod(hub: &Cluster) -> Result<Value> {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = format!("/api/v1/namespaces/{NAMESPACE}");
    hub.api().patch(&namespace, &json!({"metadata": {"labels": labels}}))?;
    let mut pod = pod::template(hub)?;
    pod["metadata"]["name"] = "trial".into();
    hub.api().create(&format!("{namespace}/pods?dryRun=All"), &pod)
}

#[test]
fn upgrades_keep_the_certificate_and_an_uninstall_keeps_the_data() -> Result<()> {
    let hub = Cluster::start("chart")?;
    let own = hub.api().at(&format!("/api/v1/namespaces/{NAMESPACE}"));
    let authority = || anyhow::Ok(hub.api().get(API_SERVICE)?["spec"]["caBundle"].take());
    install(&hub, &json!({"apiService": {"enabled": false}}))?;
    let first = admitted_pod(&hub)?;
    let certificate = own.get("/secrets/moorline-tls")?;
    assert_eq!(first["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(hub.api().raw(API_SERVICE)?.status, 404);

    install(&hub, &json!({"config": {"logFormat": "json"}}))?;
    assert_eq!(own.get("/secrets/moorline-tls")?["data"], certificate["data"]);
    assert_eq!(authority()?, certificate["data"]["ca.crt"]);
    let checksum = |pod: &Value| pod["metadata"]["annotations"]["checksum/config"].clone();
    assert_ne!(checksum(&admitted_pod(&hub)?), checksum(&first), "the pod is replaced");

    let values = unusual_values()?;
    install(&hub, &values)?;
    assert_eq!(authority()?, BASE64_STANDARD.encode(text(&values["tls"]["caBundle"])?));
    let spec = admitted_pod(&hub)?["spec"].take();
    assert_eq!(spec["containers"][0]["image"], pinned("moorline"));
    let plugins = each(&spec["volumes"]).find(|volume| volume["name"] == "plugins");
    assert_eq!(plugins.context("no plugins")?["persistentVolumeClaim"]["claimName"], "plugins");
    let file = own.get("/secrets/moorline-config")?["data"]["config.yaml"].take();
    let config: Value = serde_saphyr::from_slice(&BASE64_STANDARD.decode(text(&file)?)?)?;
    let mask = json!({"order": 5, "source": pinned("mask")});
    assert_eq!(
        config,
        json!({"agents": {"url": "https://agents.example.com"}, "limits": {"connections": 1_000_000}, "pluginConfig": {"mask": mask}})
    );

    install(&hub, &json!({}))?;
    stdout_of(helm_on(Some(&hub))?.args(["uninstall", RELEASE]))?;
    assert!(pod::template(&hub).is_err());
    let claim = own.get("/persistentvolumeclaims/moorline")?;
    assert_eq!(claim["metadata"]["deletionTimestamp"], Value::Null);
    Ok(())
}

#[test]
fn with_git_sync_the_hub_is_its_checkout() -> Result<()> {
    let cluster = Cluster::start("git-sync")?;
    let sync =
        json!({"repo": "https://git.example.com/fleet", "path": "clusters/", "secret": "git"});
    install(&cluster, &json!({"gitSync": sync, "propagate": true}))?;
    let spec = admitted_pod(&cluster)?["spec"].take();
    assert_eq!(spec["containers"][0]["args"][1], "--manifests=/git/current/clusters");
    assert_eq!(spec["containers"][1]["env"], spec["initContainers"][0]["env"]);
    assert_eq!(spec["containers"][1]["env"][0]["value"], sync["repo"]);
    assert_eq!(cluster.api().raw(API_SERVICE)?.status, 404);
    Ok(())
}
