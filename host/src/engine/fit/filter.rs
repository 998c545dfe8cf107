//! The scheduler's filters that hold for empty nodes, as set operations over the node index.

use std::collections::BTreeSet;
use std::fmt;

use fixedbitset::FixedBitSet;

use super::obstacle::{NearLabel, Obstacle, PodRefusal, describe_obstacles};
use super::platforms::BuiltImage;
use super::pools::{GrowthDoubt, PoolCheck, PoolOffer, PoolQuery, PoolRefusal};
use super::requirements::PodRequirements;
use super::volumes::VolumeReach;
use crate::model::types::{NodeTerm, Requirement, Taint, Toleration};
use crate::snapshot::platforms::pool_platforms;
use crate::snapshot::usage::ClusterUsage;
use crate::snapshot::{ClusterSnapshot, NodeId, NodeIndex};
use crate::support::text::count;
use crate::workload::fact_ledger::UnknownImage;

const MAX_OBSTACLES: usize = 6;

/// Each obstacle with the nodes that it rules out.
pub type NodesByObstacle = Vec<(Vec<NodeId>, Obstacle)>;

/// What a pod is fitted to.
#[derive(Clone, Copy)]
pub struct FitContext<'a> {
    pub index: &'a NodeIndex,
    pub volumes: &'a [VolumeReach],
    pub adds_resource_tolerations: bool,
    /// False where the classes may not be listed, so that one which is not known may still exist.
    pub knows_classes: bool,
}

/// Where a pod can run.
#[derive(Clone)]
pub struct Fit {
    pub pod: PodRequirements,
    pub nodes: FixedBitSet,
    /// The nodes that pools can make for it, in the order in which they are tried.
    pub pools: Vec<PoolOffer>,
    /// What rules out the other nodes and how many, each node counted under the first thing that does.
    pub obstacles: Vec<(usize, Obstacle)>,
    /// How many of those nodes the scheduler may still pick, since only an image rules them out, and that image.
    pub crashes_on: Option<(usize, BuiltImage)>,
    /// An image that may or may not run on its nodes.
    pub unknown_image: Option<UnknownImage>,
    /// That of the pool which comes nearest to making one.
    pool_refusal: Option<PoolRefusal>,
}

/// The nodes that are still in the running, and what put the others out.
struct NodeFilter<'a> {
    index: &'a NodeIndex,
    pod: &'a PodRequirements,
    left: FixedBitSet,
    obstacles: Vec<(usize, Obstacle)>,
    /// Which nodes each obstacle ruled out. Only `fit_by_node` collects this.
    excluded: Option<NodesByObstacle>,
}

impl<'a> FitContext<'a> {
    /// A context with nodes only: it has no volumes, and assumes that extended resources get their tolerations.
    pub fn of(index: &'a NodeIndex) -> Self {
        Self { index, volumes: &[], adds_resource_tolerations: true, knows_classes: true }
    }

    pub fn in_cluster(snapshot: &'a ClusterSnapshot, volumes: &'a [VolumeReach]) -> Self {
        Self::with_usage(snapshot.node_index(), &snapshot.usage, volumes)
    }

    pub fn with_usage(
        index: &'a NodeIndex,
        usage: &ClusterUsage,
        volumes: &'a [VolumeReach],
    ) -> Self {
        let adds_resource_tolerations = usage.adds_resource_tolerations != Some(false);
        let knows_classes = usage.forbidden_classes().next().is_none();
        Self { index, volumes, adds_resource_tolerations, knows_classes }
    }

    pub fn fit(self, pod: PodRequirements) -> Fit {
        self.filter(pod, None).0
    }

    /// Like [`Self::fit`], and also lists the nodes that each obstacle rules out.
    pub fn fit_by_node(self, pod: PodRequirements) -> (Fit, NodesByObstacle) {
        self.filter(pod, Some(Vec::new()))
    }

