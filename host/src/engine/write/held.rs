//! A deploy for which a policy's gate is closed. The workload keeps the edits that it had, and takes no new one.

use super::edit::{RecordedEdit, digest_of, revert};
use super::replay::{RecordingChain, entries};
use super::request::{HeldEdits, Write};
use crate::engine::chain::{Outcome, Stop};
use crate::policy::Policy;
use crate::workload::ObjectView;
use crate::workload::fact_ledger::FactLedger;

impl<'p> Write<'p, '_> {
    /// Gives a policy its turn in a deploy. True if the workload went without edits that the policy asks for.
    pub(super) fn take_turn(
        &self,
        chain: &mut RecordingChain<'p, '_>,
        policy: &'p Policy,
        had: &[RecordedEdit],
    ) -> bool {
        let run = |chain: &mut RecordingChain<'p, '_>| {
            if policy.edits_templates() {
                chain.run(policy)
            }
        };
        let is_gated = self.old.is_some() && !policy.audits();
        let Some(held) = is_gated.then(|| (self.held)(policy)).flatten() else {
            run(chain);
            return false;
        };
        let present =
            if policy.edits_templates() { chain.try_out(policy) } else { Outcome::default() };
        // Its denials hold as ever. Run again, a policy that was only interrupted would make its edits.
        if present.stop.is_some() {
            chain.stop_as(present);
            return false;
        }
        let earlier: Vec<_> = had.iter().filter(|entry| entry.policy == policy.name).collect();
        let wanted: Vec<_> = entries(chain.base, &present.steps).collect();
        let is_same =
            digest_of(&policy.name, earlier.iter().copied()) == digest_of(&policy.name, &wanted);
        let may_follow = held == HeldEdits::PolicysChanges && !earlier.is_empty();
        match (!is_same && may_follow).then(|| self.is_up_to_date(policy)) {
            Some(Err(interrupted)) => chain.stop_as(*interrupted),
            Some(Ok(true)) => run(chain),
            None if is_same => run(chain),
            _ => {
                // Where the old images could run, the new ones may crash.
                let is_outgrown = (chain.base.ledger.as_ref())
                    .is_some_and(|ledger| ledger.has_lost_platform(&policy.name));
                let holds = |entry: &&RecordedEdit| {
                    let places = matches!(
                        entry.path.key_at(1),
                        Some("nodeSelector" | "affinity" | "tolerations")
                    );
                    !(is_outgrown && places) || wanted.iter().any(|new| new.writes_as(entry))
                };
                chain.replay(earlier.iter().copied().filter(holds));
                // A replayed edit gives way to a value of the owner's, which one with `override` must not do.
                let overrides = |entry: &&RecordedEdit| {
                    entry.change.old().is_some() && earlier.iter().any(|old| old.writes_as(entry))
                };
                chain.replay(wanted.iter().filter(overrides));
                chain.end_turn(policy);
                return true;
            }
        }
        false
    }

    /// Whether the stored object has the policy's present edits, so that any others come of its owner's change.
    fn is_up_to_date(&self, policy: &'p Policy) -> Result<bool, Box<Outcome<'p>>> {
        let (Some(old), Ok(record)) = (self.old, self.stored_record()) else { return Ok(false) };
        let (base, standing) = revert(old, record.current().iter());
        let templates = ObjectView::of(&base).templates(self.policies.kinds(), self.context);
        let mut wanted = Vec::new();
        for mut template in templates.ok().flatten().unwrap_or_default() {
            template.ledger = Some(FactLedger::bound_by(record.facts().clone()));
            record.remind(&mut template);
            let (outcome, edits) = self.advance(&template, &standing, &[policy]);
            if outcome.stop.as_ref().is_some_and(Stop::is_interruption) {
                return Err(outcome.into());
            }
            wanted.extend(edits);
        }
        Ok(digest_of(&policy.name, &wanted) == digest_of(&policy.name, &standing))
    }
}
