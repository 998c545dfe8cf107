//! What answering a review takes.

use std::sync::Arc;
use std::time::Duration;

use super::replicas::RecentPods;
use super::slow_pool::SlowPool;
use crate::cluster::{Cluster, LookupProgress, OwnerCache};
use crate::operator::fact_fetcher::FactFetcher;
use crate::operator::installation::Installation;
use crate::operator::metrics::Metrics;
use crate::operator::policies::{LoadedPolicies, PolicyDocuments};
use crate::operator::registration::{AdmissionHolds, Registrar};
use crate::plugin::Catalog;
use crate::policy::{self, Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::latest::Latest;

/// How long a review waits for the loader. A webhook's timeout may be as short as 1 s.
pub const CATCH_UP: Duration = Duration::from_millis(800);
const PAUSE: Duration = Duration::from_millis(25);

/// What a replica has to answer with.
pub struct CurrentPolicies {
    pub serving: Arc<PolicySet>,
    /// The outlines of the strict policies that are in force, and that it has yet to load.
    pub missing: Vec<Policy>,
}

pub struct Reviewer {
    pub policies: Latest<LoadedPolicies>,
    pub documents: PolicyDocuments,
    pub snapshot: Latest<ClusterSnapshot>,
    /// Absent when serving policy files.
    pub cluster: Option<ClusterAccess>,
    /// Absent where there is no runtime to fetch any.
    pub facts: Option<Arc<FactFetcher>>,
    pub catalog: Arc<Catalog>,
    pub metrics: Arc<Metrics>,
    pub slow_pool: SlowPool,
    /// Absent where no result is to be reused.
    pub recent_pods: Option<RecentPods>,
}

#[derive(Clone)]
pub struct ClusterAccess {
    pub registrar: Arc<Registrar>,
    pub holds: AdmissionHolds,
    pub owners: Arc<OwnerCache>,
    pub lookups: LookupProgress,
}

impl ClusterAccess {
    pub fn start(installation: Arc<Installation>, lookups: LookupProgress) -> Self {
        let owners = Arc::new(OwnerCache::start(&installation.cluster));
        let registrar = Arc::new(Registrar::new(installation));
        Self { holds: AdmissionHolds::start(registrar.clone()), registrar, owners, lookups }
    }
}

impl Reviewer {
    /// A policy is Ready once the leader has loaded it. Another replica may then still be compiling its plugins,
    /// and would admit a workload unedited.
    pub async fn current_policies(&self) -> Option<CurrentPolicies> {
        let mut waited = Duration::ZERO;
        loop {
            let ahead = self.documents.ahead_of(&*self.policies.get()?);
            if ahead.is_empty() || waited >= CATCH_UP {
                let outlines = ahead
                    .iter()
                    .flat_map(|document| policy::outline(&document.with_spec(), &mut Vec::new()));
                let missing = outlines.filter(Policy::is_strict).collect();
                return Some(CurrentPolicies {
                    serving: self.policies.get()?.serving.clone(),
                    missing,
                });
            }
            tokio::time::sleep(PAUSE).await;
            waited += PAUSE;
        }
    }

    pub fn installation(&self) -> Option<&Installation> {
        Some(&self.cluster.as_ref()?.registrar.installation)
    }

    pub fn api(&self) -> Option<&Cluster> {
        Some(&self.installation()?.cluster)
    }
}
