use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use sre_store::QueryError;

use super::model::Refusal;
use sre_control::Refused;

pub struct Error(pub StatusCode, pub String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, message.into())
    }

    pub fn not_found(what: impl std::fmt::Display) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no {what}"))
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(Refusal { error: self.1 })).into_response();
        match self.0 {
            StatusCode::UNAUTHORIZED => response.headers_mut().insert(
                header::WWW_AUTHENTICATE,
                header::HeaderValue::from_static("Bearer"),
            ),
            StatusCode::TOO_MANY_REQUESTS => {
                response.headers_mut().insert(header::RETRY_AFTER, 5.into())
            }
            _ => None,
        };
        response
    }
}

/// The cause goes to the log, and not to the client.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("a request failed: {error:#}");
        Self(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal error; see the daemon's log".into(),
        )
    }
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        let status = match refused {
            Refused::NoSilence(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::CONFLICT,
        };
        Self(status, refused.to_string())
    }
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Refused(why) => Self::invalid(why),
            QueryError::Store(error) => error.into(),
        }
    }
}

/// Gives the framework's own refusals the same shape as ours.
pub async fn as_json(response: Response) -> Response {
    let status = response.status();
    let is_json = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind == "application/json");
    if is_json || status.as_u16() < 400 {
        return response;
    }
    let body = axum::body::to_bytes(response.into_body(), 4096)
        .await
        .unwrap_or_default();
    let message = if body.is_empty() {
        status.to_string()
    } else {
        String::from_utf8_lossy(&body).into_owned()
    };
    Error(status, message).into_response()
}
