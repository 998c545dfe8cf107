//! An unhealthy workload's way back to an earlier template, with the edits that this had.

use super::claims::Claims;
use super::edit::{RecordedEdit, digest_of};
use super::record::{Record, RecordedTemplate, Revision};
use super::replay::RecordingChain;
use super::request::{Intent, Write};
use crate::policy::Policy;
use crate::workload::health::{Health, has_rolled_out};

pub(super) struct Rollback<'r> {
    pub edits: &'r [RecordedEdit],
    record: &'r Record,
    /// The revisions that had a newer template than this one, which finished rolling out.
    since: Vec<&'r Revision>,
}

impl<'p> Write<'p, '_> {
    pub(super) fn is_unwell(&self) -> bool {
        self.has_failed
            || self.old.and_then(Health::of_known_kind).is_some_and(|health| health.is_unwell())
    }

    pub(super) fn has_rolled_out(&self) -> bool {
        !self.has_failed && self.old.is_some_and(has_rolled_out)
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
        let is_undo_command = self.manager == "kubectl-rollout"
            || (self.manager.is_empty() && (claims.has_updated("kubectl") || self.has_failed));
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
        Some(Rollback { edits: &all[at].0.edits, record, since })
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
        policy.is_strict() && self.since.iter().any(is_under_it)
    }

    pub(super) fn run<'p>(&self, write: &Write<'p, '_>, chain: &mut RecordingChain<'p, '_>) {
        chain.replay(self.edits);
        let binding = write.policies.on_templates().filter(|policy| self.is_bound_by(policy));
        binding.for_each(|policy| chain.run(policy));
    }
}
