//! What playing a rollout has shown.

use std::fmt;
use std::mem::discriminant;

use serde::Serialize;

use super::growth::NodeSource;
use super::rollout::AdmissionRefusal;
use crate::engine::fit::{Obstacle, describe_obstacles};
use crate::support::text::count;

/// Something that a reviewer should know of a rollout that finishes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Caution {
    /// It may not finish, depending on choices that are not podloom's.
    Tight,
    Downtime,
    DisruptionBudget,
    Preemption,
    /// The one after it would not finish.
    NextRollout,
}

/// Why a rollout does not finish.
#[derive(Clone, Debug)]
pub enum Stall {
    Refused(AdmissionRefusal),
    /// With the names of two budgets that select the same Pod.
    Budgets([String; 2]),
    Quota {
        progress: Progress,
        why: String,
    },
    /// `fixed` keep the next pod off some nodes even when they are empty, and `present` off the others.
    NoNode {
        progress: Progress,
        fixed: Vec<(usize, Obstacle)>,
        present: Vec<(usize, Obstacle)>,
        pool_limits: Vec<String>,
    },
    Daemons {
        stuck: usize,
        present: Vec<(usize, Obstacle)>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub started: u64,
    pub wanted: u64,
}

#[derive(Default)]
pub struct Forecast {
    pub stall: Option<Stall>,
    /// The pools that must grow for it, and how often.
    pub growth: Vec<(NodeSource, u64)>,
    pub cautions: Vec<(Caution, String)>,
    /// Whether it leaves no room for one more pod.
    pub ends_full: bool,
    /// Absent if it was played.
    pub skipped: Option<SkipReason>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SkipReason {
    TooLarge,
    /// Its pods cannot be told from others.
    NoPods,
}

impl Stall {
    /// The obstacle on the most nodes.
    pub fn main_obstacle(&self) -> Option<&Obstacle> {
        let (Self::NoNode { present, .. } | Self::Daemons { present, .. }) = self else {
            return None;
        };
        present.iter().max_by_key(|(nodes, _)| *nodes).map(|(_, obstacle)| obstacle)
    }

    /// That one, or else the one that rules out the last of the empty nodes.
    pub fn last_obstacle(&self) -> Option<&Obstacle> {
        let Self::NoNode { fixed, .. } = self else { return self.main_obstacle() };
        self.main_obstacle().or(fixed.last().map(|(_, obstacle)| obstacle))
    }

    /// What becomes of the pod that it is about, such as "would find no node: of 3 nodes, …".
    pub fn fate(&self) -> String {
        match self {
            Self::NoNode { fixed, present, pool_limits, .. } => {
                format!("would find no node: {}", no_node_causes(fixed, present, pool_limits))
            }
            Self::Quota { why, .. } => format!("would be refused: {why}"),
            other => format!("would not start: {other}"),
        }
    }

    /// Whether it has the same kind of cause.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Refused(a), Self::Refused(b)) => a == b,
            (Self::Quota { .. }, Self::Quota { .. }) | (Self::Budgets(_), Self::Budgets(_)) => true,
            (Self::Daemons { stuck: a, .. }, Self::Daemons { stuck: b, .. }) => a >= b,
            (Self::NoNode { .. }, Self::NoNode { .. }) => {
                self.main_obstacle().map(discriminant) == other.main_obstacle().map(discriminant)
            }
            _ => false,
        }
    }

    /// Whether the pod's own rules are in its way, which no other workload's leaving would cure.
    pub fn is_by_own_rule(&self) -> bool {
        matches!(
            self.main_obstacle(),
            Some(Obstacle::AntiAffinity(_) | Obstacle::HostPort(_) | Obstacle::Spread(_))
        )
    }

    /// Whether some node is ruled out by where other pods are, and not by its room.
    pub fn is_by_other_pods(&self) -> bool {
        use Obstacle::{
            Affinity, AntiAffinity, ClaimElsewhere, ClaimInUse, OthersAntiAffinity, Spread,
        };
        let Self::NoNode { present, .. } = self else { return false };
        present.iter().any(|(_, obstacle)| {
            matches!(
                obstacle,
                Affinity(_)
                    | AntiAffinity(_)
                    | OthersAntiAffinity(_)
                    | Spread(_)
                    | ClaimElsewhere(_)
                    | ClaimInUse(_)
            )
        })
    }

    /// Whether no node could take the pod even when empty, and no pool could make one.
    pub fn is_hopeless(&self) -> bool {
        matches!(self, Self::NoNode { present, pool_limits, .. }
            if pool_limits.is_empty() && present.iter().all(|(_, obstacle)| obstacle.claim().is_some()))
    }

    /// Where the cure is a change to the cluster, which cannot be tried.
    pub fn next_step(&self) -> Option<String> {
        Some(match self {
            Self::Refused(AdmissionRefusal::CriticalQuota(class)) => {
                format!(
                    "create a ResourceQuota in its namespace whose scope is the PriorityClass {class}"
                )
            }
            Self::Refused(AdmissionRefusal::Denied(_)) => {
                "change what the policy objects to".to_owned()
            }
            Self::Refused(_) => "change the resources, or what the namespace allows".to_owned(),
            Self::Budgets(_) => "leave one PodDisruptionBudget on its Pods".to_owned(),
            Self::Quota { .. } => "raise the quota".to_owned(),
            Self::NoNode { pool_limits, .. } if !pool_limits.is_empty() => {
                "raise the pool's limit".to_owned()
            }
            Self::Daemons { .. } => "make room on those nodes".to_owned(),
            Self::NoNode { .. } => return None,
        })
    }
}

fn no_node_causes(
    fixed: &[(usize, Obstacle)],
    present: &[(usize, Obstacle)],
    pool_limits: &[String],
) -> String {
    let all = [fixed, present].concat();
    let nodes = count(all.iter().map(|(nodes, _)| nodes).sum(), "node");
    let of_nodes = (!all.is_empty()).then(|| format!("of {nodes}, {}", describe_obstacles(&all)));
    let causes: Vec<_> = of_nodes.into_iter().chain(pool_limits.iter().cloned()).collect();
    match causes.is_empty() {
        true => "no pool can make a node that meets its rules".to_owned(),
        false => causes.join(", and "),
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.started {
            0 => f.write_str("no new pod would start"),
            started => write!(
                f,
                "only {started} of {} would start",
                count(self.wanted as usize, "new pod")
            ),
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(AdmissionRefusal::CriticalQuota(class)) => write!(
                f,
                "the API server would refuse its Pods: GKE admits {class} only where a ResourceQuota covers it"
            ),
            Self::Budgets([a, b]) => write!(
                f,
                "its Pods cannot be evicted: the PodDisruptionBudgets `{a}` and `{b}` both select them, which the Eviction API refuses"
            ),
            Self::Refused(AdmissionRefusal::Resources(why) | AdmissionRefusal::Denied(why)) => {
                write!(f, "the API server would refuse its Pods: {why}")
            }
            Self::Quota { progress, why } => write!(f, "{progress}: {why}"),
            Self::NoNode { progress, fixed, present, pool_limits } => {
                write!(f, "{progress}: {}", no_node_causes(fixed, present, pool_limits))
            }
            Self::Daemons { stuck, present } => {
                write!(f, "its Pods would stay Pending on {}", count(*stuck, "node"))?;
                if present.is_empty() {
                    Ok(())
                } else {
                    write!(f, ": {}", describe_obstacles(present))
                }
            }
        }
    }
}
