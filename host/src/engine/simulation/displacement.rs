//! Takes pods off their nodes, and starts the pods that their controllers make in their place.

use std::cmp::Reverse;
use std::sync::Arc;

use fastrand::Rng;

use super::budgets::{self, EvictionRefusal};
use super::forecast::{Progress, Stall};
use super::groups::{GroupId, PodGroups};
use super::growth::NodeSource;
use super::picking::{Picker, PickingStyle};
use super::playthrough::Playthrough;
use super::rollout::{NewPod, WorkloadRollout};
use super::scheduler::{PodScheduler, PreparedPod};
use super::simulator::{COPIES, Simulator};
use super::state::{ClusterState, Location, PlacedPod};
use super::topology::Topologies;
use crate::snapshot::pods::stable_hash;
use crate::snapshot::{ClusterSnapshot, NodeId};

/// A pod that has to leave its node.
#[derive(Clone, Copy)]
pub struct Departure {
    pub pod: PlacedPod,
    pub from: NodeId,
    /// Where the pod in its place is, once there is one.
    pub to: Option<Location>,
}

/// What has become of one workload's pods in one copy of the cluster.
#[derive(Clone, Default)]
pub struct Moves {
    pub departures: Vec<Departure>,
    /// Why the first pod that still waits has no node.
    pub stall: Option<Box<Stall>>,
    /// The pods that a budget keeps on their nodes.
    pub refusals: Vec<(Departure, EvictionRefusal)>,
    pub growth: Vec<(NodeSource, u64)>,
    pub victims: Vec<GroupId>,
}

/// The same in each copy that is played.
#[derive(Default)]
pub struct Displacement(pub Vec<Moves>);

/// A workload whose pods are to leave.
pub struct Leaver<'a> {
    /// It is never empty.
    pub groups: &'a [GroupId],
    /// Absent where nothing makes a new pod.
    pub next: Option<(&'a WorkloadRollout, &'a NewPod)>,
    pub displacement: Displacement,
}

impl Moves {
    pub fn has_failed(&self) -> bool {
        self.stall.is_some() || !self.refusals.is_empty()
    }

    /// Whether other pods' coming and going could help.
    pub fn may_go_on(&self) -> bool {
        !self.refusals.is_empty()
            || self.stall.as_ref().is_some_and(|stall| stall.is_by_other_pods())
    }

    fn is_waiting(&self) -> bool {
        self.departures.iter().any(|departure| departure.to.is_none())
    }

    fn take_off(
        &mut self,
        groups: &PodGroups,
        state: &mut ClusterState,
        pod: PlacedPod,
        from: NodeId,
    ) {
        state.remove(groups, pod);
        state.add(groups, pod.evicted());
        self.departures.push(Departure { pod, from, to: None });
    }

    /// Evicts all that the budgets allow, and says whether there was any.
    fn evict(
        &mut self,
        groups: &PodGroups,
        state: &mut ClusterState,
        own: &[GroupId],
        node: NodeId,
    ) -> bool {
        let pods = own.iter().flat_map(|group| state.pods(*group));
        let here: Vec<_> =
            pods.filter(|pod| pod.location == Location::Node(node)).copied().collect();
        let before = self.departures.len();
        self.refusals.retain(|(kept, _)| kept.from != node);
        for pod in here {
            match budgets::refusal(groups, state, pod) {
                Some(refusal) => {
                    self.refusals.push((Departure { pod, from: node, to: None }, refusal))
                }
                None => self.take_off(groups, state, pod, node),
            }
        }
        self.departures.len() > before
    }

    /// Starts all that find a node, and says whether there was any.
    fn replace(&mut self, mut play: Playthrough) -> bool {
        let placed =
            self.departures.iter().filter(|departure| departure.to.is_some()).count() as u64;
        let mut progress = Progress { started: placed, wanted: self.departures.len() as u64 };
        self.stall = None;
        for departure in self.departures.iter_mut().filter(|departure| departure.to.is_none()) {
            // Only a StatefulSet's pods differ in where they can go.
            if self.stall.is_some() && departure.pod.ordinal.is_none() {
                continue;
            }
            match play.replace(departure.pod) {
                Ok(location) => {
                    (departure.to, progress.started) = (Some(location), progress.started + 1)
                }
                Err(stall) => _ = self.stall.get_or_insert(stall.into()),
            }
        }
        if let Some(Stall::NoNode { progress: own, .. } | Stall::Quota { progress: own, .. }) =
            self.stall.as_deref_mut()
        {
            *own = progress;
        }
        for (source, nodes) in play.effects.growth {
            match self.growth.iter_mut().find(|(other, _)| *other == source) {
                Some((_, earlier)) => *earlier += nodes,
                None => self.growth.push((source, nodes)),
            }
        }
        self.victims.extend(play.effects.victims);
        progress.started > placed
    }
}

impl NewPod {
    /// Why it could not run however much room there were.
    pub fn hopeless(&self) -> Option<Stall> {
        let (progress, fixed) = (Progress { started: 0, wanted: 1 }, self.fit.obstacles.clone());
        let nowhere =
            || Stall::NoNode { progress, fixed, present: Vec::new(), pool_limits: Vec::new() };
        self.refusal.clone().map(Stall::Refused).or(self.fit.is_nowhere().then(nowhere))
    }
}

impl Simulator {
    /// Goes on with nodes that have the same ids, and other labels or taints.
    pub fn change_nodes(&mut self, snapshot: Arc<ClusterSnapshot>) {
        (self.groups.snapshot, self.topologies) = (snapshot, Topologies::default());
    }

    /// Leaves one copy, in which nodes are picked as the scheduler tends to.
    pub fn keep_likely_copy(&mut self) {
        self.copies.truncate(1);
    }

