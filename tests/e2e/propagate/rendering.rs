//! A repository that has more in it than manifests.

use anyhow::Result;
use moorline_tests::paths;

use super::rig::Rig;
use super::samples::{IMAGE, config_map, deployment, policy};

fn kustomization(resource: &str, tag: u8) -> String {
    let images = format!("[{{name: registry.example.com/web, newTag: '{tag}'}}]");
    format!("namespace: $NS\nresources: [{resource}]\nimages: {images}\n")
}

#[test]
fn a_kustomization_is_built_and_a_choice_of_overlays_is_not_guessed() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&policy("ConfigMap Deployment", ""))?;
    rig.save("base/web.yaml", &deployment(1, "0"))?;
    rig.save("base/unlisted.yaml", &config_map("unlisted", 1))?;
    rig.save("base/kustomization.yaml", &kustomization("web.yaml", 1))?;
    rig.save("live/kustomization.yaml", &kustomization("../base", 2))?;
    rig.start_rendering()?;
    rig.wait_in_both("Deployment web", IMAGE, "registry.example.com/web:2")?;
    rig.wait_settled(2)?;

    for (resource, words) in [
        ("missing.yaml", "cannot be found"),
        ("../..", "leads out of the hub's folder"),
        ("'https://git.example.com/base'", "`rendering.allowNetwork`"),
    ] {
        rig.save("base/kustomization.yaml", &kustomization(resource, 1))?;
        rig.wait_status(&["the next snapshot waits", "base/kustomization.yaml", words])?;
    }
    rig.save(
        "base/kustomization.yaml",
        "secretGenerator: [{name: a, literals: [pin=hunter2, user]}]\n",
    )?;
    rig.wait_status(&["the next snapshot waits", "literal"])?;
    rig.host().process().wait_for_line(&["literal"])?;
    assert!(!(rig.command(&["status"])? + &rig.host().log()).contains("hunter2"));
    rig.save("base/web.yaml", "")?;
    rig.save("base/kustomization.yaml", &kustomization("web.yaml", 1))?;
    rig.host_mut().restart()?;
    rig.wait_status(&["the next snapshot waits", "base/web.yaml has become empty"])?;
    rig.save("base/web.yaml", &deployment(1, "0"))?;
    rig.save("base/kustomization.yaml", &kustomization("web.yaml", 1))?;
    rig.save("trial/kustomization.yaml", &kustomization("../base", 3))?;
    rig.wait_status(&["share a base", "live; trial", "add a Bundle"])?;
    rig.wait_group(&["no longer read as a manifest"])?;
    rig.wait_in_both("Deployment web", IMAGE, "registry.example.com/web:2")?;
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

#[test]
fn a_missing_program_is_named() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.save("app/kustomization.yaml", "resources: []")?;
    rig.start_with(rig.builder().members(rig.members()).env("PATH", paths::scratch("empty")?))?;
    rig.wait_status(&[
        "app/kustomization.yaml",
        "`kustomize` or `kubectl` is not on the host's PATH",
    ])
}

#[test]
fn other_files_are_passed_over_and_what_has_no_effect_is_named() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("settings", 1) + &deployment(1, "1")))?;
    rig.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: idle}, spec: {
          resourceSelectors: [{apiVersion: v1, kind: Service}],
          overrideRules: [{overriders: {labelsOverrider: [{operator: add, value: {a: b}}]}}]}}",
    )?;
    rig.save(
        "hpa.yaml",
        "{apiVersion: autoscaling.karmada.io/v1alpha1, kind: FederatedHPA, metadata: {name: web}}",
    )?;
    rig.save("renovate.json", r#"{"extends": ["config:base"]}"#)?;
    rig.save("docs/draft.yaml", "{{ not yaml")?;
    rig.save("docs/kept.yaml", &config_map("kept", 1).replace("name:", "namespace: $NS, name:"))?;
    rig.save(".moorlineignore", "# drafts\r\ndocs/*\r\n!docs/kept.yaml\r\n")?;
    rig.start()?;
    rig.wait_settled(3)?;
    rig.wait_status(&["1 not delivered", "no policy or Bundle selects it", "Deployment"])?;
    rig.wait_status(&["1 not delivered", "does not implement this kind", "FederatedHPA"])?;
    rig.wait_status(&["override policies match nothing", "idle"])?;
    assert!(rig.command(&["explain", "deploy/web"])?.contains("Not delivered"));
    // It is made again at once, which kubectl must not wait out.
    let delete =
        ["delete", "rb", "settings-configmap", "--namespace", &rig.namespace, "--timeout=30s"];
    rig.host().kubectl("moorline")?.run(&delete).map(drop)
}
