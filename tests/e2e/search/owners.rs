//! Owner search beside many objects that have nothing to do with it.

use anyhow::Result;
use moorline_tests::{Cluster, Host, events};

use super::{found, synced};

/// Compares the host's CPU time with that of reading the Events, so it holds on a slow or a busy machine.
#[test]
#[ignore = "slow: creates 40,000 Events"]
fn owner_search_does_not_read_the_40000_events_beside_it() -> Result<()> {
    let cluster = Cluster::start("busy")?;
    events::create_family(&cluster)?;
    events::create(&cluster, 40_000)?;
    let host = synced(Host::builder(), &[&cluster], events::RESOURCES)?;
    let cost = |search: &str, want: &[&str]| {
        let before = host.process().usage()?.cpu;
        for _ in 0..10 {
            assert_eq!(found(&host.cluster("busy"), search)?, want);
        }
        anyhow::Ok(host.process().usage()?.cpu - before)
    };
    let scan = cost("/api/v1/events?fieldSelector=reason=Absent", &[])?;
    let owners = cost(events::OWNER_SEARCH, &["busy/family/web-1-a"])?;
    assert!(owners * 10 < scan, "owner search took {owners:?}, and reading the Events {scan:?}");
    Ok(())
}
