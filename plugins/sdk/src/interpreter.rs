//! Interpreters, which teach the host what the fields of a kind mean.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bindings::interpretation::exports::moorline::plugin::interpretation::{
    self as wit, Guest,
};
pub use crate::bindings::interpretation::exports::moorline::plugin::interpretation::{
    Dependency, Health, Kind, Operations, State,
};
use crate::export::{Exported, explain, with_plugin};
use crate::{GroupKind, Result};

const NOT_IMPLEMENTED: &str = "`operations` names a method that the plugin does not implement";

/// An interpreter. Export it with [`export_interpreter!`](crate::export_interpreter).
///
/// Implement the methods that [`Self::operations`] names; the host uses its own rules for the others. It keeps each
/// answer, so one must depend on the arguments and settings alone.
pub trait Interpreter: Sized + 'static {
    /// What the operator may set. Unknown keys are refused.
    type Settings: DeserializeOwned;

    /// A JSON Schema of the settings. The host checks them against it, and `moorline plugin inspect` shows it.
    fn settings_schema() -> Option<&'static str> {
        None
    }

    /// The kinds that the interpreter may know; empty for all.
    fn matches() -> Vec<GroupKind> {
        Vec::new()
    }

    /// Checks the settings. An error keeps the interpreter from running.
    fn new(settings: Self::Settings) -> Result<Self>;

    /// Which of the methods below the host is to use for this kind.
    fn operations(&self, kind: &Kind) -> Result<Operations>;

    /// The replicas that can be divided among members, if there are any.
    fn replicas(&self, _kind: &Kind, _template: &Value) -> Result<Option<Replicas>> {
        Err(NOT_IMPLEMENTED.into())
    }

    /// The name and the pods of each part of a workload, which its binding shows.
    fn components(&self, _kind: &Kind, _template: &Value) -> Result<Vec<(String, Replicas)>> {
        Err(NOT_IMPLEMENTED.into())
    }

    /// Gives a manifest one member's share of the replicas.
    fn set_replicas(&self, _kind: &Kind, _manifest: &mut Value, _count: u32) -> Result<()> {
        Err(NOT_IMPLEMENTED.into())
    }

    /// The objects of the manifest's namespace that must be in a member first.
    fn dependencies(&self, _kind: &Kind, _manifest: &Value) -> Result<Vec<Dependency>> {
        Err(NOT_IMPLEMENTED.into())
    }

    /// How a member's copy is doing.
    fn health(&self, _kind: &Kind, _observed: &Value) -> Result<Health> {
        Err(NOT_IMPLEMENTED.into())
    }

    /// The part of a copy's status that is kept on the hub.
    fn reflect_status(&self, _kind: &Kind, _observed: &Value) -> Result<Value> {
        Err(NOT_IMPLEMENTED.into())
    }

    /// The template's new status, made from those of its copies.
    fn aggregate_status(
        &self,
        _kind: &Kind,
        _template: &Value,
        _reports: &[Report],
    ) -> Result<Value> {
        Err(NOT_IMPLEMENTED.into())
    }

    /// Copies from `observed` the fields that are left to the member. [`leave_to_member`] does that for one.
    fn retain(&self, _kind: &Kind, _desired: &mut Value, _observed: &Value) -> Result<()> {
        Err(NOT_IMPLEMENTED.into())
    }
}

/// Some pods that are alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Replicas {
    /// How many.
    pub count: u32,
    /// What each needs, such as `{"resourceRequest": {"cpu": "500m"}}`.
    pub requirements: Option<Value>,
}

/// What one member says of its copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The member's name.
    pub member: String,
    /// The status as it was reflected; null if there is none.
    pub status: Value,
    /// Whether the member has accepted what was last released to it.
    pub applied: bool,
    /// Whether that is the template's present version.
    pub up_to_date: bool,
    /// The state of its health.
    pub state: State,
}

/// Gives the field at a JSON pointer, such as `/spec/paused`, the member's value if both objects have it.
pub fn leave_to_member(desired: &mut Value, observed: &Value, pointer: &str) {
    if let (Some(wanted), Some(present)) = (desired.pointer_mut(pointer), observed.pointer(pointer))
    {
        wanted.clone_from(present);
    }
}

