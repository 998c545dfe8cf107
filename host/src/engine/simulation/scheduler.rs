//! Places the pods of one template in one copy of the cluster.

use fixedbitset::FixedBitSet;

use super::claims::{ClaimRejection, NodeClaims};
use super::groups::{GroupId, PodGroups};
use super::picking::Picker;
use super::rollout::{NewPod, WorkloadRollout};
use super::state::{ClusterState, Location, PlacedPod};
use super::topology::{Domain, DomainCounts, PodDemand, Topologies, demands};
use crate::engine::fit::Obstacle;
use crate::engine::fit::units::UnitRequest;
use crate::engine::fit::volumes::VolumeReach;
use crate::model::types::NodeTerm;
use crate::snapshot::NodeId;
use crate::snapshot::node_pools::HOSTNAME;

/// The scheduler too stops looking once it has enough nodes: this many in a small cluster, and in a large one.
const SAMPLES: [usize; 2] = [100, 12];
const LARGE_CLUSTER: usize = 500;

/// What all copies of the cluster share about a new pod.
pub struct PreparedPod<'a> {
    pub groups: &'a PodGroups,
    pub rollout: &'a WorkloadRollout,
    pub pod: &'a NewPod,
    pub group: GroupId,
    pub demands: Vec<PodDemand>,
    /// The eligible nodes that are running.
    pub nodes: Vec<NodeId>,
    pub preferred: Vec<(FixedBitSet, f32)>,
}

/// Where one replica may go, among the nodes that its template allows.
pub struct Replica<'a> {
    pub ordinal: Option<u32>,
    pub volumes: Vec<&'a VolumeReach>,
    /// A DaemonSet's Pod has its node.
    pub node: Option<NodeId>,
}

/// What keeps a pod off a node: the place of one of its volumes, requests or demands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeRejection {
    Volume(usize),
    Request(usize),
    Demand(usize),
    Claim(ClaimRejection),
}

pub struct PodScheduler<'a> {
    pub of: &'a PreparedPod<'a>,
    pub state: &'a mut ClusterState,
    pub counts: Vec<DomainCounts<'a>>,
    pub picker: Picker<'a>,
}

impl<'a> PreparedPod<'a> {
    /// `group` is that of the new pods.
    pub fn new(
        groups: &'a PodGroups,
        topologies: &mut Topologies,
        rollout: &'a WorkloadRollout,
        pod: &'a NewPod,
        group: GroupId,
    ) -> Self {
        let index = groups.snapshot.node_index();
        let mut demands = demands(groups, topologies, pod, group, &rollout.volumes);
        // With no list of Pods, an affinity that matches no known pod may still be met.
        demands
            .retain(|demand| !(groups.snapshot.usage.lacks_pods() && demand.wants_unknown_pods()));
        let weights = pod.preferences.iter().map(|one| one.weight.max(1) as f32).sum::<f32>();
        let preferred = pod.preferences.iter().filter_map(|one| {
            Some((
                index.meeting_any(std::slice::from_ref(&one.preference))?,
                one.weight as f32 / weights,
            ))
        });
        let eligible = index.running(pod.fit.nodes.clone());
        let mut nodes = Vec::with_capacity(eligible.count_ones(..));
        nodes.extend(NodeId::all_in(&eligible));
        Self { groups, rollout, pod, group, demands, nodes, preferred: preferred.collect() }
    }

    /// Whether it asks for nodes by name, so that a copy of one is of no use to it.
    pub fn is_pinned(&self, replica: &Replica) -> bool {
        let pod = &self.pod.fit.pod;
        let names_nodes = |term: &NodeTerm| {
            let by_label = term.match_expressions.iter().filter(|rule| rule.key == HOSTNAME);
            by_label.chain(&term.match_fields).any(|rule| rule.operator == "In")
        };
        // Terms are alternatives, so one that names no node leaves a way out.
        let all_name_nodes =
            |terms: &[NodeTerm]| !terms.is_empty() && terms.iter().all(names_nodes);
        replica.node.is_some()
            || pod.node_name.is_some()
            || pod.selector.contains_key(HOSTNAME)
            || all_name_nodes(&pod.terms)
            || replica.volumes.iter().any(|volume| all_name_nodes(&volume.terms))
    }

    pub fn obstacle(&self, replica: &Replica, rejection: NodeRejection) -> Obstacle {
        let uses = self.rollout.volumes.uses.clone().unwrap_or_default();
        match rejection {
            NodeRejection::Volume(place) => replica.volumes[place].obstacle(),
            NodeRejection::Claim(ClaimRejection::Attachment(place)) => {
                Obstacle::AttachLimit(uses.attached[place].0.to_string())
            }
            NodeRejection::Claim(ClaimRejection::Units(place)) => {
                let UnitRequest { claim, fault, .. } = uses.wanted[place].clone();
                Obstacle::Claim { claim, fault }
            }
            NodeRejection::Request(place) => {
                let (resource, millis) = self.groups[self.group].requests[place];
                Obstacle::NoRoom {
                    resource: self.groups.resources[resource].clone(),
                    millis: millis as u128,
                }
            }
            NodeRejection::Demand(place) => self.demands[place].obstacle.clone(),
        }
    }
}

