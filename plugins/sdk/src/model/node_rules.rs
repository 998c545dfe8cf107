//! What a pod requires of a node's labels. It can say so in `os`, in the node selector, in the required
//! node affinity and through its runtime class, and all four must hold.

use std::fmt;

use super::types::{Labels, NodeTerm, Requirement};

const OS: &str = "kubernetes.io/os";
/// Only Windows nodes have it.
const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";

/// A pod's `os`, node selector, required node affinity and runtime class, read as one.
#[derive(Clone, Debug, Default)]
pub struct NodeRules {
    pub(crate) os: Option<String>,
    pub(crate) selector: Labels,
    pub(crate) terms: Vec<NodeTerm>,
    pub(crate) class_selector: Labels,
}

/// The part of a pod that rules some nodes out. It prints as a clause, such as `the pod selects a=b`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum NodeConflict {
    /// This entry of the node selector.
    Selector {
        /// The node label.
        key: String,
        /// The value that the pod selects.
        value: String,
    },
    /// `spec.os.name`, which has this value.
    Os(String),
    /// Every term of the required node affinity.
    Affinity,
    /// This entry of its runtime class's node selector.
    RuntimeClass {
        /// The node label.
        key: String,
        /// The value that the class selects.
        value: String,
    },
}

impl fmt::Display for NodeConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Selector { key, value } => write!(f, "the pod selects {key}={value}"),
            Self::Os(name) => write!(f, "the pod has the os {name}"),
            Self::Affinity => f.write_str("the pod's own node affinity rules that out"),
            Self::RuntimeClass { key, value } => {
                write!(f, "the pod's runtime class selects {key}={value}")
            }
        }
    }
}

/// Whether two keys name one node label. A kubelet gives the former keys for os and arch the same values.
pub fn same_node_label(a: &str, b: &str) -> bool {
    let current = |key| match key {
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/arch" => "kubernetes.io/arch",
        other => other,
    };
    current(a) == current(b)
}

impl Requirement {
    /// Whether some value of one label, or its absence, meets all of these rules for it.
    pub fn can_all_hold(rules: &[&Self]) -> bool {
        // It is enough to try each listed value, the numbers next to those, a value that no rule
        // can list (`?`), and no label at all.
        let listed = rules.iter().flat_map(|rule| &rule.values);
        let bounds = listed.clone().filter_map(|value| value.parse::<i64>().ok());
        let beside = bounds.flat_map(|n| [n.saturating_sub(1), n.saturating_add(1)]);
        // Leading zeros give a spelling that no NotIn list is likely to hold.
        let beside = beside.map(|n| format!("{n:022}"));
        let values = listed.cloned().chain(beside).chain(["?".into()]);
        let mut candidates = values.map(Some).chain([None]);
        candidates.any(|value| rules.iter().all(|rule| rule.accepts(value.as_deref())))
    }
}

impl NodeRules {
    /// What keeps the pod off every node that has all of these labels, if anything does.
    pub fn conflict(&self, labels: &[(&str, &str)]) -> Option<NodeConflict> {
        let values = |key| labels.iter().filter(move |(other, _)| same_node_label(key, other));
        let differs = |key, own: &str| values(key).any(|(_, value)| *value != own);
        if let Some((key, value)) = self.selector.iter().find(|(key, own)| differs(key, own)) {
            return Some(NodeConflict::Selector { key: key.clone(), value: value.clone() });
        }
        if let Some(name) = self.os.as_ref().filter(|name| differs(OS, name)) {
            return Some(NodeConflict::Os(name.clone()));
        }
        if let Some((key, value)) = self.class_selector.iter().find(|(key, own)| differs(key, own))
        {
            return Some(NodeConflict::RuntimeClass { key: key.clone(), value: value.clone() });
        }
        let is_admitted = self.admits(|term| {
            let mut rules = term.match_expressions.iter();
            rules.all(|rule| values(&rule.key).all(|(_, value)| rule.accepts(Some(value))))
        });
        (!is_admitted).then_some(NodeConflict::Affinity)
    }

    /// Whether some term fits, or there is none. An empty term matches no node, so it offers no way out.
    fn admits<'a>(&'a self, fits: impl Fn(&'a NodeTerm) -> bool) -> bool {
        let mut terms = self.terms.iter().filter(|term| !term.is_empty()).peekable();
        terms.peek().is_none() || terms.any(fits)
    }

    /// Whether a node could meet this rule as well.
    pub fn allows(&self, wanted: &Requirement) -> bool {
        let selected = self.selector.iter().chain(&self.class_selector);
        let selected = selected.map(|(key, value)| (key.as_str(), value));
        let mut fixed = selected.chain(self.os.iter().map(|name| (OS, name)));
        let fits = |term: &NodeTerm| {
            let own =
                term.match_expressions.iter().filter(|own| same_node_label(&own.key, &wanted.key));
            Requirement::can_all_hold(&own.chain([wanted]).collect::<Vec<_>>())
        };
        fixed.all(|(key, value)| !same_node_label(key, &wanted.key) || wanted.accepts(Some(value)))
            && self.admits(fits)
    }

    /// Whether the pod can run only on Windows.
    pub fn requires_windows(&self) -> bool {
        let can_run_on = |name| self.conflict(&[(OS, name)]).is_none();
        let no_build = || Requirement {
            key: WINDOWS_BUILD.into(),
            operator: "DoesNotExist".into(),
            values: Vec::new(),
        };
        self.os.as_deref() == Some("windows")
            || (can_run_on("windows") && !(can_run_on("linux") && self.allows(&no_build())))
    }
}
