//! What can be asked about the pods in a simulated cluster. The answers are those of its first copy.

use std::sync::Arc;

use super::budgets::{self, EvictionRefusal};
use super::groups::GroupId;
use super::load::PoolLoad;
use super::rollout::PodOwner;
use super::simulator::Simulator;
use super::state::{Location, PlacedPod};
use crate::snapshot::NodeId;
use crate::snapshot::node_pools::ZONE;
use crate::snapshot::pods::PodShape;

impl Simulator {
    pub fn group_ids(&self) -> impl Iterator<Item = GroupId> + use<> {
        self.groups.ids()
    }

    pub fn groups_of(&self, owner: &PodOwner) -> Vec<GroupId> {
        self.groups.owned_by(owner)
    }

    pub fn shape(&self, group: GroupId) -> &Arc<PodShape> {
        &self.groups[group].shape
    }

    /// Whether its pods are only taken to be running.
    pub fn is_assumed(&self, group: GroupId) -> bool {
        self.assumed.contains(&group)
    }

    pub fn pods_in(&self, groups: &[GroupId]) -> impl Iterator<Item = &PlacedPod> + Clone {
        groups.iter().flat_map(|group| self.copies[0].pods(*group))
    }

    /// The nodes that have a pod of these groups in some copy. One may come more than once.
    pub fn possible_nodes(&self, groups: &[GroupId]) -> impl Iterator<Item = NodeId> {
        let of_copies =
            self.copies.iter().flat_map(|state| groups.iter().map(|group| state.pods(*group)));
        of_copies.flatten().filter_map(|pod| match pod.location {
            Location::Node(node) => Some(node),
            _ => None,
        })
    }

    /// Those of the zones that have a node.
    pub fn zone_loads(&self) -> Vec<PoolLoad> {
        let (mut loads, zones) =
            (self.loads(Some(ZONE)), self.snapshot().node_index().labels.get(ZONE));
        loads
            .retain(|load| load.nodes > 0 && zones.is_some_and(|all| all.contains_key(&load.name)));
        loads
    }

    /// States how many replicas the owner of this group wants, which budgets go by.
    pub fn set_scale(&mut self, group: GroupId, replicas: u64) {
        self.groups.set_scale(group, replicas);
    }

    /// Why a Pod of this group could not be evicted even if all replicas were ready.
    pub fn lasting_refusal(&self, group: GroupId) -> Option<EvictionRefusal> {
        budgets::lasting_refusal(&self.groups, group)
    }

    /// The budget of this group's Pods, with how many Pods it has ready and how many it wants.
    pub fn budget_standing(&self, group: GroupId) -> Option<(&str, [u64; 2])> {
        budgets::standing(&self.groups, &self.copies[0], group)
    }
}
