//! A what-if's row for one set of Pods.

use std::sync::Arc;

use super::departures::{Departures, Scene};
use crate::engine::assess::planner::{PlannedChange, Timing};
use crate::engine::assess::pod_move::{PodFate, PodMove};
use crate::engine::assess::pod_sets::{PodSet, ReplacementPod};
use crate::engine::assess::proposal::with_growth;
use crate::engine::assess::unchecked::{Unchecked, UntriedPlatforms};
use crate::engine::assess::verdict::{Assessment, PlanVerdict};
use crate::engine::fit::{Fit, Obstacle, PodRequirements};
use crate::engine::simulation::{
    Caution, Departure, Location, MAX_REPLICAS, Moves, Simulator, SkipReason, Stall,
};
use crate::snapshot::NodeId;
use crate::snapshot::node_change::NodeAction;
use crate::support::text::count;

/// How a set stands before the what-if.
pub struct ReadyPods {
    pods: usize,
    ready: u64,
    /// The name of its budget, and how many ready pods that can spare.
    budget: Option<(Box<str>, u64)>,
}

pub struct RowWriter<'a> {
    pub scene: &'a Scene<'a>,
    pub simulator: &'a Simulator,
    pub departures: &'a Departures,
    /// The copy of the cluster that the verdicts come from.
    pub copy: usize,
}

impl ReadyPods {
    pub fn of(simulator: &Simulator, set: &PodSet) -> Self {
        let pods = simulator.pods_in(&set.groups);
        let budget = pods.clone().next().and_then(|pod| simulator.budget_standing(pod.group));
        Self {
            pods: pods.clone().count(),
            ready: pods.filter(|pod| pod.is_ready).count() as u64,
            budget: budget
                .map(|(name, [healthy, wanted])| (name.into(), healthy.saturating_sub(wanted))),
        }
    }
}

/// What would let a pod start that has had to leave its node.
pub fn stall_advice(stall: &Stall) -> String {
    let of_obstacle = |obstacle: &Obstacle| match obstacle {
        Obstacle::Spread(key) => format!(
            "give its spread over {key} nodeTaintsPolicy: Honor and no minDomains, or make it ScheduleAnyway"
        ),
        Obstacle::AntiAffinity(key) => {
            format!("add a node, or make its pod anti-affinity on {key} preferred")
        }
        Obstacle::NoRoom { .. } => "add nodes, or lower the requests".to_owned(),
        other => other.next_step(),
    };
    stall
        .next_step()
        .or(stall.last_obstacle().map(of_obstacle))
        .unwrap_or_else(|| "add a node that it can use".to_owned())
}

fn with_verdict(
    base: Assessment,
    verdict: PlanVerdict,
    reason: String,
    next_step: &str,
) -> Assessment {
    Assessment { verdict, reason: Some(reason), next_step: Some(next_step.to_owned()), ..base }
}

