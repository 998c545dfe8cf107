//! Elects the replica that runs the controller.
//!
//! Expiry is judged by this process's own clock, from when it last saw the Lease change, so the replicas'
//! clocks need not agree. Should two ever lead at once, the resourceVersion on each status write still
//! keeps them within `maxInFlight`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::Cluster;
use super::error::ApiError;
use super::resources;

const DURATION: Duration = Duration::from_secs(15);
/// A leader that has not renewed for this long steps down, well before another may step up.
const GIVE_UP: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_secs(1);
/// The head start that a replica which defers gives the others.
const DEFERRAL: Duration = Duration::from_secs(5);

pub struct Candidate<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    name: &'a str,
    identity: String,
    /// Whether any other replica had better lead.
    defers: &'a (dyn Fn() -> bool + Sync),
    /// The Lease's spec as last seen, and since when it has been so.
    seen: (Value, Instant),
}

impl<'a> Candidate<'a> {
    pub fn new(
        cluster: &'a Cluster,
        namespace: &'a str,
        name: &'a str,
        defers: &'a (dyn Fn() -> bool + Sync),
    ) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "podloom".to_owned());
        let identity =
            format!("{host}_{}_{}", std::process::id(), Timestamp::now().subsec_nanosecond());
        Self { cluster, namespace, name, identity, defers, seen: (Value::Null, Instant::now()) }
    }

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        self.cluster.get(&resources::leases(), Some(self.namespace), self.name).await
    }

    /// Takes or renews the Lease. False when another holds it.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let cluster = self.cluster;
        let resource = resources::leases();
        let now = format!("{:.6}", Timestamp::now());
        let mut spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "renewTime": now,
        });
        let Some(lease) = self.read().await? else {
            let metadata = json!({"name": self.name, "namespace": self.namespace});
            let lease = json!({"metadata": metadata, "spec": spec});
            return cluster.create(&resource, lease, false).await.map(|_| true);
        };
        if lease["spec"] != self.seen.0 {
            self.seen = (lease["spec"].clone(), Instant::now());
        }
        let deferral = if (self.defers)() { DEFERRAL } else { Duration::ZERO };
        let wait = |holder: &str| if holder.is_empty() { deferral } else { DURATION + deferral };
        match lease["spec"]["holderIdentity"].as_str().unwrap_or("") {
            holder if holder == self.identity => {}
            holder if self.seen.1.elapsed() >= wait(holder) => spec["acquireTime"] = now.into(),
            _ => return Ok(false),
        }
        cluster.amend(&resource, &lease, json!({"spec": spec})).await.map(|_| true)
    }

    async fn acquire(&mut self) {
        loop {
            match timeout(GIVE_UP, self.claim()).await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) if !error.is_transient() => {
                    tracing::warn!(%error, "cannot take the Lease");
                    sleep(GIVE_UP).await;
                }
                _ => sleep(RETRY).await,
            }
        }
    }

    /// Returns when the Lease is lost.
    async fn hold(&mut self) {
        loop {
            sleep(RENEW).await;
            let renewal = async {
                loop {
                    match self.claim().await {
                        Ok(held) => return held,
                        Err(_) => sleep(RETRY).await,
                    }
                }
            };
            if timeout(GIVE_UP - RENEW, renewal).await != Ok(true) {
                return;
            }
        }
    }

    async fn release(&self) {
        if let Ok(Some(lease)) = self.read().await
            && lease["spec"]["holderIdentity"] == self.identity
        {
            let patch = json!({"spec": {"holderIdentity": null}});
            let _ = self.cluster.amend(&resources::leases(), &lease, patch).await;
        }
    }

    /// Runs `lead` whenever this replica holds the Lease, until `stop`. `leads` shows whether it does.
    pub async fn campaign<Term: Future<Output = ()> + Send + 'static>(
        mut self,
        leads: &AtomicBool,
        stop: &CancellationToken,
        lead: impl Fn() -> Term,
    ) {
        let terms = async {
            loop {
                self.acquire().await;
                tracing::info!(identity = self.identity, "leading");
                leads.store(true, SeqCst);
                // A task of its own, so that a long pass cannot delay a renewal. Dropping the set ends it.
                let mut term = tokio::task::JoinSet::new();
                term.spawn(lead());
                tokio::select! {
                    () = self.hold() => {}
                    _ = term.join_next() => {}
                }
                leads.store(false, SeqCst);
                tracing::warn!("no longer leading");
            }
        };
        stop.run_until_cancelled(terms).await;
        self.release().await;
    }
}

/// What the Leases of this name, in any namespace, say of the operator.
#[derive(Debug, PartialEq)]
pub enum Leadership {
    Held,
    /// With the time at which it was last renewed.
    Lapsed(String),
    Absent,
}

/// A Lease that looks lapsed is watched for one more renewal, since it may be changing hands, or this
/// machine's clock may be ahead.
pub async fn leadership(cluster: &Cluster, name: &str) -> Result<Leadership, ApiError> {
    let read = || async {
        let (params, mut specs) =
            (ListParams::default().fields(&format!("metadata.name={name}")), Vec::new());
        let keep = |mut lease: Value| specs.push(lease["spec"].take());
        cluster.list_in(&resources::leases(), None, params, keep).await.map(|()| specs)
    };
    let renewed = |spec: &Value| spec["renewTime"].as_str()?.parse::<Timestamp>().ok();
    let is_held = |spec: &Value| {
        spec["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty())
            && renewed(spec).is_some_and(|at| at > Timestamp::now() - DURATION)
    };
    let (first, started) = (read().await?, Instant::now());
    let Some(last) = first.iter().filter_map(renewed).max() else { return Ok(Leadership::Absent) };
    let mut specs = first;
    while !specs.iter().any(|spec| is_held(spec) || renewed(spec) > Some(last)) {
        if started.elapsed() > RENEW + RETRY {
            return Ok(Leadership::Lapsed(format!("{last:.0}")));
        }
        sleep(RETRY / 2).await;
        specs = read().await?;
    }
    Ok(Leadership::Held)
}
