//! A workload that is made again after `kubectl delete --cascade=orphan`.
//!
//! It adopts the ReplicaSets or ControllerRevisions that it left behind, and restarts its Pods unless its
//! template is theirs. Those carry a copy of its record, so the creation is reviewed as an update of the
//! workload that they came from.

use serde_json::{Value, json};

use super::pod_updates::unbound;
use super::review::Review;
use super::selected;
use crate::cluster::{ApiError, Cluster};
use crate::engine::chain::{self, objection};
use crate::engine::write::Record;
use crate::model::edit::Path;
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::pod::view;
use crate::plugin::sandbox::CallBudget;
use crate::policy::PolicySet;
use crate::workload::ownership::controller_of;
use crate::workload::revisions::{number_of, template_of};
use crate::workload::{EvalContext, ObjectView};

const TEMPLATE: [&str; 2] = ["spec", "template"];
/// Of the orphaned Pods, as many are compared with the template.
const MAX_WITNESSES: usize = 8;

pub struct Orphans {
    /// The new object, with the template and the record of the workload that left them.
    former: Value,
    pods: Vec<Value>,
}

fn set_record(object: &mut Value, record: Option<&str>) {
    json_patch::merge(object, &json!({"metadata": {"annotations": {RECORD_ANNOTATION: record}}}));
}

impl Orphans {
    /// For the creation of a top-level workload.
    pub async fn find(cluster: &Cluster, review: &Review) -> Result<Option<Self>, ApiError> {
        let adoptable = |mut selected: Vec<Value>| {
            selected.retain(|object| controller_of(object).is_none());
            selected
        };
        let orphans = adoptable(selected::revisions(cluster, review).await?);
        let Some(last) = orphans.iter().max_by_key(|orphan| number_of(orphan)) else {
            return Ok(None);
        };
        // A ReplicaSet's template has been through the webhook, as a ControllerRevision's has not.
        let pods = match ObjectView::of(last).kind {
            "ReplicaSet" => vec![template_of(last)],
            _ => adoptable(selected::pods(cluster, review).await?),
        };
        Ok(Some(Self::new(&review.object, last, pods)))
    }

    /// `last` is the newest ReplicaSet or ControllerRevision that the new `workload` would adopt.
    pub fn new(workload: &Value, last: &Value, mut pods: Vec<Value>) -> Self {
        let mut former = workload.clone();
        former["spec"]["template"] = template_of(last);
        set_record(&mut former, last["metadata"]["annotations"][RECORD_ANNOTATION].as_str());
        // Who owned which field is lost. With the same owners at another time, the write claims nothing.
        let managers = former["metadata"].get_mut("managedFields").and_then(Value::as_array_mut);
        for manager in managers.into_iter().flatten().filter_map(Value::as_object_mut) {
            manager.shift_remove("time");
        }
        pods.truncate(MAX_WITNESSES);
        Self { former, pods }
    }

    /// The workload as it was, if that can be believed. Anyone who may write a ControllerRevision can make one
    /// up. So a strict policy must have nothing against its template that it lacks against a Pod which was
    /// really admitted, and no older template on its record counts as one to roll back to.
    pub fn into_former(self, policies: &PolicySet, context: &EvalContext) -> Option<Value> {
        let Self { mut former, pods } = self;
        let template = ObjectView::of(&former).templates(policies.kinds(), context).ok()??.pop()?;
        let strict = policies.all().iter().filter(|policy| policy.is_strict());
        let strict = chain::evaluate(strict.map(|policy| &**policy), &template, CallBudget::Full);
        if strict.matched.is_empty() && strict.stop.is_none() {
            return Some(former);
        }
        let vouches = |pod: &Value| {
            let running = template.with_view(view::project(&unbound(pod)));
            let mut strict = policies.on_templates().filter(|policy| policy.is_strict());
            strict.all(|policy| objection(policy, &running, &template, CallBudget::Full).is_none())
        };
        let pared = Record::pared(&former, &Path::of(&TEMPLATE));
        set_record(&mut former, pared.as_deref());
        pods.iter().any(vouches).then_some(former)
    }
}
