//! Connections: accepting, limiting, TLS, HTTP and draining.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::Version;
use hyper::header::{CONNECTION, HeaderValue};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::answer::SMALL_REVIEW_BYTES;
use super::endpoints::{Endpoints, PATIENCE, respond};
use super::threads::Threads;

const MAX_CONNECTIONS: usize = 1024;
/// Longer than the API server keeps an idle connection, so that it is the one to close.
const IDLE: Duration = Duration::from_secs(120);
const DRAIN: Duration = Duration::from_secs(15);

struct Connection {
    endpoints: Endpoints,
    watcher: Watcher,
}

/// Serves until `stop`, then lets the requests under way finish. Without `threads`, connections stay on
/// the calling runtime.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    endpoints: Endpoints,
    threads: Option<Threads>,
    stop: CancellationToken,
) {
    let graceful = GracefulShutdown::new();
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        // Taken off this runtime, for the one that serves it to take on.
        let Ok(stream) = accepted.and_then(|(stream, _)| stream.into_std()) else {
            // Out of file descriptors, most likely, until some connection closes.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            endpoints.probes.metrics.review("shed", Duration::ZERO);
            continue;
        };

        let connection = Connection { endpoints: endpoints.clone(), watcher: graceful.watcher() };
        let tls = tls.clone();
        let task = async move {
            connection.open(stream, tls).await;
            drop(slot);
        };
        match &threads {
            None => _ = tokio::spawn(task),
            Some(threads) => threads.spawn(task),
        }
    }
    drop(listener);
    let _ = timeout(DRAIN, graceful.shutdown()).await;
}

impl Connection {
    async fn open(self, stream: std::net::TcpStream, tls: Option<TlsAcceptor>) {
        let _ = stream.set_nodelay(true);
        let stream = match TcpStream::from_std(stream) {
            Ok(stream) => stream,
            Err(error) => return tracing::warn!(%error, "cannot take on a connection"),
        };
        let Some(tls) = tls else { return self.converse(stream, PATIENCE).await };
        match timeout(PATIENCE, tls.accept(stream)).await {
            // The API server pools a connection that it has opened and then not needed, and uses it later.
            Ok(Ok(stream)) => self.converse(stream, IDLE).await,
            failed => tracing::debug!(cause = ?failed.map(Result::err), "a TLS handshake failed"),
        }
    }

    async fn converse(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        first_request_within: Duration,
    ) {
        let Self { endpoints, watcher } = self;
        let spoke = Arc::new(AtomicBool::new(false));
        let heard = spoke.clone();
        let service = hyper::service::service_fn(move |request| {
            heard.store(true, Relaxed);
            let endpoints = endpoints.clone();
            async move {
                let is_http1 = request.version() < Version::HTTP_2;
                let mut response = respond(&endpoints, request).await;
                // The API server keeps using a connection after the pod has left the Service, and does not
                // send a review again if that connection is closed under it.
                if is_http1 && endpoints.probes.draining.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(SMALL_REVIEW_BYTES);
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(IDLE)
            .max_concurrent_streams(256);
        let silence = async {
            sleep(first_request_within).await;
            if spoke.load(Relaxed) {
                std::future::pending().await
            }
        };
        tokio::select! {
            _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)) => {}
            () = silence => {}
        }
    }
}
