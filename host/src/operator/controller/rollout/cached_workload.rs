//! What the controller keeps of a workload.

use std::sync::Arc;

use serde_json::Value;

use crate::engine::write::condensed;
use crate::model::pod::details::WorkloadMetadata;
use crate::snapshot::pods::stable_hash;
use crate::workload::ObjectView;
use crate::workload::health::{Health, has_seen_generation, is_evictable};
use crate::workload::ownership::Ownership;
use crate::workload::strategy::RolloutSpec;

#[derive(Clone, PartialEq)]
pub struct CachedWorkload {
    /// The condensed object as JSON text, which is a tenth of its size when parsed.
    pub text: Arc<str>,
    pub rollout: Option<Arc<RolloutSpec>>,
    pub metadata_hash: u64,
    pub generation: i64,
    pub health: Health,
    /// Another operator owns it, so only its Pods concern podloom.
    pub is_foreign: bool,
    pub is_evictable: bool,
    pub has_undated_status: bool,
}

impl CachedWorkload {
    fn new(object: Value, health: Health) -> Self {
        let view = ObjectView::of(&object);
        Self {
            generation: object["metadata"]["generation"].as_i64().unwrap_or(0),
            health,
            metadata_hash: stable_hash(WorkloadMetadata::of(&object).to_json().to_string()),
            rollout: RolloutSpec::of_built_in(view).map(Arc::new),
            is_foreign: Ownership::of(view).is_foreign(),
            is_evictable: is_evictable(view),
            has_undated_status: false,
            text: condensed(object).to_string().into(),
        }
    }

    pub fn of_built_in(object: Value) -> Option<Self> {
        let view = ObjectView::of(&object);
        let ownership = Ownership::of(view);
        let is_kept =
            ownership.is_top_level() || (ownership.is_foreign() && object["spec"]["replicas"] != 0);
        let health = (is_kept && !view.is_being_deleted()).then(|| Health::of(&object))?;
        Some(Self::new(object, health))
    }

    pub fn of_custom(mut object: Value, health: impl FnOnce(&Value) -> Health) -> Option<Self> {
        let view = ObjectView::of(&object);
        let is_kept = Ownership::of(view).is_top_level()
            && !view.is_being_deleted()
            && view.workload_ref().is_none();
        let (health, has_undated_status) =
            is_kept.then(|| (health(&object), has_seen_generation(&object).is_none()))?;
        // With these, each change of its status would have it evaluated again.
        object.as_object_mut()?.shift_remove("status");
        object["metadata"].as_object_mut()?.shift_remove("resourceVersion");
        Some(Self { has_undated_status, ..Self::new(object, health) })
    }
}
