//! Strict policies judge the updates that move or resize a stored Pod.
//!
//! Such a Pod takes almost no edit, so an update is refused if a policy has anything against its result that
//! it did not have against the Pod before.

use serde_json::Value;

use super::response::AdmissionResponse;
use super::review::Review;
use crate::engine::chain::{Outcome, objection};
use crate::plugin::sandbox::CallBudget;
use crate::policy::PolicySet;
use crate::workload::{EvalContext, ObjectView, Template};

/// A Pod without the node that the scheduler gave it. Policies would take that for its owner's choice, and
/// deny or spare the Pod whatever else it has.
pub fn unbound(pod: &Value) -> Value {
    let mut pod = pod.clone();
    pod.get_mut("spec")
        .and_then(Value::as_object_mut)
        .and_then(|spec| spec.shift_remove("nodeName"));
    pod
}

fn refusal(outcome: &Outcome) -> AdmissionResponse {
    if let Some(stop) = &outcome.stop {
        let code = if stop.is_denial() { 403 } else { 500 };
        return AdmissionResponse::refuse(code, stop.problem().message);
    }
    let reasons = outcome.steps.iter().flat_map(|step| {
        let edits = step.entries.edits.iter();
        edits.map(|edit| format!("{} would change {}: {}", step.author(), edit.path, edit.reason))
    });
    let reasons = reasons.collect::<Vec<_>>().join("; ");
    AdmissionResponse::refuse(403, format!("a strict policy does not allow this update: {reasons}"))
}

pub fn judge(review: &Review, policies: &PolicySet, context: &EvalContext) -> AdmissionResponse {
    let template = |pod| -> Result<Option<Template>, _> {
        ObjectView::of(&unbound(pod)).templates(policies.kinds(), context).map(|all| all?.pop())
    };
    let (before, after) = match (review.old.as_ref().map(template), template(&review.object)) {
        (Some(Ok(Some(before))), Ok(Some(after))) => (before, after),
        (_, Err(error)) => return AdmissionResponse::refuse(400, error.to_string()),
        _ => return AdmissionResponse::default(),
    };
    let mut strict = policies.all().iter().filter(|policy| policy.is_strict());
    let objected = strict.find_map(|policy| objection(policy, &before, &after, CallBudget::Full));
    objected.as_ref().map(refusal).unwrap_or_default()
}
