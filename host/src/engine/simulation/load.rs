//! How much of each pool is requested.

use std::collections::BTreeMap;

use super::groups::PodGroups;
use super::state::{ClusterState, Location, UNLIMITED, allocatable};
use crate::snapshot::node_pools::KARPENTER_POOL;
use crate::snapshot::{NodeId, NodeIndex};

/// A node is in the pool that the first of these labels names.
pub const POOL_LABELS: [&str; 11] = [
    KARPENTER_POOL,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "pool",
    "node-pool",
    "nodepool",
    "node.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
];
const NO_POOL: &str = "(other nodes)";

/// Amounts are of pods, cpu and memory, in thousandths.
#[derive(Clone, Default)]
pub struct PoolLoad {
    pub name: String,
    pub nodes: usize,
    pub requested: [u128; 3],
    /// Absent where a node does not state it, or is yet to be made.
    pub allocatable: [Option<u128>; 3],
}

/// The pool of each node, going by this label or else by a usual one.
pub fn pool_names<'a>(index: &'a NodeIndex, label: Option<&str>) -> Vec<&'a str> {
    let mut names = vec![NO_POOL; index.len()];
    let keys = label.as_ref().map_or(&POOL_LABELS[..], std::slice::from_ref);
    for (value, holders) in keys.iter().rev().filter_map(|key| index.labels.get(*key)).flatten() {
        holders.iter().for_each(|node| names[*node] = value);
    }
    names
}

pub fn pool_loads(groups: &PodGroups, state: &ClusterState, label: Option<&str>) -> Vec<PoolLoad> {
    let index = groups.snapshot.node_index();
    let names = pool_names(index, label);
    let mut pools = BTreeMap::new();
    let empty = |name: &str| PoolLoad {
        name: name.to_owned(),
        allocatable: [Some(0); 3],
        ..PoolLoad::default()
    };
    let add = |pool: &mut PoolLoad, group| {
        let requests = groups[group].requests.iter().filter(|(resource, _)| *resource < 3);
        requests.for_each(|(resource, millis)| pool.requested[*resource] += *millis as u128);
    };
    for (node, residents) in (0..).map(NodeId::at).zip(&state.residents) {
        let original = state.original(node);
        let pool = pools.entry(names[original]).or_insert_with(|| empty(names[original]));
        if node == original && (index.is_declared(node) || node.is_in(&index.gone)) {
            continue;
        }
        pool.nodes += 1;
        for (sum, offer) in pool.allocatable.iter_mut().zip(allocatable(groups, original)) {
            *sum = sum.filter(|_| offer < UNLIMITED).map(|sum| sum + offer as u128);
        }
        residents.iter().for_each(|group| add(pool, *group));
    }
    for pool in &index.pools {
        pools.entry(&pool.name).or_insert_with(|| empty(&pool.name));
    }
    for pod in state.all_pods() {
        if let Location::Pool(place) = pod.location
            && let Some(pool) = pools.get_mut(index.pools[place as usize].name.as_str())
        {
            pool.allocatable = [None; 3];
            add(pool, pod.group);
        }
    }
    pools.into_values().collect()
}
