//! Starts the operator's parts, hands each what it needs, and stops them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::args::ServeArgs;
use super::certificates::CertificateKeeper;
use super::controller::{self, ControllerContext};
use super::fact_fetcher::FactFetcher;
use super::installation::Installation;
use super::loader::{Fetcher, Loader, LookupObjects};
use super::metrics::Metrics;
use super::policies::PolicyDocuments;
use super::probes::Probes;
use super::startup;
use super::tls::ServerCertificate;
use super::webhook::{self, ClusterAccess, Endpoints, Reviewer, SlowPool, Threads};
use crate::cluster::lease::Candidate;
use crate::cluster::watch_cache::ChangeSignal;
use crate::cluster::{LookupProgress, LookupWatches, follow_snapshot};
use crate::manifest::Source;
use crate::plugin::Catalog;
use crate::policy::lookups::visible;
use crate::snapshot::ClusterSnapshot;
use crate::support::cores;
use crate::support::error::{Context, Result};
use crate::support::latest::Latest;

pub fn serve(args: ServeArgs, catalog: Catalog) -> Result<()> {
    // The usual soft limit of 1,024 files would run out before the limit on connections is reached.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let workers = cores::available().min(4);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder
        .worker_threads(workers)
        .max_blocking_threads(24)
        .enable_all()
        .build()
        .cannot("start the server")?;
    let served = runtime.block_on(run(Arc::new(args), Arc::new(catalog)));
    // A plugin may still be compiling, and nothing is lost by not waiting for it. To shut the runtime down
    // would make the loops that have their own threads panic at their next timer.
    std::mem::forget(runtime);
    served
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await.cannot(format_args!("listen on {address}"))?;
    tracing::info!(address = %listener.local_addr().unwrap_or(address), "listening");
    Ok(listener)
}

/// With all that a policy may come to look up, and the metadata of every workload, since the policies can change.
fn snapshot_from_files(args: &ServeArgs) -> Result<ClusterSnapshot> {
    let mut snapshot = ClusterSnapshot::default();
    for source in Source::open_all(&args.context)? {
        source.each_document(|document| {
            for located in document.objects()?.iter().filter(|located| located.kind != "Secret") {
                snapshot.add_workload_metadata(located.view());
                snapshot.on_demand.store.add_scale(located.view(), "default");
                snapshot.looked_up.push(visible(located.to_object()).into());
            }
            snapshot.add_document(document, false)
        })?;
    }
    Ok(snapshot)
}

