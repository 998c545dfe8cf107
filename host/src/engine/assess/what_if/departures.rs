//! Which pods leave the changed nodes, and in what order.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;

use crate::engine::assess::pod_sets::{PodSet, PodSets};
use crate::engine::fit::{FitContext, PodRequirements, matching_labels};
use crate::engine::simulation::{Displacement, GroupId, Leaver, MAX_REPLICAS, Moves, Simulator};
use crate::model::types::Toleration;
use crate::snapshot::node_change::{NodeAction, NodeChange};
use crate::snapshot::{ClusterSnapshot, NodeId};

/// So many workloads compete for room at once, which bounds the memory.
const WAVE: usize = 128;

/// A cluster's Pods, and what is done to their nodes.
pub struct Scene<'a> {
    pub sets: &'a PodSets<'a>,
    pub action: &'a NodeAction,
    pub picked: FixedBitSet,
    pub after: Arc<ClusterSnapshot>,
}

/// By the position of the set.
type BySet = BTreeMap<usize, Displacement>;

#[derive(Default)]
pub struct Departures {
    pub now: BySet,
    /// Of the pods that go on running on a node which would not take them again.
    pub later: BySet,
}

impl Departures {
    fn in_copy(&self, copy: usize) -> impl Iterator<Item = (usize, &Moves)> {
        let all = self.now.iter().chain(&self.later);
        all.filter_map(move |(set, displacement)| Some((*set, displacement.0.get(copy)?)))
    }

    /// The sets whose pods do not all find a node in this copy.
    pub fn failing(&self, copy: usize) -> impl Iterator<Item = usize> {
        self.in_copy(copy).filter(|(_, moves)| moves.has_failed()).map(|(set, _)| set)
    }

    /// Where room is short, each copy may leave out another workload, so all verdicts come from one copy.
    pub fn likely_copy(&self, simulator: &Simulator) -> usize {
        simulator.likely_copies().min_by_key(|copy| self.failing(*copy).count()).unwrap_or(0)
    }

    pub fn first_refusal(&self, copy: usize) -> Option<NodeId> {
        self.in_copy(copy).flat_map(|(_, moves)| &moves.refusals).map(|(kept, _)| kept.from).min()
    }

    /// Whether some pod waits that more nodes might help.
    pub fn lacks_room(&self, copy: usize) -> bool {
        let stalls = self.in_copy(copy).filter_map(|(_, moves)| moves.stall.as_ref());
        stalls.into_iter().any(|stall| stall.main_obstacle().is_some() && !stall.is_hopeless())
    }

    pub fn pods(&self) -> usize {
        self.in_copy(0).map(|(_, moves)| moves.departures.len()).sum()
    }
}

impl<'a> Scene<'a> {
    pub fn new(sets: &'a PodSets<'a>, change: &'a NodeChange) -> Self {
        let before = sets.planner.snapshot;
        let (picked, after) = (change.picked(before.node_index()), change.apply(before).into());
        Self { sets, action: &change.action, picked, after }
    }

    /// `simulator` must have the changed nodes. With `pools_grow`, any node that is left can be copied.
    pub fn play(&self, simulator: &mut Simulator, pools_grow: bool) -> Departures {
        let is_touched = |set: &usize| {
            let PodSet { groups, replicas, .. } = &self.sets.all[*set];
            *replicas <= MAX_REPLICAS
                && simulator.possible_nodes(groups).any(|node| node.is_in(&self.picked))
        };
        let mut touched: Vec<_> = (0..self.sets.all.len()).filter(is_touched).collect();
        // A drain leaves DaemonSets alone, and they have no other node to go to anyway.
        touched.retain(|set| !(self.sets.all[*set].is_daemon() && self.action.takes_nodes_away()));
        let priority = |set: &usize| simulator.shape(self.sets.all[*set].groups[0]).priority;
        touched.sort_by_key(|set| std::cmp::Reverse(priority(set)));
        let mut play = Play { scene: self, simulator, pools_grow };
        let mut departures = Departures::default();
        match self.action {
            NodeAction::Drain => departures.now = play.drain(&touched),
            NodeAction::Lose => {
                departures.now = play.take_off(&touched, |_, _, node| node.is_in(&self.picked));
                play.resettle(&touched, &mut departures.now, None);
            }
            NodeAction::Edit { .. } => departures = play.edit(&touched),
        }
        let may_go_on = |set: &usize| {
            let copies = departures.now.get(set).into_iter().flat_map(|one| &one.0);
            copies.filter_map(|moves| moves.stall.as_ref()).any(|stall| stall.is_by_other_pods())
        };
        touched.retain(may_go_on);
        play.resettle(&touched, &mut departures.now, None);
        departures
    }
}

struct Play<'a, 's> {
    scene: &'a Scene<'a>,
    simulator: &'s mut Simulator,
    pools_grow: bool,
}

/// The changed nodes that one set's pods can no longer be on.
struct Exclusion {
    /// For each of its groups, those from which they go at once.
    now: HashMap<GroupId, FixedBitSet>,
    later: FixedBitSet,
}

impl Play<'_, '_> {
    fn take_off(
        &mut self,
        sets: &[usize],
        leaves: impl Fn(usize, GroupId, NodeId) -> bool,
    ) -> BySet {
        let take_off = |set: &usize| {
            let groups = &self.scene.sets.all[*set].groups;
            let found = self.simulator.take_off(groups, |group, node| leaves(*set, group, node));
            found.0.iter().any(|moves| !moves.departures.is_empty()).then_some((*set, found))
        };
        sets.iter().filter_map(take_off).collect()
    }

