//! Finds what may be mistyped in the policies of one template, where that decides what one member gets. It does no I/O.

use moorline_core::text::printable;
use moorline_rules::member::Traits;
use moorline_rules::overrides::Override;
use moorline_rules::policy::{ResourceSelector, Suspension};
use moorline_rules::typos::{ALLOW_UNMATCHED, Typo};
use serde_json::Value;

use super::Subject;
use super::rendered::Rendered;
use crate::binding::{BindingSpec, Template};
use crate::policies::title;
use crate::snapshot::{Presence, Snapshot};
use crate::work::Work;

pub struct Typos<'a> {
    snapshot: &'a Snapshot,
    member: &'a Traits,
    fleet: Vec<&'a Traits>,
}

impl<'a> Typos<'a> {
    pub fn new(snapshot: &'a Snapshot, member: &'a Traits) -> Self {
        let fleet =
            snapshot.members.values().map(|member_state| &member_state.declared.traits).collect();
        Self { snapshot, member, fleet }
    }

    /// Why the member is not to get `rendered` in place of what its Work has.
    pub(super) fn against_release(
        &self,
        subject: &Subject,
        spec: &BindingSpec,
        work: &Work,
        rendered: &Rendered,
    ) -> Option<String> {
        let in_policy =
            subject.policy.filter(|policy| !policy.allows_unmatched).and_then(|policy| {
                let placement = spec.placement.as_ref().filter(|it| it.may_choose(self.member));
                let typo = (placement.and_then(|it| it.typo_for(self.member, &self.fleet)))
                    .or_else(|| self.in_suspension(spec.suspension.as_ref()));
                let name = title(&policy.namespace, &policy.name);
                match typo {
                    Some(typo) => Some(format!("the policy {name} has {typo}")),
                    None => {
                        let typo = self.in_reference(work, rendered)?;
                        Some(format!(
                            "it refers to {typo}, and which the policy {name} cannot send"
                        ))
                    }
                }
            });
        let overrides = self.snapshot.overrides.over(&work.spec.template.namespace);
        let mut overrides = overrides.filter(|policy| !policy.allows_unmatched);
        let problem = in_policy.or_else(|| {
            overrides.find_map(|policy| self.in_override(policy, &subject.template, work, rendered))
        })?;
        Some(printable(&format!(
            "{problem}; correct that, or annotate the policy with `{ALLOW_UNMATCHED}: \"true\"`"
        )))
    }

    /// The typo without which the member would keep its copy.
    pub fn against_withdrawal(&self, spec: &BindingSpec, is_moving: bool) -> Option<Typo> {
        let placement =
            spec.placement.as_ref().filter(|it| is_moving && !it.may_choose(self.member));
        (placement.and_then(|it| it.typo_for(self.member, &self.fleet)))
            .or_else(|| self.in_suspension(spec.suspension.as_ref()))
    }

    fn in_suspension(&self, suspension: Option<&Suspension>) -> Option<Typo> {
        suspension?.typo_for(self.member, &self.fleet)
    }

    /// A dependency that the hub lacks has taken the place of one with nearly its name.
    fn in_reference(&self, work: &Work, rendered: &Rendered) -> Option<Typo> {
        let added = rendered.dependencies.iter().filter(|it| !work.spec.dependencies.contains(it));
        let dropped =
            work.spec.dependencies.iter().filter(|it| !rendered.dependencies.contains(it));
        let mut pairs = added.flat_map(|new| dropped.clone().map(move |old| (new, old)));
        pairs.find_map(|(new, old)| {
            let typo = Typo::between(&new.name, &old.name).filter(|_| new.kind == old.kind)?;
            let wanted = Template {
                api_version: new.api_version.as_str().into(),
                kind: new.kind.as_str().into(),
                name: new.name.as_str().into(),
                ..Template::clone(&work.spec.template)
            };
            matches!(self.snapshot.template(&wanted.id()), Presence::Absent).then_some(typo)
        })
    }

    fn in_override(
        &self,
        policy: &Override,
        template: &Value,
        work: &Work,
        rendered: &Rendered,
    ) -> Option<String> {
        let selectors = &policy.spec.resource_selectors;
        let is_unmatched = |selector: &ResourceSelector| !self.selects_any(policy, selector);
        let typo = if policy.selects(template) {
            policy.typo_for(self.member, &self.fleet)
        } else {
            selectors.iter().find_map(|it| it.typo_for(template).filter(|_| is_unmatched(it)))
        };
        let name = title(&policy.namespace, &policy.name);
        if let Some(typo) = typo {
            return Some(format!("the override policy {name} has {typo}"));
        }
        if !work.spec.overrides.contains(&name) || rendered.overrides.contains(&name) {
            return None;
        }
        let part = if policy.selects(template) {
            policy.unmatched_rule(&self.fleet)?
        } else {
            format!("spec.resourceSelectors[{}]", selectors.iter().position(is_unmatched)?)
        };
        Some(format!(
            "the override policy {name} no longer applies, and its {part} matches nothing"
        ))
    }

    fn selects_any(&self, policy: &Override, selector: &ResourceSelector) -> bool {
        let type_cache = self
            .snapshot
            .type_caches
            .get(&(selector.api_version.as_str().into(), selector.kind.as_str().into()));
        let mut templates = type_cache.iter().flat_map(|type_cache| type_cache.objects.values());
        templates.any(|template| selector.selects(template) && policy.selects(template))
    }
}
