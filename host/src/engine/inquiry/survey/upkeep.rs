//! The checks that play what a workload will need sooner or later: a new Pod, a rollout, an eviction.

use super::finding::{Check, SurveyFinding, cause_of_obstacle, cause_of_stall};
use crate::engine::assess::what_if::stall_advice;
use crate::engine::assess::{Advisor, PodSet, ReplacementPod};
use crate::engine::inquiry::pending::{is_refused, scheduler_words};
use crate::engine::simulation::{
    EvictionRefusal, Location, NewPod, PlacedPod, Simulator, Stall, WorkloadRollout,
};
use crate::model::defaults;
use crate::support::text::count;
use crate::workload::attachments::items;

/// Each of these is taken off its node in turn. Those on a node that would not take them again come first.
const PODS_TRIED: usize = 8;

/// One set of Pods, to be checked.
pub struct Upkeep<'a> {
    pub simulator: &'a mut Simulator,
    pub set: &'a PodSet<'a>,
    pub next: &'a ReplacementPod,
    pub pod: &'a NewPod,
    /// With the workload's own strategy, and the Pod of a new revision. Absent where no rollout replaces its Pods.
    pub rollout: Option<&'a (WorkloadRollout, NewPod)>,
}

pub fn blocks_drain(simulator: &Simulator, set: &PodSet) -> Option<SurveyFinding> {
    let refusal = set
        .groups
        .iter()
        .filter(|_| !set.is_daemon())
        .find_map(|group| simulator.lasting_refusal(*group))?;
    let (cause, even) = match refusal {
        EvictionRefusal::TwoBudgets(_) => ("two PodDisruptionBudgets select them", ""),
        EvictionRefusal::NoCount { .. } => {
            ("their PodDisruptionBudget cannot tell how many there should be", "")
        }
        EvictionRefusal::NoAllowance { .. } => {
            ("their PodDisruptionBudget wants every replica available", " when all are ready")
        }
    };
    let message = format!("it would stall a drain: {refusal}{even}");
    Some(SurveyFinding::new(Check::BlocksDrain, &set.key, cause, &message, refusal.next_step()))
}