impl Kind {
    /// Makes a kind for a test.
    pub fn new(api_version: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), name: name.into(), customizations: Vec::new() }
    }
}

impl Health {
    /// A state, and why.
    pub fn new(state: State, message: impl Into<String>) -> Self {
        Self { state, message: message.into() }
    }
}

impl Dependency {
    /// One object in the workload's own namespace.
    pub fn named(api_version: &str, kind: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: String::new(),
            name: name.into(),
            label_selector: String::new(),
        }
    }
}

impl Replicas {
    fn lower(self) -> wit::Replicas {
        wit::Replicas { count: self.count, requirements: self.requirements.map(text) }
    }
}

fn text(value: Value) -> Vec<u8> {
    value.to_string().into()
}

fn with_object<T: 'static, R>(
    json: &[u8],
    call: impl FnOnce(&T, Value) -> Result<R>,
) -> Result<R, String> {
    with_plugin(|plugin: &mut T| call(plugin, serde_json::from_slice(json)?)).map_err(explain)
}

impl<T: Interpreter> Guest for Exported<T> {
    fn get_operations(kind: Kind) -> Result<Operations, String> {
        with_plugin(|plugin: &mut T| plugin.operations(&kind)).map_err(explain)
    }

    fn get_replicas(kind: Kind, template: Vec<u8>) -> Result<Option<wit::Replicas>, String> {
        with_object(&template, |plugin: &T, it| {
            Ok(plugin.replicas(&kind, &it)?.map(Replicas::lower))
        })
    }

    fn get_components(kind: Kind, template: Vec<u8>) -> Result<Vec<wit::Component>, String> {
        let lower = |(name, replicas)| wit::Component { name, replicas: Replicas::lower(replicas) };
        with_object(&template, |plugin: &T, it| {
            Ok(plugin.components(&kind, &it)?.into_iter().map(lower).collect())
        })
    }

    fn set_replicas(kind: Kind, manifest: Vec<u8>, count: u32) -> Result<Vec<u8>, String> {
        with_object(&manifest, |plugin: &T, mut it| {
            plugin.set_replicas(&kind, &mut it, count).map(|()| text(it))
        })
    }

    fn get_dependencies(kind: Kind, manifest: Vec<u8>) -> Result<Vec<Dependency>, String> {
        with_object(&manifest, |plugin: &T, it| plugin.dependencies(&kind, &it))
    }

    fn get_health(kind: Kind, observed: Vec<u8>) -> Result<Health, String> {
        with_object(&observed, |plugin: &T, it| plugin.health(&kind, &it))
    }

    fn reflect_status(kind: Kind, observed: Vec<u8>) -> Result<Vec<u8>, String> {
        with_object(&observed, |plugin: &T, it| plugin.reflect_status(&kind, &it).map(text))
    }

    fn aggregate_status(
        kind: Kind,
        template: Vec<u8>,
        reports: Vec<wit::Report>,
    ) -> Result<Vec<u8>, String> {
        let lift = |wit::Report { member, status, applied, up_to_date, state }| {
            let status = status.map_or(Ok(Value::Null), |it| serde_json::from_slice(&it))?;
            Ok(Report { member, status, applied, up_to_date, state })
        };
        with_object(&template, |plugin: &T, it| {
            let reports = reports.into_iter().map(lift).collect::<Result<Vec<_>>>()?;
            plugin.aggregate_status(&kind, &it, &reports).map(text)
        })
    }

    fn retain(kind: Kind, desired: Vec<u8>, observed: Vec<u8>) -> Result<Vec<u8>, String> {
        with_object(&desired, |plugin: &T, mut it| {
            plugin.retain(&kind, &mut it, &serde_json::from_slice(&observed)?).map(|()| text(it))
        })
    }
}

/// Exports a type that implements [`Interpreter`] as this crate's plugin.
#[macro_export]
macro_rules! export_interpreter {
    ($plugin:ty) => {
        $crate::__export_world!(
            $plugin,
            $crate::interpreter::Interpreter,
            interpretation,
            export_interpretation_interface,
            <$plugin as $crate::interpreter::Interpreter>::matches()
        );
    };
}
