//! An operator's typos, none of which may cost a member its objects or its protection.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::paths;
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, only_in, policy};

on_both_hubs!(a_mistyped_member_keeps_its_objects_until_the_operator_confirms);

fn a_mistyped_member_keeps_its_objects_until_the_operator_confirms(mut rig: Rig) -> Result<()> {
    rig.apply(&(policy("ConfigMap", &only_in("east, west")) + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;

    rig.apply(&policy("ConfigMap", &only_in("east, wset")))?;
    rig.wait_status(&["policy", "`wset`", "did you mean `west`?"])?;
    rig.wait_status(&["one", "may be a typo for west", "moorline confirm"])?;
    assert_eq!(rig.deletes()?, [""; 0]);

    rig.apply(&policy("ConfigMap", &only_in("east")))?;
    rig.wait_status(&["one", "may be a typo for west", "moorline confirm"])?;
    rig.confirm(&["withdrawing ConfigMap", "from west"])?;
    rig.wait_gone(rig.west.api(), "ConfigMap one")?;
    rig.host().process().wait_for_line(&["deleted ConfigMap", "one", "west"]).map(drop)
}

on_both_hubs!(a_typo_in_a_guard_of_a_policy_holds_the_member_that_it_meant);

fn a_typo_in_a_guard_of_a_policy_holds_the_member_that_it_meant(mut rig: Rig) -> Result<()> {
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let not_in = "{matchExpressions: [{key: stgae, operator: NotIn, values: [main]}]}";
    for (version, spec, typo) in [
        (2, "suspension: {dispatchingOnClusters: {clusterNames: [wset]}}".into(), "`wset`"),
        (3, "placement: {clusterAffinity: {exclude: [wst]}}".into(), "`wst`"),
        (4, format!("placement: {{clusterAffinity: {{labelSelector: {not_in}}}}}"), "`stgae`"),
    ] {
        rig.apply(&(policy("ConfigMap", &spec) + &config_map("one", version)))?;
        rig.wait(rig.east.api(), "ConfigMap one", "/data/version", version.to_string())?;
        rig.wait_status(&["one", "west", typo, "allow-unmatched"])?;
        rig.wait(rig.west.api(), "ConfigMap one", "/data/version", "1")?;
    }
    rig.apply(&policy("ConfigMap", "placement: {clusterAffinity: {}}"))?;
    rig.wait_status(&["one", "clusterAffinity is empty"])?;

    let labels = "{matchExpressions: [{key: stage, operator: In, values: [canary, mian]}]}";
    let placement = format!("placement: {{clusterAffinity: {{labelSelector: {labels}}}}}");
    rig.apply(&policy("ConfigMap", &placement))?;
    rig.wait_group(&["withdrawing ConfigMap", "from west", "`mian`"])?;
    assert_eq!(rig.deletes()?, [""; 0]);

    let annotated = "metadata: {annotations: {moorline.io/allow-unmatched: 'true'}, ";
    let excluding = policy("ConfigMap", "placement: {clusterAffinity: {exclude: [wst]}}");
    rig.apply(&excluding.replacen("metadata: {", annotated, 1))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "4").map(drop)
}

#[test]
fn an_override_that_is_mistyped_or_cut_short_is_not_lifted() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let head = "
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: staging}
spec:
  resourceSelectors: [{apiVersion: v1, kind: ConfigMap, name: one}]
";
    let whole = head.to_owned()
        + "  overrideRules:
    - targetCluster: {clusterNames: [west]}
      overriders: {plaintext: [{path: /data/version, operator: replace, value: staged}]}
";
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.apply(&whole)?;
    rig.start()?;
    rig.wait_settled(2)?;
    for (spoilt, words) in [
        (whole.replace("[west]", "[wset]"), "`wset`"),
        (whole.replace("ConfigMap", "ConfigMpa"), "`ConfigMpa`"),
        (whole.replace("name: one", "name: oen"), "`oen`"),
        (whole.replace("name: one", "name: other"), "spec.resourceSelectors[0] matches nothing"),
        (whole.replace("[west]", "[staging]"), "spec.overrideRules[0] matches nothing"),
        (head.into(), "spec.overrideRules matches nothing"),
    ] {
        rig.apply(&spoilt)?;
        rig.wait_status(&["one", "west: the override policy", words])?;
    }
    assert_eq!(rig.writes(rig.west)?.iter().filter(|it| it.ends_with("/one")).count(), 1);
    rig.delete("OverridePolicy staging")?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn a_gate_whose_namespace_is_mistyped_lets_nothing_out() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let typo = rig.namespace.replace("rig", "rgi");
    rig.plugin(
        "cel.yaml",
        format!("{{match: {{namespaces: [{typo}]}}, settings: {{mayWrite: 'false'}}}}"),
    )?;
    rig.apply(&config_map("one", 2))?;
    rig.wait_status(&["the next snapshot waits", "`match.namespaces`", &typo])?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn a_kind_or_a_key_that_is_mistyped_in_a_folder_withdraws_nothing() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let file = rig.folder.join("one.yaml");
    let map = |version| {
        config_map("one", version)
            .replace("name: one", &format!("name: one, namespace: {}", rig.namespace))
    };
    let first = map(1);
    let second = map(2);
    rig.apply(&policy("ConfigMap", ""))?;
    std::fs::write(&file, &first)?;
    rig.start()?;
    rig.wait_settled(2)?;

    std::fs::write(&file, first.replace("ConfigMap", "Configmap"))?;
    rig.wait_status(&["ConfigMap", "one", "mistyped"])?;
    std::fs::write(&file, first.replace("namespace:", "namespce:"))?;
    rig.wait_status(&["one.yaml", "`metadata.namespce`", "write `namespace`"])?;
    std::fs::write(&file, second)?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