impl Upkeep<'_> {
    fn of_stall(&self, check: Check, start: &str, stall: &Stall) -> SurveyFinding {
        let (key, fit) = (&self.set.key, &self.pod.fit);
        if let Some(denial) = &self.next.denial {
            let message = format!("{start} would be refused: {}", denial.message);
            return SurveyFinding::new(check, key, &denial.message, &message, &stall_advice(stall));
        } else if !fit.is_nowhere() {
            let message = format!("{start} {}", stall.fate());
            return SurveyFinding::new(
                check,
                key,
                &cause_of_stall(stall),
                &message,
                &stall_advice(stall),
            );
        }
        let of_nodes = || fit.obstacles.last().map(|(_, obstacle)| cause_of_obstacle(obstacle));
        let of_pool = || fit.near_pool().map(ToString::to_string);
        let cause =
            fit.pod.refusals.first().map(ToString::to_string).or_else(of_pool).or_else(of_nodes);
        let next_step = fit.next_step().unwrap_or_else(|| stall_advice(stall));
        SurveyFinding::new(
            check,
            key,
            &cause.unwrap_or_else(|| fit.to_string()),
            &format!("{start} would fit {fit}"),
            &next_step,
        )
    }

    fn has_nodes(&self) -> bool {
        !self.simulator.snapshot().node_index().is_empty()
    }

    fn rollout_stall(&mut self) -> Option<Stall> {
        let (rollout, pod) = self.rollout.filter(|_| self.has_nodes())?;
        self.simulator.stall(rollout, pod)
    }

    fn irreplaceable(&mut self, pods: &[PlacedPod]) -> Option<Stall> {
        match self.set.is_daemon() {
            _ if pods.is_empty() || !self.has_nodes() => None,
            true => self.simulator.stall(&self.next.rollout, self.pod),
            false => self.simulator.irreplaceable(pods, &self.next.rollout, self.pod),
        }
    }

    fn pending(&mut self) -> Option<SurveyFinding> {
        let waiting: Vec<_> = self.set.pods.iter().filter(|pod| pod.node.is_none()).collect();
        let object = waiting.first()?.kept.as_ref()?.object()?;
        let pods = self
            .simulator
            .pods_in(&self.set.groups)
            .filter(|pod| pod.location == Location::Pending);
        let stall = self.irreplaceable(&Vec::from_iter(pods.copied().take(PODS_TRIED)));
        // A new pod may well have to wait for an old one to go.
        if self.set.workload().is_some_and(|stored| stored.is_rolling_out)
            && self.has_nodes()
            && self.rollout_stall().is_none()
        {
            return None;
        }
        let wait = match waiting.len() {
            1 => "1 pod waits for a node".to_owned(),
            pods => format!("{} wait for a node", count(pods, "pod")),
        };
        let is_gated = items(&object["spec"]["schedulingGates"]).next().is_some();
        let is_elsewhere = object["spec"]["schedulerName"]
            .as_str()
            .is_some_and(|name| name != defaults::SCHEDULER);
        let (cause, next_step) = match stall {
            // A queue holds a Job's Pods back on purpose.
            _ if is_gated && self.set.is_batch() => return None,
            _ if is_gated => {
                ("they have scheduling gates", "see why the gates' controller has not removed them")
            }
            Some(stall) => {
                return Some(self.of_stall(
                    Check::Pending,
                    &format!("{wait}, and a new one"),
                    &stall,
                ));
            }
            None if is_refused(&object) => (
                "the scheduler has found no node for them",
                "see whether a pool is growing, and ask `podloom why`",
            ),
            None if is_elsewhere => {
                ("their scheduler has not taken them up", "see whether that scheduler runs")
            }
            None => return None,
        };
        let message = format!("{wait}: {}", scheduler_words(&object));
        Some(SurveyFinding::new(Check::Pending, &self.set.key, cause, &message, next_step))
    }

    fn cannot_reschedule(&mut self) -> Option<SurveyFinding> {
        let (set, fit) = (self.set, &self.pod.fit);
        if set.key.kind() == "CronJob" && set.workload().is_some() {
            let stall = self.has_nodes().then(|| self.pod.hopeless())??;
            return Some(self.of_stall(Check::CannotReschedule, "its next Job", &stall));
        }
        let real: Vec<_> = set
            .groups
            .iter()
            .copied()
            .filter(|group| !(set.is_bare() || self.simulator.is_assumed(*group)))
            .collect();
        let mut pods: Vec<_> = self
            .simulator
            .pods_in(&real)
            .filter(|pod| pod.location != Location::Pending)
            .copied()
            .collect();
        pods.sort_by_key(
            |pod| matches!(pod.location, Location::Node(node) if node.is_in(&fit.nodes)),
        );
        pods.truncate(PODS_TRIED);
        let stall = self.irreplaceable(&pods)?;
        Some(self.of_stall(Check::CannotReschedule, "its pods run, but a replacement", &stall))
    }

    fn cannot_roll_out(&mut self) -> Option<SurveyFinding> {
        let ((rollout, _), stall) = self.rollout.zip(self.rollout_stall())?;
        if self.pod.fit.is_nowhere() || self.next.denial.is_some() {
            return Some(self.of_stall(
                Check::CannotRollOut,
                "in its next rollout, a new pod",
                &stall,
            ));
        }
        let advisor = Advisor { pod: &self.next.template, owners: None, has_policy: false };
        let next_step = advisor.for_stall(&stall, rollout, |rollout, template| {
            let pod = NewPod::new(self.simulator.snapshot(), rollout, template, "(next)");
            self.simulator.stall(rollout, &pod).is_none()
        });
        let (message, next_step) = (
            format!("in its next rollout, {stall}"),
            next_step.unwrap_or_else(|| stall_advice(&stall)),
        );
        Some(SurveyFinding::new(
            Check::CannotRollOut,
            &self.set.key,
            &cause_of_stall(&stall),
            &message,
            &next_step,
        ))
    }

    /// Each of these faults brings the later ones with it, so only the first is reported.
    pub fn finding(&mut self) -> Option<SurveyFinding> {
        self.pending().or_else(|| self.cannot_reschedule()).or_else(|| self.cannot_roll_out())
    }
}
