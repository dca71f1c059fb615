//! Members that fail and return.

use anyhow::{Context, Result, ensure};
use moorline_tests::{Cluster, Postgres};
use serde_json::{Value, json};

use super::{
    BINDING, DIVIDED, Fleet, GRACEFULLY, IN_ORDER, NAMES, WEB, bundled_web, failing_over, web,
    with_failback, workload,
};
use crate::propagate::rig::Rig;
use crate::propagate::samples::{config_map, deployment};

const TASK: &str = "/spec/gracefulEvictionTasks/0/fromCluster";

on_both_hubs!(
    a_kill_of_the_host_at_each_step_loses_no_copy,
    a_taint_policy_evicts_before_the_default_toleration_ends,
    a_bundle_moves_as_a_whole
);

#[test]
fn a_stop_and_a_freeze_each_fail_over_and_a_return_fails_back() -> Result<()> {
    let mut east = Cluster::start("east")?;
    let mut fleet = Fleet::with_east(Rig::on_cluster()?, &east)?;
    let needy = web(IN_ORDER, GRACEFULLY)
        .replace("name: app,", "name: app, envFrom: [{configMapRef: {name: settings}}],");
    fleet.start(&(config_map("settings", 1) + &with_failback(&needy, "2s")))?;
    fleet.settle("east 6")?;
    for (round, freezes) in (1..).zip([false, true]) {
        if freezes {
            east.freeze()?
        } else {
            east.stop()
        }
        fleet.roll_out("west")?;
        assert!(fleet.has(fleet.api("west"), "ConfigMap settings")?);
        fleet.wait(fleet.hub(), BINDING, TASK, "east")?;
        fleet.wait_metric("moorline_moves_total{reason=\"TaintUntolerated\"}", round)?;
        let explanation = fleet.command(&["explain", "deployment/web", "-n", &fleet.namespace])?;
        assert!(explanation.contains("from east (6) to west (6), since east is"), "{explanation}");

        if freezes {
            east.thaw()?
        } else {
            east.restart()?
        }
        fleet.settle("east 6")?;
        fleet.wait_gone(fleet.api("west"), "ConfigMap settings")?;
        fleet.wait_metric("moorline_moves_total{reason=\"Failback\"}", round)?;
    }
    let events = json!(fleet.hub().items(&fleet.collection("Event"))?).to_string();
    assert!(events.contains("TaintUntolerated") && events.contains("Failback"), "{events}");
    Ok(())
}

fn a_kill_of_the_host_at_each_step_loses_no_copy(rig: Rig) -> Result<()> {
    let mut fleet = Fleet::new(rig)?;
    let mut builder = fleet.builder();
    if fleet.cluster.is_some() {
        builder = builder.database(&Postgres::shared()?.database()?.url());
    }
    let patient =
        web(IN_ORDER, GRACEFULLY).replace("tolerationSeconds: 1", "tolerationSeconds: 3600");
    fleet.start_as(builder, &patient)?;
    fleet.settle("east 6")?;

    fleet.proxy("east").refuse();
    let deadline = |fleet: &Fleet| {
        let binding = fleet.wait_condition(BINDING, "Evicted=False", &["tolerated until"])?;
        anyhow::Ok(
            binding.to_string().split("tolerated until").nth(1).unwrap_or_default()[..21]
                .to_owned(),
        )
    };
    let before = deadline(&fleet)?;
    // The command returns once all that is known of the members has been stored.
    fleet.command(&["uncordon", "north"])?;
    fleet.restart()?;
    fleet.apply(&deployment(5, "1"))?;
    fleet.wait(fleet.hub(), BINDING, "/spec/replicas", 5)?;
    assert_eq!(deadline(&fleet)?, before);

    fleet.apply(&web(IN_ORDER, GRACEFULLY))?;
    fleet.wait(fleet.hub(), BINDING, TASK, "east")?;
    fleet.restart()?;
    fleet.wait(fleet.api("west"), WEB, "/spec/replicas", 6)?;
    fleet.restart()?;
    fleet.proxy("east").resume();
    fleet.host().wait_synced("east", "csidrivers.storage.k8s.io")?;
    fleet.wait_status(&["web", "east", "west", "healthy"])?;
    fleet.restart()?;
    fleet.wait_status(&["web", "east", "west", "healthy"])?;
    assert_eq!((fleet.copies(WEB)?.as_str(), fleet.deletes()?), ("east 6, west 6", vec![]));

    fleet.roll_out("west")?;
    fleet.restart()?;
    fleet.settle("west 6")?;
    fleet.wait(fleet.hub(), BINDING, TASK, Value::Null)?;
    assert_eq!(fleet.deletes()?, ["delete deployments/web"]);
    Ok(())
}

