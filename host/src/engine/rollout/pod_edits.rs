//! Keeps in the status which edits each workload's Pods have. A template has its record, but a Pod takes its trace
//! with it when it goes, just before its replacement needs that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::gate::minds_stranding;
use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::{EditRoute, WorkloadState, Workloads};
use crate::engine::write::RecordedEdit;
use crate::policy::rollout_status::{InFlight, Phase, PodEdits};
use crate::support::time::written;
use crate::workload::WorkloadKey;

/// A third of what etcd stores in one object.
const MAX_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PodEditsEntry<'a> {
    edits: &'a str,
    up_to_date: bool,
}

impl<'a> PolicyRollout<'a> {
    pub(super) fn listed_pod_edits(
        &self,
        workloads: &Workloads,
    ) -> HashMap<&'a WorkloadKey, &'a PodEdits> {
        let mut listed = HashMap::new();
        for entry in &self.stored.status.pod_edits {
            let youngest = entry.youngest.as_ref().and_then(|time| time.parse().ok());
            let is_same = |key: &&WorkloadKey| {
                youngest.is_none() || workloads.get(*key).map(WorkloadState::began) <= youngest
            };
            listed.extend(entry.workloads.iter().filter(is_same).map(|key| (key, entry)));
        }
        listed
    }

    /// What a new Pod may get in place of the policy's present edits.
    pub(super) fn holdable_edits(&self, key: &WorkloadKey) -> Option<Vec<RecordedEdit>> {
        let mut differing = self.stored.status.pod_edits.iter().filter(|entry| !entry.up_to_date);
        let entry = differing.find(|entry| entry.workloads.contains(key))?;
        (!self.policy.is_strict() && minds_stranding(self.policy))
            .then(|| serde_json::from_str(&entry.edits).unwrap_or_default())
    }

    /// `None` for a workload whose Pods neither have edits nor are due any.
    fn entry<'s>(
        &'s self,
        key: &WorkloadKey,
        workload: &'s WorkloadState,
        listed: Option<&'s PodEdits>,
    ) -> Option<PodEditsEntry<'s>> {
        let out_of_line = |edits| PodEditsEntry { edits, up_to_date: false };
        let is_same_revision = self
            .stored
            .status
            .rollout
            .as_ref()
            .is_some_and(|stored| stored.revision == self.policy.revision);
        let kept = listed.map(|listed| PodEditsEntry {
            edits: &listed.edits,
            up_to_date: listed.up_to_date && is_same_revision,
        });
        // A halt outlasts its workload, and says nothing of the Pods of one that is made again.
        let slot = self.slots.get(key).filter(|slot| !workload.is_successor_to(slot));
        // Until it has been healthy with the new edits, a replacement that is not its turn gets the old ones.
        let is_in_doubt = |slot: &&InFlight| match slot.phase {
            Phase::Starting | Phase::RollingOut if self.is_resumed(slot, workload) => false,
            Phase::Soaking | Phase::Watching | Phase::Relapsed => false,
            Phase::RollingOut | Phase::Deploying | Phase::Broken => !slot.has_been_healthy(),
            Phase::Starting => !(slot.superseded.is_some() && workload.has_all_pods()),
            _ => true,
        };
        if let Some(earlier) =
            slot.filter(is_in_doubt).and_then(|slot| slot.earlier_pod_edits.as_deref())
        {
            return Some(out_of_line(earlier));
        }
        let is_up_to_date =
            |state: &SyncState| matches!(state, SyncState::UpToDate | SyncState::Unrelated);
        let best = self.groups(workload).iter().max_by_key(|group| {
            (group.has_ready, is_up_to_date(&group.sync(self.id).state), group.oldest)
        });
        let Some(best) = best else {
            let is_older =
                self.state.since.parse().is_ok_and(|since| workload.facts.created < since);
            // No Pod has shown what it had, so a strict policy has nothing to put it back to.
            let has_none =
                is_older && self.sync(workload).state.is_matched() && !self.policy.is_strict();
            return kept.or(has_none.then(|| out_of_line("")));
        };
        let sync = best.sync(self.id);
        let found =
            PodEditsEntry { edits: sync.traced_text(), up_to_date: is_up_to_date(&sync.state) };
        match kept.filter(|kept| !best.has_ready && kept.edits != found.edits) {
            Some(kept) => Some(out_of_line(kept.edits)),
            None => Some(found).filter(|found| !(found.edits.is_empty() && found.up_to_date)),
        }
    }

    /// With whether some had no room.
    pub(super) fn pod_edits(&self, workloads: &Workloads) -> (Vec<PodEdits>, bool) {
        let listed = self.listed_pod_edits(workloads);
        let related = self
            .related
            .iter()
            .filter(|(_, workload)| self.edits_pods(workload))
            .map(|(key, _)| *key);
        let keys: BTreeSet<_> =
            related.chain(listed.keys().copied()).filter(|_| !self.policy.audits()).collect();
        let (mut all, mut bytes) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for (key, workload) in keys.into_iter().filter_map(|key| workloads.get_key_value(key)) {
            let is_edited = self.edits_pods(workload) && workload.facts.reach != EditRoute::Never;
            let Some(entry) =
                self.entry(key, workload, listed.get(key).copied()).filter(|_| is_edited)
            else {
                continue;
            };
            bytes += key.as_str().len()
                + 3
                + if all.contains_key(&entry) { 0 } else { entry.edits.len() * 5 / 4 + 90 };
            if bytes <= MAX_BYTES {
                all.entry(entry).or_default().push(key.clone());
            }
        }
        let stored =
            |(PodEditsEntry { edits, up_to_date }, keys): (PodEditsEntry, Vec<WorkloadKey>)| {
                let youngest =
                    keys.iter().map(|key| workloads[key].facts.created).max().map(written);
                PodEdits { edits: edits.to_owned(), up_to_date, youngest, workloads: keys }
            };
        (all.into_iter().map(stored).collect(), bytes > MAX_BYTES)
    }
}
