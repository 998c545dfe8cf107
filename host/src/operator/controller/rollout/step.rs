//! Edits one workload, or evicts one of its Pods.

use jiff::Timestamp;
use kube::api::{ApiResource, Patch, PostParams};
use serde_json::{Value, json};

use crate::cluster::{self, ApiError, Cluster, FIELD_MANAGER, resources};
use crate::engine::rollout::{ListedPod, StepResult};
use crate::engine::write::{StepRequest, Write};
use crate::policy::PolicySet;
use crate::workload::{EvalContext, ObjectView};

/// Sends an empty patch, and the webhook makes the edit. An edit made at admission gains no owner, so the
/// user's next server-side apply meets no conflict.
pub async fn through_webhook(
    cluster: &Cluster,
    resource: &ApiResource,
    workload: ObjectView<'_>,
    request: &StepRequest<'_>,
) -> Result<Value, ApiError> {
    let api = cluster.api(resource, workload.namespace());
    let params = cluster::manager(&request.manager());
    Ok(cluster::call(api.patch(workload.name(), &params, &Patch::Merge(json!({})))).await?.value)
}

/// Patches the workload, then gives up the ownership that this took.
pub async fn directly(
    cluster: &Cluster,
    resource: &ApiResource,
    workload: ObjectView<'_>,
    request: &StepRequest<'_>,
    policies: &PolicySet,
    context: &EvalContext,
) -> Result<Value, ApiError> {
    let api = cluster.api(resource, workload.namespace());
    let params = cluster::manager(FIELD_MANAGER);
    let stored = cluster::call(api.get(workload.name())).await?.value;
    let refused = |message| ApiError { code: 400, message };
    let patch = {
        let write = Write::on_stored(policies, context, &stored, request.intent());
        let decision = Write { witnessed: false, now: Some(Timestamp::now()), ..write }
            .decide()
            .map_err(|error| refused(error.to_string()))?;
        if let Some(stop) = decision.stop() {
            return Err(refused(stop.problem().message));
        }
        request
            .check(&stored, &decision)
            .map_err(|why| ApiError { code: 409, message: why.into() })?;
        cluster::guarded_patch(&stored, &decision.object)
    };
    let mut written =
        cluster::call(api.patch(workload.name(), &params, &Patch::<()>::Json(patch))).await?.value;

    // The workload's own controller is writing its status by now, so this may take a few tries.
    for _ in 0..20 {
        let managers = written["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
        let is_ours =
            |entry: &Value| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Update";
        if !managers.iter().any(is_ours) {
            break;
        }
        let others: Vec<_> = managers.into_iter().filter(|entry| !is_ours(entry)).collect();
        // An empty list would be ignored; one empty entry clears it.
        let others = if others.is_empty() { json!([{}]) } else { others.into() };
        let patch = json!({"metadata": {"managedFields": others}});
        written = match cluster.amend(resource, &written, patch).await {
            Err(ApiError { code: 409, .. }) => cluster::call(api.get(workload.name())).await?.value,
            other => other?,
        };
    }
    Ok(written)
}

/// Asks for a Pod to go, which the API server allows only within its disruption budget.
pub async fn evict(cluster: &Cluster, namespace: Option<&str>, pod: &ListedPod) -> StepResult {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        // A StatefulSet gives the new Pod the same name.
        "deleteOptions": {"preconditions": {"uid": pod.state.uid.to_string()}},
    });
    let (api, params) = (cluster.api(&resources::pods(), namespace), PostParams::default());
    let answer = cluster::call(
        api.create_subresource::<_, Value>("eviction", &pod.name, &params, &eviction),
    )
    .await;
    match answer {
        Ok(_) | Err(ApiError { code: 404, .. }) => StepResult::Evicted(pod.state.uid),
        Err(error) if error.code == 409 && error.message.contains("UID") => {
            StepResult::Evicted(pod.state.uid)
        }
        Err(ApiError { message, .. })
            if message.contains("disruption budget") || message.contains("PodDisruptionBudget") =>
        {
            StepResult::Blocked(format!("pod {} cannot be evicted now: {message}", pod.name))
        }
        Err(error) if error.is_transient() => StepResult::Unavailable(error.message),
        Err(error) if error.message.contains("pods/eviction") => StepResult::Refused(
            "podloom may not evict Pods; set the chart's value `eviction.enabled` to true"
                .to_owned(),
        ),
        Err(error) => StepResult::Refused(error.message),
    }
}
