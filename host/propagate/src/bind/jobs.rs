//! A Job runs once for each version: its end is carried from Work to Work, and its division lasts for the whole run.

use crate::names;
use moorline_core::credentials;
use std::collections::BTreeMap;

use moorline_core::condition::Fault;
use moorline_rules::bundle::is_hook;
use moorline_rules::kinds::{JobEnd, divide_parallelism, job_run};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Context;

use super::place::{Scheduler, Scheduling};
use super::rendered::Rendered;
use crate::binding::{Binding, last_edit};
use crate::work::{Work, WorkExt};

pub const INDIVISIBLE: &str = "IndexedJob";
const DIVISION: &str = "moorline.io/division";

/// How one run of a Job is divided. A member's completions cannot change, and none can take over another's.
#[derive(Serialize, Deserialize)]
pub struct Division {
    /// A hash of what is run.
    run: String,
    parallelism: u32,
    pub completions: BTreeMap<String, u32>,
}

impl Division {
    pub fn of(binding: &Binding) -> Option<Self> {
        serde_json::from_str(binding.metadata.annotations.get(DIVISION)?).ok()
    }

    fn store(&self, binding: &mut Binding) {
        binding.metadata.annotations.insert(DIVISION.into(), json!(self).to_string());
    }
}

pub fn is_divided_job(binding: &Binding) -> bool {
    binding.metadata.annotations.contains_key(DIVISION)
}

impl Scheduler<'_> {
    /// As [`Self::place`], except that a divided Job stays where its run has begun.
    pub(super) async fn place_job(
        &mut self,
        draft: &mut Binding,
        job: &Value,
    ) -> Option<Scheduling> {
        // Not keyed, so that the division outlives the host's key.
        let run = names::plain_digest(&job_run(credentials::hidden(job).as_ref().unwrap_or(job)));
        let parallelism = draft.spec.replicas.unwrap_or_default();
        let begun = Division::of(draft).filter(|it| it.run == run && !self.cx.works.is_empty());
        if let Some(division) = begun {
            if division.parallelism != parallelism {
                let uid = &draft.spec.resource.uid;
                draft.spec.clusters = divide_parallelism(parallelism, &division.completions, uid);
                Division { parallelism, ..division }.store(draft);
            }
            return Some(Ok(()));
        }
        draft.metadata.annotations.remove(DIVISION);
        let earlier = draft.spec.clusters.clone();
        let scheduling = self.place(draft).await;
        let spec = &mut draft.spec;
        if !spec.placement.as_ref().is_some_and(|it| it.divides()) || spec.clusters.is_empty() {
            return scheduling;
        }
        if job["spec"]["completionMode"] == "Indexed" && spec.clusters.len() > 1 {
            spec.clusters = earlier;
            let why = "an Indexed Job cannot be divided, since each member would count from 0; \
                       place it on one member, or duplicate it";
            return Some(Err(Fault::new(INDIVISIBLE, why)));
        }
        let interpreter = self.cx.snapshot.interpreter(self.cx.id);
        let shares = spec.clusters.iter().map(|target| {
            let mut share = job.clone();
            interpreter.revise(&mut share, &target.name, &spec.clusters, true, &spec.resource.uid);
            Some((target.name.clone(), share["spec"]["completions"].as_u64()?.try_into().ok()?))
        });
        if let Some(completions) =
            shares.collect::<Option<_>>().filter(|_| scheduling == Some(Ok(())))
        {
            Division { run, parallelism, completions }.store(draft);
        }
        scheduling
    }
}

/// How the run that `rendered` asks for has ended already. `work` is as it was before.
pub(super) fn earlier_end(
    cx: &Context,
    work: &Work,
    rendered: &Rendered,
    binding: &Binding,
) -> Option<JobEnd> {
    let is_same_run = |other: &Work| {
        let manifest = other.manifest(&cx.binder.sealer);
        manifest.is_some_and(|it| job_run(&it) == job_run(&rendered.manifest))
    };
    if !work.spec.workload.digest.is_empty() {
        return work.job_end().filter(|_| is_same_run(work));
    }
    // A hook prepares its own member.
    if is_hook(&rendered.manifest) {
        return None;
    }
    let has_left = |other: &&std::sync::Arc<Work>| {
        binding.spec.clusters.iter().all(|target| target.name != other.spec.member)
    };
    let mut leaving = cx.works.values().filter(has_left);
    // Overrides may make one version differ between members.
    let is_present = |other: &Work| {
        other.revision() >= last_edit(binding)
            || other.spec.workload.digest == rendered.digest
            || is_same_run(other)
    };
    leaving.find_map(|other| other.job_end().filter(|_| is_present(other)))
}
