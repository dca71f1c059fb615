//! An application as one unit.

use std::fs;

use anyhow::Result;
use moorline_tests::{comparison, objects, paths};
use serde_json::json;

use super::rig::Rig;
use super::samples::{
    CHART, IMAGE, bundle, config_map, deployment, finish_job, only_in, policy, roll_out,
};

const SELECTORS: &str = "resourceSelectors: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: apps/v1, kind: Deployment}]";

fn hook(name: &str, events: &str) -> String {
    let pod =
        "{spec: {restartPolicy: Never, containers: [{name: a, image: 'a:{{ .Values.tag }}'}]}}";
    let metadata = format!("{{name: {name}, annotations: {{helm.sh/hook: '{events}'}}}}");
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata: {metadata}\nspec:\n  template: {pod}\n"
    )
}

#[test]
fn members_equal_a_cluster_that_kubectl_serves_through_an_applications_life() -> Result<()> {
    let folder = paths::scratch("application")?;
    for version in ["before", "after"] {
        paths::copy_files(
            &paths::workspace().join("tests/e2e/data/application"),
            &folder.join(version),
        )?;
    }
    for file in paths::files_under(&folder.join("after"))? {
        let text = fs::read_to_string(&file)?;
        fs::write(
            file,
            text.replace("1.0\"", "2.0\"").replace("=1.0", "=2.0").replace("legacy: yes", ""),
        )?;
    }
    comparison::run(&paths::moorline()?, &folder)
}

on_both_hubs!(a_wave_waits_until_the_whole_bundle_is_healthy_in_the_one_before);

fn a_wave_waits_until_the_whole_bundle_is_healthy_in_the_one_before(mut rig: Rig) -> Result<()> {
    // The gate names only one of the Bundle's kinds.
    let waves = "settings: {label: stage, waves: [{values: [canary]}, {values: [main]}]}";
    rig.plugin("staged-rollout.yaml", format!("match: {{kinds: [Deployment]}}\n{waves}"))?;
    rig.apply(&(config_map("settings", 1) + &deployment(1, "1") + &bundle(SELECTORS)))?;
    rig.start()?;
    rig.wait(rig.east.api(), "Deployment web", "/spec/replicas", 1)?;
    roll_out(&rig, rig.east, false)?;
    rig.wait_status(&["Bundle app", "west", "east is unhealthy"])?;
    assert!(!rig.has(rig.west.api(), "ConfigMap settings")?);
    let explained =
        rig.command(&["explain", "cm/settings", "-n", &rig.namespace, "--member", "west"])?;
    for words in ["Chosen by: Bundle app", "Gates: ", "staged-rollout", "east is unhealthy"] {
        assert!(explained.contains(words), "{explained}");
    }
    let refusal = rig.command(&["wait", "app", "--timeout", "1ms"]).unwrap_err().to_string();
    assert!(refusal.contains("Bundle app is not healthy"), "{refusal}");

    roll_out(&rig, rig.east, true)?;
    rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 1)?;
    roll_out(&rig, rig.west, true)?;
    rig.command(&["wait", "bundle/app", "--timeout", "1m"])?;
    rig.wait_condition("Bundle app", "Healthy=True", &[])?;
    let writes = rig.writes(rig.west)?;
    let place = |write: &str| writes.iter().position(|it| it == write).unwrap();
    assert!(place("patch configmaps/settings") < place("patch deployments/web"), "{writes:?}");
    Ok(())
}

#[test]
fn a_bundle_moves_whole_and_leaves_only_once_it_is_healthy_elsewhere() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.save("app/all.yaml", &(config_map("settings", 1) + &deployment(1, "1")))?;
    rig.save("bundle.yaml", &bundle(&format!("path: app, {}", only_in("east"))))?;
    rig.start()?;
    rig.wait_settled(3)?;
    rig.save("app/later.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: later}}")?;
    rig.wait(rig.east.api(), "ServiceAccount later", "/kind", "ServiceAccount")?;
    rig.save("bundle.yaml", &bundle(&format!("path: app, {}", only_in("west"))))?;
    rig.wait_status(&["ServiceAccount", "its Bundle is not healthy in west yet"])?;
    assert_eq!(rig.deletes()?, [""; 0]);
    assert!(rig.command(&["explain", "bundle/app"])?.contains("It still has"));
    let renamed =
        bundle(&format!("path: app, {}", only_in("west"))).replace("{name: app}", "{name: other}");
    rig.save("bundle.yaml", &renamed)?;
    rig.wait_status(&["Bundle other is not healthy"])?;
    rig.wait_status(&["ServiceAccount", "its Bundle is not healthy in west yet"])?;
    assert_eq!(rig.deletes()?, [""; 0]);
    rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 1)?;
    roll_out(&rig, rig.west, true)?;
    for object in ["Deployment web", "ConfigMap settings", "ServiceAccount later"] {
        rig.wait_gone(rig.east.api(), object)?;
    }
    Ok(())
}

