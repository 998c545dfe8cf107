//! A workload that is made again after `kubectl delete --cascade=orphan`.
//!
//! It adopts the ReplicaSets or ControllerRevisions that it left behind, and restarts its Pods unless its
//! template is theirs. Those carry a copy of its record, so the creation is reviewed as an update of the
//! workload that they came from.

use kube::api::{ApiResource, ListParams};
use serde_json::{Value, json};

use super::pod_updates::unbound;
use super::review::Review;
use crate::cluster::{self, ApiError, Cluster, label_query, resources};
use crate::engine::chain::{self, objection};
use crate::engine::write::Record;
use crate::model::edit::Path;
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::pod::view;
use crate::model::read::Read;
use crate::model::types::LabelSelector;
use crate::plugin::sandbox::CallBudget;
use crate::policy::PolicySet;
use crate::snapshot::selector::Selector;
use crate::workload::ownership::{controller_of, handed_template};
use crate::workload::{EvalContext, ObjectView};

const TEMPLATE: [&str; 2] = ["spec", "template"];
/// Of the orphaned Pods, as many are compared with the template.
const MAX_WITNESSES: usize = 8;

pub struct Orphans {
    /// The new object, with the template and the record of the workload that left them.
    former: Value,
    pods: Vec<Value>,
}

/// The objects that the workload selects and nothing controls. The API server's cache answers, which keeps the
/// question cheap for the many creations that find none.
async fn adoptable(
    cluster: &Cluster,
    resource: &ApiResource,
    review: &Review,
) -> Result<Vec<Value>, ApiError> {
    let selector = LabelSelector::read(&review.object["spec"]["selector"]).ok();
    // The API server refuses a workload with any other selector, and says why.
    let is_valid = |selector: &LabelSelector| {
        selector.check().is_ok() && *selector != LabelSelector::default()
    };
    let Some(selector) = selector.filter(is_valid) else { return Ok(Vec::new()) };
    let params = ListParams::default().labels(&label_query(&Selector::new(&selector))).match_any();
    let listed =
        cluster::call(cluster.api(resource, Some(&review.namespace)).list(&params)).await?;
    let objects = listed.items.into_iter().map(|object| object.typed(resource));
    Ok(objects
        .filter(|object| {
            controller_of(object).is_none() && !ObjectView::of(object).is_being_deleted()
        })
        .collect())
}

fn revision_number(orphan: &Value) -> u64 {
    let noted = orphan["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str();
    orphan["revision"].as_u64().or_else(|| noted?.parse().ok()).unwrap_or(0)
}

fn template_of(orphan: &Value) -> Value {
    let Some(patch) = orphan.get("data") else { return handed_template(orphan) };
    let mut template = patch["spec"]["template"].clone();
    template.as_object_mut().and_then(|fields| fields.shift_remove("$patch"));
    template
}

fn set_record(object: &mut Value, record: Option<&str>) {
    json_patch::merge(object, &json!({"metadata": {"annotations": {RECORD_ANNOTATION: record}}}));
}

impl Orphans {
    /// For the creation of a top-level workload.
    pub async fn find(cluster: &Cluster, review: &Review) -> Result<Option<Self>, ApiError> {
        let workload = ObjectView::of(&review.object);
        let resource = if workload.is_built_in(&["Deployment"]) {
            resources::of("apps/v1", "ReplicaSet", "replicasets")
        } else if workload.is_built_in(&["StatefulSet", "DaemonSet"]) {
            resources::of("apps/v1", "ControllerRevision", "controllerrevisions")
        } else {
            return Ok(None);
        };
        let orphans = adoptable(cluster, &resource, review).await?;
        let Some(last) = orphans.iter().max_by_key(|orphan| revision_number(orphan)) else {
            return Ok(None);
        };
        // A ReplicaSet's template has been through the webhook, as a ControllerRevision's has not.
        let pods = match workload.kind {
            "Deployment" => vec![template_of(last)],
            _ => adoptable(cluster, &resources::pods(), review).await?,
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
