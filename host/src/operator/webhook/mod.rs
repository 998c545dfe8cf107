//! The HTTP server: connections, limits and routes.

mod admit;
mod lanes;
mod review;
mod sieve;
mod validate;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

pub use admit::nudge_manager;
pub use lanes::Lanes;

use super::state::Shared;
use review::Review;

const MAX_REVIEW_BYTES: usize = 16 << 20;
/// Reviews up to this size are parsed where they arrive. Larger ones draw on [`LARGE_BYTES`].
const SMALL_REVIEW_BYTES: usize = 64 << 10;
/// The most that large reviews may hold together.
static LARGE_BYTES: Semaphore = Semaphore::const_new(2 * MAX_REVIEW_BYTES);
const MAX_CONNECTIONS: usize = 1024;
/// For a handshake, a first request, or a body.
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it is the one to close.
const IDLE: Duration = Duration::from_secs(120);
const DRAIN: Duration = Duration::from_secs(15);

type Reply = Response<Full<Bytes>>;

/// Why a review gets no verdict. The API server then applies the webhook's failurePolicy.
#[derive(Debug)]
pub struct Unanswered(StatusCode, String);

impl Unanswered {
    fn unavailable(message: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, message.into())
    }
}

/// Serves until `stop`, then lets the requests under way finish. Without `admits` there are only the
/// health and metrics routes.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    admits: bool,
    shared: Arc<Shared>,
    stop: CancellationToken,
) {
    let (graceful, slots) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted else {
            // Out of file descriptors, most likely, until some connection closes.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            shared.metrics.review("shed", Duration::ZERO);
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (tls, shared, watcher) = (tls.clone(), shared.clone(), graceful.watcher());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, admits, shared, watcher).await,
                Some(tls) => match timeout(PATIENCE, tls.accept(stream)).await {
                    Ok(Ok(stream)) => converse(stream, admits, shared, watcher).await,
                    failed => {
                        tracing::debug!(cause = ?failed.map(Result::err), "a TLS handshake failed")
                    }
                },
            }
            drop(slot);
        });
    }
    drop(listener);
    let _ = timeout(DRAIN, graceful.shutdown()).await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    admits: bool,
    shared: Arc<Shared>,
    watcher: Watcher,
) {
    let spoke = Arc::new(AtomicBool::new(false));
    let heard = spoke.clone();
    let service = hyper::service::service_fn(move |request| {
        heard.store(true, Relaxed);
        let shared = shared.clone();
        async move { Ok::<_, Infallible>(route(&shared, request, admits).await) }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(SMALL_REVIEW_BYTES);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE).max_concurrent_streams(256);
    let silence = async {
        sleep(PATIENCE).await;
        if spoke.load(Relaxed) {
            std::future::pending().await
        }
    };
    tokio::select! {
        _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)) => {}
        () = silence => {}
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

fn plain(status: StatusCode, text: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

async fn route(shared: &Arc<Shared>, request: Request<Incoming>, admits: bool) -> Reply {
    match (request.uri().path(), request.method()) {
        (path @ ("/mutate" | "/validate"), &Method::POST) if admits => {
            let (started, validating) = (Instant::now(), path == "/validate");
            let (outcome, reply) = match answer(shared, request.into_body(), validating).await {
                Ok((outcome, body)) => (outcome, reply(StatusCode::OK, "application/json", body)),
                Err(Unanswered(status, message)) => {
                    tracing::debug!(%status, cause = message, "a review got no verdict");
                    (
                        if status.is_client_error() { "malformed" } else { "shed" },
                        plain(status, &format!("podloom: {message}")),
                    )
                }
            };
            shared.metrics.review(outcome, started.elapsed());
            reply
        }
        ("/mutate" | "/validate", _) if admits => {
            plain(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview")
        }
        ("/healthz", _) => plain(StatusCode::OK, "ok"),
        ("/readyz", _) => match shared.readiness() {
            Ok(()) => plain(StatusCode::OK, "ok"),
            Err(why) => plain(StatusCode::SERVICE_UNAVAILABLE, why),
        },
        ("/metrics", _) => reply(
            StatusCode::OK,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
            shared.metrics.render(shared),
        ),
        _ => plain(StatusCode::NOT_FOUND, "not found"),
    }
}

/// The body, and its share of [`LARGE_BYTES`].
async fn read_body(
    mut body: Incoming,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'static>>), Unanswered> {
    let too_large = || {
        Unanswered(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the review is larger than the limit of 16 MiB".into(),
        )
    };
    let announced = body.size_hint().lower() as usize;
    if announced > MAX_REVIEW_BYTES {
        return Err(too_large());
    }
    let (mut bytes, mut share) =
        (Vec::with_capacity(announced.min(SMALL_REVIEW_BYTES)), None::<SemaphorePermit>);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            Unanswered(StatusCode::BAD_REQUEST, format!("cannot read the review: {error}"))
        })?;
        let Ok(data) = frame.into_data() else { continue };
        if bytes.len() + data.len() > MAX_REVIEW_BYTES {
            return Err(too_large());
        } else if bytes.len() + data.len() > SMALL_REVIEW_BYTES {
            // Taken as bytes arrive, so that a client cannot hold the budget by announcing them.
            let more = LARGE_BYTES.try_acquire_many(data.len() as u32);
            let more = more.map_err(|_| {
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

async fn answer(
    shared: &Arc<Shared>,
    body: Incoming,
    validating: bool,
) -> Result<(&'static str, Vec<u8>), Unanswered> {
    let late = |_| {
        Unanswered(
            StatusCode::REQUEST_TIMEOUT,
            format!("the review did not arrive within {PATIENCE:?}"),
        )
    };
    let (bytes, share) = timeout(PATIENCE, read_body(body)).await.map_err(late)??;
    let review = match share {
        None => Review::parse(&bytes),
        Some(_) => shared.lanes.run(lanes::LARGE, move || Review::parse(&bytes)).await?,
    };
    let review = review.map_err(|cause| {
        Unanswered(StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {cause}"))
    })?;
    let uid = review.uid.clone();
    let verdict = match validating {
        true => validate::policy(shared, review).await?,
        false => admit::object(shared, review, share.is_some()).await?,
    };
    Ok((verdict.label(), verdict.encode(&uid)))
}
