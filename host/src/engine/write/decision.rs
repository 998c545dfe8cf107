//! What a write comes to.

use std::sync::Arc;

use serde_json::Value;

use super::compare::same_scheduling;
use super::edit::RecordedEdit;
use super::record::Record;
use super::replay::RecordingChain;
use crate::engine::chain::{Outcome, Stop};
use crate::plugin::sandbox::CallBudget;
use crate::policy::Policy;
use crate::workload::Template;
use crate::workload::fact_ledger::{FactLedger, RecordedFacts, UnknownImage};

/// One template: without any edit of ours, and what the policies made of that.
pub struct Edited<'p> {
    pub base: Template,
    pub outcome: Outcome<'p>,
}

pub struct Decision<'p> {
    /// The object to store, with its record.
    pub object: Value,
    /// Empty when the old template is kept.
    pub edited: Vec<Edited<'p>>,
    /// Whether the advanced policies' edits on record change, even if the template does not.
    pub own_edits_changed: bool,
    pub warnings: Vec<String>,
    /// The edits that the object has now, and those that were on record.
    pub edits: Vec<RecordedEdit>,
    pub stored: Record,
    /// The policies whose changed edits it went without.
    pub held: Vec<&'p Policy>,
    /// The answers that go on record, and the ledger that gave those of this write.
    pub facts: RecordedFacts,
    pub ledger: Option<Arc<FactLedger>>,
}

impl<'p> Decision<'p> {
    pub fn stop(&self) -> Option<&Stop<'p>> {
        self.edited.iter().find_map(|edited| edited.outcome.stop.as_ref())
    }

    /// Whether the record is to keep other answers for the policy than it has.
    pub fn changes_facts(&self, policy: &Policy) -> bool {
        self.facts.get(&policy.name) != self.stored.facts().get(&policy.name)
    }

    /// An image without which the policy's step cannot be told, and whose registry may yet answer.
    pub fn awaited_image(&self, policy: &Policy) -> Option<UnknownImage> {
        self.ledger.as_ref()?.awaited_image(&policy.name)
    }

    /// Whether the result places its pods otherwise than `stored` does.
    pub fn changes_template(&self, stored: &Value) -> bool {
        self.edited.iter().any(|Edited { base, .. }| {
            let template = |holder| base.path.get(holder).unwrap_or(&Value::Null);
            !same_scheduling(template(stored), template(&self.object))
        })
    }

    /// A template as it would be with the edits that the workload had before this write.
    pub fn with_stored_edits(&self, base: &Template) -> Template {
        let mut chain = RecordingChain::new(base, CallBudget::Full);
        chain.replay(self.stored.current());
        base.with_view(chain.finish().0.after)
    }
}
