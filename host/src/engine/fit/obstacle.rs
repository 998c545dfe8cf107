//! What keeps a pod off a node, or keeps it from being made at all.

use std::fmt;

use super::amount::rounded;
use super::platforms::BuiltImage;
use crate::model::journal::EditError;
use crate::model::quantity::Quantity;
use crate::model::types::{NodeTerm, Requirement, Taint};
use crate::snapshot::CORDON;
use crate::support::text::clip;

pub const PLATFORM_ADVICE: &str =
    "build the image for those nodes too, or let the plugin `architecture` choose the nodes";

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
    Taint(Taint),
    TooSmall {
        resource: String,
        request: Quantity,
    },
    TakesNoPods,
    /// A what-if has taken the node away.
    Gone,
    TopologyKey {
        key: String,
        near: Option<String>,
    },
    Volume {
        claim: String,
        terms: Vec<NodeTerm>,
    },
    Claim {
        claim: String,
        fault: ClaimFault,
    },
    Platform(BuiltImage),
    // The rest depend on the pods that are running.
    NoRoom {
        resource: String,
        millis: u128,
    },
    HostPort(u64),
    /// The pod's own rule. This and the next three have their topology key.
    AntiAffinity(String),
    OthersAntiAffinity(String),
    Affinity(String),
    Spread(String),
    ClaimInUse(String),
    /// A claim whose disk or devices are on another node for as long as a pod there has them.
    ClaimElsewhere(String),
    /// With the CSI driver.
    AttachLimit(String),
}

/// Why a claim for a volume or for devices cannot be met.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimFault {
    Missing,
    Deleted,
    /// No volume suits it, and no class makes one.
    Unbindable,
    /// With the provisioner that has yet to make its volume.
    Unprovisioned(String),
    MadeElsewhere,
    NoVolume,
    /// With their DeviceClass.
    NoDevices(String),
}

