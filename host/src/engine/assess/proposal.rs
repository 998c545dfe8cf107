//! A change to one template, and what its rollout comes to in the cluster as it is.

use super::admitted::AdmittedPods;
use super::advice::Advisor;
use super::blame::{Cause, Suspects};
use super::change::{ChangeSide, assess};
use super::unchecked::Unchecked;
use super::verdict::{Assessment, Hold, PlanVerdict};
use crate::engine::simulation::{
    Caution, Forecast, NewPod, NodeSource, Simulator, Stall, WorkloadRollout,
};
use crate::policy::Policy;
use crate::policy::status::Reason;
use crate::snapshot::NodeId;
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
        if snapshot.node_index().is_empty()
            && snapshot.usage.forbidden.contains(&"nodes")
            && assessment.verdict != PlanVerdict::Denied
        {
            assessment = Assessment {
                verdict: PlanVerdict::Unknown,
                reason: Some(Unchecked::Forbidden("nodes").to_string()),
                next_step: Some("give the Nodes with --context".to_owned()),
                ..Assessment::fitting(0, 0)
            };
        }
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

    pub(super) fn new_pod(&self) -> &Template {
        &self.after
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
        stall_of(simulator, &self.rollout, template)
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
        let Some(pod) = &self.pod else { return self.assessment.clone() };
        let is_moved = self.is_moved(simulator, pod);
        let found = self.play_pod(simulator, pod);
        let deciding = found.unchecked.iter().find(|gap| gap.decides(is_moved));
        let Some(gap) = deciding.filter(|_| !found.verdict.is_bad()) else { return found };
        let moved =
            if gap.decides(false) { "" } else { "the edit takes it off nodes where it runs, and " };
        Assessment {
            verdict: PlanVerdict::Unknown,
            reason: Some(format!("{moved}{gap}")),
            next_step: Some(gap.next_step().to_owned()),
            cause: None,
            ..found
        }
    }

    /// Whether some of its pods must go to other nodes. Where it is not known where they run, any eligible node counts.
    fn is_moved(&self, simulator: &Simulator, pod: &NewPod) -> bool {
        let WorkloadRollout { spec, owner, .. } = &self.rollout;
        let is_left = |nodes: Vec<NodeId>| nodes.iter().any(|node| !node.is_in(&pod.fit.nodes));
        self.assessment.loses_some_node
            && self
                .assessment
                .unchecked
                .iter()
                .any(|gap| gap.decides(true) || *gap == Unchecked::Strategy)
            && spec.replicas > 0
            && !matches!(spec.strategy, Strategy::Daemons { .. })
            && simulator.nodes_of(owner).filter(|_| spec.has_lasting_pods()).is_none_or(is_left)
    }

    fn play_pod(&self, simulator: &mut Simulator, pod: &NewPod) -> Assessment {
        let mut assessment = self.assessment.clone();
        let class = |pod: &Template| pod.view["spec"]["priorityClassName"].clone();
        let needs_quota = pod.may_lack_quota && class(&self.before) != class(&self.after);
        let claims = |pod: &Template| pod.view["spec"]["resourceClaims"].clone();
        let has_other_claims =
            !claims(&self.after).is_null() && claims(&self.before) != claims(&self.after);
        assessment.unchecked.extend(has_other_claims.then_some(Unchecked::EditedClaims));
        if let Some(untried) = &self.assessment.untried {
            let running = simulator.nodes_of(&self.rollout.owner).unwrap_or_default();
            assessment
                .unchecked
                .extend(untried.unchecked(simulator.snapshot().node_index(), &running));
        }
        assessment.unchecked.extend(needs_quota.then_some(Unchecked::CriticalQuota));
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
                let is_cured =
                    |without: &Template| could_roll_again(simulator, &self.rollout, without);
                assessment.cause = Some(self.suspects.blame(&self.after, is_cured));
                let reason = format!("it could never surge again: in its next rollout, {next}");
                let finishes = |rollout: &_, pod: &_| could_roll_again(simulator, rollout, pod);
                return self.blocked(assessment, reason, &next, finishes);
            }
            forecast = simulator.play(&self.rollout, pod);
            let caution = (
                Caution::NextRollout,
                format!("it leaves no room to surge: in its next rollout, {next}"),
            );
            forecast.cautions.extend(is_new.then_some(caution));
        }
        let Forecast { stall, growth, cautions, skipped, .. } = forecast;
        cautions.into_iter().for_each(|(kind, text)| assessment.caution(kind, text));
        assessment.unchecked.extend(skipped.map(Unchecked::Rollout));
        let claims = &self.rollout.spec.attachments.claims;
        if !growth.is_empty() && claims.as_ref().is_some_and(|claims| !claims.devices.is_empty()) {
            assessment.unchecked.push(Unchecked::NewDevices);
        }
        match stall {
            Some(stall) => self.explain(simulator, assessment, &stall),
            None => with_growth(assessment, &growth),
        }
    }

    fn explain(
        &self,
        simulator: &mut Simulator,
        mut assessment: Assessment,
        stall: &Stall,
    ) -> Assessment {
        let is_same = |other: Option<Stall>| other.is_some_and(|other| other.is_like(stall));
        assessment.unchecked.extend(Unchecked::of_growth(simulator.snapshot()));
        let reason = if matches!(stall, Stall::Budgets(_)) {
            assessment.cause = None;
            stall.to_string()
        } else if is_same(self.stall_with(simulator, &self.before)) {
            assessment.cause = None;
            format!("even with no edit, a restart would not finish: {stall}")
        } else {
            let is_cured = |without: &Template| !is_same(self.stall_with(simulator, without));
            assessment.cause = Some(self.suspects.blame(&self.after, is_cured));
            stall.to_string()
        };
        self.blocked(assessment, reason, stall, |rollout, pod| {
            stall_of(simulator, rollout, pod).is_none()
        })
    }

    fn blocked(
        &self,
        assessment: Assessment,
        reason: String,
        stall: &Stall,
        finishes: impl FnMut(&WorkloadRollout, &Template) -> bool,
    ) -> Assessment {
        let can_leave_out = assessment.cause.as_ref().is_some_and(Cause::is_an_edit);
        let owners = can_leave_out.then(|| self.suspects.taken_out(&self.after));
        let advisor = Advisor { pod: &self.after, owners: owners.as_ref(), has_policy: true };
        let advice = advisor.for_stall(stall, &self.rollout, finishes);
        Assessment {
            verdict: PlanVerdict::Blocked,
            reason: Some(reason),
            next_step: advice.or(Some("add a node that it can use".to_owned())),
            ..assessment
        }
    }
}

fn stall_of(
    simulator: &mut Simulator,
    rollout: &WorkloadRollout,
    template: &Template,
) -> Option<Stall> {
    simulator.stall(rollout, &NewPod::new(simulator.snapshot(), rollout, template, "(next)"))
}

fn could_roll_again(
    simulator: &mut Simulator,
    rollout: &WorkloadRollout,
    template: &Template,
) -> bool {
    let start = simulator.checkpoint();
    simulator.play(rollout, &NewPod::new(simulator.snapshot(), rollout, template, "(new)"));
    let could = stall_of(simulator, rollout, template).is_none();
    simulator.revert(&start);
    could
}

pub(super) fn with_growth(mut assessment: Assessment, growth: &[(NodeSource, u64)]) -> Assessment {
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
