//! The policies as they are stored, and as they are loaded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::Value;

use crate::cluster::watch_cache::{self, ChangeSignal, WatchCache};
use crate::cluster::{Cluster, resources};
use crate::engine::rollout::{Gates, StoredGate};
use crate::plugin::PolicyKind;
use crate::policy::status::{ConditionType, PluginStatus, PolicyStatus, Reason};
use crate::policy::{LookupHistory, Policy, PolicySet};
use crate::workload::ObjectView;

/// A stored policy. Its spec and its status are kept apart, since as a `Value` they would be most of its size.
#[derive(Default, PartialEq)]
pub struct PolicyDocument {
    /// With null for those two.
    pub object: Value,
    /// As JSON text. Absent if it has none.
    spec: Option<Box<str>>,
    pub status: PolicyStatus,
    pub gate: Arc<StoredGate>,
}

impl PolicyDocument {
    pub fn new(mut object: Value) -> Arc<Self> {
        let status = PolicyStatus::of(&object);
        let spec = object.get_mut("spec").map(|spec| spec.take().to_string().into());
        object["status"] = Value::Null;
        object["metadata"]["managedFields"] = Value::Null;
        Arc::new(Self { object, spec, gate: StoredGate::of(&status).into(), status })
    }

    pub fn with_spec(&self) -> Value {
        let mut object = self.object.clone();
        if let Some(spec) = &self.spec {
            object["spec"] = serde_json::from_str(spec).unwrap_or_default();
        }
        object
    }
}

/// The documents of each kind of policy, by name.
#[derive(Clone, Default)]
pub struct PolicyDocuments {
    caches: [Arc<WatchCache<Arc<PolicyDocument>>>; 2],
    /// The [version](Self::version) that the loaded policies are known to follow.
    loaded: Arc<AtomicU64>,
}

impl PolicyDocuments {
    pub fn of(&self, kind: PolicyKind) -> &Arc<WatchCache<Arc<PolicyDocument>>> {
        &self.caches[usize::from(kind == PolicyKind::Node)]
    }

    /// Moves on whenever a document changes.
    pub fn version(&self) -> u64 {
        self.caches.iter().map(|cache| cache.version()).sum()
    }

    pub fn note_loaded(&self, version: u64) {
        self.loaded.store(version, SeqCst);
    }

    /// The SchedulingPolicies whose latest version the leader has reported on, and this replica has yet to load.
    pub fn ahead_of(&self, loaded: &LoadedPolicies) -> Vec<Arc<PolicyDocument>> {
        if self.loaded.load(SeqCst) == self.version() {
            return Vec::new();
        }
        let is_ahead = |document: &&Arc<PolicyDocument>| {
            let PolicyDocument { object, status, .. } = &***document;
            let is_ready =
                status.condition(ConditionType::Ready).is_some_and(|is| is.status == "True");
            object["metadata"]["generation"] == status.observed_generation
                && loaded.load_of(PolicyKind::Pod, object).is_none_or(|load| {
                    is_ready && matches!(load.not_ready, Some((Reason::Loading, _)))
                })
        };
        self.of(PolicyKind::Pod).read().values().filter(is_ahead).cloned().collect()
    }

    pub fn follow(&self, cluster: &Cluster, signal: &ChangeSignal) {
        let keep = |policy| Some(PolicyDocument::new(policy));
        for kind in PolicyKind::ALL {
            let resource = resources::policies(kind);
            tokio::spawn(self.of(kind).watch(
                cluster,
                resource,
                watch_cache::config(),
                signal,
                keep,
            ));
        }
    }
}

/// How one policy's loading went.
#[derive(Clone, Default)]
pub struct PolicyLoad {
    pub uid: String,
    pub generation: i64,
    /// What serves: the latest version, or else the last good one, or else one whose broken mutators fail.
    pub policy: Option<Arc<Policy>>,
    /// Why not, unless the latest version serves.
    pub not_ready: Option<(Reason, String)>,
    pub plugins: Vec<PluginStatus>,
    pub last_good: Option<Arc<Policy>>,
    /// What serves could not be loaded afresh, so a replica that starts now would not have it.
    pub serves_last_good: bool,
    pub lookup_history: LookupHistory,
    /// Changes whenever loading again could end otherwise.
    pub inputs: String,
}

impl PolicyLoad {
    /// Only evaluating workloads shows that a looked-up object is missed, so that can be news at any time.
    pub fn with_lookup_trouble(self) -> Self {
        match self.lookup_history.trouble().filter(|_| self.not_ready.is_none()) {
            Some(cause) => Self {
                not_ready: Some((Reason::LookupFailed, cause)),
                serves_last_good: true,
                ..self
            },
            None => self,
        }
    }
}

/// By kind and name.
pub type Loads = BTreeMap<(PolicyKind, String), Arc<PolicyLoad>>;

/// What the loader publishes.
#[derive(Clone, Default)]
pub struct LoadedPolicies {
    pub gates: Arc<Gates>,
    pub serving: Arc<PolicySet>,
    pub loads: Loads,
}

impl LoadedPolicies {
    /// How this very version of a policy loaded, once the loader has seen it.
    pub fn load_of(&self, kind: PolicyKind, document: &Value) -> Option<&Arc<PolicyLoad>> {
        let metadata = &document["metadata"];
        let load = self.loads.get(&(kind, ObjectView::of(document).name().to_owned()))?;
        (metadata["uid"] == load.uid && metadata["generation"] == load.generation).then_some(load)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_replica_is_behind_only_for_a_generation_that_the_leader_has_reported_on() {
        let load = PolicyLoad { uid: "u".into(), generation: 1, ..Default::default() };
        let loads = [((PolicyKind::Pod, "p".to_owned()), load.into())].into();
        let (loaded, documents) =
            (LoadedPolicies { loads, ..Default::default() }, PolicyDocuments::default());
        for (generation, observed, is_behind) in [(1, 1, false), (2, 1, false), (2, 2, true)] {
            let document = PolicyDocument::new(json!({
                "metadata": {"name": "p", "uid": "u", "generation": generation},
                "status": {"observedGeneration": observed},
            }));
            documents
                .of(PolicyKind::Pod)
                .replace_all([("p".to_owned(), document)].into(), &ChangeSignal::new(()));
            assert_eq!(
                !documents.ahead_of(&loaded).is_empty(),
                is_behind,
                "{generation} {observed}"
            );
        }
    }
}
