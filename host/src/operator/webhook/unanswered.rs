//! A review that gets no answer.

use hyper::StatusCode;

/// Why a review gets no answer. The API server then applies the webhook's failurePolicy.
#[derive(Debug)]
pub struct Unanswered(pub StatusCode, pub String);

impl Unanswered {
    /// The API server shows the writer this message, as it does not for a 503.
    pub fn failed(message: String) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, message.into())
    }
}
