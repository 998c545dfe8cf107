//! Brings some policies' edits up to date, and no other's.

use serde_json::Value;

use super::edit::{RecordedEdit, same_edits};
use super::replay::{RecordingChain, entries};
use super::request::{Intent, Write};
use crate::engine::chain::{self, Outcome, PluginCall};
use crate::model::pod::view;
use crate::policy::{Policy, PolicyId};
use crate::workload::Template;

/// Among one policy's `steps`, a skipped failure that leaves some of its `standing` edits unmade. A plugin that
/// fails has not taken its edits back, so no step may restart a workload to remove them.
pub fn skipped_with_edits<'s, 'p>(
    steps: &[&'s PluginCall<'p>],
    standing: &[&RecordedEdit],
) -> Option<&'s PluginCall<'p>> {
    let failed = *steps.iter().find(|step| step.failure.is_some())?;
    let is_made = |entry: &RecordedEdit| {
        let mut edits = steps.iter().flat_map(|step| &step.entries.edits);
        edits.any(|edit| edit.path == entry.path && edit.change.written() == entry.change.written())
    };
    let failure_of = |plugin: &str| {
        let mut own = steps.iter().copied().filter(|step| step.plugin == plugin).peekable();
        match own.peek() {
            Some(_) => own.find(|step| step.failure.is_some()),
            // Where `match` itself has failed, one step stands for all the mutators.
            None => failed
                .policy
                .mutators
                .iter()
                .any(|mutator| mutator.name == plugin)
                .then_some(failed),
        }
    };
    standing.iter().filter(|entry| !is_made(entry)).find_map(|entry| failure_of(&entry.plugin))
}

