//! A policy as it is stored, and whether the controller may act on it.

use std::sync::Arc;

use serde_json::Value;

use crate::engine::rollout::{Readiness, StoredRollout};
use crate::operator::policies::{LoadedPolicies, PolicyDocument, PolicyLoad};
use crate::operator::registration::Registered;
use crate::plugin::PolicyKind;
use crate::policy::Policy;
use crate::policy::status::PolicyStatus;

const FINALIZER: &str = "podloom.dev/undo";

pub struct StoredPolicy {
    pub document: Arc<PolicyDocument>,
    /// Absent while the loader or the registration is a moment behind. Its status then waits too.
    pub load: Option<Arc<PolicyLoad>>,
}

impl StoredPolicy {
    /// `registered` is absent where there is no webhook.
    pub fn new(
        document: Arc<PolicyDocument>,
        loaded: &LoadedPolicies,
        registered: Option<&Registered>,
    ) -> Self {
        let load = loaded.load_of(PolicyKind::Pod, &document.object);
        let load = load.and_then(|load| Registered::confirm(registered, load));
        Self { document, load }
    }

    /// As it is stored.
    pub fn status(&self) -> &PolicyStatus {
        &self.document.status
    }

    fn finalizers(&self) -> Vec<Value> {
        self.document.object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default()
    }

    fn has_finalizer(&self) -> bool {
        let all = self.document.object["metadata"]["finalizers"].as_array();
        all.into_iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    /// No edit is made before the finalizer is there to have it undone.
    fn readiness(&self) -> Readiness {
        match &self.load {
            // The loader learns only later that an expression has needed an object that has gone.
            Some(load) if load.not_ready.is_some() || load.lookup_history.trouble().is_some() => {
                Readiness::NotReady
            }
            Some(_) if self.has_finalizer() => Readiness::Ready,
            _ => Readiness::Arriving,
        }
    }

    pub fn rollout(&self) -> StoredRollout<'_> {
        StoredRollout {
            metadata: &self.document.object["metadata"],
            status: self.status(),
            readiness: self.readiness(),
        }
    }

    /// Its finalizers, if ours is to be added or removed. It stays until the undo is done.
    pub fn changed_finalizers(&self, policy: &Policy, status: &PolicyStatus) -> Option<Vec<Value>> {
        let mut finalizers = self.finalizers();
        match (
            self.has_finalizer(),
            policy.is_paced() && !(policy.retiring && status.has_nothing_to_undo()),
        ) {
            (true, false) => finalizers.retain(|finalizer| finalizer != FINALIZER),
            (false, true) if !policy.retiring => finalizers.push(FINALIZER.into()),
            _ => return None,
        }
        Some(finalizers)
    }
}
