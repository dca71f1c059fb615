//! Override policies.

use moorline_rules::member::Traits;
use moorline_rules::overrides::{Override, apply};
use serde_json::Value;

use crate::{DEPLOYMENT, object, yaml};

/// A name that starts with `c` makes a cluster policy.
fn policy(name: &str, spec: &str) -> Override {
    let kind = if name.starts_with('c') { "v1/ClusterOverridePolicy" } else { "v1/OverridePolicy" };
    Override::parse(&object(kind, &format!("metadata: {{name: {name}}}, spec: {{{spec}}}")))
}

fn east() -> Traits {
    Traits { name: "east".into(), ..Traits::default() }
}

fn overridden(mut manifest: Value, overriders: &str) -> Result<Value, String> {
    let policy = policy("p", &format!("overrideRules: [{{overriders: {{{overriders}}}}}]"));
    apply(&mut manifest, &east(), [policy].iter()).map_err(|fault| fault.message)?;
    Ok(manifest)
}

#[test]
fn one_part_of_an_image_changes_and_the_others_stay() {
    let digest = |text: &str| text.replace("SHA", &format!("sha256:{}", "ab".repeat(32)));
    for (image, component, operator, value, want) in [
        ("nginx", "Registry", "add", "r.io", "r.io/nginx"),
        ("team/app:1", "Registry", "replace", "r.io", "r.io/team/app:1"),
        ("localhost/app", "Registry", "add", ":5000", "localhost:5000/app"),
        ("host:5000/team/app:1@SHA", "Registry", "remove", "", "team/app:1@SHA"),
        ("r.io/app:1@SHA", "Repository", "replace", "team/web", "r.io/team/web:1@SHA"),
        ("app@SHA", "Repository", "add", "-arm", "app-arm@SHA"),
        ("app:1@SHA", "Tag", "add", "-arm", "app:1-arm@SHA"),
        ("app:1@SHA", "Tag", "replace", "2", "app:2"),
        ("app:1", "Tag", "replace", "SHA", "app@SHA"),
        ("app:1", "Tag", "replace", "2@SHA", "app:2@SHA"),
        ("host:5000/app:1", "Tag", "remove", "", "host:5000/app"),
    ] {
        let pod =
            object("v1/Pod", &digest(&format!("spec: {{containers: [{{image: '{image}'}}]}}")));
        let overrider = digest(&format!(
            "imageOverrider: [{{component: {component}, operator: {operator}, value: '{value}'}}]"
        ));
        assert_eq!(
            overridden(pod, &overrider).unwrap()["spec"]["containers"][0]["image"],
            digest(want)
        );
    }
}

#[test]
fn init_containers_and_cron_jobs_are_covered() {
    let overriders = "imageOverrider: [{component: Tag, operator: replace, value: v2}],
        commandOverrider: [{containerName: setup, operator: add, value: [sh]}],
        argsOverrider: [{containerName: main, operator: remove, value: [-v]}]";
    let before = "{initContainers: [{name: setup, image: a}], containers: [{name: main, image: b, args: [-v, -x, -v]}]}";
    let after = "{initContainers: [{name: setup, image: 'a:v2', command: [sh]}], containers: [{name: main, image: 'b:v2', args: [-x]}]}";
    let templated =
        ["apps/v1/DaemonSet", "apps/v1/ReplicaSet", "apps/v1/StatefulSet", DEPLOYMENT, crate::JOB];
    let others = [
        ("v1/Pod", "spec: POD"),
        ("batch/v1/CronJob", "spec: {jobTemplate: {spec: {template: {spec: POD}}}}"),
    ];
    for (kind, shape) in
        templated.map(|kind| (kind, "spec: {template: {spec: POD}}")).into_iter().chain(others)
    {
        let with = |pod| object(kind, &shape.replace("POD", pod));
        assert_eq!(overridden(with(before), overriders), Ok(with(after)), "{kind}");
    }
}

