//! The rules between pods: spread, affinity, anti-affinity in both directions, host ports and exclusive claims.
//!
//! Each counts some pods in each domain, which is the set of nodes that share the value of a label.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::groups::{GroupId, PodGroups};
use super::rollout::NewPod;
use super::state::{ClusterState, Location, PlacedPod};
use crate::engine::fit::volumes::WorkloadVolumes;
use crate::engine::fit::{Obstacle, matching_labels, tolerated};
use crate::snapshot::node_pools::HOSTNAME;
use crate::snapshot::pods::stable_hash;
use crate::snapshot::selector::{PodRule, Selector};
use crate::snapshot::{NodeId, NodeIndex};
use crate::workload::claims::PodClaims;

/// The place of a label's value among those that nodes have, or a larger number for a new one.
pub type Domain = u64;
/// Set in a domain that no node of the snapshot is in.
const NEW: Domain = 1 << 63;
/// The key of the topology in which all nodes are one domain.
pub const WHOLE_CLUSTER: &str = "(cluster)";

/// One label, for all nodes.
pub struct Topology {
    pub key: String,
    pub values: Vec<String>,
    of_node: Vec<Option<u32>>,
    /// Whether a node that is added is a domain of its own.
    pub is_per_node: bool,
}

/// Makes each topology once.
#[derive(Default)]
pub struct Topologies(HashMap<String, Arc<Topology>>);

enum Demand {
    /// None of the pods in the node's domain.
    Absent,
    /// One of them there, unless there is none anywhere and the pod is one of them itself.
    Present,
    /// One of them there, unless there is none anywhere.
    Together,
    /// A topology spread constraint.
    Even {
        max_skew: u32,
        min_domains: usize,
        /// The nodes whose pods count.
        counted: FixedBitSet,
        /// The domains of those nodes, leaving out declared pools.
        domains: FixedBitSet,
        /// Whether the selector matches the new pod itself.
        is_self: bool,
    },
}

/// One rule between the new pod and other pods, with the obstacle to report on a node that breaks it.
pub struct PodDemand {
    pub topology: Arc<Topology>,
    pub obstacle: Obstacle,
    demand: Demand,
    /// The groups that it counts, in order.
    groups: Vec<GroupId>,
}

/// The counts for one demand, in one copy of the cluster.
pub struct DomainCounts<'a> {
    pub of: &'a PodDemand,
    /// With no entry for an empty domain.
    counts: HashMap<Domain, u32>,
    /// The domains that only added nodes are in.
    added: HashSet<Domain>,
    /// For a spread constraint, the smallest count of any domain, from which the skew is measured.
    fewest: u32,
    counts_own: bool,
}

impl Topologies {
    fn get(&mut self, key: &str, make: impl FnOnce() -> Topology) -> Arc<Topology> {
        self.0.entry(key.to_owned()).or_insert_with(|| make().into()).clone()
    }

    fn of_label(&mut self, index: &NodeIndex, key: &str) -> Arc<Topology> {
        self.get(key, || {
            let values: BTreeMap<_, _> = index.labels.get(key).into_iter().flatten().collect();
            let mut of_node = vec![None; index.len()];
            for (holders, place) in values.values().zip(0..) {
                holders.iter().for_each(|node| of_node[*node] = Some(place));
            }
            Topology {
                key: key.to_owned(),
                values: values.into_keys().cloned().collect(),
                of_node,
                is_per_node: key == HOSTNAME,
            }
        })
    }

    /// Each node by itself, or all as one. No label can have these keys.
    fn of_nodes(&mut self, index: &NodeIndex, is_per_node: bool) -> Arc<Topology> {
        let key = if is_per_node { "(node)" } else { WHOLE_CLUSTER };
        let of_node = (0..index.len() as u32).map(|node| Some(if is_per_node { node } else { 0 }));
        self.get(key, || Topology {
            key: key.to_owned(),
            values: Vec::new(),
            of_node: of_node.collect(),
            is_per_node,
        })
    }
}

impl Topology {
    /// `node` may be one that is about to be added as a copy of `original`.
    pub fn domain(&self, node: NodeId, original: NodeId) -> Option<Domain> {
        let of_original = self.of_node[original]?;
        Some(if self.is_per_node && node != original {
            NEW | node.position() as u64
        } else {
            of_original.into()
        })
    }

    pub fn domain_of_value(&self, value: &str) -> Domain {
        self.values
            .binary_search_by(|known| known.as_str().cmp(value))
            .map_or(NEW | stable_hash(value), |place| place as u64)
    }
}