#[test]
fn a_workload_does_not_start_on_the_members_own_settings() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.east.create_namespace(&rig.namespace)?;
    let theirs = objects::config_map("settings", json!({"version": "theirs"}));
    rig.east.api().create(&rig.collection("ConfigMap"), &theirs)?;
    rig.save("app/all.yaml", &(config_map("settings", 1) + &deployment(1, "1")))?;
    rig.save("bundle.yaml", &bundle("path: app"))?;
    rig.start()?;
    rig.wait_status(&["settings", "east", "of its own"])?;
    rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 1)?;
    rig.wait_status(&["Bundle app", "east", "waits for ConfigMap"])?;
    assert!(!rig.has(rig.east.api(), "Deployment web")?);
    rig.save("bundle.yaml", &bundle("path: app, conflictResolution: Overwrite"))?;
    rig.wait(rig.east.api(), "Deployment web", "/spec/replicas", 1).map(drop)
}

#[test]
fn a_generated_password_does_not_replace_the_one_that_a_member_has() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.east.create_namespace(&rig.namespace)?;
    let theirs = json!({"metadata": {"name": "db"}, "stringData": {"password": "in-use"}});
    let theirs = rig.east.api().create(&rig.collection("Secret"), &theirs)?;
    rig.save("app/Chart.yaml", CHART)?;
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n\
                  stringData: {user: app, password: '{{ .Values.password | default (randAlphaNum 6) }}'}";
    rig.save("app/templates/secret.yaml", secret)?;
    rig.save("bundle.yaml", &bundle("path: app, conflictResolution: Overwrite"))?;
    rig.start_rendering()?;
    rig.wait_status(&["db", "east", "another value for `password`", "chart's values"])?;
    assert_eq!(rig.east.api().get(&rig.path("Secret db"))?, theirs);
    let fresh = rig.wait(rig.west.api(), "Secret db", "/data/user", "YXBw")?;
    assert!(fresh["metadata"]["annotations"]["moorline.io/generated"].is_null(), "{fresh}");

    let chosen = "path: app, conflictResolution: Overwrite, values: {password: in-use}";
    rig.save("bundle.yaml", &bundle(chosen))?;
    let taken = rig.wait(rig.east.api(), "Secret db", "/data/user", "YXBw")?;
    assert_eq!(taken["data"]["password"], theirs["data"]["password"]);
    Ok(())
}

#[test]
fn hooks_run_in_their_order_and_on_their_occasion() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let hooks = [
        hook("first", "pre-install"),
        hook("each", "post-install,pre-upgrade"),
        hook("later", "post-upgrade"),
    ];
    rig.save("app/Chart.yaml", CHART)?;
    rig.save("app/templates/all.yaml", &(hooks.concat() + &deployment(1, "{{ .Values.tag }}")))?;
    let release =
        |tag: u8| bundle(&format!("path: app, values: {{tag: {tag}}}, {}", only_in("east")));
    rig.save("bundle.yaml", &release(1))?;
    rig.start_rendering()?;
    let east = rig.east.api();
    rig.wait(east, "Job first", IMAGE, "a:1")?;
    rig.wait_status(&["Bundle app", "waits for Job", "/first"])?;
    assert!(!rig.has(east, "Deployment web")?);
    finish_job(&rig, rig.east, "first")?;
    rig.wait(east, "Job each", IMAGE, "a:1")?;
    finish_job(&rig, rig.east, "each")?;
    roll_out(&rig, rig.east, true)?;
    rig.command(&["wait", "--timeout", "1m"])?;
    assert!(!rig.has(east, "Job later")?);
    assert!(rig.command(&["explain", "job/later"])?.contains("does not need it"));

    rig.save("bundle.yaml", &release(2))?;
    rig.wait(east, "Job each", IMAGE, "a:2")?;
    rig.wait(east, "Deployment web", IMAGE, "registry.example.com/web:1")?;
    finish_job(&rig, rig.east, "each")?;
    rig.wait(east, "Job later", IMAGE, "a:2")?;
    rig.wait(east, "Deployment web", IMAGE, "registry.example.com/web:2")?;
    rig.wait(east, "Job first", IMAGE, "a:1").map(drop)
}

