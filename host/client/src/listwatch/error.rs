//! The failures that a caller treats differently, whether they came as an HTTP status or inside a watch.

use moorline_core::text::{explain, printable};
use moorline_sdk::json::Json;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error("the member no longer has the history since that resource version")]
    Expired,
    #[error(
        "the member has not reached that resource version; it may have been restored from a backup"
    )]
    TooNew,
    #[error("the member does not serve it")]
    NotFound,
    #[error("{0}")]
    Forbidden(String),
    /// With any other status code.
    #[error("{1}")]
    Refused(u16, String),
    #[error("{0}")]
    Other(String),
}

impl SourceError {
    /// Reads a `Status`. Any other body is left unquoted: a gateway's error page may repeat our request's headers.
    pub(super) fn from_status(code: u16, status: Json<'_>) -> Self {
        let message = status.str("message").unwrap_or_default();
        let mut causes = status.at(&["details", "causes"]).into_iter().flat_map(Json::elements);
        let too_new = causes
            .any(|cause| cause.str("reason").as_deref() == Some("ResourceVersionTooLarge"))
            || message.contains("Too large resource version")
            || message.contains("required revision is a future revision");
        let described = match message.as_ref() {
            "" => format!("the member answered {code}"),
            message => printable(&format!("the member answered {code}: {message}")),
        };
        match code {
            _ if too_new => Self::TooNew,
            410 => Self::Expired,
            404 => Self::NotFound,
            403 => Self::Forbidden(described),
            _ => Self::Refused(code, described),
        }
    }

    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::NotFound | Self::Refused(405, _))
    }

    pub(super) fn malformed(what: &str) -> Self {
        Self::Other(format!("the member's answer {what}"))
    }
}

impl From<kube::Error> for SourceError {
    fn from(error: kube::Error) -> Self {
        Self::Other(match &error {
            kube::Error::Service(cause) => explain(cause.as_ref()),
            _ => explain(&error),
        })
    }
}
