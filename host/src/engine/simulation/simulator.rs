//! The copies of a cluster, and what a rollout comes to in them all.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::disruption;
use super::forecast::{Caution, Forecast, SkipReason, Stall};
use super::groups::{GroupId, PodGroups};
use super::load::{PoolLoad, pool_loads};
use super::picking::{Picker, PickingStyle};
use super::playthrough::{Effects, Playthrough};
use super::rollout::{NewPod, PodOwner, WorkloadRollout};
use super::scheduler::{PodScheduler, PreparedPod, Replica};
use super::state::{ClusterState, Location, PlacedPod, allocatable};
use super::topology::Topologies;
use crate::engine::fit::Obstacle;
use crate::snapshot::pods::{PodFacts, stable_hash};
use crate::snapshot::{ClusterSnapshot, NodeId};
use crate::support::text::count;
use crate::workload::strategy::Strategy;

/// A rollout is blocked if it stalls in every likely copy, and tight if it stalls in only some copies.
pub(super) const COPIES: [PickingStyle; 16] = {
    use PickingStyle::{Likely, Random, Unlucky};
    let mut styles = [Random; 16];
    (styles[0], styles[1], styles[3], styles[4], styles[5], styles[6]) =
        (Likely, Unlucky, Likely, Likely, Likely, Unlucky);
    styles
};
/// Even the largest cluster gets the first three of `COPIES`, which are one of each style.
const FEWEST_COPIES: usize = 3;
/// Beyond those, a cluster gets as many copies as hold this many pods together.
const PODS_IN_ALL_COPIES: usize = 100_000;
/// Larger rollouts are not played, and neither is any after this many pods in all.
pub const MAX_REPLICAS: u64 = 10_000;
const MAX_PODS_PLAYED: u64 = 2_000_000;

pub struct Simulator {
    pub(super) groups: PodGroups,
    pub(super) topologies: Topologies,
    pub(super) copies: Vec<ClusterState>,
    pub(super) sizes: Vec<[f32; 2]>,
    /// The group of the pods that replace those of a group.
    pub(super) replacements: HashMap<GroupId, GroupId>,
    pods_played: u64,
    /// The groups whose pods are only taken to be running.
    pub(super) assumed: HashSet<GroupId>,
}

/// What one node has for a new pod.
pub struct NodeAvailability {
    pub node: NodeId,
    /// Absent if it would take the pod now.
    pub obstacle: Option<Obstacle>,
    /// The thousandths that it has free of each resource.
    pub free: Vec<(String, u128)>,
}

/// A point to [revert](Simulator::revert) to.
pub struct Checkpoint(Vec<usize>);

/// One template's pods, ready to be played in any copy.
struct PreparedRollout<'a> {
    of: &'a PreparedPod<'a>,
    old: &'a [GroupId],
    sizes: &'a [[f32; 2]],
    /// Whether it is only a guess where its old pods are.
    is_assumed: bool,
}

impl PreparedRollout<'_> {
    /// Whether finishing in this copy is enough for the rollout not to be blocked.
    fn is_decisive(&self, style: PickingStyle) -> bool {
        style == PickingStyle::Likely || self.is_assumed
    }

    fn playthrough<'s>(&'s self, copy: usize, state: &'s mut ClusterState) -> Playthrough<'s> {
        let owner = &self.of.rollout.owner;
        let seed = stable_hash((copy, &owner.namespace, &owner.names));
        let picker = Picker::new(COPIES[copy], seed, &self.of.preferred, self.sizes);
        Playthrough::new(PodScheduler::new(self.of, state, picker), self.old)
    }

    /// The copy is left as it was if the rollout stalls, or if its pods do not stay.
    fn play(&self, copy: usize, state: &mut ClusterState) -> Result<Effects, Stall> {
        let mark = state.mark();
        let mut playthrough = self.playthrough(copy, state);
        let result = playthrough.run().map(|()| playthrough.effects);
        if result.is_err() || self.of.rollout.spec.strategy == Strategy::Batch {
            state.revert(self.of.groups, mark);
        }
        result
    }
}

