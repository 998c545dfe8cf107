//! Between what a chain does and what a record holds.

use super::record::RecordedEdit;
use crate::engine::chain::{Chain, PluginCall};
use crate::workload::Template;

pub fn entries<'s>(
    template: &'s Template,
    steps: &'s [PluginCall],
) -> impl Iterator<Item = RecordedEdit> + 's {
    steps.iter().filter(|step| !step.policy.audits()).flat_map(move |step| {
        step.entries.edits.iter().map(move |edit| RecordedEdit {
            policy: step.policy.name.clone(),
            plugin: step.plugin.to_owned(),
            template: template.path.clone(),
            path: edit.path.clone(),
            change: edit.change.clone(),
        })
    })
}

pub fn replay(chain: &mut Chain, entry: &RecordedEdit) -> Vec<RecordedEdit> {
    let changes = chain.replay(&entry.path, &entry.change).into_iter();
    changes.map(|(path, change)| RecordedEdit { path, change, ..entry.clone() }).collect()
}

pub fn same_edits(a: &[RecordedEdit], b: &[RecordedEdit]) -> bool {
    let within = |a: &[RecordedEdit], b: &[RecordedEdit]| a.iter().all(|entry| b.contains(entry));
    a == b || (within(a, b) && within(b, a))
}
