//! Predicates, which decide whether, where and when a binding is propagated.
//!
//! Times are in milliseconds since the Unix epoch.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::bindings::gate::exports::moorline::plugin::gate::{self, Guest};
pub use crate::bindings::gate::exports::moorline::plugin::gate::{Hold, Placement, Timing};
use crate::bindings::imports::moorline::plugin::question;
use crate::export::{Exported, explain, with_plugin};
use crate::{GroupKind, Header, Member, Object, Result};

const NO_OBJECTION: &str = "no objection";

/// A binding predicate. Export it with [`export_predicate!`](crate::export_predicate).
///
/// Implement the questions that you care about; the others raise no objection. An error counts as a hold.
pub trait Predicate: Sized + 'static {
    /// What the operator may set. Unknown keys are refused.
    type Settings: DeserializeOwned;

    /// A JSON Schema of the settings. The host checks them against it, and `moorline plugin inspect` shows it.
    fn settings_schema() -> Option<&'static str> {
        None
    }

    /// The kinds of template whose bindings the predicate wants to see; empty for all.
    fn matches() -> Vec<GroupKind> {
        Vec::new()
    }

    /// Checks the settings. An error keeps the predicate from running.
    fn new(settings: Self::Settings) -> Result<Self>;

    /// May this binding be synced at all now?
    fn may_sync(&self, _binding: &Binding, _now: u64) -> Result<Timing> {
        Ok(Timing::Proceed(NO_OBJECTION.into()))
    }

    /// May this binding be placed on this member?
    fn may_place(&self, _binding: &Binding, _member: &Member) -> Result<Placement> {
        Ok(Placement::Allow(NO_OBJECTION.into()))
    }

    /// May this member be written now? `placed` holds every member that the binding is placed on, this one too.
    fn may_write(
        &self,
        _binding: &Binding,
        _member: &Member,
        _placed: &[Member],
        _now: u64,
    ) -> Result<Timing> {
        Ok(Timing::Proceed(NO_OBJECTION.into()))
    }
}

/// A ResourceBinding or ClusterResourceBinding, with what it binds.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// The binding itself, with its status.
    pub object: Object,
    /// The identity of the template that it propagates.
    pub template: Header,
}

impl Binding {
    /// Makes a binding for a test. The template's identity is read from `spec.resource`.
    pub fn from_json(json: impl Into<Vec<u8>>) -> Self {
        let object = Object::from_json(json);
        let resource =
            object.json().at(&["spec", "resource"]).unwrap_or(crate::json::Json::new(b"{}"));
        let [namespace, name, uid] =
            ["namespace", "name", "uid"].map(|key| resource.str(key).unwrap_or_default().into());
        Self { template: Header { namespace, name, uid, ..Header::of(resource) }, object }
    }

    /// Whether its template is gone, so that a write to a member would be a withdrawal.
    pub fn is_terminating(&self) -> bool {
        self.object
            .json()
            .at(&["metadata", "deletionTimestamp"])
            .is_some_and(|time| !time.is_null())
    }

    /// The object that the question is about, without the values of a Secret and other credentials.
    ///
    /// In [`Predicate::may_write`] it is rendered for that member; otherwise it is the template. It is none for a
    /// withdrawal, and outside the sandbox.
    pub fn manifest(&self) -> Option<Object> {
        let bytes = if cfg!(target_arch = "wasm32") { question::manifest() } else { None };
        bytes.map(Object::from_json)
    }

    fn lift(binding: gate::Binding) -> Self {
        Self {
            object: Object { header: binding.header, bytes: binding.object },
            template: binding.template,
        }
    }
}

impl Timing {
    /// Holds until something that the predicate was shown changes.
    pub fn hold(reason: impl Into<String>) -> Self {
        Self::Hold(Hold { reason: reason.into(), ask_again_at: None })
    }

    /// Holds, and has the host ask again at this time at the latest.
    pub fn hold_until(time: u64, reason: impl Into<String>) -> Self {
        Self::Hold(Hold { reason: reason.into(), ask_again_at: Some(time) })
    }
}

impl Placement {
    /// Refuses, and has the host ask again after this long at the latest.
    pub fn refuse_for(time: Duration, reason: impl Into<String>) -> Self {
        if cfg!(target_arch = "wasm32") {
            question::ask_again_in(time.as_millis().try_into().unwrap_or(u64::MAX));
        }
        Self::Refuse(reason.into())
    }
}

impl<T: Predicate> Guest for Exported<T> {
    fn may_sync(binding: gate::Binding, now: u64) -> Result<Timing, String> {
        with_plugin(|plugin: &mut T| plugin.may_sync(&Binding::lift(binding), now)).map_err(explain)
    }

    fn may_place(binding: gate::Binding, member: Member) -> Result<Placement, String> {
        with_plugin(|plugin: &mut T| plugin.may_place(&Binding::lift(binding), &member))
            .map_err(explain)
    }

    fn may_write(
        binding: gate::Binding,
        member: Member,
        placed: Vec<Member>,
        now: u64,
    ) -> Result<Timing, String> {
        with_plugin(|plugin: &mut T| {
            plugin.may_write(&Binding::lift(binding), &member, &placed, now)
        })
        .map_err(explain)
    }
}

/// Exports a type that implements [`Predicate`] as this crate's plugin.
#[macro_export]
macro_rules! export_predicate {
    ($plugin:ty) => {
        $crate::__export_world!(
            $plugin,
            $crate::predicate::Predicate,
            gate,
            export_gate_interface,
            <$plugin as $crate::predicate::Predicate>::matches()
        );
    };
}
