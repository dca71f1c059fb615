//! From a template to what one member is to have: its share of replicas, its overrides, and the outbound filters.

use crate::kinds::is_job;
use moorline_core::resource::ResourceInfo;
use std::collections::BTreeMap;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use moorline_core::object::Object;
use moorline_hub::filled_in;
use moorline_hub::records::HUB_LABEL;
use moorline_rules::fields::{IGNORE_FIELDS, remove_unchanged, typo_in_ceded};
use moorline_rules::schedule::Target;
use moorline_rules::{bundle, overrides};
use moorline_store::plugins::Pipeline;
use serde_json::Value;

use super::bundled::Membership;
use super::handover::{Copies, Handover};
use super::jobs::Division;
use super::rendered::{Rendered, Renderings, prune};
use super::{Context, Subject};
use crate::binding::Binding;
use crate::interpretation::Dependencies;
use crate::members::{Declared, Reachability};
use crate::work::{INPUTS, WorkExt};
use crate::{concealment, policies, secrets};

pub(super) struct Renderer<'a> {
    cx: &'a Context<'a>,
    membership: Option<&'a Membership<'a>>,
    /// Why each of these members keeps more replicas than its share.
    pub held: BTreeMap<String, String>,
    /// The override policies that have failed, each by its title and with its message.
    pub override_faults: Vec<(String, String)>,
    /// A plugin has failed, and may work when it is tried again.
    pub has_failed: bool,
    /// What members get that no override or filter concerns, by their share.
    common: HashMap<Option<u32>, Arc<Rendered>>,
    /// Whether the template's overrides and division leave that the same for all. None until it is needed.
    has_common_form: Option<bool>,
    /// The template's type, for the filters.
    info: Option<ResourceInfo>,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(cx: &'a Context<'a>, membership: Option<&'a Membership<'a>>) -> Self {
        Self {
            cx,
            membership,
            held: BTreeMap::new(),
            override_faults: Vec::new(),
            has_failed: false,
            common: HashMap::new(),
            has_common_form: None,
            info: None,
        }
    }

    pub(super) async fn render_all(
        &mut self,
        subject: &Subject<'_>,
        binding: &Binding,
        handover: &mut Handover,
    ) -> Renderings {
        let copies = Copies { cx: self.cx };
        let spec = &binding.spec;
        let (shrinking, others): (Vec<_>, Vec<_>) =
            spec.clusters.iter().partition(|target| copies.shrinks(spec, target));
        let mut renderings = Renderings::new();
        let placed: HashSet<_> = spec.clusters.iter().map(|target| &target.name).collect();
        let required = subject.required.iter().filter(|name| !placed.contains(name));
        let shares = others.iter().map(|target| (&target.name, target.replicas));
        let Context { binder, snapshot, id, .. } = self.cx;
        let mut cached = binder.renders.lock().take(id, snapshot, &subject.template, binding);
        for (name, share) in shares.chain(required.map(|name| (name, None))) {
            // A spent hook and a Job's division depend on what has run, which is no input.
            let may_be_cached = !is_job(id) && !self.membership.is_some_and(|it| it.is_spent(name));
            if let Some(rendered) = cached.by_member.get(name).filter(|_| may_be_cached) {
                renderings.insert(name.clone(), Ok(rendered.clone()));
                continue;
            }
            let rendering =
                self.render_for(name, share, &subject.template, binding, &spec.clusters).await;
            let is_own = |it: &&Arc<Rendered>| {
                !self.common.get(&share).is_some_and(|common| Arc::ptr_eq(common, it))
            };
            let own = rendering
                .as_ref()
                .ok()
                .filter(is_own)
                .filter(|it| may_be_cached && !it.has_lookups);
            cached.by_member.extend(own.map(|rendered| (name.clone(), rendered.clone())));
            renderings.insert(name.clone(), rendering);
        }
        binder.renders.lock().put(id, cached);
        // Such a member gets the present version like any other, but at the share that it has.
        for Target { name, replicas } in shrinking {
            let mut share = *replicas;
            let work = self.cx.works[name].clone();
            let mut targets = spec.clusters.clone();
            if let Some(why) = handover.delay(self.cx, &work, binding, &renderings, None) {
                let own = targets.iter_mut().filter(|target| target.name == *name);
                share = work.spec.replicas;
                own.for_each(|target| target.replicas = share);
                self.held.insert(name.clone(), format!("it keeps its replicas, since {why}"));
            }
            let rendering =
                self.render_for(name, share, &subject.template, binding, &targets).await;
            renderings.insert(name.clone(), rendering);
        }
        renderings
    }

    async fn render_for(
        &mut self,
        name: &str,
        share: Option<u32>,
        template: &Value,
        binding: &Binding,
        targets: &[Target],
    ) -> Result<Arc<Rendered>, String> {
        let snapshot = self.cx.snapshot;
        let member_state = snapshot.members.get(name).ok_or("there is no such member")?;
        if let Reachability::Unknown(why) = &member_state.reachability {
            return Err(why.clone());
        }
        if self.membership.is_some_and(|it| it.is_spent(name)) {
            return self.as_released(name).map(Arc::new);
        }
        let member = &member_state.declared;
        let form = bundle::variant(template, name).unwrap_or(template);
        let info = self.info.get_or_insert_with(|| snapshot.info(&binding.spec.resource));
        let pipeline = snapshot.chain.outbound(&member.shown, info);
        let is_common = std::ptr::eq(form, template)
            && pipeline.is_empty()
            && !pipeline.has_shadows()
            && !super::History::of(binding).labels.contains_key(name)
            && self.has_common_form(template);
        if let Some(rendered) = self.common.get(&share).filter(|_| is_common) {
            return Ok(rendered.clone());
        }
        let rendered = Arc::new(self.render(form, binding, targets, member, &pipeline).await?);
        self.common.extend(is_common.then(|| (share, rendered.clone())));
        Ok(rendered)
    }

    /// Two members with one share of a Job's parallelism may have other shares of its completions.
    fn has_common_form(&mut self, template: &Value) -> bool {
        let Context { snapshot, id, .. } = self.cx;
        *self.has_common_form.get_or_insert_with(|| {
            let manifest = prune(template, snapshot.source);
            !is_job(id) && !snapshot.overrides.over(&id.namespace).any(|it| it.selects(&manifest))
        })
    }

    async fn render(
        &mut self,
        template: &Value,
        binding: &Binding,
        targets: &[Target],
        member: &Declared,
        pipeline: &Pipeline,
    ) -> Result<Rendered, String> {
        let interpretation = &self.cx.interpretation;
        let interpreter = &interpretation.rules;
        let name = &member.traits.name;
        let spec = &binding.spec;
        let mut manifest = prune(template, self.cx.snapshot.source);
        let completions = Division::of(binding).and_then(|it| it.completions.get(name).copied());
        let divides =
            completions.is_some() || spec.placement.as_ref().is_some_and(|it| it.divides());
        let own_share =
            targets.iter().find(|target| target.name == *name).and_then(|it| it.replicas);
        let is_revised = match own_share.filter(|_| divides) {
            Some(share) => {
                let revised =
                    interpretation.set_replicas(&mut manifest, share, spec.replicas).await;
                revised.inspect_err(|_| self.has_failed = true)?
            }
            None => false,
        };
        if !is_revised {
            interpreter.revise(&mut manifest, name, targets, divides, &spec.resource.uid);
        }
        completions.into_iter().for_each(|share| manifest["spec"]["completions"] = share.into());
        let applied = overrides::apply(
            &mut manifest,
            &member.traits,
            self.cx.snapshot.overrides.over(&self.cx.id.namespace),
        )
        .map_err(|fault| {
            let title = policies::title(&fault.namespace, &fault.name);
            self.override_faults
                .push((title.clone(), format!("on {} for {name}: {}", self.cx.id, fault.message)));
            format!("the override policy {title} fails: {}", fault.message)
        })?;
        // Only now, so that an override can name a field below one of these.
        let share = interpreter.replicas_pointer(&manifest).filter(|_| divides);
        let holds_share = |pointer: &str| share.as_ref().is_some_and(|it| it.starts_with(pointer));
        remove_unchanged(
            &mut manifest,
            template,
            filled_in(template).filter(|it| !holds_share(it)),
        );
        let overrides =
            applied.iter().map(|policy| policies::title(&policy.namespace, &policy.name)).collect();
        let unfiltered = (!pipeline.is_empty()).then(|| manifest.clone());
        let inputs =
            unfiltered.as_ref().map(|it| self.cx.binder.sealer.digest(&pipeline.digest(it)));
        if let Some(inputs) = &inputs {
            let earlier = self.filtered_before(name, inputs, &manifest);
            manifest = match earlier.filter(|_| !pipeline.has_lookups()) {
                Some(filtered) => filtered,
                None => self.filter(&manifest, pipeline).await?,
            };
        }
        if pipeline.has_shadows()
            && let Ok(object) = Object::parse(manifest.to_string().into())
        {
            pipeline.observe(&object).await;
        }
        if let Some(typo) = typo_in_ceded(&manifest) {
            return Err(format!("its `{IGNORE_FIELDS}` has {typo}; correct that"));
        }
        if manifest["sops"].get("mac").is_some() {
            return Err("it is encrypted with SOPS; add an outbound filter that decrypts it and \
                        removes `sops`, or list its file in .moorlineignore"
                .into());
        }
        let metadata = &mut manifest["metadata"];
        if let Some(part) = ["labels", "annotations"]
            .iter()
            .find(|part| !metadata[**part].is_object() && !metadata[**part].is_null())
        {
            return Err(format!(
                "`metadata.{part}` is not a map; fix the template or its overrides"
            ));
        }
        for (key, value) in super::History::of(binding).labels.remove(name).unwrap_or_default() {
            metadata["labels"][key] = value.into();
        }
        metadata["labels"][HUB_LABEL] = self.cx.binder.hub_id.clone().into();
        let has_secrets = secrets::has_secrets(self.cx.id, &manifest, unfiltered.as_ref());
        let mut dependencies = Dependencies::default();
        if spec.propagate_deps && spec.placement.is_some() {
            dependencies = interpretation.dependencies(&manifest).await.map_err(|why| {
                self.has_failed = true;
                let shown = secrets::shown(self.cx.id, &manifest, unfiltered.as_ref());
                concealment::without_hidden(&why, &manifest, shown.as_ref())
            })?;
        }
        Ok(Rendered {
            digest: self.cx.binder.digest(&manifest, has_secrets).into(),
            share: own_share,
            dependencies: dependencies.all,
            has_lookups: dependencies.has_selected || pipeline.has_lookups(),
            overrides,
            manifest,
            unfiltered,
            inputs,
            workload: OnceLock::new(),
        })
    }

    fn as_released(&self, member: &str) -> Result<Rendered, String> {
        let work = self.cx.works.get(member).ok_or("it has no Work")?;
        Ok(Rendered {
            manifest: work
                .manifest(&self.cx.binder.sealer)
                .ok_or("it ran at the install, and stays as it is")?,
            unfiltered: None,
            inputs: work.metadata.annotations.get(INPUTS).cloned(),
            digest: work.spec.workload.digest.clone(),
            share: work.spec.replicas,
            has_lookups: false,
            dependencies: work.spec.dependencies.clone(),
            overrides: work.spec.overrides.clone(),
            workload: OnceLock::new(),
        })
    }

    /// A filter may give another result each time, and each would be a new version.
    fn filtered_before(&self, member: &str, inputs: &String, unfiltered: &Value) -> Option<Value> {
        let work = self.cx.works.get(member)?;
        let is_same = work.metadata.annotations.get(INPUTS) == Some(inputs);
        let manifest = is_same.then(|| work.manifest(&self.cx.binder.sealer))??;
        // A Work that someone has edited must not pass for a result.
        let has_secrets = secrets::has_secrets(self.cx.id, &manifest, Some(unfiltered));
        let digest = self.cx.binder.digest(&manifest, has_secrets);
        (digest == work.spec.workload.digest).then_some(manifest)
    }

    async fn filter(&mut self, manifest: &Value, pipeline: &Pipeline) -> Result<Value, String> {
        let mut object = Object::parse(manifest.to_string().into())
            .map_err(|error| format!("it cannot be filtered: {error}"))?;
        if pipeline.apply(&mut object).await.inspect_err(|_| self.has_failed = true)?.is_break() {
            return Err("an outbound filter drops it".into());
        }
        serde_json::from_slice(object.json())
            .map_err(|_| "an outbound filter has nested it too deeply".into())
    }
}
