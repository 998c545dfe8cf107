//! One copy of the cluster: where its pods are, and what that leaves. Every change can be taken back.

use super::groups::{GroupId, PodGroups};
use crate::model::quantity::Quantity;
use crate::snapshot::NodeId;
use crate::snapshot::node_pools::KARPENTER_POOL;

/// Stands for no limit, and leaves room to count pods in and out.
pub const UNLIMITED: i128 = i128::MAX / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Location {
    Node(NodeId),
    /// A node that this NodePool has yet to make.
    Pool(u32),
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlacedPod {
    pub group: GroupId,
    pub location: Location,
    pub is_ready: bool,
    pub ordinal: Option<u32>,
}

#[derive(Clone)]
enum StateChange {
    Added(PlacedPod),
    Removed(PlacedPod),
    Grew,
}

#[derive(Clone)]
pub struct ClusterState {
    /// The number of resources, which is the length of each node's row in `free`.
    width: usize,
    /// For each node and each resource, the thousandths that are left.
    free: Vec<i128>,
    /// By group.
    pods: Vec<Vec<PlacedPod>>,
    /// By node: the group of each of its pods.
    pub residents: Vec<Vec<GroupId>>,
    /// For each added node, the node that it is a copy of.
    pub copies: Vec<NodeId>,
    /// The added nodes that count as running, so that no pod has to wait for them.
    pub spare: Vec<NodeId>,
    pub quota_used: Vec<i128>,
    /// For each NodePool, what is left of each of its limits.
    pub pool_left: Vec<Vec<i128>>,
    pub pending: usize,
    journal: Vec<StateChange>,
}

impl PlacedPod {
    /// What its controller makes in its place.
    pub fn evicted(self) -> Self {
        Self { location: Location::Pending, is_ready: false, ..self }
    }
}

/// What a node has of each resource when it is empty.
pub fn allocatable(groups: &PodGroups, node: NodeId) -> impl Iterator<Item = i128> {
    let index = groups.snapshot.node_index();
    groups.resources.iter().map(move |name| {
        match index.offers.get(name).unwrap_or(&index.unnamed)[node] {
            // A Node that is written by hand need not state its number of pods.
            0 if name == "pods" => UNLIMITED,
            offer => offer.min(UNLIMITED as u128) as i128,
        }
    })
}

impl ClusterState {
    pub fn empty(groups: &PodGroups) -> Self {
        let index = groups.snapshot.node_index();
        let pool_left = index.pools.iter().map(|pool| {
            let members = index.labelled(KARPENTER_POOL, std::slice::from_ref(&pool.name));
            let left = |(name, limit): (&String, &Quantity)| {
                let offered = match index.offers.get(name) {
                    Some(offers) => members
                        .ones()
                        .map(|node| offers[node])
                        .filter(|offer| *offer < u128::MAX)
                        .sum(),
                    None if name == "nodes" => members.count_ones(..) as u128 * 1000,
                    None => 0,
                };
                limit.millis() as i128
                    - pool.used.get(name).map_or(offered, |used| used.millis()) as i128
            };
            pool.limits.iter().map(left).collect()
        });
        Self {
            width: groups.resources.len(),
            free: (0..index.len()).flat_map(|node| allocatable(groups, NodeId::at(node))).collect(),
            pods: Vec::new(),
            residents: vec![Vec::new(); index.len()],
            copies: Vec::new(),
            spare: Vec::new(),
            quota_used: vec![0; groups.quotas.all.len()],
            pool_left: pool_left.collect(),
            pending: 0,
            journal: Vec::new(),
        }
    }

    pub fn free(&self, node: NodeId) -> &[i128] {
        &self.free[node.position() * self.width..][..self.width]
    }

    pub fn pods(&self, group: GroupId) -> &[PlacedPod] {
        self.pods.get(group as usize).map_or(&[], Vec::as_slice)
    }

    pub fn all_pods(&self) -> impl Iterator<Item = &PlacedPod> {
        self.pods.iter().flatten()
    }

    fn first_added(&self) -> usize {
        self.residents.len() - self.copies.len()
    }

    /// The nodes that pools have added.
    pub fn added_nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (self.first_added()..self.residents.len()).map(NodeId::at)
    }

    /// The one that would be added next.
    pub fn next_node(&self) -> NodeId {
        NodeId::at(self.residents.len())
    }

    /// A node of the index itself, or for an added one the node that it is a copy of.
    pub fn original(&self, node: NodeId) -> NodeId {
        node.position().checked_sub(self.first_added()).map_or(node, |copy| self.copies[copy])
    }

    /// `sign` is 1 for a pod that comes, and -1 for one that goes.
    fn count(&mut self, groups: &PodGroups, pod: PlacedPod, sign: i128) {
        fn toggle<T: PartialEq>(list: &mut Vec<T>, item: T, sign: i128) {
            if sign > 0 {
                list.push(item);
            } else if let Some(place) = list.iter().rposition(|other| *other == item) {
                list.swap_remove(place);
            }
        }
        let group = &groups[pod.group];
        if self.pods.len() <= pod.group as usize {
            self.pods.resize(pod.group as usize + 1, Vec::new());
        }
        toggle(&mut self.pods[pod.group as usize], pod, sign);
        group.charges.iter().for_each(|(cap, charge)| self.quota_used[*cap] += sign * charge);
        match pod.location {
            Location::Pending => self.pending = self.pending.saturating_add_signed(sign as isize),
            Location::Node(node) => {
                toggle(&mut self.residents[node], pod.group, sign);
                for (resource, request) in &group.requests {
                    self.free[node.position() * self.width + resource] -= sign * request;
                }
            }
            Location::Pool(pool) => {
                let limits = groups.snapshot.node_index().pools[pool as usize].limits.keys();
                for (name, left) in limits.zip(&mut self.pool_left[pool as usize]) {
                    *left -= sign * group.shape.requests.get(name).millis() as i128;
                }
            }
        }
    }

    pub fn add(&mut self, groups: &PodGroups, pod: PlacedPod) {
        self.count(groups, pod, 1);
        self.journal.push(StateChange::Added(pod));
    }

    pub fn remove(&mut self, groups: &PodGroups, pod: PlacedPod) {
        self.count(groups, pod, -1);
        self.journal.push(StateChange::Removed(pod));
    }

    /// What a new node like this one has free, once it has the same DaemonSets.
    pub fn free_on_copy(&self, groups: &PodGroups, original: NodeId) -> Vec<i128> {
        let mut free: Vec<_> = allocatable(groups, original).collect();
        let residents = self.residents[original].iter().map(|group| &groups[*group]);
        let daemons = residents.filter(|group| group.shape.owner_parts().0 == "DaemonSet");
        for (resource, request) in daemons.flat_map(|group| &group.requests) {
            free[*resource] -= request;
        }
        free
    }

    /// Adds a node like another, with this much free.
    pub fn grow(&mut self, original: NodeId, free: Vec<i128>) -> NodeId {
        let node = self.next_node();
        self.free.extend(free);
        self.copies.push(original);
        self.residents.push(Vec::new());
        self.journal.push(StateChange::Grew);
        node
    }

    /// A point to [revert](Self::revert) to.
    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    pub fn revert(&mut self, groups: &PodGroups, mark: usize) {
        for change in self.journal.split_off(mark).into_iter().rev() {
            match change {
                StateChange::Added(pod) => self.count(groups, pod, -1),
                StateChange::Removed(pod) => self.count(groups, pod, 1),
                StateChange::Grew => {
                    self.free.truncate(self.free.len() - self.width);
                    self.copies.pop();
                    self.residents.pop();
                    self.spare.pop_if(|node| node.position() == self.residents.len());
                }
            }
        }
    }

    /// Makes the changes so far final.
    pub fn commit(&mut self) {
        self.journal.clear();
    }
}
