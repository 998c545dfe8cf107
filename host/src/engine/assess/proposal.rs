//! A change to one template, and what its rollout comes to in the cluster as it is.

use super::admitted::AdmittedPods;
use super::blame::Suspects;
use super::change::{ChangeSide, assess};
use super::unchecked::Unchecked;
use super::verdict::{Assessment, Hold, PlanVerdict};
use crate::engine::simulation::{
    Caution, Forecast, NewPod, NodeSource, Simulator, Stall, WorkloadRollout,
};
use crate::policy::Policy;
use crate::policy::status::Reason;
use crate::support::text::count;
use crate::workload::Template;
use crate::workload::strategy::Strategy;

pub struct Proposal {
    /// As its Pods are admitted.
    before: Template,
    after: Template,
    pub rollout: WorkloadRollout,
    /// For empty nodes.
    pub assessment: Assessment,
    suspects: Suspects,
    /// Absent where the verdict is settled without playing.
    pod: Option<NewPod>,
}

impl Proposal {
    /// `due` are the Paced policies that the change brings up to date on this workload. One whose edits it takes
    /// back no longer matches, but still says whether pools grow.
    pub fn new(
        before: &AdmittedPods,
        after: &AdmittedPods,
        due: &[&Policy],
        mut rollout: WorkloadRollout,
    ) -> Self {
        let snapshot = after.snapshot;
        let matched = after.outcomes().flat_map(|outcome| &outcome.matched);
        rollout.pools_grow =
            matched.chain(due).any(|policy| policy.spec.rollout.pools_grow && !policy.audits());
        let side = |pods| ChangeSide { pods, volumes: &rollout.volumes.reach };
        let (mut assessment, fit) = assess(side(before), side(after));
        let is_open = matches!(assessment.verdict, PlanVerdict::Fits | PlanVerdict::LosesNodes);
        if is_open {
            assessment.unchecked = Unchecked::of(snapshot, &rollout, &after.pod, &fit);
        } else if assessment.verdict != PlanVerdict::Denied {
            assessment.unchecked.extend(Unchecked::of_growth(snapshot));
        }
        Self {
            pod: is_open.then(|| NewPod::with_fit(snapshot, &rollout, &after.pod, "(new)", fit)),
            suspects: after.suspects(before),
            before: before.pod.clone(),
            after: after.pod.clone(),
            rollout,
            assessment,
        }
    }

    /// For a workload that a policy matches whose plugin could not be run.
    pub(super) fn settle_as_unknown(&mut self, policy: &str, plugin: &str) {
        self.pod = None;
        self.assessment = Assessment {
            verdict: PlanVerdict::Unknown,
            reason: Some(format!(
                "the installed policy `{policy}` matches it, and its plugin `{plugin}` is not at hand"
            )),
            cause: None,
            next_step: Some("give that plugin with --plugin-dir".to_owned()),
            unchecked: Vec::new(),
            ..self.assessment.clone()
        };
    }

    /// Why a rollout to this template would be blocked, if it would.
    fn stall_with(&self, simulator: &mut Simulator, template: &Template) -> Option<Stall> {
        let pod = NewPod::new(simulator.snapshot(), &self.rollout, template, "(next)");
        simulator.stall(&self.rollout, &pod)
    }

    pub fn stall(&self, simulator: &mut Simulator) -> Option<Stall> {
        simulator.stall(&self.rollout, self.pod.as_ref()?)
    }

    /// The downtime and the broken budgets that its rollout means, whether or not it would finish.
    pub(super) fn disruptions(&self, simulator: &Simulator) -> Vec<Hold> {
        let hold = |(caution, why)| match caution {
            Caution::Downtime => Hold { reason: Reason::Downtime, why },
            _ => Hold { reason: Reason::DisruptionBudget, why },
        };
        simulator.disruptions(&self.rollout).into_iter().map(hold).collect()
    }

    /// Puts its pods where they will be in the end, however far its rollout has come.
    pub fn reserve(&self, simulator: &mut Simulator) {
        let mut rollout = self.rollout.clone();
        if matches!(rollout.spec.strategy, Strategy::Rolling { .. }) {
            rollout.spec.strategy = Strategy::Recreate;
        }
        self.pod.iter().for_each(|pod| _ = simulator.play(&rollout, pod));
    }