impl<'p> Write<'p, '_> {
    /// Evaluates each policy in turn at its place among the `standing` edits.
    pub(super) fn advance(
        &self,
        base: &Template,
        standing: &[RecordedEdit],
        policies: &[&'p Policy],
    ) -> (Outcome<'p>, Vec<RecordedEdit>) {
        let mut edits: Vec<_> =
            standing.iter().filter(|entry| entry.template == base.path).cloned().collect();
        let mut outcome = Outcome::default();
        for (index, policy) in policies.iter().enumerate() {
            let mut chain = self.advance_one(base, &edits, policy);
            // To put a workload back gives it nothing new.
            if index + 1 == policies.len() && self.policies.has_strict() && !self.reverts() {
                let stored = self.old.and_then(|old| base.path.get(old));
                chain.judge(self.policies, &stored.map(view::project).unwrap_or_default());
            }
            let (next, advanced) = chain.finish();
            (outcome, edits) = (outcome.then(next), advanced);
            if outcome.stop.is_some() {
                break;
            }
        }
        (outcome, edits)
    }

    fn reverts(&self) -> bool {
        matches!(self.intent, Intent::Revert(_))
    }

    /// Makes the edits that the workload had from the policy before its `present` ones. One that was created with
    /// those has had no others, and a strict policy's then stay.
    fn put_back(&self, chain: &mut RecordingChain, policy: &Policy, present: &[&RecordedEdit]) {
        match self.stored_record().unwrap_or_default().before(&policy.name) {
            Some(edits) => chain.replay(edits.iter().filter(|entry| entry.policy == policy.name)),
            None if policy.is_strict() => chain.replay(present.iter().copied()),
            None => {}
        }
    }

    fn advance_one<'t>(
        &self,
        base: &'t Template,
        standing: &[RecordedEdit],
        policy: &'p Policy,
    ) -> RecordingChain<'p, 't> {
        let own_id = self.policies.id_of(&policy.name).unwrap_or(PolicyId::LAST);
        let is_own = |entry: &RecordedEdit| entry.policy == policy.name;
        // No policy has vouched for a restored edit, so none may come after a policy and override it.
        let (mut before, others): (Vec<_>, Vec<_>) =
            standing.iter().partition(|entry| entry.restored && !is_own(entry));
        let is_later = |entry: &&RecordedEdit| self.policies.id_of(&entry.policy) > Some(own_id);
        let place = others
            .iter()
            .position(|entry| is_own(entry))
            .or_else(|| others.iter().position(is_later));
        let (earlier, rest) = others.split_at(place.unwrap_or(others.len()));
        before.extend(earlier);
        let (own, after): (Vec<_>, Vec<_>) = rest.iter().copied().partition(|entry| is_own(entry));

        let mut chain = RecordingChain::new(base, self.budget);
        chain.replay(before.iter().copied());
        let first_own = chain.edits.len();
        if self.reverts() {
            self.put_back(&mut chain, policy, &own);
        } else if policy.edits_templates() {
            chain.run(policy);
        }
        if chain.edits[first_own..].iter().eq(own.iter().copied()) {
            chain.replay(after);
        } else {
            let former = || {
                let mut former = RecordingChain::new(base, self.budget);
                former.replay(before);
                former
            };
            if skipped_with_edits(&Vec::from_iter(chain.steps()), &own).is_some() {
                let mut former = former();
                former.substitute(chain.finish().0, own.into_iter().chain(after));
                return former;
            }
            if self.next_follower(own_id, &chain, &after).is_none() {
                chain.replay(after);
            } else {
                let mut former = former();
                former.replay(own.iter().copied());
                self.follow(&mut chain, former, own_id, &after);
            }
        }
        if !self.reverts()
            && own.iter().any(|entry| !entry.change.stands(&entry.path, chain.view()))
        {
            chain.replay(&self.newly_wanted(base, chain.view(), policy));
        }
        chain
    }

    /// Makes the edits that come `after` the advanced policy's. A later policy that was up to date in the
    /// `former` chain runs again, so that what it works out from earlier edits follows them. Any other has
    /// its old edits made again, since what else it wants is a step of its own.
    fn follow(
        &self,
        chain: &mut RecordingChain<'p, '_>,
        mut former: RecordingChain<'p, '_>,
        mut id: PolicyId,
        mut after: &[&RecordedEdit],
    ) {
        loop {
            let id_of = |entry: &RecordedEdit| self.policies.id_of(&entry.policy);
            let length = after.iter().take_while(|entry| id_of(entry) <= Some(id)).count();
            let out_of_order = after.split_off(..length).unwrap_or_default().iter().copied();
            chain.replay(out_of_order.clone());
            former.replay(out_of_order);
            let Some(next) = self.next_follower(id, chain, after) else { return };
            id = next;
            let policy = self.policies.at(id);
            let length = after.iter().take_while(|entry| id_of(entry) == Some(id)).count();
            let own = after.split_off(..length).unwrap_or_default().iter().copied();
            let was_up_to_date = || {
                let outcome = former.try_out(policy);
                let wanted: Vec<_> = entries(former.base, &outcome.steps).collect();
                outcome.stop.is_none()
                    && same_edits(&wanted, &own.clone().cloned().collect::<Vec<_>>())
            };
            let may_run = policy.edits_templates() && !policy.audits();
            // A later policy's refusal must not keep this one from being corrected or undone.
            if may_run
                && chain.view() != former.view()
                && was_up_to_date()
                && chain.try_out(policy).stop.is_none()
            {
                chain.run(policy);
            } else {
                chain.replay(own.clone());
            }
            former.replay(own);
        }
    }

    /// The first policy after this one that may match, or has one of these edits.
    fn next_follower(
        &self,
        id: PolicyId,
        chain: &RecordingChain,
        edits: &[&RecordedEdit],
    ) -> Option<PolicyId> {
        let recorded = edits.iter().filter_map(|entry| self.policies.id_of(&entry.policy));
        let matching = self.policies.next_among(Some(id), &[], &chain.base.context, chain.view());
        recorded.filter(|other| *other > id).chain(matching).min()
    }

    /// The edits that the other policies ask for in `advanced` but not in the template as it is. They had
    /// found their work done by an edit that is now gone, and so have nothing on record.
    fn newly_wanted(
        &self,
        base: &Template,
        advanced: &Value,
        policy: &Policy,
    ) -> Vec<RecordedEdit> {
        let run = |view: Value| {
            let is_other = |other: &Policy| other.edits_templates() && other.name != policy.name;
            chain::evaluate_matching(self.policies, is_other, &base.with_view(view), self.budget)
        };
        let as_it_is = run(base.path.get(self.new).map(view::project).unwrap_or_default());
        let anyway: Vec<_> = entries(base, &as_it_is.steps).collect();
        let mut now: Vec<_> = entries(base, &run(advanced.clone()).steps).collect();
        // A policy that a stop has kept from running may have wanted its edits all along, and must pass its gate.
        if let Some(stop) = &as_it_is.stop {
            let stopped_at = self.policies.id_of(&stop.policy().name);
            now.retain(|entry| self.policies.id_of(&entry.policy) < stopped_at);
        }
        now.retain(|entry| {
            !anyway.iter().any(|other| {
                other.path == entry.path && other.change.written() == entry.change.written()
            })
        });
        now
    }
}
