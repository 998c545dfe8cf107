//! Adds a node for a Pending pod, as an autoscaler would.

use std::borrow::Cow;
use std::fmt;

use super::node_groups::Headroom;
use super::scheduler::{PodScheduler, Replica};
use super::state::Location;
use super::topology::{Domain, WHOLE_CLUSTER};
use crate::engine::fit::{GrowthDoubt, PoolOffer, PoolQuery};
use crate::model::types::Requirement;
use crate::snapshot::node_pools::{HOSTNAME, Machine, NodePool};
use crate::snapshot::selector::PodRule;
use crate::snapshot::{MAX_NODES_ANNOTATION, NodeId};
use crate::support::text::count;

/// Kubernetes supports no larger cluster.
const MAX_ADDED_NODES: usize = 5000;

#[derive(Clone, Debug, PartialEq)]
pub enum NodeSource {
    /// With its kind, and with its NodeClass if that is not known.
    NodePool {
        name: String,
        unread_class: Option<String>,
    },
    Declared(String),
    /// The pool of this node, which cluster-autoscaler or the policy says can grow.
    Like(String),
    /// One that may or may not grow.
    Doubtful(GrowthDoubt),
}

impl NodeSource {
    /// `times` is how often a pod had to ask for a node.
    pub fn describe_growth(&self, times: u64) -> String {
        match self {
            _ if times == 0 => format!("{self} has grown for other workloads"),
            Self::NodePool { .. } => format!("{self} grows for {}", count(times as usize, "pod")),
            _ => format!("{self} grows by {}", count(times as usize, "node")),
        }
    }
}

impl fmt::Display for NodeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodePool { name, .. } => f.write_str(name),
            Self::Doubtful(_) => f.write_str("a pool"),
            Self::Declared(name) => write!(f, "the declared pool `{name}`"),
            Self::Like(name) => write!(f, "the pool of node `{name}`"),
        }
    }
}

impl<'a> PodScheduler<'a> {
    /// Binds the replica to a node that is not there yet, and says whether that is one more than earlier pods
    /// have asked for. If there can be none, it says which pools are at their limits.
    pub fn grow(&mut self, replica: &Replica) -> Result<(NodeSource, bool), Vec<String>> {
        let mut limits = Vec::new();
        if self.of.is_pinned(replica) {
            return Err(limits);
        }
        let mut added = self.state.added_nodes().rev();
        let has_room = |node: &NodeId| {
            self.state.original(*node).is_in(&self.of.pod.fit.nodes)
                && self.rejection(replica, *node).is_none()
        };
        if let Some(node) = added.find(has_room) {
            return Ok((self.bind_to_copy(replica, node), false));
        }
        let offers = self.offers(replica);
        let source = [false, true].into_iter().find_map(|takes_doubts| {
            limits.clear();
            let mut offers = offers.iter().filter(|offer| takes_doubts || offer.doubt.is_none());
            let made = offers.find_map(|offer| self.provision(replica, offer, &mut limits));
            made.or_else(|| self.copy_node(replica, takes_doubts, &mut limits))
        });
        limits.dedup();
        source.map(|source| (source, true)).ok_or(limits)
    }

    fn bind_to_copy(&mut self, replica: &Replica, node: NodeId) -> NodeSource {
        self.bind(replica, Location::Node(node));
        let (index, original) = (self.of.groups.snapshot.node_index(), self.state.original(node));
        let (name, groups) = (index.names[original].clone(), &self.of.groups.node_groups);
        let place = groups.place_of(original).filter(|_| !self.of.rollout.pools_grow);
        match place.map(|place| (&groups.headrooms[place], self.added_to_groups()[place])) {
            Some((room, added)) if added > room.sure => NodeSource::Doubtful(room.doubt.clone()),
            _ if index.is_declared(original) => NodeSource::Declared(name),
            _ => NodeSource::Like(name),
        }
    }

    /// How many nodes have been added under each of cluster-autoscaler's limits.
    fn added_to_groups(&self) -> Vec<u64> {
        let groups = &self.of.groups.node_groups;
        let mut added = vec![0; groups.headrooms.len()];
        let places = self.state.copies.iter().filter_map(|node| groups.place_of(*node));
        places.for_each(|place| added[place] += 1);
        added
    }

