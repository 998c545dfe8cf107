//! Brings the record up to date with a write: the new template, and how the old one fared.

use jiff::Timestamp;
use serde_json::Value;

use super::decision::Decision;
use super::edit::{revert, same_edits};
use super::record::{Record, RecordedTemplate, annotation, set_annotation};
use super::request::{Intent, Write};
use crate::engine::chain;
use crate::policy::Policy;
use crate::workload::ObjectView;
use crate::workload::health::Health;

impl Write<'_, '_> {
    /// False if there is no room for the edits.
    pub(super) fn keep_record(&self, decision: &mut Decision) -> bool {
        let Decision { object, edited, edits, stored, facts, .. } = decision;
        // A record that says the same keeps its text, so that the write changes nothing.
        if edited.is_empty() && same_edits(edits, stored.current()) {
            let text = self.old.and_then(annotation).filter(|_| !stored.revisions.is_empty());
            set_annotation(object, text);
            return true;
        }
        let mut record = stored.clone();
        let template = RecordedTemplate { digest: self.digest(object), ..Default::default() };
        let replaced = self
            .old
            .map(|old| (old, self.digest(old)))
            .filter(|(_, digest)| *digest != template.digest);
        let is_replaced = replaced.is_some();
        if let Some((old, digest)) = replaced {
            self.note_replaced(&mut record, old, digest);
        }
        let to_the_second = |now: Timestamp| Timestamp::from_second(now.as_second()).ok();
        record.push(template, edits.clone(), self.old.and(self.now).and_then(to_the_second));
        record.note_facts(facts);
        if is_replaced {
            record.note_step(matches!(self.intent, Intent::Advance(_)));
        }
        if !record.has_edits() && facts.is_empty() && !self.needs_way_back(stored) {
            record = Record::default();
        }
        record.write(object)
    }

    fn note_replaced(&self, record: &mut Record, old: &Value, digest: String) {
        let (base, edits) = revert(old, record.earlier(&digest).unwrap_or(record.current()).iter());
        let template = RecordedTemplate {
            digest,
            unedited: self.digest(&base),
            rolled_out: self.has_rolled_out(),
        };
        record.push(template, edits, None);
        let is_sound = Health::of_known_kind(old).is_some() && !self.is_unwell();
        if is_sound && !matches!(self.intent, Intent::Revert(_)) {
            record.note_healthy();
        }
    }

    /// A workload with no edits needs a record only to get back to a template that a strict policy would refuse.
    fn needs_way_back(&self, stored: &Record) -> bool {
        let Some(old) = self.old.filter(|_| self.policies.has_strict()) else { return false };
        let templates = ObjectView::of(old).templates(self.policies.kinds(), self.context);
        let is_objected_to = |template| {
            let is_strict = |policy: &Policy| policy.is_strict() && policy.edits_templates();
            let outcome = chain::evaluate_matching(self.policies, is_strict, template, self.budget);
            outcome.stop.is_some() || outcome.edit_count() > 0
        };
        (!stored.revisions.is_empty() && !self.has_rolled_out())
            || templates.ok().flatten().unwrap_or_default().iter().any(is_objected_to)
    }
}