#[test]
fn each_kind_of_overrider_makes_its_change() {
    for (before, overriders, after) in [
        ("", "labelsOverrider: [{operator: add, value: {a/b: c}}]", "metadata: {labels: {a/b: c}}"),
        ("", "labelsOverrider: [{operator: replace, value: {a: b}}]", ""),
        (
            "metadata: {annotations: {a: old, b: old}}",
            "annotationsOverrider: [{operator: replace, value: {a: new, z: new}}, {operator: remove, value: {b: '', z: ''}}]",
            "metadata: {annotations: {a: new}}",
        ),
        (
            "spec: {image: a}",
            "imageOverrider: [{predicate: {path: /spec/image}, component: Tag, operator: add, value: v2}]",
            "spec: {image: 'a:v2'}",
        ),
        (
            r#"data: {file: '{"port": 1}'}"#,
            "fieldOverrider: [{fieldPath: /data/file, json: [{subPath: /port, operator: replace, value: 2}]}]",
            r#"data: {file: '{"port":2}'}"#,
        ),
        (
            r#"data: {file: "tls: on\nold: true"}"#,
            "fieldOverrider: [{fieldPath: /data/file, yaml: [{subPath: /old, operator: remove}]}]",
            r#"data: {file: "tls: \"on\"\n"}"#,
        ),
        (
            "spec: {list: [1], old: 1}",
            "plaintext: [{path: /spec/list/-, operator: add, value: {a: 2}}, {path: /spec/old, operator: remove}]",
            "spec: {list: [1, {a: 2}]}",
        ),
        (
            "",
            "plaintext: [{path: /metadata/labels/a, operator: replace, value: last}], labelsOverrider: [{operator: add, value: {a: first}}]",
            "metadata: {labels: {a: last}}",
        ),
    ] {
        assert_eq!(
            overridden(object("x.io/v1/Thing", before), overriders),
            Ok(object("x.io/v1/Thing", after)),
            "{overriders}"
        );
    }
}

#[test]
fn cluster_policies_go_first_and_then_the_vaguer_before_the_more_exact() {
    let rule = "overriders: {labelsOverrider: [{operator: add, value: {seen: here}}]}";
    let selecting = |name, how: &str| {
        policy(
            name,
            &format!(
                "resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment, {how}}}], {rule}"
            ),
        )
    };
    let policies = [
        selecting("a-name", "name: web"),
        selecting("b-label", "labelSelector: {matchLabels: {seen: here}}"),
        selecting("e-kind", ""),
        policy("d-all", rule),
        selecting("cluster", "name: web"),
        selecting("other-name", "name: db"),
        policy("other-member", &format!("targetCluster: {{clusterNames: [west]}}, {rule}")),
    ];
    let applied = apply(&mut object(DEPLOYMENT, ""), &east(), policies.iter()).unwrap();
    assert_eq!(
        applied.iter().map(|policy| &policy.name).collect::<Vec<_>>(),
        ["cluster", "d-all", "e-kind", "b-label", "a-name"]
    );
}

