//! Checks a policy, and keeps a lifecycle for each source that it selects.

use moorline_client::error::RequestError;
use std::collections::{BTreeMap, BTreeSet};

use moorline_client::cache::StaleReason;
use serde::Deserialize;
use serde_json::{Value, json};

use super::member::check_name;
use super::ownership::{is_owned_by, owner_among, reference_to};
use super::plan::{Choice, ExistingLifecycle, Ownership, plan};
use super::reader::Objects;
use super::report::{ConditionResult, Fault, fault, report};
use super::spec::{self, Address, LifecycleSpec, PolicySpec, PolicyStatus, Reference, Sources};
use super::{Importer, Snapshot};
use crate::view::{Selector, is_deleting};

const FINALIZER: &str = "clusterpedia.io/cluster-import-policy-controller";

/// Each costs a watch for each source.
const MAX_REFERENCES: usize = 16;

impl Sources {
    pub(super) fn selector(&self) -> Selector {
        selector(&self.group, &self.resource, self.versions.as_deref())
    }
}

impl Importer {
    pub(super) async fn reconcile_policy(
        &mut self,
        policy: &Value,
        snapshot: &Snapshot,
    ) -> Result<(), RequestError> {
        if is_deleting(policy) {
            return self.wind_up(policy, FINALIZER, &snapshot.lifecycles).await;
        }
        self.hub.set_finalizer(policy, FINALIZER, true).await?;
        let verdicts = match self.validate(policy) {
            Err(invalid) => vec![("Validated", Err(invalid))],
            Ok((spec, references)) => {
                let reconciling = match self.reader.all(&spec.source.selector()) {
                    Err(StaleReason::Unread) => return Ok(()),
                    Err(why) => Err(Fault::new("FailedListSourceResources", why.to_string())),
                    Ok(sources) => {
                        self.carry_out(policy, &spec, &references, &sources, snapshot).await
                    }
                };
                vec![("Validated", Ok("Success")), ("Reconciling", reconciling)]
            }
        };
        report(&self.hub, policy, verdicts, |conditions| PolicyStatus { conditions }).await
    }

    fn validate(&mut self, policy: &Value) -> Result<(PolicySpec, Vec<Reference>), Fault> {
        let invalid = fault("InvalidPolicy");
        let spec = PolicySpec::deserialize(&policy["spec"])
            .map_err(|error| invalid(format!("in `spec`: {error}")))?;
        let selector_template = spec.source.selector_template.as_deref().unwrap_or_default();
        for (field, text, reason) in [
            ("nameTemplate", spec.name_template.as_str(), "FailedParseLifecycleName"),
            ("source.selectorTemplate", selector_template, "FailedParseSourceSelector"),
            ("template", spec.template.as_str(), "InvalidPolicy"),
            ("creationCondition", spec.creation_condition.as_str(), "InvalidPolicy"),
        ] {
            self.reader.template(field, text).map_err(fault(reason))?;
        }
        let declared = spec.references.as_deref().unwrap_or_default();
        let mut keys = BTreeSet::new();
        if declared.len() > MAX_REFERENCES {
            return Err(invalid(format!(
                "it has more than the limit of {MAX_REFERENCES} references"
            )));
        }
        let mut references = Vec::new();
        for reference in declared {
            let key = &reference.key;
            if !keys.insert(key) {
                return Err(invalid(format!("two references have the key `{key}`; rename one")));
            }
            let namespace_template = reference.namespace_template.clone().unwrap_or_default();
            for (field, text) in [
                ("nameTemplate", &reference.name_template),
                ("namespaceTemplate", &namespace_template),
            ] {
                self.reader
                    .template(&format!("references.{key}.{field}"), text)
                    .map_err(&invalid)?;
            }
            let version = self.hub.version(&selector(
                &reference.group,
                &reference.resource,
                reference.versions.as_deref(),
            ));
            self.needs_retry |= version.is_err();
            references.push(Reference {
                key: key.clone(),
                group: reference.group.clone(),
                version: version.map_err(fault("FailedNegotiateReferenceResource"))?,
                resource: reference.resource.clone(),
                namespace_template,
                name_template: reference.name_template.clone(),
            });
        }
        // Its view wakes us when the type comes to be served.
        let sources = spec.source.selector();
        self.reader.read(&sources, |_| ()).ok();
        self.hub.version(&sources).map_err(fault("FailedNegotiateSourceResource"))?;
        Ok((spec, references))
    }

