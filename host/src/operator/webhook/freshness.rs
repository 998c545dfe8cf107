//! Keeps a review from being answered with a namespace or a lookup that is older than its sender's last write.
//!
//! One command may apply a ConfigMap and then its Deployment, and a watch need not have brought the first when
//! the second is reviewed. Under `existing: Never` nothing would put that right afterwards.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::timeout;

use super::review::Review;
use super::reviewer::{CATCH_UP, Reviewer};
use super::unanswered::Unanswered;
use crate::cluster::ApiError;
use crate::model::types::Namespace;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::workload::ownership::{controller_of, is_controller_manager};

/// Half of the webhook's usual timeout.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// What the API server has now.
    Live,
    /// What the watches have brought. It asks nothing of the API server.
    Watched,
}

impl Freshness {
    /// Controllers act on their own watches, and make Pods in bursts. So does whoever `repeats` a review.
    pub fn needed_by(reviewer: &Reviewer, review: &Review, repeats: bool) -> Self {
        let is_pod = review.object["kind"] == "Pod";
        let is_live = reviewer.installation().is_some_and(|own| own.username != review.username)
            && !is_controller_manager(&review.username)
            && !(is_pod && (repeats || controller_of(&review.object).is_some()));
        if is_live { Self::Live } else { Self::Watched }
    }

    /// One that the snapshot lacks was created a moment ago, and is always asked for.
    pub async fn namespace(
        self,
        reviewer: &Reviewer,
        snapshot: &ClusterSnapshot,
        name: &str,
    ) -> Result<Arc<Namespace>, ApiError> {
        let must_ask = self == Self::Live || !snapshot.namespaces.contains_key(name);
        let Some(cluster) = reviewer.api().filter(|_| must_ask) else {
            return Ok(snapshot.namespace(name));
        };
        let mut fresh = ClusterSnapshot::default();
        cluster.read_namespace(name, &mut fresh).await?;
        Ok(fresh.namespace(name))
    }

    /// The policies, once the lookups of those that `run` in this namespace have caught up.
    pub async fn policies(
        self,
        reviewer: &Reviewer,
        policies: Arc<PolicySet>,
        namespace: &Namespace,
        runs: impl Fn(&Policy) -> bool,
    ) -> Result<Arc<PolicySet>, Unanswered> {
        let Some(access) = &reviewer.cluster else { return Ok(policies) };
        let cluster = reviewer.api().filter(|_| self == Self::Live);
        if cluster.is_some() || !access.lookups.is_loaded() {
            let mut lookups = Vec::new();
            for policy in policies.all().iter().filter(|policy| !policy.spec.lookups.is_empty()) {
                if runs(policy) && policy.spec.r#match.reaches(namespace) {
                    lookups.extend(policy.spec.lookups.values());
                }
            }
            let waits = lookups
                .into_iter()
                .map(|one| access.lookups.catch_up(one, &namespace.name, cluster));
            let waits = Box::pin(try_join_all(waits.collect::<Vec<_>>()));
            let unread = |why| Unanswered::failed(format!("cannot read a policy's lookup: {why}"));
            match timeout(cluster.map_or(CATCH_UP, |_| PATIENCE), waits).await {
                Ok(caught_up) => _ = caught_up.map_err(|error| unread(error.message))?,
                Err(_) if cluster.is_some() => return Err(unread("its watch lags behind".into())),
                Err(_) => {}
            }
        }
        let latest = reviewer.policies.get().map(|loaded| loaded.serving.clone());
        // A Pod's review was read only as far as the earlier policies needed.
        let reads = policies.kinds().reads;
        let suits =
            |latest: &Arc<PolicySet>| reads.pod_details || !latest.kinds().reads.pod_details;
        Ok(latest.filter(suits).unwrap_or(policies))
    }
}