    /// The copies in which nodes are picked as the scheduler tends to.
    pub fn likely_copies(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.copies.len()).filter(|copy| COPIES[*copy] == PickingStyle::Likely)
    }

    /// Adds a running node like this one.
    pub fn add_spare(&mut self, original: NodeId) {
        for state in &mut self.copies {
            let node = state.grow(original, state.free_on_copy(&self.groups, original));
            state.spare.push(node);
        }
    }

    /// For each copy, the nodes of the snapshot that have been copied, in order.
    pub fn copied_nodes(&self) -> impl Iterator<Item = &[NodeId]> {
        self.copies.iter().map(|state| &state.copies[..])
    }

    /// A node of the snapshot itself, or the one that an added node is a copy of.
    pub fn original(&self, copy: usize, node: NodeId) -> NodeId {
        self.copies[copy].original(node)
    }

    /// Takes the pods that pass the test off their nodes at once, with no regard for budgets.
    pub fn take_off(
        &mut self,
        own: &[GroupId],
        leaves: impl Fn(GroupId, NodeId) -> bool,
    ) -> Displacement {
        let in_copy = |state: &mut ClusterState| {
            let pods: Vec<_> = own.iter().flat_map(|group| state.pods(*group)).copied().collect();
            let mut moves = Moves::default();
            for pod in pods {
                if let Location::Node(node) = pod.location
                    && leaves(pod.group, node)
                {
                    moves.take_off(&self.groups, state, pod, node);
                }
            }
            moves.departures.shrink_to_fit();
            moves
        };
        Displacement(self.copies.iter_mut().map(in_copy).collect())
    }

    fn replacement_group(
        &mut self,
        of: GroupId,
        rollout: &WorkloadRollout,
        pod: &NewPod,
    ) -> GroupId {
        *self.replacements.entry(of).or_insert_with(|| {
            let group = self.groups.add(pod.shape.clone(), Some(rollout));
            self.groups.list(group);
            group
        })
    }

    /// Starts the pods that these workloads wait for. With a node to drain, it also evicts their pods from that node
    /// as their budgets come to allow it. Nothing fixes who goes first, so each copy has an order of its own.
    pub fn resettle(&mut self, leavers: &mut [Leaver], drained: Option<NodeId>) {
        let mut ids = Vec::with_capacity(leavers.len());
        for Leaver { groups, next, displacement } in leavers.iter_mut() {
            displacement.0.resize_with(self.copies.len(), Moves::default);
            ids.push(next.map(|(rollout, pod)| {
                (rollout, pod, self.replacement_group(groups[0], rollout, pod))
            }));
        }
        let Self { groups, topologies, copies, sizes, .. } = self;
        let groups = &*groups;
        let mut prepare =
            |(rollout, pod, group)| PreparedPod::new(groups, topologies, rollout, pod, group);
        let prepared: Vec<_> = ids.into_iter().map(|next| next.map(&mut prepare)).collect();
        for ((copy, state), style) in copies.iter_mut().enumerate().zip(COPIES) {
            let mut rng =
                Rng::with_seed(stable_hash((copy, drained, leavers.first().map(|one| one.groups))));
            let mut order: Vec<_> = (0..leavers.len()).collect();
            rng.shuffle(&mut order);
            let group = |place: &usize| &groups[leavers[*place].groups[0]];
            match style {
                PickingStyle::Likely => order.sort_by_key(|place| Reverse(group(place).priority)),
                // Small pods cut up the room that large ones need.
                PickingStyle::Unlucky => order.sort_by_key(|place| &group(place).requests),
                PickingStyle::Random => {}
            }
            let mut has_changed = true;
            while std::mem::take(&mut has_changed) {
                for (node, place) in
                    drained.iter().flat_map(|node| order.iter().map(move |place| (*node, *place)))
                {
                    let Leaver { groups: own, displacement, .. } = &mut leavers[place];
                    has_changed |= displacement.0[copy].evict(groups, state, own, node);
                }
                for (place, of) in
                    order.iter().filter_map(|place| Some((*place, prepared[*place].as_ref()?)))
                {
                    let Leaver { groups: own, displacement, .. } = &mut leavers[place];
                    if displacement.0[copy].is_waiting() {
                        let picker = Picker::new(style, rng.u64(..), &of.preferred, sizes);
                        let play = Playthrough::new(PodScheduler::new(of, state, picker), &[]);
                        let siblings = own.iter().copied().chain([of.group]);
                        has_changed |= displacement.0[copy].replace(play.with_siblings(siblings));
                    }
                }
                has_changed &= leavers.iter().any(|one| one.displacement.0[copy].may_go_on());
            }
        }
    }

    /// Why one of these pods, were it to go by itself, could not be replaced. It changes nothing.
    pub fn irreplaceable(
        &mut self,
        pods: &[PlacedPod],
        rollout: &WorkloadRollout,
        next: &NewPod,
    ) -> Option<Stall> {
        let group = self.groups.add(next.shape.clone(), Some(rollout));
        let of = PreparedPod::new(&self.groups, &mut self.topologies, rollout, next, group);
        let state = &mut self.copies[0];
        let stall = pods.iter().find_map(|pod| {
            let mark = state.mark();
            state.remove(of.groups, *pod);
            state.add(of.groups, pod.evicted());
            let picker = Picker::new(COPIES[0], 0, &of.preferred, &self.sizes);
            let stall =
                Playthrough::new(PodScheduler::new(&of, state, picker), &[]).replace(*pod).err();
            state.revert(of.groups, mark);
            stall
        });
        self.groups.drop_last();
        stall
    }
}
