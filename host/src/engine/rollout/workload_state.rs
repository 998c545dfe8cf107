//! What a rollout knows of one workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::pods::{ListedPod, WorkloadPods};
use super::sync_state::{PolicySync, PolicySyncs, SyncState};
use crate::model::edit::Path;
use crate::policy::rollout_status::InFlight;
use crate::policy::{PolicyId, PolicySet};
use crate::support::crypto::short_hash;
use crate::support::time::written;
use crate::workload::attachments::items;
use crate::workload::diagnosis::{Diagnosis, is_over_quota};
use crate::workload::health::{Health, has_rolled_out, has_seen_generation, is_evictable};
use crate::workload::ownership::Ownership;
use crate::workload::running_pod::{created, revision_hash};
use crate::workload::strategy::{RolloutSpec, Strategy};
use crate::workload::{ObjectView, WorkloadKey, kinds};

pub type Workloads = BTreeMap<WorkloadKey, WorkloadState>;

/// How a policy on templates gets to a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EditRoute {
    Template,
    /// Another operator owns it, so its Pods are edited as they are made.
    #[default]
    Pods,
    /// A bare Pod or a Job, which stays as it was made.
    Never,
}

/// What the workload's own object says, beside its template and its health.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadFacts {
    pub reach: EditRoute,
    pub generation: i64,
    pub created: Timestamp,
    pub template_digest: u64,
    pub replicas: usize,
    pub is_evictable: bool,
    pub is_rolling_update: bool,
    pub is_cron_job: bool,
    pub has_rolled_out: bool,
    pub is_over_quota: bool,
    /// Its status names no generation, so right after an edit it may still be about the old template.
    pub has_undated_status: bool,
    /// For a StatefulSet that replaces its Pods: the revision that they are to have, once its status is current.
    pub update_revision: Option<Option<u32>>,
    pub priority_class: Box<str>,
}

/// How a CronJob's latest Job ended.
#[derive(Clone, Debug, PartialEq)]
pub struct JobEnding {
    pub created: Timestamp,
    pub failure: Option<Box<str>>,
}

#[derive(Clone, Debug)]
pub struct WorkloadState {
    pub facts: WorkloadFacts,
    pub health: Health,
    pub priority: i32,
    pub syncs: PolicySyncs,
    /// The policies that it has yet to be evaluated for. Their states mean nothing.
    pub outdated: Vec<PolicyId>,
    /// Changes when its namespace or its own labels do, which explains a workload that is pending again.
    pub epoch: u64,
    /// What the cluster says of it, for one that is unwell in a rollout.
    pub diagnosis: Option<Box<Diagnosis>>,
    pub last_job: Option<JobEnding>,
    /// Absent where Pods are not watched.
    pub pods: Option<Arc<WorkloadPods>>,
}

impl WorkloadFacts {
    /// Of a whole object, with its status.
    pub fn of(object: &Value, rollout: Option<&RolloutSpec>) -> Self {
        let view = ObjectView::of(object);
        let built_in = kinds::built_in(view.api_version, view.kind);
        let template = Path::of(built_in.map_or(&["spec"], |kind| kind.template))
            .get(object)
            .unwrap_or(&Value::Null);
        let is_current = has_seen_generation(object);
        let is_ordinal = rollout.is_some_and(|spec| {
            matches!(spec.strategy, Strategy::Ordinal { .. }) && !spec.is_gradual
        });
        let revision =
            object["status"]["updateRevision"].as_str().filter(|_| is_current == Some(true));
        Self {
            reach: if Ownership::of(view).is_foreign() {
                EditRoute::Pods
            } else {
                EditRoute::Template
            },
            generation: object["metadata"]["generation"].as_i64().unwrap_or(0),
            created: created(object),
            template_digest: short_hash(template.to_string().as_bytes()),
            replicas: rollout.map_or(0, |spec| spec.replicas as usize),
            is_evictable: is_evictable(view),
            is_rolling_update: rollout
                .is_some_and(|spec| matches!(spec.strategy, Strategy::Rolling { .. })),
            is_cron_job: view.is_built_in(&["CronJob"]),
            has_rolled_out: has_rolled_out(object),
            is_over_quota: is_over_quota(object),
            has_undated_status: built_in.is_none() && is_current.is_none(),
            update_revision: is_ordinal.then(|| revision.map(revision_hash)),
            priority_class: template["spec"]["priorityClassName"].as_str().unwrap_or("").into(),
        }
    }
}

