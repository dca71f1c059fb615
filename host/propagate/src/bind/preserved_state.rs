//! `statePreservation`: the labels that carry values from an old copy's status to the copy that replaces it.

use std::collections::BTreeMap;

use moorline_rules::failover::{StateRule, is_label_value};
use moorline_tables::JsonPath;
use serde_json::Value;

use super::Context;
use super::handover::status_of;
use crate::binding::{BindingSpec, EvictionTask, MoveReason};

type Labels = BTreeMap<String, String>;

/// Every rule needs a value. In a Bundle, any of its objects may have it.
pub(super) fn of_eviction(
    cx: &Context,
    spec: &BindingSpec,
    member: &str,
    reason: MoveReason,
) -> Result<Labels, String> {
    let rules = rules(spec, reason == MoveReason::ApplicationFailure);
    if rules.is_empty() {
        return Ok(Labels::new());
    }
    let rollout = cx.snapshot.rollout(cx.id);
    let statuses = match rollout {
        Some(rollout) => {
            let index = cx.binder.store.index();
            let works = rollout.objects.keys().filter_map(|id| index.work(id, member));
            Vec::from_iter(works.map(|work| status_of(work)))
        }
        None => Vec::from_iter(cx.works.get(member).map(|work| status_of(work))),
    };
    let labels = rules.iter().filter(|_| !statuses.is_empty()).map(|rule| {
        statuses.iter().find_map(|status| label(rule, status)).ok_or_else(|| {
            format!("its last status there has no value at {} that fits a label; correct or remove that rule of statePreservation", rule.json_path)
        })
    });
    labels.collect()
}

/// For an object of a Bundle that moves: what its own status has.
pub(super) fn of_bundled(cx: &Context, spec: &BindingSpec, task: &EvictionTask) -> Labels {
    let work = cx.works.get(&task.from_cluster).filter(|_| !task.preserved_label_state.is_empty());
    let status = work.map(|work| status_of(work)).unwrap_or_default();
    let rules = rules(spec, task.reason == MoveReason::ApplicationFailure.name());
    rules.iter().filter_map(|rule| label(rule, &status)).collect()
}

fn rules(spec: &BindingSpec, is_of_application: bool) -> &[StateRule] {
    let preservation = spec.failover.as_ref().and_then(|it| match is_of_application {
        true => it.application.as_ref()?.state_preservation.as_ref(),
        false => it.cluster.as_ref()?.state_preservation.as_ref(),
    });
    preservation.map_or(&[], |it| &it.rules)
}

fn label(rule: &StateRule, status: &Value) -> Option<(String, String)> {
    let found = rule.path().and_then(JsonPath::parse)?.first(status).filter(|it| !it.is_null())?;
    let text = found.as_str().map_or_else(|| found.to_string(), String::from);
    is_label_value(&text).then(|| (rule.alias_label_name.clone(), text))
}
