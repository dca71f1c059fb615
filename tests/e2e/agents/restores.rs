//! A backup does not know of the revocations that came after it.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::agent::{self, Agent};
use moorline_tests::{
    Host, Installation, Postgres, Proxy, eventually, paths, shared_pair, stdout_of,
};

use super::{EDGE, Site, declaration};

#[test]
fn after_a_restore_into_an_empty_folder_an_agent_waits_until_it_is_readmitted() -> Result<()> {
    let [east, _] = shared_pair()?;
    let mut site = Site::new(east, "agent-restore", Host::builder())?;
    let agent = site.join()?;
    let backup = paths::scratch("backup")?.join("backup.tar.gz");
    stdout_of(site.host.command(&["backup"]).arg(&backup))?;
    site.host.kill();
    fs::remove_dir_all(site.host.data_dir())?;
    let restored = site.host.command(&["restore"]).arg(&backup).output()?;
    assert!(String::from_utf8(restored.stderr)?.contains("moorline readmit"));
    site.host.restart()?;
    site.way_out.lead_to(site.host.port());
    agent.wait_for_line(&["restored from a backup", "moorline readmit edge"])?;
    // Not `AgentDisconnected`, which may start a failover.
    site.wait_unhealthy("NotReachable", "moorline readmit edge")?;

    let readmit = |more: &[&str]| stdout_of(site.host.command(&["readmit"]).args(more));
    assert!(readmit(&[EDGE, "egde"]).unwrap_err().to_string().contains("no agent of `egde` waits"));
    assert_eq!(readmit(&[])?.trim(), "Waiting: edge");
    assert!(readmit(&["--all"])?.contains("Readmitted: edge"));
    site.wait_mirrored("readmitted")
}

#[test]
fn a_restored_database_lets_no_revoked_agent_in() -> Result<()> {
    let ([east, _], postgres) = (shared_pair()?, Postgres::shared()?);
    let (program, database) = (paths::moorline()?, postgres.database()?);
    let Installation { hub, host: builder } = Installation::new(&program, &database.url())?;
    hub.api().apply(&Installation::member_path(EDGE), &declaration("default"))?;
    let builder = builder.tuning("probeInterval", "500ms").tuning("leaseDuration", "6s");
    let mut first = builder.start()?;
    let way_out = Proxy::to(first.port())?;
    let description = Agent::of(&program, east.member())?;
    let mut agent = description.start(&agent::invite(&first, EDGE, way_out.port(), &[])?)?;
    first.wait_synced(EDGE, "configmaps")?;
    let dump = postgres.dump(&database)?;
    agent::invite(&first, EDGE, way_out.port(), &[])?;
    assert_eq!(agent.wait()?.code(), Some(1));
    first.terminate()?;
    postgres.restore(&database, &dump)?;

    // A host with a new folder learns from the hub that the database has lost something.
    let mut second = builder.start()?;
    way_out.lead_to(second.port());
    let mut agent = description.start("")?;
    agent.wait_for_line(&["restored from a backup"])?;
    second.terminate()?;

    // The one that has kept its folder knows what.
    first.restart()?;
    way_out.lead_to(first.port());
    assert_eq!(agent.wait()?.code(), Some(1));
    assert!(agent.log().contains("has revoked") && !agent.log().contains("connected to"));
    eventually("no agent waits", || {
        ensure!(stdout_of(&mut first.command(&["readmit"]))?.contains("No agent waits"));
        Ok(())
    })
}
