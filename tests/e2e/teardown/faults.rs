//! APIs that are broken for a while: the namespace waits, says why, and costs few requests.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use moorline_tests::content::{self, wait_gone};
use moorline_tests::{Cluster, aggregation, objects};
use serde_json::json;

use super::{add, aggregated, bare_host, namespace_path, wait_troubles};

/// Backoff allows seven passes of about 35 requests. Discovery, probes and the watches have their share.
const MAX_REQUESTS_IN_A_MINUTE: usize = 400;

/// Deletes the namespace `stuck`, and watches the host for a minute once that shows this trouble.
fn stay_stuck(hub: &Cluster, trouble: (&str, &[&str])) -> Result<()> {
    let other_content = add(hub, "stuck", "ConfigMap", "other")?;
    hub.api().delete(&namespace_path("stuck"))?;
    wait_gone(hub, &other_content)?;
    wait_troubles(hub, "stuck", &[trouble])?;

    let before = hub.audit_log()?.len();
    sleep(Duration::from_secs(60));
    let requests = hub.audit_log()?.split_off(before);
    let count = |verb, resource| {
        requests.iter().filter(|event| event.verb == verb && event.resource == resource).count()
    };
    let passes = count("get", "namespaces");
    eprintln!("{} requests in {passes} passes", requests.len());
    assert!(
        (1..=7).contains(&passes) && requests.len() <= MAX_REQUESTS_IN_A_MINUTE,
        "{requests:#?}"
    );
    assert!(count("update", "namespaces") <= 1, "a pass that finds the same writes nothing");
    wait_troubles(hub, "stuck", &[trouble])
}

#[test]
#[ignore = "slow: counts requests for a minute"]
fn a_dead_api_service_holds_the_namespace_cheaply_until_it_is_back() -> Result<()> {
    let hub = aggregation::aggregating_hub("dead-api")?;
    let toys = aggregated::register(&hub)?;
    toys.lock().unwrap().objects.insert("stuck/kites/a".into());
    hub.create_namespace("stuck")?;
    let _host = bare_host(&hub)?;
    stay_stuck(&hub, ("DiscoveryFailed", &["toys.example.com/v1 is unavailable"]))?;

    aggregated::connect(&hub)?;
    wait_gone(&hub, &namespace_path("stuck"))?;
    assert!(toys.lock().unwrap().objects.is_empty());
    Ok(())
}

#[test]
#[ignore = "slow: counts requests for a minute"]
fn a_missing_conversion_webhook_holds_only_its_namespace_cheaply_until_it_is_mended() -> Result<()>
{
    let hub = Cluster::start("no-webhook")?;
    let mut crd = objects::crd("example.com", "Widget");
    let mut newer = crd["spec"]["versions"][0].clone();
    (newer["name"], newer["storage"]) = ("v2".into(), false.into());
    crd["spec"]["versions"] = json!([crd["spec"]["versions"][0], newer]);
    let client = json!({"service": {"namespace": "default", "name": "missing"}});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    hub.install_crd(&crd)?;
    hub.create_namespace("stuck")?;
    let (widget, _) =
        content::create(&hub, "stuck", &objects::custom("example.com", "Widget", "a"))?;
    let _host = bare_host(&hub)?;
    stay_stuck(&hub, ("ContentDeletionFailed", &["widgets.example.com", "conversion webhook"]))?;

    content::fill(&hub, "free")?;
    hub.api().delete(&namespace_path("free"))?;
    wait_gone(&hub, &namespace_path("free"))?;

    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";
    hub.api()
        .patch(path, &json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}))?;
    wait_gone(&hub, &namespace_path("stuck"))?;
    wait_gone(&hub, &widget)
}
