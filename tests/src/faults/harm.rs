//! Brings a fault about, and ends it. Faults overlap freely, except where one holds a process for itself.

use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::kinds::{Kind, MIRRORED, WIDGET_GROUP};
use super::locked;
use super::plugins::{TRAP_LABEL, TRAPS};
use super::schedule::{Fault, Harm, Target};
use super::world::{Site, World};
use crate::{Api, eventually, objects};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const BETWEEN_CUTS: Duration = Duration::from_millis(600);

impl World {
    pub(super) fn suffer(&self, fault: &Fault) -> Result<()> {
        sleep(fault.after);
        self.inflict(fault.harm, fault.lasts).with_context(|| format!("during {fault}"))
    }

    fn inflict(&self, harm: Harm, lasts: Duration) -> Result<()> {
        match harm {
            Harm::KillHost => self.restart_host(|host| {
                host.kill();
                sleep(lasts);
                Ok(())
            })?,
            Harm::TerminateHost => self.restart_host(|host| {
                let status = host.terminate()?;
                ensure!(status.success(), "the host did not stop cleanly: {status}");
                Ok(())
            })?,
            Harm::FreezeHost => {
                let host = self.host();
                host.freeze()?;
                sleep(lasts);
                host.thaw()?;
            }
            Harm::FillDisk(bytes) => {
                self.host().process().limit_file_size(Some(bytes))?;
                sleep(lasts);
                self.host().process().limit_file_size(None)?;
            }
            Harm::Kill(target) => self.restart_site(self.site(target))?,
            Harm::Freeze(target) => {
                let cluster = self.site(target).cluster();
                cluster.freeze()?;
                sleep(lasts);
                cluster.thaw()?;
            }
            Harm::Restore(target) => {
                let mut cluster = self.site(target).cluster();
                let snapshot = cluster.snapshot()?;
                sleep(lasts);
                self.has_restored.store(true, Ordering::SeqCst);
                cluster.restore(&snapshot)?;
            }
            Harm::Compact(target) => {
                let site = self.site(target);
                site.proxy.refuse();
                sleep(lasts);
                site.cluster().compact()?;
                site.proxy.resume();
            }
            Harm::Cut(target, bytes) => {
                let proxy = &self.site(target).proxy;
                let start = Instant::now();
                while start.elapsed() < lasts {
                    proxy.stall_after(bytes);
                    sleep(BETWEEN_CUTS);
                    proxy.resume();
                }
            }
            Harm::Stall(target, bytes) => {
                self.site(target).proxy.stall_after(bytes);
                sleep(lasts);
                self.site(target).proxy.resume();
            }
            Harm::SwapFilter => locked(&self.plugins).swap_filter()?,
            Harm::BreakFilter => {
                locked(&self.plugins).break_filter()?;
                sleep(lasts);
                locked(&self.plugins).mend_filter()?;
            }
            Harm::TrapFilter(target) => {
                set_traps(&self.site(target).api)?;
                sleep(lasts);
            }
            Harm::TrapPredicate => {
                locked(&self.plugins).trap_predicate(true)?;
                sleep(lasts);
                locked(&self.plugins).trap_predicate(false)?;
            }
            Harm::SwapStorage => locked(&self.plugins).swap_storage()?,
            Harm::RemoveCrd(target) => remove_crd(&self.site(target).api)?,
            Harm::AddCrd(target) => add_crd(&self.site(target).api)?,
            Harm::ReplaceCrd(target) => {
                remove_crd(&self.site(target).api)?;
                sleep(lasts);
                add_crd(&self.site(target).api)?;
            }
        }
        Ok(())
    }

    /// It waits for the end of a round, since a restore could bring the labels back.
    pub(super) fn release_traps(&self) -> Result<()> {
        let trapping = format!("{}?labelSelector={TRAP_LABEL}", Kind::Pod.within(MIRRORED));
        for Site { api, .. } in &self.members {
            eventually("no pod traps the filter", || {
                api.items(&trapping)?
                    .iter()
                    .try_for_each(|pod| set_trap(api, objects::name(pod), None))
            })?;
        }
        Ok(())
    }

    fn site(&self, target: Target) -> &Site {
        match target {
            Target::East => &self.members[0],
            Target::West => &self.members[1],
            Target::Hub => &self.hub,
        }
    }
}

fn set_traps(member: &Api) -> Result<()> {
    eventually("some pods trap the filter", || {
        let pods = member.items(&Kind::Pod.within(MIRRORED))?;
        pods.iter()
            .zip(TRAPS)
            .try_for_each(|(pod, trap)| set_trap(member, objects::name(pod), Some(trap)))
    })
}

fn set_trap(member: &Api, pod: &str, trap: Option<&str>) -> Result<()> {
    let patch = json!({"metadata": {"labels": {TRAP_LABEL: trap}}});
    member.patch(&Kind::Pod.path(MIRRORED, pod), &patch).map(drop)
}

fn crd_path() -> String {
    format!("{CRDS}/{}", Kind::Widget.resource())
}

fn add_crd(member: &Api) -> Result<()> {
    eventually("the CRD is there", || {
        let crd = member.apply(&crd_path(), &objects::crd(WIDGET_GROUP, "Widget"))?;
        ensure!(crd["metadata"]["deletionTimestamp"].is_null(), "it is being deleted");
        Ok(())
    })
}

fn remove_crd(member: &Api) -> Result<()> {
    eventually("the CRD has gone", || {
        let answer = member.send("DELETE", &crd_path(), &[])?;
        ensure!(answer.status == 404, "{}", answer.text());
        Ok(())
    })
}
