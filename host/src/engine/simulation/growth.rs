//! Adds a node for a Pending pod, as an autoscaler would.

use std::fmt;

use super::scheduler::{PodScheduler, Replica};
use super::state::{Location, allocatable};
use super::topology::{Domain, WHOLE_CLUSTER};
use crate::engine::fit::pool_rules;
use crate::model::types::Requirement;
use crate::snapshot::node_pools::{HOSTNAME, NodePool};
use crate::snapshot::selector::PodRule;
use crate::snapshot::{MAX_NODES_ANNOTATION, NodeId};
use crate::support::text::count;

/// Kubernetes supports no larger cluster.
const MAX_ADDED_NODES: usize = 5000;

#[derive(Clone, Debug, PartialEq)]
pub enum NodeSource {
    NodePool(String),
    Declared(String),
    /// The pool of this node, which cluster-autoscaler or the policy says can grow.
    Like(String),
}

impl NodeSource {
    /// `times` is how often a pod had to ask for a node.
    pub fn describe_growth(&self, times: u64) -> String {
        match self {
            _ if times == 0 => format!("{self} has grown for other workloads"),
            Self::NodePool(_) => format!("{self} grows for {}", count(times as usize, "pod")),
            _ => format!("{self} grows by {}", count(times as usize, "node")),
        }
    }
}

impl fmt::Display for NodeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodePool(name) => write!(f, "NodePool `{name}`"),
            Self::Declared(name) => write!(f, "the declared pool `{name}`"),
            Self::Like(name) => write!(f, "the pool of node `{name}`"),
        }
    }
}

impl PodScheduler<'_> {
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
        let source =
            self.provision(replica, &mut limits).or_else(|| self.copy_node(replica, &mut limits));
        source.map(|source| (source, true)).ok_or(limits)
    }

    fn bind_to_copy(&mut self, replica: &Replica, node: NodeId) -> NodeSource {
        self.bind(replica, Location::Node(node));
        let (index, original) = (self.of.groups.snapshot.node_index(), self.state.original(node));
        let name = index.names[original].clone();
        if index.is_declared(original) {
            NodeSource::Declared(name)
        } else {
            NodeSource::Like(name)
        }
    }

    fn provision(&mut self, replica: &Replica, limits: &mut Vec<String>) -> Option<NodeSource> {
        let (pod, pools) = (self.of.pod, &self.of.groups.snapshot.node_index().pools);
        for place in &pod.fit.pools {
            let pool = &pools[*place];
            let rules = pool_rules(pool, &pod.fit.pod, &replica.volumes);
            let Some(domains) = rules.and_then(|rules| self.domains_in(pool, &rules)) else {
                continue;
            };
            let is_spent = |(name, left): &(&String, &i128)| match name.as_str() {
                "nodes" => **left < self.fewest_nodes(*place) * 1000,
                _ => **left < (pod.shape.requests.get(name).millis() as i128).max(1),
            };
            if let Some((name, _)) =
                pool.limits.keys().zip(&self.state.pool_left[*place]).find(is_spent)
            {
                limits.push(format!(
                    "NodePool `{}` would pass its {name} limit of {}",
                    pool.name, pool.limits[name]
                ));
                continue;
            }
            self.bind(replica, Location::Pool(*place as u32));
            for (counts, domain) in self.counts.iter_mut().zip(domains) {
                domain.into_iter().for_each(|domain| counts.count_own(domain));
            }
            return Some(NodeSource::NodePool(pool.name.clone()));
        }
        None
    }

    /// How many nodes the pool must make for this pod and the replicas before it. A NodePool picks the size of
    /// its nodes, so only replicas that cannot share one are sure to need more than one.
    fn fewest_nodes(&self, pool: usize) -> i128 {
        let shape = &self.of.pod.shape;
        let repels_itself = |rule: &PodRule| {
            &*rule.topology_key == HOSTNAME && self.of.groups.rule_selects(rule, shape)
        };
        let is_alone =
            !shape.host_ports.is_empty() || shape.anti_affinity.iter().any(repels_itself);
        let earlier = self.state.pods(self.of.group).iter().filter(|_| is_alone);
        1 + earlier.filter(|pod| pod.location == Location::Pool(pool as u32)).count() as i128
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

    fn copy_node(&mut self, replica: &Replica, limits: &mut Vec<String>) -> Option<NodeSource> {
        let (groups, copies) = (self.of.groups, &self.state.copies);
        let (index, usage) = (groups.snapshot.node_index(), &groups.snapshot.usage);
        let spare = self.of.rollout.pools_grow.then_some(u64::MAX).or(usage.spare_nodes);
        let declared = index.declared.iter().filter(|(node, _)| node.is_in(&self.of.pod.fit.nodes));
        let running = spare
            .into_iter()
            .flat_map(|spare| self.of.nodes.iter().map(move |node| (*node, spare)));
        let undeclared_copies = copies.iter().filter(|node| !index.is_declared(**node)).count();
        let next = self.state.next_node();
        let mut sources =
            declared.copied().chain(running).take_while(|_| copies.len() < MAX_ADDED_NODES);
        let (original, free) = sources.find_map(|(original, most)| {
            // The new node gets the same DaemonSets.
            let mut free: Vec<_> = allocatable(groups, original).collect();
            let daemons = self.state.residents[original].iter().map(|group| &groups[*group]);
            let daemons = daemons.filter(|group| group.shape.owner.starts_with("DaemonSet/"));
            daemons
                .flat_map(|group| &group.requests)
                .for_each(|(resource, request)| free[*resource] -= request);
            if self.rejection_with(replica, next, original, &free).is_some() {
                return None;
            }
            let (added, limit) = match index.is_declared(original) {
                true => (
                    copies.iter().filter(|node| **node == original).count(),
                    format!(
                        "{} would pass its {MAX_NODES_ANNOTATION} of {most}",
                        NodeSource::Declared(index.names[original].clone())
                    ),
                ),
                false => (
                    undeclared_copies,
                    "cluster-autoscaler's node groups would be at their largest".to_owned(),
                ),
            };
            if added as u64 >= most && !limits.contains(&limit) {
                limits.push(limit);
            }
            ((added as u64) < most).then_some((original, free))
        })?;
        let node = self.state.grow(original, free);
        self.counts.iter_mut().for_each(|counts| counts.note_node(node, original));
        Some(self.bind_to_copy(replica, node))
    }
}