    fn resettle(&mut self, sets: &[usize], all: &mut BySet, drained: Option<NodeId>) {
        let (Scene { sets: known, after, .. }, pools_grow) = (self.scene, self.pools_grow);
        let sets: Vec<_> =
            sets.iter().copied().filter(|set| drained.is_some() || all.contains_key(set)).collect();
        let next_pod = |set: &usize| {
            let set = Some(&known.all[*set]).filter(|set| !(set.is_bare() || set.is_daemon()))?;
            let mut next = known.replacement(set, after)?;
            next.rollout.pools_grow = pools_grow;
            Some((next.pod(after), next.rollout))
        };
        let prepare = |wave: &[usize]| wave.par_iter().map(next_pod).collect::<Vec<_>>();
        // A node's pods are evicted together, however many they are.
        let mut waves = sets.chunks(if drained.is_some() { usize::MAX } else { WAVE });
        let mut ready = waves.next().map(|wave| (wave, prepare(wave)));
        while let Some((wave, pods)) = ready {
            let mut play = || {
                let mut leavers = Vec::with_capacity(wave.len());
                for (set, next) in wave.iter().zip(&pods) {
                    leavers.push(Leaver {
                        groups: &known.all[*set].groups,
                        next: next.as_ref().map(|(pod, rollout)| (rollout, pod)),
                        displacement: all.remove(set).unwrap_or_default(),
                    });
                }
                self.simulator.resettle(&mut leavers, drained);
                all.extend(
                    wave.iter().copied().zip(leavers.into_iter().map(|one| one.displacement)),
                );
            };
            let following = waves.next();
            ready = rayon::join(&mut play, || following.map(|wave| (wave, prepare(wave)))).1;
        }
    }

    /// kubectl cordons all the nodes, and then takes them in the order of their names.
    fn drain(&mut self, touched: &[usize]) -> BySet {
        let mut by_node = BTreeMap::<_, BTreeSet<_>>::new();
        for set in touched {
            let nodes = self.simulator.possible_nodes(&self.scene.sets.all[*set].groups);
            nodes
                .filter(|node| node.is_in(&self.scene.picked))
                .for_each(|node| _ = by_node.entry(node).or_default().insert(*set));
        }
        let mut all = BySet::new();
        for (node, sets) in by_node {
            self.resettle(&Vec::from_iter(sets), &mut all, Some(node));
        }
        all
    }

    fn exclusion(&self, set: &PodSet) -> Exclusion {
        let Scene { sets, action, picked, after } = self.scene;
        let (index, next) = (after.node_index(), sets.replacement(set, after));
        let wanted = next.as_ref().map(|next| match set.is_daemon() {
            true => PodRequirements::of_daemon_controller(&next.template),
            false => PodRequirements::of(&next.template),
        });
        let of_group = |group: &GroupId| {
            let shape = self.simulator.shape(*group);
            // A Pod that was written by hand may leave out what its template has.
            let pod =
                set.pods.iter().find(|pod| Arc::ptr_eq(&pod.shape, shape) && !shape.is_declared);
            let of_template = || wanted.as_ref().map(|pod| pod.tolerations.clone());
            let own =
                pod.and_then(|pod| Some(pod.kept.as_ref()?.tolerations())).or_else(of_template);
            let stays = |taint| {
                own.iter().flatten().any(|one: &Toleration| {
                    one.tolerates(taint) && one.toleration_seconds.is_none()
                })
            };
            let mut nodes =
                if action.evicting_taints().all(stays) { index.set([]) } else { picked.clone() };
            // Its controller deletes a DaemonSet's Pod from a node that no longer has its labels.
            if let Some(pod) = wanted.as_ref().filter(|_| set.is_daemon()) {
                nodes.extend(picked.difference(&matching_labels(index, pod)));
            }
            (*group, nodes)
        };
        let now = set.groups.iter().map(of_group).collect();
        let mut later = index.set([]);
        if let Some(pod) = wanted.filter(|_| !(set.is_bare() || set.is_daemon())) {
            let before = FitContext::in_cluster(sets.planner.snapshot, &[]).fit(pod.clone()).nodes;
            later.extend(before.difference(&FitContext::in_cluster(after, &[]).fit(pod).nodes));
        }
        Exclusion { now, later }
    }

    fn edit(&mut self, touched: &[usize]) -> Departures {
        let (all, mut departures, mut later) =
            (&self.scene.sets.all, Departures::default(), HashMap::new());
        for wave in touched.chunks(WAVE) {
            let found: HashMap<_, _> =
                wave.par_iter().map(|set| (*set, self.exclusion(&all[*set]))).collect();
            departures.now.extend(
                self.take_off(wave, |set, group, node| node.is_in(&found[&set].now[&group])),
            );
            for (set, exclusion) in found {
                let nodes = self.simulator.possible_nodes(&all[set].groups);
                later.insert(
                    set,
                    nodes.filter(|node| node.is_in(&exclusion.later)).collect::<BTreeSet<_>>(),
                );
            }
        }
        self.resettle(touched, &mut departures.now, None);
        for wave in touched.chunks(WAVE) {
            departures
                .later
                .extend(self.take_off(wave, |set, _, node| later[&set].contains(&node)));
            self.resettle(wave, &mut departures.later, None);
        }
        departures
    }
}
