//! Decides whether a write keeps the old template or is evaluated afresh, and keeps the record in step.

use std::cell::LazyCell;

use serde_json::Value;

use super::claims::Claims;
use super::decision::{Decision, Edited};
use super::edit::{RecordedEdit, revert, same_edits};
use super::record::{Record, annotation};
use super::replay::RecordingChain;
use super::request::{Intent, Write};
use super::rollback::Rollback;
use crate::engine::chain::{Stop, pod_level};
use crate::model::journal::{EditError, RECORD_ANNOTATION};
use crate::policy::Policy;
use crate::workload::{ObjectView, Template};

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
    held: Vec<&'p Policy>,
}

/// The edits that a write may get in place of the policies' present ones.
#[derive(Clone, Copy)]
enum Earlier<'a> {
    /// Those that the workload has, for the policies whose gate is closed.
    Held(&'a [RecordedEdit]),
    RolledBack(&'a Rollback<'a>),
}

impl Reverted {
    fn new<'e>(object: &Value, edits: impl DoubleEndedIterator<Item = &'e RecordedEdit>) -> Self {
        let (base, standing) = revert(object, edits);
        Self { base, standing }
    }
}

impl Draft<'_> {
    fn of(object: Value, edits: Vec<RecordedEdit>) -> Self {
        Self { object, edits, edited: Vec::new(), held: Vec::new() }
    }

    fn is_interrupted(&self) -> bool {
        self.edited
            .iter()
            .filter_map(|edited| edited.outcome.stop.as_ref())
            .any(Stop::is_interruption)
    }
}