#[test]
fn a_host_that_is_cut_off_from_all_members_evicts_nothing() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start_as(fleet.builder().tuning("probeInterval", "2s"), &web(DIVIDED, GRACEFULLY))?;
    fleet.settle("east 2, north 2, west 2")?;
    NAMES.iter().for_each(|name| fleet.proxy(name).refuse());
    fleet.wait_obstacle("Braked", &["nothing is evicted"])?;
    fleet.wait_status(&["3 of 3 members look unhealthy"])?;
    fleet.wait_metric("moorline_failover_brake", 1)?;

    fleet.proxy("west").resume();
    fleet.wait_status(&["2 of 3 members look unhealthy"])?;
    assert_eq!(fleet.copies(WEB)?, "east 2, north 2, west 2");
    fleet.wait_metric("moorline_moves_total{reason=\"TaintUntolerated\"}", 0)?;
    fleet.proxy("north").resume();
    fleet.settle("east 2, north 3, west 3")?;
    fleet.proxy("east").resume();
    fleet.settle("north 3, west 3")
}

#[test]
fn a_refused_credential_is_no_failed_member() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    let east = fleet.east;
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let token = east.token_with_rules(&fleet.namespace, rules)?;
    fleet.members[0] = fleet.members[0].clone().with_token(&token);
    fleet.start(&web(DIVIDED, GRACEFULLY))?;
    fleet.settle("east 2, north 2, west 2")?;
    east.api()
        .delete(&format!("/api/v1/namespaces/kube-system/serviceaccounts/{}", fleet.namespace))?;
    fleet.host().wait_condition("east", "ClusterHealthy", "False")?;
    // This one fails later, so east would have been left before it.
    fleet.proxy("north").refuse();
    let binding = fleet.wait(fleet.hub(), BINDING, TASK, "north")?;
    assert_eq!(
        binding["spec"]["clusters"],
        json!([{"name": "east", "replicas": 2}, {"name": "west", "replicas": 4}])
    );
    Ok(())
}

#[test]
fn with_nowhere_to_go_nothing_is_evicted() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&web("clusterAffinity: {clusterNames: [east]}", GRACEFULLY))?;
    fleet.settle("east 6")?;
    fleet.proxy("east").refuse();
    fleet.wait_obstacle("NoReplacement", &["east is unreachable, but it is not moved"])?;
    fleet.wait_status(&["web", "it is not moved"])?;
    fleet.wait_metric("moorline_bindings_stuck", 1)?;
    fleet.proxy("east").resume();
    fleet.wait_metric("moorline_bindings_stuck", 0)?;
    assert_eq!((fleet.copies(WEB)?.as_str(), fleet.deletes()?), ("east 6", vec![]));
    Ok(())
}

#[test]
fn directly_starts_no_copy_while_another_may_run() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&web(IN_ORDER, "cluster: {purgeMode: Directly}"))?;
    fleet.settle("east 6")?;
    fleet.command(&["drain", "east", "--no-wait"])?;
    fleet.wait(fleet.api("east"), WEB, "/metadata/finalizers/0", "foregroundDeletion")?;
    fleet.wait_status(&["starts once the copy in east has gone"])?;
    assert_eq!(fleet.copies(WEB)?, "east 6");
    fleet.settle("west 6")?;

    let (code, said) = fleet.run(&["drain", "west", "--lost"])?;
    assert!(code == 1 && said.contains("west is healthy, so it is not lost"), "{said}");
    fleet.proxy("west").refuse();
    fleet.wait_obstacle("MayBeRunning", &["moorline drain west --lost"])?;
    assert_eq!(fleet.copies(WEB)?, "west 6");
    fleet.command(&["drain", "west", "--lost", "--no-wait"])?;
    fleet.roll_out("north")?;
    fleet.proxy("west").resume();
    fleet.settle("north 6")
}

