//! Lists what a workload selects, for the few reviews that need more than the workload itself.

use kube::api::{ApiResource, ListParams};
use serde_json::Value;

use super::review::Review;
use crate::cluster::{self, ApiError, Cluster, label_query, resources};
use crate::engine::write::Lookback;
use crate::model::read::Read;
use crate::model::types::LabelSelector;
use crate::snapshot::selector::Selector;
use crate::workload::{ObjectView, revisions};

/// The API server's cache answers, which keeps the question cheap.
async fn list(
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
    Ok(objects.filter(|object| !ObjectView::of(object).is_being_deleted()).collect())
}

/// Its ReplicaSets or ControllerRevisions.
pub async fn revisions(cluster: &Cluster, review: &Review) -> Result<Vec<Value>, ApiError> {
    match revisions::kept_in(ObjectView::of(&review.object)) {
        Some((kind, plural)) => {
            list(cluster, &resources::of("apps/v1", kind, plural), review).await
        }
        None => Ok(Vec::new()),
    }
}

pub async fn pods(cluster: &Cluster, review: &Review) -> Result<Vec<Value>, ApiError> {
    list(cluster, &resources::pods(), review).await
}

/// For an update. A list that fails leaves the record to go by, and refuses nothing.
pub async fn lookback(cluster: &Cluster, review: &Review, old: &Value) -> Lookback {
    let pods = async {
        match Lookback::needs_pods(old, &review.manager) {
            true => pods(cluster, review).await,
            false => Ok(Vec::new()),
        }
    };
    let (revisions, pods) = tokio::join!(revisions(cluster, review), pods);
    let [revisions, pods] = [revisions, pods].map(|listed| {
        listed
            .inspect_err(|error| tracing::warn!(%error, "cannot tell whether this is a rollback"))
            .unwrap_or_default()
    });
    Lookback::new(old, &revisions, &pods)
}