    fn filter(
        self,
        mut pod: PodRequirements,
        excluded: Option<NodesByObstacle>,
    ) -> (Fit, NodesByObstacle) {
        if self.adds_resource_tolerations {
            pod.tolerations.extend(pod.resource_tolerations.iter().cloned());
        }
        pod.refusals
            .retain(|one| self.knows_classes || !matches!(one, PodRefusal::MissingClass { .. }));
        let unknown_image;
        (pod.built, unknown_image) =
            pod.images.as_ref().map(|images| images.read(self.index)).unwrap_or_default();
        let (shared, own): (Vec<_>, Vec<_>) =
            self.volumes.iter().partition(|volume| volume.ordinal.is_none());
        let mut filter = NodeFilter { excluded, ..NodeFilter::new(self.index, &pod) };
        if !pod.refusals.is_empty() {
            filter.left.clear();
        }
        shared.iter().filter(|one| one.is_hopeless()).for_each(|volume| filter.by_volume(volume));
        filter.by_labels();
        filter.by_topology_keys();
        filter.remove(NodeId::all_in(&self.index.gone), || Obstacle::Gone);
        filter.by_taints();
        filter.by_size();
        shared.iter().for_each(|volume| filter.by_volume(volume));
        let crashes_on = filter.by_platform();
        let mut pool_refusal = None::<PoolRefusal>;
        let mut serving = |more: &[&VolumeReach]| {
            let volumes: Vec<_> = shared.iter().chain(more).copied().collect();
            let places = (0..self.index.pools.len()).filter(|_| pod.refusals.is_empty());
            let offers = places.map(|place| PoolQuery { index: self.index, place, pod: &pod });
            let (offers, refusals): (Vec<_>, Vec<_>) =
                offers.map(|query| query.offer(&volumes)).partition(Result::is_ok);
            let refusals = refusals.into_iter().rev().filter_map(Result::err);
            pool_refusal = refusals.max_by_key(|refusal| refusal.check);
            offers.into_iter().flatten().collect::<Vec<_>>()
        };
        let mut pools = serving(&[]);
        // One replica that cannot reach its own volumes strands the whole StatefulSet.
        let is_stranded = |volumes: &&[&VolumeReach]| {
            let left =
                volumes.iter().fold(filter.left.clone(), |left, volume| &left & &volume.nodes);
            left.is_clear() && serving(volumes).is_empty()
        };
        if let Some(volumes) = own.chunk_by(|a, b| a.ordinal == b.ordinal).find(is_stranded) {
            volumes.iter().for_each(|volume| filter.by_volume(volume));
            pools.clear();
        }
        let NodeFilter { left: nodes, obstacles, excluded, .. } = filter;
        (
            Fit { pod, nodes, pools, obstacles, crashes_on, unknown_image, pool_refusal },
            excluded.unwrap_or_default(),
        )
    }
}

/// The nodes that meet the pod's selector and node affinity.
pub fn matching_labels(index: &NodeIndex, pod: &PodRequirements) -> FixedBitSet {
    let mut filter = NodeFilter::new(index, pod);
    filter.by_labels();
    filter.left
}

/// The nodes whose taints the pod tolerates.
pub fn tolerated(index: &NodeIndex, pod: &PodRequirements) -> FixedBitSet {
    let mut filter = NodeFilter::new(index, pod);
    filter.by_taints();
    filter.left
}

impl Fit {
    pub fn eligible(&self) -> usize {
        self.nodes.count_ones(..)
    }

    pub fn is_nowhere(&self) -> bool {
        self.nodes.is_clear() && self.pools.is_empty()
    }

    /// Those of its nodes, and of the nodes that pools can make for it.
    pub fn platforms(&self, index: &NodeIndex) -> BTreeSet<String> {
        let of_pools = self
            .pools
            .iter()
            .flat_map(|offer| pool_platforms(&index.pools[offer.place], &offer.rules));
        index.platforms.among(&self.nodes).cloned().chain(of_pools).collect()
    }

    pub fn next_step(&self) -> Option<String> {
        let of_nodes = || self.obstacles.last().map(|(_, obstacle)| obstacle.next_step());
        let of_pool = || self.near_pool().map(|refusal| refusal.next_step.clone());
        self.pod.refusals.first().map(PodRefusal::next_step).or_else(of_pool).or_else(of_nodes)
    }

    /// The refusal of a pool that has the labels which it asks for.
    pub fn near_pool(&self) -> Option<&PoolRefusal> {
        self.pool_refusal.as_ref().filter(|one| self.is_nowhere() && one.check > PoolCheck::Labels)
    }

    /// Where all hangs on a pool that may or may not make its node.
    pub fn doubt(&self) -> Option<&GrowthDoubt> {
        let is_sure = !self.nodes.is_clear() || self.pools.iter().any(|one| one.doubt.is_none());
        self.pools.first().filter(|_| !is_sure)?.doubt.as_ref()
    }

    /// Whether a node is eligible only if the API server adds tolerations for extended resources.
    pub fn needs_resource_tolerations(&self, index: &NodeIndex) -> bool {
        let tolerating = |taint: &Taint, list: &[Toleration]| {
            list.iter().filter(|one| one.tolerates(taint)).count()
        };
        !self.pod.resource_tolerations.is_empty()
            && index.taints.iter().any(|(taint, holders)| {
                tolerating(taint, &self.pod.tolerations)
                    == tolerating(taint, &self.pod.resource_tolerations)
                    && holders.iter().any(|node| node.is_in(&self.nodes))
            })
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.eligible(), count(self.nodes.len(), "node"))?;
        let of_pool = self.pool_refusal.as_ref().filter(|_| self.is_nowhere());
        if let Some(refusal) = of_pool {
            write!(f, " and no {}", refusal.kind)?;
        }
        match self.pod.refusals.first() {
            Some(refusal) => write!(f, ": {refusal}")?,
            None if self.obstacles.is_empty() => {}
            None => write!(f, ": {}", describe_obstacles(&self.obstacles))?,
        }
        let of_pool = self.near_pool().or(of_pool.filter(|_| self.obstacles.is_empty()));
        of_pool.iter().try_for_each(|refusal| write!(f, "; {refusal}"))
    }
}

