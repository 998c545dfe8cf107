//! The gates as every replica reads them from the policies' statuses.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::gate::{Closed, GateQuery, Occasion, PolicyGate};
use crate::engine::write::RecordedEdit;
use crate::policy::Policy;
use crate::policy::rollout_status::{Fingerprints, InFlight, PodEdits, RolloutStatus};
use crate::policy::status::PolicyStatus;
use crate::workload::WorkloadKey;

/// What admission needs of one policy's status.
#[derive(Default, PartialEq)]
pub struct StoredGate {
    rollout: Option<RolloutStatus>,
    canaries: Vec<WorkloadKey>,
    slots: Vec<InFlight>,
    pod_edits: HashMap<WorkloadKey, ListedEdits>,
}

#[derive(PartialEq)]
pub(super) struct ListedEdits {
    pub edits: Arc<[RecordedEdit]>,
    pub up_to_date: bool,
    pub youngest: Option<Timestamp>,
}

/// By the policy's name. Where policies are served from files there is no controller, and every gate is open.
#[derive(Default, PartialEq)]
pub struct Gates(Option<HashMap<String, Arc<StoredGate>>>);

impl StoredGate {
    pub fn of(status: &PolicyStatus) -> Self {
        let mut pod_edits = HashMap::new();
        for PodEdits { edits, up_to_date, youngest, workloads } in &status.pod_edits {
            let edits: Arc<[_]> = serde_json::from_str(edits).unwrap_or_default();
            let youngest = youngest.as_ref().and_then(|time| time.parse().ok());
            let listed = || ListedEdits { edits: edits.clone(), up_to_date: *up_to_date, youngest };
            pod_edits.extend(workloads.iter().map(|workload| (workload.clone(), listed())));
        }
        let failed = status.watched.iter().filter(|slot| slot.phase.has_failed());
        // What only the controller reads is left out, so that a change to it voids no reused answer.
        let pared = |rollout| RolloutStatus { pending: Fingerprints::default(), ..rollout };
        let slot = |slot: &InFlight| InFlight { detail: String::new(), ..slot.clone() };
        Self {
            rollout: status.rollout.clone().map(pared),
            canaries: status.canaries.clone(),
            slots: status.in_flight.iter().chain(failed).map(slot).collect(),
            pod_edits,
        }
    }
}

impl Gates {
    pub fn of(stored: impl IntoIterator<Item = (String, Arc<StoredGate>)>) -> Self {
        Self(Some(stored.into_iter().collect()))
    }

    pub(super) fn has_controller(&self) -> bool {
        self.0.is_some()
    }

    fn get(&self, policy: &str) -> Option<&StoredGate> {
        self.0.as_ref()?.get(policy).map(Arc::as_ref)
    }

    /// Absent while the status is about another revision.
    pub(super) fn rollout(&self, policy: &Policy) -> Option<&RolloutStatus> {
        self.get(&policy.name)?
            .rollout
            .as_ref()
            .filter(|rollout| rollout.revision == policy.revision)
    }

    pub(super) fn is_halted(&self, policy: &Policy) -> bool {
        self.get(&policy.name).is_some_and(|gate| gate.slots.iter().any(|slot| slot.phase.halts()))
    }

    pub(super) fn has_failed(&self, workload: &WorkloadKey) -> bool {
        let mut slots = self.0.iter().flatten().flat_map(|(_, gate)| &gate.slots);
        slots.any(|slot| slot.workload == *workload && slot.phase.is_down())
    }

    pub(super) fn pod_edits(&self, policy: &str, workload: &WorkloadKey) -> Option<&ListedEdits> {
        self.get(policy)?.pod_edits.get(workload)
    }

    /// The names of the policies that list the workload's Pods.
    pub(super) fn listing(&self, workload: &WorkloadKey) -> impl Iterator<Item = &String> {
        self.0
            .iter()
            .flatten()
            .filter(|(_, gate)| gate.pod_edits.contains_key(workload))
            .map(|(name, _)| name)
    }

    pub(super) fn slot(&self, policy: &Policy, workload: &WorkloadKey) -> Option<&InFlight> {
        self.get(&policy.name)?.slots.iter().find(|slot| slot.workload == *workload)
    }

    pub(super) fn decide<'q>(
        &'q self,
        policy: &Policy,
        workload: &'q WorkloadKey,
        occasion: Occasion,
    ) -> Option<Closed<'q>> {
        self.0.as_ref()?;
        let stored = self.get(&policy.name);
        let gate = PolicyGate {
            policy,
            rollout: self.rollout(policy),
            canaries: stored.map_or(&[], |stored| &stored.canaries),
            is_halted: self.is_halted(policy),
        };
        let slot = self.slot(policy, workload);
        gate.decide(&GateQuery { workload, slot, occasion, findings: &[] })
    }
}