#[test]
fn directly_starts_no_copy_when_its_member_is_only_removed() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&web(IN_ORDER, "cluster: {purgeMode: Directly}"))?;
    fleet.settle("east 6")?;
    let without_east = fleet.rig.builder().members(fleet.members[1..].to_vec());
    let without_east = without_east.config("members", json!({})).data_dir(fleet.host().data_dir());
    fleet.rig.start_with(without_east)?;
    fleet.wait_status(&["web", "moorline purge east"])?;
    fleet.command(&["purge", "east"])?;
    fleet.wait_status(&["web", "starts once the copy in east has gone", "has been removed"])?;
    assert_eq!(fleet.copies(WEB)?, "east 6");
    fleet.confirm(&["Directly"])?;
    fleet.roll_out("west").map(drop)
}

#[test]
fn a_purged_member_stays_away_though_a_template_has_no_other_to_go_to() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&workload("web", 6, "placement: {clusterAffinity: {clusterNames: [east]}}"))?;
    fleet.settle("east 6")?;
    let without_east = fleet.rig.builder().members(fleet.members[1..].to_vec());
    let without_east = without_east.config("members", json!({})).data_dir(fleet.host().data_dir());
    fleet.rig.start_with(without_east)?;
    fleet.wait_status(&["moorline purge east"])?;
    fleet.command(&["purge", "east"])?;
    fleet.until("east has no Works", || {
        let works = fleet.hub().items("/apis/work.karmada.io/v1alpha1/works")?;
        ensure!(works.is_empty(), "{works:?}");
        Ok(())
    })?;
    fleet.host_mut().terminate()?;
    fleet.restart()?;
    fleet.wait_status(&["web", "no member fits"])?;
    assert!(fleet.host().member_status("east").is_err());
    assert_eq!(fleet.copies(WEB)?, "east 6");
    Ok(())
}

#[test]
fn a_purged_member_stays_away_though_it_must_keep_a_work() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    let in_east = "clusterAffinity: {clusterNames: [east]}";
    fleet.start(&web(in_east, "cluster: {purgeMode: Directly}"))?;
    fleet.settle("east 6")?;
    let without_east = fleet.rig.builder().members(fleet.members[1..].to_vec());
    let without_east = without_east.config("members", json!({})).data_dir(fleet.host().data_dir());
    fleet.rig.start_with(without_east)?;
    fleet.wait_status(&["moorline purge east"])?;
    fleet.command(&["purge", "east"])?;
    let noted = fleet.host().data_dir().join("propagation/availability.json");
    fleet.until("the removal is stored", || {
        ensure!(std::fs::read_to_string(&noted)?.contains("removed"));
        Ok(())
    })?;
    fleet.host_mut().terminate()?;
    fleet.restart()?;
    fleet.wait_status(&["web", "no member fits"])?;
    assert!(fleet.host().member_status("east").is_err());
    assert!(!fleet.works("east")?.is_empty());
    Ok(())
}

#[test]
fn a_bundle_with_directly_stops_before_it_starts_elsewhere() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&bundled_web("cluster: {purgeMode: Directly}"))?;
    fleet.settle("east 6")?;
    fleet.command(&["drain", "east", "--no-wait"])?;
    fleet.wait(fleet.api("east"), WEB, "/metadata/finalizers/0", "foregroundDeletion")?;
    fleet.wait_status(&["starts once the copy in east has gone"])?;
    assert_eq!(fleet.copies(WEB)?, "east 6");
    fleet.settle("west 6")?;
    fleet.wait_gone(fleet.api("east"), "ConfigMap settings")
}

#[test]
fn the_next_leader_keeps_the_cordons_and_finishes_the_move() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_cluster()?)?;
    let builder = fleet.builder().database(&Postgres::shared()?.database()?.url());
    fleet.start_as(builder.clone(), &web(IN_ORDER, GRACEFULLY))?;
    fleet.settle("east 6")?;
    let follower = builder.start()?;
    fleet.command(&["cordon", "west"])?;
    fleet.proxy("east").refuse();
    fleet.wait(fleet.api("north"), WEB, "/spec/replicas", 6)?;

    *fleet.host_mut() = follower;
    fleet.proxy("east").resume();
    fleet.until("the follower leads", || {
        ensure!(fleet.host().log().contains("this host leads"));
        Ok(())
    })?;
    fleet.wait_status(&["west is cordoned"])?;
    fleet.wait(fleet.hub(), BINDING, TASK, "east")?;
    assert_eq!(fleet.copies(WEB)?, "east 6, north 6");
    fleet.settle("north 6")
}

