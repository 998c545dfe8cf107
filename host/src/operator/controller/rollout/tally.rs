//! Counts a policy's workloads into its status, and announces those in trouble.

use kube::runtime::events::EventType;

use super::Pass;
use crate::engine::impact::sync_state::SyncState;
use crate::operator::controller::report::Reporter;
use crate::policy::status::{ConditionType, FailureEntry, MAX_LISTED, PolicyStatus, Reason};
use crate::support::text::{count, one_line};

impl Pass<'_> {
    pub fn tally(&self, old: &PolicyStatus, status: &mut PolicyStatus, paced: bool) {
        let mut held = Vec::new();
        for (key, workload) in &self.workload_index.workloads {
            let sync_state = self.sync_state(workload);
            let trouble = match sync_state {
                SyncState::Failed(reason, message) => Some((*reason, message.to_string())),
                SyncState::Pending { .. } if paced => self.memory.hold(key, workload),
                _ => None,
            };
            status.matched += usize::from(sync_state.is_matched());
            status.up_to_date += usize::from(*sync_state == SyncState::UpToDate);
            status.pending += usize::from(sync_state.is_pending() && trouble.is_none());
            let Some((reason, message)) = trouble else { continue };
            let trouble =
                FailureEntry { object: key.clone(), reason: reason, message: one_line(&message) };
            status.failed += 1;
            if matches!(reason, Reason::Reverted | Reason::WouldStrand) {
                held.push(trouble);
            } else if status.failures.len() < MAX_LISTED {
                status.failures.push(trouble);
            }
        }
        set_halted(status, old);
        set_held(status, old, &held);
        status.failures.splice(..0, held);
        status.failures.truncate(MAX_LISTED);
    }

    /// One Event for each of the first workloads that fail, or that an audit would change.
    pub async fn announce(&mut self, reporter: &Reporter<'_>, status: &PolicyStatus) {
        let failing = status.failures.iter().map(|FailureEntry { object, reason, message }| {
            (object, EventType::Warning, *reason, message.as_str())
        });
        let workloads = &self.workload_index.workloads;
        let audited = workloads
            .iter()
            .filter(|(_, workload)| self.policy.audits() && self.is_pending(workload));
        let audited = audited.take(MAX_LISTED).map(|(key, _)| {
            (key, EventType::Normal, Reason::WouldChange, "enforced, it would change this template")
        });
        for (key, kind, reason, message) in failing.chain(audited).collect::<Vec<_>>() {
            if let Some(workload) = workloads.get(key)
                && self.memory.announced.insert(key.clone())
            {
                let note = format!("policy `{}`: {message}", self.policy.name);
                reporter.event(&workload.object(), kind, reason, &note).await;
            }
        }
    }
}

fn set_halted(status: &mut PolicyStatus, old: &PolicyStatus) {
    let Some(slot) = status.in_flight.iter().find(|slot| !slot.failure.is_empty()) else {
        return status.set_condition(
            old,
            (ConditionType::Halted, false),
            (Reason::NotHalted, ""),
            jiff::Timestamp::now(),
        );
    };
    let advice = match slot.workload.starts_with("StatefulSet/") {
        true => "correct or delete the policy, then delete the pod that is stuck",
        false => "correct or delete the policy to go on",
    };
    let why = format!("{}: {}; {advice}", slot.workload, slot.failure);
    status.set_condition(
        old,
        (ConditionType::Halted, true),
        (Reason::RolloutHalted, &why),
        jiff::Timestamp::now(),
    );
}

fn set_held(status: &mut PolicyStatus, old: &PolicyStatus, held: &[FailureEntry]) {
    let Some(FailureEntry { object, reason, message }) = held.first() else {
        return status.set_condition(
            old,
            (ConditionType::Held, false),
            (Reason::NoneHeld, ""),
            jiff::Timestamp::now(),
        );
    };
    let why = format!("{} held, such as {object}: {message}", count(held.len(), "workload"));
    status.set_condition(old, (ConditionType::Held, true), (*reason, &why), jiff::Timestamp::now());
}
