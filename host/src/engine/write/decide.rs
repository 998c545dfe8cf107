//! Decides whether a write keeps the old template or is evaluated afresh, and keeps the record in step.

use std::cell::LazyCell;

use serde_json::Value;

use super::claims::Claims;
use super::decision::{Decision, Edited};
use super::record::{Record, RecordedEdit, annotation, revert};
use super::replay::{RecordingChain, same_edits};
use super::request::{Intent, Write};
use crate::engine::chain::Stop;
use crate::model::journal::{EditError, RECORD_ANNOTATION};
use crate::workload::ObjectView;

/// Field managers whose writes are a person's choice, even when the result is an earlier template.
const DELIBERATE: [&str; 4] =
    ["kubectl-client-side-apply", "kubectl-edit", "kubectl-patch", "kubectl-set"];
const TEMPLATE_STAYS: &str = "this would change only podloom's own edits, so the template stays; \
    those follow the policies at its next real change, or sooner for a Paced policy";
const NO_ROOM: &str =
    "there is no room in the annotations to record podloom's edits, so they cannot be undone";

/// An object without our edits, and those that stood in it.
struct Reverted {
    base: Value,
    standing: Vec<RecordedEdit>,
}

/// A chain's result before it is recorded.
struct Draft<'p> {
    object: Value,
    edits: Vec<RecordedEdit>,
    edited: Vec<Edited<'p>>,
    warnings: Vec<String>,
}

impl Reverted {
    fn new<'e>(object: &Value, edits: impl DoubleEndedIterator<Item = &'e RecordedEdit>) -> Self {
        let (base, standing) = revert(object, edits);
        Self { base, standing }
    }
}

impl Draft<'_> {
    fn is_interrupted(&self) -> bool {
        self.edited
            .iter()
            .filter_map(|edited| edited.outcome.stop.as_ref())
            .any(Stop::is_interruption)
    }
}

