//! One write to a top-level workload.

use jiff::Timestamp;
use serde_json::Value;

use super::compare::{digest, same_scheduling};
use super::lookback::Lookback;
use super::record::Record;
use crate::model::edit::Path;
use crate::plugin::sandbox::CallBudget;
use crate::policy::{Policy, PolicySet};
use crate::workload::{EvalContext, ObjectView};

#[derive(Clone)]
pub enum Intent<'p> {
    /// A user's write. Every policy applies if it changes the template, and none if it does not.
    Admit,
    /// Every policy applies, whether or not the template changes.
    Reevaluate,
    /// A step of a rollout. These policies apply, and the others' edits only follow from theirs.
    Advance(Vec<&'p Policy>),
    /// The same, but the workload gets the edits that it had from them before the present ones.
    Revert(Vec<&'p Policy>),
}

/// What a deploy goes without, where a policy's gate is closed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeldEdits {
    /// A workload that is up to date still gets the edits that follow from its owner's change.
    PolicysChanges,
    AllChanges,
}

#[derive(Clone)]
pub struct Write<'p, 'a> {
    pub policies: &'p PolicySet,
    pub context: &'a EvalContext,
    pub new: &'a Value,
    /// The stored object. The record is read from this alone.
    pub old: Option<&'a Value>,
    /// False for the controller that works without the webhook, and so sees writes only afterwards.
    pub witnessed: bool,
    pub manager: &'a str,
    pub intent: Intent<'p>,
    pub budget: CallBudget,
    /// Asked only about a workload that exists.
    pub held: &'a dyn Fn(&Policy) -> Option<HeldEdits>,
    /// Whether a rollout counts the workload as failed, which its own status may not show.
    pub has_failed: bool,
    /// Present where the write may be a rollback, and there is a cluster to ask.
    pub lookback: Option<&'a Lookback>,
    /// Absent for a result that is never stored.
    pub now: Option<Timestamp>,
}

impl<'p, 'a> Write<'p, 'a> {
    /// A write that brings nothing of its own to a stored object.
    pub fn on_stored(
        policies: &'p PolicySet,
        context: &'a EvalContext,
        object: &'a Value,
        intent: Intent<'p>,
    ) -> Self {
        let old = Some(object);
        Self {
            policies,
            context,
            new: object,
            old,
            witnessed: true,
            manager: "",
            intent,
            budget: CallBudget::Full,
            held: &|_| None,
            has_failed: false,
            lookback: None,
            now: None,
        }
    }

    pub(super) fn paths(&self, object: &Value) -> Vec<Path> {
        ObjectView::of(object).template_paths(self.policies.kinds())
    }

    pub(super) fn digest(&self, object: &Value) -> String {
        digest(object, &self.paths(object))
    }

    pub(super) fn places_alike(&self, a: &Value, b: &Value) -> bool {
        let template = |path: &Path, object| path.get(object).unwrap_or(&Value::Null);
        self.paths(a).iter().all(|path| same_scheduling(template(path, a), template(path, b)))
    }

    pub(super) fn stored_record(&self) -> Result<Record, String> {
        self.old.map_or(Ok(Record::default()), |old| Record::read(old, self.policies))
    }
}
