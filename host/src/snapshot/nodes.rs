//! What decides whether a pod fits a node, and an index of that.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use serde_json::Value;

use crate::model::journal::EditError;
use crate::model::read::{self, Read};
use crate::model::types::{Amounts, Labels, NodeTerm, Requirement, Taint};
use crate::support::text::near_match;

pub const CORDON: &str = "node.kubernetes.io/unschedulable";
/// Beyond this many, a label's values are host names or the like, and not worth a spelling check.
const MAX_NEAR_CANDIDATES: usize = 256;

/// What decides whether a pod fits a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    pub name: String,
    labels: Labels,
    taints: Vec<Taint>,
    /// Absent for a declared pool that does not say; any request then fits.
    allocatable: Option<Amounts>,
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
        })
    }
}

/// Lists of node positions, rather than sets: most label values belong to a single node.
type Holders = Vec<u32>;

/// Nodes, indexed so that one check costs a few set operations however many there are.
#[derive(Clone, Default)]
pub struct NodeIndex {
    pub names: HashMap<String, u32>,
    labels: HashMap<String, HashMap<String, Holders>>,
    pub taints: Vec<(Taint, Holders)>,
    /// For each resource, each node's allocatable thousandths.
    pub offers: HashMap<String, Vec<u128>>,
    /// The same for a resource that no node names: none, or all that one could ask for.
    pub unnamed: Vec<u128>,
    pub full: Holders,
    len: usize,
}

impl NodeIndex {
    pub fn new<'a>(nodes: impl IntoIterator<Item = &'a NodeFacts>) -> Self {
        let mut node_index = Self::default();
        let mut taints = HashMap::<&Taint, Holders>::new();
        let mut offers = Vec::new();
        for (node, position) in nodes.into_iter().zip(0..) {
            node_index.len += 1;
            node_index.names.insert(node.name.clone(), position);
            for (key, value) in &node.labels {
                let values = node_index.labels.entry(key.clone()).or_default();
                values.entry(value.clone()).or_default().push(position);
            }
            for taint in &node.taints {
                taints.entry(taint).or_default().push(position);
            }
            node_index.unnamed.push(if node.allocatable.is_some() { 0 } else { u128::MAX });
            let Some(allocatable) = &node.allocatable else { continue };
            if allocatable.is_empty() || allocatable.get("pods").is_some_and(|pods| pods.is_zero())
            {
                node_index.full.push(position);
            }
            offers
                .extend(allocatable.iter().map(|(name, amount)| (name, position, amount.millis())));
        }
        for (name, position, amount) in offers {
            let by_node =
                node_index.offers.entry(name.clone()).or_insert_with(|| node_index.unnamed.clone());
            by_node[position as usize] = amount;
        }
        node_index.taints =
            taints.into_iter().map(|(taint, holders)| (taint.clone(), holders)).collect();
        node_index.taints.sort_by_cached_key(|(taint, holders)| {
            (std::cmp::Reverse(holders.len()), taint.to_string())
        });
        node_index
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn set<'a>(&self, positions: impl IntoIterator<Item = &'a u32>) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.len);
        positions.into_iter().for_each(|position| set.insert(*position as usize));
        set
    }

    pub fn others(&self, mut set: FixedBitSet) -> FixedBitSet {
        set.toggle_range(..);
        set
    }

    pub fn labelled(&self, key: &str, values: &[String]) -> FixedBitSet {
        self.set(values.iter().filter_map(|value| self.labels.get(key)?.get(value)).flatten())
    }

    pub fn meeting(&self, rule: &Requirement) -> FixedBitSet {
        let with_key = self.labels.get(&rule.key).into_iter().flatten();
        match rule.operator.as_str() {
            "In" => self.labelled(&rule.key, &rule.values),
            "NotIn" => self.others(self.labelled(&rule.key, &rule.values)),
            "DoesNotExist" => self.others(self.set(with_key.flat_map(|(_, holders)| holders))),
            _ => self.set(
                with_key
                    .filter(|(value, _)| rule.accepts(Some(value)))
                    .flat_map(|(_, holders)| holders),
            ),
        }
    }

    pub fn meeting_term(&self, term: &NodeTerm) -> FixedBitSet {
        let by_name = term.match_fields.iter().map(|rule| {
            let named = self.set(rule.values.iter().filter_map(|name| self.names.get(name)));
            if rule.operator == "NotIn" { self.others(named) } else { named }
        });
        let all = term.match_expressions.iter().map(|rule| self.meeting(rule)).chain(by_name);
        all.reduce(|a, b| &a & &b).unwrap_or_else(|| self.set([]))
    }

    /// For a label that no node has, the one that may have been meant.
    pub fn near_label(&self, key: &str, value: &str) -> Option<(String, String)> {
        let (key, value) = match self.labels.get(key) {
            Some(values) if values.contains_key(value) || values.len() > MAX_NEAR_CANDIDATES => {
                return None;
            }
            Some(values) => (key, near_match(value, values.keys().map(String::as_str))?),
            None => (near_match(key, self.labels.keys().map(String::as_str))?, value),
        };
        Some((key.to_owned(), value.to_owned()))
    }
}