    /// Unless it is blocked, the simulator is left with its pods in their new places.
    pub fn play(&self, simulator: &mut Simulator) -> Assessment {
        let mut assessment = self.assessment.clone();
        let Some(pod) = &self.pod else { return assessment };
        let start = simulator.checkpoint();
        let mut forecast = simulator.play(&self.rollout, pod);
        // A workload that must surge can be left with no room for its next rollout.
        if forecast.ends_full
            && matches!(self.rollout.spec.strategy, Strategy::Rolling { unavailable: 0, .. })
            && let Some(next) = self.stall_with(simulator, &self.after)
        {
            simulator.revert(&start);
            let is_new = self.stall_with(simulator, &self.before).is_none();
            if is_new && next.is_by_own_rule() {
                let is_cured = |without: &Template| self.could_roll_again(simulator, without);
                assessment.cause = Some(self.suspects.blame(&self.after, is_cured));
                return blocked(
                    assessment,
                    format!("it could never surge again: in its next rollout, {next}"),
                    &next,
                );
            }
            forecast = simulator.play(&self.rollout, pod);
            let caution = (
                Caution::NextRollout,
                format!("it leaves no room to surge: in its next rollout, {next}"),
            );
            forecast.cautions.extend(is_new.then_some(caution));
        }
        let Forecast { stall, growth, cautions, is_skipped, .. } = forecast;
        cautions.into_iter().for_each(|(kind, text)| assessment.caution(kind, text));
        assessment.unchecked.extend(is_skipped.then_some(Unchecked::Rollout));
        match stall {
            Some(stall) => self.explain(simulator, assessment, &stall),
            None => with_growth(assessment, &growth),
        }
    }

    fn could_roll_again(&self, simulator: &mut Simulator, template: &Template) -> bool {
        let start = simulator.checkpoint();
        simulator.play(
            &self.rollout,
            &NewPod::new(simulator.snapshot(), &self.rollout, template, "(new)"),
        );
        let could = self.stall_with(simulator, template).is_none();
        simulator.revert(&start);
        could
    }

    fn explain(
        &self,
        simulator: &mut Simulator,
        mut assessment: Assessment,
        stall: &Stall,
    ) -> Assessment {
        let is_same = |other: Option<Stall>| other.is_some_and(|other| other.is_like(stall));
        assessment.unchecked.extend(Unchecked::of_growth(simulator.snapshot()));
        if is_same(self.stall_with(simulator, &self.before)) {
            assessment.cause = None;
            return blocked(
                assessment,
                format!("even with no edit, a restart would not finish: {stall}"),
                stall,
            );
        }
        assessment.cause = Some(
            self.suspects
                .blame(&self.after, |without| !is_same(self.stall_with(simulator, without))),
        );
        blocked(assessment, stall.to_string(), stall)
    }
}

fn blocked(assessment: Assessment, reason: String, stall: &Stall) -> Assessment {
    Assessment {
        verdict: PlanVerdict::Blocked,
        reason: Some(reason),
        next_step: Some(stall.next_step()),
        ..assessment
    }
}

fn with_growth(mut assessment: Assessment, growth: &[(NodeSource, u64)]) -> Assessment {
    for (source, _) in growth {
        match source {
            NodeSource::Doubtful(doubt) => return assessment.in_doubt(doubt),
            NodeSource::NodePool { unread_class, .. } => {
                let class = unread_class.as_deref().map(|class| Unchecked::NodeClass(class.into()));
                let notes = [Unchecked::NewNodes].into_iter().chain(class);
                let new: Vec<_> = notes.filter(|one| !assessment.unchecked.contains(one)).collect();
                assessment.unchecked.extend(new);
            }
            _ => {}
        }
    }
    if growth.is_empty() {
        return assessment;
    }
    let parts: Vec<_> =
        growth.iter().take(3).map(|(source, nodes)| source.describe_growth(*nodes)).collect();
    let more = growth
        .len()
        .checked_sub(3)
        .filter(|more| *more > 0)
        .map(|more| format!(", and {}", count(more, "more pool")));
    Assessment {
        verdict: PlanVerdict::NeedsNodes,
        reason: Some(format!("it fits once {}{}", parts.join(", and "), more.unwrap_or_default())),
        next_step: Some(
            "allow for the time that a node takes to start, in rollout.timeoutSeconds".to_owned(),
        ),
        ..assessment
    }
}
