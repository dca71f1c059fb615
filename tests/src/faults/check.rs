//! What must hold after each round.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::history::by_key;
use super::kinds::{Kind, served};
use super::past::Moment;
use super::watcher::Watcher;
use super::world::{Site, World};
use super::{disk, locked, policies};
use crate::{eventually, objects, paths};

const MAX_MOMENTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// The host has neither ended nor panicked, and no event has broken the rules of a watch or a sink.
    Conduct,
    /// The members hold what the policies say.
    Policies,
    /// Storage equals the members, as the filters leave them.
    Storage,
    /// Each watcher's replayed events equal storage.
    Watchers,
    /// The replayed events of the sink equal storage, and it has had no needless gap.
    Sink,
    /// No watcher has missed a change.
    History,
    /// The mirror at the end of each earlier round is what it was then.
    Past,
    /// Nothing unmanaged was touched.
    Bystanders,
    /// No redacted value is in the host's files or logs.
    Disk,
    /// The operator's Deployments never had fewer replicas available than the lesser of their old and new totals.
    Availability,
    /// No member ever held a manifest that no whole snapshot of the operator's folder asked for.
    Manifests,
    /// Nothing was written that the operator had held, and nothing deleted that waited.
    Holds,
}

impl Check {
    /// These hold once the host has caught up.
    const IN_THE_END: [Self; 5] =
        [Self::Policies, Self::Storage, Self::Watchers, Self::Sink, Self::Past];
    const AT_ONCE: [Self; 4] = [Self::Conduct, Self::History, Self::Bystanders, Self::Disk];
    /// These are judged on every event in the members, and need the operator.
    pub(super) const ON_EVERY_EVENT: [Self; 3] = [Self::Availability, Self::Manifests, Self::Holds];
}

impl World {
    /// Waits for the host to catch up, makes every check, and begins the next round.
    pub fn verify(&self) -> Result<()> {
        eventually("the host has caught up", || {
            if self.check(Check::Conduct).is_err() {
                return Ok(());
            }
            if self.has_restored.load(Ordering::SeqCst) {
                // The host changes nothing that looks newer than its hub until an operator agrees. Often nothing waits.
                let _ = self.host().command(&["confirm", "--all"]).output();
                self.members
                    .iter()
                    .try_for_each(|member| policies::remove_orphans(&self.hub, member))?;
            }
            self.members.iter().try_for_each(policies::start_pods)?;
            Check::IN_THE_END.into_iter().try_for_each(|check| self.check(check))
        })?;
        Check::AT_ONCE.into_iter().try_for_each(|check| self.check(check))?;
        if self.operator.is_some() {
            Check::ON_EVERY_EVENT.into_iter().try_for_each(|check| self.check(check))?;
        }
        let mut moments = locked(&self.moments);
        moments.push_front(Moment::take(&self.host().fleet())?);
        moments.truncate(MAX_MOMENTS);
        self.has_restored.store(false, Ordering::SeqCst);
        self.watchers.iter().for_each(Watcher::begin_round);
        Ok(())
    }

    /// Makes one check, once.
    pub fn check(&self, check: Check) -> Result<()> {
        let mut watchers = self.watchers.iter();
        let mut members = self.members.iter();
        match check {
            Check::Conduct => self
                .check_host()
                .and_then(|()| self.receiver.check_events())
                .and_then(|()| watchers.try_for_each(Watcher::check_events)),
            Check::Policies => policies::check(&self.hub, &self.members),
            Check::Storage => members.try_for_each(|member| self.check_storage(member)),
            Check::Watchers => watchers.try_for_each(Watcher::check_equals_storage),
            Check::Sink => Kind::ALL.into_iter().try_for_each(|kind| self.check_sink(kind)),
            Check::History => watchers.try_for_each(|watcher| {
                watcher.check_history(self.has_restored.load(Ordering::SeqCst))
            }),
            Check::Bystanders => members
                .zip(&self.bystanders)
                .try_for_each(|(member, bystanders)| locked(bystanders).check(member)),
            Check::Past => {
                locked(&self.moments).iter().try_for_each(|it| it.check(&self.host().fleet()))
            }
            Check::Disk => self.check_disk(),
            Check::Availability | Check::Manifests | Check::Holds => self.operator()?.check(check),
        }
        .with_context(|| format!("the check `{check:?}` fails"))
    }

    fn check_host(&self) -> Result<()> {
        let mut host = self.host();
        if let Some(status) = host.exit_status()? {
            bail!("the host has ended: {status}");
        }
        host.ensure_no_panic()
    }

    fn check_storage(&self, member: &Site) -> Result<()> {
        let mirror = self.host().cluster(member.name);
        let mark = locked(&self.plugins).mark();
        for kind in Kind::ALL {
            let mut real = served(&member.api, &kind.everywhere())?;
            real.iter_mut().for_each(|object| filter(kind, object, &mark));
            let stored = served(&mirror, &kind.everywhere())?;
            same(&objects::comparable(stored), &objects::comparable(real))
                .with_context(|| format!("the stored {kind:?}s of {}", member.name))?;
        }
        Ok(())
    }

    fn check_sink(&self, kind: Kind) -> Result<()> {
        let name = format!("{kind:?}");
        // A change of filters erases the history of pods.
        if kind != Kind::Pod && self.receiver.story(&name).contains(&"reset gap".into()) {
            bail!("the sink has missed changes of {name}s");
        }
        let stored = by_key(served(&self.host().fleet(), &kind.everywhere())?);
        same(&by_key(self.receiver.objects(&name)), &stored)
            .with_context(|| format!("the sink's {name}s"))
    }

    fn check_disk(&self) -> Result<()> {
        let mut files = eventually("the data folder can be listed", || {
            paths::files_under(self.host().data_dir())
        })?;
        files.extend(self.recent_logs()?);
        disk::check(&files)
    }
}

/// Does to an object what the host's filters should.
fn filter(kind: Kind, object: &mut Value, mark: &str) {
    match kind {
        Kind::Pod => object["marks"] = mark.into(),
        Kind::Secret => {
            object["data"]["password"] = BASE64_STANDARD.encode("REDACTED").into();
            object["metadata"]["annotations"]["copy"] = "REDACTED".into();
        }
        _ => {}
    }
}

/// Names the first difference.
pub fn same(found: &BTreeMap<String, Value>, wanted: &BTreeMap<String, Value>) -> Result<()> {
    let Some(key) =
        found.keys().chain(wanted.keys()).find(|key| found.get(*key) != wanted.get(*key))
    else {
        return Ok(());
    };
    let [found, wanted] =
        [found, wanted].map(|side| side.get(key).map_or("absent".into(), Value::to_string));
    bail!("{key} is {found:.1500}, not {wanted:.1500}")
}
