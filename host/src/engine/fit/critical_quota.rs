//! GKE admits a Pod of a system priority class only in a namespace that has a quota for that class.

use crate::snapshot::ClusterSnapshot;
use crate::snapshot::pods::PodShape;
use crate::snapshot::usage::{UsagePart, in_namespace};

const NODE_POOL_LABEL: &str = "cloud.google.com/gke-nodepool";
/// GKE keeps this one in kube-system.
const QUOTA: &str = "gcp-critical-pods";

#[derive(PartialEq)]
pub enum CriticalQuota {
    /// The Pod needs none, or has one.
    Met,
    Missing,
    /// The quotas are not known.
    Unknown,
}

pub fn critical_quota(snapshot: &ClusterSnapshot, pod: &PodShape) -> CriticalQuota {
    let (usage, quotas) =
        (&snapshot.usage, |namespace| in_namespace(&snapshot.usage.quotas, namespace));
    let is_limited =
        matches!(&*pod.priority_class, "system-cluster-critical" | "system-node-critical")
            && &*pod.namespace != "kube-system"
            && (snapshot.node_index().labels.contains_key(NODE_POOL_LABEL)
                || quotas("kube-system").any(|(name, _)| name == QUOTA));
    if !is_limited
        || quotas(&pod.namespace).any(|(_, quota)| quota.is_by_priority() && quota.covers(pod))
    {
        CriticalQuota::Met
    } else if usage.quotas.is_empty() && !usage.has_all(UsagePart::Quotas) {
        CriticalQuota::Unknown
    } else {
        CriticalQuota::Missing
    }
}