#[test]
fn a_mistyped_read_only_lets_nothing_be_written() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let members = json!({"eats": {"readOnly": true}});
    let refusal = rig.builder().members(rig.members()).config("members", members).refusal()?;
    assert!(
        refusal.contains("did you mean `east`?") && refusal.contains("`readOnly`"),
        "{refusal}"
    );

    let west = rig.west.member();
    let declare = |rig: &Rig, key: &str| {
        let kubeconfig =
            BASE64_STANDARD.encode(moorline_tests::kubeconfig(std::slice::from_ref(&west)));
        rig.apply_object(json!({
            "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster",
            "metadata": {"name": "west"}, "spec": {"kubeconfig": kubeconfig, key: key == "readonly"},
        }))
    };
    declare(&rig, "readOnly")?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start_with(rig.builder().config("members", json!({})).member(rig.east))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1")?;
    declare(&rig, "readonly")?;
    rig.apply(&config_map("one", 2))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "2")?;
    rig.wait_status(&["one", "west", "unknown field `readonly`"])?;
    rig.wait(rig.west.api(), "ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn a_gate_holds_the_change_that_is_saved_right_after_it() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.plugin("cel.yaml", "settings: {mayWrite: 'false'}")?;
    rig.apply(&config_map("one", 2))?;
    rig.wait_status(&["one", "`cel` holds it"])?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn a_list_whose_last_entry_is_commented_out_does_not_mean_all() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let file = rig.folder.join("policy.yaml");
    let with_names = |entry: &str| {
        format!(
            "apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {{name: all, namespace: {}}}
spec:
  resourceSelectors: [{{apiVersion: v1, kind: ConfigMap}}]
  placement:
    clusterAffinity:
      clusterNames:
        {entry}
",
            rig.namespace
        )
    };
    let [named, emptied] = ["- east", "# - east"].map(with_names);
    std::fs::write(&file, named)?;
    rig.apply(&config_map("one", 1))?;
    rig.start()?;
    rig.wait_settled(2)?;
    std::fs::write(&file, emptied)?;
    rig.wait_status(&["one", "clusterNames", "is empty"])?;
    assert_eq!((rig.works("west")?, rig.deletes()?), (vec![], vec![]));
    Ok(())
}

#[test]
fn a_config_file_that_is_empty_or_names_no_member_does_not_start_a_propagating_host() -> Result<()>
{
    let rig = Rig::on_folder()?;
    let members = json!({"West": {"labels": {"stage": "main"}}});
    let refusal = rig.builder().members(rig.members()).config("members", members).refusal()?;
    assert!(refusal.contains("did you mean `west`?"), "{refusal}");

    let empty = paths::scratch("config")?.join("config.yaml");
    std::fs::write(&empty, "# members:\n")?;
    let mut run = std::process::Command::new(paths::moorline()?);
    run.args(["run", "--propagate", "--config"]).arg(&empty).arg("--manifests").arg(&rig.folder);
    let refusal = moorline_tests::stdout_of(&mut run).unwrap_err().to_string();
    assert!(refusal.contains("config.yaml is empty"), "{refusal}");
    Ok(())
}

#[test]
fn a_gate_that_names_what_no_member_has_holds_everything_and_says_why() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let gate = |members: &str, matching: &str| {
        let window = format!("{{members: {members}, from: '00:00', to: '24:00', timeZone: UTC}}");
        rig.plugin(
            "change-window.yaml",
            format!("{{match: {matching}, settings: {{windows: [{window}]}}}}"),
        )
    };
    for (members, matching, typo) in [
        ("{matchLabels: {stage: mian}}", "{}", "stage=mian"),
        ("{names: [wset]}", "{}", "`wset`"),
        ("{}", "{members: [esat]}", "`esat`"),
        ("{}", "{kinds: [ConfigMpa]}", "`ConfigMpa`"),
    ] {
        gate(members, matching)?;
        rig.apply(&config_map("one", 2))?;
        rig.wait_status(&["one", "`change-window` failed", typo])?;
        rig.wait_in_both("ConfigMap one", "/data/version", "1")?;
    }
    gate("{names: [north], allowUnmatched: true}", "{kinds: [cm]}")?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2").map(drop)
}

#[test]
fn a_gate_and_a_filter_whose_files_are_gone_at_a_start_hold_until_that_is_confirmed() -> Result<()>
{
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1) + &config_map("private", 1)))?;
    rig.plugin(
        "mask.yaml",
        "{builtIn: cel, settings: {drop: \"object.metadata.name == 'private'\"}}",
    )?;
    rig.start_with(rig.builder().members(rig.members()).sync("configmaps"))?;
    rig.wait_settled(3)?;
    rig.plugin("freeze.yaml", "{builtIn: cel, settings: {mayWrite: 'false'}}")?;
    rig.apply(&config_map("one", 2))?;
    rig.wait_status(&["one", "`freeze` holds it"])?;

    rig.host_mut().kill();
    for file in ["mask.yaml", "freeze.yaml"] {
        std::fs::remove_file(rig.plugins.join(file))?;
    }
    rig.host_mut().restart()?;
    rig.wait_status(&["one", "`freeze` holds it"])?;
    rig.host().wait_synced("east", "configmaps")?;
    let mirror = rig.host().cluster("east");
    rig.wait(&mirror, "ConfigMap one", "/data/version", "1")?;
    assert!(!rig.has(&mirror, "ConfigMap private")?);

    rig.confirm(&["ending plugin freeze", "plugin mask"])?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    rig.wait(&mirror, "ConfigMap private", "/data/version", "1").map(drop)
}
