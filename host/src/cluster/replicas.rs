//! Reads how many replicas a workload has, or has at least.

use std::collections::BTreeMap;

use kube::api::ListParams;
use serde_json::Value;

use super::client::Cluster;
use super::error::ApiError;
use super::resources;
use crate::model::pod::facts::ScaleTarget;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::{FactName, FactValue, autoscaled, count_or_one};
use crate::support::error::Result;
use crate::workload::{ObjectView, kinds};

impl Cluster {
    /// The minimum of each workload that has a HorizontalPodAutoscaler, in one namespace or in all.
    pub async fn min_replicas(
        &self,
        namespace: Option<&str>,
    ) -> Result<BTreeMap<ScaleTarget, i32>, ApiError> {
        let resource =
            resources::of("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
        let mut all = BTreeMap::new();
        let add = |object: Value| {
            let view = ObjectView::of(&object);
            all.extend(autoscaled(view, view.namespace().unwrap_or("")));
        };
        match self.list_in(&resource, namespace, ListParams::default(), add).await {
            Err(ApiError { code: 404, .. }) => {}
            Err(ApiError { code: 403, .. }) => tracing::warn!(
                "HorizontalPodAutoscalers may not be listed, so `replicas` is what each workload states"
            ),
            other => other?,
        }
        Ok(all)
    }

    /// Adds those of all namespaces to a snapshot.
    pub async fn read_min_replicas(&self, snapshot: &ClusterSnapshot) -> Result<()> {
        let all = self.min_replicas(None).await;
        for (target, least) in
            all.map_err(|error| error.explain("list horizontalpodautoscalers"))?
        {
            let name = FactName::MinReplicas(target);
            snapshot.on_demand.store.insert(name, FactValue::Count(Some(least)));
        }
        Ok(())
    }

    /// `None` for a workload that has gone, or may not be read.
    pub async fn stated_replicas(&self, target: &ScaleTarget) -> Result<Option<i32>, ApiError> {
        let resource = kinds::built_in("v1", &target.kind)
            .map_or_else(resources::argo_rollouts, resources::workload);
        match self.get(&resource, Some(&target.namespace), &target.name).await {
            Err(ApiError { code: 403, .. }) => Ok(None),
            found => Ok(found?.map(|object| count_or_one(&object["spec"]["replicas"]))),
        }
    }
}