impl JobEnding {
    /// `None` for a Job that has not ended.
    pub fn of(job: &Value) -> Option<Self> {
        let is_final = |condition: &&Value| {
            condition["status"] == "True"
                && (condition["type"] == "Complete" || condition["type"] == "Failed")
        };
        let ending = items(&job["status"]["conditions"]).find(is_final)?;
        let why = || {
            let message = ending["message"].as_str().unwrap_or("");
            format!("its Job {} failed: {message}", ObjectView::of(job).name()).into()
        };
        Some(Self { created: created(job), failure: (ending["type"] == "Failed").then(why) })
    }
}

impl WorkloadState {
    pub fn new(facts: WorkloadFacts, health: Health) -> Self {
        let (priority, syncs, outdated, epoch, diagnosis, last_job, pods) = Default::default();
        Self { facts, health, priority, syncs, outdated, epoch, diagnosis, last_job, pods }
    }

    /// For what only its Pods tell of: a bare Pod, a Job, or a custom resource that owns Pods directly.
    pub fn of_owner(key: &WorkloadKey) -> Self {
        let reach =
            if matches!(key.kind(), "Pod" | "Job") { EditRoute::Never } else { EditRoute::Pods };
        Self::new(WorkloadFacts { reach, ..Default::default() }, Health::Idle("it has no template"))
    }

    /// Has it stand with each policy that edits its Pods as the Pod does that is furthest from that policy.
    pub fn with_pods(mut self, pods: Arc<WorkloadPods>, policies: &PolicySet) -> Self {
        let distance = |sync: &PolicySync| match sync.state {
            SyncState::Unrelated => 0,
            SyncState::UpToDate => 1,
            SyncState::PodsOutOfLine { .. } => 2,
            SyncState::Failed(..) => 3,
            SyncState::Pending { .. } => 4,
        };
        let rank = |sync: &PolicySync| (distance(sync), sync.wanted);
        for (id, sync) in pods.groups.iter().flat_map(|group| group.syncs()) {
            let policy = policies.at(*id);
            let is_edited = !(policy.edits_templates() && self.facts.reach == EditRoute::Template);
            // An undo does not wait for Pods that it will never replace.
            let is_left = policy.retiring && !(policy.evicts() && self.facts.is_evictable);
            if is_edited && !is_left && rank(sync) > rank(&self.syncs[*id]) {
                let mut sync =
                    PolicySync { is_selected: self.syncs[*id].is_selected, ..sync.clone() };
                if let SyncState::PodsOutOfLine { evicts, .. } = &mut sync.state {
                    *evicts &= self.facts.is_evictable;
                }
                self.syncs.set(*id, sync);
            }
        }
        Self { pods: Some(pods), ..self }
    }

    pub(super) fn pod_troubles(&self) -> &[(Timestamp, Diagnosis)] {
        self.pods.as_ref().map_or(&[], |pods| &pods.troubles)
    }

    pub(super) fn listed_pods(&self) -> impl Iterator<Item = &ListedPod> + Clone {
        self.pods.iter().flat_map(|pods| &pods.listed)
    }

    /// Pods that it has adopted are older than it is.
    pub(super) fn began(&self) -> Timestamp {
        let groups = self.pods.iter().flat_map(|pods| &pods.groups);
        groups.map(|group| group.oldest).fold(self.facts.created, Ord::min)
    }

    /// Whether the slot is that of a deleted workload of its name, whose Pods it has not taken over.
    pub(super) fn is_successor_to(&self, slot: &InFlight) -> bool {
        let created = self.facts.created;
        created > slot.began() && self.began() == created && slot.adopted != Some(written(created))
    }

    /// As a slot stores it.
    pub(super) fn template_digest(&self) -> String {
        format!("{:016x}", self.facts.template_digest)
    }

    pub(super) fn is_evaluated(&self) -> bool {
        self.outdated.is_empty() && !self.has_outdated_pods()
    }

    pub(super) fn has_outdated_pods(&self) -> bool {
        self.pods.as_ref().is_some_and(|pods| pods.is_outdated)
    }

    /// Whether all the Pods that it wants are there and ready.
    pub(super) fn has_all_pods(&self) -> bool {
        let wanted = if self.facts.is_evictable { self.facts.replicas } else { 0 };
        self.pods.as_ref().is_none_or(|pods| pods.ready >= wanted.max(pods.live))
    }

    /// The lower it is, the less harm a bad edit does here, and the sooner that shows.
    pub(super) fn risk(&self) -> impl Ord + use<> {
        (
            self.illness().is_some(),
            self.facts.replicas < 2,
            !self.facts.is_rolling_update,
            self.priority,
        )
    }

    /// Why it is not fit to be restarted, or to show anything about an edit.
    pub(super) fn illness(&self) -> Option<&str> {
        match &self.health {
            Health::Rolling(why) | Health::Failed(why) => Some(why),
            _ => self.last_job.as_ref()?.failure.as_deref(),
        }
    }
}
