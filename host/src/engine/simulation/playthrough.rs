//! One rollout in one copy of the cluster, step by step as its kind's controller takes it.

use std::collections::BTreeMap;

use super::forecast::{Progress, Stall};
use super::groups::GroupId;
use super::growth::NodeSource;
use super::picking::PickingStyle;
use super::scheduler::{NodeRejection, PodScheduler, Replica};
use super::state::{Location, PlacedPod};
use crate::engine::fit::{Obstacle, matching_labels};
use crate::snapshot::NodeId;
use crate::workload::strategy::Strategy;

pub struct Playthrough<'a> {
    scheduler: PodScheduler<'a>,
    /// The workload's pods that are yet to go. Those that are not ready come last.
    old: Vec<PlacedPod>,
    started: u64,
    pub effects: Effects,
}

/// What a rollout did besides replacing its pods.
#[derive(Default)]
pub struct Effects {
    pub victims: Vec<GroupId>,
    pub growth: Vec<(NodeSource, u64)>,
    /// A quota that refused a pod until an old one had gone.
    pub waited_for_quota: Option<String>,
    pub ends_full: bool,
}

impl<'a> Playthrough<'a> {
    pub fn new(mut scheduler: PodScheduler<'a>, old: &[GroupId]) -> Self {
        let mut old: Vec<_> =
            old.iter().flat_map(|group| scheduler.state.pods(*group)).copied().collect();
        old.sort_by_key(|pod| (pod.location == Location::Pending, !pod.is_ready));
        old.iter().for_each(|pod| scheduler.picker.count(pod.location, false, true));
        Self { scheduler, old, started: 0, effects: Effects::default() }
    }

