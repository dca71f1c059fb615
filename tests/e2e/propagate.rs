//! Propagation, from both kinds of hub to real members.

/// Runs each function of a [`Rig`] as two tests, one on each kind of hub.
macro_rules! on_both_hubs {
    ($($scenario:ident),+ $(,)?) => {
        $(mod $scenario {
            use crate::propagate::rig::Rig;

            #[test]
            fn folder() -> anyhow::Result<()> {
                super::$scenario(Rig::on_folder()?)
            }

            #[test]
            fn cluster() -> anyhow::Result<()> {
                super::$scenario(Rig::on_cluster()?)
            }
        })+
    };
}

mod authorship;
mod bad_input;
mod bundles;
mod contested;
mod drift;
mod events;
mod failover;
mod faults;
mod gates;
mod in_place;
mod interpreters;
mod jobs;
mod kinds;
mod leaks;
mod lookups;
mod moves;
mod pipeline;
mod recovery;
mod rendering;
mod rig;
mod samples;
mod scaffolds;
mod scorers;
mod snapshots;
mod typos;
mod withdrawal;
