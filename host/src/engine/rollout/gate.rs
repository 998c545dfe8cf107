//! The gate: whether a workload that exists gets a policy's changed edits. Every path asks [`PolicyGate::decide`].

use crate::engine::assess::Hold;
use crate::policy::Policy;
use crate::policy::rollout_status::{EditsDigest, InFlight, Phase, RolloutStatus};
use crate::policy::spec::Downtime;
use crate::policy::status::Reason;
use crate::workload::WorkloadKey;

/// One policy's gate, as its status has it.
#[derive(Clone, Copy)]
pub struct PolicyGate<'a> {
    pub policy: &'a Policy,
    /// Absent until the controller has looked at this revision of the policy.
    pub rollout: Option<&'a RolloutStatus>,
    pub canaries: &'a [WorkloadKey],
    pub is_halted: bool,
}

#[derive(Clone, Copy)]
pub enum Occasion {
    Step(StepOccasion),
    Deploy,
    ReplacementPod,
}

#[derive(Clone, Copy)]
pub struct StepOccasion {
    /// Whether the workload would join the trial, and the canaries.
    pub joins_trial: bool,
    pub joins_canaries: bool,
    /// It is unhealthy, and the step only takes edits off it.
    pub is_urgent_undo: bool,
    pub is_in_window: bool,
}

pub struct GateQuery<'a> {
    pub workload: &'a WorkloadKey,
    pub slot: Option<&'a InFlight>,
    pub occasion: Occasion,
    /// What is known to stand against a step.
    pub findings: &'a [Hold],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Closed<'a> {
    pub reason: Reason,
    pub why: &'a str,
}

/// Whether the gate also closes on a deploy or a replacement Pod that the edits would strand. Only the write itself
/// can show that. Where pools grow, one that has no node yet may take it.
pub fn minds_stranding(policy: &Policy) -> bool {
    policy.spec.rollout.check_fit && !policy.spec.rollout.pools_grow
}

impl From<Closed<'_>> for Hold {
    fn from(Closed { reason, why }: Closed) -> Self {
        Self { reason, why: why.to_owned() }
    }
}

impl PolicyGate<'_> {
    /// `None` if the gate is open.
    pub fn decide<'q>(&self, query: &GateQuery<'q>) -> Option<Closed<'q>> {
        use Phase::*;
        let GateQuery { workload, slot, occasion, findings } = *query;
        let (policy, settings) = (self.policy, &self.policy.spec.rollout);
        let step = if let Occasion::Step(step) = occasion { Some(step) } else { None };
        let is_put_back = matches!(occasion, Occasion::ReplacementPod)
            && slot.is_some_and(|slot| {
                matches!(slot.phase, Reverting | Reverted) && slot.earlier_pod_edits.is_some()
            });
        if step.is_none() && policy.is_strict() && !is_put_back {
            return None;
        }
        let turn = slot.filter(|slot| {
            matches!(slot.phase, Starting | RollingOut | Soaking)
                && slot.revision == policy.revision
        });
        // What the edits broke is mended at once, whoever else must wait.
        let is_mend = turn.is_some_and(|slot| slot.recovering);
        let is_urgent = is_mend || step.is_some_and(|step| step.is_urgent_undo);
        let closed = |reason, why| Some(Closed { reason, why });

        if self.is_halted && !is_urgent {
            return closed(Reason::RolloutHalted, "its rollout is halted");
        }
        if policy.is_paced() && !is_urgent {
            if settings.paused && (step.is_some() || turn.is_none()) {
                return closed(Reason::Paused, "its rollout is paused");
            }
            let Some(rollout) = self.rollout else {
                return closed(Reason::AwaitingTrial, "it has just changed");
            };
            let is_canary =
                self.canaries.contains(workload) || step.is_some_and(|step| step.joins_canaries);
            let is_on_trial =
                rollout.on_trial.contains(workload) || step.is_some_and(|step| step.joins_trial);
            if rollout.needs_approval && !is_canary && turn.is_none() {
                return closed(Reason::AwaitingApproval, "its rollout awaits approval");
            } else if step.is_some_and(|step| !step.is_in_window) {
                return closed(Reason::OutsideWindow, "no window is open");
            } else if !rollout.soaked && !is_on_trial && turn.is_none() {
                return closed(Reason::AwaitingTrial, "its edits have yet to pass their trial");
            } else if step.is_none() && rollout.blocked.contains(workload, EditsDigest::NONE) {
                return closed(Reason::WouldBlock, "a rollout with its edits would not finish");
            }
        }
        let holds = |finding: &&Hold| match (finding.reason, step) {
            (_, None) => false,
            (Reason::WouldStrand, _) => settings.check_fit,
            (Reason::Denied, _) => true,
            (Reason::WouldBlock | Reason::Unchecked, _) => settings.check_fit && !is_urgent,
            (Reason::Unhealthy, _) => !is_urgent,
            (Reason::Downtime, _) => settings.downtime == Downtime::Hold && !is_mend,
            _ => !is_mend,
        };
        findings.iter().find(holds).and_then(|Hold { reason, why }| closed(*reason, why))
    }
}
