//! Holds, refusals and bad input.

use std::fs;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Proxy, eventually, kubeconfig, objects};
use serde_json::{Value, json};

use super::Site;

const FOLDER: &str = "--manifests manifests --kubeconfig members.yaml --plugins plugins";

#[test]
fn what_is_held_is_shown_with_what_it_needs_and_each_verdict() -> Result<()> {
    let site = Site::new("plan-holds")?;
    let mut pod = site.object("v1", "Pod", "web", objects::pod("web"));
    pod["spec"]["volumes"] = json!([{"name": "settings", "configMap": {"name": "settings"}}]);
    let suspension = json!({"suspension": {"dispatching": true}});
    let all = [
        pod,
        site.map("settings", "\u{1b}[2J\u{9b}\n\u{7}"),
        site.policy("pods", "Pod", json!({"propagateDeps": true})),
        site.object("v1", "ServiceAccount", "local", json!({})),
        site.policy("accounts", "ServiceAccount", suspension),
        site.policy("idle", "LimitRange", json!({})),
    ];
    site.write("manifests/all.json", &all)?;
    let settings = json!({
        "mayWrite": {"expression": "member.name != 'west'", "message": "not \u{1b}[2J today"},
        "mayPlace": {"expression": "template.name != 'local' || member.name == 'east'", "message": "east only"},
    });
    fs::write(site.dir.join("plugins/cel.yaml"), json!({"settings": settings}).to_string())?;
    let changes = [
        "create Pod plan-holds/web",
        "create ConfigMap plan-holds/settings",
        "create Namespace plan-holds",
        "east: create ServiceAccount plan-holds/local",
    ];
    site.plan(FOLDER)?
        .is(2, &changes)
        .says(&["west: create Pod", "# held: `cel` holds it: not", "+  containers:"])
        .says(&["west: create ConfigMap", "# held: it follows another change"])
        .says(&["east: create ServiceAccount", "# held: dispatching is suspended"])
        .says(&["write east: `cel` says proceed", "write west: `cel` says hold"])
        .says(&["Notes:", "PropagationPolicy plan-holds/idle places no template"])
        .lacks(&["plan-holds/pods places no"])
        .says(&["local, place west: `cel` says refuse (east only)"])
        .says(&["Plan: 7 to create, 4 of them held."])
        .lacks(&["\u{1b}", "\u{9b}", "\u{7}"]);
    site.plan(&format!("{FOLDER} -o json"))?.lacks(&["\u{1b}", "\u{9b}", "\u{7}"]);

    let failing = json!({"settings": {"mayWrite": "member.labels.absent == 'a'"}});
    fs::write(site.dir.join("plugins/cel.yaml"), failing.to_string())?;
    let printed = site.plan(FOLDER)?;
    assert_eq!(printed.says(&["Errors:", "Pod plan-holds/web", "`cel` failed"]).code, 1);
    Ok(())
}

/// Has east refuse the site's Secrets, quoting their password.
fn refuse_secrets(site: &Site) -> Result<()> {
    let group = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]});
    let scope = json!({"matchLabels": {"kubernetes.io/metadata.name": site.name}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": scope},
        "validations": [{"expression": "false", "messageExpression": "'too weak: ' + object.data.password"}],
    });
    let binding = json!({"policyName": site.name, "validationActions": ["Deny"]});
    let api = site.members[0].api();
    for (resource, spec) in [("policies", policy), ("policybindings", binding)] {
        let object = json!({"metadata": {"name": site.name}, "spec": spec});
        api.create(&format!("/apis/{group}/validatingadmission{resource}"), &object)?;
    }
    eventually("east refuses Secrets", || {
        let secret =
            site.object("v1", "Secret", "trial", json!({"data": {"password": "YWJjZA=="}}));
        let answer = api.apply(&(site.path("secrets", "trial") + "?dryRun=All"), &secret);
        ensure!(answer.is_err_and(|error| error.to_string().contains("too weak: YWJjZA==")));
        Ok(())
    })
}

