//! What a what-if does to some nodes, and the cluster that this leaves.

use std::str::FromStr;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::cluster::ClusterSnapshot;
use super::node_id::NodeId;
use super::node_pools::HOSTNAME;
use super::nodes::{CORDON, NodeFacts, NodeIndex};
use super::selector::Selector;
use crate::model::names;
use crate::model::types::{Requirement, Taint};
use crate::support::error::{Problem, Result};
use crate::support::text::{near_match, suggestion};

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// A label with more values than this has no list worth printing.
const MAX_VALUES_LISTED: usize = 12;

#[derive(Clone, Debug)]
pub struct NodeChange {
    pub selector: Selector,
    pub action: NodeAction,
}

#[derive(Clone, Debug)]
pub enum NodeAction {
    Drain,
    Lose,
    Edit { taints: Vec<TaintEdit>, labels: Vec<LabelEdit> },
}

/// As `kubectl taint` takes it.
#[derive(Clone, Debug)]
pub enum TaintEdit {
    Set(Taint),
    /// With no effect, it stands for all taints of its key.
    Remove(Taint),
}

/// As `kubectl label` takes it.
#[derive(Clone, Debug)]
pub struct LabelEdit {
    pub key: String,
    /// Absent to remove it.
    pub value: Option<String>,
}

impl FromStr for TaintEdit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().strip_suffix('-') {
            Some(removed) => removed.parse().map(Self::Remove),
            None => {
                let taint: Taint = text.trim().parse()?;
                taint.check().map(|()| Self::Set(taint))
            }
        }
    }
}

impl FromStr for LabelEdit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = match (text.trim().split_once('='), text.trim().strip_suffix('-')) {
            (Some((key, value)), _) => (key, Some(value)),
            (None, Some(key)) => (key, None),
            (None, None) => return Err("expected KEY=VALUE, or KEY- to remove a label".to_owned()),
        };
        names::label(key, value.unwrap_or(""))?;
        Ok(Self { key: key.to_owned(), value: value.map(str::to_owned) })
    }
}

impl TaintEdit {
    fn replaces(&self, other: &Taint) -> bool {
        let (Self::Set(taint) | Self::Remove(taint)) = self;
        taint.key == other.key && (taint.effect.is_empty() || taint.effect == other.effect)
    }

    fn added(&self) -> Option<&Taint> {
        let Self::Set(taint) = self else { return None };
        Some(taint).filter(|taint| taint.effect != "PreferNoSchedule")
    }
}

impl NodeAction {
    pub fn takes_nodes_away(&self) -> bool {
        !matches!(self, Self::Edit { .. })
    }

    /// The new taints that evict the Pods which do not tolerate them.
    pub fn evicting_taints(&self) -> impl Iterator<Item = &Taint> {
        let Self::Edit { taints, .. } = self else { return None.into_iter().flatten() };
        let added = taints.iter().filter_map(TaintEdit::added);
        Some(added.filter(|taint| taint.effect == "NoExecute")).into_iter().flatten()
    }

    /// A node that is gone stays in the snapshot with the taint that Kubernetes gives it, since the scheduler still
    /// counts it as a domain to spread over.
    fn apply(&self, node: &mut NodeFacts) {
        let key = match self {
            Self::Drain => CORDON,
            Self::Lose => UNREACHABLE,
            Self::Edit { taints, labels } => {
                node.taints.retain(|own| !taints.iter().any(|edit| edit.replaces(own)));
                node.taints.extend(taints.iter().filter_map(TaintEdit::added).cloned());
                for LabelEdit { key, value } in labels {
                    node.labels.remove(key);
                    node.labels.extend(value.clone().map(|value| (key.clone(), value)));
                }
                return;
            }
        };
        node.taints.retain(|own| own.key != key);
        node.taints.push(Taint {
            key: key.into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        });
        node.is_gone = true;
    }
}