impl<'p> Write<'p, '_> {
    pub fn decide(&self) -> Result<Decision<'p>, EditError> {
        let mut decision = self.unrecorded()?;
        if !self.keep_record(&mut decision) {
            decision.warnings.push(NO_ROOM.into());
        }
        Ok(decision)
    }

    /// For a result that is never stored. A record is slow to make, and then matters only for its pod-level amounts.
    pub fn preview(&self) -> Result<Decision<'p>, EditError> {
        let mut decision = self.unrecorded()?;
        if decision.edits.iter().any(|entry| pod_level::is_pod_level(&entry.path)) {
            let mut record = Record::default();
            record.push(Default::default(), decision.edits.clone(), None);
            record.write(&mut decision.object);
        }
        Ok(decision)
    }

    fn unrecorded(&self) -> Result<Decision<'p>, EditError> {
        let mut warnings = Vec::new();
        let record = self.stored_record().unwrap_or_else(|why| {
            warnings.push(format!("the annotation {RECORD_ANNOTATION} is discarded: {why}"));
            Record::default()
        });
        let new_digest = LazyCell::new(|| self.digest(self.new));
        let unchanged = self
            .old
            .is_some_and(|old| std::ptr::eq(old, self.new) || self.digest(old) == *new_digest);
        // A template that an older revision had is a rollback, and brings that revision's edits with it.
        let extended = self.extended(&record);
        let known = extended.as_ref().unwrap_or(&record);
        let earlier = (known.has_earlier().then(|| known.earlier(&new_digest)).flatten())
            .filter(|_| unchanged || !DELIBERATE.contains(&self.manager));
        let claims =
            Claims::new(self.new, self.old.filter(|_| self.witnessed), self.manager, unchanged);
        let is_ours = |entry: &&RecordedEdit| !claims.covers(entry, earlier.is_some());
        let ours = earlier.unwrap_or(record.current()).iter().filter(is_ours);
        let moved_from = self.old.filter(|_| earlier.is_none());
        let ours: Vec<_> = ours.map(|entry| entry.relocated(moved_from, self.new)).collect();
        let mut reverted = Reverted::new(self.new, ours.iter());
        let first_call = self.first_call();
        // An exported manifest may be older than the stored record, with edits that only its own record names.
        if let Some(brought) = first_call.as_ref().filter(|_| self.old.is_some()) {
            let stale = brought.standing.iter().filter(|entry| {
                !reverted
                    .standing
                    .iter()
                    .any(|known| known.path == entry.path && known.change == entry.change)
            });
            reverted.base = revert(&reverted.base, stale).0;
        }

        // Without our edits, the stored object is what its owner last asked for.
        let stored = self.old.filter(|_| matches!(self.intent, Intent::Admit)).map(|old| {
            let recorded = record.earlier(&self.digest(old)).unwrap_or(record.current());
            let (base, edits) = revert(old, recorded.iter().filter(is_ours));
            (old, self.digest(&base), edits)
        });
        let unedited = LazyCell::new(|| self.digest(&reverted.base));
        let rollback = (stored.as_ref().filter(|_| !unchanged)).and_then(|(_, stored, _)| {
            self.rollback(known, &claims, &new_digest, [&unedited, stored])
        });
        let changes_only_ours = |stored: &String| {
            let is_as_stored = |first: &Reverted| self.digest(&first.base) == *stored;
            unchanged || *unedited == *stored || first_call.as_ref().is_some_and(is_as_stored)
        };
        let kept = stored.filter(|(_, stored, _)| rollback.is_none() && changes_only_ours(stored));
        let recorded = rollback.as_ref().map_or(record.facts(), |rollback| rollback.facts);
        let ledger = kept.is_none().then(|| self.ledger(recorded, rollback.is_some())).flatten();
        let is_kept = kept.is_some();
        let remind = |template: &mut Template| {
            template.ledger = ledger.clone();
            record.remind(template);
        };
        let mut draft = match (kept, &rollback) {
            (Some((old, _, edits)), _) => {
                warnings.extend((!unchanged && claims.is_by_hand()).then(|| TEMPLATE_STAYS.into()));
                Draft::of(self.with_templates_of(old), edits)
            }
            (None, Some(rollback)) => {
                self.evaluate(&reverted, first_call, Earlier::RolledBack(rollback), &remind)?
            }
            (None, None) => {
                let had = if earlier.is_some() { record.current() } else { &ours };
                self.evaluate(&reverted, first_call, Earlier::Held(had), &remind)?
            }
        };
        warnings.extend(self.restore_warnings(&draft.edits));
        if !draft.edited.is_empty() && self.places_alike(&draft.object, self.new) {
            draft.object = self.new.clone();
        }
        let facts = match is_kept {
            true => recorded.clone(),
            false => self.facts_to_record(ledger.as_deref(), recorded, rollback.is_some()),
        };
        Ok(Decision {
            facts,
            ledger,
            own_edits_changed: self.advanced_edits_differ(&draft.edits, record.current()),
            object: draft.object,
            edited: draft.edited,
            edits: draft.edits,
            held: draft.held,
            stored: record,
            warnings,
        })
    }

    /// On reinvocation the object already holds the edits of our first call, which the stored
    /// object knows nothing of. The incoming record names them. They stay on record only where that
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

    /// Starts from the first call's record if the policies confirm it, and otherwise from the stored record.
    fn evaluate(
        &self,
        reverted: &Reverted,
        first_call: Option<Reverted>,
        earlier: Earlier,
        remind: &dyn Fn(&mut Template),
    ) -> Result<Draft<'p>, EditError> {
        let run = |from: &Reverted, confirmed: bool| {
            let draft = self.run(from.base.clone(), &from.standing, earlier, remind)?;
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
        let (mut draft, restored) = result.map_or_else(|| run(reverted, false), Ok)?;
        draft.edits.splice(..0, restored);
        Ok(draft)
    }

    fn advanced_edits_differ(&self, a: &[RecordedEdit], b: &[RecordedEdit]) -> bool {
        let Intent::Advance(policies) = &self.intent else { return false };
        let advanced = |edits: &[RecordedEdit]| -> Vec<_> {
            let own = edits
                .iter()
                .filter(|entry| policies.iter().any(|policy| policy.name == entry.policy));
            own.map(|entry| RecordedEdit { restored: false, ..entry.clone() }).collect()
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

    /// Gives every policy its turn. Returns those whose changed edits the workload went without.
    fn deploy(
        &self,
        chain: &mut RecordingChain<'p, '_>,
        standing: &[RecordedEdit],
        had: &[RecordedEdit],
    ) -> Vec<&'p Policy> {
        self.keep_audited(chain, standing);
        let recorded: Vec<_> =
            had.iter().filter_map(|entry| self.policies.id_of(&entry.policy)).collect();
        let (base, mut last, mut held) = (chain.base, None, Vec::new());
        while let Some(id) = self.policies.next_among(last, &recorded, &base.context, chain.view())
        {
            let policy = self.policies.at(id);
            let has_turn = policy.edits_templates() || recorded.contains(&id);
            if has_turn && self.take_turn(chain, policy, had) {
                held.push(policy);
            }
            last = Some(id);
        }
        chain.judge(self.policies, &base.view);
        held
    }

    /// Runs the intent over an object that holds no edit of ours. `standing` are those that it held, and
    /// `remind` tells each template what the record says of it.
    fn run(
        &self,
        object: Value,
        standing: &[RecordedEdit],
        earlier: Earlier,
        remind: &dyn Fn(&mut Template),
    ) -> Result<Draft<'p>, EditError> {
        let templates = ObjectView::of(&object).templates(self.policies.kinds(), self.context)?;
        let mut draft = Draft::of(object, Vec::new());
        for mut base in templates.unwrap_or_default() {
            remind(&mut base);
            let (mut outcome, edits) = match &self.intent {
                Intent::Advance(policies) | Intent::Revert(policies) => {
                    self.advance(&base, standing, policies)
                }
                _ if self.is_job_update() => self.repeat(&base).finish(),
                _ => {
                    let mut chain = RecordingChain::new(&base, self.budget);
                    match earlier {
                        Earlier::Held(had) => {
                            draft.held.extend(self.deploy(&mut chain, standing, had))
                        }
                        Earlier::RolledBack(rollback) => rollback.run(self, &mut chain),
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
