//! Nodes, indexed so that one check costs a few set operations however many there are.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use serde_json::Value;

use super::Fit;
use super::requirements::PodRequirements;
use crate::model::journal::EditError;
use crate::model::read::{self, Read};
use crate::model::types::{Amounts, Labels, NodeTerm, Requirement, Taint};
use crate::support::text::{clip, near_match};

const CORDON: &str = "node.kubernetes.io/unschedulable";
const MAX_OBSTACLES: usize = 6;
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

#[derive(Default)]
pub struct NodeIndex {
    names: HashMap<String, u32>,
    labels: HashMap<String, HashMap<String, Holders>>,
    taints: Vec<(Taint, Holders)>,
    /// For each resource, each node's allocatable thousandths.
    offers: HashMap<String, Vec<u128>>,
    /// The same for a resource that no node names: none, or all that one could ask for.
    unnamed: Vec<u128>,
    full: Holders,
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

    fn set<'a>(&self, positions: impl IntoIterator<Item = &'a u32>) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.len);
        positions.into_iter().for_each(|position| set.insert(*position as usize));
        set
    }

    fn others(&self, mut set: FixedBitSet) -> FixedBitSet {
        set.toggle_range(..);
        set
    }

    fn labelled(&self, key: &str, values: &[String]) -> FixedBitSet {
        self.set(values.iter().filter_map(|value| self.labels.get(key)?.get(value)).flatten())
    }

    fn meeting(&self, rule: &Requirement) -> FixedBitSet {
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

    fn meeting_term(&self, term: &NodeTerm) -> FixedBitSet {
        let by_name = term.match_fields.iter().map(|rule| {
            let named = self.set(rule.values.iter().filter_map(|name| self.names.get(name)));
            if rule.operator == "NotIn" { self.others(named) } else { named }
        });
        let all = term.match_expressions.iter().map(|rule| self.meeting(rule)).chain(by_name);
        all.reduce(|a, b| &a & &b).unwrap_or_else(|| self.set([]))
    }

    /// For a label that no node has, the one that may have been meant.
    fn near_label(&self, key: &str, value: &str) -> String {
        let near = match self.labels.get(key) {
            Some(values) if values.contains_key(value) || values.len() > MAX_NEAR_CANDIDATES => {
                None
            }
            Some(values) => {
                near_match(value, values.keys().map(String::as_str)).map(|best| (key, best))
            }
            None => {
                near_match(key, self.labels.keys().map(String::as_str)).map(|best| (best, value))
            }
        };
        near.map(|(key, value)| format!(" (did you mean {key}={value}?)")).unwrap_or_default()
    }

    fn describe_rule(&self, rule: &Requirement) -> String {
        let sought =
            rule.values.first().filter(|_| rule.operator == "In" && self.meeting(rule).is_clear());
        let near = sought.map(|value| self.near_label(&rule.key, value)).unwrap_or_default();
        format!("{rule}{near}")
    }

    fn describe_terms(&self, terms: &[NodeTerm]) -> String {
        let describe = |term: &NodeTerm| {
            let rules = term.match_expressions.iter().chain(&term.match_fields);
            rules.map(|rule| self.describe_rule(rule)).collect::<Vec<_>>().join(" and ")
        };
        clip(&terms.iter().map(describe).collect::<Vec<_>>().join(", or "), 300).into_owned()
    }

    pub fn filter(&self, requirements: &PodRequirements) -> Fit {
        let mut filter = NodeFilter { left: self.others(self.set([])), obstacles: Vec::new() };
        self.filter_by_labels(requirements, &mut filter);
        self.filter_by_taints(requirements, &mut filter);
        self.filter_by_room(requirements, &mut filter);
        Fit { eligible: filter.left.count_ones(..), total: self.len, obstacles: filter.obstacles }
    }

    fn filter_by_labels(&self, requirements: &PodRequirements, filter: &mut NodeFilter) {
        if let Some(name) = &requirements.node_name {
            filter
                .keep(&self.set(self.names.get(name)), ARE, || format!("not the nodeName {name}"));
        }
        for (key, value) in &requirements.selector {
            let passing = self.labelled(key, std::slice::from_ref(value));
            filter.keep(&passing, ["lacks", "lack"], || {
                format!("{key}={value}{}", self.near_label(key, value))
            });
        }
        if let Some(passing) =
            requirements.terms.iter().map(|term| self.meeting_term(term)).reduce(|a, b| &a | &b)
        {
            filter.keep(&passing, ["fails", "fail"], || {
                format!("the node affinity {}", self.describe_terms(&requirements.terms))
            });
        }
    }

    fn filter_by_taints(&self, requirements: &PodRequirements, filter: &mut NodeFilter) {
        for (taint, holders) in &self.taints {
            let holders = holders.iter().map(|position| *position as usize);
            // A pod that names its node never meets the scheduler, but the kubelet still evicts it.
            if holders.clone().any(|position| filter.left.contains(position))
                && (requirements.node_name.is_none() || taint.effect == "NoExecute")
                && !requirements.tolerations.iter().any(|toleration| toleration.tolerates(taint))
            {
                match taint.key.as_str() {
                    CORDON => filter.remove(holders, ARE, || "cordoned".to_owned()),
                    _ => filter.remove(holders, HAVE, || format!("the untolerated taint {taint}")),
                }
            }
        }
    }

    fn filter_by_room(&self, requirements: &PodRequirements, filter: &mut NodeFilter) {
        for (name, amount) in requirements.requests.iter().filter(|(_, amount)| !amount.is_zero()) {
            let amount = if name == "cpu" { *amount } else { amount.ceil() };
            let offers = self.offers.get(name).unwrap_or(&self.unnamed);
            let short: Vec<_> =
                filter.left.ones().filter(|position| offers[*position] < amount.millis()).collect();
            filter.remove(short, HAVE, || format!("less than {amount} {name} allocatable"));
        }
        filter.remove(
            self.full.iter().map(|position| *position as usize),
            ["takes", "take"],
            || "no pods".to_owned(),
        );
    }
}

/// A verb for one node and for several.
type Verb = [&'static str; 2];
const ARE: Verb = ["is", "are"];
const HAVE: Verb = ["has", "have"];

/// The nodes that are still in the running, and what put the others out.
struct NodeFilter {
    left: FixedBitSet,
    obstacles: Vec<String>,
}

impl NodeFilter {
    fn keep(&mut self, passing: &FixedBitSet, verb: Verb, what: impl Fn() -> String) {
        self.note(self.left.difference_count(passing), verb, what);
        self.left.intersect_with(passing);
    }

    fn remove(
        &mut self,
        failing: impl IntoIterator<Item = usize>,
        verb: Verb,
        what: impl Fn() -> String,
    ) {
        let mut count = 0;
        for position in failing {
            count += usize::from(self.left.contains(position));
            self.left.remove(position);
        }
        self.note(count, verb, what);
    }

    fn note(&mut self, count: usize, verb: Verb, what: impl Fn() -> String) {
        if count > 0 && self.obstacles.len() < MAX_OBSTACLES {
            self.obstacles.push(format!("{count} {} {}", verb[usize::from(count > 1)], what()));
        }
    }
}
