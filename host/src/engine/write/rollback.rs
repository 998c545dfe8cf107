//! An unhealthy workload's way back to an earlier template, with the edits that this had.

use super::claims::Claims;
use super::edit::{RecordedEdit, digest_of, revert};
use super::lookback::UNDO_COMMAND;
use super::record::{Record, RecordedTemplate, Revision};
use super::replay::RecordingChain;
use super::request::{Intent, Write};
use crate::policy::Policy;
use crate::workload::fact_ledger::RecordedFacts;
use crate::workload::health::{Health, has_rolled_out};

pub(super) struct Rollback<'r> {
    pub edits: &'r [RecordedEdit],
    pub facts: &'r RecordedFacts,
    record: &'r Record,
    /// The revisions that had a newer template than this one, which finished rolling out.
    since: Vec<&'r Revision>,
    /// Only a ControllerRevision tells of it. Unlike a ReplicaSet, that has not been through the webhook.
    is_unverified: bool,
}

impl<'p> Write<'p, '_> {
    pub(super) fn is_unwell(&self) -> bool {
        self.has_failed
            || self.old.and_then(Health::of_known_kind).is_some_and(|health| health.is_unwell())
    }

    pub(super) fn has_rolled_out(&self) -> bool {
        !self.has_failed && self.old.is_some_and(has_rolled_out)
    }

    /// The record with the templates that only the lookback has, as its oldest. A revision's own record may be made
    /// up, so only the edits that stand in its template count. They can then lead to no other template than that.
    pub(super) fn extended(&self, record: &Record) -> Option<Record> {
        let (lookback, old) = self.lookback.zip(self.old)?;
        let mut record = record.clone();
        if record.revisions.is_empty() {
            record.push_oldest(
                RecordedTemplate { digest: self.digest(old), ..Default::default() },
                Vec::new(),
            );
        }
        for former in &lookback.former {
            let digest = self.digest(former);
            if !record.has_template(&digest) {
                let own = Record::read(former, self.policies).unwrap_or_default();
                let (base, edits) = revert(former, own.current().iter());
                // Nothing says how it fared, and a strict policy gets the benefit of the doubt.
                let template =
                    RecordedTemplate { digest, unedited: self.digest(&base), rolled_out: true };
                record.push_oldest(template, edits);
            }
        }
        Some(record)
    }

    /// `digest` is that of the write's template. `unedited` is the same without podloom's edits, and `stored` the
    /// same for the stored object.
    pub(super) fn rollback<'r>(
        &self,
        record: &'r Record,
        claims: &Claims,
        digest: &str,
        [unedited, stored]: [&str; 2],
    ) -> Option<Rollback<'r>> {
        if !(matches!(self.intent, Intent::Admit) && self.is_unwell()) {
            return None;
        }
        // A manifest that is applied again may well be the template from before the edits, and must not take them
        // off. `kubectl rollout undo` names no field manager, but nor do some tools that send a manifest.
        let is_down = self.has_failed || self.lookback.is_some_and(|lookback| lookback.is_down);
        let is_undo_command = self.manager == UNDO_COMMAND
            || (self.manager.is_empty() && (claims.has_updated("kubectl") || is_down));
        let of_revision =
            |revision: &'r Revision| revision.templates.iter().map(move |one| (revision, one));
        let all: Vec<_> = record.revisions.iter().flat_map(of_revision).collect();
        let find =
            |is_it: &dyn Fn(&RecordedTemplate) -> bool| all.iter().position(|(_, one)| is_it(one));
        let at = find(&|one| is_undo_command && one.digest == digest)
            .or_else(|| find(&|one| unedited != stored && one.unedited == unedited))?;
        let has_run = |(index, (revision, one)): (usize, &(&'r Revision, &RecordedTemplate))| {
            (one.rolled_out || (index == 0 && self.has_rolled_out())).then_some(*revision)
        };
        let since = all[..at].iter().enumerate().filter_map(has_run).collect();
        let is_unverified = self.new["kind"] != "Deployment"
            && !self.stored_record().unwrap_or_default().has_template(&all[at].1.digest);
        Some(Rollback {
            edits: &all[at].0.edits,
            facts: &all[at].0.facts,
            record,
            since,
            is_unverified,
        })
    }
}

impl Rollback<'_> {
    /// A strict policy lets a workload go back only until it has been healthy under that policy.
    fn is_bound_by(&self, policy: &Policy) -> bool {
        let digest = |edits: &[RecordedEdit]| digest_of(&policy.name, edits);
        let has_edits = self.record.current().iter().any(|entry| entry.policy == policy.name);
        let is_under_it = |revision: &&Revision| {
            !has_edits || digest(&revision.edits) == digest(self.record.current())
        };
        policy.is_strict() && (self.is_unverified || self.since.iter().any(is_under_it))
    }

    pub(super) fn run<'p>(&self, write: &Write<'p, '_>, chain: &mut RecordingChain<'p, '_>) {
        let binding: Vec<_> = write
            .policies
            .on_templates()
            .filter(|policy| self.is_bound_by(policy) && (write.held)(policy).is_none())
            .collect();
        // A policy that wants more than it gave then starts afresh, or its old edits would stay beside the new.
        let mut as_it_was = RecordingChain::new(chain.base, write.budget);
        as_it_was.replay(self.edits);
        let objecting: Vec<_> =
            binding.iter().filter(|policy| as_it_was.try_out(policy).edit_count() > 0).collect();
        chain.replay(
            self.edits
                .iter()
                .filter(|entry| objecting.iter().all(|policy| policy.name != entry.policy)),
        );
        let before = chain.view().clone();
        binding.into_iter().for_each(|policy| chain.run(policy));
        chain.judge(write.policies, &before);
    }
}