impl RowWriter<'_> {
    fn node_name(&self, location: Location) -> Option<Box<str>> {
        let index = self.scene.after.node_index();
        Some(match location {
            Location::Node(node) => match self.simulator.original(self.copy, node) {
                original if original == node => index.names[node].as_str().into(),
                original => format!("(a new node like {})", index.names[original]).into(),
            },
            Location::Pool(pool) => {
                format!("(a new node of {})", index.pools[pool as usize].name).into()
            }
            Location::Pending => return None,
        })
    }

    fn moves(&self, set: &PodSet, now: &Moves, later: &Moves, is_replaced: bool) -> Box<[PodMove]> {
        let (index, mut unnamed) = (self.scene.after.node_index(), set.pods.clone());
        let mut entry = |Departure { pod, from, to }: &Departure, stays: bool, is_later: bool| {
            let (shape, from) = (self.simulator.shape(pod.group), &index.names[*from]);
            let place = unnamed.iter().position(|one| {
                Arc::ptr_eq(&one.shape, shape)
                    && one.node.as_deref() == Some(from)
                    && (one.ordinal, one.is_ready) == (pod.ordinal, pod.is_ready)
            });
            PodMove {
                pod: place
                    .and_then(|place| Some(unnamed.remove(place).kept.as_ref()?.name.clone())),
                from: from.as_str().into(),
                to: to.and_then(|location| self.node_name(location)),
                fate: match to {
                    Some(_) => PodFate::Moves,
                    None if stays => PodFate::Stays,
                    None if is_replaced => PodFate::Pending,
                    None => PodFate::Lost,
                },
                is_later,
            }
        };
        let all = (now.departures.iter().map(|one| (one, false, false)))
            .chain(now.refusals.iter().map(|(one, _)| (one, true, false)))
            .chain(later.departures.iter().map(|one| (one, false, true)));
        let mut all: Vec<_> =
            all.map(|(one, stays, is_later)| entry(one, stays, is_later)).collect();
        all.sort_by(|a, b| (a.is_later, &a.from, &a.pod).cmp(&(b.is_later, &b.from, &b.pod)));
        all.into()
    }

    /// Why the pods do not all get to another node in one copy, and what would help.
    fn failure(&self, moves: &Moves) -> Option<(PlanVerdict, String, String)> {
        let refusal = moves.refusals.first().map(|(kept, refusal)| {
            let node = &self.scene.after.node_index().names[kept.from];
            (format!("the drain would stall on node `{node}`: {refusal}"), refusal.next_step())
        });
        let Some(stall) = &moves.stall else {
            return refusal
                .map(|(reason, next_step)| (PlanVerdict::Blocked, reason, next_step.to_owned()));
        };
        let verdict =
            if stall.is_hopeless() { PlanVerdict::Stranded } else { PlanVerdict::Blocked };
        let and_so = refusal.map(|(reason, _)| format!("; so {reason}")).unwrap_or_default();
        Some((verdict, format!("{stall}{and_so}"), stall_advice(stall)))
    }

    /// For the pods that leave at once.
    fn add_cautions(&self, found: &mut Assessment, set: &PodSet, before: &ReadyPods, now: &Moves) {
        let is_drain = matches!(self.scene.action, NodeAction::Drain);
        let leaving = now.departures.iter().filter(|one| one.pod.is_ready).count() as u64;
        let passed = before.budget.as_ref().filter(|(_, spare)| leaving > *spare);
        if leaving > 0
            && leaving == before.ready
            && !(set.is_batch() || (is_drain && passed.is_some()))
            && set.replicas <= before.pods as u64
        {
            let how =
                if leaving == 1 { "its only ready pod is" } else { "all of its ready pods are" };
            found.caution(Caution::Downtime, format!("it means downtime: {how} on those nodes"));
        }
        if let Some((name, _)) = passed.filter(|_| !is_drain) {
            found.caution(
                Caution::DisruptionBudget,
                format!("it goes below PodDisruptionBudget `{name}`"),
            );
        }
        if let Some((name, _)) = before
            .budget
            .as_ref()
            .filter(|_| is_drain && before.ready < set.replicas && !found.verdict.is_bad())
        {
            let text = format!(
                "it is tight: not all of its pods are ready, and PodDisruptionBudget `{name}` waits for new ones"
            );
            found.caution(Caution::Tight, text);
        }
        if let Some(victim) = now.victims.first().map(|group| self.simulator.shape(*group)) {
            let ((kind, name), pods) = (victim.owner_parts(), count(now.victims.len(), "pod"));
            let text = format!(
                "it would preempt {pods}, starting with {kind} {}/{name}",
                victim.namespace
            );
            found.caution(Caution::Preemption, text);
        }
        let mut shapes = now.departures.iter().map(|one| self.simulator.shape(one.pod.group));
        let protected = shapes.find_map(|shape| shape.protected.as_ref()).filter(|_| is_drain);
        found.warnings.extend(protected.map(|pod| {
            format!(
                "pod {pod} asks autoscalers not to disrupt it, which kubectl drain does not heed"
            )
        }));
        if matches!(self.scene.action, NodeAction::Lose)
            && set.key.kind() == "StatefulSet"
            && !now.departures.is_empty()
        {
            found.warnings.push("its pods are replaced only once their Nodes are deleted, or tainted node.kubernetes.io/out-of-service".to_owned());
        }
    }

    /// For pods that leave, and have a replacement.
    fn played(
        &self,
        base: Assessment,
        place: usize,
        next: &ReplacementPod,
        [earlier, fit]: &[Fit; 2],
    ) -> Assessment {
        let stages = [
            (&self.departures.now, ""),
            (&self.departures.later, "its pods go on running, but when they are replaced, "),
        ];
        let stages = stages.map(|(all, when)| all.get(&place).map(|found| (&found.0, when)));
        let stages = stages.iter().flatten();
        let mut found = Assessment {
            unchecked: Unchecked::of(&self.scene.after, &next.rollout, &next.template, fit),
            ..base
        };
        found.unchecked.retain(|gap| *gap != Unchecked::Strategy);
        let (before, after) =
            (self.scene.sets.planner.snapshot.node_index(), self.scene.after.node_index());
        if let Some(untried) = UntriedPlatforms::of(earlier, before, fit, after) {
            let leaving = stages.clone().flat_map(|(copies, _)| &copies[self.copy].departures);
            found
                .unchecked
                .extend(untried.unchecked(after, &Vec::from_iter(leaving.map(|one| one.from))));
        }
        if let Some(((verdict, reason, next_step), when)) = stages
            .clone()
            .find_map(|(copies, when)| Some((self.failure(&copies[self.copy])?, when)))
        {
            return match &next.denial {
                Some(denial) => with_verdict(
                    found,
                    PlanVerdict::Denied,
                    format!("a new pod would be refused: {}", denial.message),
                    denial.hint.as_deref().unwrap_or("correct the workload"),
                ),
                None if !fit.pod.refusals.is_empty() => with_verdict(
                    found,
                    verdict,
                    format!("{when}a new pod would fit {fit}"),
                    &fit.next_step().unwrap_or(next_step),
                ),
                None => with_verdict(found, verdict, format!("{when}{reason}"), &next_step),
            };
        }
        if let Some((_, reason, _)) =
            stages.clone().flat_map(|(copies, _)| *copies).find_map(|moves| self.failure(moves))
        {
            found.caution(Caution::Tight, format!("it is tight: depending on the order of the pods and the nodes that the scheduler picks, {reason}"));
        }
        let growth: Vec<_> =
            stages.flat_map(|(copies, _)| &copies[self.copy].growth).cloned().collect();
        let mut found = with_growth(found, &growth);
        if found.verdict == PlanVerdict::NeedsNodes {
            found.next_step = Some("allow for the time that a node takes to start".to_owned());
        }
        match found.unchecked.iter().find(|gap| gap.decides(true)).map(ToString::to_string) {
            Some(gap) => with_verdict(
                found,
                PlanVerdict::Unknown,
                format!("its pods have to move, and {gap}"),
                "give `plan` what it lacks, or check this workload yourself",
            ),
            None => found,
        }
    }

    /// `None` where the what-if is no matter of this set's.
    pub fn row(&self, place: usize, availability: &ReadyPods) -> Option<PlannedChange> {
        let (Scene { sets, after, action, picked }, none) = (self.scene, Moves::default());
        let (set, before) = (&sets.all[place], sets.planner.snapshot);
        if set.is_daemon() && action.takes_nodes_away() {
            return None;
        }
        let copies = [&self.departures.now, &self.departures.later].map(|all| all.get(&place));
        let [now, later] = copies.map(|found| found.map_or(&none, |found| &found.0[self.copy]));
        let is_touched = copies.iter().any(Option::is_some);
        let next = sets
            .replacement(set, after)
            .filter(|_| !set.is_bare() && (set.workload().is_some() || availability.pods > 0));
        let fits = next.as_ref().map(|next| {
            let pod = PodRequirements::of(&next.template);
            [before, after].map(|snapshot| next.rollout.fit_context(snapshot).fit(pod.clone()))
        });
        let [eligible_before, eligible_after] =
            fits.as_ref().map_or([0; 2], |fits| fits.each_ref().map(Fit::eligible));
        let base = Assessment::fitting(eligible_before, eligible_after);
        let is_too_large = set.replicas > MAX_REPLICAS
            && self.simulator.possible_nodes(&set.groups).any(|node: NodeId| node.is_in(picked));
        let mut found = match next.as_ref().zip(fits.as_ref()) {
            Some((_, [old, new])) if set.is_daemon() => {
                let lost = Some(old.nodes.difference_count(&new.nodes))
                    .filter(|lost| *lost > 0 || is_touched)?;
                let reason = format!(
                    "it would lose {}, and fit {new}",
                    count(lost.max(now.departures.len()), "node")
                );
                with_verdict(
                    base,
                    PlanVerdict::LosesNodes,
                    reason,
                    "if it must run there, change its tolerations or its selector first",
                )
            }
            Some((next, fits)) if is_touched => self.played(base, place, next, fits),
            Some((_, [old, new])) if new.is_nowhere() && !old.is_nowhere() => {
                let next = if set.key.kind() == "CronJob" { "Job" } else { "pod" };
                with_verdict(
                    base,
                    PlanVerdict::Stranded,
                    format!("its next {next} would fit {new}"),
                    &new.next_step()?,
                )
            }
            _ if is_too_large => with_verdict(
                base,
                PlanVerdict::Unknown,
                Unchecked::Rollout(SkipReason::TooLarge).to_string(),
                "check this workload yourself",
            ),
            _ if !is_touched => return None,
            _ => match self.failure(now) {
                Some((verdict, reason, next_step)) => {
                    with_verdict(base, verdict, reason, &next_step)
                }
                None if set.is_bare() => with_verdict(
                    base,
                    PlanVerdict::Stranded,
                    "it has no owner, so nothing would replace it".to_owned(),
                    "make it again elsewhere, or give it a Deployment or a Job",
                ),
                None => with_verdict(
                    base,
                    PlanVerdict::Unknown,
                    format!("its {} is not at hand, so its next pod is not known", set.key.kind()),
                    "add that workload to --context",
                ),
            },
        };
        if !(set.is_bare() || set.is_daemon()) {
            self.add_cautions(&mut found, set, availability, now);
        }
        let is_assumed = set.groups.iter().any(|group| self.simulator.is_assumed(*group));
        found.unchecked.extend(
            (is_touched && is_assumed && !before.usage.lacks_pods()).then_some(Unchecked::OwnPods),
        );
        let is_now = !(now.departures.is_empty() && now.refusals.is_empty());
        let mut row = PlannedChange::unedited(
            &set.key,
            next.as_ref().map(|next| &next.template),
            set.replicas,
            found,
        );
        row.when = if is_now { Timing::Now } else { Timing::NewPods };
        row.restarts = now.departures.len() as u64;
        row.moves = self.moves(set, now, later, next.is_some() && !set.is_daemon());
        Some(row)
    }
}
