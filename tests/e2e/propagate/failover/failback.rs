//! Workloads that return to the member that they prefer.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{BINDING, Fleet, GRACEFULLY, IN_ORDER, WEB, web, with_failback};
use crate::propagate::rig::Rig;
use crate::propagate::samples::{IMAGE, deployment};

const FAILBACKS: &str = "moorline_moves_total{reason=\"Failback\"}";

#[test]
fn a_failback_that_does_not_become_healthy_is_undone_until_the_next_version() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    let manifests = |grace: u32| {
        with_failback(
            &web(IN_ORDER, &format!("application: {{gracePeriodSeconds: {grace}}}")),
            "1s",
        )
    };
    fleet.start(&manifests(1))?;
    fleet.settle("east 6")?;
    fleet.command(&["drain", "east", "--no-wait"])?;
    fleet.settle("west 6")?;

    fleet.command(&["uncordon", "east"])?;
    fleet.wait_metric("moorline_moves_total{reason=\"ApplicationFailure\"}", 1)?;
    fleet.wait_gone(fleet.api("east"), WEB)?;
    let explanation = fleet.command(&["explain", "deployment/web", "-n", &fleet.namespace])?;
    assert!(explanation.contains("not become healthy in east after its failback"), "{explanation}");
    assert_eq!(fleet.copies(WEB)?, "west 6");
    fleet.wait_metric(FAILBACKS, 1)?;

    fleet.apply(&manifests(600))?;
    fleet.wait(fleet.hub(), BINDING, "/spec/failover/application/gracePeriodSeconds", 600)?;
    fleet.apply(&deployment(6, "2"))?;
    fleet.wait(fleet.api("east"), WEB, IMAGE, "registry.example.com/web:2")?;
    fleet.settle("east 6")
}

#[test]
fn a_member_that_flaps_gets_nothing_back_until_it_has_been_steady() -> Result<()> {
    const STEADY: Duration = Duration::from_secs(20);
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&with_failback(&web(IN_ORDER, GRACEFULLY), &format!("{}s", STEADY.as_secs())))?;
    fleet.settle("east 6")?;
    fleet.proxy("east").refuse();
    fleet.roll_out("west")?;
    let mut recovered = Instant::now();
    for _ in 0..3 {
        fleet.proxy("east").refuse();
        fleet.host().wait_condition("east", "ClusterHealthy", "False")?;
        recovered = Instant::now();
        fleet.proxy("east").resume();
        fleet.host().wait_condition("east", "ClusterHealthy", "True")?;
    }
    fleet.wait_metric(FAILBACKS, 1)?;
    assert!(recovered.elapsed() >= STEADY);
    fleet.settle("east 6")?;
    fleet.wait_metric("moorline_moves_total{reason=\"TaintUntolerated\"}", 1)
}
