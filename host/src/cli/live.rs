//! What the commands that reach a cluster share.

use std::sync::Arc;

use tokio::runtime::{Builder, Runtime};

use super::console;
use crate::cluster::Cluster;
use crate::policy::PolicySet;
use crate::snapshot::cluster::Inventory;
use crate::support::error::{Context, Result};

pub fn runtime() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().cannot("start the cluster client")
}

/// Has the inventory say whether the cluster drops pod-level resources, if any plugin could care.
pub async fn probe(cluster: &Cluster, policies: &PolicySet, inventory: &mut Inventory) {
    if !policies.grants("pod-resources") {
        return;
    }
    // An installed operator leaves kube-system alone, so it cannot sway the answer there.
    match cluster.drops_pod_resources(&["kube-system", cluster.client.default_namespace()]).await {
        Ok(drops) => Arc::make_mut(&mut inventory.facts).drops_pod_resources = drops,
        Err(error) => console::warnings(&[format!(
            "assuming that the cluster keeps pod-level resources: {error}"
        )]),
    }
}