#[test]
fn an_error_names_its_field_and_quotes_no_value() {
    let field = |format| {
        format!(
            "fieldOverrider: [{{fieldPath: /data/key, {format}: [{{subPath: /a, operator: remove}}]}}]"
        )
    };
    let image =
        |fields| format!("imageOverrider: [{{predicate: {{path: /data/image}}, {fields}}}]");
    for (overriders, want) in [
        (
            "plaintext: [{path: /a/b, operator: add, value: hunter2}]",
            "plaintext[0].path \"/a/b\" has no parent",
        ),
        (
            "plaintext: [{path: /a, operator: replace, value: hunter2}]",
            "plaintext[0].path \"/a\" does not exist",
        ),
        (
            "plaintext: [{path: data.key, operator: add, value: hunter2}]",
            "plaintext[0].path must be a JSON pointer",
        ),
        (
            &format!("plaintext: [{{path: {}, operator: remove}}]", "/a".repeat(65)),
            "plaintext[0].path has more than 64 steps",
        ),
        (
            "plaintext: [{path: /a, operator: hunter2}]",
            "plaintext[0].operator must be one of add, remove, replace",
        ),
        ("plaintext: [{path: /a}]", "plaintext[0].operator must be given"),
        (
            "plaintext: [{path: /metadata/name, operator: replace, value: hunter2}]",
            "changes /metadata/name",
        ),
        ("plaintext: [{path: /kind, operator: remove}]", "changes /kind"),
        (
            "labelsOverrider: [{operator: add, value: hunter2}]",
            "labelsOverrider[0].value must be a map",
        ),
        (
            "argsOverrider: [{containerName: a, operator: replace}]",
            "argsOverrider[0].operator must be add or remove",
        ),
        (&field("json"), "fieldOverrider[0].fieldPath leads to a string that is not one json"),
        (&field("yaml"), "fieldOverrider[0].fieldPath leads to a string that is not one yaml"),
        (
            "fieldOverrider: [{fieldPath: /data}]",
            "fieldOverrider[0].fieldPath does not lead to a string",
        ),
        (
            &image("component: Tag, operator: replace, value: hunter2!"),
            "neither a tag nor a digest",
        ),
        (&image("component: Repository, operator: remove"), "without a repository"),
        (
            "imageOverrider: [{predicate: {path: /a}, component: Tag, operator: remove}]",
            "finds no image",
        ),
    ] {
        let error = overridden(
            object("v1/Secret", "data: {key: '{hunter2: [', image: hunter2}"),
            overriders,
        )
        .unwrap_err();
        assert!(error.contains(want) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_faulty_policy_stops_all_that_it_may_select() {
    let secret = object("v1/Secret", "");
    let elsewhere = object("v1/Secret", "metadata: {namespace: other}");
    for selectors in ["Pod", "[{kind: Pod}]", "[{apiVersion: v1, kind: Pod, nme: a}]"] {
        let policy = policy("p", &format!("resourceSelectors: {selectors}"));
        assert!(!policy.selects(&elsewhere));
        let fault = apply(&mut secret.clone(), &east(), [policy].iter()).unwrap_err();
        assert_eq!((fault.namespace.as_str(), fault.name.as_str()), ("shop", "p"));
    }
    let narrow = policy("p", "resourceSelectors: [{apiVersion: v1, kind: Pod}], rules: []");
    assert!(narrow.fault.is_some() && !narrow.selects(&secret));
    let mixed = policy("p", "overrideRules: [{}], targetCluster: {}");
    assert!(mixed.fault.unwrap().starts_with("spec.overrideRules excludes"));
    assert_eq!(
        policy("p", "overrideRules: [{}], overriders: {}").fault,
        None,
        "as Karmada's clients write it"
    );
    assert_eq!(Override::parse(&yaml("{spec: 1}")).fault.unwrap(), "spec must be a map of fields");
}

#[test]
fn a_value_may_use_the_members_name_and_labels() {
    let labels = [("example.com/tier".to_owned(), "gold".to_owned())].into();
    let member =
        moorline_rules::member::Traits { name: "east".into(), labels, ..Default::default() };
    for (value, want) in [
        ("${member.name}.${member.labels.example.com/tier}", Ok("east.gold")),
        ("$${member.name} ${HOME}", Ok("${member.name} ${HOME}")),
        ("${member.labels.zone}", Err("`member.labels.zone`, which east lacks")),
        ("${member.nmae}", Err("write name, region")),
    ] {
        let overriders = format!("{{plaintext: [{{operator: add, path: /a, value: '{value}'}}]}}");
        let policy = yaml(&format!("{{spec: {{overrideRules: [{{overriders: {overriders}}}]}}}}"));
        let policy = Override::parse(&policy);
        let mut manifest = yaml("{}");
        match (
            moorline_rules::overrides::apply(&mut manifest, &member, [&policy].into_iter()),
            want,
        ) {
            (Ok(_), Ok(want)) => assert_eq!(manifest["a"], want),
            (Err(fault), Err(want)) => assert!(fault.message.contains(want), "{}", fault.message),
            (got, _) => panic!("{value}: {got:?}"),
        }
    }
}