#[test]
fn evictions_keep_to_their_rate() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    let slow = json!({"hubId": fleet.namespace, "evictionsPerSecond": 0.002});
    let workloads = ["a", "b", "c"].map(|it| workload(it, 1, &failing_over(IN_ORDER, GRACEFULLY)));
    fleet.start_as(fleet.builder().config("propagation", slow), &workloads.concat())?;
    fleet.wait_settled(4)?;
    fleet.proxy("east").refuse();
    fleet.until("one has moved, and two wait for their turns", || {
        let moved = fleet.api("west").items(&fleet.collection("Deployment"))?.len();
        let bindings = fleet.hub().items(&fleet.collection("ResourceBinding"))?;
        let waiting = bindings.iter().filter(|it| it.to_string().contains("RateLimited")).count();
        ensure!((moved, waiting) == (1, 2), "{moved} have moved, and {waiting} wait");
        Ok(())
    })
}

#[test]
fn a_hub_whose_crds_would_drop_the_tasks_moves_nothing() -> Result<()> {
    let hub = crate::propagate::rig::new_hub()?;
    let path =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/resourcebindings.work.karmada.io";
    let mut versions = hub.api().get(path)?["spec"]["versions"].take();
    let fields = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    fields.as_object_mut().and_then(|it| it.remove("gracefulEvictionTasks")).context("no tasks")?;
    hub.api().patch(path, &json!({"spec": {"versions": versions}}))?;
    let mut fleet = Fleet::new(Rig::on(hub)?)?;
    let plain = workload("plain", 1, &format!("placement: {{{IN_ORDER}}}"));
    fleet.start(&(plain + &web(IN_ORDER, GRACEFULLY)))?;
    fleet.wait_condition(BINDING, "Scheduled=False", &["CRDs"])?;
    fleet.wait(fleet.api("east"), "Deployment plain", "/spec/replicas", 1)?;
    let (code, said) = fleet.run(&["drain", "east"])?;
    assert!(code == 1 && said.contains("CRDs"), "{said}");
    // No other test may get this hub.
    fleet.cluster = None;
    Ok(())
}

fn a_taint_policy_evicts_before_the_default_toleration_ends(rig: Rig) -> Result<()> {
    let mut fleet = Fleet::new(rig)?;
    let taints = "---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterTaintPolicy
metadata: {name: down}
spec:
  addOnConditions: [{conditionType: Ready, operator: NotIn, statusValues: ['True']}]
  removeOnConditions: [{conditionType: Ready, operator: In, statusValues: ['True']}]
  taints: [{key: example.com/down, effect: NoExecute}]
";
    fleet.start(
        &(web(IN_ORDER, GRACEFULLY).replace("operator: Exists", "key: other, operator: Exists")
            + taints),
    )?;
    fleet.settle("east 6")?;
    fleet.proxy("east").refuse();
    let binding = fleet.wait(fleet.hub(), BINDING, TASK, "east")?;
    assert!(binding["spec"].to_string().contains("has the taint example.com/down"), "{binding}");
    fleet.proxy("east").resume();
    fleet.settle("west 6")
}

fn a_bundle_moves_as_a_whole(rig: Rig) -> Result<()> {
    let mut fleet = Fleet::new(rig)?;
    fleet.start(&bundled_web(GRACEFULLY))?;
    fleet.settle("east 6")?;
    fleet.proxy("east").refuse();
    fleet.wait(fleet.api("west"), WEB, "/spec/replicas", 6)?;
    fleet.proxy("east").resume();
    fleet.wait_status(&["web", "east", "west", "healthy"])?;
    ensure!(fleet.deletes()?.is_empty(), "something has left before the Bundle was healthy");
    fleet.settle("west 6")?;
    fleet.wait_gone(fleet.api("east"), "ConfigMap settings")?;

    fleet.command(&["rebalance", "bundle/app"])?;
    fleet.settle("east 6")?;
    fleet.wait_gone(fleet.api("west"), "ConfigMap settings")
}