impl Simulator {
    /// `workloads` is about how many will be played.
    pub fn new(snapshot: Arc<ClusterSnapshot>, workloads: usize) -> Self {
        Self::with_pods(snapshot.clone(), &snapshot.usage.pods, workloads)
    }

    /// With these Pods in place of the snapshot's, so that a caller need not keep their list.
    pub fn with_pods(snapshot: Arc<ClusterSnapshot>, pods: &[PodFacts], workloads: usize) -> Self {
        let mut groups = PodGroups::new(snapshot.clone(), pods);
        let (index, mut state) = (snapshot.node_index(), ClusterState::empty(&groups));
        let (mut ids, mut names) = (HashMap::new(), HashSet::new());
        // Of two Pods with one name, the later counts.
        let mut pods: Vec<_> =
            pods.iter().rev().filter(|pod| names.insert(pod.name_hash)).collect();
        pods.sort_unstable_by_key(|pod| pod.name_hash);
        for pod in pods {
            let group = *ids.entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| {
                let group = groups.add(pod.shape.clone(), None);
                groups.list(group);
                group
            });
            let location = match pod.node.as_deref().map(|name| index.ids.get(name)) {
                Some(Some(node)) => Location::Node(*node),
                Some(None) => continue,
                None => Location::Pending,
            };
            state.add(
                &groups,
                PlacedPod { group, location, is_ready: pod.is_ready, ordinal: pod.ordinal },
            );
            state.commit();
        }
        let size = |node| {
            let mut offers = allocatable(&groups, node).skip(1).map(|offer| offer as f32);
            [offers.next(), offers.next()].map(Option::unwrap_or_default)
        };
        let pods = names.len().max(workloads * 3).max(1);
        let mut simulator = Self {
            sizes: (0..index.len()).map(NodeId::at).map(size).collect(),
            copies: vec![state; (PODS_IN_ALL_COPIES / pods).clamp(FEWEST_COPIES, COPIES.len())],
            topologies: Topologies::default(),
            replacements: HashMap::new(),
            pods_played: 0,
            assumed: HashSet::new(),
            groups,
        };
        simulator.heed_quota_statuses();
        simulator
    }

    pub fn snapshot(&self) -> &Arc<ClusterSnapshot> {
        &self.groups.snapshot
    }

    /// A quota's status may count pods that are not known here. Call this again after [`Self::assume`].
    pub fn heed_quota_statuses(&mut self) {
        for state in &mut self.copies {
            for (used, cap) in state.quota_used.iter_mut().zip(&self.groups.quotas.all) {
                *used = cap.reported().unwrap_or(0).max(*used);
            }
        }
    }

    /// Whether some Pod names this KIND/NAME as its owner.
    pub fn has_owner(&self, namespace: &str, name: &str) -> bool {
        self.groups.has_owner(namespace, name)
    }

    pub fn has_pods(&self, owner: &PodOwner) -> bool {
        !self.groups.owned_by(owner).is_empty()
    }

    /// Prepares the rollout and hands it to `play`, which returns its result and whether the new pods stay in the
    /// cluster. `None` if the rollout is too large.
    fn with_prepared<T>(
        &mut self,
        rollout: &WorkloadRollout,
        pod: &NewPod,
        play: impl FnOnce(&PreparedRollout, &mut [ClusterState]) -> (T, bool),
    ) -> Option<T> {
        if rollout.spec.replicas > MAX_REPLICAS || self.pods_played > MAX_PODS_PLAYED {
            return None;
        }
        self.pods_played += rollout.spec.replicas;
        let old = self.groups.owned_by(&rollout.owner);
        let is_assumed = old.iter().any(|group| self.assumed.contains(group));
        let group = self.groups.add(pod.shape.clone(), Some(rollout));
        let of = PreparedPod::new(&self.groups, &mut self.topologies, rollout, pod, group);
        let (result, stays) = play(
            &PreparedRollout { of: &of, old: &old, sizes: &self.sizes, is_assumed },
            &mut self.copies,
        );
        if stays {
            self.groups.list(group)
        } else {
            self.groups.drop_last()
        }
        Some(result)
    }

    /// Takes a workload whose Pods are not known to be running wherever they fit.
    pub fn assume(&mut self, rollout: &WorkloadRollout, pod: &NewPod) {
        let group = self.with_prepared(rollout, pod, |prepared, copies| {
            copies
                .iter_mut()
                .enumerate()
                .for_each(|(copy, state)| prepared.playthrough(copy, state).assume());
            (prepared.of.group, true)
        });
        self.assumed.extend(group);
    }

    /// The nodes on which its Pods run. Absent where that is not known.
    pub fn nodes_of(&self, owner: &PodOwner) -> Option<Vec<NodeId>> {
        let mut groups = self.groups.owned_by(owner);
        groups.retain(|group| !self.assumed.contains(group));
        let pods = groups.iter().flat_map(|group| self.copies[0].pods(*group));
        let nodes = pods.filter_map(|pod| match pod.location {
            Location::Node(node) => Some(node),
            _ => None,
        });
        Some(nodes.collect::<Vec<_>>()).filter(|nodes| !nodes.is_empty())
    }

    /// What the API server refuses, wherever the pods would go.
    fn refusal(&self, rollout: &WorkloadRollout, pod: &NewPod) -> Option<Stall> {
        let of_eviction = || disruption::of_eviction(&self.groups, rollout, &self.copies[0]);
        pod.refusal.clone().map(Stall::Refused).or_else(of_eviction)
    }

    /// Why the rollout would be blocked, if it would. It changes nothing.
    pub fn stall(&mut self, rollout: &WorkloadRollout, pod: &NewPod) -> Option<Stall> {
        if let Some(stall) = self.refusal(rollout, pod) {
            return Some(stall);
        }
        self.with_prepared(rollout, pod, |prepared, copies| {
            let mut first = None;
            for (copy, state) in copies
                .iter_mut()
                .enumerate()
                .filter(|(copy, _)| prepared.is_decisive(COPIES[*copy]))
            {
                let mark = state.mark();
                let result = prepared.play(copy, state);
                state.revert(prepared.of.groups, mark);
                let Err(stall) = result else { return (None, false) };
                first.get_or_insert(stall);
            }
            (first, false)
        })?
    }

    /// Plays the rollout. Unless it is blocked, later ones find its pods in their new places.
    pub fn play(&mut self, rollout: &WorkloadRollout, pod: &NewPod) -> Forecast {
        if let Some(stall) = self.refusal(rollout, pod) {
            return Forecast { stall: Some(stall), ..Forecast::default() };
        }
        // If its old pods cannot be found, none would be stopped, and the new ones would come on top of them.
        let lacks_old_pods =
            rollout.spec.strategy == Strategy::Unknown && !self.has_pods(&rollout.owner);
        let played =
            (!lacks_old_pods).then(|| self.with_prepared(rollout, pod, forecast)).flatten();
        let reason = if lacks_old_pods { SkipReason::NoPods } else { SkipReason::TooLarge };
        played.unwrap_or(Forecast { skipped: Some(reason), ..Forecast::default() })
    }

    /// The downtime and the broken budgets that the rollout means, whether or not it would finish.
    pub fn disruptions(&self, rollout: &WorkloadRollout) -> Vec<(Caution, String)> {
        let old = self.groups.owned_by(&rollout.owner);
        disruption::of_availability(&self.groups, rollout, &self.copies[0], &old)
    }

    /// For one more pod, on the nodes that would take it if they were empty. It changes nothing.
    pub fn openings(&mut self, rollout: &WorkloadRollout, pod: &NewPod) -> Vec<NodeAvailability> {
        let found = self.with_prepared(rollout, pod, |prepared, copies| {
            let picker = Picker::new(COPIES[0], 0, &prepared.of.preferred, prepared.sizes);
            let scheduler = PodScheduler::new(prepared.of, &mut copies[0], picker);
            let replica = Replica { ordinal: None, volumes: Vec::new(), node: None };
            let opening = |node: NodeId| NodeAvailability {
                node,
                obstacle: scheduler
                    .rejection(&replica, node)
                    .map(|rejection| prepared.of.obstacle(&replica, rejection)),
                free: prepared
                    .of
                    .groups
                    .resources
                    .iter()
                    .cloned()
                    .zip(scheduler.state.free(node).iter().map(|free| (*free).max(0) as u128))
                    .collect(),
            };
            (scheduler.candidates(&replica, 0).map(opening).collect(), false)
        });
        found.unwrap_or_default()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.copies.iter().map(ClusterState::mark).collect())
    }

    pub fn revert(&mut self, Checkpoint(marks): &Checkpoint) {
        self.copies
            .iter_mut()
            .zip(marks)
            .for_each(|(state, mark)| state.revert(&self.groups, *mark));
    }

    /// Makes the rollouts so far final, which ends every checkpoint.
    pub fn commit(&mut self) {
        self.copies.iter_mut().for_each(ClusterState::commit);
    }

    /// As they are in the first likely copy, with nodes grouped by this label or else by a usual one.
    pub fn loads(&self, label: Option<&str>) -> Vec<PoolLoad> {
        self.loads_in(0, label)
    }

    pub fn loads_in(&self, copy: usize, label: Option<&str>) -> Vec<PoolLoad> {
        pool_loads(&self.groups, &self.copies[copy], label)
    }
}

