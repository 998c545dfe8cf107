//! What decides whether a pod fits a node, and an index of that.

use std::borrow::Cow;
use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use serde_json::Value;

use super::node_id::NodeId;
use super::node_pools::{HOSTNAME, NodePool};
use super::platforms::NodePlatforms;
use crate::model::edit::Path;
use crate::model::journal::EditError;
use crate::model::read::{self, Read};
use crate::model::types::{Amounts, Labels, NodeTerm, Requirement, Taint};
use crate::support::text::near_match;

pub const CORDON: &str = "node.kubernetes.io/unschedulable";
/// Makes a Node stand for a pool that can add this many nodes like it.
pub const MAX_NODES_ANNOTATION: &str = "podloom.dev/max-nodes";
/// Beyond this many, a label's values are host names or the like, and not worth a spelling check.
const MAX_NEAR_CANDIDATES: usize = 256;

/// What decides whether a pod fits a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    pub name: String,
    pub(super) labels: Labels,
    pub(super) taints: Vec<Taint>,
    /// Absent for a declared pool that does not say; any request then fits.
    allocatable: Option<Amounts>,
    /// Whether an API server has it.
    pub is_real: bool,
    max_nodes: Option<u64>,
    /// Whether a what-if has taken it away.
    pub(super) is_gone: bool,
}

impl Read for NodeFacts {
    fn read(node: &Value) -> Result<Self, EditError> {
        let mut taints: Vec<Taint> = read::at(node, &["spec", "taints"])?;
        if node["spec"]["unschedulable"] == true {
            taints.push(Taint {
                key: CORDON.into(),
                value: String::new(),
                effect: "NoSchedule".into(),
            });
        }
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        let allocatable: Option<Amounts> = read::at(node, &["status", "allocatable"])?;
        let is_real = !node["metadata"]["uid"].is_null();
        Ok(Self {
            name: read::at(node, &["metadata", "name"])?,
            labels: read::at(node, &["metadata", "labels"])?,
            taints,
            allocatable: allocatable
                .or(read::at(node, &["status", "capacity"])?)
                .or(is_real.then(Amounts::new)),
            is_real,
            is_gone: false,
            max_nodes: if is_real { None } else { max_nodes(node)? },
        })
    }
}

fn max_nodes(node: &Value) -> Result<Option<u64>, EditError> {
    let path = ["metadata", "annotations", MAX_NODES_ANNOTATION];
    let malformed = |text: &str| EditError::Malformed {
        path: Path::of(&path),
        cause: format!("expected a number of nodes, found `{text}`"),
    };
    let text: Option<String> = read::at(node, &path)?;
    text.map(|text| text.trim().parse().map_err(|_| malformed(&text))).transpose()
}

/// Lists, rather than sets: most label values belong to a single node.
type Holders = Vec<NodeId>;

/// Nodes, indexed so that one check costs a few set operations however many there are.
#[derive(Clone, Default)]
pub struct NodeIndex {
    pub ids: HashMap<String, NodeId>,
    pub names: Vec<String>,
    pub labels: HashMap<String, HashMap<String, Holders>>,
    having: HashMap<String, FixedBitSet>,
    pub taints: Vec<(Taint, Holders)>,
    /// For each resource, each node's allocatable thousandths.
    pub offers: HashMap<String, Vec<u128>>,
    /// The same for a resource that no node names: none, or all that one could ask for.
    pub unnamed: Vec<u128>,
    /// For each resource, the least that any node offers.
    pub least: HashMap<String, u128>,
    /// Whether some node does not state its size.
    pub has_unsized: bool,
    pub full: Holders,
    /// Those that a what-if has taken away.
    pub gone: FixedBitSet,
    /// The Nodes that stand for pools, each with how many nodes its pool can add.
    pub declared: Vec<(NodeId, u64)>,
    pub pools: Vec<NodePool>,
    pub platforms: NodePlatforms,
    /// The extended resources that a DeviceClass backs.
    devices: Vec<String>,
}

