//! One object on its way to the cluster.

use serde_json::Value;

use crate::cli::batch::{Examined, Part};
use crate::engine::assess::Prospect;
use crate::snapshot::ClusterSnapshot;

pub const CRD: &str = "CustomResourceDefinition";

pub struct ApplyItem {
    pub place: String,
    pub object: Value,
    pub edits: usize,
    pub warnings: Vec<String>,
}

impl ApplyItem {
    pub fn new(
        place: String,
        object: Value,
        examined: &Examined,
        snapshot: &ClusterSnapshot,
    ) -> Self {
        let stranding = |part: &Part| {
            let prospect = Prospect::of_run(snapshot, part.template.as_ref()?, &part.outcome);
            Some(format!("{place}: {}", prospect.ok()?.warning()?))
        };
        let warnings = examined.parts.iter().filter_map(stranding).collect();
        let edits = examined.parts.iter().map(|part| part.outcome.edit_count()).sum();
        Self { place, object, edits, warnings }
    }
}
