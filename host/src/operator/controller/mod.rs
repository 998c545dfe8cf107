//! What the leader does: it reports on policies, paces their rollouts, and keeps nodes in line.
//!
//! Pacing is a decision about all of a policy's workloads at once, so there is one pass over the caches
//! whenever something changes, rather than a reconciliation for each object.

mod nodes;
mod nudge;
mod report;
mod rollout;
mod workload_index;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::state::Shared;

/// Between passes, so that a burst of changes costs one.
const BREATH: Duration = Duration::from_millis(100);
/// Timeouts and retries are noticed at least this often.
const TICK: Duration = Duration::from_secs(1);

/// Ends only if one of its parts does, which makes the replica start a new term.
pub async fn run(shared: Arc<Shared>) {
    let mut parts = JoinSet::new();
    parts.spawn(rollout::run(shared.clone()));
    parts.spawn(nodes::run(shared));
    parts.join_next().await;
}

async fn next_pass(changes: &mut tokio::sync::watch::Receiver<()>) {
    tokio::time::sleep(BREATH).await;
    let _ = tokio::time::timeout(TICK, changes.changed()).await;
}
