//! Asks a binding's predicates, and keeps their answers.

use std::sync::Arc;
use std::time::Duration;

use moorline_core::id::Id;
use moorline_core::resource::group_and_version;
use moorline_rules::bundle::policy_name;
use moorline_sandbox::ManifestSource;
use moorline_sandbox::wit::{self, gate};
use moorline_store::plugins::{Answer, PredicateResult, Predicates, Question, Rendering, Subject};
use serde_json::{Value, json};

use super::Outcome;
use super::rendered::{Rendered, prune};
use crate::binding::{Binding, Template};
use crate::kinds::is_namespace;
use crate::secrets;
use crate::snapshot::{Presence, Snapshot};

/// A hold that names a later time is asked again after this long, in case the clock was set meanwhile.
const MAX_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Asked {
    pub question: Question,
    pub member: Option<String>,
    pub verdict: PredicateResult,
}

#[derive(Default)]
pub struct Gates {
    /// For the binding itself, and in a Bundle for those of its objects. Whatever holds one of them holds all.
    parts: Vec<Part>,
    now: u64,
    asked: Vec<Asked>,
}

struct Part {
    predicates: Predicates,
    /// None for the binding itself.
    other: Option<Arc<Binding>>,
    template: Option<ManifestSource>,
}

/// A binding as predicates are shown it. It is serialized only if there are any.
#[derive(Clone)]
pub struct Shown(Vec<Subject>);

impl Shown {
    pub fn for_withdrawal(mut self) -> Self {
        self.0.iter_mut().for_each(|subject| subject.manifest = None);
        self
    }

    /// For a Bundle, whose objects have yet to be rendered.
    pub fn before_rendering(mut self) -> Self {
        let objects = self.0.iter_mut().filter(|it| it.binding.template.group != "moorline.io");
        objects.for_each(|subject| subject.rendering = Rendering::Before);
        self
    }

    /// With what one member is to get in place of the template.
    pub fn with_manifest(&self, id: &Id, rendered: &Arc<Rendered>, rendering: Rendering) -> Self {
        let shown = self.0.iter().map(|subject| {
            let id = id.clone();
            let rendered = rendered.clone();
            let manifest = move || to_json(&id, &rendered.manifest, rendered.unfiltered.as_ref());
            Subject {
                binding: subject.binding.clone(),
                manifest: Some(Arc::new(manifest)),
                rendering,
            }
        });
        Self(shown.collect())
    }
}

/// A binding as scorers are shown it.
pub fn subject_of(snapshot: &Snapshot, binding: &Binding) -> Subject {
    subject(binding, template_source(snapshot, &binding.spec.resource))
}

fn subject(binding: &Binding, manifest: Option<ManifestSource>) -> Subject {
    Subject { binding: to_wit(binding).into(), manifest, rendering: Rendering::NotBundled }
}

fn template_source(snapshot: &Snapshot, template: &Template) -> Option<ManifestSource> {
    let id = template.id();
    let object = match snapshot.template(&id) {
        _ if id.is_bundle() => {
            let bundle = &snapshot.policies.get("", &policy_name(&id.name))?.object;
            // Its values may hold anything.
            Arc::new(
                json!({"apiVersion": bundle["apiVersion"], "kind": bundle["kind"], "metadata": bundle["metadata"]}),
            )
        }
        Presence::Present(versions) => {
            let own = versions.iter().find(|it| it["apiVersion"] == *template.api_version);
            Arc::clone(own.or(versions.first())?)
        }
        _ if is_namespace(&id) => Arc::new(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": id.name}}),
        ),
        _ => return None,
    };
    let source = snapshot.source;
    Some(Arc::new(move || to_json(&id, &prune(&object, source), None)))
}

fn to_json(id: &Id, manifest: &Value, unfiltered: Option<&Value>) -> Vec<u8> {
    secrets::shown(id, manifest, unfiltered).as_ref().unwrap_or(manifest).to_string().into()
}

/// What the predicates have against something; all their reasons, on one line.
pub struct Objection {
    pub message: String,
    pub has_failed: bool,
    pub evicts: bool,
}

impl Gates {
    pub fn new(snapshot: &Snapshot, template: &Template) -> Self {
        Self::of_all(snapshot, template, Vec::new())
    }

    pub fn of_all(snapshot: &Snapshot, template: &Template, others: Vec<Arc<Binding>>) -> Self {
        let parts = others.into_iter().map(Some).chain([None]).filter_map(|other| {
            let template = other.as_ref().map_or(template, |other| &other.spec.resource);
            let predicates =
                snapshot.chain.predicates(&snapshot.info(template), &template.namespace);
            let template = (!predicates.is_empty()).then(|| template_source(snapshot, template))?;
            Some(Part { predicates, other, template })
        });
        Self {
            parts: parts.collect(),
            now: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
            asked: Vec::new(),
        }
    }

