//! What keeps a pod off a node, or keeps it from being made at all.

use std::fmt;

use crate::model::journal::EditError;
use crate::model::quantity::Quantity;
use crate::model::types::{Requirement, Taint};
use crate::support::text::{clip, count};

/// A node label that a policy may have meant, where no node has the one that it names.
pub type NearLabel = Option<(String, String)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    NodeName(String),
    Label {
        key: String,
        value: String,
        near: NearLabel,
    },
    /// The rules of each required term.
    NodeAffinity(Vec<Vec<(Requirement, NearLabel)>>),
    Cordon,
    Taint(Taint),
    TooSmall {
        resource: String,
        request: Quantity,
    },
    TakesNoPods,
}

/// Why the API server would refuse every Pod of a template.
#[derive(Clone, Debug, PartialEq)]
pub enum PodRefusal {
    Malformed(EditError),
    MissingClass { kind: &'static str, name: String, near: Option<String> },
    SelectorClash { class: String, key: String, of_class: String, of_pod: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    pub eligible: usize,
    pub total: usize,
    pub refusal: Option<PodRefusal>,
    /// What rules out the other nodes and how many, each node counted under the first thing that does.
    pub obstacles: Vec<(usize, Obstacle)>,
}

fn suggest(near: &NearLabel) -> String {
    near.as_ref().map(|(key, value)| format!(" (did you mean {key}={value}?)")).unwrap_or_default()
}

fn describe_terms(terms: &[Vec<(Requirement, NearLabel)>]) -> String {
    let describe = |rules: &Vec<(Requirement, NearLabel)>| {
        let rules = rules.iter().map(|(rule, near)| format!("{rule}{}", suggest(near)));
        rules.collect::<Vec<_>>().join(" and ")
    };
    clip(&terms.iter().map(describe).collect::<Vec<_>>().join(", or "), 300).into_owned()
}

impl Obstacle {
    /// Such as "2 lack pool=sandbox".
    fn describe(&self, nodes: usize) -> String {
        const ARE: [&str; 2] = ["is", "are"];
        const HAVE: [&str; 2] = ["has", "have"];
        let (verb, what) = match self {
            Self::NodeName(name) => (ARE, format!("not the nodeName {name}")),
            Self::Label { key, value, near } => {
                (["lacks", "lack"], format!("{key}={value}{}", suggest(near)))
            }
            Self::NodeAffinity(terms) => {
                (["fails", "fail"], format!("the node affinity {}", describe_terms(terms)))
            }
            Self::Cordon => (ARE, "cordoned".to_owned()),
            Self::Taint(taint) => (HAVE, format!("the untolerated taint {taint}")),
            Self::TooSmall { resource, request } => {
                (HAVE, format!("less than {request} {resource} allocatable"))
            }
            Self::TakesNoPods => (["takes", "take"], "no pods".to_owned()),
        };
        format!("{nodes} {} {what}", verb[usize::from(nodes > 1)])
    }
}

impl From<EditError> for PodRefusal {
    fn from(error: EditError) -> Self {
        Self::Malformed(error)
    }
}

impl fmt::Display for PodRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(error) => error.fmt(f),
            Self::MissingClass { kind, name, near } => {
                write!(f, "{kind} `{name}` does not exist")?;
                near.iter().try_for_each(|best| write!(f, " (did you mean `{best}`?)"))
            }
            Self::SelectorClash { class, key, of_class, of_pod } => {
                write!(
                    f,
                    "RuntimeClass `{class}` selects {key}={of_class}, but the pod selects {key}={of_pod}"
                )
            }
        }
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.eligible, count(self.total, "node"))?;
        let obstacles = self.obstacles.iter().map(|(nodes, obstacle)| obstacle.describe(*nodes));
        let causes: Vec<_> =
            self.refusal.iter().map(PodRefusal::to_string).chain(obstacles).collect();
        if causes.is_empty() { Ok(()) } else { write!(f, ": {}", causes.join(", ")) }
    }
}
