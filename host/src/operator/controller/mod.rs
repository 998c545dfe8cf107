//! What the leader does: it reports on policies, paces their rollouts, and keeps nodes in line.
//!
//! Pacing is a decision about all of a policy's workloads at once, so there is one pass over the caches
//! whenever something changes, rather than a reconciliation for each object.

mod context;
mod nodes;
mod nudge;
mod report;
mod rollout;
mod workload_index;

use std::sync::Arc;

use tokio::task::JoinSet;

pub use context::ControllerContext;

/// Ends only if one of its parts does, which makes the replica start a new term.
pub async fn run(context: Arc<ControllerContext>) {
    let mut parts = JoinSet::new();
    parts.spawn(rollout::run(context.clone()));
    parts.spawn(nodes::run(context));
    parts.join_next().await;
}
