//! How many more nodes would end a what-if's lack of room.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::departures::Scene;
use crate::engine::simulation::{Checkpoint, Simulator, pool_names};
use crate::snapshot::NodeId;
use crate::support::text::count;

/// Each round plays the whole what-if again.
const MAX_ROUNDS: usize = 5;
const MAX_PODS_PLAYED: usize = 40_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MoreNodes {
    pub pool: String,
    /// The node whose size, labels and taints they have.
    pub like: String,
    pub nodes: usize,
    /// Whether the what-if was played again with all of them there from the start.
    pub is_tried: bool,
}

impl MoreNodes {
    pub fn describe(all: &[Self]) -> String {
        let part = |Self { pool, like, nodes, is_tried }: &Self| {
            let about = if *is_tried { "" } else { "about " };
            format!("{about}{} of pool `{pool}`, like `{like}`", count(*nodes, "more node"))
        };
        all.iter().map(part).collect::<Vec<_>>().join(", and ")
    }
}

/// Adds a node whenever a pod finds none. Pods spread out over nodes that are there from the start, and may then
/// need more, so it tries the answer until it holds. It also returns the sets that fail all the same.
pub fn needed(
    scene: &Scene,
    simulator: &mut Simulator,
    start: &Checkpoint,
    pool_label: Option<&str>,
) -> (Vec<MoreNodes>, HashSet<usize>) {
    let index = scene.after.node_index();
    let (mut spare, mut failing, mut is_tried, mut played) =
        (Vec::<NodeId>::new(), HashSet::new(), false, 0);
    for _ in 0..MAX_ROUNDS {
        simulator.revert(start);
        spare.iter().for_each(|node| simulator.add_spare(*node));
        let known: Vec<_> = simulator.copied_nodes().map(<[_]>::len).collect();
        let departures = scene.play(simulator, true);
        failing = departures.failing(departures.likely_copy(simulator)).collect();
        let added = simulator.copied_nodes().zip(known).map(|(all, known)| {
            all[known..]
                .iter()
                .copied()
                .filter(|node| !index.is_declared(*node))
                .collect::<Vec<_>>()
        });
        let most = added.max_by_key(Vec::len).unwrap_or_default();
        is_tried = most.is_empty();
        spare.extend(most);
        played += departures.pods();
        if is_tried || played > MAX_PODS_PLAYED {
            break;
        }
    }
    let (pools, mut counts) = (pool_names(index, pool_label), BTreeMap::<_, usize>::new());
    spare.into_iter().for_each(|node| *counts.entry(node).or_default() += 1);
    let entry = |(node, nodes): (NodeId, usize)| MoreNodes {
        pool: pools[node].to_owned(),
        like: index.names[node].clone(),
        nodes,
        is_tried,
    };
    (counts.into_iter().map(entry).collect(), failing)
}
