//! Why a request to an API server failed, be it a list, a watch or a write.

use moorline_core::text::{explain, printable};
use moorline_sdk::json::Json;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("the server no longer has the history since that resource version")]
    Expired,
    #[error(
        "the server has not reached that resource version; it may have been restored from a backup"
    )]
    TooNew,
    /// With `is_object`, the server has the resource and says that it has no such object. A proxy's 404 never says so.
    #[error("{message}")]
    NotFound { is_object: bool, message: String },
    #[error("{0}")]
    Forbidden(String),
    /// The request was based on another state of the object than the present one.
    #[error("{0}")]
    Conflict(String),
    /// With any other status code. `fields` are those that the server finds invalid.
    #[error("{message}")]
    Refused { code: u16, message: String, fields: Vec<String> },
    /// There was no answer, or none that can be used.
    #[error("{0}")]
    Failed(String),
}

impl RequestError {
    /// Keeps the server's own words as they came, so that a caller can take secrets out of them. Only a `Status` is
    /// quoted: a gateway's error page may repeat our request's headers.
    pub(crate) fn from_status(server: &str, code: u16, status: Json<'_>) -> Self {
        let message = match status.str("message").filter(|words| !words.is_empty()) {
            Some(words) => format!("{server} answered {code}: {words}"),
            None => format!("{server} answered {code}"),
        };
        let fields = causes(status).filter_map(|cause| Some(cause.str("field")?.into_owned()));
        match code {
            403 => Self::Forbidden(message),
            409 => Self::Conflict(message),
            404 => Self::NotFound { is_object: status.at(&["details", "name"]).is_some(), message },
            _ => Self::Refused { code, message, fields: fields.collect() },
        }
    }

    /// For the answer to a list or a watch, and for an error inside a watch.
    pub(crate) fn from_read_status(code: u16, status: Json<'_>) -> Self {
        let message = status.str("message").unwrap_or_default();
        let is_too_new = causes(status)
            .any(|cause| cause.str("reason").as_deref() == Some("ResourceVersionTooLarge"))
            || message.contains("Too large resource version")
            || message.contains("required revision is a future revision");
        match code {
            _ if is_too_new => Self::TooNew,
            410 => Self::Expired,
            404 => {
                Self::NotFound { is_object: false, message: "the server does not serve it".into() }
            }
            _ => Self::from_status("the server", code, status).printable(),
        }
    }

    pub(crate) fn malformed(what: &str) -> Self {
        Self::Failed(format!("the server's answer {what}"))
    }

    /// The caller's cache is behind, and wakes it once it has caught up.
    pub fn conflict() -> Self {
        Self::Conflict("the object was changed, created or deleted in the meantime".into())
    }

    /// None if the server did not answer with an error of its own.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Expired => Some(410),
            Self::NotFound { .. } => Some(404),
            Self::Forbidden(_) => Some(403),
            Self::Conflict(_) => Some(409),
            Self::Refused { code, .. } => Some(*code),
            Self::TooNew | Self::Failed(_) => None,
        }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict(_))
    }

    /// For `or_else`, where a conflict means that there is nothing left to do.
    pub fn unless_conflict(self) -> Result<(), Self> {
        if self.is_conflict() { Ok(()) } else { Err(self) }
    }

    /// The server has judged the object itself, and not the request or its sender.
    pub fn is_invalid(&self) -> bool {
        self.code() == Some(422)
    }

    /// The server lacks the resource, or this operation on it.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::NotFound { is_object: false, .. } | Self::Refused { code: 405, .. })
    }

    pub fn invalid_fields(&self) -> &[String] {
        if let Self::Refused { fields, .. } = self { fields } else { &[] }
    }

    /// With a message that is safe to show, and not too long.
    pub fn printable(mut self) -> Self {
        if let Self::NotFound { message, .. }
        | Self::Forbidden(message)
        | Self::Conflict(message)
        | Self::Refused { message, .. }
        | Self::Failed(message) = &mut self
        {
            *message = printable(message);
        }
        self
    }

    pub(crate) fn during(self, action: &str) -> Self {
        Self::Failed(format!("cannot {action}: {self}"))
    }
}

fn causes(status: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    status.at(&["details", "causes"]).into_iter().flat_map(Json::elements)
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        Self::Failed(match &error {
            kube::Error::Service(cause) => explain(cause.as_ref()),
            _ => explain(&error),
        })
    }
}

impl From<serde_json::Error> for RequestError {
    fn from(error: serde_json::Error) -> Self {
        Self::malformed(&format!("cannot be read: {}", explain(&error)))
    }
}
