//! Decides which workloads hold a slot, and which are edited next.

use std::time::{Duration, Instant};

use super::Pass;
use super::memory::Stranding;
use crate::engine::impact::sync_state::SyncState;
use crate::engine::undo::Record;
use crate::operator::controller::workload_index::IndexedWorkload;
use crate::policy::status::{InFlight, PolicyStatus};
use crate::support::text::one_line;
use crate::support::time::{age, written};
use crate::workload::health::Health;
use jiff::Timestamp;

/// Edits that restart nothing need no slot, and go this many to a pass.
const FREE_STEPS: usize = 10;

impl Pass<'_> {
    /// Fills in the status, and returns the workloads to edit once it is stored.
    pub fn decide(
        &mut self,
        old: &PolicyStatus,
        status: &mut PolicyStatus,
        paced: bool,
        may_edit: bool,
    ) -> Vec<String> {
        let workloads = &self.workload_index.workloads;
        let index = self.index;
        let is_pending = |key: &str| {
            workloads.get(key).is_some_and(|workload| workload.sync_states[index].is_pending())
        };
        self.memory.forget_done(is_pending);
        let mut due = Vec::new();
        if paced {
            status.in_flight = old.in_flight.iter().filter_map(|slot| self.follow(slot)).collect();
            for InFlight { workload: key, .. } in &status.in_flight {
                if is_pending(key) && self.memory.hold(key, &workloads[key]).is_none() {
                    due.push(key.clone());
                }
            }
        }
        if paced && may_edit && !status.is_halted() {
            due.extend(self.start_more(&mut status.in_flight));
        }
        self.tally(old, status, paced);
        due.retain(|key| may_edit && !self.memory.is_cooling(key));
        due
    }

    /// Picks as many pending workloads as there is room for, with a slot for each that restarts.
    fn start_more(&mut self, slots: &mut Vec<InFlight>) -> Vec<String> {
        let workloads = &self.workload_index.workloads;
        let max_in_flight = self.policy.spec.rollout.max_in_flight as usize;
        // A workload that is unwell already would only halt the rollout for the others.
        let settled = workloads.iter().filter(|(_, workload)| workload.health == Health::Settled);
        let unwell = workloads.iter().filter(|(_, workload)| workload.health != Health::Settled);
        let mut free_steps = FREE_STEPS;
        let mut started = Vec::new();
        for (key, workload) in settled.chain(unwell) {
            let SyncState::Pending { restarts, .. } = *self.sync_state(workload) else { continue };
            let has_room = if restarts { slots.len() < max_in_flight } else { free_steps > 0 };
            let has_slot = slots.iter().any(|slot| slot.workload == *key);
            if !has_room || has_slot || self.memory.is_cooling(key) || self.is_held(key, workload) {
                continue;
            }
            if restarts {
                slots.push(InFlight {
                    workload: key.clone(),
                    revision: self.policy.revision.clone(),
                    since: written(Timestamp::now()),
                    ..Default::default()
                });
            } else {
                free_steps -= 1;
            }
            started.push(key.clone());
        }
        started
    }

    /// Makes the fit check, unless its last answer was a refusal on the same nodes a moment ago.
    fn is_held(&mut self, key: &str, workload: &IndexedWorkload) -> bool {
        let node_index = &self.workload_index.snapshot.nodes;
        let stranded = &mut self.memory.stranded;
        let is_known = stranded.get(key).is_some_and(|stranding| stranding.is_fresh(node_index));
        if self.policy.spec.rollout.check_fit && !is_known {
            if let Some(why) = self.workload_index.stranding(self.policy, workload) {
                let stranding =
                    Stranding { why, at: Instant::now(), node_index: node_index.clone() };
                stranded.insert(key.to_owned(), stranding);
            } else {
                stranded.remove(key);
            }
        }
        self.memory.hold(key, workload).is_some()
    }

    fn has_edited(&self, workload: &IndexedWorkload) -> bool {
        let record =
            Record::read(&workload.object(), &self.workload_index.policies).unwrap_or_default();
        record.current().iter().any(|entry| entry.policy == self.policy.name)
    }

    /// A slot's next state, or `None` when it is free again.
    fn follow(&mut self, slot: &InFlight) -> Option<InFlight> {
        let key = &slot.workload;
        let workload = self.workload_index.workloads.get(key)?;
        // A changed policy starts the clock again, and the workload keeps its slot, so it goes first.
        let is_changed = slot.revision != self.policy.revision;
        let since = if is_changed { written(Timestamp::now()) } else { slot.since.clone() };
        let recovering = slot.recovering || (is_changed && !slot.failure.is_empty());
        let is_pending = self.is_pending(workload);
        // Nothing more can be done for one that is back as its owner had it, or is denied now. One that still
        // has the edits keeps its slot, or any change to the policy would pass them on to the next.
        let is_denied = matches!(self.sync_state(workload), SyncState::Failed(..));
        if recovering && !is_pending && (is_denied || !self.has_edited(workload)) {
            return None;
        }
        let is_held = is_pending && !self.memory.is_cooling(key) && self.is_held(key, workload);
        let (detail, gave_up) = match (is_pending && !is_held, &workload.health) {
            (true, _) => {
                let cause = self.memory.attempts.get(key).map(|attempts| attempts.cause.as_str());
                (cause.unwrap_or("it has not been edited"), false)
            }
            (_, Health::Settled) => return None,
            _ if is_held && recovering => return None,
            (_, Health::Rolling(detail)) => (detail.as_str(), false),
            (_, Health::Failed(detail)) => (detail.as_str(), true),
        };
        let patience = Duration::from_secs(self.policy.spec.rollout.timeout_seconds.into());
        let failure = match (gave_up, age(&since, Timestamp::now()) > patience) {
            (true, _) => one_line(detail),
            (false, true) => {
                one_line(&format!("it is not healthy after {} s: {detail}", patience.as_secs()))
            }
            (false, false) => String::new(),
        };
        Some(InFlight {
            workload: key.clone(),
            revision: self.policy.revision.clone(),
            since,
            failure,
            recovering,
        })
    }
}
