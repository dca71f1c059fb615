//! What the API asks of propagation in order to show it: where things stand, and what a command would do.

use std::collections::BTreeMap;
use std::pin::Pin;

use moorline_core::id::Id;
use serde::Deserialize;
use serde_json::Value;

use crate::admin::ExplainError;

pub struct MatrixQuery<'a> {
    pub may_see: &'a dyn Fn(&Id) -> bool,
    /// Part of a template's kind, namespace and name.
    pub contains: &'a str,
    /// Asks for this Bundle's objects, which otherwise have no rows.
    pub bundle: Option<&'a str>,
    /// Part of a member's name.
    pub member: &'a str,
    pub only_troubled: bool,
    pub rows: Window,
    pub members: Window,
}

#[derive(Clone, Copy)]
pub struct Window {
    pub offset: usize,
    pub limit: usize,
}

/// A question that is answered by a dry run. All but the first name a member.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Preview {
    /// What is still to change of a template or Bundle in a member.
    Diff {
        object: Id,
        member: String,
    },
    Without(String),
    Cordon(String),
    Drain(String),
    Uncordon(String),
}

pub type PreviewAnswer<'a> = Pin<Box<dyn Future<Output = Result<Value, ExplainError>> + Send + 'a>>;

pub trait Deliveries: Send + Sync {
    fn matrix(&self, query: &MatrixQuery<'_>) -> Result<Value, ExplainError>;

    /// By member: `cordoned`, `draining` or `lost`.
    fn cordons(&self) -> BTreeMap<String, Value>;

    fn preview(&self, question: Preview) -> PreviewAnswer<'_>;
}
