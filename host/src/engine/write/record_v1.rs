//! Reads a record of version 1. It is stored as version 2 when it next changes.

use serde::Deserialize;

use super::edit::RecordedEdit;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordV1 {
    version: u32,
    revisions: Vec<RevisionV1>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RevisionV1 {
    pub templates: Vec<String>,
    pub edits: Vec<RecordedEdit>,
}

/// `None` for any other text.
pub fn revisions(text: &str) -> Option<Vec<RevisionV1>> {
    let record = serde_json::from_str::<RecordV1>(text).ok();
    let mut revisions = record.filter(|record| record.version == 1)?.revisions;
    // That version had no fields for marks, and put them before the plugin's name.
    for entry in revisions.iter_mut().flat_map(|revision| &mut revision.edits) {
        entry.restored = entry.plugin.starts_with("restored ");
        entry.plugin = entry.plugin.rsplit(' ').next().unwrap_or("").to_owned();
    }
    Some(revisions)
}
