//! `podloom serve`.
//!
//! Every replica mirrors the cluster into [`state::Shared`], loads policies, and serves the webhook. The
//! one that holds the Lease also runs the controller.

mod args;
mod certificates;
pub mod controller;
mod loader;
mod metrics;
mod registration;
pub mod state;
mod tls;
pub mod webhook;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use args::ServeArgs;

use crate::cluster::{Cluster, lease, resources};
use crate::plugin::catalog::Catalog;
use crate::support::cores;
use crate::support::error::{Context, Problem, Result};
use state::{Live, Shared};
use tls::ServerCertificate;
use webhook::{Role, Threads};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

pub fn serve(args: ServeArgs, catalog: Catalog) -> Result<()> {
    // The usual soft limit of 1,024 files would run out before the limit on connections is reached.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let workers = cores::count().min(4);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder
        .worker_threads(workers)
        .max_blocking_threads(24)
        .enable_all()
        .build()
        .cannot("start the server")?;
    let served = runtime.block_on(run(args, catalog));
    // A plugin may still be compiling, and nothing is lost by not waiting for it.
    runtime.shutdown_background();
    served
}

/// Now, to the second, as Kubernetes writes times.
fn now() -> String {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default().to_string()
}

/// How long ago a written time was. One that cannot be read is long ago.
fn age(time: &str) -> Duration {
    let elapsed =
        |then: Timestamp| Timestamp::now().duration_since(then).try_into().unwrap_or_default();
    time.parse().map_or(Duration::MAX, elapsed)
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await.cannot(format_args!("listen on {address}"))?;
    tracing::info!(address = %listener.local_addr().unwrap_or(address), "listening");
    Ok(listener)
}

async fn connect(args: &ServeArgs) -> Result<Live> {
    let cluster = Cluster::connect(&args.connection).await?;
    // A nudge is known by the name that the API server gives us.
    let review =
        resources::of("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews");
    let answer = cluster
        .create(&review, json!({"apiVersion": review.api_version, "kind": review.kind}), false)
        .await;
    let answer = answer.map_err(|error| error.explain("reach the cluster"))?;
    let username = answer["status"]["userInfo"]["username"].as_str().unwrap_or("").to_owned();
    let of_pod =
        || std::fs::read_to_string(POD_NAMESPACE_FILE).ok().map(|name| name.trim().to_owned());
    let namespace =
        args.namespace.clone().or_else(of_pod).unwrap_or_else(|| "kube-system".to_owned());
    let mut excluded = args.exclude_namespace.clone();
    excluded.extend([namespace.as_str(), "kube-system", "kube-node-lease"].map(str::to_owned));
    excluded.sort();
    excluded.dedup();
    let is_arranged = args.webhook_url.is_some() || args.no_webhook || args.tls_cert.is_some();
    if !is_arranged && of_pod().is_none() && args.listen.ip().is_loopback() {
        return Err(Problem::input(
            "outside a cluster, the API server must be told where the webhook is",
        )
        .hint("give --webhook-url, or use --no-webhook, or serve policy files with -p"));
    }
    Ok(Live::new(cluster, username, namespace, excluded))
}

async fn run(args: ServeArgs, catalog: Catalog) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).cannot("watch for signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).cannot("watch for signals")?;
    let live = if args.policies.is_empty() { Some(connect(&args).await?) } else { None };
    let shared = Arc::new(Shared::new(args, catalog, live)?);
    let args = &shared.args;

    let uses_tls = args.tls_cert.is_some() || (shared.live.is_some() && !args.no_webhook);
    let identity = uses_tls.then(|| ServerCertificate::new(&shared)).transpose()?;
    loader::start(&shared)?;
    let (stop_serving, stop_leading) = (CancellationToken::new(), CancellationToken::new());
    let mut servers = Vec::new();
    let mut start_server = |listener, tls, role| {
        let server = webhook::serve(listener, tls, role, shared.clone(), stop_serving.clone());
        servers.push(tokio::spawn(server));
    };
    if let Some(address) = args.metrics_listen {
        start_server(listen(address).await?, None, Role::Probes);
    }
    let role = if args.no_webhook { Role::Probes } else { Role::Webhook(Threads::start()?) };
    let tls = identity.as_ref().map(ServerCertificate::acceptor).transpose()?;
    start_server(listen(args.listen).await?, tls, role);
    if let Some(identity) = identity {
        tokio::spawn(certificates::maintain(shared.clone(), identity));
    }
    state::follow_cluster(&shared);
    let election = tokio::spawn(lease::campaign(shared.clone(), stop_leading.clone()));

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("draining");
    shared.draining.store(true, Ordering::SeqCst);
    stop_leading.cancel();
    let _ = tokio::join!(
        tokio::time::timeout(Duration::from_secs(3), election),
        tokio::time::sleep(args.drain_delay)
    );
    stop_serving.cancel();
    futures::future::join_all(servers).await;
    Ok(())
}
