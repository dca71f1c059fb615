//! Replicas and objects that change their member.

use anyhow::Result;
use serde_json::json;

use super::rig::Rig;
use super::samples::{IMAGE, config_map, deployment, only_in, policy, roll_out};

on_both_hubs!(replicas_leave_a_member_only_once_the_other_runs_them);

const WEB: &str = "Deployment web";
const REPLICAS: &str = "/spec/replicas";

/// For Deployments and ConfigMaps. A member whose weight is 0 is left out.
fn weighted(east: u32, west: u32) -> String {
    let weights = [("east", east), ("west", west)].into_iter().filter(|(_, weight)| *weight > 0);
    let names: Vec<_> = weights.clone().map(|(name, _)| name).collect();
    let weights =
        weights.map(|(name, it)| json!({"targetCluster": {"clusterNames": [name]}, "weight": it}));
    let scheduling = json!({"weightPreference": {"staticWeightList": Vec::from_iter(weights)}});
    let placement =
        json!({"clusterAffinity": {"clusterNames": names}, "replicaScheduling": scheduling});
    policy("Deployment ConfigMap", &format!("placement: {placement}"))
}

fn replicas_leave_a_member_only_once_the_other_runs_them(mut rig: Rig) -> Result<()> {
    let gate = |rig: &Rig, closed_for: &str| {
        rig.plugin("cel.yaml", format!("settings: {{mayWrite: \"member.name != '{closed_for}'\"}}"))
    };
    rig.apply(&(weighted(1, 9) + &deployment(10, "1") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(3)?;
    let [east, west] = [rig.east.api(), rig.west.api()];
    [rig.east, rig.west].iter().try_for_each(|member| roll_out(&rig, member, true))?;

    gate(&rig, "east")?;
    rig.apply(&(weighted(1, 1) + &deployment(10, "2")))?;
    rig.wait_status(&[
        "web",
        "west: it keeps its replicas",
        "east",
        "does not have the present version",
    ])?;
    assert_eq!(rig.wait(west, WEB, IMAGE, "registry.example.com/web:2")?["spec"]["replicas"], 9);
    gate(&rig, "none")?;
    rig.wait(east, WEB, REPLICAS, 5)?;
    // Once it has its share, only the binding shows that east is taking over.
    rig.host_mut().restart()?;
    rig.wait_status(&["web", "west: it keeps its replicas", "east", "is not healthy"])?;
    roll_out(&rig, rig.east, true)?;
    rig.wait(west, WEB, REPLICAS, 5)?;

    rig.apply(&weighted(1, 0))?;
    rig.wait(east, WEB, REPLICAS, 10)?;
    rig.wait_status(&["web", "west", "to be withdrawn", "east", "is not healthy"])?;
    rig.wait_status(&["one", "west", "web has yet to move"])?;
    assert_eq!(rig.deletes()?, [""; 0]);
    rig.confirm(&["forcing the move", "web", "out of west"])?;
    rig.wait_gone(west, WEB)?;
    rig.wait_gone(west, "ConfigMap one")
}

#[test]
fn a_change_of_scale_takes_the_workload_off_no_member_that_was_relabelled() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let start = |rig: &mut Rig, west: &str| {
        let members =
            json!({"east": {"labels": {"env": "prod"}}, "west": {"labels": {"env": west}}});
        let data = rig.plugins.join(".data");
        rig.start_with(
            rig.builder().members(rig.members()).config("members", members).data_dir(&data),
        )
    };
    let placement = "placement: {clusterAffinity: {labelSelector: {matchLabels: {env: prod}}}, replicaScheduling: {}}";
    rig.apply(&(policy("Deployment", placement) + &deployment(10, "1")))?;
    start(&mut rig, "prod")?;
    rig.wait_in_both(WEB, REPLICAS, 5)?;
    start(&mut rig, "production")?;
    rig.apply(&deployment(11, "1"))?;
    rig.wait(rig.east.api(), WEB, REPLICAS, 6)?;
    rig.wait_settled(2)?;
    assert_eq!(rig.west.api().get(&rig.path(WEB))?["spec"]["replicas"], 5);
    Ok(())
}

#[test]
fn two_names_for_one_cluster_get_the_replicas_once() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(
        &(policy("Deployment", "placement: {replicaScheduling: {}}") + &deployment(11, "1")),
    )?;
    rig.start_with(rig.builder().members([rig.east.member(), rig.east.member().named("west")]))?;
    rig.wait_settled(2)?;
    rig.wait_status(&["east and west are names for one cluster"])?;
    let web = rig.east.api().get(&rig.path(WEB))?;
    assert_eq!([&web["spec"]["replicas"], &web["metadata"]["generation"]], [11, 1]);
    Ok(())
}

#[test]
fn suspension_holds_a_dependency_until_another_template_needs_it() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let user = deployment(1, "1")
        .replace("resources:", "envFrom: [configMapRef: {name: one}], resources:");
    let of = |name: &str, more: &str| {
        policy("Deployment", &format!("propagateDeps: true, {}, {more}", only_in("east")))
            .replace("name: all", &format!("name: {name}"))
            .replace("Deployment}", &format!("Deployment, name: {name}}}"))
    };
    rig.apply(&(of("web", "") + &user + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(3)?;
    rig.apply(&(of("web", "suspension: {dispatching: true}") + &config_map("one", 2)))?;
    rig.wait_status(&["one", "east: dispatching is suspended"])?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "1")?;
    rig.apply(&(of("other", "") + &user.replace("name: web", "name: other")))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "2").map(drop)
}
