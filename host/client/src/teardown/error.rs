//! Why one of teardown's requests failed.

use moorline_core::text::{explain, printable};

use crate::listwatch::SourceError;
use crate::request::Refusal;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The server has the resource, and says that it has no such object.
    #[error("it does not exist")]
    Absent,
    /// A 404 or 405 that is not about an object.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(super) fn during(self, action: &str) -> Self {
        Self::Failed(format!("cannot {action}: {self}"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let described = printable(&refusal.message);
        match refusal.code {
            _ if refusal.is_absent => Self::Absent,
            Some(404 | 405) => Self::Unsupported(described),
            Some(409) => Self::Conflict(described),
            _ => Self::Failed(described),
        }
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        let described = of_any_server(&error.to_string());
        if error.is_unsupported() { Self::Unsupported(described) } else { Self::Failed(described) }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("the server's answer cannot be read: {}", explain(&error)))
    }
}

/// Lists and discovery speak of a member, which a hub is not.
pub fn of_any_server(message: &str) -> String {
    message.replacen("the member", "the server", 1)
}