#[test]
fn a_lost_data_folder_runs_no_hook_again() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.save("app/Chart.yaml", CHART)?;
    rig.save("app/templates/hook.yaml", &hook("each", "post-install,post-upgrade"))?;
    rig.save(
        "bundle.yaml",
        &bundle(&format!("path: app, values: {{tag: 1}}, {}", only_in("east"))),
    )?;
    rig.start_rendering()?;
    let job = rig.wait(rig.east.api(), "Job each", IMAGE, "a:1")?;
    finish_job(&rig, rig.east, "each")?;
    rig.command(&["wait", "--timeout", "1m"])?;
    // This host has a data folder of its own.
    rig.start_rendering()?;
    rig.command(&["wait", "--timeout", "1m"])?;
    assert_eq!(
        rig.east.api().get(&rig.path("Job each"))?["metadata"]["uid"],
        job["metadata"]["uid"]
    );
    Ok(())
}

#[test]
fn a_values_file_that_is_cut_off_while_the_host_is_down_changes_nothing() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.save("app/Chart.yaml", CHART)?;
    rig.save("app/templates/web.yaml", &deployment(1, "{{ .Values.tag }}"))?;
    rig.save("app/values.yaml", "tag: v1.25.3\n")?;
    rig.save("bundle.yaml", &bundle("path: app"))?;
    rig.start_rendering()?;
    rig.wait_in_both("Deployment web", IMAGE, "registry.example.com/web:v1.25.3")?;
    rig.host_mut().kill();
    rig.save("app/values.yaml", "tag: v1.2")?;
    rig.host_mut().restart()?;
    rig.wait_status(&["the next snapshot waits", "values.yaml", "looks cut off"])?;
    rig.wait_in_both("Deployment web", IMAGE, "registry.example.com/web:v1.25.3").map(drop)
}

#[test]
fn a_chart_sees_each_members_apis_and_keeps_what_it_has_generated() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let group = format!("only.{}.test", rig.namespace);
    rig.east.install_crd(&objects::crd(&group, "Probe"))?;
    rig.save("app/Chart.yaml", CHART)?;
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db, labels: {tag: '{{ .Values.tag }}'}}\n\
                  data: {password: {{ randAlphaNum 20 | b64enc }} }";
    let probe = "{{ if .Capabilities.APIVersions.Has \"only.$NS.test/v1\" }}\n\
                 apiVersion: only.$NS.test/v1\nkind: Probe\nmetadata: {name: db}\n{{ end }}";
    rig.save("app/templates/secret.yaml", secret)?;
    rig.save("app/templates/probe.yaml", probe)?;
    rig.save("bundle.yaml", &bundle("path: app, values: {tag: 1}"))?;
    rig.start_rendering()?;
    // Only the member knows that the kind has namespaces.
    rig.wait(rig.east.api(), "Probe.only db", "/kind", "Probe")?;
    rig.command(&["wait", "--timeout", "1m"])?;
    let password = rig.east.api().get(&rig.path("Secret db"))?["data"]["password"].take();
    rig.host_mut().restart()?;
    let renamed = bundle("path: app, releaseName: app, values: {tag: 2}")
        .replace("{name: app}", "{name: other}");
    rig.save("bundle.yaml", &renamed)?;
    let secrets = rig.wait_in_both("Secret db", "/metadata/labels/tag", "2")?;
    assert!(secrets.iter().all(|secret| secret["data"]["password"] == password));
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

