//! How one workload stands with one policy, as a PolicyReport says it.

use std::borrow::Cow;

use serde::Serialize;

use super::policy_rollout::PolicyRollout;
use super::sync_state::SyncState;
use super::workload_state::WorkloadState;
use crate::policy::status::Reason;
use crate::workload::WorkloadKey;

/// From the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Grade {
    Error,
    Fail,
    Warn,
    Pass,
}

pub struct Standing<'a> {
    pub grade: Grade,
    pub message: Cow<'a, str>,
}

impl PolicyRollout<'_> {
    /// For each workload that the policy matches or has edits on.
    pub fn standings(&self) -> impl Iterator<Item = (&WorkloadKey, Standing<'_>)> {
        self.related
            .iter()
            .filter_map(|(key, workload)| Some((*key, self.standing(key, workload)?)))
    }

    fn standing<'s>(
        &'s self,
        key: &WorkloadKey,
        workload: &'s WorkloadState,
    ) -> Option<Standing<'s>> {
        let failed = self.slots.get(key).filter(|slot| slot.phase.has_failed());
        let (grade, message) = match (&self.sync(workload).state, failed) {
            (_, Some(slot)) => {
                (Grade::Fail, format!("it failed with the policy's edits: {}", slot.failure).into())
            }
            (SyncState::Unrelated, _) => return None,
            (SyncState::UpToDate, _) => (Grade::Pass, "it is in line with the policy".into()),
            (SyncState::Failed(Reason::Denied | Reason::WouldDeny, why), _) => {
                (Grade::Fail, Cow::Borrowed(&**why))
            }
            (SyncState::Failed(_, why), _) => (Grade::Error, Cow::Borrowed(&**why)),
            (SyncState::Pending { change, .. } | SyncState::PodsOutOfLine { change, .. }, _) => {
                let hold = (self.is_pending(key, workload) && self.policy.is_paced())
                    .then(|| self.hold(key, workload));
                let held = hold
                    .flatten()
                    .map(|hold| format!("; it is held: {}", hold.reason))
                    .unwrap_or_default();
                let change = if change.is_empty() { "only its record" } else { change };
                (Grade::Warn, format!("the policy would change {change}{held}").into())
            }
        };
        Some(Standing { grade, message })
    }
}
