//! What the controller works with, and the rhythm of its passes.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use crate::cluster::watch_cache::ChangeSignal;
use crate::operator::fact_fetcher::FactFetcher;
use crate::operator::installation::Installation;
use crate::operator::metrics::Metrics;
use crate::operator::policies::{LoadedPolicies, PolicyDocuments};
use crate::operator::webhook::ClusterAccess;
use crate::snapshot::ClusterSnapshot;
use crate::support::latest::Latest;
use crate::support::memory::release_freed;

/// Between passes, so that a burst of changes costs one.
const PAUSE: Duration = Duration::from_millis(100);
/// After this long with nothing to do, the memory that the last pass freed is given back.
const QUIET: Duration = Duration::from_secs(1);

/// How soon the next pass is due if nothing changes.
#[derive(Clone, Copy)]
pub enum Urgency {
    /// The last one left work undone.
    Behind,
    /// Something may time out, or wait for a retry.
    Watching,
    /// Only a retry can be due.
    Idle { policies: usize },
}

pub struct ControllerContext {
    pub installation: Arc<Installation>,
    pub documents: PolicyDocuments,
    pub policies: Latest<LoadedPolicies>,
    pub snapshot: Latest<ClusterSnapshot>,
    pub facts: Arc<FactFetcher>,
    pub metrics: Arc<Metrics>,
    pub changes: ChangeSignal,
    /// Absent where there is no webhook to make the edits.
    pub webhook: Option<ClusterAccess>,
    /// How many workloads may be rolling out in the whole cluster.
    pub max_in_flight: usize,
    /// How many PolicyReports may be kept, if they are asked for.
    pub policy_reports: Option<usize>,
}

pub async fn next_pass(changes: &mut tokio::sync::watch::Receiver<()>, urgency: Urgency) {
    let patience = Duration::from_secs(match urgency {
        Urgency::Behind => 0,
        Urgency::Watching => 1,
        // A pass visits every policy, so the pause grows with them.
        Urgency::Idle { policies } => (5 + policies as u64 / 40).min(30),
    });
    tokio::time::sleep(PAUSE).await;
    let due = Instant::now() + patience;
    if matches!(urgency, Urgency::Idle { .. }) {
        match timeout(QUIET, changes.changed()).await {
            Ok(_) => return,
            Err(_) => release_freed(),
        }
    }
    let _ = timeout_at(due, changes.changed()).await;
}
