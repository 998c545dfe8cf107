//! What the oracle knows of a workload and its Pods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::super::events::{Edit, Kind, Millis, Policy, WorkloadSetup};
use super::super::manifests::Build;
use super::shape::Shape;

/// One template that the workload has had.
#[derive(Clone)]
pub struct Revision {
    pub template: Value,
    /// The workload's, as they last were with this template.
    pub annotations: Value,
    pub build: Build,
    pub shape: Shape,
    /// The workload that had it has been deleted, with its record.
    pub is_orphaned: bool,
    /// Whether the workload has had a record ever since it had this template.
    pub is_on_record: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodState {
    Starting,
    Unschedulable,
    Ready,
    /// The cause is absent where the image is at fault.
    Crashed(Option<Edit>),
    Succeeded,
}

pub struct PodLedger {
    pub shape: Shape,
    pub build: Build,
    pub state: PodState,
    pub since: Millis,
    pub created_at: Millis,
    /// When the outage began, if it was made and came to its present state within one.
    pub unseen_from: Option<Millis>,
    /// Its deletion has been asked for.
    pub is_leaving: bool,
}

/// How a workload came by an edit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Path {
    #[default]
    Creation,
    /// A deploy, or a Pod that was replaced with no help from podloom.
    Owner,
    Step,
    /// A revert or a rollback.
    Back,
}

/// What a workload has of one policy: in its template, or else in its newest Pod.
#[derive(Clone, Default)]
pub struct Holding {
    pub edit: Option<Edit>,
    pub path: Path,
    pub since: Millis,
    /// Whether it was running, and well, when it got the edit.
    pub was_well: bool,
    /// What it may be put back to.
    pub fallbacks: Vec<Option<Edit>>,
    /// The edits of its Pods since it last had all of them.
    pub of_pods: BTreeSet<Option<Edit>>,
    /// Since when all its Pods have first been ready with the edit.
    pub healthy_at: Option<Millis>,
    /// The edit before this one, if it was healthy with that, and since when.
    pub healthy_before: Option<(Edit, Millis)>,
    pub has_been_stepped: bool,
    /// Every edit that it has been healthy with.
    pub healthy_with: BTreeSet<Option<Edit>>,
    /// Every edit that it has had with no replicas, which Kubernetes reports as a finished rollout.
    pub idle_with: BTreeSet<Option<Edit>>,
}

#[derive(Default)]
pub struct WorkloadLedger {
    pub setup: WorkloadSetup,
    /// The present one last. Empty while the workload does not exist.
    pub revisions: Vec<Revision>,
    pub replicas: usize,
    /// By uid.
    pub pods: BTreeMap<String, PodLedger>,
    pub holdings: [Holding; 3],
    /// The templates that it had when it was deleted without its Pods.
    pub orphaned: Vec<Revision>,
    pub leaves_orphans: bool,
    pub created_at: Millis,
    pub deleted_at: Option<Millis>,
    /// When each policy's status last gave it a turn, and when any last said that it had failed.
    pub in_flight_at: [Option<Millis>; 3],
    pub reported_failed_at: Option<Millis>,
    pub has_had_pod: bool,
    pub has_run: bool,
    /// The forbidden tolerations that any of its Pods has had.
    pub forbidden_in_pods: BTreeSet<&'static str>,
    /// When a Pod last crashed, found no node or was refused, or the workload last had no replicas.
    pub troubled_at: Option<Millis>,
    /// When it last lacked a ready Pod, or had an old one.
    pub unsettled_at: Millis,
    /// When its owner last wrote to it, or deleted a Pod.
    pub touched_at: Millis,
    /// Evicted Pods that have yet to be replaced.
    pub evictions: usize,
    pub is_refused: bool,
}

impl Holding {
    pub fn change(&mut self, edit: Option<Edit>, path: Path, was_well: bool, now: Millis) {
        self.fallbacks.push(self.edit);
        self.healthy_before = self.edit.zip(self.healthy_at);
        self.has_been_stepped |= path == Path::Step;
        (self.edit, self.path, self.since) = (edit, path, now);
        (self.was_well, self.healthy_at) = (was_well, None);
    }
}

impl WorkloadLedger {
    pub fn present(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn holding(&self, policy: Policy) -> &Holding {
        &self.holdings[policy as usize]
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &PodLedger> + Clone {
        self.pods.values().filter(|pod| !pod.is_leaving && pod.state != PodState::Succeeded)
    }

    /// Whether a change of its template replaces Pods.
    pub fn restarts(&self) -> bool {
        self.present().is_some() && self.setup.kind != Kind::CronJob && self.replicas > 0
    }

    pub fn is_whole(&self) -> bool {
        self.restarts() && self.live_pods().count() == self.replicas
    }

    pub fn is_healthy(&self) -> bool {
        self.is_whole() && self.live_pods().all(|pod| pod.state == PodState::Ready)
    }

    /// Since when it has plainly been unhealthy, and not merely on its way.
    pub fn down_since(&self) -> Option<Millis> {
        let is_down =
            |pod: &&PodLedger| matches!(pod.state, PodState::Crashed(_) | PodState::Unschedulable);
        self.live_pods().filter(is_down).map(|pod| pod.since).min()
    }

    /// The edit of this policy that has killed one of its Pods, and when.
    pub fn broken_by(&self, policy: Policy) -> Option<(Edit, Millis)> {
        // A Job that has ended says nothing of the edits that came after it.
        let is_telling = |pod: &&PodLedger| {
            self.setup.kind != Kind::CronJob || pod.since >= self.holding(policy).since
        };
        let broken = self.live_pods().filter(is_telling).filter_map(|pod| match pod.state {
            PodState::Crashed(Some(edit)) if edit.policy() == policy => Some((edit, pod.since)),
            _ => None,
        });
        broken.min_by_key(|(_, since)| *since)
    }

    pub fn is_troubled(&self) -> bool {
        self.down_since().is_some() || self.is_refused || self.replicas == 0
    }

    pub fn has_had_trouble_since(&self, time: Millis) -> bool {
        self.is_troubled() || self.troubled_at.is_some_and(|at| at >= time)
    }

    pub fn note_template(&mut self, revision: Revision) {
        self.revisions.retain(|earlier| earlier.template != revision.template);
        self.revisions.push(revision);
    }
}
