//! The operating systems and architectures that a cluster's nodes have, or can have.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use super::node_pools::{ARCH, NodePool, OS};
use crate::model::types::{Labels, Requirement};

/// What a node that does not say is taken to be, and an image that cannot be read is taken to run on.
pub const USUAL_PLATFORM: &str = "linux/amd64";

#[derive(Clone, Default)]
pub struct NodePlatforms {
    /// By `os/arch`.
    pub nodes: BTreeMap<String, FixedBitSet>,
    /// Whether the nodes and the pools have more than one between them.
    pub is_mixed: bool,
}

pub fn platform_of(labels: &Labels) -> String {
    let label = |key, usual| labels.get(key).map_or(usual, String::as_str);
    format!("{}/{}", label(OS, "linux"), label(ARCH, "amd64"))
}

/// Those of the nodes that a pool can make within these rules.
pub fn pool_platforms(pool: &NodePool, rules: &[Requirement]) -> Vec<String> {
    let values = |key, usual| pool.with(rules).listed(key).unwrap_or_else(|| vec![usual]);
    let mut systems = values(OS, "linux");
    // A pool's machine image has one system, which is Linux unless something asks for another.
    if systems.contains(&"linux") {
        systems = vec!["linux"];
    }
    let with_each = |os| values(ARCH, "amd64").into_iter().map(move |arch| format!("{os}/{arch}"));
    systems.into_iter().flat_map(with_each).collect()
}

impl NodePlatforms {
    /// `labels` has those of each node, in the order of the index.
    pub fn new<'a>(labels: impl ExactSizeIterator<Item = &'a Labels>, pools: &[NodePool]) -> Self {
        let (count, mut nodes) = (labels.len(), BTreeMap::new());
        for (position, labels) in labels.enumerate() {
            let none = || FixedBitSet::with_capacity(count);
            nodes.entry(platform_of(labels)).or_insert_with(none).insert(position);
        }
        let of_pools = pools.iter().flat_map(|pool| pool_platforms(pool, &[]));
        let all: BTreeSet<_> = nodes.keys().cloned().chain(of_pools).collect();
        Self { nodes, is_mixed: all.len() > 1 }
    }

    /// Those that some of these nodes have.
    pub fn among(&self, nodes: &FixedBitSet) -> impl Iterator<Item = &String> {
        self.nodes.iter().filter(|(_, having)| !having.is_disjoint(nodes)).map(|(name, _)| name)
    }
}