/// What the pods of the group `own` demand of other pods, and others of them.
pub fn demands(
    groups: &PodGroups,
    topologies: &mut Topologies,
    pod: &NewPod,
    own: GroupId,
    volumes: &WorkloadVolumes,
) -> Vec<PodDemand> {
    let (index, shape) = (groups.snapshot.node_index(), &*pod.shape);
    let and_own = |mut others: Vec<GroupId>, counts_own: bool| {
        if let (true, Err(place)) = (counts_own, others.binary_search(&own)) {
            others.insert(place, own);
        }
        others
    };
    let mut all = Vec::new();
    let mut add = |topology, obstacle, demand, groups| {
        all.push(PodDemand { topology, obstacle, demand, groups })
    };
    for port in &shape.host_ports {
        let clashes =
            |id: &GroupId| groups[*id].shape.host_ports.iter().any(|other| port.clashes(other));
        let mut users: Vec<_> =
            groups.using_port(port.number).iter().copied().filter(clashes).collect();
        users.dedup();
        add(
            topologies.of_nodes(index, true),
            Obstacle::HostPort(port.number),
            Demand::Absent,
            and_own(users, true),
        );
    }
    if pod.fit.pod.node_name.is_some() {
        return all;
    }
    let mounting = |claim: &String| {
        and_own(
            groups.using_claim(&shape.namespace, claim, |all| all.volumes.contains(claim)),
            true,
        )
    };
    for claim in &volumes.for_one_pod {
        let obstacle = Obstacle::ClaimInUse(claim.clone());
        add(topologies.of_nodes(index, false), obstacle, Demand::Absent, mounting(claim));
    }
    let sharing = |claim: &String| {
        let has_it =
            |all: &PodClaims| all.devices.iter().any(|one| one.claim.as_ref() == Some(claim));
        and_own(groups.using_claim(&shape.namespace, claim, has_it), true)
    };
    let disks = volumes.for_one_node.iter().map(|claim| (claim, mounting(claim)));
    for (claim, users) in
        disks.chain(volumes.for_devices.iter().map(|claim| (claim, sharing(claim))))
    {
        let obstacle = Obstacle::ClaimElsewhere(claim.clone());
        add(topologies.of_nodes(index, true), obstacle, Demand::Together, users);
    }
    for constraint in &pod.fit.pod.spread {
        let selector = constraint.label_selector.as_ref().map(Selector::new);
        let selector = selector
            .map(|selector| selector.with_keys(&constraint.match_label_keys, "In", &shape.labels));
        let is_self = selector.as_ref().is_some_and(|selector| selector.matches(&shape.labels));
        // The scheduler counts no pod for an empty selector.
        let selector = selector.filter(|selector| !selector.0.is_empty());
        let selected = selector
            .map(|selector| and_own(groups.in_namespace(&shape.namespace, &selector), is_self));
        let mut counted = match constraint.node_affinity_policy.as_str() {
            "Ignore" => index.others(index.set([])),
            _ => matching_labels(index, &pod.fit.pod),
        };
        if constraint.node_taints_policy == "Honor" {
            counted.intersect_with(&tolerated(index, &pod.fit.pod));
        }
        pod.fit
            .pod
            .spread
            .iter()
            .for_each(|any| counted.intersect_with(&index.having(&any.topology_key)));
        let topology = topologies.of_label(index, &constraint.topology_key);
        let mut domains = FixedBitSet::with_capacity(topology.values.len());
        NodeId::all_in(&index.running(counted.clone()))
            .filter_map(|node| topology.of_node[node])
            .for_each(|domain| domains.insert(domain as usize));
        let max_skew = constraint.max_skew.max(1).unsigned_abs();
        let min_domains = constraint.min_domains.unwrap_or(1).max(1) as usize;
        let demand = Demand::Even { max_skew, min_domains, counted, domains, is_self };
        add(
            topology,
            Obstacle::Spread(constraint.topology_key.clone()),
            demand,
            selected.unwrap_or_default(),
        );
    }
    let wanted: Vec<_> = pod
        .fit
        .pod
        .affinity
        .iter()
        .map(|term| PodRule::new(term, &shape.namespace, &shape.labels))
        .collect();
    // A pod counts only if it meets all the terms.
    let meets_all =
        |id: &GroupId| wanted.iter().all(|rule| groups.rule_selects(rule, &groups[*id].shape));
    for rule in &wanted {
        let selected =
            and_own(groups.selected_by(rule), true).into_iter().filter(meets_all).collect();
        add(
            topologies.of_label(index, &rule.topology_key),
            Obstacle::Affinity(rule.topology_key.to_string()),
            Demand::Present,
            selected,
        );
    }
    for rule in &shape.anti_affinity {
        let selected = and_own(groups.selected_by(rule), groups.rule_selects(rule, shape));
        add(
            topologies.of_label(index, &rule.topology_key),
            Obstacle::AntiAffinity(rule.topology_key.to_string()),
            Demand::Absent,
            selected,
        );
    }
    let mut repelling = BTreeMap::<&str, Vec<GroupId>>::new();
    for id in groups.repelling(shape) {
        let rules =
            groups[id].shape.anti_affinity.iter().filter(|rule| groups.rule_selects(rule, shape));
        rules.for_each(|rule| repelling.entry(&rule.topology_key).or_default().push(id));
    }
    for (key, mut others) in repelling {
        others.dedup();
        add(
            topologies.of_label(index, key),
            Obstacle::OthersAntiAffinity(key.to_owned()),
            Demand::Absent,
            others,
        );
    }
    all
}