    fn replica(&self, ordinal: Option<u64>, node: Option<NodeId>) -> Replica<'a> {
        let volumes = self.scheduler.of.rollout.volumes.of_replica(ordinal);
        Replica { ordinal: ordinal.map(|ordinal| ordinal as u32), volumes, node }
    }

    fn stop(&mut self, place: usize) {
        let pod = self.old.remove(place);
        self.scheduler.remove(pod);
        self.scheduler.picker.count(pod.location, false, false);
    }

    fn stop_all(&mut self, goes: impl Fn(&PlacedPod) -> bool) {
        for place in (0..self.old.len()).rev() {
            if goes(&self.old[place]) {
                self.stop(place);
            }
        }
    }

    /// Starts a pod on the nodes that there are, if it can.
    fn try_start(&mut self, replica: &Replica) -> bool {
        if let Some(why) = self.scheduler.over_quota() {
            self.effects.waited_for_quota.get_or_insert(why);
            return false;
        }
        let found = self.scheduler.find_node(replica).map(|node| (node, Vec::new()));
        let Some((node, victims)) = found.or_else(|| self.scheduler.preempt(replica)) else {
            return false;
        };
        for victim in victims {
            match self.old.iter().position(|pod| *pod == victim) {
                Some(place) => {
                    self.old.remove(place);
                    self.old.push(victim.evicted());
                }
                None => self.effects.victims.push(victim.group),
            }
        }
        self.scheduler.bind(replica, Location::Node(node));
        self.started += 1;
        true
    }

    fn progress(&self) -> Progress {
        Progress { started: self.started, wanted: self.scheduler.of.rollout.spec.replicas }
    }

    fn check_quota(&self) -> Result<(), Stall> {
        self.scheduler
            .over_quota()
            .map_or(Ok(()), |why| Err(Stall::Quota { progress: self.progress(), why }))
    }

    fn tally(&self, replica: &Replica, rejections: Vec<NodeRejection>) -> Vec<(usize, Obstacle)> {
        let mut counts = BTreeMap::<NodeRejection, usize>::new();
        rejections.into_iter().for_each(|rejection| *counts.entry(rejection).or_default() += 1);
        counts
            .into_iter()
            .map(|(rejection, nodes)| (nodes, self.scheduler.of.obstacle(replica, rejection)))
            .collect()
    }

    /// Starts a pod that the rollout waits for, on a new node if need be.
    fn start(&mut self, replica: &Replica) -> Result<(), Stall> {
        self.check_quota()?;
        if self.try_start(replica) {
            return Ok(());
        }
        let (source, is_new) =
            self.scheduler.grow(replica).map_err(|pool_limits| Stall::NoNode {
                progress: self.progress(),
                fixed: self.scheduler.of.pod.fit.obstacles.clone(),
                present: self.tally(replica, self.scheduler.rejections(replica)),
                pool_limits,
            })?;
        match self.effects.growth.iter_mut().find(|(other, _)| *other == source) {
            Some((_, times)) => *times += u64::from(is_new),
            None => self.effects.growth.push((source, is_new.into())),
        }
        self.started += 1;
        Ok(())
    }

    /// Starts a pod in place of one that has left its node and waits as Pending.
    pub fn replace(&mut self, gone: PlacedPod) -> Result<Location, Stall> {
        let of = self.scheduler.of;
        if let Some(refusal) = &of.pod.refusal {
            return Err(Stall::Refused(refusal.clone()));
        }
        let is_ordinal = matches!(of.rollout.spec.strategy, Strategy::Ordinal { .. });
        let replica = self.replica(gone.ordinal.filter(|_| is_ordinal).map(u64::from), None);
        self.scheduler.remove(gone.evicted());
        if let Err(stall) = self.start(&replica) {
            self.scheduler.add(gone.evicted());
            return Err(stall);
        }
        let placed = self.scheduler.state.pods(of.group).last().copied().unwrap_or(gone);
        // What kept the old pod from being ready is likely to go with it.
        if !gone.is_ready {
            self.scheduler.remove(placed);
            self.scheduler.add(PlacedPod { is_ready: false, ..placed });
        }
        Ok(placed.location)
    }

    /// Has new pods keep away from those of these groups, as they do from each other.
    pub fn with_siblings(mut self, groups: impl Iterator<Item = GroupId>) -> Self {
        let PodScheduler { state, picker, .. } = &mut self.scheduler;
        groups
            .flat_map(|group| state.pods(group))
            .for_each(|pod| picker.count(pod.location, true, true));
        self
    }

    pub fn run(&mut self) -> Result<(), Stall> {
        let spec = &self.scheduler.of.rollout.spec;
        let any = self.replica(None, None);
        match spec.strategy {
            Strategy::Rolling { surge, unavailable } => self.roll(surge, unavailable),
            Strategy::Unknown => self.roll(0, 1),
            Strategy::Recreate => self.roll(0, spec.replicas),
            Strategy::Ordinal { unavailable, .. } => self.replace_in_order(unavailable),
            Strategy::Daemons { surges, .. } => return self.replace_daemons(surges),
            Strategy::Batch => return self.start(&any),
        }?;
        self.effects.ends_full =
            self.scheduler.over_quota().is_some() || self.scheduler.find_node(&any).is_none();
        Ok(())
    }

    fn roll(&mut self, surge: u64, unavailable: u64) -> Result<(), Stall> {
        let (of, replica) = (self.scheduler.of, self.replica(None, None));
        let replicas = of.rollout.spec.replicas;
        if of.rollout.spec.strategy == Strategy::Recreate {
            self.stop_all(|_| true);
        }
        while self.started < replicas || !self.old.is_empty() {
            let total = self.started + self.old.len() as u64;
            // Pods that are not ready go first, so the count of all pods decides for the ready ones too.
            let may_stop = !self.old.is_empty() && total > replicas.saturating_sub(unavailable);
            let may_start = self.started < replicas && total < replicas.saturating_add(surge);
            let picker = &mut self.scheduler.picker;
            let stops_first = picker.style != PickingStyle::Unlucky && picker.rng.bool();
            if !may_stop {
                self.start(&replica)?;
            } else if !may_start || stops_first || !self.try_start(&replica) {
                let place = self.scheduler.picker.old_pod(&self.old, &of.pod.fit.nodes);
                place.into_iter().for_each(|place| self.stop(place));
            }
        }
        Ok(())
    }

    fn replace_in_order(&mut self, at_once: u64) -> Result<(), Stall> {
        let ordinals: Vec<_> = self.scheduler.of.rollout.spec.ordinals().rev().collect();
        for batch in ordinals.chunks(at_once as usize) {
            self.stop_all(|pod| pod.ordinal.is_some_and(|ordinal| batch.contains(&ordinal.into())));
            batch.iter().try_for_each(|ordinal| self.start(&self.replica(Some(*ordinal), None)))?;
        }
        Ok(())
    }

    fn daemon_nodes(&self) -> impl Iterator<Item = NodeId> + use<'a> {
        let of = self.scheduler.of;
        NodeId::all_in(&of.pod.picked)
            .filter(|node| !of.groups.snapshot.node_index().is_declared(*node))
    }

    fn replace_daemons(&mut self, surges: bool) -> Result<(), Stall> {
        let of = self.scheduler.of;
        let matching = matching_labels(of.groups.snapshot.node_index(), &of.pod.fit.pod);
        self.stop_all(|pod| !matches!(pod.location, Location::Node(node) if node.is_in(&matching)));
        let (mut stuck, mut rejections) = (0, Vec::new());
        // From the last node down, so that the old pod of each is found at the end.
        self.old.sort_by_key(|pod| pod.location);
        for node in self.daemon_nodes().collect::<Vec<_>>().into_iter().rev() {
            let replica = self.replica(None, Some(node));
            let stop_old = |play: &mut Self, only_unready: bool| {
                let mut here = play
                    .old
                    .iter()
                    .enumerate()
                    .rev()
                    .take_while(|(_, pod)| pod.location >= Location::Node(node));
                let old = here.find(|(_, pod)| {
                    pod.location == Location::Node(node) && !(only_unready && pod.is_ready)
                });
                old.map(|(place, _)| place).into_iter().for_each(|place| play.stop(place));
            };
            stop_old(self, surges);
            self.check_quota()?;
            if self.try_start(&replica) {
                stop_old(self, false);
            } else {
                stuck += 1;
                rejections.extend(self.scheduler.rejections(&replica));
            }
        }
        if stuck == 0 {
            Ok(())
        } else {
            Err(Stall::Daemons {
                stuck,
                present: self.tally(&self.replica(None, None), rejections),
            })
        }
    }

    /// Places as many of the workload's pods as fit, as though they were running.
    pub fn assume(&mut self) {
        let spec = &self.scheduler.of.rollout.spec;
        let replicas: Vec<_> = match spec.strategy {
            Strategy::Batch => Vec::new(),
            Strategy::Daemons { .. } => {
                self.daemon_nodes().map(|node| self.replica(None, Some(node))).collect()
            }
            Strategy::Ordinal { .. } => (0..spec.replicas)
                .map(|place| self.replica(Some(spec.first_ordinal + place), None))
                .collect(),
            _ => (0..spec.replicas).map(|_| self.replica(None, None)).collect(),
        };
        for replica in replicas {
            match self.scheduler.find_node(&replica) {
                Some(node) => self.scheduler.bind(&replica, Location::Node(node)),
                None if replica.node.is_none() && replica.ordinal.is_none() => break,
                None => {}
            }
        }
    }
}