    async fn carry_out(
        &mut self,
        policy: &Value,
        spec: &PolicySpec,
        references: &[Reference],
        sources: &Objects,
        snapshot: &Snapshot,
    ) -> ConditionResult {
        let mut choices = Vec::new();
        for source in sources.values() {
            let address = Address::of(source, &spec.source.group, &spec.source.resource);
            choices.push((address, self.choose(spec, source)));
            tokio::task::yield_now().await;
        }
        let source_type = (spec.source.group.as_str(), spec.source.resource.as_str());
        let mut plan = plan(source_type, &choices, &held(policy, snapshot));
        let lifecycle = |name: &str| snapshot.lifecycles.get(&(Default::default(), name.into()));
        let mut outcomes = Vec::new();
        for name in &plan.unwanted {
            if let Some(lifecycle) = lifecycle(name) {
                let why = "its source is gone, or no longer selected under this name";
                outcomes.push((name, self.remove(lifecycle, why).await));
            }
        }
        for (name, source) in &plan.wanted {
            let wanted = LifecycleSpec {
                source: source.clone(),
                references: references.to_vec(),
                template: spec.template.clone(),
                creation_condition: spec.creation_condition.clone(),
            };
            let held = lifecycle(name).map(|held| &**held);
            outcomes.push((name, self.keep_lifecycle(policy, name, &wanted, held).await));
        }
        for (name, outcome) in outcomes {
            self.needs_retry |= outcome.is_err();
            if let Err(why) = outcome.or_else(RequestError::unless_conflict) {
                plan.problems.push(format!("cannot write the lifecycle `{name}`: {why}"));
            }
        }
        match &plan.problems[..] {
            [] => Ok("ReconcileSourceResourceAndLifecycle"),
            [only] => Err(only.clone()),
            [first, rest @ ..] => Err(format!("{first} (and {} more)", rest.len())),
        }
        .map_err(fault("FailedReconcile"))
    }

    fn choose(&mut self, spec: &PolicySpec, source: &Value) -> Choice {
        let data = json!({"source": source});
        if let Some(text) =
            spec.source.selector_template.as_deref().filter(|text| !text.trim().is_empty())
            && !self.reader.is_true("source.selectorTemplate", text, &data)?
        {
            return Ok(None);
        }
        let name = self.reader.render("nameTemplate", &spec.name_template, &data)?;
        check_name(name.trim()).map_err(|why| format!("`nameTemplate` {why}"))?;
        Ok(Some(name.trim().to_owned()))
    }

    async fn keep_lifecycle(
        &mut self,
        policy: &Value,
        name: &str,
        wanted: &LifecycleSpec,
        held: Option<&Value>,
    ) -> Result<(), RequestError> {
        let is_current = |held: &Value| {
            is_owned_by(held, policy)
                && LifecycleSpec::deserialize(&held["spec"]).is_ok_and(|spec| spec == *wanted)
        };
        if held.is_some_and(is_current) {
            return Ok(());
        }
        self.changed.insert(name.to_owned());
        let info = spec::lifecycles();
        let lifecycle = json!({
            "apiVersion": info.id.api_version(), "kind": info.kind,
            "metadata": {"name": name, "ownerReferences": [reference_to(policy)]}, "spec": wanted,
        });
        match held {
            Some(held) => self.hub.patch(held, lifecycle).await,
            None => self.hub.create(lifecycle).await,
        }
    }
}

fn selector(group: &str, resource: &str, versions: Option<&[String]>) -> Selector {
    let versions = versions.unwrap_or_default().to_vec();
    Selector { group: group.into(), plural: resource.into(), versions, ..Selector::default() }
}

fn held(policy: &Value, snapshot: &Snapshot) -> BTreeMap<String, ExistingLifecycle> {
    let describe = |lifecycle: &Value| {
        let ownership = match owner_among(lifecycle, &snapshot.policies) {
            _ if is_deleting(lifecycle) => Ownership::Leaving,
            _ if is_owned_by(lifecycle, policy) => Ownership::Ours,
            Some(_) => Ownership::Foreign,
            None => Ownership::Orphan,
        };
        ExistingLifecycle {
            source: Address::deserialize(&lifecycle["spec"]["source"]).unwrap_or_default(),
            ownership,
        }
    };
    snapshot
        .lifecycles
        .iter()
        .map(|((_, name), lifecycle)| (name.to_string(), describe(lifecycle)))
        .collect()
}