impl NodeIndex {
    pub fn new(nodes: &[&NodeFacts], pools: Vec<NodePool>, devices: Vec<String>) -> Self {
        let platforms = NodePlatforms::new(nodes.iter().map(|node| &node.labels), &pools);
        let mut node_index = Self { pools, platforms, devices, ..Self::default() };
        let has_real_nodes = nodes.iter().any(|node| node.is_real);
        let mut taints = HashMap::<&Taint, Holders>::new();
        let mut offers = Vec::new();
        for (node, id) in nodes.iter().zip((0..).map(NodeId::at)) {
            node_index.names.push(node.name.clone());
            node_index.ids.insert(node.name.clone(), id);
            // Among real nodes, one that was written by hand stands for a pool.
            let size = node.max_nodes.or((has_real_nodes && !node.is_real).then_some(u64::MAX));
            node_index.declared.extend(size.map(|size| (id, size)));
            let hostname =
                size.filter(|_| !node.labels.contains_key(HOSTNAME)).map(|_| HOSTNAME.to_owned());
            for (key, value) in node.labels.iter().chain(hostname.as_ref().zip(Some(&node.name))) {
                let values = node_index.labels.entry(key.clone()).or_default();
                values.entry(value.clone()).or_default().push(id);
            }
            for taint in &node.taints {
                taints.entry(taint).or_default().push(id);
            }
            node_index.unnamed.push(if node.allocatable.is_some() { 0 } else { u128::MAX });
            let Some(allocatable) = &node.allocatable else { continue };
            if allocatable.is_empty() || allocatable.get("pods").is_some_and(|pods| pods.is_zero())
            {
                node_index.full.push(id);
            }
            offers.extend(allocatable.iter().map(|(name, amount)| (name, id, amount.millis())));
        }
        node_index.gone = (0..nodes.len()).filter(|node| nodes[*node].is_gone).collect();
        node_index.has_unsized = node_index.unnamed.contains(&u128::MAX);
        for (name, id, amount) in offers {
            let by_node =
                node_index.offers.entry(name.clone()).or_insert_with(|| node_index.unnamed.clone());
            by_node[id] = amount;
        }
        for (name, by_node) in &mut node_index.offers {
            if node_index.devices.contains(name) {
                by_node
                    .iter_mut()
                    .filter(|offer| **offer == 0)
                    .for_each(|offer| *offer = u128::MAX);
            }
            node_index.least.insert(name.clone(), by_node.iter().copied().min().unwrap_or(0));
        }
        let having = |(key, values): (&String, &HashMap<_, Holders>)| {
            (key.clone(), node_index.set(values.values().flatten()))
        };
        node_index.having = node_index.labels.iter().map(having).collect();
        node_index.taints =
            taints.into_iter().map(|(taint, holders)| (taint.clone(), holders)).collect();
        node_index.taints.sort_by_cached_key(|(taint, holders)| {
            (std::cmp::Reverse(holders.len()), taint.to_string())
        });
        node_index
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.pools.is_empty()
    }

    /// Whether the scheduler can hand out the resource as a device, on a node that does not list it.
    pub fn is_device(&self, resource: &str) -> bool {
        resource.starts_with("deviceclass.resource.kubernetes.io/")
            || self.devices.iter().any(|name| name == resource)
    }

    pub fn is_declared(&self, node: NodeId) -> bool {
        self.declared.iter().any(|(declared, _)| *declared == node)
    }

    /// These nodes, less those that stand for pools.
    pub fn running(&self, mut nodes: FixedBitSet) -> FixedBitSet {
        self.declared.iter().for_each(|(node, _)| nodes.remove(node.position()));
        nodes
    }

    pub fn set<'a>(&self, nodes: impl IntoIterator<Item = &'a NodeId>) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.len());
        nodes.into_iter().for_each(|node| set.insert(node.position()));
        set
    }

    pub fn others(&self, mut set: FixedBitSet) -> FixedBitSet {
        set.toggle_range(..);
        set
    }

    pub fn labelled(&self, key: &str, values: &[String]) -> FixedBitSet {
        self.set(values.iter().filter_map(|value| self.labels.get(key)?.get(value)).flatten())
    }

    /// The nodes that have this label, whatever its value.
    pub fn having(&self, key: &str) -> Cow<'_, FixedBitSet> {
        self.having.get(key).map_or_else(|| Cow::Owned(self.set([])), Cow::Borrowed)
    }

    /// Absent where there is no term.
    pub fn meeting_any(&self, terms: &[NodeTerm]) -> Option<FixedBitSet> {
        terms.iter().map(|term| self.meeting_term(term)).reduce(|a, b| &a | &b)
    }

    pub fn meeting(&self, rule: &Requirement) -> FixedBitSet {
        let with_key = self.labels.get(&rule.key).into_iter().flatten();
        match rule.operator.as_str() {
            "In" => self.labelled(&rule.key, &rule.values),
            "NotIn" => self.others(self.labelled(&rule.key, &rule.values)),
            "Exists" => self.having(&rule.key).into_owned(),
            "DoesNotExist" => self.others(self.having(&rule.key).into_owned()),
            _ => self.set(
                with_key
                    .filter(|(value, _)| rule.accepts(Some(value)))
                    .flat_map(|(_, holders)| holders),
            ),
        }
    }

    fn meeting_term(&self, term: &NodeTerm) -> FixedBitSet {
        let by_name = term.match_fields.iter().map(|rule| {
            let named = self.set(rule.values.iter().filter_map(|name| self.ids.get(name)));
            if rule.operator == "NotIn" { self.others(named) } else { named }
        });
        let all = term.match_expressions.iter().map(|rule| self.meeting(rule)).chain(by_name);
        all.reduce(|a, b| &a & &b).unwrap_or_else(|| self.set([]))
    }

    /// For a label that no node has, the one that may have been meant.
    pub fn near_label(&self, key: &str, value: &str) -> Option<(String, String)> {
        let of_pools = self.pools.iter().flat_map(|pool| pool.values(key));
        let of_nodes = self.labels.get(key).into_iter().flat_map(HashMap::keys);
        let values: Vec<_> =
            of_nodes.chain(of_pools).map(String::as_str).take(MAX_NEAR_CANDIDATES).collect();
        let (key, value) = match values.len() {
            0 => (self.near_key(key)?, value),
            MAX_NEAR_CANDIDATES => return None,
            _ if values.contains(&value) => return None,
            _ => (key, near_match(value, values)?),
        };
        Some((key.to_owned(), value.to_owned()))
    }

    /// The same for a key alone.
    pub fn near_key(&self, key: &str) -> Option<&str> {
        let of_pools = self.pools.iter().flat_map(NodePool::keys);
        near_match(key, self.labels.keys().chain(of_pools).map(String::as_str))
            .filter(|_| !self.labels.contains_key(key))
            .filter(|_| !self.pools.iter().any(|pool| pool.has_label(key)))
    }
}