fn with_near_labels(index: &NodeIndex, term: &NodeTerm) -> Vec<(Requirement, NearLabel)> {
    let with_near = |rule: &Requirement| {
        let sought =
            rule.values.first().filter(|_| rule.operator == "In" && index.meeting(rule).is_clear());
        (rule.clone(), sought.and_then(|value| index.near_label(&rule.key, value)))
    };
    term.match_expressions.iter().chain(&term.match_fields).map(with_near).collect()
}

impl<'a> NodeFilter<'a> {
    fn new(index: &'a NodeIndex, pod: &'a PodRequirements) -> Self {
        Self {
            index,
            pod,
            left: index.others(index.set([])),
            obstacles: Vec::new(),
            excluded: None,
        }
    }

    fn by_labels(&mut self) {
        let Self { index, pod, .. } = *self;
        if let Some(name) = &pod.node_name {
            self.keep(&index.set(index.ids.get(name)), || Obstacle::NodeName(name.clone()));
        }
        for (key, value) in &pod.selector {
            self.keep(&index.labelled(key, std::slice::from_ref(value)), || Obstacle::Label {
                key: key.clone(),
                value: value.clone(),
                near: index.near_label(key, value),
            });
        }
        if let Some(passing) = index.meeting_any(&pod.terms) {
            self.keep(&passing, || {
                Obstacle::NodeAffinity(
                    pod.terms.iter().map(|term| with_near_labels(index, term)).collect(),
                )
            });
        }
    }

    fn by_topology_keys(&mut self) {
        let Self { index, pod, .. } = *self;
        for key in pod.topology_keys() {
            let near = || index.near_key(key).map(str::to_owned);
            self.keep(&index.having(key), || Obstacle::TopologyKey {
                key: key.clone(),
                near: near(),
            });
        }
    }

    fn by_taints(&mut self) {
        let Self { index, pod, .. } = *self;
        for (taint, holders) in &index.taints {
            // A pod that names its node never meets the scheduler, but the kubelet still evicts it.
            if holders.iter().any(|node| node.is_in(&self.left))
                && (pod.node_name.is_none() || taint.effect == "NoExecute")
                && !pod.tolerations.iter().any(|toleration| toleration.tolerates(taint))
            {
                self.remove(holders.iter().copied(), || Obstacle::Taint(taint.clone()));
            }
        }
    }

    fn by_size(&mut self) {
        let Self { index, pod, .. } = *self;
        for (resource, amount) in &pod.amounts.requests {
            let request = if resource == "cpu" { *amount } else { amount.ceil() };
            let offers = match index.offers.get(resource) {
                Some(_) if index.least[resource] >= request.millis() => continue,
                None if index.is_device(resource) => continue,
                offers => offers.unwrap_or(&index.unnamed),
            };
            let short: Vec<_> = NodeId::all_in(&self.left)
                .filter(|node| offers[*node] < request.millis())
                .collect();
            self.remove(short, || Obstacle::TooSmall { resource: resource.clone(), request });
        }
        self.remove(index.full.iter().copied(), || Obstacle::TakesNoPods);
    }

    /// Returns how many nodes this ruled out, and the first image that did.
    fn by_platform(&mut self) -> Option<(usize, BuiltImage)> {
        let Self { index, pod, .. } = *self;
        let mut found = None::<(usize, BuiltImage)>;
        for image in &pod.built {
            let nodes = image.nodes(index);
            if let lost @ 1.. = self.left.difference_count(&nodes) {
                found.get_or_insert_with(|| (0, image.clone())).0 += lost;
                self.keep(&nodes, || Obstacle::Platform(image.clone()));
            }
        }
        found
    }

    fn by_volume(&mut self, volume: &VolumeReach) {
        self.keep(&volume.nodes, || volume.obstacle());
    }

    fn keep(&mut self, passing: &FixedBitSet, obstacle: impl Fn() -> Obstacle) {
        if self.excluded.is_some() {
            return self.remove(
                self.left.difference(passing).map(NodeId::at).collect::<Vec<_>>(),
                obstacle,
            );
        }
        let count = self.left.difference_count(passing);
        self.left.intersect_with(passing);
        self.note(count, obstacle);
    }

    fn remove(
        &mut self,
        failing: impl IntoIterator<Item = NodeId>,
        obstacle: impl Fn() -> Obstacle,
    ) {
        let (mut count, mut named) = (0, Vec::new());
        for node in failing {
            if node.is_in(&self.left) {
                count += 1;
                named.extend(self.excluded.is_some().then_some(node));
                self.left.remove(node.position());
            }
        }
        if let Some(excluded) = self.excluded.as_mut().filter(|_| count > 0) {
            excluded.push((named, obstacle()));
        }
        self.note(count, obstacle);
    }

    /// Records up to `MAX_OBSTACLES` obstacles, and always the one that rules out the last nodes.
    fn note(&mut self, count: usize, obstacle: impl Fn() -> Obstacle) {
        if count > 0 && (self.obstacles.len() < MAX_OBSTACLES || self.left.is_clear()) {
            self.obstacles.push((count, obstacle()));
        }
    }
}
