//! `Work`: what has been released to one member. It is the lasting record that something of ours may be there.

use moorline_core::condition::{self, Condition};
use moorline_core::id::Id;
use moorline_core::json_text::JsonText;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::sealing::Sealer;
use moorline_core::shared::{Interner, Shared};
use moorline_hub::records::{Record, Spec};
use moorline_rules::kinds::{Health, JobEnd, Reference};
use moorline_rules::policy::is_system_namespace;
use moorline_rules::schedule::Target;
use moorline_store::local_objects::column;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use crate::annotations::REVISION;
use crate::binding::{Template, claim, condition_column, is_false};
use crate::kinds::is_job;
use crate::{names, secrets};

pub type Work = Record<WorkSpec>;

pub const APPLIED: &str = "Applied";
/// The reason when the member has an object of that name that is not ours.
pub const CONFLICT: &str = "Conflict";

/// On a Work that was made from what its member has, and so has no manifest: the digest that its template had in the
/// records that were behind.
pub const ADOPTED: &str = "moorline.io/adopted";
/// On a Work that outbound filters have shaped: a hash of all that they were given.
pub const INPUTS: &str = "moorline.io/filter-inputs";
/// On the Work of a Job whose run has ended in another member, or under an earlier manifest: `Complete` or `Failed`.
pub const FINISHED: &str = "moorline.io/finished";

/// On a Work that another replaces: its object is not created again, and the Work lasts until the pods have gone too.
pub const EXCLUSIVE: &str = "moorline.io/exclusive";

/// One object, as it is to be in one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkSpec {
    pub member: SmolStr,
    pub template: Shared<Template>,
    pub workload: Shared<Workload>,
    /// The member's share, if the kind has replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// What to do if the member has such an object already: Abort, Overwrite, or Accept it as it is.
    pub on_conflict: OnConflict,
    /// What must be in the member first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
    /// The override policies that shaped it, in order, as NAMESPACE/NAME or NAME.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub suspend_dispatching: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub preserve_resources_on_deletion: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub delete_volumes: bool,
    /// The object is being taken out of the member.
    #[serde(skip_serializing_if = "is_false")]
    pub withdrawing: bool,
    /// The identity of the hub that last had the template.
    pub origin: Shared<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Workload {
    /// The one object, less its credentials and the values that outbound filters have put in.
    pub manifests: Vec<JsonText>,
    /// A hash of the whole object.
    pub digest: SmolStr,
    /// The whole object, encrypted with the host's key, if `manifests` hides any of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnConflict {
    #[default]
    Abort,
    Overwrite,
    Accept,
}

/// An object in the same namespace.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependency {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkStatus {
    /// The generation that the conditions speak of.
    pub observed_generation: u64,
    /// Applied and Dispatching.
    pub conditions: Shared<Vec<Condition>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub manifest_statuses: Vec<ManifestStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_applied: Option<Shared<LastApplied>>,
    /// Since when what was last applied has been healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_since: Option<SmolStr>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ManifestStatus {
    /// The object in the member.
    pub identifier: Template,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<JsonText>,
    pub health: Health,
    /// What its interpreter says of its health.
    #[serde(rename = "healthMessage", skip_serializing_if = "Option::is_none")]
    pub health_message: Option<Box<str>>,
}

/// What the last successful write left in the member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LastApplied {
    pub digest: SmolStr,
    /// A hash of the fields that Moorline then owned. Whoever changes one takes it over, which changes the hash.
    pub fields: SmolStr,
    /// They stay until a version that does without them has been applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
}

#[derive(Default)]
struct Interners {
    templates: Interner<Template>,
    workloads: Interner<Workload>,
    origins: Interner<String>,
    conditions: Interner<Vec<Condition>>,
    last_applied: Interner<LastApplied>,
}

impl Eq for Workload {}

impl Hash for Workload {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.digest, &self.sealed).hash(state);
    }
}

impl Spec for WorkSpec {
    type Status = WorkStatus;

    fn is_about_the_same(&self, other: &Self) -> bool {
        self.member == other.member && self.template.id() == other.template.id()
    }

    fn intern(&mut self, status: &mut WorkStatus) {
        static INTERNERS: LazyLock<Interners> = LazyLock::new(Interners::default);
        INTERNERS.templates.intern(&mut self.template);
        INTERNERS.workloads.intern(&mut self.workload);
        INTERNERS.origins.intern(&mut self.origin);
        INTERNERS.conditions.intern(&mut status.conditions);
        status.last_applied.iter_mut().for_each(|it| INTERNERS.last_applied.intern(it));
    }

    fn without_secrets(&self) -> Option<Self> {
        self.workload.sealed.as_ref().filter(|_| self.template.id().is_secret())?;
        let mut spec = self.clone();
        spec.workload.sealed = None;
        Some(spec)
    }
}

impl Workload {
    /// `unfiltered` is the manifest before the outbound filters, if they changed it.
    pub fn new(
        id: &Id,
        manifest: &Value,
        unfiltered: Option<&Value>,
        digest: SmolStr,
        sealer: &Sealer,
    ) -> Self {
        let shown = secrets::shown(id, manifest, unfiltered);
        Self {
            manifests: vec![JsonText::of(shown.as_ref().unwrap_or(manifest))],
            digest,
            sealed: shown.map(|_| sealer.seal(&manifest.to_string())),
        }
    }
}

impl From<Reference> for Dependency {
    fn from(Reference { api_version, kind, name }: Reference) -> Self {
        Self { api_version, kind, name }
    }
}

