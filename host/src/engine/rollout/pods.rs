//! A workload's live Pods, as far as a rollout goes by them.

use std::sync::Arc;

use jiff::Timestamp;

use super::sync_state::{PolicySync, SyncState, UNRELATED};
use crate::policy::PolicyId;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::running_pod::PodState;

/// For each policy that has to do with a Pod.
pub type PodSyncs = [(PolicyId, PolicySync)];

/// Pods that stand alike with every policy.
#[derive(Clone, Debug)]
pub struct AlikePods {
    syncs: Arc<PodSyncs>,
    pub has_ready: bool,
    pub oldest: Timestamp,
}

#[derive(Clone, Debug)]
pub struct ListedPod {
    pub name: String,
    pub state: PodState,
    syncs: Arc<PodSyncs>,
}

#[derive(Clone, Debug, Default)]
pub struct WorkloadPods {
    pub live: usize,
    pub ready: usize,
    /// Some have yet to be evaluated.
    pub is_outdated: bool,
    pub newest: Timestamp,
    /// The most restarts that any container has had.
    pub restarts: u32,
    /// The name of one that is marked as not to be disrupted.
    pub protected: Option<Box<str>>,
    /// The worst of each cause, with the time at which its Pod was made.
    pub troubles: Vec<(Timestamp, Diagnosis)>,
    pub groups: Vec<AlikePods>,
    /// Those that may have to be evicted, the unready ones first.
    pub listed: Vec<ListedPod>,
}

fn find(syncs: &PodSyncs, id: PolicyId) -> &PolicySync {
    syncs.iter().find(|(other, _)| *other == id).map_or(&UNRELATED, |(_, sync)| sync)
}

impl AlikePods {
    pub fn sync(&self, id: PolicyId) -> &PolicySync {
        find(&self.syncs, id)
    }

    pub(super) fn syncs(&self) -> &PodSyncs {
        &self.syncs
    }
}

impl ListedPod {
    pub fn sync(&self, id: PolicyId) -> &PolicySync {
        find(&self.syncs, id)
    }
}

impl WorkloadPods {
    /// `syncs` is absent for a Pod that has yet to be evaluated. `has_slot` says that its workload is in a rollout.
    pub fn add(
        &mut self,
        name: &str,
        pod: &PodState,
        syncs: Option<&Arc<PodSyncs>>,
        has_slot: bool,
    ) {
        self.live += 1;
        self.ready += usize::from(pod.is_ready);
        self.newest = self.newest.max(pod.created);
        self.restarts = self.restarts.max(pod.restarts);
        if pod.is_protected {
            self.protected.get_or_insert_with(|| name.into());
        }
        if let Some(trouble) = pod.trouble.as_deref() {
            let found = (pod.created, trouble.clone());
            match self.troubles.iter_mut().find(|(_, known)| known.cause == trouble.cause) {
                Some(known) if (known.1.is_final, known.0) < (trouble.is_final, pod.created) => {
                    *known = found
                }
                Some(_) => {}
                None => self.troubles.push(found),
            }
        }
        let Some(syncs) = syncs else { return self.is_outdated = true };
        match self.groups.iter_mut().find(|group| group.syncs == *syncs) {
            Some(group) => {
                group.has_ready |= pod.is_ready;
                group.oldest = group.oldest.min(pod.created);
            }
            None => {
                self.groups.reserve_exact(1);
                self.groups.push(AlikePods {
                    syncs: syncs.clone(),
                    has_ready: pod.is_ready,
                    oldest: pod.created,
                })
            }
        }
        let is_due = syncs
            .iter()
            .any(|(_, sync)| matches!(sync.state, SyncState::PodsOutOfLine { evicts: true, .. }));
        if has_slot || is_due || !pod.is_ready {
            let at = self.listed.partition_point(|other| other.state.is_ready <= pod.is_ready);
            self.listed.insert(
                at,
                ListedPod { name: name.to_owned(), state: pod.clone(), syncs: syncs.clone() },
            );
        }
    }
}
