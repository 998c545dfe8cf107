//! A request that failed.

use std::time::Duration;

use crate::support::error::{ErrorKind, Problem, causes};

/// Longer than the longest that an admission webhook may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(35);

/// A failed request. `code` is zero when there was no answer.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl ApiError {
    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 409 | 429 | 500..)
    }

    pub fn explain(self, what: impl std::fmt::Display) -> Problem {
        let kind = match self.code {
            401 | 403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            _ if self.is_transient() => ErrorKind::Unavailable,
            _ => ErrorKind::Input,
        };
        let problem = Problem::new(kind, format!("cannot {what}: {self}"));
        match (kind, self.code) {
            (ErrorKind::Forbidden, _) => problem.hint("use credentials that have this permission"),
            (_, 0) => {
                problem.hint("check that the cluster is reachable, as with `kubectl version`")
            }
            _ => problem,
        }
    }
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            Err(ApiError { code: status.code, message: status.message })
        }
        Ok(Err(error)) => Err(ApiError { code: 0, message: causes(&error) }),
        Err(_) => Err(ApiError { code: 0, message: format!("no answer within {TIMEOUT:?}") }),
    }
}
