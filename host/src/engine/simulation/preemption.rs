//! Makes room for a pod by evicting pods of a lower priority, as the scheduler does.

use std::cmp::Reverse;

use super::scheduler::{PodScheduler, Replica};
use super::state::{Location, PlacedPod};
use crate::snapshot::NodeId;

/// The scheduler too looks at only some of a large cluster's nodes.
const NODES_TRIED: usize = 100;

impl PodScheduler<'_> {
    /// The pods on a node that rank below the new one, the most important first.
    fn outranked(&self, node: NodeId) -> Vec<PlacedPod> {
        let groups = self.of.groups;
        let mut lower = self.state.residents[node].clone();
        lower.retain(|group| groups[*group].priority < groups[self.of.group].priority);
        lower.sort_unstable_by_key(|group| (Reverse(groups[*group].priority), *group));
        lower.dedup();
        let pods = lower.into_iter().flat_map(|group| self.state.pods(group));
        pods.filter(|pod| pod.location == Location::Node(node)).copied().collect()
    }

    /// The fewest pods that must leave the node, if any will do. The node is left as it was.
    fn victims(&mut self, replica: &Replica, node: NodeId) -> Option<Vec<PlacedPod>> {
        let lower = self.outranked(node);
        lower.iter().for_each(|pod| self.remove(*pod));
        let helps = self.rejection(replica, node).is_none();
        let mut victims = Vec::new();
        for pod in lower {
            self.add(pod);
            if helps && self.rejection(replica, node).is_some() {
                self.remove(pod);
                victims.push(pod);
            }
        }
        victims.iter().for_each(|pod| self.add(*pod));
        helps.then_some(victims)
    }

    /// The node, and the pods that have been evicted from it. Their controllers make them again, Pending.
    pub fn preempt(&mut self, replica: &Replica) -> Option<(NodeId, Vec<PlacedPod>)> {
        let groups = self.of.groups;
        let priority = groups[self.of.group].priority;
        if !self.of.pod.preempts || priority <= groups.lowest_priority {
            return None;
        }
        let has_lower = |node: &NodeId| {
            self.state.residents[*node].iter().any(|group| groups[*group].priority < priority)
        };
        let start = self.picker.rng.clone().usize(..);
        // The scheduler evicts no pod for its devices.
        let has_units = |node: &NodeId| {
            self.claims(*node, self.state.original(*node)).lacks_units(replica.ordinal).is_none()
        };
        let nodes: Vec<_> = self
            .candidates(replica, start)
            .filter(has_lower)
            .filter(has_units)
            .take(NODES_TRIED)
            .collect();
        let options =
            nodes.into_iter().filter_map(|node| Some((node, self.victims(replica, node)?)));
        let harm = |victims: &[PlacedPod]| {
            (victims.first().map(|pod| groups[pod.group].priority), victims.len())
        };
        let (node, victims) = options.min_by_key(|(_, victims)| harm(victims))?;
        for pod in &victims {
            self.remove(*pod);
            self.add(pod.evicted());
        }
        Some((node, victims))
    }
}