impl PodDemand {
    /// Whether it is an affinity for pods of which none is known.
    pub fn wants_unknown_pods(&self) -> bool {
        matches!(self.demand, Demand::Present) && self.groups.is_empty()
    }
}

impl<'a> DomainCounts<'a> {
    pub fn new(of: &'a PodDemand, state: &ClusterState, own: GroupId) -> Self {
        let counts_own = of.groups.binary_search(&own).is_ok();
        let mut counts =
            Self { of, counts: HashMap::new(), added: HashSet::new(), fewest: 0, counts_own };
        for node in state.added_nodes() {
            counts.note_node(node, state.original(node));
        }
        for pod in of.groups.iter().flat_map(|group| state.pods(*group)) {
            counts
                .domain_of(state, pod)
                .into_iter()
                .for_each(|domain| *counts.counts.entry(domain).or_default() += 1);
        }
        counts.refresh();
        counts
    }

    fn counted_domain(&self, node: NodeId, original: NodeId) -> Option<Domain> {
        let is_left_out =
            matches!(&self.of.demand, Demand::Even { counted, .. } if !original.is_in(counted));
        self.of.topology.domain(node, original).filter(|_| !is_left_out)
    }

    fn domain_of(&self, state: &ClusterState, pod: &PlacedPod) -> Option<Domain> {
        let Location::Node(node) = pod.location else { return None };
        self.counted_domain(node, state.original(node))
    }

    fn is_new(&self, domain: Domain) -> bool {
        matches!(&self.of.demand, Demand::Even { domains, .. } if !domains.contains(domain as usize))
            && !self.added.contains(&domain)
    }

    fn note_domain(&mut self, domain: Domain) {
        if self.is_new(domain) {
            self.added.insert(domain);
        }
    }

    /// Takes note of a node that a pool has added.
    pub fn note_node(&mut self, node: NodeId, original: NodeId) {
        self.counted_domain(node, original).into_iter().for_each(|domain| self.note_domain(domain));
    }

    fn refresh(&mut self) {
        if let Demand::Even { min_domains, domains, .. } = &self.of.demand {
            let total = domains.count_ones(..) + self.added.len();
            let has_floor = total >= *min_domains && self.counts.len() >= total;
            self.fewest =
                self.counts.values().take_while(|_| has_floor).copied().min().unwrap_or(0);
        }
    }

    /// Counts a pod in or out.
    pub fn count(&mut self, state: &ClusterState, pod: &PlacedPod, comes: bool) {
        if let Some(domain) =
            self.of.groups.binary_search(&pod.group).ok().and_then(|_| self.domain_of(state, pod))
        {
            self.count_in(domain, comes);
        }
    }

    /// Counts one of its own pods into the domain of a node that a NodePool makes.
    pub fn count_own(&mut self, domain: Domain) {
        if self.counts_own {
            self.count_in(domain, true);
        }
    }

    fn count_in(&mut self, domain: Domain, comes: bool) {
        self.note_domain(domain);
        let count = self.counts.entry(domain).or_default();
        *count = count.saturating_add_signed(if comes { 1 } else { -1 });
        if *count == 0 {
            self.counts.remove(&domain);
        }
        self.refresh();
    }

    /// Whether no pod that it wants is running anywhere, and the new one may be the first. `None` unless this is
    /// a pod affinity.
    pub fn may_start_series(&self) -> Option<bool> {
        matches!(self.of.demand, Demand::Present)
            .then_some(self.counts.is_empty() && self.counts_own)
    }

    /// `domain` is absent for a node without the label.
    pub fn allows(&self, domain: Option<Domain>, starts_series: impl Fn() -> bool) -> bool {
        let count = domain.and_then(|domain| self.counts.get(&domain)).copied().unwrap_or(0);
        match &self.of.demand {
            Demand::Absent => count == 0,
            Demand::Together => count > 0 || self.counts.is_empty(),
            Demand::Present => domain.is_some() && (count > 0 || starts_series()),
            Demand::Even { max_skew, is_self, .. } => {
                domain.is_some() && count + u32::from(*is_self) <= self.fewest + max_skew
            }
        }
    }
}
