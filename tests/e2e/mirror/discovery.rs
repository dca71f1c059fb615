//! Resources that come, go, break or are forbidden while the host runs.

use moorline_tests::shared_pair;

use super::*;

#[test]
fn a_crd_appears_and_goes_with_its_objects() -> Result<()> {
    let [east, _] = shared_pair()?;
    let widgets = Widgets::named("passing");
    // With a poll this slow, only the watch on CRDs can bring the news.
    let host = Host::builder()
        .member(east)
        .sync("namespaces,*.passing.mirror.test")
        .tuning("discoveryPoll", "1h");
    let hosts = on_both_backends(host)?;
    for host in &hosts {
        host.wait_synced("east", "namespaces")?;
        assert_eq!(host.fleet().raw(&widgets.path)?.status, 404);
    }
    for name in ["first", "second"] {
        let mut crd = objects::crd(&widgets.group, "Widget");
        crd["spec"]["versions"][0]["additionalPrinterColumns"] =
            json!([{"name": "Hue", "type": "string", "jsonPath": ".spec.hue"}]);
        east.install_crd(&crd)?;
        widgets.create(east, name, json!({"hue": "teal"}))?;
        let mut watches = Vec::new();
        for host in &hosts {
            wait_equal(host, east, &widgets.path)?;
            eventually("kubectl shows it", || {
                mentions(&host.kubectl("fleet")?.run(&["get", "widgets"])?, &["HUE", name, "teal"])
            })?;
            watches.push(watch_from_now(&host.fleet(), &widgets.path)?);
        }

        east.api().delete(&format!("{CRDS}/{}", widgets.resource))?;
        for (host, mut watch) in hosts.iter().zip(watches) {
            assert_eq!(watch.event()?.summary(), format!("DELETED {name}"));
            eventually("the resource is gone", || {
                ensure!(host.fleet().raw(&widgets.path)?.status == 404);
                ensure!(!host.fleet().raw("/apis")?.text().contains(&widgets.group));
                ensure!(host.sync_conditions("east", &widgets.resource).is_err());
                Ok(())
            })?;
        }
    }
    Ok(())
}

#[test]
fn a_forbidden_resource_is_reported_and_retried_ever_more_slowly_while_the_rest_sync() -> Result<()>
{
    let [east, _] = shared_pair()?;
    let widgets = Widgets::named("limited");
    let token = east.token_with_rules("limited", json!([read_rule(&widgets.group, "widgets")]))?;
    let host =
        Host::builder().member(east.member().with_token(&token)).tuning("discoveryPoll", "1s");
    let host = host.sync(&format!("podtemplates,{}", widgets.resource)).start()?;
    eventually("the refusal is in the status", || {
        mentions(
            &host.sync_conditions("east", "podtemplates")?[0].to_string(),
            &["Error", "forbidden"],
        )
    })?;

    // It may not watch CRDs either, so only a poll can find this one.
    Widgets::install("limited", east)?.create_all(east, &["a"])?;
    wait_equal(&host, east, &widgets.path)?;
    host.wait_condition("east", "Ready", "True")?;

    let attempts = eventually("it has tried five times", || {
        let mut attempts = requests_of(east, "limited")?;
        attempts.retain(|request| request.resource == "podtemplates" && request.is_relist());
        ensure!(attempts.len() >= 5, "{attempts:?}");
        Ok(attempts)
    })?;
    // A busy machine can only lengthen a pause, so this holds however slow it is.
    let last_pause = attempts[4].received.duration_since(attempts[3].received);
    assert!(last_pause.as_secs() >= 2, "{attempts:?}");
    assert_eq!(lines_with(&host, "forbidden"), 1);

    east.api().patch(
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/limited",
        &json!({"rules": [read_rule("*", "*")]}),
    )?;
    host.wait_synced("east", "podtemplates")
}

#[test]
fn a_dead_aggregated_api_spoils_only_its_own_group_and_removes_nothing() -> Result<()> {
    let cluster = Cluster::start("aggregating")?;
    let dying = Widgets::install("dying", &cluster)?;
    let sound = Widgets::named("sound");
    dying.create_all(&cluster, &["kept"])?;
    // With no right to read CRDs, the host can learn that the group is failing, and not gone, only from discovery.
    let rules = [
        read_rule(&dying.group, "*"),
        read_rule(&sound.group, "*"),
        read_rule("apiregistration.k8s.io", "*"),
    ];
    let member =
        cluster.member().with_token(&cluster.token_with_rules("aggregating", json!(rules))?);
    let mut hosts = on_both_backends(
        Host::builder().member(member).sync("*.mirror.test").tuning("discoveryPoll", "1h"),
    )?;
    hosts.iter().try_for_each(|host| wait_equal(host, &cluster, &dying.path))?;

    let service = format!("/apis/apiregistration.k8s.io/v1/apiservices/v1.{}", dying.group);
    let takeover = json!({
        "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}},
        "spec": {"service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": true},
    });
    cluster.api().patch(&service, &takeover)?;
    let is_reported = |host: &Host| {
        eventually("the dead group is in the status", || {
            mentions(
                &host.member_status("aggregating")?["status"].to_string(),
                &["dying.mirror.test/v1 is unavailable"],
            )
        })
    };
    hosts.iter().try_for_each(is_reported)?;
    hosts[0].restart()?;
    is_reported(&hosts[0])?;

    Widgets::install("sound", &cluster)?.create_all(&cluster, &["new"])?;
    for host in &hosts {
        wait_equal(host, &cluster, &sound.path)?;
        assert_eq!(names(&host.fleet(), &dying.path)?, ["kept"]);
        assert_eq!(lines_with(host, "is unhealthy"), 0);
    }

    cluster
        .api()
        .patch(&service, &json!({"spec": {"service": null, "insecureSkipTLSVerify": false}}))?;
    eventually("the group is served again", || cluster.api().get(&dying.path))?;
    dying.create_all(&cluster, &["after"])?;
    hosts.iter().try_for_each(|host| wait_equal(host, &cluster, &dying.path))
}
