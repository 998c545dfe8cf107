//! What becomes of the workloads when some nodes are drained, lost or changed.

mod departures;
mod more_nodes;
mod rows;

use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

pub use self::departures::Scene;
pub use self::more_nodes::MoreNodes;
pub use self::rows::stall_advice;
use self::rows::{ReadyPods, RowWriter};
use super::planner::PlannedChange;
use super::pod_sets::PodSets;
use super::verdict::PlanVerdict;
use crate::engine::simulation::{PoolLoad, Simulator};
use crate::snapshot::NodeId;
use crate::snapshot::node_change::{NodeAction, NodeChange};

/// What a what-if comes to as a whole.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhatIfSummary {
    pub action: WhatIfAction,
    pub selector: String,
    pub nodes: Vec<String>,
    /// The first node that a drain would not get past.
    pub stalls_at: Option<String>,
    /// The nodes that would end the lack of room.
    pub more_nodes: Vec<MoreNodes>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WhatIfAction {
    Drain,
    Lose,
    Change,
}

pub struct WhatIf {
    pub summary: WhatIfSummary,
    pub rows: Vec<PlannedChange>,
    pub pools: Vec<PoolLoad>,
}

/// `simulator` is of no use afterwards.
pub fn play(
    sets: &PodSets,
    simulator: &mut Simulator,
    change: &NodeChange,
    pool_label: Option<&str>,
) -> WhatIf {
    let before = sets.planner.snapshot;
    let scene = Scene::new(sets, change);
    let availability: Vec<_> =
        sets.all.par_iter().map(|set| ReadyPods::of(simulator, set)).collect();
    simulator.commit();
    let start = simulator.checkpoint();
    simulator.change_nodes(Arc::clone(&scene.after));
    let departures = scene.play(simulator, false);
    let copy = departures.likely_copy(simulator);
    let writer = RowWriter { scene: &scene, simulator, departures: &departures, copy };
    let rows = (0..sets.all.len())
        .into_par_iter()
        .filter_map(|set| Some((set, writer.row(set, &availability[set])?)));
    let mut rows: Vec<_> = rows.collect();
    let name = |node: NodeId| before.node_index().names[node].clone();
    let mut summary = WhatIfSummary {
        action: match change.action {
            NodeAction::Drain => WhatIfAction::Drain,
            NodeAction::Lose => WhatIfAction::Lose,
            NodeAction::Edit { .. } => WhatIfAction::Change,
        },
        selector: change.selector.to_string(),
        nodes: NodeId::all_in(&scene.picked).map(name).collect(),
        stalls_at: departures.first_refusal(copy).map(name),
        more_nodes: Vec::new(),
    };
    let pools = simulator.loads_in(copy, pool_label);
    if departures.lacks_room(copy) {
        drop(departures);
        let (nodes, failing) = more_nodes::needed(&scene, simulator, &start, pool_label);
        let is_cured = |set: &usize, row: &PlannedChange| {
            row.assessment.verdict == PlanVerdict::Blocked
                && !nodes.is_empty()
                && !failing.contains(set)
        };
        for (_, row) in rows.iter_mut().filter(|(set, row)| is_cured(set, row)) {
            row.assessment.next_step = Some(format!("add {}", MoreNodes::describe(&nodes)));
        }
        summary.more_nodes = nodes;
    }
    WhatIf { summary, rows: rows.into_iter().map(|(_, row)| row).collect(), pools }
}
