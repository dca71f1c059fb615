//! Findings come and go with the objects.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{Api, eventually, objects, stdout_of};
use serde_json::json;

use super::Rig;

/// Waits until a query lists these findings, each as `NAME RULE`.
fn wait_findings(api: &Api, query: &str, want: &[&str]) -> Result<()> {
    eventually(&format!("the findings for `{query}` are {want:?}"), || {
        let list = api.get(&format!("/findings?{query}"))?;
        let items = list["items"].as_array().into_iter().flatten();
        let found: Vec<_> =
            items.map(|it| format!("{} {}", it["name"], it["rule"]).replace('"', "")).collect();
        ensure!(found == want, "it is {list}");
        Ok(())
    })
}

#[test]
fn cel_finds_by_rule_under_the_callers_rights_and_again_after_a_restart() -> Result<()> {
    const TOKEN: &str = "token-of-ann-0123456789";
    let rig = Rig::new("audit")?;
    rig.create("small", "", json!({"n": 1}))?;
    rig.create("large", "", json!({"n": 20}))?;
    rig.member.create_namespace("audited")?;
    let mut hers = objects::custom(&rig.group, "Thing", "hers");
    hers["n"] = 5.into();
    rig.member.api().create(&rig.path("audited"), &hers)?;
    fs::write(rig.folder.join(".token"), TOKEN)?;
    let access = json!({
        "users": [{"name": "ann", "tokenFile": rig.folder.join(".token")}],
        "rules": [{"users": ["ann"], "members": ["east"], "namespaces": ["audited"], "resources": ["*"]}],
    });
    let mut host = rig.builder().config("access", access).start()?;
    let rules = json!([
        {"rule": "over-2", "when": "object.n > 2", "severity": "low"},
        {"rule": "over-10", "when": "object.n > 10", "severity": "high", "message": "too\u{1b}[2J many"},
    ]);
    rig.write("cel.yaml", json!({"settings": {"findings": rules}}).to_string())?;
    for (query, want) in [
        ("", &["large over-10", "hers over-2", "large over-2"][..]),
        ("severity=medium", &["large over-10"]),
        ("rule=over-2&namespace=default&member=east", &["large over-2"]),
        ("member=west", &[]),
        ("limit=1&offset=1", &["hers over-2"]),
    ] {
        wait_findings(host.api(), query, want)?;
    }
    wait_findings(&host.api().with_token(TOKEN), "", &["hers over-2"])?;
    assert_eq!(host.api().anonymous().raw("/findings")?.status, 401);
    assert!(host.api().raw("/findings?severty=low")?.text().contains("no parameter `severty`"));
    let table = stdout_of(&mut host.command(&["findings", "--severity", "high"]))?;
    assert!(
        table.lines().count() == 2 && table.contains("Thing/large") && !table.contains('\u{1b}'),
        "{table}"
    );
    let metrics = host.api().raw("/metrics")?.text();
    assert!(
        metrics.contains(r#"moorline_findings{plugin="cel",rule="over-2",severity="low"} 2"#),
        "{metrics}"
    );

    rig.patch("small", json!({"n": 3}))?;
    rig.patch("large", json!({"n": "many"}))?;
    rig.member.api().delete(&format!("{}/hers", rig.path("audited")))?;
    wait_findings(host.api(), "rule=over-2", &["small over-2"])?;
    host.restart()?;
    wait_findings(host.api(), "rule=over-2", &["small over-2"])?;
    eventually("a rule that cannot be evaluated is a finding", || {
        ensure!(stdout_of(&mut host.command(&["findings"]))?.contains("rule-failed"));
        Ok(())
    })?;
    assert_eq!(host.command(&["findings", "--member", "eats"]).output()?.status.code(), Some(1));
    rig.write("typo.yaml", json!({"builtIn": "cel", "settings": {"finding": rules}}).to_string())?;
    eventually("the misspelt audit is broken, as an audit", || {
        let list = stdout_of(&mut host.command(&["plugin", "list"]))?;
        ensure!(
            list.lines().any(|it| it.contains("typo") && it.contains("audit"))
                && list.contains("`finding`"),
            "{list}"
        );
        Ok(())
    })?;
    rig.patch("large", json!({"n": 4}))?;
    wait_findings(host.api(), "rule=over-2", &["large over-2", "small over-2"])?;
    rig.remove("cel.yaml")?;
    wait_findings(host.api(), "", &[])
}

#[test]
fn a_finding_follows_what_the_audit_looked_up() -> Result<()> {
    let rig = Rig::new("idle-service")?;
    let config =
        json!({"match": {"namespaces": ["idle"]}, "grants": {"lookups": {"mirror": ["pods"]}}});
    rig.install_from("examples/idle-service", &config)?;
    rig.member.create_namespace("idle")?;
    let api = rig.member.api().at("/api/v1/namespaces/idle");
    let spec = json!({"selector": {"app": "web"}, "clusterIP": "None"});
    api.create("/services", &json!({"metadata": {"name": "web"}, "spec": spec}))?;
    let host = rig.builder().sync("services,pods").start()?;
    wait_findings(host.api(), "", &["web no-pods"])?;
    api.create("/pods", &objects::labelled(objects::pod("web"), json!({"app": "web"})))?;
    wait_findings(host.api(), "", &[])?;
    api.delete("/pods/web")?;
    wait_findings(host.api(), "", &["web no-pods"])
}
