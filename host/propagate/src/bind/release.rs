//! Decides which members get the present version now. One that does not keeps its Work's last released manifest.

use super::bundled::BundleRelease;
use super::jobs::earlier_end;
use moorline_core::credentials;
use moorline_core::id::Id;
use std::sync::Arc;
use std::time::Duration;

use moorline_rules::policy::{ConflictResolution, Suspension};
use moorline_sandbox::wit;
use moorline_store::deletion_guard::{GuardDecision, Scope};
use moorline_store::plugins::Rendering;

use super::gates::Shown;
use super::rendered::{Rendered, Renderings};
use super::typos::Typos;
use super::{Change, Question, Reconciler, Subject};
use crate::binding::{self, Binding};
use crate::kinds::{is_job, is_namespace};
use crate::members::MemberState;
use crate::work::{ADOPTED, EXCLUSIVE, FINISHED, INPUTS, OnConflict, Work, WorkExt, Workload};

pub const SUSPENDED: &str = "dispatching is suspended";
/// Nothing tells a template that what a selector names has been added to the hub.
const TYPO_POLL: Duration = Duration::from_secs(5);
/// The claim of a Work whose policy has gone. It still counts as placed, so that a later policy moves it with care.
const NO_POLICY: (&str, &str) = ("", "");
const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";

/// One of the two reasons to be in a member: being placed there, or being needed there.
struct Role {
    shown: Shown,
    members: Vec<wit::Member>,
    hold: Option<String>,
}

