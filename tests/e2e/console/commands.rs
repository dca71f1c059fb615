//! What the administrator can do in the console, each after seeing what it will do.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{eventually, objects};
use serde_json::json;

use super::scene::Scene;

#[test]
fn a_member_is_drained_as_it_was_shown_and_only_then() -> Result<()> {
    let scene = Scene::start()?;
    let browser = scene.administrator()?;
    let payments = |member: usize| {
        scene.members[member].api().get("/apis/apps/v1/namespaces/shop/deployments/payments")
    };

    browser.click("Drain east")?;
    browser.wait_for(&[
        "shop/ledger ✕ Has nowhere to go",
        "shop/payments ◔ Moves From east (2) to west (2)",
        "shop/web ✓ Is in other members too",
    ])?;
    browser.inspect("drain")?;
    assert!(
        payments(1).is_err() && scene.host.api().get("/members")?["items"][0]["cordon"].is_null()
    );

    scene.host.api().create("/admin/move", &json!({"cordon": "west"}))?;
    browser.click("Drain east")?;
    browser.wait_for(&["Nothing was done"])?;
    browser.click("Close")?;
    browser.click("Uncordon west")?;
    browser.wait_for(&["No template moves"])?;
    browser.click("Uncordon west")?;
    browser.wait_for(&["west takes new templates."])?;
    browser.click("Close")?;

    browser.click("Drain east")?;
    browser.wait_for(&["Moves"])?;
    browser.click("Drain east")?;
    browser.wait_for(&["east is being drained"])?;
    eventually("only the member that is left has the hold", || {
        let row = &scene.host.api().get("/deliveries?contains=payments")?["items"][0];
        let [east, west] = ["east", "west"].map(|it| &row["cells"][it]);
        ensure!(east["state"] == "leaving" && west["state"] == "progressing", "{row}");
        ensure!(
            row["problem"].as_str().is_some_and(|it| it.starts_with("east: it is to be withdrawn")),
            "{row}"
        );
        Ok(())
    })?;
    scene.roll_out_until(|_| payments(1).is_ok() && payments(0).is_err())?;
    scene
        .host
        .process()
        .wait_for_line(&["caller=moorline-admin", r#"carried out {"drain":"east"}"#])?;
    browser.click("Close")?;
    browser.wait_for(&["Draining", "Delivery Deployment shop/ledger"])?;

    browser.click("Cordon west")?;
    browser.wait_for(&["takes nothing new"])?;
    browser.click("Cordon west")?;
    browser.wait_for(&["west is cordoned"])?;
    confirm(&scene, &browser)
}

fn confirm(scene: &Scene, browser: &moorline_tests::Browser) -> Result<()> {
    let count = || {
        let maps =
            scene.members.iter().map(|it| it.api().items("/api/v1/namespaces/shop/configmaps"));
        let maps = maps.collect::<Result<Vec<_>>>()?.concat();
        anyhow::Ok(maps.iter().filter(|it| objects::name(it).starts_with("old-")).count())
    };
    let many = (0..20).map(|number| objects::config_map(&format!("old-{number}"), json!({})));
    let file = scene.hub.join("banner/old.json");
    fs::write(
        &file,
        json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(many)}).to_string(),
    )?;
    scene.roll_out_until(|_| count().is_ok_and(|count| count == 40))?;
    fs::remove_file(file)?;

    browser.click("Close")?;
    eventually("each member's group waits", || {
        let text = browser.text()?;
        ensure!(text.matches("20 removals wait").count() == 2, "{text}");
        Ok(())
    })?;
    browser.click("Review")?;
    browser.wait_for(&["ConfigMap shop/old-0", "ConfigMap shop/old-19"])?;
    browser.inspect("confirm")?;
    assert_eq!(count()?, 40);
    browser.click("Confirm 20 items")?;
    browser.wait_for(&["Confirmed"])?;
    scene.host.process().wait_for_line(&[
        "caller=moorline-admin",
        "path=/admin/confirm/",
        "approved",
    ])?;
    eventually("they have gone from the one member that was shown", || {
        ensure!(
            count()? == 20,
            "{}",
            scene.host.api().get("/apis/moorline.io/v1alpha1/pendingdeletions")?
        );
        Ok(())
    })?;

    // The group that has waited longest comes first, and that may be either.
    let path = "/api/v1/namespaces/shop/configmaps/old-19";
    let left = if scene.members[0].api().raw(path)?.status == 200 { "east" } else { "west" };
    browser.open_screen("deliveries?contains=old-19")?;
    browser.wait_for(&["shop/old-19"])?;
    browser.open_screen("deliveries")?;
    assert!(!browser.wait_for(&["storefront"])?.contains("old-19"));
    fs::remove_file(scene.hub.join("bundle.json"))?;
    fs::remove_dir_all(scene.hub.join("banner"))?;
    let held = format!("{left}: it is to be withdrawn");
    browser.wait_for(&["shop/old-19", &held, "Leaving behind"]).map(drop)
}