impl<'p> Write<'p, '_> {
    pub fn decide(&self) -> Result<Decision<'p>, EditError> {
        self.decide_with(|object| self.digest(object))
    }

    /// For a result that is never stored. Its record lacks the template's digest, which is slow to compute.
    pub fn preview(&self) -> Result<Decision<'p>, EditError> {
        self.decide_with(|_| String::new())
    }

    fn decide_with(&self, identify: impl Fn(&Value) -> String) -> Result<Decision<'p>, EditError> {
        let mut warnings = Vec::new();
        let mut record = self.stored_record().unwrap_or_else(|why| {
            warnings.push(format!("the annotation {RECORD_ANNOTATION} is discarded: {why}"));
            Record::default()
        });
        let new_digest = LazyCell::new(|| self.digest(self.new));
        let unchanged = self
            .old
            .is_some_and(|old| std::ptr::eq(old, self.new) || self.digest(old) == *new_digest);
        // A template that an older revision had is a rollback, and brings that revision's edits with it.
        let earlier = (record.has_earlier().then(|| record.earlier(&new_digest)).flatten())
            .filter(|_| unchanged || !DELIBERATE.contains(&self.manager));
        let claims =
            Claims::new(self.new, self.old.filter(|_| self.witnessed), self.manager, unchanged);
        let is_ours = |entry: &&RecordedEdit| !claims.covers(entry, earlier.is_some());
        let ours = earlier.unwrap_or(record.current()).iter().filter(is_ours);
        let moved_from = self.old.filter(|_| earlier.is_none());
        let ours: Vec<_> = ours.map(|entry| entry.relocated(moved_from, self.new)).collect();
        let reverted = Reverted::new(self.new, ours.iter());
        let first_call = self.first_call();

        // A rollback brings its own edits. Any other write has those on record, even if it leaves them out.
        let escapes_halt = !unchanged && self.escapes_halt(&claims);
        let frozen = if escapes_halt { reverted.standing.clone() } else { ours.clone() };
        let kept = self.kept(&record, is_ours, unchanged, &reverted, first_call.as_ref());
        let kept =
            kept.filter(|kept| !(escapes_halt && self.frozen_edits_differ(&kept.edits, &frozen)));

        let mut draft = match kept {
            Some(kept) => {
                if !unchanged && claims.is_by_hand() {
                    warnings.push(TEMPLATE_STAYS.into());
                }
                kept
            }
            None => self.evaluate(reverted, first_call, &frozen)?,
        };
        warnings.append(&mut draft.warnings);
        warnings.extend(self.restore_warnings(&draft.edits));
        if !draft.edited.is_empty() && self.places_alike(&draft.object, self.new) {
            draft.object = self.new.clone();
        }
        let former = if same_edits(&ours, &draft.edits) { Vec::new() } else { ours };
        let own_edits_changed = self.advanced_edits_differ(&draft.edits, record.current());
        if !draft.edited.is_empty() || !same_edits(&draft.edits, record.current()) {
            record.push(identify(&draft.object), draft.edits);
        }
        if !record.write(&mut draft.object) {
            warnings.push(NO_ROOM.into());
        }
        Ok(Decision {
            object: draft.object,
            edited: draft.edited,
            own_edits_changed,
            warnings,
            former,
        })
    }

    /// On reinvocation the object already holds the edits of our first call, which the stored
    /// object knows nothing of. The incoming record names them. It is believed only where that
    /// leads to the old template, or where the policies make just those edits again.
    fn first_call(&self) -> Option<Reverted> {
        let incoming = Record::read(self.new, self.policies).ok()?;
        let is_reinvoked =
            !incoming.current().is_empty() && annotation(self.new) != self.old.and_then(annotation);
        is_reinvoked.then(|| {
            Reverted::new(
                self.new,
                incoming.current().iter().filter(|entry| self.can_confirm(entry)),
            )
        })
    }

    /// The write with the old template, if it is a user's and changes nothing but our edits.
    fn kept(
        &self,
        record: &Record,
        is_ours: impl Fn(&&RecordedEdit) -> bool,
        unchanged: bool,
        reverted: &Reverted,
        first_call: Option<&Reverted>,
    ) -> Option<Draft<'p>> {
        let old = self.old.filter(|_| matches!(self.intent, Intent::Admit))?;
        let recorded = record.earlier(&self.digest(old)).unwrap_or(record.current());
        let (old_base, edits) = revert(old, recorded.iter().filter(is_ours));
        let old_digest = self.digest(&old_base);
        let is_as_before = |new: &Reverted| self.digest(&new.base) == old_digest;
        let same = unchanged || is_as_before(reverted) || first_call.is_some_and(is_as_before);
        same.then(|| Draft {
            object: self.with_templates_of(old),
            edits,
            edited: Vec::new(),
            warnings: Vec::new(),
        })
    }

    /// Starts from the first call's record if the policies confirm it, and otherwise from the stored record.
    fn evaluate(
        &self,
        reverted: Reverted,
        first_call: Option<Reverted>,
        frozen: &[RecordedEdit],
    ) -> Result<Draft<'p>, EditError> {
        let run = |from: &Reverted, confirmed: bool| {
            let draft = self.run(from.base.clone(), &from.standing, frozen)?;
            Ok::<_, EditError>((draft, self.restored_edits(&from.base, confirmed)))
        };
        let mut result = None;
        if let Some(first_call) = first_call.filter(|_| !self.is_job_update()) {
            result = Some(run(&first_call, true)?).filter(|(draft, _)| {
                let confirmed = same_edits(&draft.edits, &first_call.standing)
                    && self.places_alike(&draft.object, self.new);
                confirmed || draft.is_interrupted()
            });
        }
        let (mut draft, restored) = result.map_or_else(|| run(&reverted, false), Ok)?;
        draft.edits.splice(..0, restored);
        Ok(draft)
    }

    fn advanced_edits_differ(&self, a: &[RecordedEdit], b: &[RecordedEdit]) -> bool {
        let Intent::Advance(policies) = &self.intent else { return false };
        let advanced = |edits: &[RecordedEdit]| -> Vec<_> {
            let own = edits
                .iter()
                .filter(|entry| policies.iter().any(|policy| policy.name == entry.policy));
            own.map(RecordedEdit::unmarked).collect()
        };
        !same_edits(&advanced(a), &advanced(b))
    }

    fn with_templates_of(&self, old: &Value) -> Value {
        let mut object = self.new.clone();
        for path in self.paths(old) {
            if let Some(template) = path.get(old)
                && let Some(slot) = path.make(&mut object)
            {
                *slot = template.clone();
            }
        }
        object
    }

    /// Puts back the edits of policies that now audit. They go first and must be on the stored record,
    /// so that one which a request makes up can override no policy.
    fn keep_audited(&self, chain: &mut RecordingChain, standing: &[RecordedEdit]) {
        let audited: Vec<_> =
            standing.iter().filter(|entry| entry.is_kept(self.policies)).collect();
        if !audited.is_empty() {
            let stored = self.stored_record().unwrap_or_default();
            chain.replay(audited.into_iter().filter(|entry| stored.vouches_for(entry)));
        }
    }

    /// Runs the intent over an object that holds no edit of ours. `standing` are those that it held, and
    /// `frozen` those that it keeps of a halted policy's.
    fn run(
        &self,
        object: Value,
        standing: &[RecordedEdit],
        frozen: &[RecordedEdit],
    ) -> Result<Draft<'p>, EditError> {
        let templates = ObjectView::of(&object).templates(self.policies.kinds(), self.context)?;
        let mut draft =
            Draft { object, edits: Vec::new(), edited: Vec::new(), warnings: Vec::new() };
        for base in templates.unwrap_or_default() {
            let (mut outcome, edits) = match &self.intent {
                Intent::Advance(policies) => self.advance(&base, standing, policies),
                _ if self.is_job_update() => self.repeat(&base).finish(),
                _ => {
                    let mut chain = RecordingChain::new(&base, self.budget);
                    self.keep_audited(&mut chain, standing);
                    let mut start = 0;
                    while let Some(place) =
                        self.policies.next_candidate(start, &base.context, chain.view())
                    {
                        let policy = self.policies.at(place);
                        start = place + 1;
                        if self.is_frozen(&policy.name) {
                            draft.warnings.extend(self.freeze(&mut chain, policy, frozen));
                        } else if policy.edits_templates() {
                            chain.run(policy);
                        }
                    }
                    chain.finish()
                }
            };
            if self.is_job_update() && outcome.stop.is_none() {
                outcome.stop = self.guard_job(&base.with_view(outcome.after.clone()));
            }
            base.write_back(&mut draft.object, &outcome.after);
            draft.edits.extend(edits);
            draft.edited.push(Edited { base, outcome });
        }
        Ok(draft)
    }
}