impl Reconciler<'_> {
    /// Returns why the binding as a whole is held: `hold`, or the predicates' reasons.
    pub(super) async fn release_all(
        &mut self,
        subject: &Subject<'_>,
        binding: &Binding,
        renderings: &Renderings,
        hold: Option<String>,
    ) -> Option<String> {
        let whole = match &self.membership {
            Some(_) => {
                let is_asked = self.gates.are_asked(Question::Write);
                let members = self.shown_members(renderings.keys().filter(|_| is_asked));
                Role { shown: self.gates.show(binding), members, hold }
            }
            None => self.role(binding, renderings.keys(), hold).await,
        };
        // What others need must not wait for its own placement.
        let mut needed = None;
        let is_held = whole.hold.is_some() && binding.spec.placement.is_some();
        // The Bundle speaks only for its own members.
        let is_bundled = self.membership.is_some();
        let takes_own_role = |name: &String| is_held || (is_bundled && !is_placed(binding, name));
        if subject.required.iter().any(takes_own_role) {
            let mut attached = binding.clone();
            (attached.spec.placement, attached.spec.clusters) = Default::default();
            needed = Some(self.role(&attached, subject.required.iter(), None).await);
        }
        for (name, rendering) in renderings {
            let role = needed
                .as_ref()
                .filter(|_| subject.required.contains(name) && takes_own_role(name))
                .unwrap_or(&whole);
            let Some(member_state) = self.cx.snapshot.members.get(name) else {
                self.held.insert(name.clone(), "there is no such member".into());
                // The Works of a finished Job and of `Directly` stay, since they keep a second copy from starting.
                let is_needless = |work: &&Arc<Work>| {
                    work.job_end().is_none() && !self.is_exclusive(binding, name)
                };
                let stored = self.cx.works.get(name).filter(is_needless).cloned();
                self.changes.extend(stored.map(Change::Forget));
                continue;
            };
            let stored = self.cx.works.get(name).cloned();
            // Taking back its withdrawal would start it beside the copy that has replaced it.
            if stored.as_ref().is_some_and(|it| it.spec.withdrawing)
                && let Some(why) = self.exclusive_delay(binding)
            {
                self.held.insert(name.clone(), why);
                continue;
            }
            let mut work = self.on_present_terms(subject, binding, name, stored.as_deref());
            match rendering {
                _ if subject.is_implied && stored.is_some() => {}
                Ok(rendered) => {
                    self.release(&mut work, rendered, subject, binding, member_state, role).await
                }
                Err(why) => _ = self.held.insert(name.clone(), why.clone()),
            }
            self.put(work, stored);
        }
        whole.hold
    }

    pub(super) fn put(&mut self, work: Work, stored: Option<Arc<Work>>) {
        let is_released = !work.spec.workload.digest.is_empty();
        if is_released
            && stored.is_none_or(|stored| {
                (&stored.metadata, &stored.spec) != (&work.metadata, &work.spec)
            })
        {
            self.changes.push(Change::Put(Box::new(work)));
        }
    }

    async fn role(
        &mut self,
        binding: &Binding,
        members: impl Iterator<Item = &String>,
        hold: Option<String>,
    ) -> Role {
        let shown = self.gates.show(binding);
        let is_asked = self.gates.are_asked(Question::Write);
        let members = self.shown_members(members.filter(|_| is_asked));
        let hold = match hold {
            None => self.gates.may_sync(&shown).await.map(|objection| objection.message),
            hold => hold,
        };
        Role { shown, members, hold }
    }

    pub(super) fn shown_members<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
    ) -> Vec<wit::Member> {
        names
            .filter_map(|name| self.cx.snapshot.members.get(name))
            .map(|member_state| wit::Member::clone(&member_state.declared.shown))
            .collect()
    }

    /// The Work with all that no hold keeps back, since none of it makes anything be written.
    fn on_present_terms(
        &self,
        subject: &Subject,
        binding: &Binding,
        member: &str,
        stored: Option<&Work>,
    ) -> Work {
        let mut work =
            stored.cloned().unwrap_or_else(|| Work::blank(member, binding.spec.resource.clone()));
        if work.spec.withdrawing {
            // A deletion may be on its way, and only a write makes that fail.
            work.set_revision(self.cx.revision);
            work.metadata.annotations.remove(EXCLUSIVE);
        }
        // A Work without a revision was stored with its plain credentials in sight.
        if work.revision() == 0
            && work.spec.workload.sealed.is_none()
            && let Some(manifest) = Some(work.shown()).filter(credentials::has_any)
        {
            let digest = work.spec.workload.digest.clone();
            work.spec.workload =
                Workload::new(self.cx.id, &manifest, None, digest, &self.cx.binder.sealer).into();
        }
        let is_placed = is_placed(binding, member);
        let needers = self.cx.needed_by.get(member).into_iter().flatten();
        let own = is_placed
            .then_some((binding.spec.preserve_resources_on_deletion, binding.spec.delete_volumes));
        let terms = needers
            .map(|work| (work.spec.preserve_resources_on_deletion, work.spec.delete_volumes))
            .chain(own);
        let spec = &mut work.spec;
        // What needed it may have been left running in the member, with no Work to show for that.
        let stays_preserved =
            spec.preserve_resources_on_deletion && !is_placed && !is_namespace(self.cx.id);
        spec.preserve_resources_on_deletion =
            stays_preserved || terms.clone().any(|(preserves, _)| preserves);
        spec.delete_volumes =
            !is_namespace(self.cx.id) && terms.clone().all(|(_, deletes)| deletes);
        spec.suspend_dispatching = self.is_suspended(binding, member);
        spec.withdrawing = false;
        let origin = &self.cx.binder.origin;
        let uid = &binding.spec.resource.uid;
        if (!subject.is_implied || stored.is_none())
            && (&*spec.origin, &spec.template.uid) != (origin, uid)
        {
            spec.origin = origin.clone().into();
            spec.template.uid.clone_from(uid);
        }
        binding::set_claim(
            &mut work.metadata,
            is_placed.then(|| binding::claim(&binding.metadata).unwrap_or(NO_POLICY)),
        );
        work
    }

    async fn release(
        &mut self,
        work: &mut Work,
        rendered: &Arc<Rendered>,
        subject: &Subject<'_>,
        binding: &Binding,
        member_state: &MemberState,
        role: &Role,
    ) {
        let member = &member_state.declared.traits.name;
        let spec = &work.spec;
        let on_conflict = self.on_conflict(subject, binding, member);
        let is_new_version = spec.workload.digest != rendered.digest;
        let has_other_terms =
            spec.on_conflict != on_conflict || spec.dependencies != rendered.dependencies;
        let is_lacking = work.metadata.uid.is_empty()
            || self.cx.binder.inventory().is_missing(member, self.cx.id);
        if (is_new_version || is_lacking)
            && let Some(why) = self
                .rollback_delay(work, binding, is_lacking)
                .or_else(|| self.rerun_delay(work, binding))
        {
            self.held.insert(member.clone(), why);
            return;
        }
        if is_new_version
            && !self.cx.binder.ignores_holds
            && let Some(why) = Typos::new(self.cx.snapshot, &member_state.declared.traits)
                .against_release(subject, &binding.spec, work, rendered)
        {
            self.look_again_in(TYPO_POLL);
            self.held.insert(member.clone(), why);
            return;
        }
        if is_new_version || (has_other_terms && !work.is_adopted()) {
            match self.objection(work, rendered, subject, binding, member_state, role).await {
                None => {}
                Some(_) if self.cx.binder.ignores_holds => {}
                // The binding's own condition says that.
                Some(why) if Some(&why) == role.hold.as_ref() => return,
                Some(why) => {
                    self.held.insert(member.clone(), why);
                    return;
                }
            }
        }
        let was_replaced = work.metadata.annotations.contains_key(EXCLUSIVE);
        let takes_over =
            was_replaced || work.metadata.uid.is_empty() || work.spec.replicas < rendered.share;
        if takes_over && let Some(why) = self.exclusive_delay(binding) {
            self.ready_takers.insert(member.clone());
            self.held.insert(member.clone(), why);
            return;
        }
        if was_replaced {
            work.metadata.annotations.remove(EXCLUSIVE);
        }
        if is_new_version && is_job(self.cx.id) {
            match earlier_end(&self.cx, work, rendered, binding) {
                Some(end) => work.metadata.annotations.insert(FINISHED.into(), end.name().into()),
                None => work.metadata.annotations.remove(FINISHED),
            };
        }
        // A folder keeps no Secret's values, and a Work may have been tampered with.
        let may_be_unsealable = self.cx.id.is_secret() || work.is_adopted() || !work.is_applied();
        if is_new_version || (may_be_unsealable && !self.has_manifest(work)) {
            let Rendered { manifest, unfiltered, digest, .. } = &**rendered;
            let sealer = &self.cx.binder.sealer;
            let make = || {
                Workload::new(self.cx.id, manifest, unfiltered.as_ref(), digest.clone(), sealer)
                    .into()
            };
            work.spec.workload = rendered.workload.get_or_init(make).clone();
        }
        if is_new_version {
            work.set_revision(self.cx.revision);
        }
        let annotations = &mut work.metadata.annotations;
        if annotations.contains_key(ADOPTED) || annotations.get(INPUTS) != rendered.inputs.as_ref()
        {
            annotations.retain(|key, _| key != ADOPTED && key != INPUTS);
            annotations.extend(rendered.inputs.clone().map(|inputs| (INPUTS.into(), inputs)));
        }
        let spec = &mut work.spec;
        (spec.on_conflict, spec.dependencies, spec.overrides) =
            (on_conflict, rendered.dependencies.clone(), rendered.overrides.clone());
        if spec.template.api_version != binding.spec.resource.api_version {
            spec.template.api_version.clone_from(&binding.spec.resource.api_version);
        }
        spec.replicas = rendered.share;
    }

    /// Works that share their manifest are asked once.
    fn has_manifest(&mut self, work: &Work) -> bool {
        if self.readable.as_ref() != Some(&work.spec.workload) {
            let manifest = work.manifest(&self.cx.binder.sealer);
            self.readable = manifest.map(|_| work.spec.workload.clone());
        }
        self.readable.is_some()
    }

    /// Holds a write that would undo a later version, as after a restore of the hub. That is so if a member had a version
    /// that the records did not know, and the template has not been edited since those records were made.
    ///
    /// A member that `is_lacking` the object does not get it either, since the object may have moved away from there.
    fn rollback_delay(
        &mut self,
        work: &Work,
        binding: &Binding,
        is_lacking: bool,
    ) -> Option<String> {
        if self.cx.binder.ignores_holds {
            return None;
        }
        let digest = &binding.spec.template_digest;
        let is_ahead = |work: &Work| work.metadata.annotations.get(ADOPTED) == Some(digest);
        let whose = if is_ahead(work) {
            "the member"
        } else if is_lacking && self.cx.works.values().any(|other| is_ahead(other)) {
            "another member"
        } else {
            return None;
        };
        let scope = Scope::Rollback(work.spec.member.to_string());
        let why =
            &format!("{whose} has a later version than the hub, which may have been restored");
        let verdict = self.cx.binder.guard.state().hold(&scope, self.cx.id, digest, why);
        self.requested.push(scope);
        (!matches!(verdict, GuardDecision::Approved(_)))
            .then(|| format!("{why}; update the template, or go back with `moorline confirm`"))
    }

    /// By its own policy, or by those of all that need it where it is not placed itself.
    pub(super) fn is_suspended(&self, binding: &Binding, member: &str) -> bool {
        let covers = |suspension: &Option<Suspension>| {
            suspension.as_ref().is_some_and(|suspension| suspension.covers(member))
        };
        // Its own pass may have yet to see the policy.
        let is_suspended = |needer: &Arc<Work>| {
            let claim = binding::claim(&needer.metadata);
            let policy =
                claim.and_then(|(namespace, name)| self.cx.snapshot.policies.get(namespace, name));
            needer.spec.suspend_dispatching
                || policy.is_some_and(|parsed| covers(&parsed.policy.spec.suspension))
        };
        let needers = self.cx.needed_by.get(member).filter(|_| !is_placed(binding, member));
        covers(&binding.spec.suspension) || needers.is_some_and(|all| all.iter().all(is_suspended))
    }

    /// A member that is down gets no release either, so that the predicates decide when it is back.
    async fn objection(
        &mut self,
        work: &Work,
        rendered: &Arc<Rendered>,
        subject: &Subject<'_>,
        binding: &Binding,
        member_state: &MemberState,
        role: &Role,
    ) -> Option<String> {
        let member = &member_state.declared.shown;
        let is_first = work.metadata.uid.is_empty();
        let is_needed_namespace =
            is_namespace(self.cx.id) && self.cx.needed_by.contains_key(&member.name);
        let bundled = if is_first && is_needed_namespace {
            BundleRelease::NotBundled
        } else {
            self.bundle_release(&member.name)
        };
        if let BundleRelease::Held(why) = bundled {
            return Some(why);
        }
        if work.spec.suspend_dispatching {
            return Some(SUSPENDED.into());
        }
        // What is to go into it has been released already.
        if is_first && is_needed_namespace {
            return None;
        }
        if let Some(why) = role.hold.as_deref().or(member_state.obstacle()) {
            return Some(why.into());
        }
        let absent = self.cx.snapshot.absent_input(&subject.template, subject.policy, &member.name);
        if let Some(id) = absent {
            return Some(file_is_gone(id));
        }
        if bundled == BundleRelease::Released {
            let shown = role.shown.with_manifest(self.cx.id, rendered, Rendering::After);
            return self.gates.may_write(&shown, member, &role.members).await.map(|it| it.message);
        }
        let was_asked = is_placed(binding, &member.name) && binding.spec.has_own_scheduler();
        if is_first
            && !was_asked
            && let Some(objection) = self.gates.may_place(&role.shown, member).await
        {
            return Some(objection.message);
        }
        let shown = role.shown.with_manifest(self.cx.id, rendered, Rendering::NotBundled);
        self.gates.may_write(&shown, member, &role.members).await.map(|objection| objection.message)
    }

    /// A namespace is never taken over just because something is placed in it.
    fn on_conflict(&self, subject: &Subject, binding: &Binding, member: &str) -> OnConflict {
        let is_placed = is_placed(binding, member);
        let mut needers = self
            .cx
            .needed_by
            .get(member)
            .into_iter()
            .flatten()
            .filter(|_| !is_namespace(self.cx.id));
        match subject.template["metadata"]["annotations"][CONFLICT_RESOLUTION].as_str() {
            Some("overwrite") => OnConflict::Overwrite,
            _ if is_namespace(self.cx.id) && !is_placed => OnConflict::Accept,
            Some(_) => OnConflict::Abort,
            None if is_placed
                && binding.spec.conflict_resolution == ConflictResolution::Overwrite =>
            {
                OnConflict::Overwrite
            }
            None if needers.any(|work| work.spec.on_conflict == OnConflict::Overwrite) => {
                OnConflict::Overwrite
            }
            None => OnConflict::Abort,
        }
    }
}

pub(super) fn file_is_gone(id: &Id) -> String {
    format!("the file of {id} is gone; put it back, or run `moorline confirm`")
}

fn is_placed(binding: &Binding, member: &str) -> bool {
    binding.spec.target(member).is_some()
}