/// Plays in every copy, and says whether the new pods stay.
fn forecast(prepared: &PreparedRollout, copies: &mut [ClusterState]) -> (Forecast, bool) {
    let PreparedRollout { of, old, .. } = *prepared;
    let mut cautions = disruption::of_availability(of.groups, of.rollout, &copies[0], old);
    cautions.extend(disruption::of_old_pods(of, &copies[0], old));
    let pending = disruption::others_pending(&copies[0], prepared.old);
    let marks: Vec<_> = copies.iter().map(ClusterState::mark).collect();
    let results: Vec<_> =
        copies.iter_mut().enumerate().map(|(copy, state)| prepared.play(copy, state)).collect();
    let finished = || {
        results
            .iter()
            .zip(COPIES)
            .filter_map(|(result, style)| Some((result.as_ref().ok()?, style)))
    };
    let stall = results.iter().find_map(|result| result.as_ref().err());
    let Some((likely, _)) = finished().find(|(_, style)| prepared.is_decisive(*style)) else {
        copies
            .iter_mut()
            .zip(marks)
            .for_each(|(state, mark)| state.revert(prepared.of.groups, mark));
        let lucky = finished().next().map(|_| {
            (
                Caution::Tight,
                "it is tight: it would finish if the scheduler happened to pick other nodes"
                    .to_owned(),
            )
        });
        return (
            Forecast {
                stall: stall.cloned(),
                cautions: lucky.into_iter().collect(),
                ..Forecast::default()
            },
            false,
        );
    };
    let grows_somewhere =
        likely.growth.is_empty() && finished().any(|(effects, _)| !effects.growth.is_empty());
    let tight = (stall
        .map(|stall| format!("depending on the nodes that the scheduler picks, {stall}")))
    .or_else(|| {
        grows_somewhere
            .then(|| "depending on the nodes that the scheduler picks, a pool must grow".to_owned())
    })
    .or_else(|| {
        let why = finished().find_map(|(effects, _)| effects.waited_for_quota.as_ref())?;
        Some(format!(
            "some Pods are refused until old ones have gone, which can halt a Paced policy: {why}"
        ))
    })
    .or_else(|| {
        let is_contested = pending > 0 && likely.ends_full && likely.growth.is_empty();
        is_contested.then(|| {
            format!(
                "it needs all the room that there is, and {} may take some first",
                count(pending, "Pending pod")
            )
        })
    });
    cautions.extend(tight.map(|why| (Caution::Tight, format!("it is tight: {why}"))));
    cautions.extend(
        finished().find_map(|(effects, _)| disruption::of_preemption(prepared.of, effects)),
    );
    (
        Forecast {
            growth: likely.growth.clone(),
            ends_full: likely.ends_full,
            cautions,
            ..Forecast::default()
        },
        true,
    )
}
