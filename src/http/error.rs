//! The one shape of every error, and the one table from its code to its status.

use axum::{
    Extension, Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::{Id, Invalid, quoted},
    store,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = ErrorDetail)]
pub struct Error {
    /// Stable, for programs.
    #[schema(example = "rating_out_of_scale")]
    pub code: &'static str,
    #[schema(example = "row 3: rating 7 is outside the scale 1..5")]
    pub message: String,
    #[serde(skip)]
    retry_after: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: Error,
}

impl Error {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after: None }
    }

    pub fn not_found(what: &str, id: &Id) -> Self {
        Self::new("not_found", format!("there is no {what} {}", quoted(id.as_str())))
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    pub fn status(&self) -> StatusCode {
        match self.code {
            "unauthorized" => StatusCode::UNAUTHORIZED,
            "forbidden" => StatusCode::FORBIDDEN,
            "not_found" => StatusCode::NOT_FOUND,
            "method_not_allowed" => StatusCode::METHOD_NOT_ALLOWED,
            "request_timeout" => StatusCode::REQUEST_TIMEOUT,
            "no_saved_model" | "not_pinned" | "conflict" => StatusCode::CONFLICT,
            "body_too_large" => StatusCode::PAYLOAD_TOO_LARGE,
            "unsupported_media_type" => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "rate_limited" => StatusCode::TOO_MANY_REQUESTS,
            "internal" => StatusCode::INTERNAL_SERVER_ERROR,
            "unavailable" | "outcome_unknown" => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::new(invalid.code, invalid.message)
    }
}

impl From<store::Error> for Error {
    /// What the database said goes to the log alone, since a browser may be reading the answer.
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Invalid(invalid) => invalid.into(),
            store::Error::OutcomeUnknown => Self::new("outcome_unknown", error.to_string()),
            store::Error::Unavailable(_) => {
                tracing::debug!("{error}");
                Self::new("unavailable", "the database is down, busy or full; it is safe to repeat the request")
            }
            store::Error::Busy(cause) => Self::new("unavailable", cause),
            _ => {
                tracing::error!("{error}");
                Self::new("internal", "the store failed; the server's log has the cause")
            }
        }
    }
}

/// The error goes along as an extension, for the dashboard to show as a page.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, retry_after) = (self.status(), self.retry_after);
        let mut response = (status, Extension(self.clone()), Json(ErrorBody { error: self })).into_response();
        if let Some(seconds) = retry_after.or((status == StatusCode::SERVICE_UNAVAILABLE).then_some(1)) {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
