//! What the commands that reach a cluster share.

use tokio::runtime::{Builder, Runtime};

use super::console;
use crate::cluster::Cluster;
use crate::policy::PolicySet;
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Context, Result};

pub fn runtime() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().cannot("start the cluster client")
}

/// Has the snapshot say whether the cluster drops pod-level resources, if any plugin could care.
pub async fn probe(cluster: &Cluster, policies: &PolicySet, snapshot: &mut ClusterSnapshot) {
    if !policies.grants("pod-resources") {
        return;
    }
    // An installed operator leaves kube-system alone, so it cannot sway the answer there.
    let namespaces = ["kube-system", cluster.client.default_namespace()];
    if let Err(error) = cluster.read_features(&namespaces, snapshot).await {
        console::warnings(&[format!(
            "assuming that the cluster keeps pod-level resources: {error}"
        )]);
    }
}
