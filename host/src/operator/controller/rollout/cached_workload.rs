//! What the controller keeps of a workload.

use std::sync::Arc;

use serde_json::Value;

use crate::engine::rollout::WorkloadFacts;
use crate::engine::write::condensed;
use crate::model::pod::details::WorkloadMetadata;
use crate::snapshot::pods::stable_hash;
use crate::workload::ObjectView;
use crate::workload::health::Health;
use crate::workload::ownership::Ownership;
use crate::workload::strategy::RolloutSpec;

#[derive(Clone, PartialEq)]
pub struct CachedWorkload {
    /// The condensed object as JSON text, which is a tenth of its size when parsed.
    pub text: Arc<str>,
    pub rollout: Option<Arc<RolloutSpec>>,
    pub metadata_hash: u64,
    pub health: Health,
    pub facts: WorkloadFacts,
}

impl CachedWorkload {
    fn new(mut object: Value, health: Health) -> Self {
        let rollout = RolloutSpec::of_built_in(ObjectView::of(&object));
        let facts = WorkloadFacts::of(&object, rollout.as_ref());
        if rollout.is_none() {
            // With these, each change of its status would have it evaluated again.
            (object["status"], object["metadata"]["resourceVersion"]) = Default::default();
        }
        Self {
            health,
            facts,
            metadata_hash: stable_hash(WorkloadMetadata::of(&object).to_json().to_string()),
            rollout: rollout.map(Arc::new),
            text: condensed(object).to_string().into(),
        }
    }

    pub fn of_built_in(object: Value) -> Option<Self> {
        let view = ObjectView::of(&object);
        let ownership = Ownership::of(view);
        // Another operator may keep many old ReplicaSets at zero.
        let is_spent = view.kind == "ReplicaSet" && object["spec"]["replicas"] == 0;
        let is_kept = ownership.is_top_level() || (ownership.is_foreign() && !is_spent);
        let health = (is_kept && !view.is_being_deleted()).then(|| Health::of(&object))?;
        Some(Self::new(object, health))
    }

    pub fn of_custom(object: Value, health: impl FnOnce(&Value) -> Health) -> Option<Self> {
        let view = ObjectView::of(&object);
        let is_kept = Ownership::of(view).is_top_level()
            && !view.is_being_deleted()
            && view.workload_ref().is_none();
        let health = is_kept.then(|| health(&object))?;
        Some(Self::new(object, health))
    }
}
