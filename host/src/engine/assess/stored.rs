//! A workload as `plan` and the controller keep it, and the rollout that its template stands for.

use serde_json::Value;

use crate::engine::fit::volumes::WorkloadVolumes;
use crate::engine::simulation::{PodOwner, WorkloadRollout};
use crate::engine::write::condensed;
use crate::model::read;
use crate::model::types::LabelSelector;
use crate::policy::{Policy, PolicyId};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::selector::Selector;
use crate::workload::health::{ArgoStatus, Health, has_rolled_out, is_evictable};
use crate::workload::kinds::{self, KindRegistry, OnChange};
use crate::workload::ownership::Ownership;
use crate::workload::strategy::RolloutSpec;
use crate::workload::{ObjectView, Template, WorkloadKey};

pub struct StoredWorkload {
    pub key: WorkloadKey,
    pub api_version: Box<str>,
    /// The condensed object as JSON text, which takes a tenth of the memory of parsed JSON.
    pub text: Box<str>,
    /// Absent for a custom kind, whose text is whole.
    pub rollout: Option<Box<RolloutSpec>>,
    /// Where no status shows it, the workload is taken to be well.
    pub health: Health,
    pub generation: i64,
    /// Whether its status shows a rollout that is under way, and has not been given up.
    pub is_rolling_out: bool,
}

/// A workload's position among those of a plan. Its key will not do, since objects with no name share one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId(usize);

/// The controller's step that a row of a plan stands for.
pub struct PlannedStep {
    pub policies: Vec<PolicyId>,
    pub evicts: bool,
    /// Its Pods that must not be disrupted.
    pub protected: Option<Box<str>>,
}

impl WorkloadId {
    pub fn with_each<T>(workloads: &[T]) -> impl Iterator<Item = (Self, &T)> {
        (0..).map(Self).zip(workloads)
    }
}

/// A workload with what its rollout hangs on.
#[derive(Clone, Copy)]
pub struct RunningWorkload<'a> {
    pub view: ObjectView<'a>,
    pub rollout: Option<&'a RolloutSpec>,
    /// The Argo Rollouts that run its template.
    pub referrers: &'a [ArgoStatus],
}

impl StoredWorkload {
    pub fn new(object: Value) -> Self {
        let view = ObjectView::of(&object);
        let rollout = RolloutSpec::of_built_in(view).map(Box::new);
        let idle =
            || rollout.as_ref().map(|_| Health::of(&object)).filter(|health| !health.is_unwell());
        let health = Health::of_known_kind(&object).or_else(idle).unwrap_or(Health::Settled);
        Self {
            is_rolling_out: matches!(health, Health::Rolling(_)) && !has_rolled_out(&object),
            key: WorkloadKey::of(view, view.namespace().unwrap_or("default")),
            api_version: view.api_version.into(),
            health,
            generation: object["metadata"]["generation"].as_i64().unwrap_or(0),
            rollout,
            text: condensed(object).to_string().into(),
        }
    }

    pub fn object(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

impl RunningWorkload<'_> {
    pub fn spec(&self, template: &Template) -> RolloutSpec {
        let mut spec =
            self.rollout.cloned().unwrap_or_else(|| RolloutSpec::of(self.view, &template.path));
        for referrer in self.referrers {
            (spec.replicas, spec.strategy) =
                (spec.replicas.saturating_add(referrer.replicas), referrer.strategy);
        }
        spec
    }

    pub fn rollout(&self, snapshot: &ClusterSnapshot, template: &Template) -> WorkloadRollout {
        let spec = self.spec(template);
        let owner = self.owner(template);
        let volumes = WorkloadVolumes::of(snapshot, &owner.namespace, self.view.name(), &spec);
        WorkloadRollout { owner, spec, volumes, pools_grow: false }
    }

    /// For a change that leaves the template alone, and reaches each Pod only when that goes or is evicted.
    pub(super) fn replace_one_by_one(&self, rollout: &mut WorkloadRollout, due: &[&Policy]) {
        let is_evicted = is_evictable(self.view) && due.iter().any(|policy| policy.evicts());
        rollout.spec = RolloutSpec { is_evicted, ..rollout.spec.clone().gradual() };
    }

    pub fn owner(&self, template: &Template) -> PodOwner {
        let view = self.view;
        let referrers = self.referrers.iter().map(|referrer| format!("Rollout/{}", referrer.name));
        let names =
            [format!("{}/{}", view.kind, view.name())].into_iter().chain(referrers).collect();
        let by_labels = || {
            let match_labels =
                read::at(&template.view, &["metadata", "labels"]).unwrap_or_default();
            Selector::new(&LabelSelector { match_labels, ..Default::default() })
        };
        let selector = match &template.context.selector {
            _ if view.is_pod() => Selector::default(),
            selector => selector.as_ref().map_or_else(by_labels, Selector::new),
        };
        PodOwner { namespace: template.context.namespace.name.clone(), names, selector }
    }
}

/// Whether a plan covers this object. Running Pods and Jobs cannot change, and what a workload owns
/// follows that workload.
pub fn is_planned(view: ObjectView, kinds: &KindRegistry) -> bool {
    let marks = [["metadata", "uid"], ["status", "phase"], ["spec", "nodeName"]];
    let is_running = marks.iter().any(|[part, key]| !view.object[part][key].is_null());
    let is_fixed = is_running && kinds::on_change(view.api_version, view.kind) == OnChange::Refuse;
    kinds.is_workload(view.api_version, view.kind)
        && !(Ownership::of(view).defers(kinds) || is_fixed || view.is_being_deleted())
}
