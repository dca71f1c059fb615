//! Write Moorline plugins in Rust.
//!
//! Implement the trait of one world, call its macro, and build a `cdylib` for `wasm32-wasip2`:
//!
//! | World | Trait | Macro |
//! |---|---|---|
//! | transform | [`transform::Transform`] | [`export_transform!`] |
//! | predicate | [`predicate::Predicate`] | [`export_predicate!`] |
//! | storage | [`storage::Storage`] | [`export_storage!`] |
//! | sink | [`sink::Sink`] | [`export_sink!`] |
//! | interpreter | [`interpreter::Interpreter`] | [`export_interpreter!`] |
//! | scorer | [`scorer::Scorer`] | [`export_scorer!`] |
//! | audit | [`audit::Audit`] | [`export_audit!`] |
//!
//! ```
//! use moorline_sdk::transform::{Context, Transform, Verdict};
//! use moorline_sdk::{NoSettings, Object, Result};
//!
//! struct HideCanaries;
//!
//! impl Transform for HideCanaries {
//!     type Settings = NoSettings;
//!
//!     fn new(_: NoSettings) -> Result<Self> {
//!         Ok(Self)
//!     }
//!
//!     fn apply(&self, object: &Object, _: &Context) -> Result<Verdict> {
//!         Ok(if object.label("canary").is_some() { Verdict::Drop } else { Verdict::Unchanged })
//!     }
//! }
//!
//! moorline_sdk::export_transform!(HideCanaries);
//!
//! let pod = Object::from_json(r#"{"kind":"Pod","metadata":{"labels":{"canary":"true"}}}"#);
//! assert_eq!(HideCanaries.apply(&pod, &Context::inbound("prod")).unwrap(), Verdict::Drop);
//! ```
//!
//! The plugin's name, version and description come from its `Cargo.toml`. The macros export nothing on other targets,
//! so `cargo test` runs the same logic natively. A component imports only what its code calls. Panic messages and
//! anything else on standard error reach the host's log.

#![deny(missing_docs)]

pub mod audit;
#[doc(hidden)]
pub mod bindings;
pub mod counters;
#[doc(hidden)]
pub mod export;
pub mod grouping;
pub mod history;
pub mod http;
pub mod interpreter;
pub mod json;
mod label_selector;
pub mod log;
pub mod lookup;
mod object;
mod pattern;
pub mod predicate;
pub mod scorer;
mod selector;
mod settings;
pub mod sharing;
pub mod sink;
pub mod sql;
pub mod storage;
pub mod transform;

pub use bindings::imports::moorline::plugin::types::{Header, Member};
pub use bindings::lifecycle::exports::moorline::plugin::lifecycle::GroupKind;
pub use label_selector::LabelSelector;
pub use object::Object;
pub use pattern::fits_pattern;
pub use selector::MemberSelector;
pub use settings::{NoSettings, parse_settings, written};

/// Any error, or a message: `Err("say what is wrong, and how to fix it".into())`.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of most plugin methods.
pub type Result<T, E = Error> = std::result::Result<T, E>;