    pub fn are_asked(&self, question: Question) -> bool {
        self.parts.iter().any(|part| part.predicates.are_asked(question))
    }

    /// Each of the others is shown with the status of `binding`.
    pub fn show(&self, binding: &Binding) -> Shown {
        let shown = self.parts.iter().map(|Part { other, template, .. }| {
            let Some(other) = other else { return subject(binding, template.clone()) };
            let mut other = Binding { status: binding.status.clone(), ..Binding::clone(other) };
            other.metadata.generation = binding.metadata.generation;
            other.metadata.deletion_timestamp.clone_from(&binding.metadata.deletion_timestamp);
            subject(&other, template.clone())
        });
        Shown(shown.collect())
    }

    pub async fn may_sync(&mut self, binding: &Shown) -> Option<Objection> {
        self.ask(Question::Sync, binding, None, &[]).await
    }

    pub async fn may_place(&mut self, binding: &Shown, member: &wit::Member) -> Option<Objection> {
        self.ask(Question::Place, binding, Some(member), &[]).await
    }

    pub async fn may_write(
        &mut self,
        binding: &Shown,
        member: &wit::Member,
        placed: &[wit::Member],
    ) -> Option<Objection> {
        self.ask(Question::Write, binding, Some(member), placed).await
    }

    /// Stops at the first part that has an objection.
    async fn ask(
        &mut self,
        question: Question,
        shown: &Shown,
        member: Option<&wit::Member>,
        placed: &[wit::Member],
    ) -> Option<Objection> {
        for (index, binding) in shown.0.iter().enumerate() {
            let predicates = &self.parts.get(index)?.predicates;
            let verdicts = match (question, member) {
                (Question::Place, Some(member)) => {
                    predicates.may_place(binding, member, self.now).await
                }
                (Question::Write, Some(member)) => {
                    predicates.may_write(binding, member, placed, self.now).await
                }
                _ => predicates.may_sync(binding, self.now).await,
            };
            if let Some(objection) = self.note(question, member, verdicts) {
                return Some(objection);
            }
        }
        None
    }

    pub fn report_to(self, outcome: &mut Outcome) {
        for asked in &self.asked {
            match asked.verdict.answer {
                Answer::Failed => outcome.has_failed = true,
                Answer::Hold { ask_again_at: Some(time) }
                | Answer::Refuse { ask_again_at: Some(time), .. } => {
                    let wait = Duration::from_millis(time.saturating_sub(self.now)).min(MAX_WAIT);
                    outcome.again_in =
                        Some(outcome.again_in.map_or(wait, |sooner| sooner.min(wait)));
                }
                _ => {}
            }
        }
        outcome.asked = self.asked;
    }

    fn note(
        &mut self,
        question: Question,
        member: Option<&wit::Member>,
        verdicts: Vec<PredicateResult>,
    ) -> Option<Objection> {
        let describe = |PredicateResult { plugin, reason, answer }: &PredicateResult| match answer {
            Answer::Proceed => None,
            Answer::Hold { .. } => Some(format!("`{plugin}` holds it: {reason}")),
            Answer::Refuse { .. } => Some(format!("`{plugin}` refuses it: {reason}")),
            Answer::Failed => Some(format!("`{plugin}` failed: {reason}")),
        };
        let reasons: Vec<_> = verdicts.iter().filter_map(describe).collect();
        let has_failed = verdicts.iter().any(|it| it.answer == Answer::Failed);
        let evicts =
            verdicts.iter().any(|it| matches!(it.answer, Answer::Refuse { evicts: true, .. }));
        let member = member.map(|member| member.name.clone());
        self.asked.extend(verdicts.into_iter().map(|verdict| Asked {
            question,
            member: member.clone(),
            verdict,
        }));
        (!reasons.is_empty()).then(|| Objection { message: reasons.join("; "), has_failed, evicts })
    }
}

fn to_wit(binding: &Binding) -> gate::Binding {
    let (namespace, name) = binding.name();
    let own = Template {
        api_version: binding.api_version.as_str().into(),
        kind: binding.kind.as_str().into(),
        namespace,
        name,
        uid: binding.metadata.uid.clone(),
    };
    gate::Binding {
        header: header(&own),
        object: binding.to_json().into_bytes(),
        template: header(&binding.spec.resource),
    }
}

fn header(object: &Template) -> wit::Header {
    let Template { api_version, kind, namespace, name, uid } = object.clone();
    let (group, version) = group_and_version(&api_version);
    wit::Header {
        group: group.into(),
        version: version.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
        uid: uid.into(),
    }
}
