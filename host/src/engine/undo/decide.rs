//! What a write to a top-level workload comes to.

use serde_json::Value;

use super::claims::Claims;
use super::record::{Record, RecordedEdit, annotation, revert};
use super::replay::{entries, replay, same_edits};
use super::write::{Intent, Write};
use crate::engine::chain::{Chain, Outcome, Stop};
use crate::model::journal::{EditError, RECORD_ANNOTATION};
use crate::plugin::sandbox::CallBudget;
use crate::workload::{ObjectView, Template};

/// Field managers whose writes are a person's choice, even when the result is an earlier template.
const DELIBERATE: [&str; 4] =
    ["kubectl-client-side-apply", "kubectl-edit", "kubectl-patch", "kubectl-set"];
const TEMPLATE_STAYS: &str = "this would change only podloom's own edits, so the template stays; \
    those follow the policies at its next real change, or sooner for a Paced policy";
const NO_ROOM: &str =
    "there is no room in the annotations to record podloom's edits, so they cannot be undone";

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
    /// Whether the advanced policy's edits on record change, even if the template does not.
    pub own_edits_changed: bool,
    pub warnings: Vec<String>,
    /// The edits that were on record, unless the same are now.
    former: Vec<RecordedEdit>,
}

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
}

impl<'p> Decision<'p> {
    pub fn stop(&self) -> Option<&Stop<'p>> {
        self.edited.iter().find_map(|edited| edited.outcome.stop.as_ref())
    }

    /// A template as it would be with the edits that it had before this write, if those differ.
    pub fn with_former_edits(&self, base: &Template) -> Option<Template> {
        if self.former.is_empty() {
            return None;
        }
        let mut chain = Chain::new(base, CallBudget::Full);
        for entry in self.former.iter().filter(|entry| entry.template == base.path) {
            chain.replay(&entry.path, &entry.change);
        }
        Some(base.with_view(chain.finish().after))
    }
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
        let mut warnings = Vec::new();
        let mut record = self.stored_record().unwrap_or_else(|why| {
            warnings.push(format!("the annotation {RECORD_ANNOTATION} is discarded: {why}"));
            Record::default()
        });
        let new_digest = self.digest(self.new);
        let unchanged = self.old.is_some_and(|old| self.digest(old) == new_digest);
        let earlier = record
            .earlier(&new_digest)
            .filter(|_| unchanged || !DELIBERATE.contains(&self.manager));
        let claims =
            Claims::new(self.new, self.old.filter(|_| self.witnessed), self.manager, unchanged);
        let is_ours = |entry: &&RecordedEdit| !claims.covers(entry, earlier.is_some());
        let ours = earlier.unwrap_or(record.current()).iter().filter(is_ours);
        let moved_from = self.old.filter(|_| earlier.is_none());
        let ours: Vec<_> = ours.map(|entry| entry.relocated(moved_from, self.new)).collect();
        let reverted = Reverted::new(self.new, ours.iter());
        let echo = self.echo();

        let mut draft = match self.kept(&record, is_ours, unchanged, &reverted, echo.as_ref()) {
            Some(kept) => {
                if !unchanged && claims.is_by_hand() {
                    warnings.push(TEMPLATE_STAYS.into());
                }
                kept
            }
            None => self.evaluate(reverted, echo)?,
        };
        if !draft.edited.is_empty() && self.places_alike(&draft.object, self.new) {
            draft.object = self.new.clone();
        }
        let former = if same_edits(&ours, &draft.edits) { Vec::new() } else { ours };
        let own_edits_changed = self.advanced_edits_differ(&draft.edits, record.current());
        if !draft.edited.is_empty() || !same_edits(&draft.edits, record.current()) {
            record.push(self.digest(&draft.object), draft.edits);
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
    fn echo(&self) -> Option<Reverted> {
        let incoming = Record::read(self.new, self.policies).ok()?;
        let is_echo =
            !incoming.current().is_empty() && annotation(self.new) != self.old.and_then(annotation);
        is_echo.then(|| Reverted::new(self.new, incoming.current().iter()))
    }

    /// The write with the old template, if it is a user's and changes nothing but our edits.
    fn kept(
        &self,
        record: &Record,
        is_ours: impl Fn(&&RecordedEdit) -> bool,
        unchanged: bool,
        reverted: &Reverted,
        echo: Option<&Reverted>,
    ) -> Option<Draft<'p>> {
        let old = self.old.filter(|_| matches!(self.intent, Intent::Admit))?;
        let recorded = record.earlier(&self.digest(old)).unwrap_or(record.current());
        let (old_base, edits) = revert(old, recorded.iter().filter(is_ours));
        let old_digest = self.digest(&old_base);
        let is_as_before = |new: &Reverted| self.digest(&new.base) == old_digest;
        let same = unchanged || is_as_before(reverted) || echo.is_some_and(is_as_before);
        same.then(|| Draft { object: self.with_templates_of(old), edits, edited: Vec::new() })
    }

    /// Starts from the echo if the policies bear it out, and otherwise from the stored record.
    fn evaluate(&self, reverted: Reverted, echo: Option<Reverted>) -> Result<Draft<'p>, EditError> {
        if let Some(echo) = echo.filter(|_| !self.is_job_update()) {
            let draft = self.run(echo.base, &echo.standing)?;
            let confirmed = same_edits(&draft.edits, &echo.standing)
                && self.places_alike(&draft.object, self.new);
            if confirmed || draft.is_interrupted() {
                return Ok(draft);
            }
        }
        self.run(reverted.base, &reverted.standing)
    }

    fn advanced_edits_differ(&self, a: &[RecordedEdit], b: &[RecordedEdit]) -> bool {
        let Intent::Advance(policy) = self.intent else { return false };
        let of_policy = |edits: &[RecordedEdit]| -> Vec<RecordedEdit> {
            edits.iter().filter(|entry| entry.policy == policy.name).cloned().collect()
        };
        !same_edits(&of_policy(a), &of_policy(b))
    }

    fn with_templates_of(&self, old: &Value) -> Value {
        let mut object = self.new.clone();
        for path in self.paths(old) {
            if let Some((template, slot)) = path.get(old).zip(path.make(&mut object)) {
                *slot = template.clone();
            }
        }
        object
    }

    /// Puts back the edits of policies that now audit. They go first and must be on the stored record,
    /// so that one which a request makes up can override no policy.
    fn keep_audited(&self, chain: &mut Chain<'p, '_>, held: &[&RecordedEdit]) -> Vec<RecordedEdit> {
        let audited: Vec<_> = held.iter().filter(|entry| entry.is_kept(self.policies)).collect();
        if audited.is_empty() {
            return Vec::new();
        }
        let stored = self.stored_record().unwrap_or_default();
        let known = audited.into_iter().filter(|entry| stored.vouches_for(entry));
        known.flat_map(|entry| replay(chain, entry)).collect()
    }

    /// Runs the intent over an object that holds no edit of ours. `standing` are those that it held.
    fn run(&self, mut object: Value, standing: &[RecordedEdit]) -> Result<Draft<'p>, EditError> {
        let templates = ObjectView::of(&object)
            .templates(self.policies.kinds(), self.context)?
            .unwrap_or_default();
        let mut edits = Vec::new();
        let mut edited = Vec::new();
        for base in templates {
            let held: Vec<_> =
                standing.iter().filter(|entry| entry.template == base.path).collect();
            let mut chain = Chain::new(&base, self.budget);
            match self.intent {
                Intent::Advance(policy) => {
                    edits.extend(self.advance(&mut chain, &base, &held, policy))
                }
                _ if self.is_job_update() => self.repeat(&mut chain, &base, &mut edits),
                _ => {
                    edits.extend(self.keep_audited(&mut chain, &held));
                    self.policies.on_templates().for_each(|policy| chain.run(policy));
                    edits.extend(entries(&base, chain.steps()));
                }
            }
            let mut outcome = chain.finish();
            if self.is_job_update() && outcome.stop.is_none() {
                outcome.stop = self.guard_job(&base.with_view(outcome.after.clone()));
            }
            base.write_back(&mut object, &outcome.after);
            edited.push(Edited { base, outcome });
        }
        Ok(Draft { object, edits, edited })
    }
}