#[test]
fn a_broken_bundle_gets_one_message_and_deletes_nothing() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.save("app/Chart.yaml", CHART)?;
    let guard = "{{ if .Values.broken }}{{ fail \"no such mode\" }}{{ end }}";
    rig.save(
        "app/templates/a.yaml",
        &format!("{guard}{{{{ if not .Values.off_ }}}}\n{}{{{{ end }}}}", deployment(1, "1")),
    )?;
    std::os::unix::fs::symlink(paths::scratch("outside")?, rig.folder.join(".link"))?;
    let sound = bundle("path: app");
    rig.save("bundle.yaml", &sound)?;
    rig.start_rendering()?;
    rig.wait_settled(2)?;
    for (text, words) in [
        (bundle("path: app, values: {broken: true}"), "no such mode"),
        (bundle("path: app, values: {off_: true}"), "has no objects"),
        (bundle("path: gone"), "`gone` cannot be found"),
        (sound.replace("kind: Bundle", "kind: Bundel"), "write `Bundle`"),
        (bundle("path: .."), "leads out of the hub's folder"),
        (bundle("path: app, valuesFiles: [.link]"), "`.link` leads out of the hub's folder"),
        (bundle("path: app, valuse: {}"), "spec.valuse is not a known field"),
        (sound.clone() + &sound.replace("name: app", "name: twin"), "the Bundle `twin`"),
    ] {
        rig.save("bundle.yaml", &text)?;
        rig.wait_status(&["hub: ", "bundle.yaml", words])?;
        assert_eq!(rig.command(&["status"])?.matches("hub: ").count(), 1);
    }
    assert_eq!(rig.deletes()?, [""; 0]);

    rig.save("other.yaml", &config_map("other", 1))?;
    fs::remove_file(rig.folder.join("bundle.yaml"))?;
    rig.wait_gone(rig.east.api(), "Deployment web")?;
    rig.wait_status(&["no Bundle names these charts: app"])
}

#[test]
fn a_bundle_that_may_be_mistyped_keeps_its_manifests_from_other_policies() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let sound = bundle(&format!("path: app, {}", only_in("east")));
    rig.save("app/all.yaml", &config_map("settings", 1).replace("name:", "namespace: $NS, name:"))?;
    rig.save("bundle.yaml", &sound)?;
    rig.apply(&policy("ConfigMap", &only_in("west")))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.save("bundle.yaml", &sound.replace("moorline.io/", "example.com/"))?;
    rig.wait_group(&["mistyped", "ConfigMap"])?;
    rig.apply(&config_map("marker", 1))?;
    rig.wait(rig.west.api(), "ConfigMap marker", "/data/version", "1")?;
    assert!(
        rig.has(rig.east.api(), "ConfigMap settings")?
            && !rig.has(rig.west.api(), "ConfigMap settings")?
    );

    rig.save("bundle.yaml", &bundle(&format!("path: app, {}", only_in("nowhere"))))?;
    rig.wait_status(&["Bundle app is not healthy", "does not match the cluster affinity"])
}

#[test]
fn an_override_whose_folder_is_gone_holds_the_whole_bundle_and_fails_a_wait() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let labels = "{labelsOverrider: [{operator: add, value: {tier: gold}}]}";
    rig.save("bundle.yaml", &bundle("path: app"))?;
    rig.save("app/all.yaml", &(config_map("plain", 1) + &config_map("labelled", 1)))?;
    rig.save("overrides/tier.yaml", &format!(
        "{{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {{name: tier, namespace: $NS}}, spec: {{\
         resourceSelectors: [{{apiVersion: v1, kind: ConfigMap, name: labelled}}], overrideRules: [overriders: {labels}]}}}}\n"
    ))?;
    rig.start()?;
    rig.command(&["wait", "--timeout", "1m"])?;
    std::fs::remove_dir_all(rig.folder.join("overrides"))?;
    let group = rig.wait_group(&["tier"])?;
    let refusal = rig.command(&["wait", "--timeout", "3s"]).unwrap_err();
    assert!(format!("{refusal:#}").contains("waiting for `moorline confirm`"), "{refusal:#}");

    rig.save("app/all.yaml", &(config_map("plain", 2) + &config_map("labelled", 2)))?;
    rig.wait_status(&["Bundle", "the file of", "tier"])?;
    rig.wait_in_both("ConfigMap plain", "/data/version", "1")?;
    rig.command(&["confirm", &group])?;
    rig.command(&["wait", "--timeout", "1m"])?;
    rig.wait_in_both("ConfigMap plain", "/data/version", "2").map(drop)
}