/// Why a rule picks no node, and what may have been meant.
fn hint_for(index: &NodeIndex, rule: &Requirement) -> String {
    let Some(values) = index.labels.get(&rule.key) else {
        let names = index.names.iter().map(String::as_str);
        let node = index.ids.get_key_value(&rule.key).map(|(name, _)| name.as_str());
        return match (index.near_key(&rule.key), node.or_else(|| near_match(&rule.key, names))) {
            (_, Some(node)) if rule.values.is_empty() => {
                format!("to pick one node, write {HOSTNAME}={node}")
            }
            (Some(key), _) => format!("no node has the label {}; did you mean `{key}`?", rule.key),
            _ => format!(
                "no node has the label {}; `kubectl get nodes --show-labels` lists theirs",
                rule.key
            ),
        };
    };
    let mut values: Vec<_> = values.keys().map(String::as_str).collect();
    values.sort_unstable();
    let wanted = rule.values.first().map_or("", String::as_str);
    match near_match(wanted, values.iter().copied()) {
        Some(near) => format!("did you mean {}={near}?", rule.key),
        None if values.len() > MAX_VALUES_LISTED => {
            format!("`kubectl get nodes -L {}` lists the values", rule.key)
        }
        None => suggestion(wanted, &format!("values of {}", rule.key), values),
    }
}

impl NodeChange {
    pub fn picked(&self, index: &NodeIndex) -> FixedBitSet {
        let all = index.others(index.set([]));
        self.selector.0.iter().fold(all, |nodes, rule| &nodes & &index.meeting(rule))
    }

    /// A what-if that touches no node would pass whatever the cluster is like, so that is an error.
    pub fn check(&self, index: &NodeIndex) -> Result<()> {
        let picked = self.picked(index);
        if picked.is_clear() {
            let unmet = self.selector.0.iter().find(|rule| index.meeting(rule).is_clear());
            let hint = unmet.map_or_else(
                || "each part picks some nodes, but no node meets them all".to_owned(),
                |rule| hint_for(index, rule),
            );
            let message = format!("the selector `{}` picks no node", self.selector);
            return Err(Problem::input(message).hint(hint));
        }
        let NodeAction::Edit { taints, labels } = &self.action else { return Ok(()) };
        let is_picked = |nodes: &Vec<NodeId>| nodes.iter().any(|node| node.is_in(&picked));
        let present: Vec<_> = index.taints.iter().filter(|(_, nodes)| is_picked(nodes)).collect();
        for edit in taints {
            if let TaintEdit::Remove(taint) = edit
                && taint.effect != "PreferNoSchedule"
                && !present.iter().any(|(own, _)| edit.replaces(own))
            {
                let own: Vec<_> = present.iter().map(|(own, _)| own.to_string()).collect();
                let hint = suggestion(&taint.to_string(), "taints", own.iter().map(String::as_str));
                let message = format!("none of those nodes has the taint {taint}");
                return Err(Problem::input(message).hint(hint));
            }
        }
        for LabelEdit { key, .. } in labels.iter().filter(|edit| edit.value.is_none()) {
            if index.having(key).is_disjoint(&picked) {
                let near = index.near_key(key).map(|near| format!("did you mean `{near}`?"));
                let message = format!("none of those nodes has the label {key}");
                return Err(Problem { hint: near, ..Problem::input(message) });
            }
        }
        Ok(())
    }

    /// Each node keeps its id.
    pub fn apply(&self, before: &ClusterSnapshot) -> ClusterSnapshot {
        let (index, mut after) = (before.node_index(), before.clone());
        let nodes = after.change_nodes();
        for node in NodeId::all_in(&self.picked(index)) {
            if let Some(facts) = nodes.by_name.get_mut(&index.names[node]) {
                self.action.apply(Arc::make_mut(facts));
            }
        }
        nodes.gone = Some(self.selector.clone()).filter(|_| self.action.takes_nodes_away());
        after
    }
}