#[test]
fn each_error_is_named_and_hides_nothing_else() -> Result<()> {
    let site = Site::new("plan-errors")?;
    site.members.iter().try_for_each(|member| member.create_namespace(site.name))?;
    site.members[1].api().apply(&site.path("configmaps", "taken"), &site.map("taken", "theirs"))?;
    refuse_secrets(&site)?;
    let crd = objects::crd("plan.example.com", "Gadget");
    let password = "correct horse";
    let selectors = [
        ("plan.example.com/v1", "Gadget"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ]
    .map(|(version, kind)| json!({"apiVersion": version, "kind": kind}));
    let everywhere = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy", "metadata": {"name": "gadgets"},
        "spec": {"resourceSelectors": selectors, "placement": {}},
    });
    let nowhere = json!({"placement": {"clusterAffinity": {"clusterNames": ["north"]}}});
    let all = [
        site.policy("maps", "ConfigMap", json!({})),
        site.map("taken", "ours"),
        site.object("v1", "ConfigMap", "typo", json!({"dta": {}})),
        site.policy("secrets", "Secret", json!({})),
        site.object("v1", "Secret", "login", json!({"stringData": {"password": password}})),
        site.policy("accounts", "ServiceAccount", nowhere),
        site.object("v1", "ServiceAccount", "lost", json!({})),
        site.policy("invalid", "Service", json!({"placment": {}})),
        site.object("plan.example.com/v1", "Gadget", "new", json!({})),
        crd,
        everywhere,
    ];
    site.write("manifests/all.json", &all)?;
    fs::write(site.dir.join("manifests/broken.yaml"), "a: [")?;
    let changes = [
        "east: create ConfigMap plan-errors/taken",
        "west: create Secret plan-errors/login",
        "create Gadget plan-errors/new",
        "create CustomResourceDefinition gadgets.plan.example.com",
    ];
    let printed = site.plan(FOLDER)?;
    printed.is(1, &changes).says(&["east: create Gadget", "until it has the CRD", "+kind: Gadget"]);
    printed.lacks(&[password, &BASE64_STANDARD.encode(password)]);
    for words in [
        ["plan-errors/taken in west", "conflictResolution: Overwrite"],
        ["plan-errors/typo in east", "dta"],
        ["plan-errors/login in east", "too weak: [hidden]"],
        ["ServiceAccount plan-errors/lost", "east: "],
        ["PropagationPolicy plan-errors/invalid is invalid", "placment"],
        ["cannot use", "broken.yaml"],
    ] {
        let has_all = |line: &str| words.iter().all(|word| line.contains(word));
        let errors = printed.text.split_once("Errors:").unwrap_or_default().1;
        assert!(errors.lines().any(has_all), "no error has {words:?} in\n{}", printed.text);
    }
    site.check_only_read(None)
}

#[test]
fn members_come_from_the_hub_and_one_that_is_down_counts_only_if_it_is_concerned() -> Result<()> {
    let site = Site::new("plan-members")?;
    let closed = Proxy::to(site.members[1].port())?;
    closed.refuse();
    let accounts = [site.accounts[0].clone(), site.accounts[1].clone().via(&closed)];
    let declare = |account: moorline_tests::Member| {
        let name = account.name.clone();
        let config = kubeconfig(&[account]);
        let from = json!({"kubeconfig": {"name": name, "key": "value"}});
        let metadata = json!({"name": name, "labels": {"side": name}});
        [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": config}}),
            json!({
                "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": metadata,
                "spec": {"authenticationFrom": from, "syncResources": []},
            }),
        ]
    };
    let policy = |spec: Value| site.policy("maps", "ConfigMap", spec);
    let affinity = json!({"labelSelector": {"matchLabels": {"side": "east"}}});
    let in_east = policy(json!({"placement": {"clusterAffinity": affinity}}));
    site.write("manifests/members.json", &accounts.map(declare).concat())?;
    site.write("manifests/app.json", &[site.map("a", "1"), in_east])?;
    site.write("wider.json", &[policy(json!({}))])?;
    let changes = ["east: create ConfigMap plan-members/a", "east: create Namespace plan-members"];
    site.plan("--manifests manifests")?.is(2, &changes);
    site.plan("--manifests manifests -f wider.json")?
        .is(1, &changes)
        .says(&["Errors:", "west is left out of the plan: it is unhealthy"]);

    fs::write(site.dir.join("down.yaml"), kubeconfig(&[site.accounts[1].clone().via(&closed)]))?;
    fs::write(site.dir.join("list.yaml"), "- a")?;
    for (args, words) in [
        ("--manifests manifests --frobnicate", "--frobnicate"),
        ("--kubeconfig members.yaml", "add --manifests or --hub"),
        ("--manifests absent", "cannot read the manifests folder"),
        ("--manifests manifests -f absent.yaml", "cannot use absent.yaml"),
        ("--manifests manifests -f list.yaml", "not a Kubernetes object"),
        ("--hub members.yaml", "moorline crds"),
        ("--hub down.yaml", "the hub is unhealthy"),
    ] {
        site.plan(args)?.is(1, &[]).says(&["error: ", words]);
    }
    Ok(())
}