/// What a Work says. A trait, because [`Record`] is another crate's.
pub trait WorkExt {
    /// One that has yet to be given a manifest.
    fn blank(member: &str, template: Template) -> Self;

    fn id(&self) -> Id;

    /// None for a Secret whose values are not at hand, and for a manifest that someone has made another object of.
    fn manifest(&self, sealer: &Sealer) -> Option<Value>;

    /// The manifest as anyone may see it. Null for an adopted Work.
    fn shown(&self) -> Value;

    /// 0 for a Work that has none.
    fn revision(&self) -> u64;

    fn set_revision(&mut self, revision: u64);

    /// Whether a policy has put it in its member, and it has not begun to leave.
    fn is_placed(&self) -> bool;

    fn target(&self) -> Target;

    fn is_adopted(&self) -> bool;

    /// The templates that it needs in its member, each with its API version.
    fn needs(&self) -> impl Iterator<Item = Template>;

    /// How the run of its Job has ended, if it has.
    fn job_end(&self) -> Option<JobEnd>;

    /// Whether its status speaks of the present generation.
    fn is_reported(&self) -> bool;

    /// The `Applied` condition, if it speaks of the present generation.
    fn outcome(&self) -> Option<&Condition>;

    fn is_applied(&self) -> bool;

    /// Whether what needs this object may go ahead: it is there, and no newer version is still on its way.
    fn is_in_place(&self) -> bool;
}

impl WorkExt for Work {
    fn blank(member: &str, template: Template) -> Self {
        let spec =
            WorkSpec { member: member.into(), template: template.into(), ..WorkSpec::default() };
        static INFO: LazyLock<ResourceInfo> = LazyLock::new(info);
        Self::new(&INFO, &names::of_space(member), spec)
    }

    fn id(&self) -> Id {
        self.spec.template.id()
    }

    fn manifest(&self, sealer: &Sealer) -> Option<Value> {
        let id = self.id();
        let workload = &self.spec.workload;
        let manifest = if id.is_secret() || workload.sealed.is_some() {
            sealer.open(workload.sealed.as_ref()?)?
        } else {
            workload.manifests.first()?.parse()
        };
        (Template::of(&manifest).id() == id).then_some(manifest)
    }

    fn shown(&self) -> Value {
        self.spec.workload.manifests.first().map(JsonText::parse).unwrap_or_default()
    }

    fn revision(&self) -> u64 {
        self.metadata.annotations.get(REVISION).and_then(|it| it.parse().ok()).unwrap_or_default()
    }

    fn set_revision(&mut self, revision: u64) {
        self.metadata.annotations.insert(REVISION.into(), revision.to_string());
    }

    fn is_placed(&self) -> bool {
        !self.spec.withdrawing && claim(&self.metadata).is_some()
    }

    fn target(&self) -> Target {
        Target { name: self.spec.member.to_string(), replicas: self.spec.replicas }
    }

    fn is_adopted(&self) -> bool {
        self.metadata.annotations.contains_key(ADOPTED)
    }

    fn needs(&self) -> impl Iterator<Item = Template> {
        let namespace = &self.spec.template.namespace;
        let applied = self.status.last_applied.iter().flat_map(|applied| &applied.dependencies);
        let inside = self.spec.dependencies.iter().chain(applied).map(
            |Dependency { api_version, kind, name }| Template {
                api_version: api_version.as_str().into(),
                kind: kind.as_str().into(),
                namespace: namespace.clone(),
                name: name.as_str().into(),
                uid: Default::default(),
            },
        );
        let home = Template {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            name: namespace.clone(),
            ..Template::default()
        };
        let is_given = ["", "default"].contains(&&**namespace) || is_system_namespace(namespace);
        inside.chain((!is_given).then_some(home))
    }

    fn job_end(&self) -> Option<JobEnd> {
        if !is_job(&self.id()) {
            return None;
        }
        if let Some(noted) = self.metadata.annotations.get(FINISHED) {
            return JobEnd::ALL.into_iter().find(|end| end.name() == noted);
        }
        self.status
            .last_applied
            .as_ref()
            .filter(|last| last.digest == self.spec.workload.digest)?;
        JobEnd::of(&self.status.manifest_statuses.first()?.status.as_ref()?.parse())
    }

    fn is_reported(&self) -> bool {
        self.status.observed_generation == self.metadata.generation
    }

    fn outcome(&self) -> Option<&Condition> {
        condition::find(&self.status.conditions, APPLIED).filter(|_| self.is_reported())
    }

    fn is_applied(&self) -> bool {
        self.outcome().is_some_and(|outcome| outcome.status == "True")
    }

    fn is_in_place(&self) -> bool {
        let is_there = |outcome: &Condition| {
            outcome.status == "True"
                || outcome.reason == CONFLICT
                || !self.status.manifest_statuses.is_empty()
        };
        !self.spec.withdrawing && self.outcome().is_some_and(is_there)
    }
}

pub fn info() -> ResourceInfo {
    let columns = vec![
        column("Kind", "string", ".spec.template.kind", false),
        condition_column(APPLIED),
        column("Health", "string", ".status.manifestStatuses[0].health", false),
        column("Waiting", "string", ".status.conditions[?(@.status == 'False')].message", true),
    ];
    let plain = ResourceInfo::plain(
        ResourceType::new("work.karmada.io", "v1alpha1", "works"),
        "Work",
        true,
    );
    ResourceInfo { columns: Some(columns), short_names: vec!["wk".into()], ..plain }
}
