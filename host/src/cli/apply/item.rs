//! One object on its way to the cluster.

use serde_json::Value;

use crate::cli::batch::{Examined, Part};
use crate::engine::assess::Transition;
use crate::snapshot::NodeIndex;

pub const CRD: &str = "CustomResourceDefinition";

pub struct ApplyItem {
    pub place: String,
    pub object: Value,
    pub edits: usize,
    pub warnings: Vec<String>,
}

impl ApplyItem {
    pub fn new(place: String, object: Value, examined: &Examined, nodes: &NodeIndex) -> Self {
        let stranding = |part: &Part| {
            let transition =
                Transition { before: part.template.as_ref()?, outcomes: &[&part.outcome] };
            Some(format!("{place}: {}", transition.stranding(nodes)?))
        };
        let warnings = examined.parts.iter().filter_map(stranding).collect();
        let edits = examined.parts.iter().map(|part| part.outcome.edit_count()).sum();
        Self { place, object, edits, warnings }
    }
}
