//! The choices that are the scheduler's and the controllers' to make: which node, and which old pod.

use std::collections::HashMap;

use fastrand::Rng;
use fixedbitset::FixedBitSet;

use super::state::{ClusterState, Location, PlacedPod};
use crate::snapshot::NodeId;

/// How many old pods are weighed against each other.
const OLD_PODS_COMPARED: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum PickingStyle {
    /// As the default scores lean: preferred nodes, away from siblings, and the emptiest.
    Likely,
    /// The fullest node, and old pods stay as long as they can where new ones need the room.
    Unlucky,
    Random,
}

pub struct Picker<'a> {
    pub style: PickingStyle,
    pub rng: Rng,
    /// The nodes that the pod prefers, each with its share of the weights.
    preferred: &'a [(FixedBitSet, f32)],
    /// For each node of the index, its cpu and its memory.
    sizes: &'a [[f32; 2]],
    /// For each node, the workload's pods on it: `[new ones, old and new ones]`.
    siblings: HashMap<Location, [u32; 2]>,
}

impl<'a> Picker<'a> {
    pub fn new(
        style: PickingStyle,
        seed: u64,
        preferred: &'a [(FixedBitSet, f32)],
        sizes: &'a [[f32; 2]],
    ) -> Self {
        Self { style, rng: Rng::with_seed(seed), preferred, sizes, siblings: HashMap::new() }
    }

    /// Counts one of the workload's pods in or out. An old pod counts only towards the second number.
    pub fn count(&mut self, location: Location, is_new: bool, comes: bool) {
        let counts = self.siblings.entry(location).or_default();
        for count in &mut counts[usize::from(!is_new)..] {
            *count = count.saturating_add_signed(if comes { 1 } else { -1 });
        }
    }

    /// The highest wins.
    pub fn score(&mut self, state: &ClusterState, node: NodeId) -> f32 {
        let original = state.original(node);
        // `free` starts with the number of pods, which `sizes` leaves out.
        let share = |resource: usize| {
            (state.free(node)[resource + 1] as f32
                / self.sizes[original.position()][resource].max(1.0))
            .min(1.0)
        };
        let emptiness = (share(0) + share(1)) / 2.0;
        match self.style {
            PickingStyle::Random => self.rng.f32(),
            PickingStyle::Unlucky => -emptiness,
            PickingStyle::Likely => {
                let preferred = self.preferred.iter().filter(|(nodes, _)| original.is_in(nodes));
                let siblings =
                    self.siblings.get(&Location::Node(node)).map_or(0, |counts| counts[0]);
                2.0 * preferred.map(|(_, share)| share).sum::<f32>()
                    + 1.0 / (1 + siblings) as f32
                    + emptiness
                    + self.rng.f32() / 10.0
            }
        }
    }

    /// The place of the pod that a ReplicaSet deletes next: one that is not running, or else one from the
    /// node with the most of its kind. `old` has those that are not ready at its end.
    pub fn old_pod(&mut self, old: &[PlacedPod], eligible: &FixedBitSet) -> Option<usize> {
        let rank = |place: &usize| {
            let PlacedPod { location, is_ready, .. } = old[*place];
            let is_in_the_way = matches!(location, Location::Node(node) if node.is_in(eligible));
            let siblings = self.siblings.get(&location).map_or(0, |counts| counts[1]);
            let is_no_help = self.style == PickingStyle::Unlucky && !is_in_the_way;
            (location == Location::Pending, !is_ready, siblings, is_no_help, self.rng.u32(..))
        };
        (old.len().saturating_sub(OLD_PODS_COMPARED)..old.len()).max_by_key(rank)
    }
}
