//! The routes, and the limits on a request's body.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::answer::{Answer, ReviewKind, SMALL_REVIEW_BYTES, answer};
use super::facts::fact_wait;
use super::reviewer::Reviewer;
use super::unanswered::Unanswered;
use crate::operator::probes::Probes;
use crate::operator::registration::MUTATE_ROUTE;

const MAX_REVIEW_BYTES: usize = 16 << 20;
/// The most that large reviews may hold together.
static LARGE_BYTES: Semaphore = Semaphore::const_new(2 * MAX_REVIEW_BYTES);
/// For a handshake, a first request, or a body.
pub const PATIENCE: Duration = Duration::from_secs(10);

type Reply = Response<Full<Bytes>>;

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

fn plain(status: StatusCode, text: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

#[derive(Clone)]
pub struct Endpoints {
    pub probes: Arc<Probes>,
    /// Absent on a listener that serves only the probes.
    pub reviewer: Option<Arc<Reviewer>>,
}

pub async fn respond(
    Endpoints { probes, reviewer }: &Endpoints,
    request: Request<Incoming>,
) -> Reply {
    let path = request.uri().path();
    let secret =
        path.strip_prefix(MUTATE_ROUTE).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let route = if secret.is_some() { MUTATE_ROUTE } else { path };
    match (route, reviewer) {
        (MUTATE_ROUTE | "/validate", Some(_)) if request.method() != Method::POST => {
            plain(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview")
        }
        (MUTATE_ROUTE, Some(reviewer)) => {
            let secret = secret.unwrap_or_default();
            let is_believed = match &reviewer.cluster {
                Some(access) => access.registrar.believes(secret).await,
                None => secret.is_empty(),
            };
            let kind = if is_believed { ReviewKind::Mutate } else { ReviewKind::Unregistered };
            review(reviewer, kind, request).await
        }
        ("/validate", Some(reviewer)) => review(reviewer, ReviewKind::Validate, request).await,
        ("/healthz", _) => plain(StatusCode::OK, "ok"),
        ("/readyz", _) => match probes.readiness() {
            Ok(()) => plain(StatusCode::OK, "ok"),
            Err(why) => plain(StatusCode::SERVICE_UNAVAILABLE, &why),
        },
        ("/metrics", _) => reply(
            StatusCode::OK,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
            probes.render_metrics(),
        ),
        _ => plain(StatusCode::NOT_FOUND, "not found"),
    }
}

async fn review(
    reviewer: &Arc<Reviewer>,
    review_kind: ReviewKind,
    request: Request<Incoming>,
) -> Reply {
    let started = Instant::now();
    let (deadline, body) = (started + fact_wait(request.uri().query()), request.into_body());
    let answered = match timeout(PATIENCE, read_body(body)).await {
        Ok(Ok((bytes, _share))) => answer(reviewer, review_kind, bytes, deadline).await,
        Ok(Err(unanswered)) => Err(unanswered),
        Err(_) => Err(Unanswered(
            StatusCode::REQUEST_TIMEOUT,
            format!("the review did not arrive within {PATIENCE:?}"),
        )),
    };
    let (outcome, reply) = match answered {
        Ok(Answer { outcome, body }) => (outcome, reply(StatusCode::OK, "application/json", body)),
        Err(Unanswered(status, message)) => {
            tracing::debug!(%status, cause = message, "a review got no verdict");
            let outcome = if status.is_client_error() { "malformed" } else { "shed" };
            (outcome, plain(status, &format!("podloom: {message}")))
        }
    };
    reviewer.metrics.review(outcome, started.elapsed());
    reply
}

/// The body, and its share of [`LARGE_BYTES`].
async fn read_body(
    mut body: Incoming,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'static>>), Unanswered> {
    let too_large = || {
        let message = "the review is larger than the limit of 16 MiB";
        Unanswered(StatusCode::PAYLOAD_TOO_LARGE, message.into())
    };
    let announced = body.size_hint().lower() as usize;
    if announced > MAX_REVIEW_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(announced.min(SMALL_REVIEW_BYTES));
    let mut share = None::<SemaphorePermit>;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            Unanswered(StatusCode::BAD_REQUEST, format!("cannot read the review: {error}"))
        })?;
        let Ok(data) = frame.into_data() else { continue };
        if bytes.len() + data.len() > MAX_REVIEW_BYTES {
            return Err(too_large());
        } else if bytes.len() + data.len() > SMALL_REVIEW_BYTES {
            // Taken as bytes arrive, so that a client cannot hold the budget by announcing them.
            let more = LARGE_BYTES.try_acquire_many(data.len() as u32).map_err(|_| {
                Unanswered::unavailable("overloaded: too many large reviews at once")
            })?;
            match &mut share {
                Some(share) => share.merge(more),
                None => share = Some(more),
            }
        }
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, share))
}