impl<'a> PodScheduler<'a> {
    pub fn new(of: &'a PreparedPod<'a>, state: &'a mut ClusterState, picker: Picker<'a>) -> Self {
        let counts =
            of.demands.iter().map(|demand| DomainCounts::new(demand, state, of.group)).collect();
        Self { of, state, counts, picker }
    }

    pub fn add(&mut self, pod: PlacedPod) {
        self.state.add(self.of.groups, pod);
        self.counts.iter_mut().for_each(|counts| counts.count(self.state, &pod, true));
    }

    pub fn remove(&mut self, pod: PlacedPod) {
        self.state.remove(self.of.groups, pod);
        self.counts.iter_mut().for_each(|counts| counts.count(self.state, &pod, false));
    }

    pub fn bind(&mut self, replica: &Replica, location: Location) {
        self.add(PlacedPod {
            group: self.of.group,
            location,
            is_ready: true,
            ordinal: replica.ordinal,
        });
        self.picker.count(location, true, true);
    }

    /// Why the API server would not make another pod.
    pub fn over_quota(&self) -> Option<String> {
        self.of.groups[self.of.group].charges.iter().find_map(|(place, charge)| {
            let (cap, used) = (&self.of.groups.quotas.all[*place], self.state.quota_used[*place]);
            (used + charge > cap.hard).then(|| cap.describe(used, *charge))
        })
    }

    pub fn allows(&self, demand: usize, domain: Option<Domain>) -> bool {
        let starts_series =
            || self.counts.iter().filter_map(DomainCounts::may_start_series).all(|may| may);
        self.counts[demand].allows(domain, starts_series)
    }

    /// For a node with this much free, which may be one that is yet to be added as a copy of `original`.
    pub fn rejection_with(
        &self,
        replica: &Replica,
        node: NodeId,
        original: NodeId,
        free: &[i128],
    ) -> Option<NodeRejection> {
        let mut requests = self.of.groups[self.of.group].requests.iter();
        let is_unmet = |place: &usize| {
            !self.allows(*place, self.of.demands[*place].topology.domain(node, original))
        };
        (replica
            .volumes
            .iter()
            .position(|volume| !original.is_in(&volume.nodes))
            .map(NodeRejection::Volume))
        .or_else(|| {
            requests
                .position(|(resource, request)| free[*resource] < *request)
                .map(NodeRejection::Request)
        })
        .or_else(|| (0..self.counts.len()).find(is_unmet).map(NodeRejection::Demand))
        .or_else(|| {
            self.claims(node, original).rejection(replica.ordinal).map(NodeRejection::Claim)
        })
    }

    pub fn claims(&self, node: NodeId, original: NodeId) -> NodeClaims<'_> {
        let (groups, own) = (self.of.groups, self.of.rollout.volumes.uses.as_deref());
        NodeClaims { groups, state: self.state, own, node, original }
    }

    pub fn rejection(&self, replica: &Replica, node: NodeId) -> Option<NodeRejection> {
        self.rejection_with(replica, node, self.state.original(node), self.state.free(node))
    }

    /// The running nodes that would take the replica if they were empty, from the one at `start` on.
    pub fn candidates(&self, replica: &Replica, start: usize) -> impl Iterator<Item = NodeId> {
        let all = if replica.node.is_some() { &[] } else { &self.of.nodes[..] };
        let (earlier, later) = all.split_at(start.checked_rem(all.len()).unwrap_or(0));
        let own = replica.node.filter(|node| node.is_in(&self.of.pod.fit.nodes));
        let is_open = |node: &&NodeId| {
            self.state.original(**node).is_in(&self.of.pod.fit.nodes) && !self.of.is_pinned(replica)
        };
        let spare = self.state.spare.iter().filter(is_open).copied().collect::<Vec<_>>();
        spare.into_iter().chain(later.iter().chain(earlier).copied()).chain(own)
    }

    /// A node with room for the replica.
    pub fn find_node(&mut self, replica: &Replica) -> Option<NodeId> {
        let (start, sample) =
            (self.picker.rng.usize(..), SAMPLES[usize::from(self.of.nodes.len() > LARGE_CLUSTER)]);
        let feasible =
            self.candidates(replica, start).filter(|node| self.rejection(replica, *node).is_none());
        let feasible: Vec<_> = feasible.take(sample).collect();
        let scored = feasible.into_iter().map(|node| (self.picker.score(self.state, node), node));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, node)| node)
    }

    /// What keeps the replica off each of its candidates.
    pub fn rejections(&self, replica: &Replica) -> Vec<NodeRejection> {
        self.candidates(replica, 0).filter_map(|node| self.rejection(replica, node)).collect()
    }
}
