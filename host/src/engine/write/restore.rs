//! A workload that is created with a record: restored from a backup, or copied.
//!
//! Its record holds the only copy of the owner's values, so it must survive even where its policies are
//! not there yet to confirm it. But anyone can write one. So the policies judge the template as it is, and
//! the edits are kept only to be undone.

use std::collections::BTreeSet;

use super::edit::{RecordedEdit, revert};
use super::record::Record;
use super::request::Write;

impl<'p> Write<'p, '_> {
    /// Whether running the policies can show that this edit is theirs.
    pub(super) fn can_confirm(&self, entry: &RecordedEdit) -> bool {
        self.old.is_some()
            || (!entry.restored
                && self
                    .policies
                    .named(&entry.policy)
                    .is_some_and(|policy| policy.edits_templates() && !policy.audits()))
    }

    /// The incoming edits that stand in `base` and that no policy has `confirmed`, marked as restored.
    pub(super) fn restored_edits(
        &self,
        base: &serde_json::Value,
        confirmed: bool,
    ) -> Vec<RecordedEdit> {
        if self.old.is_some() {
            return Vec::new();
        }
        let incoming = Record::read(self.new, self.policies).unwrap_or_default();
        let rest =
            incoming.current().iter().filter(|entry| !(confirmed && self.can_confirm(entry)));
        revert(base, rest)
            .1
            .into_iter()
            .map(|entry| RecordedEdit { restored: true, ..entry })
            .collect()
    }

    pub(super) fn restore_warnings(&self, edits: &[RecordedEdit]) -> Vec<String> {
        let absent = edits
            .iter()
            .filter(|entry| self.old.is_none() && self.policies.named(&entry.policy).is_none());
        let warn = |name| {
            format!(
                "its record has edits of policy `{name}`, which is not installed; \
                 restore that policy too, or they go at the next template change"
            )
        };
        absent.map(|entry| &entry.policy).collect::<BTreeSet<_>>().into_iter().map(warn).collect()
    }
}
