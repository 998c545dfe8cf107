//! What `/readyz` and `/metrics` say.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::metrics::Metrics;
use super::policies::{LoadedPolicies, PolicyDocuments};
use crate::snapshot::ClusterSnapshot;
use crate::support::latest::Latest;

pub const POLICIES_PENDING: &str = "the policies are not loaded yet";
pub const SNAPSHOT_PENDING: &str = "namespaces, nodes and classes are not listed yet";

pub struct Probes {
    pub policies: Latest<LoadedPolicies>,
    pub snapshot: Latest<ClusterSnapshot>,
    /// Absent when serving policy files, which have no status.
    pub documents: Option<PolicyDocuments>,
    pub metrics: Arc<Metrics>,
    /// Why the replica has yet to be ready for the first time.
    pub awaited: Mutex<Option<String>>,
    pub has_certificate: Arc<AtomicBool>,
    pub leads: Arc<AtomicBool>,
    pub draining: AtomicBool,
}

impl Probes {
    pub fn readiness(&self) -> Result<(), String> {
        self.awaited.lock().clone().map_or(Ok(()), Err)?;
        self.policies.get().ok_or(POLICIES_PENDING)?;
        self.snapshot.get().ok_or(SNAPSHOT_PENDING)?;
        match (self.draining.load(SeqCst), self.has_certificate.load(SeqCst)) {
            (true, _) => Err("draining".to_owned()),
            (_, false) => Err("the API server does not trust a certificate yet".to_owned()),
            _ => Ok(()),
        }
    }

    pub fn render_metrics(&self) -> String {
        let loaded = self.policies.get().unwrap_or_default();
        self.metrics.render(self.leads.load(SeqCst), &loaded.loads, self.documents.as_ref())
    }
}
