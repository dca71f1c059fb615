//! From a template to what one member is to have: its share of replicas, its overrides, and the outbound filters.

use std::collections::BTreeMap;

use moorline_rules::kinds::Reference;
use moorline_rules::overrides;
use serde_json::Value;

use super::{Pass, Subject};
use crate::hub::records::HUB_LABEL;
use crate::object::Object;
use crate::propagate::binding::BindingSpec;
use crate::propagate::members::{Declared, Standing};
use crate::propagate::work::Dependency;
use crate::propagate::{CREATED, DIGEST, policies};
use crate::resource::{ResourceInfo, ResourceType};

pub struct Rendered {
    pub manifest: Value,
    pub digest: String,
    pub dependencies: Vec<Dependency>,
    pub overrides: Vec<String>,
}

/// For each member that is to have the template: what, or why that is not known.
pub type Renderings = BTreeMap<String, Result<Rendered, String>>;

/// Also without the marks of a hub that has sent the template to this one.
pub fn prune(template: &Value) -> Value {
    let mut pruned = moorline_rules::kinds::prune(template);
    for (part, key) in [("labels", HUB_LABEL), ("annotations", DIGEST), ("annotations", CREATED)] {
        pruned["metadata"]
            .get_mut(part)
            .and_then(Value::as_object_mut)
            .map(|marks| marks.remove(key));
    }
    pruned
}

impl Pass<'_> {
    pub(super) async fn render_all(
        &mut self,
        subject: &Subject<'_>,
        pruned: &Value,
        spec: &BindingSpec,
    ) -> Renderings {
        let mut renderings = Renderings::new();
        for name in spec.clusters.iter().map(|target| &target.name).chain(&subject.required) {
            let rendering = match self.snapshot.members.get(name) {
                _ if renderings.contains_key(name) => continue,
                None => Err("there is no such member".into()),
                Some(peer) => match &peer.standing {
                    Standing::Unknown(why) => Err(why.clone()),
                    _ => self.render(pruned.clone(), spec, &peer.declared).await,
                },
            };
            renderings.insert(name.clone(), rendering);
        }
        renderings
    }

    async fn render(
        &mut self,
        mut manifest: Value,
        spec: &BindingSpec,
        member: &Declared,
    ) -> Result<Rendered, String> {
        let (interpreter, name) = (self.snapshot.interpreter(self.id), &member.traits.name);
        if spec.clusters.iter().any(|target| target.name == *name) {
            let divides = spec.placement.as_ref().is_some_and(|placement| placement.divides());
            interpreter.revise(&mut manifest, name, &spec.clusters, divides, &spec.resource.uid);
        }
        let applied = overrides::apply(
            &mut manifest,
            &member.traits,
            self.snapshot.overrides.over(&self.id.namespace),
        )
        .map_err(|fault| {
            let title = policies::title(&fault.namespace, &fault.name);
            self.outcome
                .override_faults
                .push((title.clone(), format!("on {} for {name}: {}", self.id, fault.message)));
            format!("the override policy {title} fails: {}", fault.message)
        })?;
        let overrides =
            applied.iter().map(|policy| policies::title(&policy.namespace, &policy.name)).collect();
        let mut manifest = self.filter(manifest, spec, member).await?;
        let metadata = &mut manifest["metadata"];
        if let Some(part) = ["labels", "annotations"]
            .iter()
            .find(|part| !metadata[**part].is_object() && !metadata[**part].is_null())
        {
            return Err(format!(
                "`metadata.{part}` is not a map; fix the template or its overrides"
            ));
        }
        metadata["labels"][HUB_LABEL] = self.binder.hub_id.clone().into();
        let references = if spec.propagate_deps && spec.placement.is_some() {
            interpreter.dependencies(&manifest)
        } else {
            Vec::new()
        };
        let dependencies = references
            .into_iter()
            .map(|Reference { api_version, kind, name }| Dependency { api_version, kind, name });
        Ok(Rendered {
            digest: self.binder.digest(self.id, &manifest),
            dependencies: dependencies.collect(),
            overrides,
            manifest,
        })
    }

    async fn filter(
        &mut self,
        manifest: Value,
        spec: &BindingSpec,
        member: &Declared,
    ) -> Result<Value, String> {
        let version = spec.resource.api_version.rsplit('/').next().unwrap_or_default();
        let resource = ResourceType::new(&self.id.group, version, &self.snapshot.plural(self.id));
        let info = ResourceInfo::plain(resource, &self.id.kind, !self.id.namespace.is_empty());
        let pipeline = self.snapshot.chain.outbound(&member.shown, &info);
        if pipeline.is_empty() {
            return Ok(manifest);
        }
        let mut object = Object::parse(manifest.to_string().into())
            .map_err(|error| format!("it cannot be filtered: {error}"))?;
        if pipeline
            .apply(&mut object)
            .await
            .inspect_err(|_| self.outcome.has_failed = true)?
            .is_break()
        {
            return Err("an outbound filter drops it".into());
        }
        serde_json::from_slice(object.json())
            .map_err(|_| "an outbound filter has nested it too deeply".into())
    }
}
