//! Which answers about replicas, images and fit a write goes by, and which it leaves on record.

use std::sync::Arc;

use super::request::{Intent, Write};
use crate::workload::fact_ledger::{FactLedger, RecordedFacts};

impl Write<'_, '_> {
    /// Only an owner's own change, which restarts the workload anyway, gets new answers to old questions.
    fn asks_afresh(&self, is_rollback: bool) -> bool {
        matches!(self.intent, Intent::Admit | Intent::Reevaluate) && !is_rollback
    }

    /// `None` where no policy could ask.
    pub(super) fn ledger(
        &self,
        recorded: &RecordedFacts,
        is_rollback: bool,
    ) -> Option<Arc<FactLedger>> {
        self.policies.kinds().reads.has_facts().then(|| match self.asks_afresh(is_rollback) {
            true => FactLedger::afresh(recorded.clone()),
            false => FactLedger::bound_by(recorded.clone()),
        })
    }

    pub(super) fn facts_to_record(
        &self,
        ledger: Option<&FactLedger>,
        recorded: &RecordedFacts,
        is_rollback: bool,
    ) -> RecordedFacts {
        let mut facts = ledger.map(FactLedger::answers).unwrap_or_default();
        facts.retain(|name, _| {
            self.policies
                .named(name)
                .is_some_and(|policy| policy.edits_templates() && !policy.audits())
        });
        // A policy that has had its whole turn has asked all that it needs.
        let is_whole = |name: &str| match &self.intent {
            Intent::Advance(policies) => policies.iter().any(|policy| policy.name == name),
            _ => self.asks_afresh(is_rollback),
        };
        for (name, older) in recorded.iter().filter(|(name, _)| !is_whole(name)) {
            facts.entry(name.clone()).or_insert_with(|| older.clone()).extend_with(older);
        }
        facts
    }
}
