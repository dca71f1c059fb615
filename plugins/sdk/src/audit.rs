//! Audits, which look at mirrored objects and say what is wrong with them.

use serde::de::DeserializeOwned;

use crate::bindings::inspection::exports::moorline::plugin::inspection::Guest;
pub use crate::bindings::inspection::exports::moorline::plugin::inspection::{Finding, Severity};
use crate::export::{Exported, explain, with_plugin};
use crate::{GroupKind, Header, Member, Object, Result};

/// An audit. Export it with [`export_audit!`](crate::export_audit).
pub trait Audit: Sized + 'static {
    /// What the operator may set. Unknown keys are refused.
    type Settings: DeserializeOwned;

    /// A JSON Schema of the settings. The host checks them against it, and `moorline plugin inspect` shows it.
    fn settings_schema() -> Option<&'static str> {
        None
    }

    /// The kinds that the audit wants to see; empty for all.
    fn matches() -> Vec<GroupKind> {
        Vec::new()
    }

    /// Checks the settings. An error keeps the audit from running.
    fn new(settings: Self::Settings) -> Result<Self>;

    /// At most 64 findings about one version of an object. They replace its earlier ones.
    fn inspect(&self, object: &Object, member: &Member) -> Result<Vec<Finding>>;
}

impl Finding {
    /// A rule's name is 1 to 63 letters, digits, `-` and `_`.
    pub fn new(rule: &str, severity: Severity, message: impl Into<String>) -> Self {
        Self { rule: rule.into(), severity, message: message.into() }
    }
}

impl<T: Audit> Guest for Exported<T> {
    fn inspect(header: Header, bytes: Vec<u8>, member: Member) -> Result<Vec<Finding>, String> {
        with_plugin(|plugin: &mut T| plugin.inspect(&Object { header, bytes }, &member))
            .map_err(explain)
    }
}

/// Exports a type that implements [`Audit`] as this crate's plugin.
#[macro_export]
macro_rules! export_audit {
    ($plugin:ty) => {
        $crate::__export_world!(
            $plugin,
            $crate::audit::Audit,
            inspection,
            export_inspection_interface,
            <$plugin as $crate::audit::Audit>::matches()
        );
    };
}
