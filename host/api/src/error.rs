//! Why a request failed, as the `Status` that clients expect.

use http::StatusCode;
use moorline_core::resource::ResourceType;
use moorline_core::text::printable;
use moorline_query::OptionError;
use moorline_store::storage::StorageError;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: StatusCode,
    reason: &'static str,
    message: String,
    details: Option<Box<Value>>,
}

impl ApiError {
    pub fn new(code: StatusCode, reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { code, reason, message: printable(message.as_ref()), details: None }
    }

    pub fn bad_request(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub fn unauthorized(message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "Unauthorized", message)
    }

    pub fn forbidden(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message)
    }

    pub fn not_found(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", message)
    }

    pub fn no_such_path() -> Self {
        Self::not_found("the server could not find the requested resource")
    }

    pub fn no_such_object(id: &ResourceType, name: &str) -> Self {
        Self::not_found(format!("{} {name:?} not found", id.qualified_name()))
            .with(json!({"name": name, "group": id.group, "kind": id.plural}))
    }

    pub fn not_allowed(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
    }

    pub fn not_acceptable(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::NOT_ACCEPTABLE, "NotAcceptable", message)
    }

    pub fn expired(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::GONE, "Expired", message)
    }

    pub fn too_many(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message).retried()
    }

    pub fn internal(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", message)
    }

    pub fn unavailable(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", message)
    }

    pub fn timeout(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", message)
    }

    /// client-go knows this error by its cause, and older releases by the cause's message.
    pub fn too_new() -> Self {
        let cause =
            json!({"reason": "ResourceVersionTooLarge", "message": "Too large resource version"});
        Self::timeout(
            "Too large resource version: this host has not issued it; list again without one",
        )
        .with(json!({"causes": [cause]}))
    }

    /// Asks clients to try again in a second, which most do by themselves.
    pub fn retried(self) -> Self {
        self.with(json!({"retryAfterSeconds": 1}))
    }

    pub fn retry_after(&self) -> Option<u64> {
        self.details.as_ref()?["retryAfterSeconds"].as_u64()
    }

    pub fn status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "reason": self.reason, "code": self.code.as_u16(),
        });
        if let Some(details) = &self.details {
            status["details"] = Value::clone(details);
        }
        status
    }

    fn with(self, details: Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }
}

impl From<OptionError> for ApiError {
    fn from(error: OptionError) -> Self {
        Self::bad_request(error.to_string())
    }
}

impl From<StorageError> for ApiError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Expired => Self::expired(
                "too old resource version: the resourceVersion or continue token is no longer in this \
                 host's history; list again without it",
            ),
            StorageError::TooNew => Self::too_new(),
            StorageError::BeforeHistory => Self::bad_request(error.to_string()),
            StorageError::Unfiltered | StorageError::Full(_) | StorageError::Unavailable(_) => {
                Self::unavailable(error.to_string()).retried()
            }
        }
    }
}