    fn offers(&self, replica: &Replica) -> Cow<'a, [PoolOffer]> {
        let (fit, index) = (&self.of.pod.fit, self.of.groups.snapshot.node_index());
        if replica.volumes.iter().all(|volume| volume.ordinal.is_none()) {
            return fit.pools[..].into();
        }
        let query = |offer: &PoolOffer| PoolQuery { index, place: offer.place, pod: &fit.pod };
        fit.pools.iter().filter_map(|offer| query(offer).offer(&replica.volumes).ok()).collect()
    }

    fn provision(
        &mut self,
        replica: &Replica,
        offer: &PoolOffer,
        limits: &mut Vec<String>,
    ) -> Option<NodeSource> {
        let pool = &self.of.groups.snapshot.node_index().pools[offer.place];
        let domains = self.domains_in(pool, &offer.rules)?;
        let mut ports = self.of.pod.shape.host_ports.iter();
        if ports.any(|port| pool.daemon_ports.iter().any(|other| port.clashes(other))) {
            return None;
        } else if let Some(name) = self.passed_limit(pool, offer) {
            limits.push(format!("{pool} would pass its {name} limit of {}", pool.limits[name]));
            return None;
        }
        self.bind(replica, Location::Pool(offer.place as u32));
        for (counts, domain) in self.counts.iter_mut().zip(domains) {
            domain.into_iter().for_each(|domain| counts.count_own(domain));
        }
        let unread_class = pool.unread_class.clone();
        let sure = || NodeSource::NodePool { name: pool.to_string(), unread_class };
        Some(offer.doubt.clone().map_or_else(sure, NodeSource::Doubtful))
    }

    /// A limit counts whole machines, and rules out only those that would pass it. The pool picks its machines, so
    /// this looks for any with which this replica and the earlier ones would stay within all limits.
    fn passed_limit(&self, pool: &'a NodePool, offer: &PoolOffer) -> Option<&'a String> {
        pool.limits.first_key_value()?;
        let (shape, here) = (&self.of.pod.shape, Location::Pool(offer.place as u32));
        let repels_itself = |rule: &PodRule| {
            &*rule.topology_key == HOSTNAME && self.of.groups.rule_selects(rule, shape)
        };
        let is_alone =
            !shape.host_ports.is_empty() || shape.anti_affinity.iter().any(repels_itself);
        let earlier = self.state.pods(self.of.group).iter().filter(|pod| pod.location == here);
        let pods = earlier.count() as u128 + 1;
        let passed = |(machine, holds): &(Machine, u128)| {
            let nodes = pods.div_ceil(if is_alone { 1 } else { *holds });
            let limits = pool.limits.keys().zip(&self.state.pool_left[offer.place]);
            let mut passed = limits.filter(|(name, left)| {
                let request = shape.requests.get(name).millis();
                // The last machine may be a smaller one.
                let sizes = offer.machines.iter().map(|(other, _)| other.capacity(name));
                let whole = (nodes - 1) * machine.capacity(name)
                    + match nodes {
                        1 => machine.capacity(name),
                        _ => sizes.min().unwrap_or(0),
                    };
                // What is left is already without the earlier replicas' requests.
                let more = whole.saturating_sub((pods - 1).saturating_mul(request)).max(request);
                **left < more.min(i128::MAX as u128) as i128
            });
            passed.next().map(|(name, _)| name)
        };
        let mut found = offer.machines.iter().map(passed);
        let first = found.next()??;
        found.all(|passed| passed.is_some()).then_some(first)
    }

    /// For each demand, the domain of a node that the pool could make and that meets them all.
    fn domains_in(
        &mut self,
        pool: &NodePool,
        rules: &[Requirement],
    ) -> Option<Vec<Option<Domain>>> {
        let (demands, unique) = (&self.of.demands, format!("(node {})", self.picker.rng.u64(..)));
        let domain = |place: usize| {
            let topology = &demands[place].topology;
            let choices = match topology.key.as_str() {
                _ if topology.is_per_node => vec![Some(topology.domain_of_value(&unique))],
                WHOLE_CLUSTER => vec![Some(0)],
                _ => {
                    let known: Vec<_> = topology.values.iter().map(String::as_str).collect();
                    let values = pool.choices(&topology.key, rules, &known).into_iter();
                    values
                        .map(|value| value.map(|value| topology.domain_of_value(&value)))
                        .collect()
                }
            };
            let alike =
                || (0..demands.len()).filter(|other| demands[*other].topology.key == topology.key);
            choices.into_iter().find(|domain| alike().all(|other| self.allows(other, *domain)))
        };
        (0..demands.len()).map(domain).collect()
    }

    fn copy_node(
        &mut self,
        replica: &Replica,
        takes_doubts: bool,
        limits: &mut Vec<String>,
    ) -> Option<NodeSource> {
        let (groups, copies) = (self.of.groups, &self.state.copies);
        let (index, pools_grow) = (groups.snapshot.node_index(), self.of.rollout.pools_grow);
        let declared = index.declared.iter().map(|(node, _)| node);
        let declared = declared.filter(|node| node.is_in(&self.of.pod.fit.nodes));
        let running = self.of.nodes.iter();
        let running =
            running.filter(|node| pools_grow || groups.node_groups.place_of(**node).is_some());
        let added = self.added_to_groups();
        let limit_of = |original: NodeId| {
            if let Some((_, most)) = index.declared.iter().find(|(node, _)| *node == original) {
                let pool = NodeSource::Declared(index.names[original].clone());
                let added = copies.iter().filter(|node| **node == original).count() as u64;
                return (added >= *most)
                    .then(|| format!("{pool} would pass its {MAX_NODES_ANNOTATION} of {most}"));
            }
            let place = groups.node_groups.place_of(original).filter(|_| !pools_grow)?;
            let Headroom { sure, most, limit, .. } = &groups.node_groups.headrooms[place];
            (added[place] >= *if takes_doubts { most } else { sure }).then(|| limit.clone())
        };
        let next = self.state.next_node();
        let mut sources =
            declared.chain(running).copied().take_while(|_| copies.len() < MAX_ADDED_NODES);
        let (original, free) = sources.find_map(|original| {
            let free = self.state.free_on_copy(groups, original);
            if self.rejection_with(replica, next, original, &free).is_some() {
                return None;
            }
            let Some(limit) = limit_of(original) else { return Some((original, free)) };
            limits.extend((!limits.contains(&limit)).then_some(limit));
            None
        })?;
        let node = self.state.grow(original, free);
        self.counts.iter_mut().for_each(|counts| counts.note_node(node, original));
        Some(self.bind_to_copy(replica, node))
    }
}