async fn run(args: Arc<ServeArgs>, catalog: Arc<Catalog>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).cannot("watch for signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).cannot("watch for signals")?;
    if let Some(url) = args.unreachable_url() {
        tracing::warn!(
            %url,
            listen = %args.listen,
            "--listen is a loopback address, so the API server cannot reach the webhook at this URL \
             unless something forwards to it; give --listen 0.0.0.0:PORT"
        );
    }
    let installation = match args.policies.is_empty() {
        true => Some(Arc::new(Installation::connect(&args).await?)),
        false => None,
    };
    let changes = ChangeSignal::new(());
    let documents = PolicyDocuments::default();
    let metrics = Arc::new(Metrics::new());
    let leads = Arc::new(AtomicBool::new(installation.is_none()));
    let progress = LookupProgress::default();
    let (snapshot, lookups) = match &installation {
        Some(installation) => {
            documents.follow(&installation.cluster, &changes);
            let watches = LookupWatches::new(&installation.cluster, &changes, progress.clone());
            (
                follow_snapshot(&installation.cluster, &installation.namespace, &changes),
                LookupObjects::Watched(watches),
            )
        }
        None => {
            let mut snapshot = snapshot_from_files(&args)?;
            let given = (!args.context.is_empty()).then(|| std::mem::take(&mut snapshot.looked_up));
            (Latest::of(snapshot), LookupObjects::Given(given))
        }
    };
    let access = installation
        .clone()
        .filter(|_| !args.no_webhook)
        .map(|installation| ClusterAccess::start(installation, progress));
    let uses_tls = args.tls_cert.is_some() || access.is_some();
    let certificate = uses_tls.then(|| ServerCertificate::new(&args)).transpose()?;
    let fetcher = Fetcher::new(catalog.clone(), leads.clone(), changes.clone());
    let policies = Loader::new(
        fetcher,
        lookups,
        snapshot.clone(),
        documents.clone(),
        metrics.clone(),
        changes.clone(),
    )
    .start(&args.policies)?;

    let probes = Arc::new(Probes {
        policies: policies.clone(),
        snapshot: snapshot.clone(),
        documents: installation.as_ref().map(|_| documents.clone()),
        metrics: metrics.clone(),
        awaited: installation
            .as_ref()
            .map(|_| "the chart and the CRDs are not checked yet".to_owned())
            .into(),
        has_certificate: Arc::new(AtomicBool::new(access.is_none())),
        leads: leads.clone(),
        draining: AtomicBool::new(false),
    });
    let facts = FactFetcher::new(
        &catalog.registry,
        installation.as_ref().map(|installation| installation.cluster.clone()),
        snapshot.get().map(|known| known.on_demand.store.clone()).unwrap_or_default(),
        changes.clone(),
    );
    let reviewer = Reviewer {
        facts: Some(facts.clone()),
        policies: policies.clone(),
        documents: documents.clone(),
        snapshot: snapshot.clone(),
        cluster: access.clone(),
        recent_pods: catalog.sandbox.reuses_results().then(Default::default),
        catalog,
        metrics: metrics.clone(),
        slow_pool: SlowPool::new()?,
    };
    let stop_serving = CancellationToken::new();
    let servers =
        start_servers(&args, certificate.as_ref(), &probes, reviewer, &stop_serving).await?;
    let keeper = certificate.map(|certificate| {
        let (metrics, is_trusted) = (metrics.clone(), probes.has_certificate.clone());
        CertificateKeeper { args: args.clone(), certificate, metrics, is_trusted }
    });
    let stop_leading = CancellationToken::new();
    let election = match installation {
        None => {
            if let Some(keeper) = keeper {
                tokio::spawn(keeper.maintain(None));
            }
            None
        }
        Some(installation) => {
            let context = ControllerContext {
                installation,
                documents,
                policies,
                snapshot,
                metrics,
                changes,
                facts,
                webhook: access,
                max_in_flight: args.max_in_flight.get(),
                policy_reports: args.policy_reports,
            };
            let joining =
                join_replicas(Arc::new(context), keeper, probes.clone(), stop_leading.clone());
            Some(tokio::spawn(joining))
        }
    };

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("draining");
    probes.draining.store(true, Ordering::SeqCst);
    stop_leading.cancel();
    let handover =
        tokio::time::timeout(Duration::from_secs(3), futures::future::join_all(election));
    let _ = tokio::join!(handover, tokio::time::sleep(args.drain_delay));
    stop_serving.cancel();
    servers.join_all().await;
    Ok(())
}

async fn start_servers(
    args: &ServeArgs,
    certificate: Option<&Arc<ServerCertificate>>,
    probes: &Arc<Probes>,
    reviewer: Reviewer,
    stop: &CancellationToken,
) -> Result<JoinSet<()>> {
    let mut servers = JoinSet::new();
    let endpoints = |reviewer| Endpoints { probes: probes.clone(), reviewer };
    if let Some(address) = args.metrics_listen {
        servers.spawn(webhook::serve(
            listen(address).await?,
            None,
            endpoints(None),
            None,
            stop.clone(),
        ));
    }
    let reviewer = (!args.no_webhook).then(|| Arc::new(reviewer));
    let threads = reviewer.as_ref().map(|_| Threads::start()).transpose()?;
    let tls = certificate.map(ServerCertificate::acceptor).transpose()?;
    servers.spawn(webhook::serve(
        listen(args.listen).await?,
        tls,
        endpoints(reviewer),
        threads,
        stop.clone(),
    ));
    Ok(servers)
}

/// Writes nothing to the cluster until that is fit for this version, and then stands for election until `stop`.
async fn join_replicas(
    context: Arc<ControllerContext>,
    keeper: Option<CertificateKeeper>,
    probes: Arc<Probes>,
    stop: CancellationToken,
) {
    let registrar = context.webhook.as_ref().map(|access| access.registrar.clone());
    let checked = startup::await_installation(&context.installation, registrar.is_some(), &probes);
    if stop.run_until_cancelled(checked).await.is_none() {
        return;
    }
    if let Some(keeper) = keeper {
        tokio::spawn(keeper.maintain(registrar));
    }
    let Installation { cluster, namespace, name, .. } = &*context.installation;
    let defers = || probes.awaited.lock().is_some();
    let candidate = Candidate::new(cluster, namespace, name, &defers);
    tokio::join!(
        stop.run_until_cancelled(startup::await_policies(&context.documents, &probes)),
        candidate.campaign(&probes.leads, &stop, || controller::run(context.clone())),
    );
}
