//! A rollout that is to be played: whose pods go, and what comes in their place.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::engine::fit::critical_quota::{CriticalQuota, critical_quota};
use crate::engine::fit::volumes::WorkloadVolumes;
use crate::engine::fit::{Fit, FitContext, PodRequirements, limit_range};
use crate::model::read;
use crate::model::types::{Labels, NodePreference};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::pods::PodShape;
use crate::snapshot::selector::{LabelSet, Selector};
use crate::workload::Template;
use crate::workload::strategy::{RolloutSpec, Strategy};

const PREFERRED: [&str; 4] =
    ["spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"];

/// By what a workload's Pods are known.
#[derive(Clone)]
pub struct PodOwner {
    pub namespace: String,
    /// KIND/NAME of the workload, and of each Argo Rollout that runs its template.
    pub names: Vec<String>,
    pub selector: Selector,
}

#[derive(Clone)]
pub struct WorkloadRollout {
    pub owner: PodOwner,
    pub spec: RolloutSpec,
    pub volumes: WorkloadVolumes,
    /// Whether a policy says that a full pool grows.
    pub pools_grow: bool,
}

/// Why the API server would refuse a Pod that is well formed.
#[derive(Clone, Debug, PartialEq)]
pub enum AdmissionRefusal {
    Resources(String),
    /// With the priority class.
    CriticalQuota(String),
    /// With a policy's words.
    Denied(String),
}

/// The Pod that a template makes.
pub struct NewPod {
    pub fit: Fit,
    pub(super) shape: Arc<PodShape>,
    pub(super) preempts: bool,
    pub(super) preferences: Vec<NodePreference>,
    /// For a DaemonSet, the nodes that its controller makes a Pod for.
    pub(super) picked: FixedBitSet,
    pub(super) refusal: Option<AdmissionRefusal>,
    /// Whether it needs a quota for its priority class, and the quotas are not known.
    pub may_lack_quota: bool,
}

impl WorkloadRollout {
    pub fn fit_context<'a>(&'a self, snapshot: &'a ClusterSnapshot) -> FitContext<'a> {
        FitContext::in_cluster(snapshot, &self.volumes.reach)
    }

    /// The label by which its controller tells the pods of one template from those of another.
    pub fn revision_label(&self) -> Option<&'static str> {
        match self.owner.names.last()?.split_once('/')?.0 {
            "Deployment" => Some("pod-template-hash"),
            "Rollout" => Some("rollouts-pod-template-hash"),
            "StatefulSet" | "DaemonSet" => Some("controller-revision-hash"),
            _ => None,
        }
    }
}

impl NewPod {
    /// `template` is as the API server admits its Pods, and `revision` tells it from the workload's others.
    pub fn new(
        snapshot: &ClusterSnapshot,
        rollout: &WorkloadRollout,
        template: &Template,
        revision: &str,
    ) -> Self {
        let fit = rollout.fit_context(snapshot).fit(PodRequirements::of(template));
        Self::with_fit(snapshot, rollout, template, revision, fit)
    }

    /// Says why a policy refuses it, if one does.
    pub fn refuse(&mut self, denial: Option<String>) {
        self.refusal = denial.map(AdmissionRefusal::Denied).or(self.refusal.take());
    }

    pub fn with_fit(
        snapshot: &ClusterSnapshot,
        rollout: &WorkloadRollout,
        template: &Template,
        revision: &str,
        fit: Fit,
    ) -> Self {
        let view = &*template.view;
        let mut labels: Labels = read::at(view, &["metadata", "labels"]).unwrap_or_default();
        labels.extend(rollout.revision_label().map(|key| (key.to_owned(), revision.to_owned())));
        let shape = PodShape::of(
            view,
            &rollout.owner.namespace,
            LabelSet::new(&labels),
            fit.pod.amounts.clone(),
            fit.pod.qos_class,
            &rollout.spec.attachments,
        );
        let malformed = shape.as_ref().err().map(ToString::to_string);
        let mut shape = shape.unwrap_or_default();
        shape.owner = rollout.owner.names.first().map_or("", String::as_str).into();
        let mut defaults =
            snapshot.facts.priority_classes.iter().filter(|(_, is_default)| **is_default);
        if let Some((name, _)) = defaults.next().filter(|_| shape.priority_class.is_empty()) {
            shape.priority_class = name.as_str().into();
        }
        let priority = snapshot.priority(&shape.priority_class);
        shape.priority = Some(priority.value);
        let picked = match rollout.spec.strategy {
            Strategy::Daemons { .. } => {
                FitContext::of(snapshot.node_index())
                    .fit(PodRequirements::of_daemon_controller(template))
                    .nodes
            }
            _ => FixedBitSet::new(),
        };
        let quota = critical_quota(snapshot, &shape);
        Self {
            preempts: priority.preempts && fit.pod.node_name.is_none(),
            preferences: read::at(view, &PREFERRED).unwrap_or_default(),
            refusal: (malformed
                .or_else(|| limit_range::refusal(template, &shape, &snapshot.usage)))
            .map(AdmissionRefusal::Resources)
            .or((quota == CriticalQuota::Missing)
                .then(|| AdmissionRefusal::CriticalQuota(shape.priority_class.to_string()))),
            may_lack_quota: quota == CriticalQuota::Unknown,
            shape: shape.into(),
            picked,
            fit,
        }
    }
}
