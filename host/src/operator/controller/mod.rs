//! What the leader does: it keeps the registration, reports on policies, paces their rollouts, and keeps nodes in line.
//!
//! Pacing is a decision about all of a policy's workloads at once, so there is one pass over the caches
//! whenever something changes, rather than a reconciliation for each object.

mod context;
mod nodes;
mod report;
mod rollout;

use std::sync::Arc;

use tokio::task::JoinSet;

pub use context::ControllerContext;

use super::registration::keep_registered;
use super::webhook::ClusterAccess;
use crate::support::latest::Latest;
use crate::support::own_thread::on_own_thread;

/// Ends only if one of its parts does, which makes the replica start a new term.
pub async fn run(context: Arc<ControllerContext>) {
    let mut parts = JoinSet::new();
    let registered = context.webhook.clone().map(|ClusterAccess { registrar, owners, .. }| {
        let (policies, registered) = (context.policies.clone(), Latest::default());
        parts.spawn(on_own_thread(keep_registered(
            registrar,
            owners,
            policies,
            registered.clone(),
            context.changes.clone(),
        )));
        registered
    });
    parts.spawn(on_own_thread(rollout::run(context.clone(), registered.clone())));
    parts.spawn(on_own_thread(nodes::run(context, registered)));
    parts.join_next().await;
}
