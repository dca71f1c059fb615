//! Propagation's events, for a sink that asks for them.

use anyhow::{Result, ensure};
use moorline_tests::{Answer, Postgres, Receiver};
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, flush, policy};

#[test]
fn a_sink_hears_of_delivery_and_withdrawal_through_an_outage_and_a_kill() -> Result<()> {
    for database in [None, Some(Postgres::shared()?.database()?.url())] {
        let mut rig = Rig::on_cluster()?;
        let receiver = Receiver::start()?;
        let mut config = receiver.webhook();
        config["match"] = json!({"kinds": ["PropagationEvent"]});
        rig.plugin("webhook.yaml", config.to_string())?;
        rig.apply(&policy("ConfigMap", ""))?;
        let builder = rig.builder().members(rig.members());
        rig.start_with(database.iter().fold(builder, |builder, url| builder.database(url)))?;
        receiver.wait_story_ends("PropagationEvent", &["complete"])?;
        let wait_told = |rig: &Rig, name: &str, change: &str| {
            rig.until(&format!("the sink has heard {change} of {name}"), || {
                receiver.check_events()?;
                let events = receiver.objects("PropagationEvent");
                let mut own = events.iter().filter(|it| it["template"]["name"] == name);
                ensure!(
                    own.any(|it| it["changed"].to_string().contains(change)),
                    "it has {events:?}"
                );
                Ok(())
            })
        };
        rig.apply(&config_map("one", 1))?;
        wait_told(&rig, "one", "FullyApplied")?;

        receiver.answer(Answer::Refuse);
        flush(&rig, "two")?;
        rig.delete("ConfigMap one")?;
        rig.wait_gone(rig.hub(), "ResourceBinding one-configmap")?;
        rig.host_mut().kill();
        receiver.answer(Answer::Take);
        rig.host_mut().restart()?;
        wait_told(&rig, "two", "FullyApplied")?;
        wait_told(&rig, "one", "Withdrawn")?;
    }
    Ok(())
}