/// Why the API server would refuse every Pod of a template.
#[derive(Clone, Debug, PartialEq)]
pub enum PodRefusal {
    Malformed(EditError),
    MissingClass { kind: &'static str, name: String, near: Option<String> },
    SelectorClash { class: String, key: String, of_class: String, of_pod: String },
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
    /// The claim that it is about, if it holds for an empty node too.
    pub fn claim(&self) -> Option<&String> {
        let (Self::Volume { claim, .. } | Self::Claim { claim, .. }) = self else { return None };
        Some(claim)
    }

    /// Such as "2 lack pool=sandbox".
    pub fn describe(&self, nodes: usize) -> String {
        format!("{nodes} {}", self.predicate(nodes > 1))
    }

    /// Such as "lack pool=sandbox".
    pub fn predicate(&self, is_plural: bool) -> String {
        const ARE: [&str; 2] = ["is", "are"];
        const HAVE: [&str; 2] = ["has", "have"];
        const LACK: [&str; 2] = ["lacks", "lack"];
        const BREAK: [&str; 2] = ["would break"; 2];
        let (verb, what) = match self {
            Self::NodeName(name) => (ARE, format!("not the nodeName {name}")),
            Self::Label { key, value, near } => (LACK, format!("{key}={value}{}", suggest(near))),
            Self::NodeAffinity(terms) => {
                (["fails", "fail"], format!("the node affinity {}", describe_terms(terms)))
            }
            Self::Taint(taint) if taint.key == CORDON => (ARE, "cordoned".to_owned()),
            Self::Taint(taint) => (HAVE, format!("the untolerated taint {taint}")),
            Self::TooSmall { resource, request } => {
                (HAVE, format!("less than {request} {resource} allocatable"))
            }
            Self::Gone => (ARE, "gone".to_owned()),
            Self::TakesNoPods => (["takes", "take"], "no pods".to_owned()),
            Self::TopologyKey { key, near } => {
                let near = near.as_ref().map(|near| format!(" (did you mean {near}?)"));
                (LACK, format!("the topology key {key}{}", near.unwrap_or_default()))
            }
            Self::Volume { claim, terms } => {
                let rules = terms.iter().take(1).flat_map(|term| &term.match_expressions);
                let place = rules.map(Requirement::to_string).collect::<Vec<_>>().join(" and ");
                (
                    ["cannot reach"; 2],
                    format!("the volume of claim `{claim}`, which needs {}", clip(&place, 200)),
                )
            }
            Self::Claim { claim, fault } => {
                let unmet = |why: &str| (["cannot meet"; 2], format!("the claim `{claim}`, {why}"));
                match fault {
                    ClaimFault::Missing => unmet("which does not exist"),
                    ClaimFault::Deleted => unmet("which is being deleted"),
                    ClaimFault::Unbindable => unmet("which nothing will bind"),
                    ClaimFault::Unprovisioned(driver) => {
                        unmet(&format!("for which {driver} has made no volume"))
                    }
                    ClaimFault::MadeElsewhere => {
                        unmet("whose volume is being made for another node")
                    }
                    ClaimFault::NoVolume => (HAVE, format!("no free volume for claim `{claim}`")),
                    ClaimFault::NoDevices(class) => (
                        LACK,
                        format!("the free devices of class {class} that claim `{claim}` asks for"),
                    ),
                }
            }
            Self::Platform(image) => (["cannot run"; 2], image.to_string()),
            Self::ClaimElsewhere(claim) => (
                ["cannot use"; 2],
                format!("the claim `{claim}` while a pod on another node has it"),
            ),
            Self::AttachLimit(driver) => {
                (["can attach"; 2], format!("no more volumes of {driver}"))
            }
            Self::NoRoom { resource, .. } if resource == "pods" => {
                (HAVE, "reached the limit on pods".to_owned())
            }
            Self::NoRoom { resource, millis } => {
                (HAVE, format!("less than {} {resource} free", rounded(resource, *millis)))
            }
            Self::HostPort(number) => (HAVE, format!("host port {number} in use")),
            Self::AntiAffinity(key) => (BREAK, format!("its pod anti-affinity on {key}")),
            Self::OthersAntiAffinity(key) => {
                (BREAK, format!("a running pod's anti-affinity on {key}"))
            }
            Self::Affinity(key) => (BREAK, format!("its pod affinity on {key}")),
            Self::Spread(key) => (BREAK, format!("its topology spread over {key}")),
            Self::ClaimInUse(claim) => (
                ["cannot mount"; 2],
                format!("the ReadWriteOncePod claim `{claim}` while another pod has it"),
            ),
        };
        format!("{} {what}", verb[usize::from(is_plural)])
    }

    /// What to do where this rules out the last nodes, even when they are empty.
    pub fn next_step(&self) -> String {
        match self {
            Self::NodeName(_) => "remove nodeName".to_owned(),
            Self::Gone => {
                "move it to other nodes first, and try the policy for that with -p".to_owned()
            }
            Self::Label { key, near: Some((near_key, value)), .. } if key == near_key => {
                format!("set {key} to {value}")
            }
            Self::Label { key, value, .. } => {
                format!("correct {key}={value}, or add a node that has it")
            }
            Self::NodeAffinity(_) => {
                "correct the node affinity, or add a node that meets it".to_owned()
            }
            Self::Taint(taint) if taint.key == CORDON => "uncordon the nodes".to_owned(),
            Self::Taint(taint) => format!("tolerate {taint}, as the plugin `tolerations` can"),
            Self::TooSmall { resource, .. } => {
                format!("lower the {resource} request, or add a node that has that much")
            }
            Self::TopologyKey { near: Some(near), .. } => format!("set the topology key to {near}"),
            Self::TopologyKey { key, .. } => {
                format!("label the nodes with {key}, or use another topology key")
            }
            Self::Platform(_) => PLATFORM_ADVICE.to_owned(),
            Self::Volume { .. } => "move the volume first".to_owned(),
            Self::Claim { claim, fault } => match fault {
                ClaimFault::Missing | ClaimFault::Deleted => format!("create the claim `{claim}`"),
                ClaimFault::Unbindable => format!(
                    "create a volume for the claim `{claim}`, or give it a StorageClass that makes one"
                ),
                ClaimFault::Unprovisioned(_) | ClaimFault::MadeElsewhere => {
                    format!("see what the events of the claim `{claim}` say")
                }
                ClaimFault::NoVolume => {
                    format!("create a volume for the claim `{claim}` on a node that it can use")
                }
                ClaimFault::NoDevices(_) => "add a node that has such devices".to_owned(),
            },
            _ => "add a node that it can use".to_owned(),
        }
    }
}

/// Such as "2 lack pool=sandbox, 1 is cordoned".
pub fn describe_obstacles(obstacles: &[(usize, Obstacle)]) -> String {
    obstacles
        .iter()
        .map(|(nodes, obstacle)| obstacle.describe(*nodes))
        .collect::<Vec<_>>()
        .join(", ")
}

impl PodRefusal {
    pub fn next_step(&self) -> String {
        match self {
            Self::Malformed(_) => "correct that field".to_owned(),
            Self::MissingClass { kind, .. } => format!("create the {kind}, or correct its name"),
            Self::SelectorClash { key, .. } => format!("leave {key} to the RuntimeClass"),
        }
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
